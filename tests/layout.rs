//! Holds the source and the manual to what docs/architecture.md says.

use std::fs;
use std::path::Path;

use helmfence::internals::{repair_ids, rule_ids};
use helmfence_harness::repository;

/// From the top down.
const LAYERS: [&[&str]; 8] = [
    &["cli"],
    &[
        "webhook",
        "keeper",
        "volume_controller",
        "hook",
        "ordering::run",
        "diagnose::gather",
        "preview::render",
        "preview::live",
    ],
    &["actions", "http", "tls::managed"],
    &["cluster"],
    &[
        "rules",
        "audit",
        "volumes",
        "ordering::plan",
        "diagnose::conclude",
        "diagnose::doctor",
        "preview::compare",
    ],
    &["forecast"],
    &["object", "kinds", "policy"],
    &["chart", "metrics", "name", "tls::certificate", "tls::pair", "text", "yaml"],
];

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap_or_default(),
    }
}

#[test]
fn imports_point_down() {
    for (depth, layer) in LAYERS.iter().enumerate() {
        for module in *layer {
            let source = source(&repository().join("src").join(module.replace("::", "/")));
            assert!(!source.is_empty(), "there is no module {module}");
            for above in LAYERS[..depth].concat() {
                let imports = |end| source.contains(&format!("crate::{above}{end}"));
                assert!(!imports("::") && !imports(";"), "{module} imports {above}");
            }
        }
    }
}

#[test]
fn only_the_command_line_knows_clap() {
    for module in LAYERS[1..].concat() {
        let source = source(&repository().join("src").join(module.replace("::", "/")));
        assert!(!source.contains("clap::"), "{module} uses clap");
    }
}

#[test]
fn every_module_has_a_layer() {
    for entry in fs::read_dir(repository().join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let stands_above_all = ["main", "lib", "internals", "model"].contains(&module);
        let has_layer = LAYERS.concat().iter().any(|it| it.split("::").next() == Some(module));
        assert!(stands_above_all || has_layer, "{module} has no layer");
    }
}

#[test]
fn every_rule_and_repair_has_its_row_in_the_manual() {
    let manual = fs::read_to_string(repository().join("docs/rules.md")).unwrap();
    for id in [rule_ids(), repair_ids()].concat() {
        assert!(manual.contains(&format!("\n| `{id}` |")), "docs/rules.md lacks {id}");
    }
}
