//! Plans from files: steps, directories, and input that is at fault.

use std::path::Path;

use serde_json::json;

use crate::scene::*;

const APPLICATION_SET: &str = "
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
spec:
  strategy:
    type: RollingSync
    rollingSync:
      steps:
        - matchExpressions: [{key: env, operator: In, values: [dev]}]
        - matchExpressions: [{key: env, operator: In, values: [qa]}]
        - matchExpressions: [{key: env, operator: NotIn, values: [qa]}]
";

#[tokio::test]
async fn an_application_sets_steps_order_a_rollout_and_what_they_miss_is_left_alone() {
    let scene = Scene::new().await;
    let dev = scene.release("dev").label("env", "dev").build();
    let db = scene.release("db").label("env", "prod").build();
    let web = scene.release("web").label("env", "prod").depends_on(&db).build();
    let unlabelled = scene.release("unlabelled").build();
    let source = json!({"kind": "HelmRepository", "metadata": {"name": "charts"}});
    let file = scene.manifests(&[&web, &unlabelled, &source, &db, &dev]);
    scene.file("README.md", "not: [yaml");
    let directory = Path::new(&file).parent().unwrap().display();
    let input = format!("-f {directory} --steps {} -o json", scene.file("steps", APPLICATION_SET));

    let dry_run = scene.run(&format!("rollout {input} --dry-run")).await.ok();
    assert_eq!(events(&dry_run.stdout).len(), 1);
    assert_eq!(waves(&dry_run), "dev | db | web");
    assert_eq!(problems(&dry_run), ["selected-twice", "unselected", "empty-step", "not-a-release"]);
    assert!(!scene.admin.exists(&dev).await);

    let _flux = scene.flux.run(&scene.namespace);
    scene.run(&format!("rollout {input}")).await.ok();
    let installed: Vec<_> = scene.flux.log().into_iter().map(|entry| entry.release.name).collect();
    assert_eq!(installed, ["dev", "db", "web"]);
    assert_eq!(waves(&scene.run(&format!("teardown {input} --dry-run")).await), "web | db | dev");
}

#[tokio::test]
async fn input_that_allows_no_order_is_exit_2_and_nothing_is_written() {
    let scene = Scene::new().await;
    let needing = |name, env, dependency| {
        scene.release(name).label("env", env).depends_on((&scene.namespace, dependency)).build()
    };
    let fine = scene.release("fine").label("env", "qa").build();
    let (a, b) = (needing("a", "dev", "b"), needing("b", "dev", "a"));
    let early = needing("early", "dev", "fine");
    let garbled =
        scene.release("garbled").annotation("config.kubernetes.io/depends-on", "db").build();
    let cycle = format!("{} -> {} -> {}", id(&a), id(&b), id(&a));
    let exists = APPLICATION_SET.replace("NotIn", "Exists");
    for (documents, steps, cause) in [
        (&[&fine, &a, &b][..], APPLICATION_SET, &*cycle),
        (&[&fine, &early], APPLICATION_SET, "in the later step 2"),
        (&[&fine, &garbled], APPLICATION_SET, "annotation config.kubernetes.io/depends-on"),
        (&[&fine, &fine], APPLICATION_SET, "is given twice"),
        (&[], APPLICATION_SET, "names no HelmRelease"),
        (&[&fine], &exists, r#"step 3: unknown operator "Exists""#),
    ] {
        let (file, steps) = (scene.manifests(documents), scene.file("steps", steps));
        assert_ends(&scene.run(&format!("rollout -f {file} --steps {steps}")).await, 2, cause);
    }
    let file = scene.manifests(&[&fine]);
    assert_ends(&scene.run(&format!("rollout -f {file} -n other")).await, 2, "is not in other");
    assert!(!scene.admin.exists(&fine).await);
}
