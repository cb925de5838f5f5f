//! Runs the flux CLI or the helm CLI.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(300);

/// What it printed, or else its complaint, which may quote Secrets and values.
pub async fn run(command: &mut Command, input: &str) -> Result<Result<String, String>> {
    let name = command.as_std().get_program().display().to_string();
    command.env("GIT_TERMINAL_PROMPT", "0").kill_on_drop(true);
    // Both are Go programs, which otherwise spend a quarter of such a short run on collecting garbage.
    command.env("GOGC", "400");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = async {
        let mut child = command.spawn()?;
        let stdin = child.stdin.take();
        // One that fails early does not read it all.
        let feed = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        tokio::join!(feed, child.wait_with_output()).1
    };
    let output = tokio::time::timeout(TIMEOUT, output).await;
    let output =
        output.map_err(|_| bad_input(format!("the {name} CLI did not finish in {TIMEOUT:?}")))?;
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound if name == "helm" => bad_input("the helm CLI is not on PATH; install it, or pass --no-charts to leave charts unchecked"),
        ErrorKind::NotFound => bad_input(format!("the {name} CLI is not on PATH; preview renders with it")),
        _ => bad_input(format!("cannot run the {name} CLI: {error}")),
    })?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
}

/// One at a time, so that the reader's limits count for each object and not for a whole cluster.
pub fn documents(output: &str) -> Result<Vec<Value>, String> {
    let read = |text| helmfence_core::yaml::parse_as_helm_does(text).transpose();
    let documents = output.split_inclusive("\n---\n").filter_map(read);
    documents
        .collect::<Result<_, _>>()
        .map_err(|_| "it renders an object that is past the limits on YAML".into())
}
