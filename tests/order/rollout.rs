//! Giving up a hold in order.

use serde_json::json;

use crate::order::fixture::*;

#[tokio::test]
async fn no_release_of_a_diamond_resumes_before_its_dependencies_are_ready_even_after_a_kill() {
    let fixture = Fixture::new().await;
    let ([db, api, jobs, web], stack) = fixture.diamond().await;
    for release in [&db, &api, &jobs, &web] {
        fixture.hold(release, "freeze").await;
    }
    let command = format!("rollout --hold freeze -A -l {stack} -o json");

    // db is still Ready from before the hold, which must not count.
    let first = fixture.start(&command);
    wait_for_output(&first, "waits for Flux to reconcile generation 3").await;
    first.kill().await;
    let first = first.finish().await;
    assert_eq!(waves(&first), "db | api jobs | web");
    assert_eq!(event(&first, "resumed")["release"], id(&db));

    assert_ends(&fixture.run(&format!("{command} --timeout 1s")).await, 1, "timed out");
    assert!(fixture.is_suspended(&api).await && fixture.is_suspended(&jobs).await);

    let last = fixture.start(&command);
    fixture.reconcile_when_resumed(&db).await;
    fixture.reconcile_when_resumed(&api).await;
    fixture.flux.set_helm_error(&jobs, Some("etcd is slow"));
    wait_for_output(&last, &format!(r#""resumed","release":"{}""#, id(&jobs))).await;
    fixture.flux.reconcile(&jobs).await.unwrap_err();
    wait_for_output(&last, "is not Ready (StateError)").await;
    assert!(fixture.is_suspended(&web).await);

    fixture.flux.set_helm_error(&jobs, None);
    fixture.flux.reconcile(&jobs).await.unwrap();
    fixture.reconcile_when_resumed(&web).await;
    let summary = event(&last.finish().await.ok(), "summary");
    assert_eq!(summary["done"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn somebody_elses_hold_stays_and_keeps_the_next_wave_waiting() {
    let fixture = Fixture::new().await;
    let [db, web] = fixture.pair().await;
    for (release, hold) in [(&db, "freeze"), (&db, "incident"), (&web, "freeze")] {
        fixture.hold(release, hold).await;
    }
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let rollout = fixture.start("rollout --hold freeze -n NS");
    wait_for_output(&rollout, "/db is suspended by hold incident").await;
    assert!(fixture.is_suspended(&db).await && fixture.is_suspended(&web).await);

    fixture.run("rollout --hold incident NS/db").await.ok();
    assert_ends(&rollout.finish().await, 0, "/web is Ready");
}

#[tokio::test]
async fn the_hold_on_a_deleted_release_is_never_given_up() {
    let fixture = Fixture::new().await;
    let [db, web] = fixture.pair().await;
    fixture.hold(&db, "freeze").await;
    fixture.hold(&web, "freeze").await;
    fixture.admin.delete(&db).await.ok();

    assert_ends(
        &fixture.run("rollout --hold freeze -n NS").await,
        1,
        "failed: it is being deleted",
    );
    assert!(fixture.is_suspended(&db).await && fixture.is_suspended(&web).await);
}

#[tokio::test]
async fn a_dependency_that_is_missing_and_not_selected_is_waited_for() {
    let fixture = Fixture::new().await;
    let web = fixture.install(fixture.release("web")).await;
    fixture.admin.merge_patch(&web, json!({"spec": {"dependsOn": [{"name": "db"}]}})).await.ok();
    fixture.hold(&web, "freeze").await;

    let rollout = fixture.start("rollout --hold freeze NS/web");
    wait_for_output(&rollout, "/db, which does not exist").await;
    assert!(fixture.is_suspended(&web).await);
    fixture.install(fixture.release("db")).await;
    fixture.reconcile_when_resumed(&web).await;
    rollout.finish().await.ok();
}

#[tokio::test]
async fn max_update_keeps_the_rest_of_a_step_held_when_the_first_release_stalls() {
    let fixture = Fixture::new().await;
    let (a, b) =
        (fixture.install(fixture.release("a")).await, fixture.install(fixture.release("b")).await);
    fixture.hold(&a, "freeze").await;
    fixture.hold(&b, "freeze").await;
    let command = |max_update| {
        let steps = fixture.file("steps.yaml", format!("steps:\n- maxUpdate: {max_update}\n"));
        format!("rollout --hold freeze -n NS -o json --steps {steps}")
    };
    assert_eq!(problems(&fixture.run(&command("0")).await), ["manual-step!"]);

    let rollout = fixture.start(&command("50%"));
    wait_for_output(&rollout, "waiting").await;
    let stalled = json!({
        "type": "Stalled", "status": "True", "reason": "RetriesExceeded", "message": "gave up",
        "observedGeneration": 3, "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    fixture.admin.patch_status(&a, json!({"conditions": [stalled]})).await.ok();
    let run = rollout.finish().await;
    assert_ends(&run, 1, "is stalled (RetriesExceeded): gave up");
    assert_eq!(event(&run, "summary")["notStarted"], json!([id(&b)]));
    assert!(fixture.is_suspended(&b).await);
}

#[tokio::test]
async fn the_plan_shows_a_release_that_somebody_else_holds_too() {
    let fixture = Fixture::new().await;
    let [db, web] = fixture.pair().await;
    for (release, hold) in [(&db, "freeze"), (&web, "freeze"), (&web, "incident")] {
        fixture.hold(release, hold).await;
    }
    let run = fixture.run("rollout -n NS --hold freeze --dry-run -o json").await.ok();
    assert_eq!(problems(&run), ["also-held"]);
    assert_ends(&run, 0, "hold incident");
}
