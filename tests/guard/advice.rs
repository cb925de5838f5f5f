//! Every command that a refusal or warning suggests is pasted into a shell, and does what it says.

use helmfence_harness::{FLUX_FINALIZER, Reply, eventually};
use serde_json::{Value, json};

use crate::guard::fixture::*;

/// Each "To PURPOSE: COMMAND" line.
fn suggestions(words: &str) -> impl Iterator<Item = (&str, &str)> {
    words.lines().filter_map(|line| line.strip_prefix("To ")?.split_once(": "))
}

pub fn command<'a>(words: &'a str, purpose: &str) -> &'a str {
    suggestions(words)
        .find(|(found, _)| found.starts_with(purpose))
        .unwrap_or_else(|| panic!("no way to {purpose}: {words}"))
        .1
}

fn words(reply: &Reply) -> String {
    if reply.is_ok() { reply.warnings.join("\n") } else { reply.refused() }
}

/// Sets up a release on which the rule fires, and gives it with the words of a dry run.
async fn provoke(fixture: &Fixture<'_>, rule: &str, name: &str) -> (Value, String) {
    let release = fixture.install(name).await;
    let (release, patch) = match rule {
        "fence-removed" => {
            let release = fixture.delete_and_pass_over(&fixture.plunge(&release).await).await;
            (release.clone(), without(&release, FENCE))
        }
        "flux-finalizer-removed" => {
            (fixture.delete(&release).await, without(&release, FLUX_FINALIZER))
        }
        "flux-finalizer-removed, live" => (release.clone(), without(&release, FLUX_FINALIZER)),
        "suspended-during-uninstall" => (fixture.delete(&release).await, set_suspend(true)),
        "suspension-shared" => (
            fixture.suspend_as(&fixture.plunge(&release).await, "it's $(id) \"me\"").await,
            set_suspend(false),
        ),
        "holders-erased" => {
            (fixture.plunge(&release).await, json!({"metadata": {"managedFields": [{}]}}))
        }
        "resumed-into-uninstall" => {
            fixture.admin.merge_patch(&release, json!({"metadata": {"labels": {"helmfence.dev/fence": "true"}}, "spec": {"suspend": true}})).await.ok();
            (fixture.delete_and_pass_over(&release).await, set_suspend(false))
        }
        "hold-lifted" => {
            (fixture.hold(&release, "freeze", "it's\n$(id)").await, set_suspend(false))
        }
        "target-changed" => (release, json!({"spec": {"releaseName": "other"}})),
        _ => unreachable!("{rule}"),
    };
    let words = words(&fixture.alice.merge_patch(&release, patch).dry_run().await);
    assert!(words.contains(&format!("[{}]", rule.trim_end_matches(", live"))), "{rule}: {words}");
    (release, words)
}

/// Runs each suggestion on a release of its own.
async fn paste_each(rule: &str) {
    let fixture = Fixture::shared().await;
    let count = suggestions(&provoke(&fixture, rule, "first").await.1).count();
    assert!(count > 0, "{rule} suggests nothing");
    for index in 0..count {
        let fixture = Fixture::shared().await;
        let (release, words) = provoke(&fixture, rule, "db").await;
        let (purpose, command) = suggestions(&words).nth(index).unwrap();
        let flux = futures::future::OptionFuture::from(
            purpose.starts_with("uninstall").then(|| fixture.flux.run(&fixture.namespace)),
        )
        .await;
        // The two decisions ask on a terminal, and there is none here.
        let asks = ["helmfence uninstall", "helmfence abandon"]
            .iter()
            .any(|asking| command.starts_with(asking));
        let run =
            fixture.admin.shell(&format!("{command}{}", if asks { " --yes" } else { "" })).await;
        assert_eq!(run.code, 0, "{command}\n{}{}", run.stdout, run.stderr);

        if asks {
            fixture.admin.wait_until_gone(&release).await;
            assert_eq!(fixture.flux.workloads_exist(&release).await, flux.is_none(), "{command}");
        } else if purpose.starts_with("do it anyway") {
            fixture.record(&release, "overridden", rule).await;
        } else if command.starts_with("helmfence resume") {
            assert_eq!(
                holders(&fixture.get(&release).await).len(),
                holders(&release).len() - 1,
                "{command}"
            );
        }
    }
}

#[tokio::test]
async fn the_ways_forward_from_a_refused_finalizer_removal_work() {
    for rule in ["fence-removed", "flux-finalizer-removed", "flux-finalizer-removed, live"] {
        paste_each(rule).await;
    }
}

#[tokio::test]
async fn the_ways_forward_from_a_refused_change_of_suspension_work() {
    for rule in [
        "suspended-during-uninstall",
        "suspension-shared",
        "holders-erased",
        "resumed-into-uninstall",
        "hold-lifted",
    ] {
        paste_each(rule).await;
    }
}

#[tokio::test]
async fn the_ways_forward_from_a_warning_work() {
    paste_each("target-changed").await;

    let fixture = Fixture::shared().await;
    let orphan = fixture.suspend_as(&fixture.install("orphan").await, "flux").await;
    let warned = words(&fixture.alice.delete(&orphan).await);
    fixture.flux.reconcile(&orphan).await.unwrap();
    let found = fixture.admin.shell(command(&warned, "adopt or remove it")).await;
    assert!(found.code == 1 && found.stdout.contains("orphan"), "{}{}", found.stdout, found.stderr);

    let db = fixture.install("db").await;
    let web = fixture.flux.install(&fixture.manifest("web").depends_on(&db).build()).await;
    fixture.install("last").await;
    let _flux = fixture.flux.run(&fixture.namespace).await;
    let namespace = format!("/api/v1/namespaces/{}", fixture.namespace);
    let warned = eventually("the cache has them all", || async {
        Some(words(&fixture.admin.request(http::Method::DELETE, &namespace).dry_run().await))
            .filter(|words| words.contains("/last"))
    })
    .await;
    let in_order = words(&fixture.alice.delete(&db).dry_run().await);
    fixture
        .admin
        .shell(&format!("{} --yes", command(&in_order, "delete them in order")))
        .await
        .ok();
    assert!(!fixture.admin.exists(&db).await && !fixture.admin.exists(&web).await);
    fixture
        .admin
        .shell(&format!("{} --yes", command(&warned, "uninstall its releases")))
        .await
        .ok();
    eventually("the namespace is gone", || async {
        fixture.admin.request(http::Method::GET, &namespace).await.code == 404
    })
    .await;
}
