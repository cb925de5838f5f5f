//! What a person has confirmed for one release. Every write of `uninstall`, `abandon` and `teardown`
//! is checked against it, and a difference that could make the outcome worse stops the command.

use std::collections::BTreeMap;

use super::{Edit, Error, Writer, abandon, protect, uninstall};
use crate::cluster::{FIELD_MANAGER, Surveyor};
use crate::forecast::{Event, Fate, Fated, Forecast, Outcome, Seen, Surroundings, forecast, list};
use crate::kinds::helmrelease::HelmTarget;
use crate::object::{Hold, Object};
use crate::ordering::plan::ProblemKind;
use crate::policy::Policy;
use crate::rules::advice::{self, Advice};
use crate::rules::{Losses, some_of_any_kind};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Uninstall,
    /// With the reason.
    Abandon(String),
}

/// The action, and all that the person was shown.
#[derive(Clone, Debug)]
pub struct Plan {
    pub terms: Terms,
    pub release: Object,
    pub around: Surroundings,
    /// What an uninstall would do.
    pub forecast: Forecast,
    pub losses: Losses,
}

/// The part of a plan that the HelmRelease alone can be checked against, before each write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    pub action: Action,
    uid: String,
    /// The Helm release that may be uninstalled, if any.
    doomed: Option<HelmTarget>,
    /// It was protected, and the person has chosen to lift that.
    unprotects: bool,
    /// Nothing is installed, but Flux may be about to adopt what is there.
    could_adopt: bool,
    /// The holders that may be there, each with its note. `None` where there may be no suspension.
    suspension: Option<BTreeMap<String, Option<String>>>,
}

/// Why an uninstall must not be started.
pub struct Refusal {
    pub kind: ProblemKind,
    /// The words that follow the release's name.
    pub why: String,
    pub advice: Advice,
}

impl Plan {
    pub async fn make(
        action: Action,
        release: Object,
        policy: &Policy,
        surveyor: &Surveyor<'_>,
    ) -> Self {
        let around = surveyor.around(&release).await;
        let terms = Terms::new(action, &release, policy, around.record != Seen::Missing);
        let forecast = forecast(&release, Event::Uninstall, policy, &around);
        let losses = surveyor.losses(&release, policy).await;
        Self { terms, forecast, losses, release, around }
    }

    /// `--unprotect` covers the protection that the person was shown, and none that is set later.
    pub fn unprotecting(mut self, is_allowed: bool, policy: &Policy) -> Self {
        self.terms.unprotects = is_allowed && bars_uninstall(&self.release, policy);
        self
    }

    pub fn lifts_protection(&self) -> bool {
        self.terms.unprotects
    }

    pub fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        self.harm_to_others().or_else(|| self.protection(policy))
    }

    fn protection(&self, policy: &Policy) -> Option<Refusal> {
        let Self { release, terms, losses, .. } =
            Some(self).filter(|it| it.terms.action == Action::Uninstall)?;
        let (why, advice) = match (losses.protected.first(), policy.protection(release)) {
            (Some(first), _) => {
                let protected = some_of_any_kind(&losses.protected);
                (
                    format!(
                        "would take with it what is protected: {protected}.{}",
                        losses.how_to_keep(release)
                    ),
                    advice::unprotect(first),
                )
            }
            (None, Some(why)) if bars_uninstall(release, policy) && !terms.unprotects => {
                (format!("is protected, because {why}."), advice::uninstall_protected(&release.id))
            }
            _ => return None,
        };
        Some(Refusal { kind: ProblemKind::Protected, why, advice })
    }

    /// No flag lifts these: Flux would destroy what others have.
    fn harm_to_others(&self) -> Option<Refusal> {
        let Self { release, forecast, .. } = self;
        let abandon = advice::abandon(&release.id);
        let (kind, why, advice) = if self.terms.action != Action::Uninstall {
            return None;
        } else if let Some(other) = self.around.claimants.first() {
            let why = format!(
                "shares Helm release {} with another: HelmRelease {other} claims it too, and would lose it.",
                forecast.target
            );
            (ProblemKind::SharedHelmRelease, why, abandon)
        } else if self.around.are_claimants_unknown {
            let why = "may share its Helm release: the other HelmReleases could not be listed.";
            (ProblemKind::PartialView, why.into(), abandon)
        } else if let Some((how, back)) = forecast.misdirection().zip(advice::change_back(release))
        {
            let why = format!("has another targetNamespace than it was installed with. {how}");
            (ProblemKind::TargetChanged, why, back)
        } else {
            (ProblemKind::SharedObjects, forecast.harm_to_others()?, abandon)
        };
        Some(Refusal { kind, why, advice })
    }

    /// Looks again at the release and its surroundings, for use just before the first write. The terms
    /// stay those that were confirmed. `None` if the release has gone.
    pub async fn renew(
        &self,
        writer: &Writer,
        surveyor: &Surveyor<'_>,
    ) -> Result<Option<Self>, Error> {
        let Some(release) = writer.cluster.read(&self.release.id).await? else {
            return Ok(None);
        };
        self.terms.check(&release, &writer.policy).map_err(|why| self.changed(&why))?;
        let now = Self::make(self.terms.action.clone(), release, &writer.policy, surveyor).await;
        let now = Self { terms: self.terms.clone(), ..now };
        match self.difference(&now, &writer.policy) {
            Some(why) => Err(self.changed(&why)),
            None => Ok(Some(now)),
        }
    }

    fn difference(&self, now: &Self, policy: &Policy) -> Option<String> {
        if self.terms.action != Action::Uninstall {
            return None;
        }
        let was_shown = |volume: &Fated| {
            self.forecast.objects.as_ref().is_none_or(|shown| {
                shown.iter().any(|it| it.id == volume.id && it.fate != Fate::Stays)
            })
        };
        let unseen = list(
            now.forecast.objects_that(Fate::Goes).filter(|it| it.id.is_volume() && !was_shown(it)),
        );
        if let Some(Refusal { why, .. }) = now.refusal(policy) {
            Some(format!("now {why}"))
        } else if now.forecast.outcome.uninstalls() && !self.forecast.outcome.uninstalls() {
            Some(now_installed(&now.forecast.target))
        } else if let Some(new) =
            now.losses.stateful.iter().find(|it| !self.losses.stateful.contains(it))
        {
            Some(format!("would now also uninstall {new:#}."))
        } else {
            (!unseen.is_empty()).then(|| format!("would now also lose {unseen}."))
        }
    }

    pub(super) fn step(
        &mut self,
        release: &Object,
        writer: &Writer,
    ) -> Result<Option<Edit>, Error> {
        self.terms.step(release, &writer.policy).map_err(|why| self.changed(&why))
    }

    fn changed(&self, why: &str) -> Error {
        Error::Changed { id: self.release.id.clone(), why: crate::text::clean(why).into_owned() }
    }
}

impl Terms {
    /// `may_have_record` says that Helm's storage was not seen to be empty.
    pub fn new(action: Action, release: &Object, policy: &Policy, may_have_record: bool) -> Self {
        let forecast = by_itself(release, policy);
        let could_adopt = may_have_record && forecast.outcome == Outcome::Nothing;
        Self {
            action,
            uid: release.uid.clone(),
            doomed: forecast.outcome.uninstalls().then_some(forecast.target),
            unprotects: false,
            could_adopt,
            suspension: release.is_suspended().then(|| shares(release)),
        }
    }

    /// The next write, or `None` where it is Flux's turn or nothing is left to do. An error gives the
    /// difference, as words that follow the release's name.
    pub fn step(&mut self, release: &Object, policy: &Policy) -> Result<Option<Edit>, String> {
        self.check(release, policy)?;
        // A share that has ended does not speak for a later one of the same name, and a hold that
        // this command has taken must last.
        if abandon::is_held(release) || (release.is_terminating() && !release.is_suspended()) {
            self.suspension = release.is_suspended().then(|| shares(release));
        }
        Ok(match &self.action {
            Action::Abandon(reason) => abandon::step(release, policy, reason),
            Action::Uninstall if bars_uninstall(release, policy) => protect::step(release, false),
            Action::Uninstall if self.could_adopt => uninstall::step_keeping(release, policy),
            Action::Uninstall => uninstall::step(release, policy),
        })
    }

    fn check(&self, release: &Object, policy: &Policy) -> Result<(), String> {
        if release.uid != self.uid {
            return Err("was created after the plan was made.".to_owned());
        }
        if self.action != Action::Uninstall {
            let was_held =
                self.suspension.as_ref().is_some_and(|seen| seen.contains_key(&abandon::manager()));
            return match was_held && !abandon::is_held(release) {
                true => Err("has lost the hold abandon to somebody else, so its workloads may go."
                    .to_owned()),
                false => Ok(()),
            };
        }
        let mut shares = shares(release);
        let is_own = self.could_adopt && shares.remove(FIELD_MANAGER).is_some();
        let was_seen = match &self.suspension {
            Some(seen) => shares.iter().all(|(holder, note)| seen.get(holder) == Some(note)),
            None => !release.is_suspended() || (is_own && shares.is_empty()),
        };
        let now = by_itself(release, policy);
        if bars_uninstall(release, policy) && !self.unprotects {
            Err("was protected after the plan was made.".to_owned())
        } else if !was_seen {
            Err(format!(
                "was suspended by {} after the plan was made, and that stays.",
                release.describe_holders()
            ))
        } else if now.outcome.uninstalls() && self.doomed.as_ref() != Some(&now.target) {
            Err(now_installed(&now.target))
        } else {
            now.misdirection()
                .map_or(Ok(()), |words| Err(format!("has another targetNamespace now. {words}")))
        }
    }
}

/// A held delete still has everything to lose.
fn bars_uninstall(release: &Object, policy: &Policy) -> bool {
    let is_held =
        release.is_suspended() && release.is_installed() && policy.protection(release).is_some();
    is_held || policy.protects(release)
}

fn by_itself(release: &Object, policy: &Policy) -> Forecast {
    forecast(release, Event::Uninstall, policy, &Surroundings::default())
}

fn shares(release: &Object) -> BTreeMap<String, Option<String>> {
    let note =
        |holder| Some(release.annotation(&Hold::annotation_of(Hold::name_of(holder)?))?.to_owned());
    release.holders().into_iter().map(|holder| (holder.to_owned(), note(holder))).collect()
}

fn now_installed(target: &HelmTarget) -> String {
    format!("would now uninstall Helm release {target}, which the plan did not.")
}
