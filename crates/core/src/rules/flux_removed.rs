//! kustomize-controller prunes Flux itself, or somebody deletes Flux's namespace.
//!
//! Nothing would be left to apply the revert.

use super::{ANY_KIND, Case, Finding, Rule, Severity, advice};
use crate::graph::Graph;
use crate::prelude::*;

pub const RULE: Rule = Rule::new("flux-removed", ANY_KIND, Severity::Protection, check)
    .refusing_kustomizations()
    .reading_others()
    .speaking_alone();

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
    } else if old.applies_itself() && !is_replaced(old, graph) {
        "is the root Kustomization"
    } else if graph.is_source_of_root(old) {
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

/// A root that was renamed may go, once the keeper has turned off the prune that would follow its delete.
fn is_replaced(root: &Object, graph: &Graph) -> bool {
    !root.means_to_prune() && graph.successor_of(root).is_some()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn kustomize_controller_prunes_nothing_that_a_revert_needs() {
    use super::testing::*;
    use crate::object::{DeletionPolicy, SourceKind, SourceRef};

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
    let orphaning = || {
        let mut root = root();
        root.spec.deletion_policy = Some(DeletionPolicy::Orphan);
        root
    };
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
        ("a renamed root, whose delete would prune", Deny, pruned(root()).among([root_called("cluster")])),
        ("one whose delete would not", Off, pruned(orphaning()).among([root(), root_called("cluster")])),
        ("the same, while the new one is suspended", Deny, pruned(orphaning()).among([root_called("cluster").suspended_by("flux")])),
        ("the new one, with the old one's labels", Deny, pruned(root_called("cluster")).among([root().deleted()])),
        ("a root beside an unrelated one", Deny, pruned(orphaning()).among([kustomization("other", &[&kustomization("other", &[])])])),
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
