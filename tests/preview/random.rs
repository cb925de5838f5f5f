//! Seeded random changes to a generated repository, under the default policy. `preview` must announce
//! every loss, and must pass what loses nothing and leaves Flux ready, apart from a race or an unknown.
//!
//! `HELMFENCE_TEST_CHANGES` sets their number, and `HELMFENCE_TEST_SEED` the first seed.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use helmfence_harness::{Actor, Method, condition, eventually, setting};
use serde_json::{Value, json};

use crate::flux::fixture::Fixture;
use crate::flux::kustomize::fleet::retries_prunes;
use crate::preview::cluster::{GitOps, list, preview};
use crate::preview::fixture::*;
use crate::preview::fleet::{Dice, Fleet};
use crate::preview::shapes::{OUTSIDE, values_secret};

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
    println!("{count} changes: {tally:#?}");
    assert_eq!(failed, [0u64; 0], "these seeds failed");
    assert!(tally.keys().any(|it| it.ends_with(", lost")), "{tally:?}");
}

/// Gives what `preview` said of the change and of each piece of data, with what became of it.
async fn change(seed: u64) -> Vec<String> {
    let Fixture { guard, admin, ns, .. } = Fixture::new().await;
    let (plane, mut dice) = (guard.plane(), Dice::with_seed(seed));
    plane.ensure_namespace(&format!("{ns}-storage")).await;
    plane.apply_all(&[values_secret(&ns, OUTSIDE)]).await;
    let old = Fleet::generate(&ns, &mut dice);
    let mut new = old.clone();
    let edits = Vec::from_iter((0..dice.u8(1..=3)).filter_map(|_| new.edit(&mut dice)));
    println!("seed {seed}: {edits:?}");
    let it = GitOps::start(guard, &old).await;
    plane.ensure_namespace(&format!("{ns}-extra")).await;
    plane.apply_all(&[values_secret(&format!("{ns}-extra"), OUTSIDE)]).await;
    let before = Data::settled(&admin, &ns).await;

    // Only with --live is helmfence known to guard this cluster.
    let live = format!("--live --kubeconfig {}", admin.kubeconfig().display());
    let flags = format!("-o json {}", if dice.bool() { &live } else { "" });
    let report = preview(&old, &new, &flags).await;
    let (mut said, notes) = (findings(&report), report.json()["notes"].to_string());
    let of_everything = findings(&preview(&old, &new, &format!("{flags} --build-all")).await);
    assert_eq!(said, of_everything, "seed {seed}: {edits:?}");
    if dice.bool() && accept(&mut new, &said) {
        said = findings(&preview(&old, &new, &flags).await);
    }
    it.merge(&new).await;
    // A pass that began with the old spec can report the new generation as done.
    if edits.iter().any(|edit| edit.starts_with("path") || edit.starts_with("prune")) {
        it.merge(&new).await;
    }
    let is_ready = finish(it, &new).await;

    let lost = before.lost_in(&Data::settled(&admin, &ns).await);
    let story = format!(
        "seed {seed}: {edits:?}\nsaid {said:#?}\nlost {lost:?}\nold {}",
        json!(old.folders)
    );
    let mut outcomes = Vec::from_iter(before.names().map(|name| {
        // An upgrade with values from outside Git passes, and the report says that it is not checked.
        let release = name.rsplit('/').next().unwrap();
        let is_unchecked =
            notes.contains(&format!("upgrade of HelmRelease {ns}/{release} depends on"));
        let outcome = judge(name, lost.contains(name), &said);
        let outcome =
            outcome.or((is_unchecked && lost.contains(name)).then(|| "not checked, lost".into()));
        outcome.unwrap_or_else(|| panic!("{name}: {story}"))
    }));
    let is_certain = |it: &&Value| !["race", "unknown"].contains(&text(&it["effect"]));
    let fails = said.iter().filter(is_certain).any(|it| it["fails"] == true);
    assert!(!(fails && lost.is_empty() && is_ready), "a harmless change fails: {story}");
    let any = |field: &str| said.iter().any(|it| it[field] == true);
    let verdict = match (any("fails"), any("allowed")) {
        (true, _) => "fails",
        (false, true) => "is accepted",
        (false, false) => "passes",
    };
    let result = if !lost.is_empty() {
        "loses data"
    } else if is_ready {
        "is harmless"
    } else {
        "is refused"
    };
    println!("seed {seed} {verdict}, and {result}");
    outcomes.push(format!("the change {verdict}, and {result}"));
    outcomes
}

/// What was said of one claim or Secret, and its fate. `None` where the two disagree.
fn judge(name: &str, is_lost: bool, said: &[Value]) -> Option<String> {
    // A StatefulSet that leaves its claims behind stands for them.
    let set = name.replace("PersistentVolumeClaim/", "StatefulSet/").replace("/data-", "/");
    let set = set.rsplit_once('-').map_or("", |(set, _ordinal)| set);
    let is_it = |it: &Value| it == name || it == set;
    let has_it = |it: &&Value| it["data"].as_array().is_some_and(|data| data.iter().any(is_it));
    let named = Vec::from_iter(said.iter().filter(has_it));
    let stops = |it: &&Value| it["fails"] == true || it["allowed"] == true;
    let fate = if is_lost { "lost" } else { "kept" };
    let Some(finding) = named.iter().copied().find(stops).or(named.first().copied()) else {
        // Git may not show it: the finding then has no data.
        let has_doubt = said.iter().filter(stops).any(|it| it["data"].is_null());
        let effect = if is_lost { "unknown" } else { "nothing" };
        return (has_doubt || !is_lost).then(|| format!("{effect}, {fate}"));
    };
    let is_refused = named.iter().all(|it| it["refused"] == true);
    // The prune can come before its annotation, and an older Flux does not try it again.
    let may_be_forgotten = |it: &Value| it["allowed"] == true && !retries_prunes();
    let is_certain = named.iter().any(|it| {
        it["refused"] == false
            && !["race", "unknown"].contains(&text(&it["effect"]))
            && !may_be_forgotten(it)
    });
    let is_right = if is_lost { stops(&finding) && !is_refused } else { !is_certain };
    let refused = if is_refused { " (refused)" } else { "" };
    is_right.then(|| format!("{}{refused}, {fate}", text(&finding["effect"])))
}

/// Adds the annotation that the report suggests, if it does.
fn accept(fleet: &mut Fleet, said: &[Value]) -> bool {
    let advice = said.iter().find_map(|it| text(&it["advice"]).split_once("give Kustomization "));
    let Some((path, annotation)) =
        advice.and_then(|it| it.1.split_once(" this annotation in Git: "))
    else {
        return false;
    };
    let name = path.split_once('/').unwrap().1;
    let is_it = |it: &&mut Value| it["kind"] == "Kustomization" && it["metadata"]["name"] == name;
    let annotations: Value = helmfence_core::yaml::parse(annotation).unwrap().unwrap();
    let patch = json!({"metadata": {"annotations": annotations}});
    json_patch::merge(fleet.objects_mut().find(is_it).unwrap(), &patch);
    true
}

/// A fleet's claims and generated passwords, by the names that a report gives them.
struct Data {
    uids: BTreeMap<String, String>,
    /// The `subPath` at which each claim of a StatefulSet or of a hook is in use.
    mounted: BTreeMap<String, String>,
}

impl Data {
    /// Once every StatefulSet has its pods, and Kubernetes has collected the claims of others.
    async fn settled(admin: &Actor, ns: &str) -> Self {
        eventually("the StatefulSets settle", || async {
            let mut data = Self { uids: BTreeMap::new(), mounted: BTreeMap::new() };
            for namespace in [ns.to_owned(), format!("{ns}-extra")] {
                data.read(admin, &namespace, ns).await?;
            }
            Ok::<_, String>(data)
        })
        .await
    }

    async fn read(&mut self, admin: &Actor, namespace: &str, storage: &str) -> Result<(), String> {
        let all = async |api: &str, plural: &str| {
            let mut objects = list(admin, &format!("/{api}/namespaces/{namespace}/{plural}")).await;
            objects.retain(|it| it["metadata"]["deletionTimestamp"].is_null());
            objects
        };
        let name = |kind: &str, name: &Value| format!("{kind}/{namespace}/{}", text(name));
        let mut wanted = Vec::new();
        for set in all("apis/apps/v1", "statefulsets").await {
            let (spec, status) = (&set["spec"], &set["status"]);
            if status["observedGeneration"] != set["metadata"]["generation"]
                || status["replicas"] != spec["replicas"]
            {
                return Err(format!("{status}"));
            }
            let start = spec["ordinals"]["start"].as_u64().unwrap_or(0);
            let sub_path = &spec["template"]["spec"]["containers"][0]["volumeMounts"][0]["subPath"];
            for ordinal in start..start + spec["replicas"].as_u64().unwrap() {
                let claim = format!("data-{}-{ordinal}", text(&set["metadata"]["name"]));
                wanted.push((
                    name("PersistentVolumeClaim", &claim.into()),
                    text(sub_path).to_owned(),
                ));
            }
        }
        let claims = all("api/v1", "persistentvolumeclaims").await;
        // A hook outlives its release, and nothing uses it then.
        for hook in
            claims.iter().filter(|it| it["metadata"]["annotations"]["helm.sh/hook"].is_string())
        {
            let claim = &hook["metadata"]["name"];
            let record = format!(
                "/api/v1/namespaces/{storage}/secrets/sh.helm.release.v1.{}.v1",
                text(claim)
            );
            if admin.request(Method::GET, &record).await.code == 200 {
                wanted.push((name("PersistentVolumeClaim", claim), String::new()));
            }
        }
        let mut secrets = all("api/v1", "secrets").await;
        secrets.retain(|it| it["data"]["password"].is_string());
        for (kind, objects) in [("PersistentVolumeClaim", claims), ("Secret", secrets)] {
            for metadata in objects.iter().map(|it| &it["metadata"]) {
                if metadata["ownerReferences"][0]["kind"] == "Pod" {
                    return Err(format!("{} is yet to be collected", metadata["name"]));
                }
                self.uids.insert(name(kind, &metadata["name"]), text(&metadata["uid"]).into());
            }
        }
        self.mounted.extend(wanted);
        Ok(())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.uids.keys().map(String::as_str)
    }

    /// What has gone, has been replaced, or is no longer seen by its pods. A password counts only
    /// while its claim is there.
    fn lost_in(&self, after: &Self) -> BTreeSet<&str> {
        let is_same = |name: &str| {
            after.uids.get(name) == self.uids.get(name)
                && after.mounted.get(name) == self.mounted.get(name)
        };
        let counts = |name: &str| match name.strip_prefix("Secret/") {
            Some(rest) => is_same(&format!("PersistentVolumeClaim/{rest}")),
            None => true,
        };
        self.names().filter(|name| !is_same(name) && counts(name)).collect()
    }
}

/// Lets helm-controller do its part, and says whether Flux is ready. Releases are resumed, since a
/// reinstall waits for that.
async fn finish(it: GitOps, fleet: &Fleet) -> bool {
    let extra = format!("/api/v1/namespaces/{}-extra", fleet.ns);
    let namespace = it.admin.request(Method::GET, &extra).await;
    let is_extra_lost = namespace.body["status"]["phase"] != "Active";
    if is_extra_lost {
        eventually("the namespace goes", || async {
            it.admin.request(Method::GET, &extra).await.code == 404
        })
        .await;
    }
    // Its workloads went with the namespace, and nothing can be installed there.
    let can_run =
        |release: &Value| !(is_extra_lost && release["spec"]["targetNamespace"].is_string());
    it.reconcile_releases(can_run).await;
    // A chart may have changed or dropped a Kustomization.
    it.merge(fleet).await;
    let is_ready = |it: &Value| {
        it["metadata"]["deletionTimestamp"].is_null()
            && (it["spec"]["suspend"] == true || condition(it, "Ready")["status"] == "True")
    };
    let is_flux_ready = !is_extra_lost && it.kustomizations().await.iter().all(is_ready);
    let it = it.without_kustomize_controller();
    for release in list(&it.admin, &it.releases()).await {
        if release["metadata"]["deletionTimestamp"].is_null() && release["spec"]["suspend"] == true
        {
            // helmfence refuses this where it would reinstall a protected release.
            _ = it.admin.merge_patch(&release, json!({"spec": {"suspend": false}})).await;
        }
    }
    it.reconcile_releases(can_run).await;
    is_flux_ready
        && list(&it.admin, &it.releases()).await.iter().all(|it| it["spec"]["suspend"] != true)
}
