//! A command does only what was confirmed, whatever happens during its prompt or an earlier wave.

use helmfence_harness::{HelmRelease, Process, Run, eventually};
use serde_json::{Value, json};

use crate::flux::fixture::*;

/// Answers yes once `meanwhile` has happened, with Flux at work from then on.
async fn confirm_after(it: &Fixture<'_>, line: &str, meanwhile: impl Future) -> Run {
    let (command, terminal) = Process::spawn_at_terminal(&it.command(line));
    eventually("the command asks", || async { command.stderr().contains("[y/N]") }).await;
    meanwhile.await;
    let flux = it.flux.run(&it.ns).await;
    terminal.type_line("y");
    let run = command.finish().await;
    drop(flux);
    run
}

/// Tears down `web` and then `db`. `meanwhile` happens while the first wave waits for Flux.
async fn teardown_around(it: &Fixture<'_>, db: &Value, flags: &str, meanwhile: impl Future) -> Run {
    let web = it.install(HelmRelease::new(&it.ns, "web")).await;
    it.set(&web, json!({"dependsOn": [{"name": db["metadata"]["name"]}]})).await;
    let command = Process::spawn(&it.command(format!("teardown --yes {flags}").trim()));
    wait_until_deleted(it, &web).await;
    meanwhile.await;
    let flux = it.flux.run(&it.ns).await;
    let run = command.finish().await;
    drop(flux);
    run
}

async fn wait_until_deleted(it: &Fixture<'_>, release: &Value) {
    eventually("the release is deleted", || async {
        it.get(release).await["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
}

async fn adopt_elsewhere(it: &Fixture<'_>) {
    let adopter = HelmRelease::new(&it.plane.namespace("other").await, "adopter");
    it.create(adopter.spec("releaseName", "db").spec("storageNamespace", &*it.ns)).await;
}

#[tokio::test]
async fn a_new_holder_during_the_prompt_stops_the_command() {
    for (line, is_held_before) in
        [("uninstall db", false), ("uninstall db", true), ("teardown --suspended=uninstall", true)]
    {
        let it = Fixture::labelled().await;
        it.install(it.db()).await;
        if is_held_before {
            it.hold().await;
        }
        let run = confirm_after(&it, line, it.run("suspend db --hold incident")).await;
        assert_ends(&run, 1, &["hold incident", "after the plan was made", "helmfence explain db"]);
        assert!(it.claim().await.is_some());
    }
}

#[tokio::test]
async fn an_adopter_during_the_prompt_stops_the_command() {
    for line in ["uninstall db", "teardown"] {
        let it = Fixture::labelled().await;
        it.install(it.db()).await;
        assert_ends(&confirm_after(&it, line, adopt_elsewhere(&it)).await, 1, &["/adopter claims"]);
        assert!(it.claim().await.is_some());
    }
}

#[tokio::test]
async fn a_new_holder_or_an_adopter_during_an_earlier_wave_stops_a_teardown() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    it.hold().await;
    let hold = it.run("suspend db --hold incident");
    let run = teardown_around(&it, &db, "--suspended=uninstall", hold).await;
    assert_ends(&run, 1, &["hold incident"]);
    assert!(it.claim().await.is_some());

    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    assert_ends(
        &teardown_around(&it, &db, "", adopt_elsewhere(&it)).await,
        1,
        &["/adopter claims"],
    );
    assert!(it.claim().await.is_some());
}

#[tokio::test]
async fn a_teardown_abandons_what_it_planned_to_although_the_hold_has_ended() {
    let it = Fixture::new().await;
    let db = it.install(it.db()).await;
    it.hold().await;
    let resume = async { it.run("resume db --hold freeze").await.ok() };
    teardown_around(&it, &db, "--suspended=abandon", resume).await.ok();
    assert!(!it.admin.exists(&db).await && it.claim().await.is_some());
}

#[tokio::test]
async fn uninstall_of_nothing_stops_when_flux_adopts_an_orphan_during_the_prompt() {
    let it = Fixture::labelled().await;
    it.install(it.db()).await;
    it.run("abandon db --reason=test --yes --no-wait").await.ok();
    let db = it.create(it.db()).await;
    let run = confirm_after(&it, "uninstall db", it.install(it.db())).await;
    assert_ends(&run, 1, &["It has nothing installed", "would now uninstall"]);
    assert!(it.admin.exists(&db).await && it.claim().await.is_some());
}

#[tokio::test]
async fn abandon_wins_over_an_uninstall_that_waits_for_flux() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    let uninstall = Process::spawn(&it.command("uninstall db --yes"));
    wait_until_deleted(&it, &db).await;

    let abandon = Process::spawn(&it.command("abandon db --reason=mistake --yes"));

    assert_ends(&uninstall.finish().await, 1, &["hold abandon", "mistake"]);
    let _flux = it.flux.run(&it.ns).await;
    assert_ends(&abandon.finish().await, 0, &["Abandoned"]);
    assert!(!it.admin.exists(&db).await && it.claim().await.is_some());
}

#[tokio::test]
async fn abandon_says_so_when_flux_has_uninstalled_before_its_first_write() {
    let it = Fixture::labelled().await;
    let db = it.install(it.db()).await;
    it.admin.delete(&db).await.ok();
    let run = confirm_after(&it, "abandon db --reason=mistake", it.settle(&db)).await;
    assert_ends(&run, 1, &["NOT kept", "PersistentVolumeClaim"]);
    assert!(it.claim().await.is_none());
}

#[tokio::test]
async fn uninstall_of_a_suspended_release_that_flux_never_saw_adds_no_fence() {
    let it = Fixture::new().await;
    let db = it.create(it.db().suspend(true)).await;
    assert_eq!(it.run("uninstall db --yes -o json").await.json()["outcome"], "nothing-installed");
    assert!(!it.admin.exists(&db).await);
}
