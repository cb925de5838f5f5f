//! Each way to lose a claim, made in Git with no release protected, and the way back.

use futures::{StreamExt, stream};
use helmfence_harness::{Data, HelmRelease, condition, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::fixture::*;
use super::operator::{self, database};
use crate::flux::kustomize::fleet::{Fleet, PROTECT, Tree, is_ready, namespace, with};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Accident {
    SecondEntry,
    ExistingClaim,
    OptionalValuesGone,
    ScaledToZero,
    UninstallRemediation,
    DatabaseRemoved,
    DatabaseForced,
    DeletedByHand,
    Pruned,
    Renamed,
    NamespaceDeleted,
}
use Accident::*;

#[rustfmt::skip]
const ACCIDENTS: [Accident; 11] = [
    SecondEntry, ExistingClaim, OptionalValuesGone, ScaledToZero, UninstallRemediation, DatabaseRemoved,
    DatabaseForced, DeletedByHand, Pruned, Renamed, NamespaceDeleted,
];

#[derive(Clone, Copy, Debug)]
struct Case {
    accident: Accident,
    class: &'static str,
    reverts_first: bool,
}

/// Between them, the two tests take each accident through both provisioners and both orders.
/// `HELMFENCE_TEST_EVERY_ACCIDENT` has each of them run every combination.
fn cases(half: usize) -> Vec<Case> {
    let all = std::env::var_os("HELMFENCE_TEST_EVERY_ACCIDENT").is_some();
    let variants = |(index, accident): (usize, Accident)| {
        let chosen = (index % 4) ^ (half * 3);
        (0..4).filter(move |it| all || *it == chosen).map(move |it| Case {
            accident,
            class: CLASSES[it / 2],
            reverts_first: it % 2 == 0,
        })
    };
    ACCIDENTS.into_iter().enumerate().flat_map(variants).collect()
}

#[tokio::test]
async fn the_file_survives_each_accident_and_restore_brings_it_back() {
    stream::iter(cases(0))
        .for_each_concurrent(2, async |case| {
            let app = App::deploy(shared().await, case).await;
            app.suffer(false).await;
            app.recover().await;
        })
        .await;
}

#[tokio::test]
async fn so_it_does_with_every_replica_down_and_nothing_waits_for_helmfence() {
    let cluster = Cluster::labelled().await;
    cluster.guard.terminate().await;
    let suffer = async |case| {
        let app = App::deploy(Fixture::on(&cluster.guard).await, case).await;
        app.suffer(true).await;
        for data in &app.data {
            let volume = until(&app.fleet.it, data, "is there", |_| true).await;
            assert!(
                volume["status"]["phase"] == "Bound" && !has_marks(&volume),
                "{case:?}: {volume}"
            );
        }
        app
    };
    let mut apps: Vec<_> = stream::iter(cases(1)).map(suffer).buffered(2).collect().await;
    let admin = cluster.guard.plane().admin();
    assert_ends(&admin.shell("helmfence volume list -A").await, 0, &["waiting"]);
    assert_ends(&admin.shell("helmfence doctor").await, 1, &["waiting for the controller"]);

    // The command needs no server either.
    let pruned = apps.iter().position(|app| app.case.accident == Pruned).unwrap();
    let app = apps.remove(pruned);
    app.restore().await;
    assert_eq!(app.present().await, Vec::from_iter(app.data.iter().cloned().map(Some)));

    cluster.guard.restart().await;
    stream::iter(apps).for_each_concurrent(2, async |app| app.recover().await).await;
}

struct App<'a> {
    case: Case,
    fleet: Fleet<'a>,
    /// Of the claims. Git has it too.
    ns: String,
    data: Vec<Data>,
    _operator: JoinSet<()>,
}

impl<'a> App<'a> {
    async fn deploy(it: Fixture<'a>, case: Case) -> Self {
        let (ns, mut _operator) = (it.plane.unique("data"), JoinSet::new());
        if has_database(case) {
            _operator.spawn(operator::run(it.admin.clone(), ns.clone(), case.class));
        }
        let fleet = Fleet::on(it).await;
        fleet
            .it
            .admin
            .patch_object(&fleet.ks("root"), &json!({"spec": {"force": true}}))
            .await
            .ok();
        let mut app = Self { case, fleet, ns, data: Vec::new(), _operator };
        app.merge(1).await;
        app.data = app.bound().await;
        app
    }

    fn claims(&self) -> &[&str] {
        match self.case.accident {
            DatabaseRemoved | DatabaseForced => &["db-1", "db-2"],
            ScaledToZero => &["data-app-0"],
            _ => &["app"],
        }
    }

    fn tree(&self, revision: u32, accident: Option<Accident>) -> Tree {
        let (own, is) = (&self.fleet.it.ns, |it| accident == Some(it));
        let mut values = json!({"class": self.case.class, "revision": revision, "broken": is(UninstallRemediation)});
        let mut persistence =
            json!({"config": {"existingClaim": is(ExistingClaim).then_some("app"), "size": "1Gi"}});
        if is(SecondEntry) {
            persistence["cache"] = json!({"size": "1Gi"});
        }
        if self.case.accident == ScaledToZero {
            (values["replicas"], persistence) = (json!(u8::from(!is(ScaledToZero))), json!({}));
        }
        let mut settings = self.fleet.settings("app");
        settings["data"] = json!({"values.yaml": json!({"persistence": persistence}).to_string()});
        let name = if is(Renamed) { "notes" } else { "app" };
        let release = HelmRelease::new(own, name)
            .chart("notes", "1.0.0")
            .spec("releaseName", name)
            .spec("targetNamespace", &*self.ns)
            .spec(
                "valuesFrom",
                json!([{"kind": "ConfigMap", "name": "app-settings", "optional": true}]),
            )
            .values(values)
            .without_waiting()
            .remediation("upgrade", json!({"retries": 1, "strategy": "uninstall"}));
        let objects = [
            Some(self.fleet.settings("root")),
            (!is(NamespaceDeleted)).then(|| {
                with(namespace(&self.ns), json!({"metadata": {"labels": {PROTECT: "false"}}}))
            }),
            (!is(OptionalValuesGone)).then_some(settings),
            match has_database(self.case) {
                true => (!is(DatabaseRemoved))
                    .then(|| database(&self.ns, if is(DatabaseForced) { "new" } else { "old" })),
                false => (!is(Pruned) && !is(NamespaceDeleted)).then(|| release.build()),
            },
        ];
        vec![("root", objects.into_iter().flatten().collect())]
    }

    /// Waits until Flux is done with a sound commit.
    async fn merge(&self, revision: u32) {
        self.fleet.deploy(&self.tree(revision, None)).await;
        if !has_database(self.case) {
            // helm-controller reads `valuesFrom` only when it reconciles.
            self.fleet.it.settle(&self.release()).await;
        }
    }

    fn release(&self) -> Value {
        HelmRelease::partial(&self.fleet.it.ns, "app").build()
    }

    async fn present(&self) -> Vec<Option<Data>> {
        stream::iter(self.claims())
            .then(|name| self.fleet.it.claim_in(&self.ns, name))
            .collect()
            .await
    }

    async fn bound(&self) -> Vec<Data> {
        let what = format!("{:?}: the claims are there", self.case);
        eventually(&what, || async { self.present().await.into_iter().collect::<Option<Vec<_>>>() })
            .await
    }

    async fn suffer(&self, is_server_down: bool) {
        let (Self { fleet, case, .. }, release) = (self, self.release());
        fleet.commit(&self.tree(1, Some(case.accident))).await;
        match case.accident {
            DeletedByHand => {
                _ = fleet.it.admin.kubectl(&["delete", "pvc", "app", "-n", &self.ns]).await.ok()
            }
            SecondEntry | ExistingClaim | OptionalValuesGone => fleet.it.settle(&release).await,
            UninstallRemediation => {
                fleet
                    .until(&release, "Flux gives up", |it| {
                        condition(it, "Stalled")["status"] == "True"
                    })
                    .await;
            }
            Pruned | Renamed => fleet.gone(&release).await,
            NamespaceDeleted => {
                fleet.gone(&release).await;
                // While no server answers, Flux's delete of a namespace waits, and only a person's passes.
                if is_server_down {
                    fleet.it.admin.delete_object(&namespace(&self.ns)).await.ok();
                }
                fleet.gone(&namespace(&self.ns)).await;
            }
            DatabaseForced => {
                _ = eventually("the operator begins anew", || async {
                    self.bound().await.iter().zip(&self.data).all(|(now, before)| now != before)
                })
                .await
            }
            ScaledToZero | DatabaseRemoved => {}
        }
        for (name, data) in self.claims().iter().zip(&self.data) {
            let path = format!("/api/v1/namespaces/{}/persistentvolumeclaims/{name}", self.ns);
            eventually(&format!("{case:?}: {name} loses its volume"), || async {
                fleet.it.admin.request(helmfence_harness::Method::GET, &path).await.body["spec"]["volumeName"] != *data.volume
            })
            .await;
            assert!(data.survives(), "{case:?}");
        }
    }

    async fn recover(&self) {
        let (it, case) = (&self.fleet.it, self.case);
        for data in &self.data {
            kept(it, data).await;
        }
        // Only an upgrade makes a claim again that was deleted by hand.
        let revert = || self.merge(if case.accident == DeletedByHand { 2 } else { 1 });
        // A revert would replace the database once more.
        let is_reverted = case.accident != DatabaseForced;
        let mut replaced = Vec::new();
        if case.reverts_first && is_reverted {
            revert().await;
            replaced = self.bound().await;
        }
        self.restore().await;
        if is_reverted {
            revert().await;
            self.merge(3).await;
        }

        assert_eq!(self.bound().await, self.data, "{case:?}");
        assert!(has_database(case) || is_ready(&it.get(&self.release()).await), "{case:?}");
        for data in &self.data {
            let volume = until(it, data, "is there", |_| true).await;
            assert!(policy(&volume) == "Delete" && !has_marks(&volume), "{case:?}: {volume}");
        }
        for empty in &replaced {
            assert!(!self.data.contains(empty), "{case:?}");
            kept(it, empty).await;
        }
    }

    async fn restore(&self) {
        let (admin, case) = (&self.fleet.it.admin, self.case);
        let command = match self.claims() {
            // It pairs no claims, and holds no release that would fail again.
            [one] if matches!(case.accident, SecondEntry | UninstallRemediation) => {
                format!("volume restore {one}")
            }
            _ if case.class == "standard" => "restore".to_owned(),
            _ => "volume restore --all".to_owned(),
        };
        let run =
            admin.shell(&format!("helmfence {command} -n {} --yes --timeout 1m", self.ns)).await;
        assert!(run.code == 0, "{case:?}: {run}");
    }
}

fn has_database(case: Case) -> bool {
    matches!(case.accident, DatabaseRemoved | DatabaseForced)
}
