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
            inputs: None,
            definition,
            parent,
        };
        let is_child = |it: &&Resource| it.key.kind == Kind::Kustomization && it.key != *node.key();
        let children = node.resources().filter(is_child);
        pending.extend(children.map(|child| (child.clone(), Some(node.key().clone()))));
        tree.nodes.insert(node.key().clone(), node);
    }
    tree
}

fn report(old: &Side, new: &Side, policy: &str) -> PreviewReport {
    let policy = Policy::of(Profile::Flux).overlaid(policy, &crate::rules::rule_ids()).unwrap();
    let before = tree(old, &policy);
    let interim =
        before.nodes.iter().map(|(key, it)| (key.clone(), build(new, &it.definition, &policy)));
    let (interim, mut charts) = (BTreeMap::from_iter(interim), Charts::default());
    let rendering = Rendering { old: before, new: tree(new, &policy), interim };
    loop {
        let Comparison { report, missing } =
            compare(&rendering, &charts, &policy, &Options::default());
        let missing = missing.into_iter().filter_map(|install| {
            let documents = install.values.as_ref().ok()?.merged["objects"].as_array()?.clone();
            let contents = install.read(documents, &policy).unwrap();
            Some((install, Ok(contents)))
        });
        match Vec::from_iter(missing) {
            rendered if rendered.is_empty() => return report,
            rendered => charts.rendered.extend(rendered),
        }
    }
}

/// A release whose chart is taken to render these objects. No other chart is rendered.
fn installing<const N: usize>(name: &str, objects: [Value; N]) -> Value {
    hr(name, json!({"values": {"objects": Vec::from(objects)}}))
}

fn claim(name: &str, size: &str) -> Value {
    object(Kind::VolumeClaim, name, json!({"resources": {"requests": {"storage": size}}}))
}

fn set(name: &str, spec: Value) -> Value {
    let usual = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    object(Kind::of("apps", "StatefulSet"), name, with(usual, spec))
}

fn database(spec: Value) -> Value {
    object(Kind::of("postgresql.cnpg.io", "Cluster"), "pg", spec)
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
        ("skipped, which the live object does not say", at_root([marked(db(), "reconcile", "disabled")]), vec![], "uninstall db"),
        ("ignored, likewise", at_root([marked(db(), "ssa", "ignore")]), vec![], "uninstall db"),
        ("annotated, perhaps too late", at_root([marked(marked(db(), "ssa", "IfNotPresent"), "prune", "disabled")]), vec![], "unknown db"),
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
    let pg = || database(json!({}));
    let far = || hr("db", json!({"targetNamespace": "far", "suspend": true}));
    table([
        ("a release that stays in Git", at_root([namespace("n"), db()]), at_root([db()]), "uninstall db, delete n"),
        ("a suspended one's workloads", at_root([namespace("far"), far()]), at_root([far()]), "uninstall db, delete far"),
        ("another namespace", at_root([namespace("m"), db()]), at_root([db()]), "delete m"),
        ("a namespace that moves", at_root([namespace("n"), db()]), [under_a(json!({}), [namespace("n")]), at_root([db()])].concat(), "race n, race db"),
        ("a CRD", at_root([crd(), pg()]), at_root([pg()]), "delete clusters.postgresql.cnpg.io, delete pg"),
        ("a claim", at_root([claim("data", "1Gi")]), vec![], "delete data"),
        ("a labelled object of any kind", at_root([protected(object(Kind::of("", "Service"), "lb", json!({})), "true")]), vec![], "delete lb"),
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
        ("only labels protect", "protect: labelled", at_root([db()]), vec![], Some(false)),
        ("stateless", "{}", at_root([installing("db", [])]), vec![], Some(false)),
        ("labelled", "{}", at_root([safe()]), vec![], Some(true)),
        ("observed", "mode: observe", at_root([safe()]), vec![], Some(false)),
        ("by policy", "protect: all", at_root([db()]), vec![], Some(true)),
        ("perhaps stateful", "{}", at_root([db()]), vec![], None),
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

#[test]
#[rustfmt::skip]
fn under_force_an_update_that_is_rejected_is_a_delete() {
    let (forced, plain) = (|it| under_a(json!({"force": true}), [it]), |it| under_a(json!({}), [it]));
    let class = |name: &str| with(claim("data", "1Gi"), json!({"spec": {"storageClassName": name}}));
    let every = |interval: &str| hr("db", json!({"interval": interval}));
    table([
        ("a claim's class", forced(class("a")), forced(class("b")), "delete data"),
        ("the same without force", plain(class("a")), plain(class("b")), ""),
        ("a claim shrinks", forced(claim("data", "10Gi")), forced(claim("data", "5Gi")), "delete data"),
        ("a claim grows", forced(claim("data", "900Mi")), forced(claim("data", "1Gi")), ""),
        ("the annotation goes with it", plain(marked(class("a"), "force", "enabled")), plain(class("b")), "delete data"),
        ("the field goes with it", forced(class("a")), plain(class("b")), "race data"),
        ("claim templates", forced(set("s", json!({}))), forced(set("s", json!({"volumeClaimTemplates": []}))), "delete s"),
        ("a database's spec", forced(database(json!({"instances": 1}))), forced(database(json!({"instances": -1}))), "unknown pg"),
        ("a release's interval", forced(every("1h")), forced(every("1d")), "uninstall db"),
        ("a valid interval", forced(every("1h")), forced(every("24h")), ""),
        ("a release's values", forced(db()), forced(hr("db", json!({"values": {"a": 1}}))), ""),
        ("a release's other fields", forced(db()), forced(hr("db", json!({"driftDetection": {"mode": "on"}}))), "unknown db"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_upgrade_loses_what_its_chart_no_longer_has() {
    let of = |it| at_root([installing("db", [it])]);
    let (none, data) = (|| at_root([installing("db", [])]), || claim("data", "1Gi"));
    let kept = |value: &str| with(data(), json!({"metadata": {"annotations": {"helm.sh/resource-policy": value}}}));
    let deleting = |when: &str, replicas: u8| set("s", json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {when: "Delete"}}));
    let (usual, child) = (|| set("s", json!({})), |it| installing("child", [it]));
    table([
        ("a claim grows", of(data()), of(claim("data", "2Gi")), ""),
        ("a claim is renamed", of(data()), of(claim("new", "1Gi")), "delete data"),
        ("a kept claim is dropped", of(kept("keep")), none(), ""),
        ("a kept claim is renamed", of(kept("keep")), of(claim("new", "1Gi")), "detach data"),
        ("another policy than keep", of(kept("delete")), none(), "delete data"),
        ("a claim moves to Git", of(data()), at_root([installing("db", []), data()]), "delete data"),
        ("a database", of(database(json!({}))), none(), "delete pg"),
        ("a namespace", of(namespace("m")), none(), "delete m"),
        ("a labelled Secret", of(protected(object(Kind::of("", "Secret"), "key", json!({})), "true")), none(), "delete key"),
        ("a StatefulSet is renamed", of(usual()), of(set("t", json!({}))), "detach s"),
        ("one with no claims", of(set("s", json!({"volumeClaimTemplates": []}))), none(), ""),
        ("one that deletes its claims", of(deleting("whenDeleted", 2)), none(), "delete s"),
        ("a claim template is dropped", of(usual()), of(set("s", json!({"volumeClaimTemplates": []}))), "detach s"),
        ("scaled down", of(usual()), of(set("s", json!({"replicas": 1}))), ""),
        ("under whenScaled: Delete", of(usual()), of(deleting("whenScaled", 1)), "delete s"),
        ("the same in Git", at_root([usual()]), at_root([deleting("whenScaled", 1)]), "delete s"),
        ("a child release", of(child(data())), none(), "uninstall child"),
        ("a child's claim", of(child(data())), of(child(claim("new", "1Gi"))), "delete data"),
        ("a child's name", of(child(data())), of(with(child(data()), json!({"spec": {"releaseName": "x"}}))), "reinstall child"),
    ]);
}

#[test]
#[rustfmt::skip]
fn data_is_named_and_comes_first() {
    let scaled = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let old = at_root([
        installing("a", []), hr("b", json!({})),
        installing("c", [set("s", scaled), installing("child", [claim("data", "1Gi")])]),
    ]);
    let findings = json!(report(&old, &vec![], "protect: stateful").findings);
    let found = Vec::from_iter(findings.as_array().unwrap().iter().map(|it| json!([it["name"], it["data"], it["refused"]])));
    let claims = ["data", "data-s-0", "data-s-1"].map(|it| format!("PersistentVolumeClaim/n/{it}"));
    assert_eq!(found, [json!(["c", claims, true]), json!(["b", null, null]), json!(["a", [], false])]);
}

#[test]
#[rustfmt::skip]
fn allow_delete_in_the_same_change_accepts_a_finding_and_lifts_the_refusal() {
    let old = || under_a(json!({}), [installing("db", [database(json!({}))])]);
    let allowing = |entry: &str, mut side: Side| {
        side.last_mut().unwrap().1["metadata"]["annotations"] = json!({"helmfence.dev/allow-delete": entry});
        side
    };
    let (removed, upgraded) = (|| under_a(json!({}), []), || under_a(json!({}), [installing("db", [])]));
    for (new, is_allowed) in [
        (removed(), false), (allowing("HelmRelease/n/db", removed()), true), (allowing("n/other", removed()), false),
        (upgraded(), false), (allowing("Cluster/n/*", upgraded()), true), (allowing("n/db", upgraded()), true),
    ] {
        let finding = report(&old(), &new, "protect: stateful").findings.remove(0);
        assert_eq!((finding.allowed, finding.refused), (is_allowed, Some(!is_allowed)), "{finding:?}");
    }
}

#[test]
#[rustfmt::skip]
fn advice_carries_the_data_over_and_never_leads_to_a_loss() {
    let other = |it| with(installing("db", [it]), json!({"spec": chart("mysql")}));
    for (new, expected) in [
        (installing("pg", [claim("pg", "1Gi")]), "`helmfence move db --into pg -n n`"),
        (installing("db", [claim("db-data", "1Gi")]), "`helmfence restore db -n n`"),
        (other(claim("db", "1Gi")), "InPlaceUpdate`, which needs Flux 2.9. The new chart has the same"),
        (other(claim("new", "1Gi")), "Even an upgrade in place loses PersistentVolumeClaim n/db"),
    ] {
        let finding = report(&at_root([installing("db", [claim("db", "1Gi")])]), &at_root([new]), "{}").findings.remove(0);
        assert!(finding.advice.contains(expected), "{finding:?}");
    }
}

#[test]
#[rustfmt::skip]
fn advice_pairs_claims_only_where_it_cannot_swap_them() {
    let of = |names: &[&str]| {
        let templates = Vec::from_iter(names.iter().map(|it| json!({"metadata": {"name": it}})));
        at_root([set("s", json!({"volumeClaimTemplates": templates}))])
    };
    for (old, new, expected) in [
        (of(&["a"]), of(&["b"]), "move n/a-s-0 --into n/b-s-0 && helmfence volume move n/a-s-1 --into n/b-s-1`"),
        (of(&["data", "log"]), of(&["wal", "base"]), "each of n/data-s-0, n/data-s-1, n/log-s-0, n/log-s-1 to the one of n/wal-s-0"),
        (of(&["data", "log"]), of(&["data"]), "Keep the names of its claim templates. If the loss"),
    ] {
        let finding = report(&old, &new, "{}").findings.remove(0);
        assert!(finding.advice.contains(expected), "{finding:?}");
    }
}

/// Its container `app` mounts the volume `data`.
fn mounting(mut workload: Value, mounts: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"] =
        json!([{"name": "app", "volumeMounts": mounts}]);
    workload
}

fn deployment(name: &str, volume: Value, mounts: Value) -> Value {
    let volumes = json!([with(volume, json!({"name": "data"}))]);
    let spec = json!({"template": {"spec": {"volumes": volumes}}});
    mounting(object(Kind::of("apps", "Deployment"), name, spec), mounts)
}

fn of_claim(name: &str) -> Value {
    json!({"persistentVolumeClaim": {"claimName": name}})
}

fn at(path: &str, sub_path: &str) -> Value {
    json!([{"name": "data", "mountPath": path, "subPath": sub_path}])
}

#[test]
#[rustfmt::skip]
fn kubernetes_defaults_count_and_so_do_the_numbers_of_a_stateful_set() {
    let of = |spec| at_root([installing("db", [set("s", spec)])]);
    let deleting = |replicas: Value| json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    let from = |start: u8| json!({"ordinals": {"start": start}});
    let forced = |it| under_a(json!({"force": true}), [it]);
    table([
        ("replicas is removed", of(deleting(3.into())), of(deleting(Value::Null)), "delete s"),
        ("the same in Git", at_root([set("s", deleting(3.into()))]), at_root([set("s", deleting(Value::Null))]), "delete s"),
        ("it was one", of(deleting(1.into())), of(deleting(Value::Null)), ""),
        ("it was never set", of(deleting(Value::Null)), of(with(deleting(Value::Null), json!({"minReadySeconds": 1}))), ""),
        ("it becomes a variable", at_root([set("s", deleting(3.into()))]), at_root([set("s", deleting("${N}".into()))]), "unknown s"),
        ("the first ordinal", of(json!({})), of(from(1)), "detach s"),
        ("the first ordinal, spelt out", of(json!({})), of(from(0)), ""),
        ("the first ordinal under whenScaled: Delete", of(deleting(2.into())), of(with(deleting(2.into()), from(1))), "delete s"),
        ("more replicas below the first", of(from(1)), of(json!({"replicas": 3})), ""),
        ("a default is spelt out under force", forced(claim("data", "1Gi")), forced(with(claim("data", "1Gi"), json!({"spec": {"volumeMode": "Filesystem"}}))), ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn pods_that_no_longer_see_their_files_are_detached() {
    let app = |path, sub_path| at_root([deployment("app", of_claim("data"), at(path, sub_path))]);
    let on = |volume| at_root([deployment("app", volume, at("/data", ""))]);
    let in_set = |sub_path| at_root([installing("db", [mounting(set("s", json!({"replicas": 1})), at("/data", sub_path))])]);
    let chart = |name: &str, claim_name: &str, sub_path| at_root([installing("db", [claim(claim_name, "1Gi"), deployment(name, of_claim(claim_name), at("/data", sub_path))])]);
    table([
        ("a subPath is added", app("/data", ""), app("/data", "pg"), "detach app"),
        ("it is removed", app("/data", "pg"), app("/data", ""), "detach app"),
        ("it is spelt otherwise", app("/data", "pg"), app("/data", "./pg/"), ""),
        ("in a StatefulSet's template", in_set(""), in_set("pg"), "detach s"),
        ("only the path changes", app("/data", "pg"), app("/var/lib", "pg"), ""),
        ("both change", app("/data", "pg"), app("/var/lib", "db"), "detach app"),
        ("both change, to the same files", app("/data", ""), app("/data/pg", "pg"), ""),
        ("and back", app("/data/pg", "pg"), app("/data", ""), ""),
        ("another claim", on(of_claim("data")), on(of_claim("new")), "detach app"),
        ("an emptyDir", on(of_claim("data")), on(json!({"emptyDir": {}})), "detach app"),
        ("from an emptyDir", on(json!({"emptyDir": {}})), on(of_claim("data")), ""),
        ("the mount is dropped", on(of_claim("data")), at_root([deployment("app", json!({}), json!([]))]), ""),
        ("the claim is renamed too", chart("app", "data", ""), chart("app", "new", ""), "delete data"),
        ("the workload is renamed", chart("app", "data", ""), chart("web", "data", ""), ""),
        ("the workload is renamed too", chart("app", "data", ""), chart("web", "data", "pg"), "detach app"),
        ("a set's claim is mounted by name", in_set(""), at_root([installing("db", [deployment("app", of_claim("data-s-0"), at("/data", ""))])]), ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_hook_is_lost_where_an_upgrade_replaces_it() {
    let hook = |name: &str, events: &str, policy: &str| with(claim(name, "1Gi"), json!({"metadata": {"annotations": {"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy}}}));
    let of = |it, revision: u8| with(installing("db", [it]), json!({"spec": {"values": {"revision": revision}}}));
    let upgraded = |name, it: Value, expected| (name, at_root([of(it.clone(), 1)]), at_root([of(it, 2)]), expected);
    let always = || hook("data", "pre-install, pre-upgrade", "");
    table([
        upgraded("by default", always(), "delete data"),
        upgraded("before its creation", hook("data", "post-install,post-upgrade", "before-hook-creation"), "delete data"),
        upgraded("only installed", hook("data", "pre-install", ""), ""),
        upgraded("scratch", hook("data", "pre-upgrade", "before-hook-creation,hook-succeeded"), ""),
        upgraded("deleted only on failure", hook("data", "pre-upgrade", "hook-failed"), ""),
        ("nothing is upgraded", at_root([of(always(), 1)]), at_root([of(always(), 1)]), ""),
        ("hooks are off", at_root([of(always(), 1)]), at_root([with(of(always(), 2), json!({"spec": {"upgrade": {"disableHooks": true}}}))]), ""),
        ("a claim becomes one", at_root([of(claim("data", "1Gi"), 1)]), at_root([of(hook("data", "pre-install", ""), 1)]), "delete data"),
        ("one becomes a claim", at_root([of(always(), 1)]), at_root([of(claim("data", "1Gi"), 1)]), ""),
        ("one is renamed", at_root([of(always(), 1)]), at_root([of(hook("new", "pre-upgrade", ""), 1)]), "detach data"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_namespace_passes_only_where_git_shows_that_it_has_no_data() {
    let user = || deployment("app", of_claim("by-hand"), at("/data", ""));
    let prometheus = || object(Kind::of("monitoring.coreos.com", "Prometheus"), "p", json!({"storage": {"volumeClaimTemplate": {}}}));
    let kept = with(claim("data", "1Gi"), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let from_secret = with(installing("web", []), json!({"spec": {"valuesFrom": [{"kind": "Secret", "name": "values"}]}}));
    let elsewhere = || with(installing("far", [claim("data", "1Gi")]), json!({"metadata": {"namespace": "m"}}));
    for (name, contents, staying, fails) in [
        ("nothing", vec![], vec![], false),
        ("a stateless release", vec![installing("web", [deployment("app", json!({"emptyDir": {}}), at("/tmp", ""))])], vec![], false),
        ("a StatefulSet with no claims", vec![set("s", json!({"volumeClaimTemplates": []}))], vec![], false),
        ("a StatefulSet", vec![set("s", json!({}))], vec![], true),
        ("a claim that the chart keeps", vec![installing("web", [kept])], vec![], true),
        ("a claim that only a pod names", vec![user()], vec![], true),
        ("an operator's object with storage", vec![prometheus()], vec![], true),
        ("a chart that is not rendered", vec![db()], vec![], true),
        ("values that are not read", vec![from_secret], vec![], true),
        ("a claim of a release elsewhere", vec![], vec![elsewhere()], true),
    ] {
        let side = |objects: Vec<Value>| Side::from_iter(objects.into_iter().map(|it| (".", it)));
        let old = side([vec![namespace("n")], contents, staying.clone()].concat());
        let findings = report(&old, &side(staying), "{}").findings;
        let of_namespace = findings.iter().find(|it| it.key.kind == Kind::Namespace).unwrap();
        assert_eq!([of_namespace.fails, findings.iter().any(|it| it.fails)], [fails; 2], "{name}: {findings:#?}");
    }
}

#[test]
#[rustfmt::skip]
fn a_release_that_leaves_its_claim_fails_only_where_it_starts_again_without_it() {
    let kept = |name: &str| with(claim(name, "1Gi"), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let named = |claim: &str| with(installing("db", [kept(claim)]), json!({"spec": {"releaseName": "pg"}}));
    for (name, new, fails) in [
        ("removed", vec![], false),
        ("renamed", at_root([installing("pg", [kept("pg")])]), true),
        ("reinstalled with another claim", at_root([named("pg")]), true),
        ("reinstalled with the same", at_root([named("db")]), false),
    ] {
        assert_eq!(report(&at_root([installing("db", [kept("db")])]), &new, "protect: labelled").fails(), fails, "{name}");
    }
}

#[test]
fn no_move_is_advised_for_a_release_with_a_database_object() {
    let named = |name| at_root([installing(name, [database(json!({}))])]);
    let advice = report(&named("db"), &named("pg"), "{}").findings.remove(0).advice;
    assert!(advice.contains("releaseName: db") && !advice.contains("helmfence move"), "{advice}");
}

#[test]
#[rustfmt::skip]
fn a_dropped_database_is_refused_as_the_server_would_with_the_labels_of_the_same_commit() {
    let (with_db, without) = (|| installing("db", [database(json!({}))]), || installing("db", []));
    let allowing = |entries: &str, release| {
        let annotated = json!({"metadata": {"annotations": {"helmfence.dev/allow-delete": entries}}});
        vec![(".", with(ks("a", json!({})), annotated)), ("a", release)]
    };
    for (name, old, new, expected) in [
        ("plain", at_root([with_db()]), at_root([without()]), true),
        ("labelled false at once", at_root([with_db()]), at_root([protected(without(), "false")]), false),
        ("allowed", allowing("", with_db()), allowing("n/db", without()), false),
        ("labelled true, and allowed", allowing("", protected(with_db(), "true")), allowing("n/db", protected(without(), "true")), true),
    ] {
        let finding = report(&old, &new, "{}").findings.remove(0);
        assert_eq!((&*finding.key.name, finding.refused), ("pg", Some(expected)), "{name}");
    }
}

#[test]
fn one_entry_accepts_a_namespace_with_the_claims_that_git_does_not_show() {
    let old = vec![
        (".", ks("a", json!({}))),
        ("a", namespace("n")),
        ("a", installing("db", [set("db", json!({}))])),
    ];
    let refusals = |entries: &str| {
        let annotated =
            json!({"metadata": {"annotations": {"helmfence.dev/allow-delete": entries}}});
        let report = report(
            &old,
            &vec![(".", with(ks("a", json!({})), annotated)), ("a", Value::Null)],
            "{}",
        );
        let namespace = report.findings.iter().find(|it| it.key.kind == Kind::Namespace).unwrap();
        (namespace.refused, report.acceptances.first().map(|it| it.code.clone()))
    };
    assert_eq!(refusals(""), (Some(true), Some(r#"helmfence.dev/allow-delete: "n/*""#.to_owned())));
    assert_eq!(refusals("n/db").0, Some(true));
    assert_eq!(refusals("n/*"), (Some(false), None));
}

#[test]
#[rustfmt::skip]
fn a_root_accepts_a_forced_delete_only_in_an_earlier_merge() {
    let root = |entry: &str, size: &str| {
        let allowing = json!({"metadata": {"annotations": {"helmfence.dev/allow-delete": entry}}});
        at_root([with(ks("root", json!({"path": "."})), allowing), marked(claim("data", size), "force", "enabled")])
    };
    let finding = |old: &str, new: &str| report(&root(old, "2Gi"), &root(new, "1Gi"), "{}").findings.remove(0);

    let (same, earlier) = (finding("", "n/data"), finding("n/data", "n/data"));

    assert_eq!((same.fails, same.refused), (true, Some(true)));
    assert!(same.advice.contains("this annotation in an earlier merge"), "{}", same.advice);
    assert_eq!((earlier.fails, earlier.refused), (false, Some(false)));
}

#[test]
#[rustfmt::skip]
fn a_release_whose_namespace_is_not_let_go_is_still_upgraded() {
    let release = |name: &str| with(installing("db", [claim(name, "1Gi")]), json!({"spec": {"targetNamespace": "x"}}));
    table([("its claim is renamed too", at_root([namespace("x"), release("old")]), at_root([release("new")]), "uninstall db, delete old, delete x")]);
}
