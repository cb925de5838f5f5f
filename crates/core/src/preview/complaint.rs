//! Says why a build or a chart failed. kustomize and Helm quote patches, objects and values, so none
//! of their words are passed on: only which known complaint they made, about which file and line.

use std::path::Path;

/// The first whose phrase occurs counts, because kustomize reports each thing that it tried.
const CAUSES: &[(&str, &str)] = &[
    ("PatchTransformer", "a patch is not valid"),
    ("MalformedYAMLError", "a file is not valid YAML"),
    ("yaml: line", "a file is not valid YAML"),
    ("already defined", "a file has the same key twice"),
    ("already registered id", "two files define the same object"),
    ("ID conflict", "two files define the same object"),
    ("cycle detected", "a kustomization.yaml includes itself"),
    ("git fetch", "a remote base could not be fetched"),
    ("fetch --depth", "a remote base could not be fetched"),
    ("'http", "a remote file could not be fetched"),
    ("missing metadata.name", "an object has no name"),
    ("missing Resource metadata", "a YAML file is no Kubernetes object"),
    ("missing kind", "a YAML file is no Kubernetes object"),
    ("no such file or directory", "a file or folder that it lists is missing"),
    (
        "unable to find one of 'kustomization.yaml'",
        "a folder that it lists has no kustomization.yaml",
    ),
    ("no matches for Id", "a patch is for an object that is not there"),
    ("operation does not apply", "a JSON patch does not apply"),
    ("missing value", "a JSON patch does not apply"),
    ("var name is invalid", "a variable's name is not valid"),
    ("variable not set", "a variable is not set, which fails a build from Flux 2.10 on"),
    ("var substitution failed", "a variable cannot be substituted"),
    ("illegal base64", "a Secret's data is not base64"),
    ("failed to unmarshall kustomization file", "a field of its spec has the wrong type"),
    ("unknown field", "a kustomization.yaml has an unknown field"),
    ("cannot unmarshal", "a field of a kustomization.yaml has the wrong type"),
    ("is empty", "a kustomization.yaml is empty"),
    ("yaml: ", "a file is not valid YAML"),
    ("unknown flag", "this flux CLI is too old"),
];

/// `root` is the folder of the source's files.
pub fn explain(stderr: &str, root: &Path) -> String {
    // A quoted configuration comes between backticks.
    let message = String::from_iter(stderr.split('`').step_by(2));
    let cause = CAUSES.iter().find(|(phrase, _)| message.contains(phrase));
    let cause =
        cause.map_or("`flux build kustomization` fails, and says why if you run it", |it| it.1);
    let until = |text: &str, ends: fn(char) -> bool| text.split(ends).next().map(str::to_owned);
    let file = message.rsplit_once(&format!("{}/", root.display()));
    let file = file.and_then(|(_, rest)| until(rest, |c| c.is_control() || ":'\"".contains(c)));
    let line = message
        .split_once("yaml: line ")
        .and_then(|(_, rest)| until(rest, |c| !c.is_ascii_digit()));
    let place = Vec::from_iter(file.into_iter().chain(line.map(|line| format!("line {line}"))));
    if place.is_empty() { cause.to_owned() } else { format!("{cause} ({})", place.join(", ")) }
}

const HELM_CAUSES: &[(&str, &str)] = &[
    ("execution error at", "a template refuses its values"),
    ("YAML parse error", "a template gives no valid YAML"),
    ("parse error at", "a template is not valid"),
    ("nil pointer evaluating", "a template needs a value that is not set"),
    ("executing \"", "a template fails"),
    (
        "chart requires kubeVersion",
        "it needs another version of Kubernetes, which --kube-version sets",
    ),
    ("missing in charts/ directory", "a dependency is missing"),
    ("Chart.yaml file is missing", "it has no Chart.yaml"),
    ("validation: chart.", "its Chart.yaml is not valid"),
    ("unknown flag", "this helm CLI is too old"),
    (
        "nauthorized",
        "the repository wants credentials, from `helm registry login` or `helm repo add`",
    ),
    (
        "credential",
        "the repository wants credentials, from `helm registry login` or `helm repo add`",
    ),
    ("denied", "the repository denies access"),
    ("Forbidden", "the repository denies access"),
    ("x509", "the repository's certificate is not trusted"),
    ("dial tcp", "the repository cannot be reached"),
    ("not a valid chart repository", "the repository cannot be read"),
    ("improper constraint", "helm takes only a version for a tag"),
    ("not found", "the repository has no such chart or version"),
    ("no chart version found", "the repository has no such chart or version"),
    ("could not locate a version", "the repository has no such chart or version"),
];

/// Whether a template has failed, as one does when it lacks a value.
pub fn is_about_a_template(stderr: &str) -> bool {
    ["execution error at", "executing \"", "nil pointer evaluating", "YAML parse error"]
        .iter()
        .any(|phrase| stderr.contains(phrase))
}

/// Only a template that `has_file` confirms is named: the message may repeat a value that looks like one.
pub fn explain_helm(stderr: &str, has_file: impl Fn(&str) -> bool) -> String {
    let cause = HELM_CAUSES.iter().find(|(phrase, _)| stderr.contains(phrase));
    let cause = cause.map_or("helm fails, and says why if you run it", |it| it.1);
    let place = stderr.split([' ', '(', ')', '"', '\n']).find_map(|word| {
        let mut parts = word.split_once('/')?.1.split(':');
        let file = parts.next().filter(|it| it.contains("templates/") && has_file(it))?;
        let line = parts.next().and_then(|it| it.parse::<u32>().ok());
        Some(line.map_or(format!(" ({file})"), |line| format!(" ({file}, line {line})")))
    });
    cause.to_owned() + &place.unwrap_or_default()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn nothing_that_helm_quotes_is_passed_on() {
    for (stderr, expected) in [
        ("Error: execution error at (app/templates/all.yaml:1:25): hunter2", "a template refuses its values (templates/all.yaml, line 1)"),
        ("Error: execution error at (x): a/templates/hunter2", "a template refuses its values"),
        ("Error: Get \"https://me:hunter2@h/index.yaml\": dial tcp: refused", "the repository cannot be reached"),
    ] {
        assert_eq!(explain_helm(stderr, |it| it == "templates/all.yaml"), expected);
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn nothing_that_kustomize_quotes_is_passed_on() {
    for (stderr, expected) in [
        ("✗ failed to decode Kubernetes YAML from /r/a/s.yaml: MalformedYAMLError: yaml: line 3: found hunter2", "a file is not valid YAML (a/s.yaml, line 3)"),
        ("✗ failed to generate kustomization.yaml: lstat /r/a/my app.yaml: no such file or directory <nil>", "a file or folder that it lists is missing (a/my app.yaml)"),
        ("✗ trouble configuring builtin PatchTransformer with config: `\npatch: /r/hunter2\n`: unable to parse", "a patch is not valid"),
        ("✗ something new: hunter2", "`flux build kustomization` fails, and says why if you run it"),
    ] {
        assert_eq!(explain(stderr, Path::new("/r")), expected);
    }
}
