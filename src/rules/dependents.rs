//! Which objects still need another: by their own `dependsOn`, or by that of a parent.

use std::collections::{BTreeSet, HashMap};

use crate::object::{Object, ObjectId, Tree};
use crate::ordering::plan::Needs;

/// Those of the same kind that need any of `needed`, and are not among them.
pub fn dependents(needed: &[&Object], others: &[&Object]) -> BTreeSet<ObjectId> {
    let own = BTreeSet::from_iter(needed.iter().map(|it| &it.id));
    let mut found =
        BTreeSet::from_iter(others.iter().filter(|it| needs_any(it, &own)).map(|it| it.id.clone()));
    let is_in_a_tree = |it: &&Object| {
        it.parent().is_some() || it.entries().any(|entry| entry.kind == "HelmRelease")
    };
    if needed.iter().any(is_in_a_tree)
        || others.iter().any(|it| found.contains(&it.id) && is_in_a_tree(it))
    {
        let is_same_kind = |id: &ObjectId| own.iter().any(|it| it.kind == id.kind);
        found.extend(inheriting(&own, others).filter(is_same_kind));
    }
    found.retain(|id| !own.contains(id));
    found
}

/// A dependent needs its dependency until its own uninstall has run.
fn needs_any(object: &Object, needed: &BTreeSet<&ObjectId>) -> bool {
    // Spares nearly every object the parsing of its annotations.
    let is_named = |name: &String| {
        object.spec.depends_on.iter().any(|on| on.name == *name)
            || object.annotations.values().any(|value| value.contains(name))
    };
    (needed.len() > 1 || needed.iter().any(|id| is_named(&id.name)))
        && !object.is_handled()
        && Needs::of(object).releases.iter().any(|id| needed.contains(id))
}

fn inheriting(
    needed: &BTreeSet<&ObjectId>,
    others: &[&Object],
) -> impl Iterator<Item = ObjectId> + use<> {
    let tree = Tree::new(others.iter().copied());
    let mut providers = BTreeSet::from_iter(needed.iter().copied());
    providers.extend(needed.iter().flat_map(|id| tree.above(id)).map(|it| &it.id));
    // Siblings inherit the same.
    let mut by_parent = HashMap::new();
    let inherits = |object: &&&Object| {
        let above = tree.above(&object.id);
        let is_above = |id: &ObjectId| above.iter().any(|it| it.id == *id);
        let by_itself =
            || object.dependencies().any(|id| providers.contains(&id) && !is_above(&id));
        let by_parents = above.first().is_some_and(|parent| {
            *by_parent.entry(&parent.id).or_insert_with(|| {
                tree.inherited_dependencies(&object.id).iter().any(|id| providers.contains(id))
            })
        });
        !object.is_handled() && !providers.contains(&object.id) && (by_parents || by_itself())
    };
    Vec::from_iter(others.iter().filter(inherits).map(|it| it.id.clone())).into_iter()
}

#[cfg(test)]
#[test]
fn a_release_is_needed_by_those_whose_parents_wait_for_its_parent() {
    use crate::object::fixture::*;

    let operator = installed().called("operator").applied_from("infra");
    let [db, web] = ["db", "web"].map(|name| installed().called(name).applied_from("apps"));
    let web = web.needing(&["db"]);
    let infra = kustomization("infra", &[&operator]);
    let apps = kustomization("apps", &[&db, &web]).needing(&["infra"]);
    let all = [&operator, &db, &web, &infra, &apps];
    let of = |object| Vec::from_iter(dependents(&[object], &all).into_iter().map(|id| id.name));
    assert_eq!(of(&operator), ["db", "web"]);
    assert_eq!(of(&db), ["web"]);
    assert_eq!(of(&infra), ["apps"]);
    assert!(of(&web).is_empty());
}
