//! Which files a source has.

use serde_json::{Value, json};

use crate::preview::fixture::*;

fn from(kind: &str, source: &str, name: &str, path: &str) -> Value {
    kustomization(name, json!({"path": path, "sourceRef": {"kind": kind, "name": source}}))
}

fn own(mut spec: Value) -> Value {
    spec["url"] = "ssh://git@git.example/fleet.git".into();
    git_repository("flux-system", spec)
}

#[tokio::test]
async fn an_unmapped_source_is_a_note_until_something_about_it_changes() {
    let it = Checkout::new().await;
    let team = |tag, path| {
        let source = json!({"url": "https://git.example/team", "ref": {"tag": tag}});
        [git_repository("team", source), from("GitRepository", "team", "team", path)]
    };
    it.put("cluster/team.yaml", &team("v1", "./"));
    it.commit().await;
    assert_ends(
        &it.preview("").await,
        0,
        &["Note: ", "--source GitRepository/flux-system/team=DIR"],
    );
    it.put("cluster/team.yaml", &team("v1", "./other"));
    assert_eq!(it.findings("").await, "unknown team");
    it.put("cluster/team.yaml", &team("v2", "./"));
    assert_eq!(it.findings("").await, "unknown team");
    it.preview("--allow-unknown").await.ok();

    it.put("../team/all.yaml", &[release("queue").build()]);
    let mapped = "--source gitrepository/flux-system/team=../team";
    assert_ends(&it.preview(mapped).await, 1, &["unknown: GitRepository flux-system/team"]);
    it.remove("cluster/team.yaml");
    assert_eq!(it.findings("").await, "unknown team");
    assert_eq!(it.findings(mapped).await, "uninstall queue");
}

#[tokio::test]
async fn another_source_can_stand_for_this_repository_or_a_folder_of_it() {
    let it = Checkout::new().await;
    let twin = git_repository("twin", json!({"url": "https://git.example/fleet"}));
    let including = json!({"include": [{"repository": {"name": "x"}, "toPath": "in"}]});
    let generator = json!({
        "sources": [{"alias": "all", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [{"name": "x", "copy": [{"from": "@all/apps/**", "to": "@artifact/base/"}]}],
    });
    let generator =
        flux_object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "g", generator);
    let mut by_pattern = generator.clone();
    by_pattern["spec"]["pathPattern"] = "@all/{folder}".into();
    by_pattern["spec"]["artifacts"] = json!([{"name": "of-{folder}", "copy": [{"from": "@all/{folder}/**", "to": "@artifact/"}]}]);
    for (objects, flags) in [
        (vec![by_pattern, from("ExternalArtifact", "of-apps", "apps", "./")], ""),
        (
            vec![from("GitRepository", "x", "apps", "apps")],
            "--source GitRepository/flux-system/x=.",
        ),
        (
            vec![from("OCIRepository", "x", "apps", "./")],
            "--source OCIRepository/flux-system/x=apps",
        ),
        (vec![own(json!({})), twin, from("GitRepository", "twin", "apps", "apps")], ""),
        (vec![generator, from("ExternalArtifact", "x", "apps", "base")], ""),
        (
            vec![own(including), kustomization("apps", json!({"path": "in"}))],
            "--source GitRepository/flux-system/x=apps",
        ),
    ] {
        it.put("cluster/apps.yaml", &objects);
        it.put("apps/db.yaml", &[release("db").build()]);
        it.commit().await;
        it.remove("apps/db.yaml");
        assert_eq!(it.findings(flags).await, "uninstall db", "{objects:?}");
    }
}

#[tokio::test]
async fn a_file_that_the_source_leaves_out_is_removed() {
    let it = Checkout::new().await;
    it.write("apps/.sops.yaml", "creation_rules: []\n");
    assert_eq!(it.findings("").await, "");
    it.remove("apps/.sops.yaml");

    it.write(".sourceignore", "db.yaml\n");
    assert_eq!(it.findings("").await, "uninstall db");
    it.remove(".sourceignore");

    it.put("cluster/source.yaml", &[own(json!({"ignore": "/apps/web.yaml"}))]);
    assert_eq!(it.findings("").await, "uninstall web");
    it.remove("cluster/source.yaml");

    it.shell("mv apps/db.yaml . && ln -s ../db.yaml apps/").await.ok();
    assert_eq!(it.findings("").await, "uninstall db");
}

#[tokio::test]
async fn a_resource_set_is_unknown_once_it_changes() {
    let it = Checkout::new().await;
    let set = |inputs| {
        [flux_object("fluxcd.controlplane.io/v1", "ResourceSet", "set", json!({"inputs": inputs}))]
    };
    it.put("apps/set.yaml", &set(json!([{"tenant": "a"}])));
    it.commit().await;
    assert_ends(&it.preview("--build-all").await, 0, &["Note: ", "ResourceSet flux-system/set"]);
    it.put(
        "apps/inputs.yaml",
        &[flux_object(
            "fluxcd.controlplane.io/v1",
            "ResourceSetInputProvider",
            "inputs",
            json!({}),
        )],
    );
    it.commit().await;
    it.put("apps/set.yaml", &set(json!([])));
    it.remove("apps/inputs.yaml");
    assert_eq!(it.findings("").await, "unknown inputs, unknown set");
}
