//! `helmfence volume list`

use std::collections::BTreeSet;
use std::io;

use helmfence_cluster::LossReader;
use helmfence_core::loss::{Losses, LostSecret};
use helmfence_core::secrets::LostVolume;
use helmfence_core::volumes::marks::{self, KeepUntil};
use helmfence_core::volumes::{KeptVolume, State, quantity};
use serde_json::json;

use crate::cli::args::{ClusterArgs, NamespaceArgs, searched};
use crate::cli::table::{Table, Text, Tone, age};
use crate::prelude::*;

/// List the volumes and Secrets that are kept, and when they expire
///
/// It also shows volumes that wait for the controller, and those that a restore has reserved.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    namespace: NamespaceArgs,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    common: ClusterArgs,
}

/// All that is kept of a namespace or of the cluster.
#[derive(Default)]
pub struct Listing {
    /// By claim, oldest first. With those that somebody else retains.
    pub volumes: Vec<KeptVolume>,
    pub secrets: Vec<LostSecret>,
    pub sees_secrets: bool,
    /// The reserved volumes that still have their claim.
    pub in_use: BTreeSet<String>,
    /// The applications that have a live claim.
    pub with_claims: BTreeSet<ObjectId>,
    /// The volumes whose disks the provisioner has failed to erase.
    pub unerased: Vec<String>,
    /// Of the whole cluster, each with its name.
    pub lost_volumes: Vec<(String, LostVolume)>,
}

pub async fn read(cluster: &Cluster, home: &str, namespace: Option<&str>) -> Result<Listing> {
    let reader = LossReader::open(cluster, home).await.context("cannot list volumes")?;
    let mut names = BTreeSet::from_iter(namespace.map(str::to_owned));
    if namespace.is_none() {
        // Only the claims tell which volumes wait.
        let unclaimed = cluster.volume_listing(None).await?.unclaimed();
        names.extend(unclaimed.into_iter().map(|kept| kept.namespace).chain(reader.namespaces()));
    }
    let lost =
        reader.volumes().iter().filter_map(|it| Some((it.name().to_owned(), LostVolume::of(it)?)));
    let mut listing = Listing {
        sees_secrets: reader.sees_secrets(),
        lost_volumes: lost.collect(),
        ..Listing::default()
    };
    let is_here = |id: ObjectId| namespace.is_none_or(|name| name == id.namespace);
    let unerased = reader.volumes().iter().filter(|it| marks::is_unerased(it, Timestamp::now()));
    listing.unerased = unerased
        .filter(|it| it.claim_id().is_some_and(is_here))
        .map(|it| it.name().to_owned())
        .collect();
    for state in concurrently(&names, |name| reader.state(name)).await {
        let state = state.context("cannot list claims")?;
        let Losses { claims, secrets } = Losses::of(&state);
        listing.volumes.extend(claims.into_iter().map(|lost| lost.kept));
        listing.secrets.extend(secrets);
        for claim in state.now.claims.values() {
            listing
                .in_use
                .extend(claim.volume_name().filter(|_| claim.is_bound()).map(str::to_owned));
            listing.with_claims.insert(state.application_of_live(claim));
        }
    }
    listing.volumes.sort_by_cached_key(KeptVolume::claim_id);
    listing.secrets.sort_by_cached_key(|lost| lost.kept.saved.id());
    Ok(listing)
}

pub async fn run(args: Args) -> Result<Exit> {
    let cluster = args.common.connection.open().await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.or_default(&cluster));
    let mut listing = read(&cluster, &args.common.policy.helmfence_namespace, namespace).await?;
    listing.volumes.retain(|it| it.state != State::Retained);
    let volumes = &listing.volumes;
    let total_bytes = KeptVolume::total_bytes(volumes);
    let secrets = listing.secrets.iter().map(|lost| {
        let saved = &lost.kept.saved;
        json!({
            "namespace": saved.namespace, "secret": saved.name, "copy": lost.kept.name,
            "createdAt": saved.created_at, "deletedAt": saved.deleted_at,
            "expiresAt": expiry(lost, &listing), "noLoss": lost.no_loss,
        })
    });
    let secrets = listing.sees_secrets.then(|| Vec::from_iter(secrets));
    let report = json!({"volumes": volumes, "totalBytes": total_bytes, "secrets": secrets, "unerased": listing.unerased});
    args.common.output.print(&report, |_| {
        print(volumes)?;
        print_secrets(&listing)?;
        output::note(match volumes.len() {
            0 => format!("No volume is kept in {}.", searched(namespace)),
            1 => format!("1 volume, {}.", quantity::format(total_bytes)),
            count => format!("{count} volumes, {} in all.", quantity::format(total_bytes)),
        });
        if !listing.sees_secrets {
            output::note("An administrator can also see the Secrets that are kept.");
        }
        for volume in &listing.unerased {
            output::note(format!("The provisioner has failed to erase volume {volume}. To see why: kubectl describe pv {volume}"));
        }
        print_how_to_expire(volumes);
        Ok(())
    })?;
    Ok(Exit::Success)
}

/// `None` for a copy that stays for as long as a volume does, or for ever.
fn expiry(lost: &LostSecret, listing: &Listing) -> Option<Timestamp> {
    let is_needed = listing.lost_volumes.iter().any(|(_, volume)| lost.kept.is_needed_by(volume));
    match lost.kept.keep_until {
        KeepUntil::Time(end) if !is_needed => Some(end),
        _ => None,
    }
}

fn print_secrets(listing: &Listing) -> io::Result<()> {
    let titles = ["SECRET", "DELETED", "EXPIRES", "COPY", "NOTE"];
    let (mut table, now) = (Table::new(&titles, &["NOTE", "COPY"]), Timestamp::now());
    for lost in &listing.secrets {
        let saved = &lost.kept.saved;
        let expires = match (expiry(lost, listing), lost.kept.keep_until) {
            (Some(end), _) => format!("in {}", age(now, end)),
            (None, KeepUntil::Time(_)) => "with its volume".to_owned(),
            (None, _) => "never".to_owned(),
        };
        let note = match lost.no_loss {
            Some(reason) => Text::plain(reason.describe()),
            None if lost.is_advised => Text::new("lost", Tone::Alarm),
            None => Text::plain(""),
        };
        let deleted = format!("{} ago", age(saved.deleted_at, now));
        let cells = [saved.id().to_string(), deleted, expires, lost.kept.name.clone()];
        table.add(cells.map(Text::plain).into_iter().chain([note]));
    }
    if !listing.secrets.is_empty() && !listing.volumes.is_empty() {
        output::line("")?;
    }
    table.print()
}

fn print_how_to_expire(volumes: &[KeptVolume]) {
    let lasting = Vec::from_iter(volumes.iter().filter(|it| it.never_expires()));
    if lasting.is_empty() {
        return;
    }
    output::note(format!(
        "{} will never expire. That happens when helmfence is removed.",
        counted(lasting.len(), "volume")
    ));
    output::note("To have one erased in a week, unless you restore it before:");
    for kept in lasting {
        let (claim, volume) = (kept.claim_id(), &kept.volume);
        output::note(format!(
            "  helmfence volume keep {claim} --volume {volume} --for 7d --then-erase"
        ));
    }
}

pub fn print(volumes: &[KeptVolume]) -> io::Result<()> {
    let titles = ["CLAIM", "SIZE", "CLASS", "AGE", "DELETED", "EXPIRES", "VOLUME", "NOTE"];
    let (mut table, now) = (Table::new(&titles, &["NOTE", "VOLUME"]), Timestamp::now());
    for it in volumes {
        let expires = match (it.state, it.expires_at) {
            (State::Kept, Some(end)) => format!("in {}", age(now, end)),
            (State::Kept, None) => "never".to_owned(),
            (state, _) => state.to_string(),
        };
        let note = match (&it.reserved_for, it.no_loss, &it.current_volume) {
            (Some(claim), ..) => Text::new(format!("for claim {claim}"), Tone::Notice),
            (_, Some(reason), _) => Text::plain(reason.describe()),
            (.., Some(_)) => Text::new("the claim now has another volume", Tone::Alarm),
            _ => Text::plain(""),
        };
        let cells = [
            it.claim_id().to_string(),
            it.size.clone(),
            it.class.clone(),
            it.created_at.map(|time| age(time, now)).unwrap_or_default(),
            it.deleted_at.map(|time| format!("{} ago", age(time, now))).unwrap_or_default(),
            expires,
            it.volume.clone(),
        ];
        table.add(cells.map(Text::plain).into_iter().chain([note]));
    }
    table.print()
}
