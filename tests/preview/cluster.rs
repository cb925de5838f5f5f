//! A cluster that Flux's controllers keep in step with a [`Fleet`], and `--live` against it.

use helmfence_harness::{
    Actor, ControlPlane, Guard, HelmController, HelmRelease, KustomizeController, Method, Options,
    Repository, Run, condition, eventually, labelled_only, volume_claim,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::preview::fixture::*;
use crate::preview::fleet::{Fleet, ROOT};

pub struct GitOps {
    pub admin: Actor,
    pub helm: HelmController,
    _kustomize: Option<KustomizeController>,
    git: Repository,
    guard: &'static Guard,
    ns: String,
}

/// Only the label protects: these tests watch what Flux deletes when nothing stops it.
async fn guard() -> &'static Guard {
    static GUARD: OnceCell<Guard> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::start_with(Options::like_production());
        Guard::start(&plane, HELMFENCE, labelled_only(json!({})), &[]).await
    };
    GUARD.get_or_init(start).await
}

impl GitOps {
    /// Applies and installs everything.
    pub async fn start(guard: &'static Guard, fleet: &Fleet) -> Self {
        let plane = guard.plane();
        let (ns, helm) = (fleet.ns.clone(), HelmController::new(plane).await);
        let kustomize = KustomizeController::start(plane, &ns).await;
        let it = Self {
            admin: plane.admin(),
            helm,
            _kustomize: Some(kustomize),
            git: Repository::create(plane, &ns).await,
            guard,
            ns,
        };
        it.git.kustomization(ROOT).await;
        it.merge(&fleet.resumed()).await;
        it.reconcile_releases(|_| true).await;
        it.merge(fleet).await;
        // Those of a Kustomization that a chart has just installed.
        it.reconcile_releases(|it| it["status"]["history"].is_null()).await;
        it
    }

    pub fn without_kustomize_controller(self) -> Self {
        Self { _kustomize: None, ..self }
    }

    pub fn releases(&self) -> String {
        format!("/apis/helm.toolkit.fluxcd.io/v2/namespaces/{}/helmreleases", self.ns)
    }

    /// Reconciles each release that is `wanted`, and then those that their charts install.
    pub async fn reconcile_releases(&self, is_wanted: impl Fn(&Value) -> bool) {
        for is_child in [false, true] {
            for release in list(&self.admin, &self.releases()).await {
                let labels = &release["metadata"]["labels"];
                if labels["helm.toolkit.fluxcd.io/name"].is_string() == is_child
                    && is_wanted(&release)
                {
                    eventually("Flux is done with it", || self.helm.reconcile(&release)).await;
                }
            }
        }
    }

    pub async fn kustomizations(&self) -> Vec<Value> {
        let path =
            format!("/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/{}/kustomizations", self.ns);
        list(&self.admin, &path).await
    }

    /// Commits, and waits until kustomize-controller has nothing left to do, or is refused.
    pub async fn merge(&self, fleet: &Fleet) {
        let revision = self.git.commit_files(&fleet.all_files()).await;
        let is_done = |it: &Value| {
            let (ready, status) = (condition(it, "Ready"), &it["status"]);
            let has_tried = ready["observedGeneration"] == it["metadata"]["generation"]
                && (status["lastAppliedRevision"] == *revision && ready["status"] == "True"
                    || text(&ready["message"]).contains("path not found")
                    || (text(&ready["message"]).contains("denied the request")
                        && status["lastAttemptedRevision"] == *revision));
            match it["metadata"]["deletionTimestamp"].is_null() {
                true => has_tried || it["spec"]["suspend"] == true,
                false => self.is_refused_a_prune(it),
            }
        };
        eventually("every Kustomization has dealt with the commit", || async {
            let busy = self.kustomizations().await.into_iter().find(|it| !is_done(it));
            busy.map_or(Ok(()), |it| Err(format!("{}: {}", it["metadata"]["name"], it["status"])))
        })
        .await;
    }

    /// One that is being deleted does not say so itself. A few refusals show that it is no race.
    fn is_refused_a_prune(&self, kustomization: &Value) -> bool {
        let entries = kustomization["status"]["inventory"]["entries"].as_array();
        entries.into_iter().flatten().any(|entry| {
            let mut parts = text(&entry["id"]).split('_');
            let (namespace, name) = (parts.next().unwrap(), parts.next().unwrap());
            let namespace = if namespace.is_empty() { name } else { namespace };
            let records = self.guard.records_for(namespace, name);
            records.iter().filter(|it| it["verdict"] == "denied").count() > 3
        })
    }
}

pub async fn list(admin: &Actor, path: &str) -> Vec<Value> {
    admin.request(Method::GET, path).await.ok()["items"].as_array().unwrap().clone()
}

pub async fn preview(old: &Fleet, new: &Fleet, flags: &str) -> Run {
    let checkout = Checkout::empty();
    old.write(&checkout, "old");
    new.write(&checkout, "new");
    checkout.shell(&format!("helmfence preview {ROOT} --old old --new new {flags}")).await
}

#[tokio::test]
async fn live_adds_claims_holds_and_protection_and_the_guard_refuses_what_it_said() {
    let guard = guard().await;
    let ns = guard.plane().namespace("live").await;
    let (mut old, new) = (Fleet::new(&ns), Fleet::new(&ns));
    let mut kept = volume_claim("kept");
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    old.add(ROOT, HelmRelease::new(&ns, "db").claim("data").object(kept).build());
    old.add(ROOT, HelmRelease::new(&ns, "web").build());
    old.add(ROOT, HelmRelease::new(&ns, "files").claim("files").build());
    let it = GitOps::start(guard, &old).await;
    let label = json!({"metadata": {"labels": {"helmfence.dev/protect": "true"}}});
    it.admin.merge_patch((&ns, "db"), label).manager("helmfence").await.ok();
    it.admin.shell(&format!("helmfence suspend web -n {ns} --hold freeze")).await.ok();
    old.add(ROOT, HelmRelease::new(&ns, "zebra").build());
    let live = format!("--live --kubeconfig {}", it.admin.kubeconfig().display());

    let offline = findings(&preview(&old, &new, "-o json").await);
    let found = findings(&preview(&old, &new, &format!("{live} -o json")).await);

    let refused =
        |findings: &[Value]| Value::from_iter(findings.iter().map(|it| it["refused"].clone()));
    assert_eq!(
        [refused(&offline), refused(&found)],
        // Offline it goes by the default policy, and this cluster protects only what is labelled.
        [json!([true, true, false, false]), json!([true, false, false, false])]
    );
    assert_eq!(found[0]["live"]["claims"], json!([format!("{ns}/data")]));
    let phrases = [
        "It is protected, because",
        "suspended by hold freeze",
        "It is not there now",
        "helmfence unprotect db",
    ];
    assert_ends(&preview(&old, &new, &live).await, 1, &phrases);
    let stranger =
        format!("--live --kubeconfig {}", guard.plane().user("stranger").kubeconfig().display());
    assert_ends(&preview(&old, &new, &stranger).await, 2, &["--live cannot read the cluster"]);

    it.merge(&new).await;
    let is_deleted = async |name| {
        it.admin.get((&ns, name)).await.ok()["metadata"]["deletionTimestamp"].is_string()
    };
    assert!(!is_deleted("db").await && is_deleted("web").await);
}

#[tokio::test]
async fn the_safe_way_to_rename_keeps_the_volume() {
    let guard = guard().await;
    let ns = guard.plane().namespace("rename").await;
    let only = |release: HelmRelease| {
        let mut fleet = Fleet::new(&ns);
        fleet.add(ROOT, release.claim("data").build());
        fleet
    };
    let (db, pg) = (|| HelmRelease::new(&ns, "db"), || HelmRelease::new(&ns, "pg"));
    let it = GitOps::start(guard, &only(db())).await;
    let claims = format!("/api/v1/namespaces/{ns}/persistentvolumeclaims");
    let before = list(&it.admin, &claims).await.remove(0);
    let advice =
        findings(&preview(&only(db()), &only(pg()), "-o json").await).remove(0)["advice"].take();
    let names = format!("releaseName: db, targetNamespace: {ns} and storageNamespace: {ns}");
    assert!(
        text(&advice).contains("prune: disabled")
            && text(&advice).replace('`', "").contains(&names),
        "{advice}"
    );

    let first = only(db().annotation("kustomize.toolkit.fluxcd.io/prune", "disabled"));
    let second = only(
        pg().spec("releaseName", "db").spec("targetNamespace", &*ns).spec("storageNamespace", &*ns),
    );
    preview(&first, &second, "").await.ok();
    it.merge(&first).await;
    it.merge(&second).await;
    let _helm = it.helm.run(&ns).await;
    eventually("the new one adopts it", || async {
        condition(&it.admin.get((&ns, "pg")).await.ok(), "Ready")["status"] == "True"
    })
    .await;
    it.admin
        .shell(&format!(
            "{} --yes",
            text(&advice).split('`').rfind(|it| it.contains("abandon")).unwrap()
        ))
        .await
        .ok();

    it.admin.wait_until_gone((&ns, "db")).await;
    let after = list(&it.admin, &claims).await.remove(0)["metadata"].take();
    assert!(after["uid"] == before["metadata"]["uid"] && after["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_source_has_the_files_that_source_controller_gives_it() {
    let plane = guard().await.plane();
    let (ns, admin) = (plane.namespace("ignore").await, plane.admin());
    let (_kustomize, git) =
        (KustomizeController::start(plane, &ns).await, Repository::create(plane, &ns).await);
    let paths =
        "a b {a,b} kept/x deep/y deep/er/z star/s class/d class/w emptied/e sparse/p sparsely/q";
    let name = |path: &str| path.replace(|c: char| !c.is_ascii_alphabetic(), "0");
    let claim = |path| {
        let mut claim = volume_claim(&name(path));
        claim["metadata"]["namespace"] = ns.as_str().into();
        (format!("apps/{path}.yaml"), claim.to_string())
    };
    let mut files = Vec::from_iter(paths.split(' ').map(claim));
    // Flux wants every folder of a sparse checkout to be there.
    files.push(("cluster/README.md".into(), String::new()));
    let checkout = Checkout::new().await;
    checkout.shell("rm apps/*").await.ok();
    files.iter().for_each(|(path, text)| checkout.write(path, text));
    checkout.commit().await;
    git.commit_files(&files).await;
    let apps = git.kustomization("apps").await;

    let patterns = "{a,b}.yaml\nkept/\n!x.yaml\napps/**/z.yaml\napps/star/**.yaml\napps/class/[!w].yaml\ne.yaml\n";
    for (ignore, sparse) in [
        (patterns, json!(null)),
        ("a.yaml", json!(["./apps/sparse", "cluster"])),
        ("apps/**/*.yaml", json!(null)),
    ] {
        let spec = json!({"sparseCheckout": sparse});
        checkout.write(".sourceignore", ignore);
        checkout.put("cluster/source.yaml", &[git_repository("flux-system", spec.clone())]);
        let said = findings(&checkout.preview("-o json").await);

        let mut source = git_repository("git", json!({}));
        source["metadata"]["namespace"] = ns.as_str().into();
        admin.patch_object(&source, &json!({"spec": spec})).await.ok();
        let revision = git
            .commit_files(&[&files[..], &[(".sourceignore".into(), ignore.into())]].concat())
            .await;
        let status = eventually("Flux applies it", || async {
            let status = admin.get_object(&apps).await.ok()["status"].take();
            (status["lastAppliedRevision"] == *revision).then(|| status.clone()).ok_or(status)
        })
        .await;
        let inventory = status["inventory"].to_string();
        let mut lost = Vec::from_iter(
            paths.split(' ').map(name).filter(|it| !inventory.contains(&format!("_{it}_"))),
        );
        lost.sort();
        assert!(!lost.is_empty() && said.iter().all(|it| it["effect"] == "delete"), "{said:?}");
        assert_eq!(
            Vec::from_iter(said.iter().map(|it| text(&it["name"]))),
            lost,
            "{ignore} {sparse}"
        );
    }
}
