//! Rendering helmfence's Helm chart.

use serde_json::Value;

use crate::actor::isolated;
use crate::{Process, Scratch, repository, tool};

/// The namespace that the chart is rendered for.
pub(crate) const NAMESPACE: &str = "helmfence-system";

/// The chart's documents for these values, or Helm's error. `args` go to `helm template`.
pub async fn render_chart(values: &Value, args: &[&str]) -> Result<Vec<Value>, String> {
    let scratch = Scratch::create();
    let mut helm = isolated(tool("helm"), scratch.path());
    helm.current_dir(repository())
        .args(["template", "helmfence", "manifests/helmfence", "-n", NAMESPACE, "-f"])
        .arg(scratch.write("values.json", values.to_string()))
        .args(args);
    let run = Process::run(&helm, None).await;
    if run.code == 0 { Ok(yaml_documents(&run.stdout)) } else { Err(run.stderr) }
}

/// The documents of a YAML stream, without the empty ones.
pub fn yaml_documents(yaml: &str) -> Vec<Value> {
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple(yaml)
        .unwrap_or_else(|error| panic!("invalid YAML: {error}"));
    documents.retain(|document| !document.is_null());
    documents
}

/// These values with `policy.protect=labelled`, unless they set it: for tests of what protection would refuse first.
pub fn labelled_only(mut values: Value) -> Value {
    if values["policy"]["protect"].is_null() {
        values["policy"]["protect"] = "labelled".into();
    }
    values
}
