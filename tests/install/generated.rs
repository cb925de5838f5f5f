//! The files that `make generate` writes.

use std::process::Command;

use clap_markdown::MarkdownOptions;
use helmfence_harness::{Process, repository, tool};

use crate::{NAMESPACE, read};

const HEAD: &str = "\
# The chart with its default values and no hooks. `make generate` writes this file.
apiVersion: v1
kind: Namespace
metadata:
  name: helmfence-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
";

fn assert_current(path: &str, wanted: &str) {
    if std::env::var_os("HELMFENCE_REWRITE").is_some() {
        std::fs::write(repository().join(path), wanted).unwrap();
    }
    assert!(read(path) == wanted, "{path} is out of date: run `make generate`");
}

#[test]
fn the_command_line_reference_is_current() {
    let options = MarkdownOptions::new().title("Command line".into()).show_footer(false);
    let reference =
        clap_markdown::help_markdown_command_custom(&helmfence::internals::command(), &options);
    let text = format!("<!-- `make generate` writes this file. -->\n\n{}\n", reference.trim_end());
    assert_current("docs/cli.md", &text);
}

#[tokio::test]
async fn the_plain_manifest_is_current() {
    let mut helm = Command::new(tool("helm"));
    helm.current_dir(repository());
    helm.args(["template", "helmfence", "manifests/helmfence", "-n", NAMESPACE, "--no-hooks"]);
    let rendered = Process::run(&helm, None).await.ok().stdout;
    let lines = rendered.lines().map(str::trim_end).filter(|line| {
        !line.is_empty() && !line.starts_with("# Source:") && !line.ends_with("managed-by: Helm")
    });
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    assert_current("manifests/install.yaml", &format!("{HEAD}{text}"));
}
