//! Follows the manual's guides under the default policy. `install::lifecycle` follows those that run Helm.
//! A guide that reads or acts on every namespace gets a cluster of its own.

mod neighbours;
pub mod page;

use helmfence_harness::{Actor, Data, HelmRelease, Run, eventually, repository};
use page::{Page, assert_shows};
use serde_json::{Value, json};

use crate::flux::fixture::{Fixture, assert_ends, guard};
use crate::flux::kustomize::fleet::{Fleet, Tree, retries_prunes, with};
use crate::volumes::fixture::{erased, kept};

/// A cluster in which the Kustomization `apps` has the release `db`, whose claim `db` has a file.
struct Reader<'a> {
    fleet: Fleet<'a>,
    data: Data,
}

impl<'a> Reader<'a> {
    async fn of(fleet: Fleet<'a>) -> Self {
        fleet.deploy(&tree(&fleet, fleet.ks("apps"), [release(&fleet, "db", "1.0.0")])).await;
        Self { data: fleet.it.claim_in(&fleet.it.ns, "db").await.unwrap(), fleet }
    }

    /// With this test's names in place of the manual's, and with each question answered.
    async fn paste_as(&self, actor: &Actor, block: &str) -> Run {
        let ns = &self.fleet.it.ns;
        let asks = [
            "restore apps",
            "helmfence restore",
            "helmfence move",
            "volume keep",
            "purge",
            "helmfence uninstall",
            "teardown",
            "abandon",
        ];
        let lines = block.lines().map(|line| {
            let yes = if asks.iter().any(|it| line.contains(it)) { " --yes" } else { "" };
            format!("{line}{yes}\n")
        });
        let script = String::from_iter(lines)
            .replace("ks/flux-system", "ks/root")
            .replace("-n flux-system", "-n apps");
        let script =
            script.replace("-n apps", &format!("-n {ns}")).replace(" apps/", &format!(" {ns}/"));
        actor.shell(&format!("set -e\n{script}")).await
    }

    async fn paste(&self, block: String) -> Run {
        self.paste_as(&self.fleet.it.admin, &block).await.ok()
    }

    async fn deploy<const N: usize>(&self, releases: [Value; N]) {
        self.fleet.deploy(&tree(&self.fleet, self.fleet.ks("apps"), releases)).await;
    }

    async fn file_in(&self, claim: &str) -> Option<Data> {
        self.fleet.it.claim_in(&self.fleet.it.ns, claim).await
    }

    fn db(&self) -> Value {
        release(&self.fleet, "db", "1.0.0")
    }
}

fn release(fleet: &Fleet, name: &str, version: &str) -> Value {
    let values = json!({"class": "standard", "persistence": {"config": {"size": "1Gi"}}});
    HelmRelease::new(&fleet.it.ns, name)
        .chart("notes", version)
        .values(values)
        .without_waiting()
        .build()
}

fn tree<const N: usize>(fleet: &Fleet, apps: Value, objects: [Value; N]) -> Tree {
    let objects = objects.into_iter().chain([fleet.settings("apps")]).collect();
    vec![("root", vec![apps, fleet.settings("root")]), ("apps", objects)]
}

#[tokio::test]
async fn a_new_user_looks_around_and_gets_a_volume_back() {
    let guard = guard(json!({})).await;
    let it = Reader::of(Fleet::on(Fixture::on(&guard).await).await).await;
    let (admin, ns) = (&it.fleet.it.admin, &*it.fleet.it.ns);
    let mut start = Page::read("docs/getting-started.md");
    for elsewhere in ["cargo install", "helm install"] {
        start.take(elsewhere);
    }
    assert!(it.paste(start.take("status")).await.stdout.contains(&format!("{ns}/db")));
    let refusal =
        it.paste_as(admin, &start.take("kubectl delete")).await.stderr.replace(ns, "apps");
    assert_shows(&start.take("denied"), &refusal);
    assert_shows(&Page::read("README.md").only("denied"), &refusal);
    it.paste(Page::guide("troubleshooting").take("explain")).await;

    let (mut tenants, alice) =
        (Page::guide("tenants"), it.fleet.it.plane.service_account(ns, "alice").await);
    it.fleet.it.plane.grant_cluster_role_in(&alice, "edit", ns).await;
    assert_ends(&it.paste_as(&alice, &tenants.take("status")).await, 0, &["refused", "dry run"]);
    it.paste(
        tenants
            .take("rolebinding")
            .replace("--user=alice", &format!("--serviceaccount={ns}:alice")),
    )
    .await;
    eventually("she may override", || alice.can("override", ns)).await;

    let mut guide = Page::guide("restore");
    admin.kubectl(&["delete", "pvc", "db", "-n", ns]).await.ok();
    kept(&it.fleet.it, &it.data).await;
    it.paste(guide.commands("volume keep")).await;
    it.paste(guide.commands("volume restore")).await;
    assert_eq!(it.file_in("db").await.as_ref(), Some(&it.data));

    it.deploy([release(&it.fleet, "db", "2.0.0")]).await;
    kept(&it.fleet.it, &it.data).await;
    it.file_in("db-config").await.unwrap();
    assert_ends(&it.paste(guide.commands("status")).await, 0, &["If this was an accident"]);
    let block = guide.commands("helmfence restore");
    assert_eq!(block, Page::read("README.md").only(" restore "));
    it.paste(block).await;
    assert_eq!(it.file_in("db-config").await.as_ref(), Some(&it.data));

    admin.kubectl(&["delete", "pvc", "db-config", "-n", ns]).await.ok();
    kept(&it.fleet.it, &it.data).await;
    assert_ends(&it.paste(guide.commands("--dismiss")).await, 0, &["Dismissed"]);
}

#[tokio::test]
async fn an_application_keeps_its_file_through_new_folders_and_a_new_name() {
    let guard = guard(json!({})).await;
    let it = Reader::of(Fleet::on(Fixture::on(&guard).await).await).await;
    let (fleet, db) = (&it.fleet, it.db());
    let moved = |release: &Value| {
        vec![
            ("root", vec![fleet.ks("data"), fleet.settings("root")]),
            ("data", vec![release.clone()]),
        ]
    };
    fleet.deploy(&moved(&db)).await;
    fleet.gone(&fleet.ks("apps")).await;
    it.paste(Page::guide("reorganise").take("orphans")).await;

    let (mut guide, postgres) = (Page::guide("move"), release(fleet, "postgres", "1.0.0"));
    fleet.push(&moved(&postgres)).await;
    fleet.refused(&fleet.ks("data"), &db).await;
    fleet.ready(&postgres).await;
    it.file_in("postgres").await.unwrap();
    it.paste(guide.take("helmfence move")).await;

    fleet.ready(&fleet.ks("data")).await;
    assert!(!fleet.exists(&db).await);
    assert_eq!(it.file_in("postgres").await.as_ref(), Some(&it.data));
}

#[tokio::test]
async fn a_preview_environment_leaves_nothing_behind() {
    let fleet = Fleet::new().await;
    let name = fleet.it.plane.unique("pr");
    let namespace = with(
        Page::guide("preview-environments").yaml("Namespace"),
        json!({"metadata": {"name": name}}),
    );
    let claim = with(fleet.claim("data"), json!({"metadata": {"namespace": name}}));
    fleet.deploy(&vec![("root", vec![namespace, claim])]).await;
    let data = fleet.it.claim_in(&name, "data").await.unwrap();
    fleet.deploy(&vec![("root", vec![fleet.settings("root")])]).await;
    erased(&fleet.it, &data).await;
}

#[tokio::test]
async fn an_administrator_freezes_the_cluster_and_retires_applications() {
    let guard = guard(json!({})).await;
    let it = Reader::of(Fleet::on(Fixture::on(&guard).await).await).await;
    let (fleet, db) = (&it.fleet, it.db());
    let is_suspended = async |object: &Value| {
        fleet.it.admin.get_object(object).await.ok()["spec"]["suspend"] == true
    };
    let mut freeze = Page::guide("freeze");
    assert_ends(&it.paste(freeze.take("suspend -A")).await, 0, &["incident 42"]);
    assert!(is_suspended(&db).await && is_suspended(&fleet.ks("root")).await);
    for block in ["rollout", "--hold backup", "kubectl label"] {
        it.paste(freeze.take(block)).await;
    }
    assert!(!is_suspended(&db).await && !is_suspended(&fleet.ks("root")).await);
    it.paste(Page::guide("fences").take("helmfence release")).await;

    let (mut guide, mut teardown) = (Page::guide("retire"), Page::guide("teardown"));
    it.paste(teardown.take("leaving-git")).await;
    fleet.commit(&tree(fleet, fleet.ks("apps"), [])).await;
    let abandoned = it.paste(teardown.take("abandon")).await;
    assert!(!abandoned.to_string().contains("overridden"), "{abandoned}");
    assert!(!fleet.exists(&db).await && it.file_in("db").await.as_ref() == Some(&it.data));

    it.deploy([db.clone()]).await;
    let annotation = guide.take("allow-delete").replace("/apps/", &format!("/{}/", fleet.it.ns));
    let allowing =
        with(fleet.ks("apps"), helmfence_core::yaml::parse(&annotation).unwrap().unwrap());
    if !retries_prunes() {
        fleet.deploy(&tree(fleet, allowing.clone(), [db.clone()])).await;
    }
    fleet.deploy(&tree(fleet, allowing, [])).await;
    kept(&fleet.it, &it.data).await;
    it.paste(guide.take("purge apps")).await;
    assert!(!it.data.survives());

    it.deploy([db.clone()]).await;
    let second = it.file_in("db").await.unwrap();
    it.paste(teardown.take("teardown")).await;
    let without = vec![("root", vec![fleet.settings("root")])];
    fleet.push(&without).await;
    it.paste(teardown.take("resume")).await;
    fleet.deploy(&without).await;
    assert!(!fleet.exists(&db).await && second.survives());
    it.paste(guide.take("purge -A")).await;
    assert!(!second.survives());
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let folders = ["", "certs-dev", "docs", "docs/guides"].map(|it| repository().join(it));
    let pages = folders.iter().flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path());
    for page in
        pages.filter(|it| it.extension().is_some_and(|it| it == "md") && !it.ends_with("cli.md"))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let headings =
                || std::fs::read_to_string(&target).unwrap().to_lowercase().replace(' ', "-");
            let is_there = target.exists()
                && (anchor.is_empty() || headings().contains(&format!("#-{anchor}\n")));
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}
