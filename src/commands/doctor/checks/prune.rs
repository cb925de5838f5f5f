//! Whether one commit could remove helmfence, and with it all that it refuses.

use helmfence_core::graph::goes_with;
use helmfence_core::object::OnFailure;

use super::{Evidence, Outcome};
use crate::prelude::*;

/// A way in which Flux could remove helmfence.
pub enum Exposure {
    /// A Kustomization applies the rendered chart, and no webhook is asked about its first deletes.
    Manifest {
        object: ObjectId,
        by: ObjectId,
    },
    /// The server would not refuse the delete of its release or its namespace.
    Unrefused {
        object: ObjectId,
        by: ObjectId,
    },
    Remediation(ObjectId),
}

/// `object` is one of helmfence's, or the HelmRelease that has installed them.
pub fn exposure(object: &Object, graph: &Graph, policy: &Policy) -> Option<Exposure> {
    let id = object.id.clone();
    if object.spec.upgrade.remediation.strategy == Some(OnFailure::Uninstall) {
        return Some(Exposure::Remediation(id));
    }
    let by = match object.is_release() {
        true => object.parent()?,
        false => object.applying_kustomization()?,
    };
    let verdict =
        assess_delete(object, Actor::Flux, Timestamp::now(), &ServerView::of(graph), policy);
    if !goes_with(object, &by) || verdict.is_refused() {
        return None;
    }
    Some(match id.kind {
        Kind::HelmRelease | Kind::Namespace => Exposure::Unrefused { object: id, by },
        _ => Exposure::Manifest { object: id, by },
    })
}

pub(super) fn check(evidence: &Evidence) -> Outcome {
    const MARK: &str = "kustomize.toolkit.fluxcd.io/prune: disabled";
    Outcome::of(&evidence.exposures, |exposures| match exposures.first() {
        None => Outcome::ok("no commit can make Flux remove helmfence by accident"),
        Some(Exposure::Manifest { object, by }) => Outcome::fail(
            format!("{by:#} would prune {object:#}, and nothing can refuse that"),
            format!("commit this version's install.yaml, whose objects have the label {MARK}"),
        ),
        Some(Exposure::Unrefused { object, by }) => Outcome::fail(
            format!(
                "{by:#} could delete {object:#}, because allow-delete names it or the policy does not refuse that"
            ),
            format!("give {object:#} this annotation in Git: {MARK}"),
        ),
        Some(Exposure::Remediation(release)) => Outcome::fail(
            format!("a failed upgrade would uninstall {release:#}"),
            "remove its spec.upgrade.remediation.strategy, so that Flux rolls back",
        ),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_installation_is_exposed_where_neither_a_mark_nor_the_server_stops_the_prune() {
    use helmfence_core::fixture::*;
    use helmfence_core::policy::Profile;

    let webhook = || Object::from(helmfence_core::chart::webhook_configuration());
    let own = || helmfence().applied_from("infra");
    let marked = |object: Object| object.labelled("kustomize.toolkit.fluxcd.io/prune", "disabled");
    let mut remediated = own();
    remediated.spec.upgrade.remediation.strategy = Some(OnFailure::Uninstall);
    for (name, object, allowed, policy, is_exposed) in [
        ("a plain manifest", webhook().applied_from("infra"), "", "{}", true),
        ("a marked one", marked(webhook().applied_from("infra")), "", "{}", false),
        ("installed by hand", webhook(), "", "{}", false),
        ("a release", own(), "*", "{}", false),
        ("that allow-delete names", own(), "apps/helmfence", "{}", true),
        ("and that is marked", marked(own()), "apps/helmfence", "{}", false),
        ("with the rule off", own(), "", "rules: {helmfence-removed: 'off'}", true),
        ("in observe mode", own(), "", "mode: observe", true),
        ("that a failure uninstalls", remediated, "", "{}", true),
    ] {
        let policy = Policy::of(Profile::Flux).overlaid(policy, &helmfence_core::rules::rule_ids()).unwrap();
        let graph = Graph::new([kustomization("infra", &[]).allowing(allowed)]);
        assert_eq!(exposure(&object, &graph, &policy).is_some(), is_exposed, "{name}");
    }
}
