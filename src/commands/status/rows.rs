//! The table of `status`: a row for each holder of each release.

use helmfence_core::flux::HoldNote;
use helmfence_core::flux::helmrelease::Running;
use helmfence_core::forecast::Change;
use helmfence_core::object::OnFailure;
use helmfence_core::policy::ServiceAccount;

use super::summary::{Holder, OnDelete, State, Summary};
use crate::cli::table::{self, Table, Text, Tone};
use crate::prelude::*;

const TITLES: [&str; 9] =
    ["STATE", "HOLDER", "BY", "SINCE", "REASON", "FENCES", "PROTECTED", "TAKES", "ON DELETE"];
const MOVABLE: [&str; 6] = ["TAKES", "REASON", "FENCES", "BY", "HOLDER", "PROTECTED"];
const LONGEST_REASON: usize = 80;

pub fn new_table(kind: &Kind) -> Table {
    let first = if *kind == Kind::HelmRelease { "RELEASE" } else { "KUSTOMIZATION" };
    Table::new(&[&[first], &TITLES[..]].concat(), &MOVABLE)
}

pub fn add_rows(table: &mut Table, summary: &Summary, policy: &Policy, now: Timestamp) {
    let state_tone = match summary.state {
        State::Active | State::Gone => Tone::Plain,
        State::Suspended | State::Uninstalling | State::Pruning | State::Finalizing => Tone::Notice,
        State::DeletedSuspended | State::UninstallFailed | State::Unreachable => Tone::Alarm,
    };
    let mut state = match summary.deleted_at.filter(|_| summary.state != State::Gone) {
        Some(deleted_at) => format!("{} {}", summary.state, table::age(deleted_at, now)),
        None => summary.state.to_string(),
    };
    if let Some(running) = summary.running {
        let remedy = match running.on_failure {
            OnFailure::Uninstall => " (a failure uninstalls)",
            OnFailure::Rollback => " (a failure rolls back)",
            OnFailure::Nothing => "",
        };
        state += &format!(", {} running{remedy}", running.action);
    }
    state += match summary.pending_reinstall {
        Some(Change::MissingSource(_)) => ", chart source missing",
        Some(_) => ", reinstall pending",
        None => "",
    };
    state += if summary.detached.is_some() { ", not in Git" } else { "" };
    let is_at_risk = summary.detached.is_some()
        || summary.pending_reinstall.is_some()
        || summary.running.is_some_and(Running::may_uninstall);
    let state_tone = if is_at_risk { Tone::Alarm } else { state_tone };
    let owner_of = |fence| policy.managed_fence(fence).map_or("helmfence", |fence| &fence.manager);
    let fences = summary.fences.iter().map(|fence| owner_of(fence)).join(", ");
    let people = Vec::from_iter(summary.holders.iter().flat_map(|holder| {
        let joined = holder.joined.iter().cloned();
        let joined = joined.map(|HoldNote { by, since, reason, .. }| Holder {
            by,
            since,
            reason,
            ..holder.clone()
        });
        [holder.clone()].into_iter().chain(joined)
    }));
    let holders = people.iter().map(Some);
    for holder in holders.chain(summary.holders.is_empty().then_some(None)) {
        let on_delete = match summary.on_delete {
            _ if summary.state == State::Gone => Text::plain(""),
            _ if summary.delete_refused => Text::plain("refused"),
            OnDelete::Orphan => Text::new(OnDelete::Orphan, Tone::Alarm),
            OnDelete::Uninstall | OnDelete::UninstallOnResume
                if summary.uninstalls_in.is_some() =>
            {
                Text::new(format!("{} in the wrong namespace", summary.on_delete), Tone::Alarm)
            }
            other => Text::plain(other),
        };
        let name = Text::plain(format!("{}/{}", summary.namespace, summary.name));
        let held = holder.map_or([""; 4].map(Text::plain), |holder| holder_cells(holder, now));
        let cells = [name, Text::new(&state, state_tone)].into_iter().chain(held);
        let protected = summary.protected.map_or("", Into::into);
        let takes = tally(summary.stateful.iter().map(|it| &it.kind).sorted());
        let more = [&fences, protected, &takes].map(Text::plain);
        table.add(cells.chain(more).chain([on_delete]));
    }
}

fn holder_cells(holder: &Holder, now: Timestamp) -> [Text; 4] {
    let name = holder.hold.as_ref().map_or(holder.manager.clone(), |hold| format!("hold {hold}"));
    let by = holder.by.clone().unwrap_or_default();
    let by = ServiceAccount::try_from(by.clone())
        .map_or(by, |account| format!("{}/{}", account.namespace, account.name));
    let since = match (holder.since, holder.last_write) {
        (Some(since), _) => table::age(since, now),
        (None, Some(last_write)) => format!("{}+", table::age(last_write, now)),
        (None, None) => String::new(),
    };
    let since = match holder.overdue {
        true => Text::new(format!("{since} overdue").trim_start(), Tone::Alarm),
        false => Text::plain(since),
    };
    let reason = shorten(holder.reason.as_deref().unwrap_or_default(), LONGEST_REASON);
    [Text::plain(name), Text::plain(by), since, Text::plain(reason)]
}
