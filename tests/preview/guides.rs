//! Each guide's own change gets the answer that the guide says.

use helmfence_harness::helm_repository;
use serde_json::{Value, json};

use crate::guides::page::Page;
use crate::preview::fixture::*;
use crate::preview::installation::guarded_by;

fn annotated(mut object: Value, annotations: Value) -> Value {
    object["metadata"]["annotations"] = annotations;
    object
}

#[tokio::test]
async fn a_pull_request_gets_the_report_that_the_guide_shows_and_passes_with_its_annotation() {
    let (it, mut guide) = (Checkout::empty(), Page::guide("pull-requests"));
    let apps = kustomization("apps", json!({}));
    it.put("clusters/prod/all.yaml", &[apps.clone(), helm_repository()]);
    it.put("apps/db.yaml", &[notes("1.0.0").build()]);
    it.shell("git init -q -b main").await.ok();
    it.commit().await;
    it.put("apps/db.yaml", &[notes("2.0.0").build()]);
    let command = guide.take("helmfence preview");
    let report = it.shell(&command).await.stdout;
    assert_eq!(report, guide.take("Found 1"));

    let line = report.lines().find(|it| it.contains("allow-delete")).unwrap();
    let annotations = helmfence_core::yaml::parse(line).unwrap().unwrap();
    it.put("clusters/prod/all.yaml", &[annotated(apps, annotations), helm_repository()]);
    it.shell(&command).await.ok();
}

#[tokio::test]
async fn reorganised_folders_get_the_report_that_the_guide_shows() {
    let it = guarded_by("flux.yaml").await;
    it.shell("mv apps data && mv infra platform && rm cluster/apps.yaml").await.ok();
    let renamed = ["data", "platform"].map(|name| kustomization(name, json!({})));
    it.put("cluster/infra.yaml", &renamed);
    assert_eq!(it.preview("").await.ok().stdout, Page::guide("reorganise").only("Found 2"));
}

#[tokio::test]
async fn closing_the_guides_preview_environment_passes() {
    let it = guarded_by("flux.yaml").await;
    let db = helmfence_harness::HelmRelease::new("pr-42", "db").claim("data");
    it.put("apps/pr-42.yaml", &[Page::guide("preview-environments").yaml("Namespace"), db.build()]);
    it.commit().await;
    it.remove("apps/pr-42.yaml");
    assert_ends(&it.preview("").await, 0, &["Found 1 uninstall, 1 delete; 2 harmless."]);
    assert_eq!(it.preview("--strict").await.code, 1);
}

#[tokio::test]
async fn a_retirement_gets_the_guides_annotation_and_passes_with_it() {
    let it = guarded_by("flux.yaml").await;
    it.remove("apps/db.yaml");
    let block = Page::guide("retire").only("allow-delete");
    assert_ends(&it.preview("").await, 1, &[block.lines().last().unwrap().trim()]);
    let mut patch: Value = helmfence_core::yaml::parse(&block).unwrap().unwrap();
    let annotations = patch["metadata"]["annotations"].take();
    it.put("cluster/apps.yaml", &[annotated(kustomization("apps", json!({})), annotations)]);
    assert_ends(&it.preview("").await, 0, &["1 allowed"]);
}

#[tokio::test]
async fn a_rename_fails_and_names_the_guides_move() {
    let it = guarded_by("flux.yaml").await;
    it.put("apps/db.yaml", &[release("postgres").claim("postgres").build()]);
    let command = Page::guide("move").only("helmfence move");
    assert_ends(&it.preview("").await, 1, &[command.trim(), "releaseName: db"]);
}
