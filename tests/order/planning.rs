//! Plans from files: steps, directories, and input that is at fault.

use std::path::Path;

use serde_json::json;

use crate::order::fixture::*;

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
    let fixture = Fixture::new().await;
    let dev = fixture.release("dev").label("env", "dev").build();
    let db = fixture.release("db").label("env", "prod").build();
    let web = fixture.release("web").label("env", "prod").depends_on(&db).build();
    let unlabelled = fixture.release("unlabelled").build();
    let source = json!({"kind": "HelmRepository", "metadata": {"name": "charts"}});
    let file = fixture.manifests(&[&web, &unlabelled, &source, &db, &dev]);
    fixture.file("README.md", "not: [yaml");
    let directory = Path::new(&file).parent().unwrap().display();
    let input =
        format!("-f {directory} --steps {} -o json", fixture.file("steps", APPLICATION_SET));

    let dry_run = fixture.run(&format!("rollout {input} --dry-run")).await.ok();
    assert_eq!(events(&dry_run.stdout).len(), 1);
    assert_eq!(waves(&dry_run), "dev | db | web");
    assert_eq!(problems(&dry_run), ["selected-twice", "unselected", "empty-step", "not-a-release"]);
    assert!(!fixture.admin.exists(&dev).await);

    let _flux = fixture.flux.run(&fixture.namespace).await;
    fixture.run(&format!("rollout {input}")).await.ok();
    let installed: Vec<_> =
        fixture.flux.log(&fixture.namespace).into_iter().map(|entry| entry.release.name).collect();
    assert_eq!(installed, ["dev", "db", "web"]);
    assert_eq!(waves(&fixture.run(&format!("teardown {input} --dry-run")).await), "web | db | dev");
}

#[tokio::test]
async fn input_that_allows_no_order_is_exit_2_and_nothing_is_written() {
    let fixture = Fixture::new().await;
    let needing = |name, env, dependency| {
        fixture.release(name).label("env", env).depends_on((&fixture.namespace, dependency)).build()
    };
    let fine = fixture.release("fine").label("env", "qa").build();
    let (a, b) = (needing("a", "dev", "b"), needing("b", "dev", "a"));
    let early = needing("early", "dev", "fine");
    let garbled =
        fixture.release("garbled").annotation("config.kubernetes.io/depends-on", "db").build();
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
        let (file, steps) = (fixture.manifests(documents), fixture.file("steps", steps));
        assert_ends(&fixture.run(&format!("rollout -f {file} --steps {steps}")).await, 2, cause);
    }
    let file = fixture.manifests(&[&fine]);
    assert_ends(&fixture.run(&format!("rollout -f {file} -n other")).await, 2, "is not in other");
    assert!(!fixture.admin.exists(&fine).await);
}
