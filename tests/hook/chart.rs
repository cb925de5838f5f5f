//! What the templates render, and what they refuse to.

use std::fs;

use helmfence_harness::{render_chart, repository};
use serde_json::{Value, json};

pub const COPY: &str = "manifests/hook/helmfence-hook.yaml";

async fn jobs(values: Value) -> Result<Vec<Value>, String> {
    let mut documents = render_chart(&values, &[]).await?;
    documents.retain(|document| document["kind"] == "Job");
    Ok(documents)
}

async fn hook_job(mut hook: Value) -> Result<Value, String> {
    json_patch::merge(&mut hook, &json!({"enabled": true, "fence": "a/b"}));
    Ok(jobs(json!({"hook": hook, "removalHook": {"enabled": false}})).await?.remove(0))
}

fn arguments(job: &Value) -> String {
    let arguments = job["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    Vec::from_iter(arguments.iter().filter_map(Value::as_str)).join(" ")
}

#[tokio::test]
async fn times_that_do_not_fit_fail_the_rendering() {
    for (hook, reason) in [
        (json!({"deadlineSeconds": 300}), "must be under 300"),
        (json!({"retryWindowSeconds": 181}), "at least 60 before"),
        (json!({"podWaitSeconds": 30}), "must be over hook.gracePeriodSeconds"),
        (json!({"podWaitSeconds": 180}), "must be under hook.retryWindowSeconds"),
        (json!({"gracePeriodSeconds": 165}), "must be under hook.retryWindowSeconds"),
        (json!({"deployment": "plunger"}), "deployment"),
    ] {
        let error = hook_job(hook.clone()).await.unwrap_err();
        assert!(error.contains(reason), "{hook}: {error}");
    }
    assert!(jobs(json!({"hook": {"enabled": true}})).await.unwrap_err().contains("fence"));
}

#[tokio::test]
async fn times_at_the_limits_render() {
    for (hook, expected) in [
        (json!({"gracePeriodSeconds": 140}), "--deadline=240s --retry-window=180s --pod-wait=155s"),
        (json!({"gracePeriodSeconds": 0}), "--pod-wait=15s"),
        (json!({"deadlineSeconds": 299, "retryWindowSeconds": 239}), "--retry-window=239s"),
    ] {
        let job = hook_job(hook).await.unwrap();
        assert!(arguments(&job).contains(expected), "{}", arguments(&job));
        assert!(job["spec"]["activeDeadlineSeconds"].as_u64().unwrap() < 300);
    }
}

#[tokio::test]
async fn the_removal_hook_runs_last_and_only_where_the_server_is_in_the_cluster() {
    let both = jobs(json!({"hook": {"enabled": true, "fence": "a/b"}})).await.unwrap();
    let weights = both.iter().map(|job| &job["metadata"]["annotations"]["helm.sh/hook-weight"]);
    assert_eq!(Vec::from_iter(weights), ["0", "10"]);
    let removal = "release --fence=helmfence.dev/uninstall-fence \
                   --deployment=helmfence-system/helmfence --retain-volumes --before-removal --deadline";
    assert!(arguments(&both[1]).starts_with(removal), "{}", arguments(&both[1]));

    let outside = json!({"webhook": {"url": "https://127.0.0.1:9443", "caBundle": "Zm9v"}});
    for values in [outside, json!({"removalHook": {"enabled": false}})] {
        assert!(jobs(values).await.unwrap().is_empty());
    }
}

#[test]
fn the_file_that_other_charts_copy_is_in_step_with_the_template() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let template = read("manifests/helmfence/templates/_hook.tpl");
    let (_, body) = template.split_once("{{- define \"helmfence.hook.objects\" }}\n").unwrap();
    assert!(read(COPY).ends_with(&format!("\n}}}}\n{body}{{{{- end }}}}\n")), "update {COPY}");
}
