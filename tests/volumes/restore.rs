//! `helmfence restore`. The truth is the files in the volumes, and the password beside them.

use helmfence_harness::{Process, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::application::{App, SET_OF_THREE};
use super::fixture::*;
use super::operator::{self, database};
use crate::flux::kustomize::fleet::with;

#[tokio::test]
async fn a_set_of_three_comes_back_together_with_its_password_and_the_restore_can_be_undone() {
    let app = App::new().await;
    let values = json!({"replicas": 3, "whenDeleted": "Delete"});
    let db = with(
        app.release("db", values.clone()),
        json!({"spec": {"driftDetection": {"mode": "enabled"}}}),
    );
    app.deploy(std::slice::from_ref(&db)).await;
    let before = app.contents(&SET_OF_THREE, "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy(std::slice::from_ref(&db)).await;
    let empty = app.contents(&SET_OF_THREE, "db-auth").await;
    assert_ne!(empty.password, before.password);

    let refused = app.run("volume restore data-db-1 --yes").await;
    assert_ends(&refused, 1, &["one of a set", "Nothing was changed", "helmfence restore db"]);
    assert_ends(
        &app.run("restore db --dry-run").await,
        0,
        &["in use for", "for password", "dry run"],
    );
    assert_eq!(app.contents(&SET_OF_THREE, "db-auth").await, empty);
    app.follow_advice().await;
    assert_eq!(app.contents(&SET_OF_THREE, "db-auth").await, before);

    app.deploy(&[with(db, json!({"spec": {"values": {"revision": 2}}}))]).await;
    assert_eq!(app.contents(&SET_OF_THREE, "db-auth").await, before);
    assert_eq!(app.run("restore --yes -o json").await.ok().json()["outcome"], "nothing-lost");

    app.until_kept(&empty).await;
    app.run(&format!("restore db --volume {} --yes", empty.files[2].volume)).await.ok();
    assert_eq!(app.contents(&SET_OF_THREE, "db-auth").await, empty);
    app.assert_settled().await;
}

#[tokio::test]
async fn a_release_that_was_retired_by_mistake_is_no_loss_until_it_comes_back() {
    let app = App::new().await;
    let allow = json!({"metadata": {"annotations": {"helmfence.dev/allow-delete": format!("hr/{}/db", app.it().ns)}}});
    app.it().admin.patch_object(&app.fleet.ks("root"), &allow).await.ok();
    let values = json!({"claims": ["data"]});
    app.deploy_db(values.clone()).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    assert_eq!(app.advice().await, [""; 0]);
    assert_ends(&app.run("volume list").await, 0, &["removed on purpose", "db-auth"]);
    assert_ends(&app.run("restore --yes").await, 0, &["nothing was changed"]);

    app.deploy_db(values).await;
    app.contents(&["db-data"], "db-auth").await;
    app.follow_advice().await;
    assert_eq!(app.contents(&["db-data"], "db-auth").await, before);
}

#[tokio::test]
async fn what_uninstall_removed_is_restored_by_name_before_the_revert_and_helm_adopts_it() {
    let app = App::new().await;
    let db = app.release("db", json!({"claims": ["data"]}));
    app.it().admin.create(&db).await.ok();
    app.fleet.ready(&db).await;
    let (before, secret) =
        (app.contents(&["db-data"], "db-auth").await, app.secret("db-auth").await);
    app.run("uninstall db --unprotect --yes").await.ok();
    app.until_kept(&before).await;
    app.until_copied(&secret).await;
    assert_eq!(app.advice().await, [""; 0]);

    assert_ends(&app.run("restore db --yes").await, 0, &["when Git has it again"]);
    app.deploy(&[db]).await;

    assert_eq!(app.contents(&["db-data"], "db-auth").await, before);
    app.assert_settled().await;
}

#[tokio::test]
async fn a_password_that_an_upgrade_dropped_comes_back_and_one_that_was_rotated_only_by_name() {
    let app = App::new().await;
    app.deploy_db(json!({"replicas": 1})).await;
    let (before, secret) =
        (app.contents(&["data-db-0"], "db-auth").await, app.secret("db-auth").await);
    app.deploy_db(json!({"replicas": 1, "existingSecret": true})).await;
    app.until_copied(&secret).await;
    app.deploy_db(json!({"replicas": 1})).await;
    let pod = app.fleet.uids(&[app.object("Pod", "db-0")]).await;

    assert!(app.follow_advice().await.stdout.contains("db-0 is restarted"));
    assert_eq!(app.contents(&["data-db-0"], "db-auth").await, before);
    app.fleet
        .until(&app.object("Pod", "db-0"), "it is new", |it| it["metadata"]["uid"] != pod[0])
        .await;

    let secret = app.secret("db-auth").await;
    app.it().admin.delete_object(&secret).await.ok();
    app.until_copied(&secret).await;
    app.deploy_db(json!({"replicas": 1, "revision": 2})).await;
    assert_eq!(app.advice().await, [""; 0]);
    assert_ends(&app.run("restore db --yes").await, 0, &["nothing was changed"]);
    for outcome in ["restored", "nothing-lost"] {
        assert_eq!(
            app.run("restore secret/db-auth --yes -o json").await.ok().json()["outcome"],
            outcome
        );
        assert_eq!(app.contents(&["data-db-0"], "db-auth").await, before);
    }
}

#[tokio::test]
async fn a_secret_from_a_supplier_is_skipped_until_it_is_named() {
    let app = App::new().await;
    let values = json!({"claims": ["data"]});
    app.deploy_db(values.clone()).await;
    let (before, secret) =
        (app.contents(&["db-data"], "db-auth").await, app.secret("db-auth").await);
    let mark =
        json!({"metadata": {"annotations": {"reconcile.external-secrets.io/data-hash": "0"}}});
    app.it().admin.patch_object(&secret, &mark).await.ok();
    app.prune_db().await;
    app.until_kept(&before).await;
    app.until_copied(&secret).await;
    app.deploy_db(values).await;

    assert_ends(&app.run("restore db --yes").await, 0, &["External Secrets supplies it"]);
    assert_ne!(app.contents(&["db-data"], "db-auth").await.password, before.password);

    assert_ends(&app.run("restore secret/db-auth --yes").await, 0, &["overwrites it again"]);
    assert_eq!(app.contents(&["db-data"], "db-auth").await, before);
}

#[tokio::test]
async fn a_chart_that_draws_a_new_password_at_each_upgrade_fails_the_restore_and_the_value_is_to_be_had()
 {
    let app = App::new().await;
    let values = json!({"claims": ["data"], "withoutLookup": true});
    app.deploy_db(values.clone()).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy_db(values).await;

    let run = app.run("restore db --yes").await;

    assert_ends(&run, 1, &["drawn new values", "Pin these"]);
    let shown = app.it().paste(&run.stderr, "see password").await.ok().stdout;
    assert_eq!(
        json!(base64::Engine::encode(&base64::prelude::BASE64_STANDARD, shown)),
        before.password
    );
    assert_eq!(app.contents(&["db-data"], "db-auth").await.files, before.files);
}

#[tokio::test]
async fn rebuilding_each_replica_in_turn_and_scaling_down_are_no_loss() {
    let app = App::new().await;
    app.deploy_db(json!({"replicas": 3})).await;
    let first = app.contents(&SET_OF_THREE, "db-auth").await;
    for (ordinal, old) in first.files.iter().enumerate() {
        app.delete_member(ordinal).await;
        until(app.it(), old, "is settled", |it| {
            it["metadata"]["annotations"].to_string().contains("rebuilt")
        })
        .await;
    }
    let rebuilt = app.contents(&SET_OF_THREE, "db-auth").await;
    app.deploy_db(json!({"replicas": 2})).await;
    kept(app.it(), &rebuilt.files[2]).await;

    assert_eq!(app.advice().await, [""; 0]);
    assert_ends(&app.run("status").await, 0, &["data-db-2 went while its peers stay"]);
    for line in ["restore db", "restore", "volume restore --all"] {
        assert_ends(&app.run(&format!("{line} --yes")).await, 0, &["nothing was changed"]);
    }
    assert_ends(&app.run("volume restore data-db-0 --yes").await, 1, &["its replica was rebuilt"]);
    assert_eq!(app.contents(&SET_OF_THREE[..2], "db-auth").await.files, rebuilt.files[..2]);
}

#[tokio::test]
async fn a_loss_that_was_meant_is_dismissed_and_stays_kept() {
    let app = App::new().await;
    let values = json!({"claims": ["data"]});
    app.deploy_db(values.clone()).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy_db(values).await;
    let status = app.run("status").await.stderr;
    let dismiss = status.lines().find_map(|line| line.split_once("If it was meant: ")).unwrap().1;

    app.it().admin.shell(&format!("{dismiss} --yes")).await.ok();

    app.assert_settled().await;
    assert_ends(&app.run("restore db --yes").await, 0, &["nothing was changed"]);
    app.run(&format!("restore db --volume {} --yes", before.files[0].volume)).await.ok();
    assert_eq!(app.contents(&["db-data"], "db-auth").await, before);
}

#[tokio::test]
async fn a_claim_that_an_upgrade_renamed_and_raised_gets_its_volume() {
    let app = App::new().await;
    app.deploy_db(json!({"claims": ["data"], "size": "100Mi"})).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    app.deploy_db(json!({"claims": ["main"], "size": "200Mi"})).await;
    app.until_kept(&before).await;
    app.contents(&["db-main"], "db-auth").await;

    let plan = app.follow_advice().await.stdout;

    assert!(
        plan.contains("asks for 200Mi, and is bound all the same. Its class will not grow it"),
        "{plan}"
    );
    app.deploy_db(json!({"claims": ["main"], "size": "200Mi", "revision": 2})).await;
    assert_eq!(app.contents(&["db-main"], "db-auth").await, before);
}

#[tokio::test]
async fn a_renamed_claim_gets_its_volume_although_the_upgrade_is_still_running() {
    let app = App::new().await;
    app.deploy_db(json!({"claims": ["data"]})).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    let renamed = app.release("db", json!({"claims": ["main"], "hook": "post-upgrade"}));
    app.fleet.push(&vec![("root", vec![renamed, app.fleet.settings("root")])]).await;
    app.until_kept(&before).await;
    app.contents(&["db-main"], "db-auth").await;

    let restore = Process::spawn(&app.it().command("restore db --yes"));
    eventually("it waits", || async { restore.stderr().contains("Flux to end its upgrade") }).await;
    app.it().end_hook("post-upgrade", true).await;

    restore.finish().await.ok();
    assert_eq!(app.contents(&["db-main"], "db-auth").await, before);
}

#[tokio::test]
async fn a_restored_claim_that_the_release_no_longer_uses_is_named() {
    let app = App::new().await;
    app.deploy_db(json!({"claims": ["data"]})).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    app.deploy_db(json!({"replicas": 1})).await;
    app.until_kept(&before).await;
    app.contents(&["data-db-0"], "db-auth").await;

    let said = app.follow_advice().await.stdout;

    let (_, command) = said.trim_end().split_once("or name its successor: ").expect(&said);
    let command = command.replace("CLAIM", "data-db-0");
    app.it().admin.shell(&format!("{command} --yes")).await.ok();
    assert_eq!(app.contents(&["data-db-0"], "db-auth").await, before);
}

#[tokio::test]
async fn a_stateful_set_whose_template_has_grown_is_created_again_so_that_it_finds_its_volumes() {
    let app = App::new().await;
    app.deploy_db(json!({"replicas": 2, "whenDeleted": "Delete"})).await;
    let before = app.contents(&SET_OF_THREE[..2], "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy_db(json!({"replicas": 3, "whenDeleted": "Delete", "size": "2Gi"})).await;
    let empty = app.contents(&SET_OF_THREE, "db-auth").await;

    let plan = app.follow_advice().await.stdout;

    assert!(
        plan.contains("its template would not match") && plan.contains("newer than the set"),
        "{plan}"
    );
    assert_eq!(app.contents(&SET_OF_THREE[..2], "db-auth").await, before);
    kept(app.it(), &empty.files[2]).await;
}

/// A Database whose operator gives its claims random names, with the names that they have.
async fn deploy_database(app: &App<'_>) -> Vec<String> {
    app.deploy(&[database(&app.it().ns, operator::RANDOM_NAMES)]).await;
    claims_of_database(app).await
}

async fn claims_of_database(app: &App<'_>) -> Vec<String> {
    eventually("the Database has two claims", || async {
        let claims = operator::claims(&app.it().admin, &app.it().ns).await;
        let owned = claims.iter().filter(|it| it["metadata"]["ownerReferences"].is_array());
        let names = Vec::from_iter(owned.map(|it| text(&it["metadata"]["name"]).to_owned()));
        (names.len() == 2 && claims.len() == 2).then_some(names)
    })
    .await
}

async fn contents_of(app: &App<'_>, claims: &[String]) -> super::application::Contents {
    app.contents(&Vec::from_iter(claims.iter().map(String::as_str)), "db-app").await
}

#[tokio::test]
async fn a_database_gets_its_whole_old_set_and_none_of_the_new_although_a_restore_is_killed() {
    let (app, mut tasks) = (App::new().await, JoinSet::new());
    let it = app.it();
    tasks.spawn(operator::run(it.admin.clone(), it.ns.clone(), "standard"));
    let names = deploy_database(&app).await;
    let (before, secret) = (contents_of(&app, &names).await, app.secret("db-app").await);
    app.prune(&database(&it.ns, "")).await;
    app.until_kept(&before).await;
    app.until_copied(&secret).await;
    let new_names = deploy_database(&app).await;
    let empty = contents_of(&app, &new_names).await;

    let slow = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    let claim = app.object("PersistentVolumeClaim", &new_names[0]);
    it.admin.patch_object(&claim, &slow(json!(["example.com/slow"]))).await.ok();
    let first = Process::spawn(&it.command("restore database/db --yes"));
    eventually("it waits for the Database", || async { first.stderr().contains("to go") }).await;
    first.kill().await;
    it.admin.patch_object(&claim, &slow(json!([]))).await.ok();
    app.fleet.gone(&database(&it.ns, "")).await;
    app.follow_advice().await;

    assert_eq!(claims_of_database(&app).await, names);
    assert_eq!(contents_of(&app, &names).await, before);
    let owner = &app.secret("db-app").await["metadata"]["ownerReferences"][0]["uid"];
    assert_eq!(*owner, app.fleet.uids(&[database(&it.ns, "")]).await[0]);
    app.until_kept(&empty).await;
}

#[tokio::test]
async fn a_rebuilt_member_of_a_database_comes_back_only_when_chosen_and_its_peer_keeps_its_volume()
{
    let (app, mut tasks) = (App::new().await, JoinSet::new());
    let it = app.it();
    tasks.spawn(operator::run(it.admin.clone(), it.ns.clone(), "standard"));
    app.deploy(&[database(&it.ns, "postgres")]).await;
    let before = app.contents(&["db-1", "db-2"], "db-app").await;
    it.admin.delete_object(&app.object("PersistentVolumeClaim", "db-2")).await.ok();
    until(it, &before.files[1], "is settled", |it| {
        it["metadata"]["annotations"].to_string().contains("rebuilt")
    })
    .await;
    assert_eq!(app.advice().await, [""; 0]);

    let chosen = format!("restore database/db --volume {} --yes", before.files[1].volume);
    let suspend = |value: bool| json!({"spec": {"suspend": value}});
    it.admin.patch_object(&app.fleet.ks("root"), &suspend(true)).await.ok();
    assert_ends(&app.run(&chosen).await, 1, &["would not create it again", "Nothing was changed"]);
    it.admin.patch_object(&app.fleet.ks("root"), &suspend(false)).await.ok();
    app.run(&chosen).await.ok();

    assert_eq!(app.contents(&["db-1", "db-2"], "db-app").await, before);
    app.assert_settled().await;
}

#[tokio::test]
async fn the_keeper_frees_the_claims_of_an_abandoned_restore_and_the_set_still_comes_back() {
    let app = App::new().await;
    let it = app.it();
    let (values, claims) = (json!({"replicas": 2, "whenDeleted": "Delete"}), &SET_OF_THREE[..2]);
    app.deploy_db(values.clone()).await;
    let before = app.contents(claims, "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy_db(values).await;
    app.contents(claims, "db-auth").await;
    let pod = app.object("Pod", "db-1");
    let slow = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    app.fleet.until(&pod, "it is there", |it| it["spec"].is_object()).await;
    it.admin.patch_object(&pod, &slow(json!(["example.com/slow"]))).await.ok();

    let command = Process::spawn(&it.command("restore db --yes"));
    eventually("it waits for the pod", || async { command.stderr().contains("db-1 to go") }).await;
    command.kill().await;
    it.admin.patch_object(&pod, &slow(json!([]))).await.ok();
    assert_ends(
        &app.run("status").await,
        0,
        &["has not finished", "A restore holds claim", "restore"],
    );
    assert_ends(&app.run("restore db --dismiss --yes").await, 1, &["is reserved"]);
    for (claim, file) in claims.iter().zip(&before.files) {
        age_reservation(it, file).await;
        let old = json!({"metadata": {"annotations": {"helmfence.dev/restore-since": "2020-01-01T00:00:00Z"}}});
        it.admin.patch_object(&app.object("PersistentVolumeClaim", claim), &old).await.ok();
    }
    assert_eq!(app.contents(claims, "db-auth").await.files, before.files);

    app.follow_advice().await;
    assert_eq!(app.contents(claims, "db-auth").await, before);
}

#[tokio::test]
async fn a_stateful_set_that_has_backed_off_during_the_restore_gets_its_pods_at_once() {
    let app = App::new().await;
    let it = app.it();
    app.deploy_db(json!({"replicas": 2, "whenDeleted": "Delete"})).await;
    let before = app.contents(&SET_OF_THREE[..2], "db-auth").await;
    app.prune_db().await;
    app.until_kept(&before).await;
    app.deploy_db(json!({"replicas": 2, "whenDeleted": "Delete"})).await;
    app.contents(&SET_OF_THREE[..2], "db-auth").await;
    let (slow, quick) = (app.object("Pod", "db-1"), app.object("Pod", "db-0"));
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    app.fleet.until(&slow, "it is there", |it| it["spec"].is_object()).await;
    it.admin.patch_object(&slow, &finalizers(json!(["example.com/slow"]))).await.ok();

    let restore = helmfence_harness::Process::spawn(&it.command("restore db --yes --timeout 1m"));
    app.fleet.gone(&quick).await;
    // Each change makes it fail once more, and doubles its wait.
    for round in 0..30 {
        it.admin
            .kubectl(&[
                "annotate",
                "statefulset",
                "db",
                "-n",
                &it.ns,
                &format!("example.com/{round}="),
            ])
            .await
            .ok();
    }
    it.admin.patch_object(&slow, &finalizers(json!([]))).await.ok();

    restore.finish().await.ok();
    assert!(app.fleet.exists(&quick).await && app.fleet.exists(&slow).await);
    assert_eq!(app.contents(&SET_OF_THREE[..2], "db-auth").await, before);
}

#[tokio::test]
async fn a_restore_leaves_somebodys_own_hold_of_its_name_alone() {
    let app = App::new().await;
    app.deploy_db(json!({"claims": ["data"]})).await;
    let before = app.contents(&["db-data"], "db-auth").await;
    delete(app.it(), &app.object("PersistentVolumeClaim", "db-data")).await;
    app.until_kept(&before).await;
    app.run("suspend db --hold restore").await.ok();

    let refused = app.run("restore db --yes").await;

    assert_ends(&refused, 1, &["no restore has taken", "Nothing was changed"]);
    app.it().admin.shell(refused.stderr.rsplit(": ").next().unwrap()).await.ok();
    app.follow_advice().await;
}
