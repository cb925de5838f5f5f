//! Seeded random namespaces under the shipped policy. Of each object, `status`, `explain`, `preview` and the chart's
//! CEL must say what the server answers to a dry run of its delete.
//!
//! `HELMFENCE_TEST_SCENES` sets their number, and `HELMFENCE_TEST_SEED` the seed.

use fastrand::Rng;
use helmfence_harness::{HelmRelease, eventually, helm_repository, setting};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;
use crate::preview::fixture::{Checkout, findings};
use crate::volumes::operator::crd_of;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Chart {
    Stateless,
    WithClaim,
    WithDatabase,
    /// An upgrade has dropped the database since, unless that was refused.
    Upgraded,
}

#[derive(Debug)]
struct Scene {
    namespace: String,
    namespace_label: Option<bool>,
    chart: Chart,
    release_label: Option<bool>,
    /// An entry of `allow-delete`, in which `NS` stands for the namespace.
    allowed: &'static str,
    has_git_data: bool,
    is_claim_restored: bool,
    has_stray_claim: bool,
    has_widget: bool,
}

impl Scene {
    /// Goes through the charts in turn, so that a few scenes have them all.
    fn generate(dice: &mut Rng, number: usize, namespace: String) -> Self {
        let charts = [Chart::WithDatabase, Chart::Stateless, Chart::Upgraded, Chart::WithClaim];
        let entries = ["", "", "NS/*", "NS/app", "Cluster/NS/in-chart", "NS/pg, pvc/NS/files"];
        let mut label = || dice.choice([None, None, None, None, Some(false), Some(true)]).unwrap();
        let mut scene = Self {
            namespace,
            namespace_label: label(),
            release_label: label(),
            chart: charts[number % charts.len()],
            allowed: dice.choice(entries).unwrap(),
            has_git_data: number % 4 != 1,
            is_claim_restored: number.is_multiple_of(4),
            has_stray_claim: number % 4 == 1 || dice.bool(),
            has_widget: dice.bool(),
        };
        // Only a database that neither Git nor an inventory shows keeps this namespace.
        if number == 2 {
            (scene.namespace_label, scene.release_label) = (None, None);
            (scene.allowed, scene.has_stray_claim) = ("NS/pg, pvc/NS/files", false);
        }
        scene
    }

    fn here(&self, object: Value) -> Value {
        with(object, json!({"metadata": {"namespace": self.namespace}}))
    }

    fn crd(&self) -> Value {
        crd_of(&format!("{}.example.com", self.namespace), "Widget")
    }

    fn release(&self, fleet: &Fleet, chart: Chart) -> Value {
        let release = HelmRelease::new(&self.namespace, "app");
        let release = match chart {
            Chart::Stateless | Chart::Upgraded => release,
            Chart::WithClaim => release.claim("app"),
            Chart::WithDatabase => release.object(self.here(fleet.database("in-chart"))),
        };
        labelled(release.build(), self.release_label)
    }

    /// What Git has, with this version of the chart.
    fn in_git(&self, fleet: &Fleet, chart: Chart) -> Vec<Value> {
        let mut objects = vec![
            labelled(namespace(&self.namespace), self.namespace_label),
            self.crd(),
            self.release(fleet, chart),
        ];
        if self.has_git_data {
            objects.extend([fleet.database("pg"), fleet.claim("files")].map(|it| self.here(it)));
        }
        objects
    }

    /// What happens outside Git.
    async fn play(&self, fleet: &Fleet<'_>) {
        let it = &fleet.it;
        if self.has_stray_claim {
            it.plane.apply_all(&[self.here(fleet.claim("stray"))]).await;
        }
        if self.has_widget {
            let widget = json!({"apiVersion": format!("{}.example.com/v1", self.namespace), "kind": "Widget", "metadata": {"name": "mine"}});
            it.plane.apply_all(&[self.here(widget)]).await;
        }
        if self.is_claim_restored {
            let (data, claim) =
                (it.claim_in(&self.namespace, "files").await, self.here(fleet.claim("files")));
            it.admin.delete_object(&claim).await.ok();
            fleet.gone(&claim).await;
            it.admin
                .shell(&format!("helmfence volume restore {}/files --yes", self.namespace))
                .await
                .ok();
            assert_eq!(it.claim_in(&self.namespace, "files").await, data);
        }
    }
}

fn labelled(object: Value, label: Option<bool>) -> Value {
    with(object, json!({"metadata": {"labels": {PROTECT: label.map(|it| it.to_string())}}}))
}

fn arguments(object: &Value) -> String {
    let metadata = &object["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    format!("{}/{} -n {namespace}", text(&object["kind"]), text(&metadata["name"]))
}

/// Whether `explain` and `status` say that Flux's delete is refused, and a person's where they tell that.
async fn commands_say(it: &Fixture<'_>, object: &Value) -> Vec<(bool, Option<bool>)> {
    let run = async |command| {
        it.admin
            .shell(&format!("helmfence {command} {} -o json", arguments(object)))
            .await
            .ok()
            .json()
    };
    let (explained, status) = (run("explain").await, run("status").await);
    let row = if object["kind"] == "HelmRelease" {
        &status["releases"][0]
    } else {
        &status["objects"][0]
    };
    let answer = |report: &Value| match report["deleteRefused"].as_bool() {
        Some(is_refused) => (is_refused, None),
        None => {
            let refused_for =
                report["deleteRefusedFor"].as_str().unwrap_or_else(|| panic!("{report}"));
            (refused_for != "nobody", Some(refused_for == "everybody"))
        }
    };
    vec![answer(&explained), answer(row)]
}

/// Whether `preview` says that helmfence refuses this object's delete, in a change between these two commits.
async fn preview_says(
    fleet: &Fleet<'_>,
    allowed: &str,
    sides: [&[Value]; 2],
    object: &Value,
) -> bool {
    let checkout = Checkout::empty();
    for (side, objects) in ["old", "new"].into_iter().zip(sides) {
        let rest = [allowing(fleet.ks("root"), allowed), helm_repository()];
        checkout.put(&format!("{side}/root/objects.yaml"), &[objects, &rest].concat());
    }
    let kubeconfig = fleet.it.admin.kubeconfig().display();
    let line = format!(
        "helmfence preview root --old old --new new -o json --live --kubeconfig {kubeconfig}"
    );
    let found = findings(&checkout.shell(&line).await);
    let is_about_it =
        |it: &&Value| it["kind"] == object["kind"] && it["name"] == object["metadata"]["name"];
    found.iter().filter(is_about_it).any(|it| it["refused"] == true)
}

#[tokio::test]
async fn every_command_and_the_chart_agree_with_the_server_on_random_namespaces() {
    let guard = guard(json!({})).await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    let (it, mut dice) = (&fleet.it, Rng::with_seed(setting("HELMFENCE_TEST_SEED", 0)));
    let numbers = 0..setting("HELMFENCE_TEST_SCENES", 4) as usize;
    let scenes = Vec::from_iter(
        numbers.map(|number| Scene::generate(&mut dice, number, it.plane.unique("scene"))),
    );
    let allowed =
        Vec::from_iter(scenes.iter().map(|it| it.allowed.replace("NS", &it.namespace))).join(", ");
    fleet.allow(&allowed).await.ok();
    let mut controllers = Vec::new();
    for scene in &scenes {
        controllers.push(it.flux.run(&scene.namespace).await);
    }
    let commit = |chart: fn(Chart) -> Chart| {
        vec![("root", scenes.iter().flat_map(|it| it.in_git(&fleet, chart(it.chart))).collect())]
    };
    fleet
        .deploy(&commit(|chart| if chart == Chart::Upgraded { Chart::WithDatabase } else { chart }))
        .await;
    for scene in &scenes {
        scene.play(&fleet).await;
    }
    fleet.commit(&commit(|chart| chart)).await;

    let (mut refused, mut passed, mut disagreements) = (Vec::new(), Vec::new(), Vec::new());
    for scene in &scenes {
        let (in_git, in_chart) =
            (scene.in_git(&fleet, scene.chart), scene.here(fleet.database("in-chart")));
        let is_settled = |it: &Value| {
            helmfence_harness::is_observed(it) && it["status"]["inventory"].is_object()
        };
        fleet.until(&in_git[2], "Flux has finished", is_settled).await;
        let mut objects = in_git.clone();
        objects.extend(fleet.exists(&in_chart).await.then(|| in_chart.clone()));
        for object in objects {
            let for_flux = !fleet.delete_as_flux(&object).await.is_ok();
            let for_a_person = !it.admin.delete_object(&object).dry_run().await.is_ok();
            let case = format!(
                "{} (Flux {for_flux}, a person {for_a_person}) in {scene:?}",
                arguments(&object)
            );
            for (flux, person) in commands_say(it, &object).await {
                if flux != for_flux || person.is_some_and(|it| it != for_a_person) {
                    disagreements.push(format!("a command says {flux} and {person:?} of {case}"));
                }
            }
            let after = match object == in_chart {
                true => scene.in_git(&fleet, Chart::Stateless),
                false => in_git.iter().filter(|it| **it != object).cloned().collect(),
            };
            if after != in_git
                && preview_says(&fleet, &allowed, [&in_git, &after], &object).await != for_flux
            {
                disagreements.push(format!("preview says {} of {case}", !for_flux));
            }
            if object["metadata"]["name"] == "files"
                && scene.namespace_label != Some(false)
                && scene.allowed.is_empty()
            {
                assert!(for_flux, "{case}");
            }
            if for_flux { refused.push(object) } else { passed.push(object) }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    for kind in
        ["Namespace", "CustomResourceDefinition", "HelmRelease", "Cluster", "PersistentVolumeClaim"]
    {
        assert!(refused.iter().any(|it| it["kind"] == kind), "no {kind} is refused in {scenes:#?}");
    }
    assert!(!passed.is_empty());

    guard.kill().await;
    for object in &refused {
        eventually(&format!("{} fails closed", arguments(object)), || async {
            fleet.delete_as_flux(object).await.message().contains("failed calling webhook")
        })
        .await;
    }
}
