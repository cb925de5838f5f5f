//! `make demo`: an application that loses its volume and its key, with and without helmfence, a refused
//! prune and more, on a real API server with Flux's controllers. flux-plunger is played by a stand-in.

use helmfence_harness::{
    Actor, ControlPlane, Data, Guard, HelmController, HelmRelease, KustomizeController, Repository,
    condition, eventually, kustomization, metric_sum,
};
use serde_json::{Value, json};

const NAMESPACE: &str = "apps";
const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
const OWN_FENCE: &str = "helmfence.dev/uninstall-fence";

struct Demo {
    admin: Actor,
    on_call: Actor,
    plunger: Actor,
    flux: HelmController,
}

#[tokio::main]
async fn main() {
    let binary = std::env::current_exe().unwrap().with_file_name("../helmfence");
    println!("Starting etcd, kube-apiserver, kube-controller-manager and Flux on loopback.");
    let plane = ControlPlane::start();
    plane.ensure_namespace(NAMESPACE).await;
    let demo = Demo {
        admin: plane.admin(),
        on_call: plane.user("on-call"),
        plunger: plane.service_account("cozy-fluxcd", "flux-plunger").await,
        flux: HelmController::new(&plane).await,
    };
    plane.grant_helmreleases(&demo.plunger).await;

    heading("1. An application is deleted by mistake, without helmfence");
    let (data, _) = demo.delete_and_revert(&plane, "unguarded").await;
    eventually("the provisioner erases the disk", || async { !data.survives() }).await;
    println!("=> The old volume has been erased, and the old key is nowhere.");

    heading("2. The same with helmfence");
    let guard = Guard::start(&plane, binary, json!({}), &[]).await;
    eventually("helmfence watches Secrets", || async {
        metric_sum(&guard.metrics().await, "helmfence_secret_watch_up", &[]) > 0.0
    })
    .await;
    let before = demo.delete_and_revert(&plane, "guarded").await;
    eventually("both are kept", || async {
        demo.admin.shell("helmfence status -n guarded").await.stderr.contains(", and Secret")
    })
    .await;
    show(&demo.admin, "helmfence status -n guarded", 0).await;
    let running = demo.flux.run("guarded").await;
    show(&demo.admin, "helmfence restore ledger -n guarded --yes", 0).await;
    drop(running);
    assert_eq!(demo.file_and_key(&plane, "guarded").await, before);
    println!("=> The application has its file and its key again.");

    heading("3. A folder is renamed");
    demo.rename_a_folder(&plane, "shop").await;

    heading("4. A write that would orphan a release");
    let db = demo.delete_under_a_fence("db").await;
    show(&demo.on_call, &unstick("db"), 1).await;
    let record =
        guard.wait_for_record(NAMESPACE, "db", |record| record["verdict"] == "denied").await;
    println!("Its audit record:\n{record}");
    show(&demo.admin, "helmfence status -n apps", 0).await;

    heading("5. A clean uninstall");
    let running = demo.flux.run(NAMESPACE).await;
    let resume = HelmRelease::partial(NAMESPACE, "db").finalizer(FENCE).build();
    println!("flux-plunger ends its suspension, and gives up its fence once Flux has uninstalled.");
    demo.plunger.apply(&resume, "flux-plunger").await.ok();
    let unfence = HelmRelease::partial(NAMESPACE, "db").build();
    eventually("the uninstall", || async {
        demo.plunger.get(&db).await.ok()["status"]["storageNamespace"].is_null()
    })
    .await;
    demo.plunger.apply(&unfence, "flux-plunger").await.ok();
    demo.report(&db).await;
    drop(running);

    heading("6. The hook, for when flux-plunger itself is removed");
    let queue = demo.delete_under_a_fence("queue").await;
    let _running = demo.flux.run(NAMESPACE).await;
    show(&demo.admin, &format!("helmfence release --fence {FENCE}"), 0).await;
    demo.report(&queue).await;

    heading("7. Git drops an unprotected release that somebody holds");
    demo.prune_under_a_hold(&plane).await;
    println!("\nStopping the control plane.");
}

impl Demo {
    /// Gives what the application had before.
    async fn delete_and_revert(&self, plane: &ControlPlane, namespace: &str) -> (Data, String) {
        plane.ensure_namespace(namespace).await;
        let release = HelmRelease::new(namespace, "ledger")
            .chart("ledger", "1.0.0")
            .values(json!({"claims": ["data"]}))
            .label("helmfence.dev/protect", "false")
            .build();
        self.flux.install(&release).await;
        let before = self.file_and_key(plane, namespace).await;
        println!(
            "Flux has installed ledger. Its chart has generated a key, and it has written a file to its volume."
        );
        self.admin.delete(&release).await.ok();
        self.flux.reconcile(&release).await.expect("the uninstall succeeds");
        self.admin.wait_until_gone(&release).await;
        println!("The release is unprotected, and somebody deletes it. Flux uninstalls it.");
        self.flux.install(&release).await;
        let after = self.file_and_key(plane, namespace).await;
        assert!(after.0 != before.0 && after.1 != before.1);
        println!(
            "Flux installs it again. The release is Ready, with an empty volume and a new key."
        );
        before
    }

    async fn file_and_key(&self, plane: &ControlPlane, namespace: &str) -> (Data, String) {
        let file = plane.data(namespace, "ledger-data").await.expect("the chart has a claim");
        let read =
            ["get", "secret", "ledger-auth", "-n", namespace, "-o", "jsonpath={.data.password}"];
        (file, self.admin.kubectl(&read).await.ok().stdout)
    }

    async fn rename_a_folder(&self, plane: &ControlPlane, namespace: &str) {
        plane.ensure_namespace(namespace).await;
        let (_kustomize, _helm) =
            (KustomizeController::start(plane, namespace).await, self.flux.run(namespace).await);
        let git = Repository::create(plane, namespace).await;
        let db = [HelmRelease::new(namespace, "db").claim("data").build()];
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": "settings"}});
        let [old, new] = ["database", "postgres"].map(|folder| kustomization(namespace, folder));
        let is_ready = async |object: &Value| {
            condition(&self.admin.get_object(object).await.body, "Ready")["status"] == "True"
        };

        git.commit(&[("root", &[old.clone(), settings.clone()]), ("database", &db)]).await;
        git.kustomization("root").await;
        eventually("db is installed", || is_ready(&db[0])).await;
        println!(
            "Flux has installed the release db from the folder database/, with a volume claim."
        );
        let before = plane.data(namespace, "data").await;
        println!("The application has written a file to its volume.");

        // As if it had to wait for a dependency, so that the old one surely prunes first.
        let mut late = new.clone();
        late["spec"]["suspend"] = true.into();
        println!(
            "A commit renames the folder and its Kustomization to postgres. The old one prunes before the new one applies."
        );
        git.commit(&[("root", &[late, settings.clone()]), ("postgres", &db)]).await;
        let explain = format!("helmfence explain ks/database -n {namespace}");
        eventually("the old one waits", || async {
            self.admin.shell(&explain).await.stdout.contains("was deleted")
        })
        .await;
        show(&self.admin, &explain, 0).await;
        git.commit(&[("root", &[new.clone(), settings]), ("postgres", &db)]).await;
        eventually("all is Ready again", || async {
            self.admin.get_object(&old).await.code == 404
                && is_ready(&new).await
                && is_ready(&db[0]).await
        })
        .await;
        println!("The new Kustomization has the release, and all is Ready.");
        assert_eq!(plane.data(namespace, "data").await, before);
        println!("=> Nothing was uninstalled, and the volume still has the file.");
    }

    async fn delete_under_a_fence(&self, name: &str) -> Value {
        println!(
            "HelmRelease {NAMESPACE}/{name} is deleted while flux-plunger has it suspended and fenced."
        );
        let release = self.flux.install(&HelmRelease::new(NAMESPACE, name).build()).await;
        let share = HelmRelease::partial(NAMESPACE, name).suspend(true).finalizer(FENCE);
        self.plunger.apply(&share.build(), "flux-plunger").await.ok();
        self.admin.delete(&release).await.ok();
        self.flux.reconcile(&release).await.expect("helm-controller drops its finalizer");
        release
    }

    async fn prune_under_a_hold(&self, plane: &ControlPlane) {
        let _kustomize = KustomizeController::start(plane, NAMESPACE).await;
        let git = Repository::create(plane, NAMESPACE).await;
        let [shop, web] = ["shop", "web"].map(|name| {
            HelmRelease::new(NAMESPACE, name)
                .claim(name)
                .label("helmfence.dev/protect", "false")
                .build()
        });
        git.commit(&[("apps", &[shop.clone(), web.clone()])]).await;
        git.kustomization("apps").await;
        let state = async || self.admin.get(&shop).await.body;
        eventually("shop is installed", || async {
            condition(&state().await, "Ready")["status"] == "True"
        })
        .await;
        println!("kustomize-controller has applied {NAMESPACE}/shop, and its volume claim exists.");
        let hold = "helmfence suspend shop -n apps --hold backup --reason 'taking a backup' --wait";
        show(&self.admin, hold, 0).await;

        println!("A commit removes it, and kustomize-controller prunes it.");
        git.commit(&[("apps", &[web])]).await;
        eventually("the delete is held", || async {
            helmfence_harness::finalizers(&state().await) == [OWN_FENCE]
        })
        .await;
        show(&self.admin, "helmfence explain shop -n apps", 0).await;
        show(&self.admin, "kubectl get pvc shop -n apps -o name", 0).await;
        println!("=> The delete waits for a decision, and the volume claim is still there.");
    }

    async fn report(&self, release: &Value) {
        self.admin.wait_until_gone(release).await;
        assert!(!self.flux.workloads_exist(release).await);
        println!("=> The HelmRelease is gone, and its workloads are uninstalled.");
    }
}

fn unstick(name: &str) -> String {
    format!(
        r#"kubectl patch helmrelease {name} -n {NAMESPACE} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#
    )
}

fn heading(title: &str) {
    println!("\n{title}\n{}", "-".repeat(title.len()));
}

async fn show(actor: &Actor, command: &str, expected_code: i32) -> String {
    println!("{}$ {command}", actor.name());
    let run = actor.shell(&format!("{command} 2>&1")).await;
    print!("{}", run.stdout);
    assert_eq!(run.code, expected_code);
    run.stdout
}
