//! Finds, for each release that went and left its workloads, the record or the outage that explains it.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_harness::ControlPlane;
use serde_json::Value;

use crate::common::row;
use crate::writers::{Fleet, NAMESPACE};

pub async fn every_release(
    plane: &ControlPlane,
    fleet: &Fleet,
    records: impl Iterator<Item = Value>,
    faults: usize,
) {
    let is_orphaning = |record: &Value| {
        record["rules"].to_string().contains("orphaned") && record["dryRun"] == false
    };
    let recorded: BTreeSet<_> =
        records.filter(is_orphaning).map(|record| record["name"].to_string()).collect();
    let mut log = plane.audit_log();
    log.retain(is_write);
    // A name is used once, so the last write that succeeded is the one that removed the object.
    let succeeded = log.iter().filter(|event| event["responseStatus"]["code"] == 200);
    let last_writes: BTreeMap<_, _> = succeeded
        .map(|event| (event["objectRef"]["name"].to_string(), event["annotations"].to_string()))
        .collect();

    let (mut uninstalled, mut with_record, mut in_outage, mut lost) = (0, 0, 0, Vec::new());
    for release in fleet.every_release() {
        let name = release["metadata"]["name"].to_string();
        let last_write_has = |words| last_writes.get(&name).is_some_and(|it| it.contains(words));
        if fleet.admin.exists(&release).await {
        } else if !fleet.flux.workloads_exist(&release).await {
            uninstalled += 1;
        // The API server's log has the records that a killed replica had not yet printed.
        } else if recorded.contains(&name) || last_write_has(r#"\"orphaned\""#) {
            with_record += 1;
        } else if last_write_has("failed-open.validating") {
            in_outage += 1;
        } else {
            lost.push(name);
        }
    }
    row(
        format!("Soak: releases that went, in {} writes and {faults} faults", log.len()),
        format!("{} orphaned in silence", lost.len()),
        format!(
            "{uninstalled} left nothing, {with_record} have a record, {in_outage} went while no replica answered"
        ),
        "none",
        lost.is_empty(),
    );
    for event in log.iter().filter(|event| lost.contains(&event["objectRef"]["name"].to_string())) {
        eprintln!("{event}");
    }
    assert!(lost.is_empty() && uninstalled > 0 && with_record > 0, "{lost:?}");
}

fn is_write(event: &Value) -> bool {
    let object = &event["objectRef"];
    (object["resource"] == "helmreleases" && object["namespace"] == NAMESPACE)
        && object["subresource"].is_null()
        && ["patch", "update", "delete"].iter().any(|verb| event["verb"] == *verb)
        && !event["requestURI"].to_string().contains("dryRun")
}
