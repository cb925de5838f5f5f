//! Seeded random sequences of writes, slow hooks and restarts. Before each time that helm-controller
//! may act, the forecast says what will become of every volume claim.
//!
//! `HELMFENCE_TEST_SEQUENCES` sets their number, and `HELMFENCE_TEST_SEED` the first seed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use helmfence_harness::{
    Background, FLUX_FINALIZER, Method, condition, eventually, finalizers, is_observed, setting,
    volume_claim,
};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::flux::fixture::*;

const ROUNDS: usize = 6;
/// The real controller looks at a hook every five seconds, so most of the time goes on waiting.
const AT_ONCE: usize = 8;
const FOREIGN: &str = "example.com/other";

#[tokio::test]
async fn the_forecast_holds_in_random_sequences() {
    let (first, count) =
        (setting("HELMFENCE_TEST_SEED", 0u64), setting("HELMFENCE_TEST_SEQUENCES", 8));
    let tally = RefCell::new(BTreeMap::<String, usize>::new());
    let failed = RefCell::new(Vec::new());
    stream::iter(first..first + count)
        .for_each_concurrent(AT_ONCE, async |seed| {
            let sequence = AssertUnwindSafe(async { Sequence::new(seed).await.run().await });
            match sequence.catch_unwind().await {
                Ok(fates) => {
                    for fate in fates {
                        *tally.borrow_mut().entry(fate).or_default() += 1;
                    }
                }
                Err(_) => failed.borrow_mut().push(seed),
            }
        })
        .await;
    let tally = tally.into_inner();
    println!("{count} sequences: {tally:?}");
    assert_eq!(failed.into_inner(), [0u64; 0], "these seeds failed");
    assert!(tally.contains_key("goes") && tally.contains_key("stays"), "{tally:?}");
}

struct Sequence {
    it: Fixture<'static>,
    /// Has somebody else's claim of the same name.
    other_ns: String,
    db: Value,
    dice: TestRunner,
    /// Only while the controller waits for a hook. Otherwise it is stopped between rounds.
    at_work: Option<Background>,
    story: Vec<String>,
}

impl Sequence {
    async fn new(seed: u64) -> Self {
        let it = Fixture::labelled().await.with_private_flux().await;
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
        let mut dice = TestRunner::new_with_rng(Default::default(), rng);
        let other_ns = it.plane.namespace("data").await;
        let mut namesake = volume_claim("data");
        namesake["metadata"]["namespace"] = json!(other_ns);
        it.plane.apply_all(&[namesake]).await;
        let remediation =
            [json!({}), json!({"retries": 1}), json!({"retries": 1, "strategy": "uninstall"})];
        let remediation = remediation[roll(&mut dice, 3)].clone();
        let story = vec![format!("seed {seed} in {}, remediation {remediation}", it.ns)];
        let hooks = it.db().hook("post-install").hook("pre-upgrade").hook("pre-delete");
        let db = it.create(hooks.remediation("upgrade", remediation)).await;
        Self { it, other_ns, db, dice, at_work: None, story }
    }

    fn roll(&mut self, sides: usize) -> usize {
        roll(&mut self.dice, sides)
    }

    /// Gives the fate that was forecast for each claim in each round.
    async fn run(mut self) -> Vec<String> {
        let mut fates = Vec::new();
        self.let_flux_act(true).await;
        for _ in 0..ROUNDS {
            for _ in 0..=self.roll(3) {
                self.write().await;
            }
            let current = self.it.admin.get(&self.db).await;
            if current.code == 404 {
                break;
            }
            let deletes = self.roll(5) == 0;
            let before = self.claims().await;
            let forecasts = self.it.run("explain db -o json").await;
            if forecasts.stderr.contains("there is no HelmRelease") {
                break;
            }
            let forecast = choose(forecasts.ok().json(), &current.body, deletes);
            self.story.push(format!("forecast {forecast}"));
            if deletes {
                self.story.push("delete".into());
                self.it.admin.delete(&self.db).await;
            }
            self.let_flux_act(false).await;
            let after = self.claims().await;
            for (namespace, data) in before {
                let objects = forecast["objects"].as_array().into_iter().flatten();
                let mut listed =
                    objects.filter(|it| it["name"] == "data" && it["namespace"] == *namespace);
                // Nothing shows what an install that is running began with.
                let is_unknown =
                    forecast["objects"].is_null() && forecast["running"]["action"] == "install";
                let unlisted = if is_unknown { "unknown" } else { "not listed" };
                let fate = listed.next().map_or(unlisted, |claim| text(&claim["fate"]));
                let stayed = after.get(&namespace) == Some(&data);
                let is_right = fate == "unknown" || stayed == (fate != "goes");
                assert!(
                    is_right,
                    "the claim in {namespace}: {fate}, stayed {stayed}\n{:#?}",
                    self.story
                );
                fates.push(fate.to_owned());
            }
        }
        fates
    }

    async fn claims(&self) -> BTreeMap<String, helmfence_harness::Data> {
        let mut claims = BTreeMap::new();
        for namespace in [&self.it.ns, &self.other_ns] {
            claims.extend(
                self.it.claim_in(namespace, "data").await.map(|data| (namespace.clone(), data)),
            );
        }
        claims
    }

    async fn write(&mut self) {
        let current = self.it.admin.get(&self.db).await.body;
        let (either, mut list) = (self.roll(2) == 0, finalizers(&current));
        let other_ns = either.then(|| self.other_ns.clone());
        let mut patch = match self.roll(16) {
            0 => json!({"spec": {"suspend": true}}),
            1 | 2 => {
                self.story.push("hold".into());
                return drop(self.it.run("suspend db --hold freeze").await);
            }
            3..=6 => json!({"spec": {"suspend": null}}),
            7 => json!({"spec": {"releaseName": if either { "pg" } else { "db" }}}),
            8 => json!({"spec": {"targetNamespace": other_ns}}),
            9 => json!({"spec": {"storageNamespace": other_ns}}),
            10 => {
                json!({"spec": {"chart": {"spec": {"chart": if either { "other" } else { "app" }}}}})
            }
            11..=13 => json!({"spec": {"values": {"image": self.story.len()}}}),
            14 if either => {
                list.retain(|finalizer| *finalizer != FLUX_FINALIZER);
                json!({"metadata": {"finalizers": list}})
            }
            14 if !list.contains(&FOREIGN) => {
                json!({"metadata": {"finalizers": ([list, vec![FOREIGN]].concat())}})
            }
            _ => return self.restart().await,
        };
        self.story.push(patch.to_string());
        patch["metadata"]["annotations"]["helmfence.dev/override"] =
            self.it.plane.unique("test").into();
        // It may have gone, and a deleted release takes no new finalizer.
        let reply = self.it.admin.merge_patch(&self.db, patch).await;
        assert!(reply.is_ok() || [404, 422].contains(&reply.code), "{reply}");
    }

    async fn restart(&mut self) {
        let Some(at_work) = self.at_work.take() else { return };
        self.story.push("restart".into());
        at_work.kill().await;
        if let Some(job) = self.running_hook().await {
            self.it.plane.end_job(&job, false).await;
        }
    }

    async fn running_hook(&self) -> Option<Value> {
        for namespace in [&self.it.ns, &self.other_ns] {
            let path = format!("/apis/batch/v1/namespaces/{namespace}/jobs");
            let jobs = self.it.admin.request(Method::GET, &path).await.ok()["items"].take();
            let mut jobs = jobs.as_array().unwrap().iter();
            if let Some(job) = jobs.find(|job| job["status"]["startTime"].is_null()) {
                return Some(job.clone());
            }
        }
        None
    }

    /// A hook that was running when the forecast was made may fail, or be cut off. Later ones succeed:
    /// no forecast covers what an upgrade that has yet to begin will do. One of those may be left
    /// running for the next round, unless an uninstall that was forecast waits for it.
    async fn let_flux_act(&mut self, is_first: bool) {
        if self.roll(4) == 0 {
            self.restart().await;
        }
        if let Some(job) = self.running_hook().await.filter(|_| self.at_work.is_some()) {
            let succeeds = self.roll(2) == 0;
            self.story.push(format!("{} succeeds: {succeeds}", job["metadata"]["name"]));
            self.it.plane.end_job(&job, succeeds).await;
        }
        let leaves_hook = self.roll(if is_first { 4 } else { 2 }) == 0;
        let at_work = match self.at_work.take() {
            Some(at_work) => at_work,
            None => self.it.flux.run(&self.it.ns).await,
        };
        let request = self.it.plane.unique("request");
        let wake =
            json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": request}}});
        self.it.admin.merge_patch(&self.db, wake).await;
        let waiting = eventually(&format!("Flux settles after {:#?}", self.story), || async {
            let current = self.it.admin.get(&self.db).await;
            let has_seen_all = current.body["status"]["lastHandledReconcileAt"] == *request
                || condition(&current.body, "Reconciling")["observedGeneration"]
                    == current.body["metadata"]["generation"];
            if let Some(job) = self.running_hook().await {
                let name = text(&job["metadata"]["name"]).to_owned();
                if leaves_hook && has_seen_all && name != "db-pre-delete" && current.is_ok() {
                    return Ok(Some(name));
                }
                self.it.plane.end_job(&job, true).await;
            } else if current.code == 404 || is_settled(&current.body, &request) {
                return Ok(None);
            }
            Err(current.body["status"].to_string())
        })
        .await;
        match waiting {
            Some(hook) => {
                self.story.push(format!("Flux waits for {hook}"));
                self.at_work = Some(at_work);
            }
            None => drop(at_work),
        }
    }
}

fn roll(dice: &mut TestRunner, sides: usize) -> usize {
    (0..sides).new_tree(dice).unwrap().current()
}

/// Flux leaves a live, suspended release as it does a deleted one, apart from the HelmRelease itself.
fn choose(mut explanation: Value, release: &Value, deletes: bool) -> Value {
    let is_deleted = deletes || release["metadata"]["deletionTimestamp"].is_string();
    let event = if is_deleted || release["spec"]["suspend"] == true { "delete" } else { "resume" };
    explanation["forecast"][event].take()
}

fn is_settled(release: &Value, request: &str) -> bool {
    let (status, ready) = (&release["status"], condition(release, "Ready"));
    let has_finalizer = finalizers(release).contains(&FLUX_FINALIZER);
    // Before helm-controller 1.7, what a restart has left in `uninstalling` fails for ever.
    let is_stuck = ready["observedGeneration"] == release["metadata"]["generation"]
        && (ready["reason"] == "StateError"
            || text(&ready["message"]).contains("no deployed releases"));
    status["lastHandledReconcileAt"] == request
        && if release["metadata"]["deletionTimestamp"].is_string() {
            is_observed(release) && !has_finalizer
        } else if release["spec"]["suspend"] == true {
            is_observed(release) && has_finalizer
        } else {
            is_stuck
                || (is_observed(release)
                    && has_finalizer
                    && condition(release, "Reconciling").is_null())
        }
}
