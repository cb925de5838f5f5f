//! What a person has confirmed for one release. Every write of `uninstall`, `abandon` and `teardown`
//! is checked against it, and a difference that could make the outcome worse stops the command.

use helmfence_core::forecast::{
    ClusterState, Event, Fate, Forecast, Lookup, ObjectFate, forecast, list,
};
use helmfence_core::graph::{Graph, Impact};
use helmfence_core::ordering::ProblemKind;
use helmfence_core::prelude::*;
use helmfence_core::rules::advice::{self, Advice};
use helmfence_core::steps::{Action, Terms, bars_uninstall, now_installed};

use super::{Error, Writer};
use crate::ClusterReader;

/// The action, and all that the person was shown.
#[derive(Clone, Debug)]
pub struct Plan {
    pub terms: Terms,
    pub release: Object,
    pub state: ClusterState,
    /// What an uninstall would do.
    pub forecast: Forecast,
    /// `None` where the other objects could not be read.
    pub impact: Option<Impact>,
    /// Its namespace or a Kustomization lifts what protection the policy gives it.
    pub is_waived: bool,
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
        reader: &ClusterReader<'_>,
    ) -> Self {
        let state = reader.state_of(&release).await;
        let terms = Terms::new(action, &release, policy, state.record != Lookup::Missing);
        let forecast = forecast(&release, Event::Uninstall, policy, &state);
        let kept = forecast.objects_that(Fate::Stays).map(|it| it.id.clone()).collect();
        let impact = reader.impact(&release, policy).await.map(|it| it.sparing(kept));
        let is_waived = reader.read_standing(&release, policy).await.is_waived();
        Self { terms, forecast, impact, is_waived, release, state }
    }

    /// `--unprotect` covers the protection that the person was shown, and none that is set later.
    pub fn unprotecting(mut self, is_allowed: bool, policy: &Policy) -> Self {
        self.terms.unprotects =
            (is_allowed || self.is_waived) && bars_uninstall(&self.release, policy);
        self
    }

    /// Whether the person has to be told so.
    pub fn lifts_protection(&self) -> bool {
        self.terms.unprotects && !self.is_waived
    }

    pub fn refusal(&self, policy: &Policy) -> Option<Refusal> {
        let refusal = self.harm_to_others().or_else(|| self.harm_to_protected(policy));
        refusal.filter(|_| self.terms.action == Action::Uninstall)
    }

    fn harm_to_protected(&self, policy: &Policy) -> Option<Refusal> {
        let (Self { release, terms, .. }, kind) = (self, ProblemKind::Protected);
        if let Some(impact) = &self.impact
            && let Some(first) = impact.protectors().next()
        {
            let (protected, how) = (some_of(impact.protected()), impact.how_to_keep());
            let why = format!("would take with it what is protected: {protected}.{how}");
            return Some(Refusal { kind, why, advice: advice::unprotect(first) });
        }
        let why = format!(
            "is protected, because {}.",
            Graph::unknown().standing(release, policy).protection()?
        );
        let advice = advice::uninstall_protected(&release.id);
        (bars_uninstall(release, policy) && !terms.unprotects).then_some(Refusal {
            kind,
            why,
            advice,
        })
    }

    /// No flag lifts these: Flux would destroy what others have.
    fn harm_to_others(&self) -> Option<Refusal> {
        let Self { release, forecast, .. } = self;
        let abandon = advice::abandon(&release.id);
        let (kind, why, advice) = if let Some(other) = self.state.claimant() {
            let why = format!(
                "shares Helm release {} with another: HelmRelease {other} claims it too, and would lose it.",
                forecast.target
            );
            (ProblemKind::SharedHelmRelease, why, abandon)
        } else if release.is_installed()
            && (self.state.claimants.is_none() || self.impact.is_none())
        {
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
        reader: &ClusterReader<'_>,
    ) -> Result<Option<Self>, Error> {
        let Some(release) = writer.cluster.read(&self.release.id).await? else {
            return Ok(None);
        };
        writer.check(&self.terms, &release)?;
        let now = Self::make(self.terms.action.clone(), release, &writer.policy, reader).await;
        let now = Self { terms: self.terms.clone(), ..now };
        match self.difference(&now, &writer.policy) {
            Some(why) => Err(Error::changed(&self.release.id, &why)),
            None => Ok(Some(now)),
        }
    }

    fn difference(&self, now: &Self, policy: &Policy) -> Option<String> {
        if self.terms.action != Action::Uninstall {
            return None;
        }
        let was_shown = |volume: &ObjectFate| {
            self.forecast.objects.as_ref().is_none_or(|shown| {
                shown.iter().any(|it| it.id == volume.id && it.fate != Fate::Stays)
            })
        };
        let unseen = list(
            now.forecast
                .objects_that(Fate::Goes)
                .filter(|it| it.id.kind.is_volume() && !was_shown(it)),
        );
        if let Some(Refusal { why, .. }) = now.refusal(policy) {
            Some(format!("now {why}"))
        } else if self.is_waived && !now.is_waived {
            Some("was protected after the plan was made.".to_owned())
        } else if now.forecast.outcome.uninstalls() && !self.forecast.outcome.uninstalls() {
            Some(now_installed(&now.forecast.target))
        } else if let Some(new) =
            now.indirect_losses().find(|id| self.indirect_losses().all(|it| it != *id))
        {
            let verb = if new.kind == Kind::HelmRelease { "uninstall" } else { "lose" };
            Some(format!("would now also {verb} {new:#}."))
        } else {
            (!unseen.is_empty()).then(|| format!("would now also lose {unseen}."))
        }
    }

    /// The stateful objects that go, apart from those that the forecast has.
    pub fn indirect_losses(&self) -> impl Iterator<Item = &ObjectId> {
        let losses = self.impact.iter().flat_map(Impact::stateful);
        losses
            .filter(|it| it.cause != self.release.id || it.id.kind == Kind::HelmRelease)
            .map(|it| &it.id)
    }

    /// All that the uninstall deletes, or may.
    pub fn objects_at_risk(&self) -> impl Iterator<Item = &ObjectId> {
        self.forecast.objects_at_risk().chain(self.indirect_losses())
    }
}
