//! `helmfence restore --dismiss`: records that a loss was meant.

use helmfence_core::loss::LostSecret;
use helmfence_core::secrets;
use helmfence_core::volumes::{NoLoss, State, Volume, marks};

use super::finish::mark_copies;
use super::report::Report;
use super::{Selection, Session};
use crate::cli::progress::Progress;
use crate::commands::volume::rewrite;
use crate::prelude::*;

pub(super) async fn run(
    session: &Session,
    subject: &ObjectId,
    selections: &[Selection],
) -> Result<Exit> {
    let (mut volumes, mut copies, mut report) = (Vec::new(), Vec::new(), Report::default());
    let is_secret = subject.kind == secrets::kind();
    for Selection { losses, applications, .. } in selections {
        for lost in
            losses.claims.iter().filter(|it| !is_secret && applications.contains(it.application()))
        {
            let kept = &lost.kept;
            ensure!(
                kept.state != State::Reserved,
                "volume {} is {}. Nothing was changed.\nTo see how to finish that: helmfence status -n {}",
                kept.volume,
                kept.describe_state(),
                kept.namespace
            );
            if lost.is_loss()
                || lost.is_superseded_for_now()
                || kept.no_loss == Some(NoLoss::Accepted)
            {
                let (id, volume) = (kept.claim_id(), &kept.volume);
                report.show(
                    session,
                    format!("Volume {volume} of claim {id} stays {}.", kept.describe_state()),
                );
                report.add_volume(&id, volume);
                volumes.push(kept);
            }
        }
        let is_meant = |lost: &&LostSecret| match is_secret {
            true => lost.kept.saved.id() == *subject,
            false => applications.contains(&lost.application),
        };
        for lost in losses.secrets.iter().filter(is_meant).filter(|lost| lost.no_loss.is_none()) {
            report
                .show(session, format!("The copy of Secret {} stays kept.", lost.kept.saved.id()));
            report.add_secret(&lost.kept.saved.id(), &lost.kept.name);
            copies.push(&lost.kept.name);
        }
    }
    if volumes.is_empty() && copies.is_empty() {
        return report.end(session, "nothing-lost", format!("{subject:#} has no loss to dismiss."));
    }
    if !session.confirm(&format!("Stop advising a restore of {subject:#}?"))? {
        return report.end(session, "dry-run", String::new());
    }
    // The Secrets go first: without its volume, a password would be advised alone.
    let reason =
        |copy: &secrets::KeptSecret| copies.contains(&&copy.name).then_some(NoLoss::Dismissed);
    mark_copies(session, reason, &Progress::start(session.timeout)).await?;
    for kept in volumes {
        let dismiss =
            |volume: &Volume| marks::with_no_loss(volume, NoLoss::Dismissed, Timestamp::now());
        rewrite(&session.cluster, kept, session.timeout, dismiss).await?;
    }
    report.end(session, "dismissed", format!("Dismissed the loss of {subject:#}."))
}
