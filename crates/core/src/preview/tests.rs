//! Tables of changes. A folder here is a list of objects, so no flux CLI is needed.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::resource::text;
use super::tree::{Build, Failure, Tree};
use super::*;
use crate::policy::Profile;
use crate::prelude::*;

/// Objects, each with its folder. `.` is the root's. A null keeps an empty folder in being.
type Side = Vec<(&'static str, Value)>;

fn object(kind: Kind, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "n", "name": name});
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn ks(name: &str, spec: Value) -> Value {
    let usual = json!({"path": name, "prune": true, "sourceRef": {"name": "git"}});
    object(Kind::Kustomization, name, with(usual, spec))
}

fn hr(name: &str, spec: Value) -> Value {
    object(Kind::HelmRelease, name, with(chart("postgres"), spec))
}

fn chart(name: &str) -> Value {
    json!({"chart": {"spec": {"chart": name, "sourceRef": {"kind": "HelmRepository", "name": "r"}}}})
}

fn db() -> Value {
    hr("db", json!({}))
}

fn namespace(name: &str) -> Value {
    object(Kind::Namespace, name, json!({}))
}

fn marked(object: Value, key: &str, value: &str) -> Value {
    with(
        object,
        json!({"metadata": {"annotations": {format!("kustomize.toolkit.fluxcd.io/{key}"): value}}}),
    )
}

fn protected(object: Value, value: &str) -> Value {
    with(object, json!({"metadata": {"labels": {"helmfence.dev/protect": value}}}))
}

fn build(side: &Side, definition: &Resource, policy: &Policy) -> Build {
    let path = text(&definition.body["path"]);
    let documents = Vec::from_iter(side.iter().filter(|it| it.0 == path).map(|it| &it.1));
    if documents.is_empty() && path != "." {
        return Err(Failure::NoFolder(path.into()));
    }
    let read = |it| {
        Resource::read(it, &definition.key, &definition.object.target_cluster(), policy).unwrap()
    };
    Ok(Rc::new(documents.into_iter().filter_map(read).map(|it| (it.key.clone(), it)).collect()))
}

fn tree(side: &Side, policy: &Policy) -> Tree {
    let root = Resource::read(&ks("root", json!({"path": "."})), &ObjectId::default(), "", policy);
    let (mut tree, mut pending) = (Tree::default(), vec![(root.unwrap().unwrap(), None)]);
    while let Some((definition, parent)) = pending.pop() {
        let node = Node {
            build: build(side, &definition, policy),
            recipe: Value::Null,
            definition,
            parent,
        };
        let children = node.resources().filter(|it| it.key.kind == Kind::Kustomization);
        pending.extend(children.map(|child| (child.clone(), Some(node.key().clone()))));
        tree.nodes.insert(node.key().clone(), node);
    }
    tree
}

fn report(old: &Side, new: &Side, policy: &str) -> PreviewReport {
    let policy = Policy::of(Profile::Flux)
        .labelled_only()
        .overlaid(policy, &crate::rules::rule_ids())
        .unwrap();
    let before = tree(old, &policy);
    let interim =
        before.nodes.iter().map(|(key, it)| (key.clone(), build(new, &it.definition, &policy)));
    let interim = BTreeMap::from_iter(interim);
    compare(&Rendering { old: before, new: tree(new, &policy), interim }, &policy, None)
}

#[track_caller]
fn table<const N: usize>(rows: [(&str, Side, Side, &str); N]) {
    for (name, old, new, expected) in rows {
        let findings = report(&old, &new, "{}").findings;
        let found =
            Vec::from_iter(findings.iter().map(|it| format!("{} {}", it.effect, it.key.name)));
        assert_eq!(found.join(", "), expected, "{name}: {findings:#?}");
    }
}

/// The root has `a` with this spec, which has these objects.
fn under_a<const N: usize>(spec: Value, objects: [Value; N]) -> Side {
    let objects = objects.into_iter().chain([Value::Null]).map(|it| ("a", it));
    objects.chain([(".", ks("a", spec))]).collect()
}

fn at_root<const N: usize>(objects: [Value; N]) -> Side {
    objects.map(|it| (".", it)).into()
}

#[test]
#[rustfmt::skip]
fn a_removal_goes_by_prune_the_deletion_policy_suspension_and_annotations() {
    let (usual, kept, held) = (|| json!({}), || json!({"prune": false}), || json!({"suspend": true}));
    let policy = |name: &str, prune: bool| under_a(json!({"deletionPolicy": name, "prune": prune}), [db()]);
    table([
        ("no change", under_a(usual(), [db()]), under_a(usual(), [db()]), ""),
        ("an addition", vec![], under_a(usual(), [db()]), ""),
        ("removed", under_a(usual(), [db()]), under_a(usual(), []), "uninstall db"),
        ("with no prune", under_a(kept(), [db()]), under_a(kept(), []), "unmanaged db"),
        ("prune turned off with it", under_a(usual(), [db()]), under_a(kept(), []), "race db"),
        ("prune turned on with it", under_a(kept(), [db()]), under_a(usual(), []), "race db"),
        ("under a suspension", under_a(held(), [db()]), under_a(held(), []), "unmanaged db"),
        ("suspended with it", under_a(usual(), [db()]), under_a(held(), []), "race db"),
        ("resumed with it", under_a(held(), [db()]), under_a(usual(), []), "uninstall db, unknown a"),
        ("waiting for the parent", under_a(json!({"dependsOn": [{"name": "root"}]}), [db()]), under_a(kept(), []), "unmanaged db"),
        ("annotated", at_root([marked(db(), "prune", "Disabled")]), vec![], "unmanaged db"),
        ("itself suspended", at_root([hr("db", held())]), vec![], "unmanaged db"),
        ("with its Kustomization", under_a(usual(), [db()]), vec![], "uninstall db"),
        ("which is suspended", under_a(held(), [db()]), vec![], "unmanaged db"),
        ("which does not prune", under_a(kept(), [db()]), vec![], "unmanaged db"),
        ("which orphans", policy("Orphan", true), vec![], "unmanaged db"),
        ("which orphans, but may see an empty folder first", policy("Orphan", true), vec![("a", Value::Null)], "race db"),
        ("which deletes", policy("Delete", false), vec![], "uninstall db"),
        ("which stays, and goes on pruning", vec![(".", marked(ks("a", usual()), "prune", "disabled")), ("a", db())], vec![("a", Value::Null)], "uninstall db, unmanaged a"),
        ("whose folder goes", under_a(usual(), [db()]), at_root([ks("a", usual())]), "unknown a"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_move_is_a_race_unless_something_orders_it() {
    let both = |a: Value, folder| vec![(".", ks("a", a)), (".", ks("b", json!({}))), ("a", Value::Null), ("b", Value::Null), (folder, db())];
    let (usual, after_b) = (|| json!({}), || json!({"dependsOn": [{"name": "b"}]}));
    let nested = |folder| [both(usual(), "c"), vec![(folder, ks("c", usual()))]].concat();
    let renamed = vec![(".", ks("b", json!({"path": "a"}))), ("a", db())];
    let repointed = || vec![(".", ks("a", json!({"path": "b"}))), ("b", db())];
    table([
        ("to a sibling", both(usual(), "a"), both(usual(), "b"), "race db"),
        ("that it waits for", both(after_b(), "a"), both(after_b(), "b"), ""),
        ("that it only now waits for", both(usual(), "a"), both(after_b(), "b"), "race db"),
        ("from one that does not prune", both(json!({"prune": false}), "a"), both(json!({"prune": false}), "b"), ""),
        ("one of two copies goes", [both(usual(), "a"), vec![("b", db())]].concat(), both(usual(), "b"), "race db"),
        ("its Kustomization is renamed", under_a(usual(), [db()]), renamed, "race db"),
        ("its Kustomization moves", nested("a"), nested("b"), "race db"),
        ("up into the parent that prunes the child", under_a(usual(), [db()]), at_root([db()]), ""),
        ("down into a new child", at_root([db()]), under_a(usual(), [db()]), "race db"),
        ("the folder is renamed", under_a(usual(), [db()]), repointed(), ""),
        ("the old folder stays", under_a(usual(), [db()]), [repointed(), vec![("a", Value::Null)]].concat(), "race db"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_namespace_or_a_crd_takes_its_contents() {
    let crd = || object(Kind::Crd, "clusters.postgresql.cnpg.io", json!({"group": "postgresql.cnpg.io", "names": {"kind": "Cluster"}}));
    let pg = || json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"namespace": "n", "name": "pg"}});
    let claim = |spec| object(Kind::VolumeClaim, "data", spec);
    let class = |force, name: &str| under_a(json!({"force": force}), [claim(json!({"storageClassName": name}))]);
    let far = || hr("db", json!({"targetNamespace": "far", "suspend": true}));
    table([
        ("a release that stays in Git", at_root([namespace("n"), db()]), at_root([db()]), "uninstall db, delete n"),
        ("a suspended one's workloads", at_root([namespace("far"), far()]), at_root([far()]), "uninstall db, delete far"),
        ("another namespace", at_root([namespace("m"), db()]), at_root([db()]), "delete m"),
        ("a namespace that moves", at_root([namespace("n"), db()]), [under_a(json!({}), [namespace("n")]), at_root([db()])].concat(), "race n, race db"),
        ("a CRD", at_root([crd(), pg()]), at_root([pg()]), "delete clusters.postgresql.cnpg.io, delete pg"),
        ("a claim", at_root([claim(json!({}))]), vec![], "delete data"),
        ("a claim's class under force", class(true, "a"), class(true, "b"), "delete data"),
        ("the same without force", class(false, "a"), class(false, "b"), ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_other_names_reinstall() {
    let to = |spec| at_root([hr("db", spec)]);
    let oci = |url: &str| at_root([hr("db", json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": "c"}})), object(Kind::OciRepository, "c", json!({"url": url}))]);
    let old = || at_root([db()]);
    table([
        ("values", old(), to(json!({"values": {"a": 1}})), ""),
        ("the name", old(), to(json!({"releaseName": "pg"})), "reinstall db"),
        ("the name spelt out", old(), to(json!({"releaseName": "db"})), ""),
        ("the storage", old(), to(json!({"storageNamespace": "s"})), "reinstall db"),
        ("the chart", old(), to(chart("mysql")), "reinstall db"),
        ("the chart, in place", old(), to(with(chart("mysql"), json!({"upgrade": {"chartNameChangeStrategy": "InPlaceUpdate"}}))), ""),
        ("to OCI", old(), oci("oci://r/postgres"), ""),
        ("the source's URL", oci("oci://r/postgres"), oci("oci://r/mysql"), "reinstall db"),
        ("the source's registry", oci("oci://r/postgres"), oci("oci://s/postgres"), ""),
        ("to a URL in the release", old(), to(json!({"chart": {"kind": "OCIRepository", "spec": {"url": "oci://r/postgres"}}})), ""),
        ("another chart's URL in the release", old(), to(json!({"chart": {"kind": "OCIRepository", "spec": {"url": "oci://r/mysql"}}})), "reinstall db"),
        ("not applied", old(), at_root([marked(hr("db", chart("mysql")), "ssa", "IfNotPresent")]), ""),
        ("to a variable", old(), to(json!({"releaseName": "${NAME}"})), "unknown db"),
        ("renamed to a variable", old(), at_root([hr("${NAME}", json!({}))]), "unknown db"),
    ]);
}

#[test]
#[rustfmt::skip]
fn refused_is_the_rules_answer_and_null_where_that_depends_on_the_chart() {
    let safe = || protected(db(), "true");
    let pg = |label| at_root([protected(hr("db", json!({"releaseName": "pg"})), label)]);
    let remote = || json!({"kubeConfig": {"secretRef": {"name": "far"}}});
    for (name, policy, old, new, expected) in [
        ("plain", "{}", at_root([db()]), vec![], Some(false)),
        ("labelled", "{}", at_root([safe()]), vec![], Some(true)),
        ("observed", "mode: observe", at_root([safe()]), vec![], Some(false)),
        ("by policy", "protect: all", at_root([db()]), vec![], Some(true)),
        ("perhaps stateful", "protect: stateful", at_root([db()]), vec![], None),
        ("its Kustomization is labelled", "{}", vec![(".", protected(ks("a", json!({})), "true")), ("a", db())], vec![], Some(true)),
        ("a neighbour holds the namespace", "{}", at_root([namespace("n"), db(), protected(hr("z", json!({})), "true")]), at_root([db()]), Some(true)),
        ("its claimant is labelled", "{}", at_root([db()]), at_root([protected(hr("pg", json!({"releaseName": "db"})), "true")]), Some(true)),
        ("reinstalled", "{}", at_root([safe()]), pg("true"), Some(true)),
        ("reinstalled and lifted", "{}", at_root([safe()]), pg("false"), Some(false)),
        ("on another cluster", "{}", under_a(remote(), [safe()]), under_a(remote(), []), None),
    ] {
        let findings = report(&old, &new, policy).findings;
        assert_eq!(findings.iter().find(|it| it.key.name == "db").unwrap().refused, expected, "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn a_cause_names_what_takes_the_releases_place() {
    for (new, expected) in [
        (hr("pg", json!({})), "looks renamed to HelmRelease n/pg"),
        (with(db(), json!({"metadata": {"namespace": "m"}})), "looks renamed to HelmRelease m/db"),
        (hr("pg", json!({"releaseName": "db"})), "HelmRelease n/pg claims the same Helm release"),
        (hr("web", chart("nginx")), "uninstalls Helm release n/db."),
    ] {
        let finding = report(&at_root([db()]), &at_root([new]), "{}").findings.remove(0);
        let last_sentence = finding.cause.rsplit(". ").next().unwrap();
        assert!(last_sentence.contains(expected), "{finding:?}");
    }
    let with_its_parent = vec![(".", ks("b", json!({}))), ("b", hr("pg", json!({})))];
    let finding = report(&under_a(json!({}), [db()]), &with_its_parent, "{}").findings.remove(0);
    assert!(finding.cause.contains("looks renamed to HelmRelease n/pg"), "{finding:?}");
    let notes = report(&at_root([db()]), &at_root([db(), hr("pg", json!({"releaseName": "db"}))]), "{}").notes;
    assert!(notes[0].contains("claims the Helm release of HelmRelease n/db"), "{notes:?}");
}
