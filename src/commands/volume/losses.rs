//! What `status` and `explain` say of losses.

use helmfence_cluster::{Error, LossReader};
use helmfence_core::loss::{Losses, LostClaim, NamespaceState, restore_command};
use helmfence_core::restore::finalizer;
use helmfence_core::volumes::{KeptVolume, NoLoss, PendingClaim, State, marks, quantity};
use serde::Serialize;

use crate::prelude::*;

const MOST_NAMED: usize = 10;

/// Of a namespace or of all.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LossReport {
    kept_volumes: Vec<KeptVolume>,
    pub losses: Vec<LossSummary>,
    #[serde(skip)]
    remarks: Vec<String>,
}

/// An application for which a restore is advised.
#[derive(Serialize)]
pub struct LossSummary {
    #[serde(serialize_with = "ObjectId::serialize_parts")]
    application: ObjectId,
    claims: Vec<ObjectId>,
    secrets: Vec<ObjectId>,
    command: String,
    /// A command has begun, and is still running or was interrupted.
    unfinished: bool,
    #[serde(skip)]
    words: String,
}

impl LossReport {
    /// `home` is helmfence's namespace.
    pub async fn read(cluster: &Cluster, home: &str, namespace: Option<&str>) -> Self {
        Self::try_read(cluster, home, namespace).await.unwrap_or_else(|error| {
            let remark = match error.is_forbidden() {
                true => "You may not list volumes, so losses are not shown. An administrator's status shows them.".to_owned(),
                false => format!("Not checked: what is kept ({error})"),
            };
            Self { remarks: vec![remark], ..Self::default() }
        })
    }

    async fn try_read(
        cluster: &Cluster,
        home: &str,
        namespace: Option<&str>,
    ) -> Result<Self, Error> {
        let mut report = Self::default();
        let Some(reader) = LossReader::open_if_any(cluster, home).await? else { return Ok(report) };
        if !reader.sees_secrets() {
            report
                .remarks
                .push("You may not read kept Secrets, so lost Secrets are not shown.".to_owned());
        }
        let mut names = reader.namespaces();
        if let Some(namespace) = namespace {
            // A release may install elsewhere.
            let elsewhere = reader.namespaces_of_releases_in(namespace);
            names.retain(|name| name == namespace || elsewhere.contains(name));
        }
        for state in concurrently(&names, |name| reader.state(name)).await {
            report.add(&state?, namespace);
        }
        let kept = Vec::from_iter(reader.volumes().iter().filter(|it| marks::is_kept(it)).cloned());
        let claims = if kept.is_empty() { Vec::new() } else { cluster.claims(namespace).await? };
        let pending =
            claims.iter().filter_map(|claim| PendingClaim::of(claim, &kept, Timestamp::now()));
        report.remarks.extend(pending.map(|pending| pending.text));
        Ok(report)
    }

    fn add(&mut self, state: &NamespaceState, asked: Option<&str>) {
        let losses = Losses::of(state);
        let is_asked =
            |id: &ObjectId| asked.is_none_or(|name| name == state.name || name == id.namespace);
        for lost in losses.claims.iter().filter(|lost| is_asked(lost.application())) {
            let kept = &lost.kept;
            if kept.state != State::Retained && kept.no_loss != Some(NoLoss::NewOwner) {
                self.kept_volumes.push(kept.clone());
            }
            if kept.no_loss == Some(NoLoss::ScaledDown) {
                let (id, volume) = (kept.claim_id(), &kept.volume);
                let state = kept.describe_state();
                self.remarks.push(format!(
                    "Claim {id} went while its peers stay. Its volume {volume} is {state}."
                ));
            }
        }
        let advised = losses.advised().into_iter().filter(|id| is_asked(id));
        self.losses.extend(advised.map(|application| LossSummary::of(application, &losses)));
        for claim in
            state.now.claims.values().filter(|it| finalizer::is_on(it) && is_asked(&it.id()))
        {
            self.remarks.push(format!(
                "A restore holds claim {} with a finalizer. The keeper takes that off at {:.0}.",
                claim.id(),
                finalizer::ends_at(claim)
            ));
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for LossSummary { command, unfinished, words, .. } in self.losses.iter().take(MOST_NAMED) {
            lines.push(words.clone());
            if *unfinished {
                lines.push(format!("  To finish it: {command}"));
            } else {
                lines.push(format!("  If this was an accident: {command}"));
                lines.push(format!("  If it was meant: {command} --dismiss"));
            }
        }
        let more = self.losses.len().saturating_sub(MOST_NAMED);
        lines.extend(
            (more > 0).then(|| format!("To see {more} more losses: helmfence volume list -A")),
        );
        let others =
            Vec::from_iter(self.kept_volumes.iter().filter(|it| it.no_loss.is_some()).cloned());
        if !others.is_empty() {
            let (count, size) = (
                counted(others.len(), "volume"),
                quantity::format(KeptVolume::total_bytes(&others)),
            );
            lines.push(format!(
                "Kept, and no loss: {count}, {size}. To see why: helmfence volume list -A"
            ));
        }
        lines.extend(self.remarks.iter().take(MOST_NAMED).cloned());
        lines
    }
}

impl LossSummary {
    fn of(application: &ObjectId, losses: &Losses) -> Self {
        let is_its = |lost: &&LostClaim| lost.is_loss() && lost.application() == application;
        let lost = Vec::from_iter(losses.claims.iter().filter(is_its));
        let claims = Vec::from_iter(lost.iter().map(|lost| lost.saved.id()).sorted().dedup());
        let copies =
            losses.secrets.iter().filter(|it| it.is_advised && it.application == *application);
        let secrets = Vec::from_iter(copies.map(|lost| lost.kept.saved.id()));

        let parts = [
            ("the volume of claim", "the volumes of claims", &claims),
            ("Secret", "Secrets", &secrets),
        ];
        let parts = parts.into_iter().filter(|(.., ids)| !ids.is_empty());
        let what = parts.map(|(one, several, ids)| {
            format!("{} {}", if ids.len() == 1 { one } else { several }, some_of(ids))
        });
        let what = { what }.join(", and ");
        let mut words = match application.kind {
            Kind::VolumeClaim => format!("Claim {application} has lost its volume."),
            _ => format!("{application:#} has lost {what}."),
        };
        if lost.iter().any(|lost| lost.kept.current_volume.is_some()) {
            words += " It now runs on a new volume, which began empty.";
        }
        if let Some(end) = lost.iter().filter_map(|lost| lost.kept.expires_at).min() {
            words += &format!(" The data is kept until {end:.0}.");
        }
        let begun = lost.iter().find_map(|lost| Some((lost, lost.reservation.as_ref()?)));
        let command = match begun {
            None => restore_command(application),
            Some((lost, reservation)) => {
                let (from, into) = (lost.saved.id(), reservation.claim.id());
                words = format!("A restore or move of claim {from} has not finished.");
                match &*reservation.command {
                    "" => format!(
                        "helmfence volume restore {from} --into {into} --volume {}",
                        lost.kept.volume
                    ),
                    command => command.to_owned(),
                }
            }
        };
        Self {
            application: application.clone(),
            claims,
            secrets,
            command,
            unfinished: begun.is_some(),
            words,
        }
    }
}
