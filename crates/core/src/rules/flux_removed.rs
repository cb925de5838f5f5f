//! kustomize-controller prunes Flux itself, or somebody deletes Flux's namespace.
//!
//! Nothing would be left to apply the revert.

use super::{ANY_KIND, Case, Finding, Rule, Severity, advice};
use crate::graph::Graph;
use crate::prelude::*;

pub const RULE: Rule = Rule::new("flux-removed", ANY_KIND, Severity::Protection, check)
    .refusing_kustomizations()
    .reading_others();

fn check(case: &Case) -> Option<Finding> {
    let (old, graph) = (case.write.object(), case.known_graph());
    if !case.write.is_delete() || old.is_terminating() {
        return None;
    }
    if old.id.kind == Kind::Namespace {
        return namespace(case, old);
    }
    if !case.is_by_kustomize_controller() {
        return None;
    }
    let role = if case.policy.is_flux_component(&old.id) {
        "is a part of Flux"
    } else if is_last_root(old, graph) {
        "is the root Kustomization"
    } else if is_source_of_root(old, graph) {
        "is the source of the root Kustomization"
    } else {
        return None;
    };
    if graph.allows_by_name(old) {
        return None;
    }
    // Some twenty of these must fit into one Kustomization's status.
    Some(Finding {
        stake: format!(
            "{role}. Without it, Flux could not apply a revert. If it has left Git by mistake, put it back. \
             If not, name it in {}: {}",
            crate::object::ALLOW_DELETE,
            old.id.as_pattern()
        ),
        advice: Vec::new(),
    })
}

/// The stand-down lets `flux uninstall` through, which deletes helm-controller's account first.
fn namespace(case: &Case, namespace: &Object) -> Option<Finding> {
    let name = &namespace.id.name;
    if !case.policy.is_flux_namespace(name) || case.policy.is_never_refused(case.writer.user) {
        return None;
    }
    let uninstall = format!("flux uninstall --namespace {}", shell_word(name));
    Some(Finding {
        stake: "is where Flux runs. If it has left Git by mistake, put it back.".to_owned(),
        advice: match case.is_by_kustomize_controller() {
            true => Vec::new(),
            false => vec![advice::Advice::new("remove Flux, and keep the workloads", uninstall)],
        },
    })
}

/// A root that is renamed may go, once the new one has applied itself and the same source.
fn is_last_root(deleted: &Object, graph: &Graph) -> bool {
    if deleted.kustomization().as_ref() != Some(&deleted.id) {
        return false;
    }
    let Some(source) = deleted.source() else { return true };
    let has_taken_over = |other: &Object| {
        other.id != deleted.id
            && !other.is_terminating()
            && !other.is_suspended()
            && !other.is_prune_refused_for(other)
            && lists(other, &other.id)
            && lists(other, &source)
    };
    !kustomizations(graph).any(has_taken_over)
}

/// Whether a Kustomization at the top reads from it, and delivers it too.
fn is_source_of_root(deleted: &Object, graph: &Graph) -> bool {
    let reads_it = |it: &&Object| !it.is_terminating() && it.source().as_ref() == Some(&deleted.id);
    let is_root = |it: &&Object| it.parent().is_none() || lists(it, &it.id);
    let delivers_it = |root: &Object| {
        lists(root, &deleted.id) || graph.lineage(deleted.parent()).any(|it| it.id == root.id)
    };
    deleted.id.kind.is_source()
        && kustomizations(graph).filter(reads_it).filter(is_root).any(delivers_it)
}

fn kustomizations(graph: &Graph) -> impl Iterator<Item = &Object> {
    graph.objects().filter(|it| it.id.kind == Kind::Kustomization)
}

fn lists(kustomization: &Object, id: &ObjectId) -> bool {
    kustomization.status.inventory.as_ref().is_some_and(|it| it.lists(id))
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn kustomize_controller_prunes_nothing_that_a_revert_needs() {
    use super::testing::*;
    use crate::object::{SourceKind, SourceRef};

    let applied = |group, kind, namespace, name| bare(Kind::of(group, kind), namespace, name).applied_from("root");
    let pruned = |object| delete(object).by(KUSTOMIZE_CONTROLLER);
    let deployment = |name| applied("apps", "Deployment", "flux-system", name);
    let role = |name| applied("rbac.authorization.k8s.io", "ClusterRole", "", name);
    let definition = |name| applied("apiextensions.k8s.io", "CustomResourceDefinition", "", name);
    let git = |name| applied("source.toolkit.fluxcd.io", "GitRepository", "flux-system", name);
    let reading = |mut it: Object, name: &str| {
        it.spec.source_ref = Some(SourceRef { kind: SourceKind::GitRepository, name: name.into(), namespace: None }.into());
        it
    };
    let root_called = |name| reading(kustomization(name, &[&kustomization(name, &[]), &git("fleet")]), "fleet").applied_from("root");
    let root = || root_called("root");
    let mut impersonating = root();
    impersonating.spec.service_account_name = Some("admin".into());
    let namespace = || delete_namespace("flux-system");
    table(&RULE, [
        ("a controller", Deny, pruned(deployment("source-controller"))),
        ("helm-controller's account", Deny, pruned(applied("", "ServiceAccount", "flux-system", "helm-controller"))),
        ("their role", Deny, pruned(role("crd-controller-flux-system"))),
        ("their CRD, with helm-controller's account gone", Deny, pruned(definition("helmreleases.helm.toolkit.fluxcd.io")).without_flux()),
        ("a FluxInstance", Deny, pruned(applied("fluxcd.controlplane.io", "FluxInstance", "flux-system", "flux"))),
        ("under an account that it impersonates", Deny, delete(deployment("helm-controller")).among([impersonating]).by("system:serviceaccount:flux-system:admin")),
        ("under a wildcard", Deny, pruned(deployment("helm-controller")).among([root().allowing("*")])),
        ("named", Off, pruned(deployment("helm-controller")).among([root().allowing("Deployment/flux-system/helm-controller")])),
        ("an optional controller", Off, pruned(deployment("notification-controller"))),
        ("its CRD", Off, pruned(definition("alerts.notification.toolkit.fluxcd.io"))),
        ("a shard", Off, pruned(deployment("helm-controller-shard1"))),
        ("a role of an older Flux", Off, pruned(role("crd-controller"))),
        ("the same name elsewhere", Off, pruned(applied("apps", "Deployment", "apps", "helm-controller"))),
        ("by a person", Off, delete(deployment("helm-controller"))),
        ("by flux-operator", Off, delete(deployment("helm-controller")).by("system:serviceaccount:flux-system:flux-operator")),
        ("the root", Deny, pruned(root()).among([root()])),
        ("a root that another has taken over from", Off, pruned(root()).among([root(), root_called("cluster")])),
        ("the same, while that is suspended", Deny, pruned(root()).among([root_called("cluster").suspended_by("flux")])),
        ("a root beside an unrelated one", Deny, pruned(root()).among([kustomization("other", &[&kustomization("other", &[])])])),
        ("a Kustomization below it", Off, pruned(kustomization("apps", &[]).applied_from("root")).among([root()])),
        ("the root's source", Deny, pruned(git("fleet")).among([root()])),
        ("the same, applied from below", Deny, pruned(git("fleet").applied_from("sources")).among([reading(kustomization("root", &[]), "fleet"), kustomization("sources", &[]).applied_from("root")])),
        ("the source of the root's successor", Deny, pruned(git("fleet")).among([root().deleted(), root_called("cluster")])),
        ("a tenant's source", Off, pruned(git("team")).among([root(), reading(kustomization("team", &[]).applied_from("root"), "team")])),
        ("Flux's namespace", Deny, namespace()),
        ("the same, after flux uninstall", Warn, namespace().without_flux()),
        ("the same, by kustomize-controller", Deny, namespace().by(KUSTOMIZE_CONTROLLER).without_flux()),
        ("the same, by flux-operator", Off, namespace().by("system:serviceaccount:flux-system:flux-operator")),
        ("another namespace", Off, delete_namespace("apps")),
    ]);
}
