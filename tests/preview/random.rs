//! Seeded random changes to a generated repository. Flux must destroy exactly what `preview` said,
//! races aside.
//!
//! `HELMFENCE_TEST_CHANGES` sets their number, and `HELMFENCE_TEST_SEED` the first seed.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use helmfence_harness::{Actor, Method, eventually, setting};
use serde_json::{Value, json};

use crate::preview::cluster::{GitOps, guard, list, preview};
use crate::preview::fixture::*;
use crate::preview::fleet::{Dice, Fleet};

const AT_ONCE: usize = 3;

#[tokio::test]
async fn flux_destroys_what_preview_said_in_random_changes() {
    let (first, count) =
        (setting("HELMFENCE_TEST_SEED", 0u64), setting("HELMFENCE_TEST_CHANGES", 6));
    let run =
        |seed| AssertUnwindSafe(change(seed)).catch_unwind().map(move |result| (seed, result));
    let results: Vec<_> =
        stream::iter(first..first + count).map(run).buffer_unordered(AT_ONCE).collect().await;
    let (mut tally, mut failed) = (BTreeMap::<String, usize>::new(), Vec::new());
    for (seed, result) in results {
        match result {
            Ok(outcomes) => outcomes.into_iter().for_each(|it| *tally.entry(it).or_default() += 1),
            Err(_) => failed.push(seed),
        }
    }
    println!("{count} changes: {tally:?}");
    assert_eq!(failed, [0u64; 0], "these seeds failed");
    assert!(
        tally.contains_key("uninstall, lost") && tally.contains_key("nothing, kept"),
        "{tally:?}"
    );
}

/// Gives what `preview` said of each object, with what became of it.
async fn change(seed: u64) -> Vec<String> {
    let (plane, mut dice) = (guard().await.plane(), Dice::with_seed(seed));
    let ns = plane.namespace("fleet").await;
    plane.ensure_namespace(&format!("{ns}-storage")).await;
    let old = Fleet::generate(&ns, &mut dice);
    let mut new = old.clone();
    let edits = Vec::from_iter((0..dice.u8(1..=3)).filter_map(|_| new.edit(&mut dice)));
    println!("seed {seed}: {edits:?}");
    let it = GitOps::start(plane, &old).await;
    let mut watched = Vec::new();
    for object in old.folders.values().flatten() {
        for path in evidence(object, &ns) {
            let uid = uid(&it.admin, &path).await.unwrap_or_else(|| panic!("{path} is missing"));
            watched.push((text(&object["metadata"]["name"]), path, uid));
        }
    }

    let said = findings(&preview(&old, &new, "-o json").await);
    let of_everything = findings(&preview(&old, &new, "-o json --build-all").await);
    assert_eq!(said, of_everything, "seed {seed}: {edits:?}");
    it.merge(&new).await;
    // A pass that began with the old spec can report the new generation as done.
    if edits.iter().any(|edit| edit.starts_with("path") || edit.starts_with("prune")) {
        it.merge(&new).await;
    }
    finish(it, &ns).await;

    let mut lost = BTreeSet::new();
    for (name, path, before) in &watched {
        lost.extend((uid(&plane.admin(), path).await.as_ref() != Some(before)).then_some(*name));
    }
    let story = format!(
        "seed {seed}: {edits:?}\nsaid {said:#?}\nlost {lost:?}\nold {}",
        json!(old.folders)
    );
    let outcome = |name: &str| {
        let effects = Vec::from_iter(
            said.iter().filter(|it| it["name"] == name).map(|it| text(&it["effect"])),
        );
        let (effect, is_lost) = (*effects.first().unwrap_or(&"nothing"), lost.contains(name));
        let is_right = match effect {
            "uninstall" | "reinstall" | "delete" => is_lost,
            "nothing" | "unmanaged" => !is_lost,
            _ => effect == "race",
        };
        assert!(is_right, "{name}: {story}");
        format!("{effect}, {}", if is_lost { "lost" } else { "kept" })
    };
    BTreeSet::from_iter(watched.iter().map(|it| it.0)).into_iter().map(outcome).collect()
}

/// The objects that go when this one is destroyed. For a release: its claim and Helm's first record.
fn evidence(object: &Value, ns: &str) -> Vec<String> {
    let name = text(&object["metadata"]["name"]);
    let target = object["spec"]["targetNamespace"].as_str().unwrap_or(ns);
    let claim = format!("/api/v1/namespaces/{target}/persistentvolumeclaims/{name}");
    match text(&object["kind"]) {
        "HelmRelease" => {
            vec![claim, format!("/api/v1/namespaces/{ns}/secrets/sh.helm.release.v1.{name}.v1")]
        }
        "PersistentVolumeClaim" => vec![claim],
        "Namespace" => vec![format!("/api/v1/namespaces/{name}")],
        _ => Vec::new(),
    }
}

/// `None` if it is gone or going.
async fn uid(admin: &Actor, path: &str) -> Option<String> {
    let metadata = admin.request(Method::GET, path).await.body["metadata"].take();
    metadata["uid"].as_str().filter(|_| metadata["deletionTimestamp"].is_null()).map(String::from)
}

/// Lets helm-controller do its part. Releases are resumed, since a reinstall waits for that.
async fn finish(it: GitOps, ns: &str) {
    let releases = it.releases();
    let GitOps { admin, helm, kustomize, .. } = it;
    drop(kustomize);
    let extra = format!("/api/v1/namespaces/{ns}-extra");
    let is_extra_lost = uid(&admin, &extra).await.is_none();
    if is_extra_lost {
        eventually("the namespace goes", || async {
            admin.request(Method::GET, &extra).await.code == 404
        })
        .await;
    }
    for release in list(&admin, &releases).await {
        let is_deleted = release["metadata"]["deletionTimestamp"].is_string();
        if !is_deleted && release["spec"]["suspend"] == true {
            admin.merge_patch(&release, json!({"spec": {"suspend": false}})).await.ok();
        }
        // Its workloads went with the namespace, and nothing can be installed there.
        if !(is_extra_lost && release["spec"]["targetNamespace"].is_string()) {
            eventually("Flux finishes", || helm.reconcile(&release)).await;
        }
    }
}
