//! Seeded random trees, of which the server and every command must say the same.
//!
//! `HELMFENCE_TEST_TREES` sets their number, and `HELMFENCE_TEST_SEED` the seed.

use std::collections::BTreeSet;

use fastrand::Rng;
use helmfence_harness::{HelmRelease, eventually, setting, volume_claim};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;
use crate::preview::fixture::{Checkout, findings};

/// A message names five objects at most.
const MOST_BELOW: u8 = 4;

#[derive(Debug)]
struct Node {
    name: &'static str,
    is_release: bool,
    /// Always true of a release.
    prunes: bool,
    is_protected: bool,
    /// Whether a release's claim has the label, if it has one.
    claim: Option<bool>,
    /// In its chart, or in its folder.
    children: Vec<Node>,
}

/// What a delete of a node leads to.
#[derive(Debug, PartialEq)]
struct Answer {
    is_refused: bool,
    /// The stateful releases below it that go, unless it is refused.
    lost: BTreeSet<&'static str>,
}

impl Node {
    fn generate(dice: &mut Rng, count: &mut usize, room: &mut u8) -> Self {
        *count += 1;
        let (name, is_release) = (format!("n{count:03}").leak(), dice.u8(..3) > 0);
        let mut children = Vec::new();
        while *room > 0 && dice.u8(..4) < if is_release { 2 } else { 3 } {
            *room -= 1;
            children.push(Self::generate(dice, count, room));
        }
        let (prunes, is_protected) =
            (is_release || dice.u8(..4) > 0, is_release && dice.u8(..6) == 0);
        let claim = (is_release && dice.u8(..4) > 0).then(|| dice.u8(..6) == 0);
        Self { name, is_release, prunes, is_protected, claim, children }
    }

    /// Itself, and then what `enters` lets it reach.
    fn walk(&self, enters: fn(&Self) -> bool) -> Vec<&Self> {
        let below = self.children.iter().filter(|_| enters(self)).flat_map(|it| it.walk(enters));
        [self].into_iter().chain(below).collect()
    }

    fn expected(&self) -> Answer {
        let reached = self.walk(|it| it.prunes && !it.is_protected);
        let is_guarded = |it: &&Self| it.is_protected || it.claim == Some(true);
        let is_refused = self.is_release && reached.iter().any(is_guarded);
        let lost = reached[1..].iter().filter(|it| it.claim.is_some() && !it.is_protected);
        Answer { is_refused, lost: lost.map(|it| it.name).filter(|_| !is_refused).collect() }
    }

    fn manifest(&self, fleet: &Fleet) -> Value {
        if !self.is_release {
            return with(fleet.ks(self.name), json!({"spec": {"prune": self.prunes}}));
        }
        let label = |is_set: bool| json!({"metadata": {"labels": {PROTECT: is_set.to_string()}}});
        let claim = volume_claim(&format!("data-{}", self.name));
        let claim = self.claim.map(|is_labelled| with(claim, label(is_labelled)));
        let objects = self.children.iter().map(|it| it.manifest(fleet)).chain(claim);
        let release = objects.fold(HelmRelease::new(&fleet.it.ns, self.name), HelmRelease::object);
        with(release.build(), label(self.is_protected))
    }
}

fn folders(fleet: &Fleet, roots: &[&Node]) -> Tree {
    let folder = |name: &'static str, nodes: Vec<&Node>| {
        let objects = nodes.into_iter().map(|it| it.manifest(fleet));
        (name, Vec::from_iter(objects.chain([fleet.settings(&name.replace('n', "f"))])))
    };
    let all = roots.iter().flat_map(|it| it.walk(|_| true)).filter(|it| !it.is_release);
    let below = all.map(|it| folder(it.name, it.children.iter().collect()));
    [folder("root", roots.to_vec())].into_iter().chain(below).collect()
}

/// What `preview` says of a change that removes one tree from Git.
async fn preview(fleet: &Fleet<'_>, roots: &[&Node], removed: &Node) -> Vec<Value> {
    let checkout = Checkout::empty();
    let kept = Vec::from_iter(roots.iter().copied().filter(|it| it.name != removed.name));
    for (side, roots) in [("old", roots), ("new", &kept)] {
        checkout.put(&format!("{side}/root/root.yaml"), &[fleet.ks("root")]);
        for (name, objects) in folders(fleet, roots) {
            checkout.put(&format!("{side}/{name}/objects.yaml"), &objects);
        }
    }
    let kubeconfig = fleet.it.admin.kubeconfig().display();
    let line = format!(
        "helmfence preview root --old old --new new -o json --live --kubeconfig {kubeconfig}"
    );
    findings(&checkout.shell(&line).await)
}

#[tokio::test]
async fn the_server_and_the_commands_agree_on_random_trees() {
    let (mut dice, mut count) = (Rng::with_seed(setting("HELMFENCE_TEST_SEED", 0)), 0);
    let generate = |_| Node::generate(&mut dice, &mut count, &mut { MOST_BELOW });
    let roots = Vec::from_iter((0..setting("HELMFENCE_TEST_TREES", 4)).map(generate));
    let roots = Vec::from_iter(&roots);
    let nodes = Vec::from_iter(roots.iter().flat_map(|it| it.walk(|_| true)));
    let fleet = Fleet::new().await;
    let it = &fleet.it;
    fleet.deploy(&folders(&fleet, &roots)).await;
    for node in &nodes {
        fleet
            .until(&node.manifest(&fleet), "it has an inventory", |it| {
                is_ready(it) && it["status"]["inventory"].is_object()
            })
            .await;
    }

    let status = it.run("status --all -o json").await.ok().json();
    for node in &nodes {
        let (expected, manifest) = (node.expected(), node.manifest(&fleet));
        let answer = |is_refused: bool, words: &str| {
            let losses = words.lines().filter_map(|line| line.split_once("with their data:"));
            let losses = String::from_iter(losses.filter_map(|(_, it)| it.split('.').next()));
            let lost = nodes.iter().map(|it| it.name).filter(|it| losses.contains(it));
            Answer { is_refused, lost: lost.filter(|_| !is_refused).collect() }
        };
        eventually(&format!("the server says {expected:?} of {node:?}"), || async {
            let reply = it.admin.delete_object(&manifest).dry_run().await;
            let said = answer(reply.code == 403, &reply.warnings.join("\n"));
            if said == expected { Ok(()) } else { Err(reply) }
        })
        .await;
        let name = format!("{}/{}", text(&manifest["kind"]), node.name);
        let explained = it.run(&format!("explain {name} -o json")).await.ok();
        let said = answer(explained.json()["deleteRefused"] == true, &explained.stdout);
        assert_eq!(said, expected, "{explained}");
        if node.is_release {
            let plan = it.run(&format!("uninstall {name} --dry-run")).await;
            assert_eq!(answer(plan.code == 1, &plan.stdout), expected, "{plan}");
            let row =
                status["releases"].as_array().unwrap().iter().find(|it| it["name"] == node.name);
            assert_eq!(row.unwrap()["deleteRefused"], expected.is_refused, "{node:?}");
        }
    }
    for root in &roots {
        // What a chart contains is not in the files.
        let in_git =
            root.walk(|it| it.prunes && !it.is_release).into_iter().filter(|it| it.is_release);
        let expected =
            BTreeSet::from_iter(in_git.map(|it| (it.name, Some(it.expected().is_refused))));
        let found = preview(&fleet, &roots, root).await;
        let uninstalls = found.iter().filter(|it| it["effect"] == "uninstall");
        let said = uninstalls.map(|it| (text(&it["name"]), it["refused"].as_bool()));
        assert_eq!(BTreeSet::from_iter(said), expected, "{root:?}");
    }
    let has = |holds: fn(&Node, Answer) -> bool| nodes.iter().any(|it| holds(it, it.expected()));
    assert!(has(|node, answer| answer.is_refused && !node.is_protected), "{roots:#?}");
    assert!(has(|_, answer| !answer.lost.is_empty()), "{roots:#?}");
}
