//! `helmfence volume list`

use std::io;

use helmfence_core::volumes::{KeptVolume, State, quantity};

use crate::cli::args::{Connection, NamespaceArgs, OutputArgs, searched};
use crate::cli::table::{Table, Text, Tone, age};
use crate::prelude::*;

/// List the volumes that are kept, and when they expire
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
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<Exit> {
    let cluster = args.connection.open().await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.or_default(&cluster));
    let mut volumes = super::listing(&cluster, namespace).await?.unclaimed();
    volumes.retain(|it| it.state != State::Retained);
    let total_bytes = KeptVolume::total_bytes(&volumes);
    args.output.print(
        &serde_json::json!({"volumes": volumes, "totalBytes": total_bytes}),
        |_| {
            print(&volumes)?;
            output::note(match volumes.len() {
                0 => format!("No volume is kept in {}.", searched(namespace)),
                1 => format!("1 volume, {}.", quantity::format(total_bytes)),
                count => format!("{count} volumes, {} in all.", quantity::format(total_bytes)),
            });
            print_how_to_expire(&volumes);
            Ok(())
        },
    )?;
    Ok(Exit::Success)
}

fn print_how_to_expire(volumes: &[KeptVolume]) {
    let lasting = Vec::from_iter(volumes.iter().filter(|it| it.never_expires()));
    if lasting.is_empty() {
        return;
    }
    output::note(format!(
        "{} will never expire. That happens when helmfence is removed, or a restore does not finish.",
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
        let note = match (&it.reserved_for, &it.replaced_by, &it.current_volume) {
            (Some(claim), ..) => Text::new(format!("for claim {claim}"), Tone::Notice),
            (_, Some(_), _) => Text::plain("replaced by a restore"),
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
