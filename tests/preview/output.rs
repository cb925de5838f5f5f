//! What people and CI get to see.

use helmfence_harness::repository;
use serde_json::json;

use crate::preview::fixture::*;

#[tokio::test]
async fn a_change_that_destroys_nothing_prints_one_line() {
    let it = Checkout::new().await;
    it.put("apps/db.yaml", &[release("db").spec("interval", "1h").build()]);
    for format in ["text", "markdown"] {
        let run = it.preview(&format!("-o {format}")).await.ok();
        assert!(
            run.stdout.lines().count() == 1 && run.stdout.ends_with("uninstalls nothing.\n"),
            "{run}"
        );
    }
    assert_eq!(
        it.preview("-o json").await.ok().json(),
        json!({"findings": [], "notes": [], "upgrades": {"checked": 0, "unchecked": 0}})
    );
}

#[tokio::test]
async fn only_what_is_allowed_or_unmanaged_passes() {
    let it = Checkout::new().await;
    it.put(
        "apps/web.yaml",
        &[release("web").annotation("kustomize.toolkit.fluxcd.io/prune", "disabled").build()],
    );
    it.commit().await;
    it.put("apps/web.yaml", &[]);
    assert_ends(&it.preview("").await, 0, &["unmanaged: HelmRelease apps/web"]);
    it.remove("apps/db.yaml");
    for (flags, code, phrase) in [
        ("--allow apps/db", 0, "uninstall (allowed): HelmRelease apps/db"),
        ("--allow helmrelease/apps/db", 0, "1 allowed"),
        ("--allow 'apps/*'", 0, "the cluster refuses the loss until helmfence.dev/allow-delete"),
        ("--allow db", 1, "--allow db matches no finding"),
        ("--allow Namespace/apps/db", 1, "matches no finding"),
        ("--allow-unknown", 1, "Found 1 uninstall, 1 unmanaged."),
    ] {
        assert_ends(&it.preview(flags).await, code, &[phrase]);
    }
    it.write("../policy.yaml", "protect: all\n");
    let mut finding = findings(&it.preview("-o json --policy ../policy.yaml").await).remove(0);
    assert!(text(&finding["cause"].take()).contains("uninstalls Helm release apps/db"));
    assert!(text(&finding["advice"].take()).ends_with(r#"allow-delete: "HelmRelease/apps/db""#));
    let first = json!({"text": "Keep HelmRelease apps/db in Git.", "command": null});
    assert_eq!(finding["ways"].take()[0], first);
    let expected = json!({
        "effect": "uninstall", "group": "helm.toolkit.fluxcd.io", "kind": "HelmRelease",
        "namespace": "apps", "name": "db",
        "owner": "flux-system/apps", "chain": ["flux-system/flux-system", "flux-system/apps"],
        "release": null, "data": null,
        "cause": null, "refused": true, "advice": null, "allowed": false, "live": null,
        "ways": null, "harmless": null, "fails": true, "followUp": null, "removesHelmfence": false,
    });
    assert_eq!(finding, expected);
}

#[tokio::test]
async fn a_name_stays_text_in_every_format() {
    let it = Checkout::new().await;
    let name = "a|<b>\u{1b}[2J\n::error::$(id)";
    it.put("apps/db.yaml", &[release(name).build()]);
    it.commit().await;
    it.remove("apps/db.yaml");

    assert_eq!(findings(&it.preview("-o json").await)[0]["name"], name);
    assert_ends(&it.preview("").await, 1, &[r"HelmRelease apps/a|<b>\u{1b}[2J\n::error::$(id)"]);
    let markdown = it.preview("-o markdown").await.stdout;
    let is_inert = |line: &str| {
        let mut outside_code = line.split('`').step_by(2);
        !line.starts_with("::")
            && (line.starts_with("helmfence") || !outside_code.any(|it| it.contains("<b>")))
    };
    assert!(markdown.lines().all(is_inert) && !markdown.contains('\u{1b}'), "{markdown}");
}

#[tokio::test]
async fn the_actions_script_writes_the_summary_and_keeps_the_exit_code() {
    let it = Checkout::new().await;
    it.remove("apps/db.yaml");
    it.commit().await;
    let script = repository().join("scripts/preview-action");
    let files = "GITHUB_STEP_SUMMARY=../summary GITHUB_OUTPUT=../output RUNNER_TEMP=$TMPDIR";
    let run = async |inputs: &str| {
        let line = format!("{files} INPUT_PATH=cluster {inputs} '{}'", script.display());
        it.shell(&line).await
    };

    assert_ends(&run("INPUT_BASE=HEAD^1").await, 1, &["#### uninstall: HelmRelease `apps/db`"]);
    let written =
        it.shell(". ../output && cmp \"$report\" ../summary && cat ../summary").await.ok();
    assert!(written.stdout.contains("Found 1 uninstall"), "{written}");
    assert_ends(
        &run("INPUT_BASE=HEAD^1 INPUT_ALLOW='apps/web\n  apps/db\n'").await,
        0,
        &["1 allowed"],
    );
    assert_ends(&run("INPUT_BASE=nope").await, 2, &["no revision"]);
}
