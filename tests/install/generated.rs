//! The files that `make generate` writes.

use std::process::Command;

use clap_markdown::MarkdownOptions;
use helmfence_core::rules::{repair_ids, rule_ids};
use helmfence_harness::{Process, repository, tool};

use crate::install::{NAMESPACE, read};

const HEAD: &str = "\
# The chart with its default values and no hooks. `make generate` writes this file.
apiVersion: v1
kind: Namespace
metadata:
  name: helmfence-system
  labels:
    kustomize.toolkit.fluxcd.io/prune: disabled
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
    let reference = clap_markdown::help_markdown_command_custom(&helmfence::command(), &options);
    let text = format!("<!-- `make generate` writes this file. -->\n\n{}\n", reference.trim_end());
    assert_current("docs/cli.md", &text);
}

/// The rules' CEL as named templates, and a table of the rules that have any.
fn cel_rules() -> String {
    let mut text =
        String::from("{{/* `make generate` writes this file from crates/core/src/rules/. */}}\n");
    let mut table = String::new();
    for rule in helmfence_core::rules::RULES {
        let Some(cel) = rule.cel else { continue };
        let (id, severity) = (rule.id, rule.severity);
        text += &format!("\n{{{{- define \"helmfence.cel.rule.{id}\" -}}}}\n{cel}{{{{- end }}}}\n");
        let kinds = Vec::from_iter(rule.kinds.iter().map(|kind| kind.name())).join(", ");
        table += &format!("  - {{id: {id}, kinds: [{kinds}], severity: {severity:?}}}\n");
    }
    text + "\n{{- define \"helmfence.cel.rules\" -}}\nrules:\n" + &table + "{{- end }}\n"
}

#[tokio::test]
async fn the_charts_rules_and_the_plain_manifest_are_current() {
    assert_current("manifests/helmfence/templates/_cel-rules.tpl", &cel_rules());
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

#[test]
fn every_rule_and_repair_has_its_row_in_the_manual() {
    let manual = ["docs/rules.md", "docs/suspensions.md"].map(read).concat();
    for id in [rule_ids(), repair_ids()].concat() {
        assert!(manual.contains(&format!("\n| `{id}` |")), "the manual lacks {id}");
    }
}
