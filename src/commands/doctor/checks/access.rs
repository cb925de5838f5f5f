//! What the server must be allowed to do. A test holds this list against the chart's roles.

use helmfence_core::audit::journal::ShardId;
use helmfence_core::chart::{KEEPER_LEASE, NAME, NOTIFICATION_SERVICE, OWN_SECRET, SECRET_WATCH};
use helmfence_core::kind::{HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP};

use super::{Evidence, Outcome, REINSTALL};
use crate::prelude::*;

/// An empty namespace or name stands for all.
pub type Permission = k8s_openapi::api::authorization::v1::ResourceAttributes;

pub fn permissions(
    namespace: &str,
    keeps_certificate: bool,
    reads_all: bool,
    policy: &Policy,
) -> Vec<Permission> {
    const KEEP: &str = "get list watch update patch";
    const ADMISSION: &str = "admissionregistration.k8s.io";
    let crds = [Kind::HelmRelease, Kind::Kustomization].map(|it| it.resource());
    let journal = Vec::from_iter(ShardId::all().map(|id| id.to_string()));
    let mut rules = vec![
        ("create", "authorization.k8s.io", "subjectaccessreviews", "", ""),
        ("create patch", "events.k8s.io", "events", "", ""),
        ("get", "", "serviceaccounts", "", ""),
        ("get", SOURCE_GROUP, "ocirepositories", "", ""),
        ("get", SOURCE_GROUP, "helmcharts", "", ""),
        ("get list watch patch override", HELM_GROUP, "helmreleases", "", ""),
        ("get list watch patch override", KUSTOMIZE_GROUP, "kustomizations", "", ""),
        ("get list watch patch", "", "persistentvolumeclaims", "", ""),
        ("list watch", "apps", "statefulsets", "", ""),
        (
            if policy.gke_autopilot { "list watch" } else { "list watch patch" },
            "",
            "persistentvolumes",
            "",
            "",
        ),
        ("get", "", "services", "", NOTIFICATION_SERVICE),
        ("list watch", "storage.k8s.io", "storageclasses", "", ""),
        ("get list watch", "", "namespaces", "", ""),
        ("create", "coordination.k8s.io", "leases", namespace, ""),
        ("get patch", "coordination.k8s.io", "leases", namespace, KEEPER_LEASE),
    ];
    let (group, plural) = (Kind::Crd.group(), Kind::Crd.plural());
    rules.extend(crds.iter().map(|name| ("get list watch", group, plural, "", &**name)));
    rules.extend(journal.iter().map(|name| ("get update", "", "configmaps", namespace, &**name)));
    rules.extend(policy.operator_groups().map(|group| ("list", group, "*", "", "")));
    if reads_all {
        rules.extend([
            ("list", "*", "*", "", ""),
            ("watch", "", "secrets", "", ""),
            ("get create patch delete", "", "secrets", namespace, ""),
            ("get patch", "", "configmaps", namespace, SECRET_WATCH),
        ]);
    }
    if keeps_certificate {
        rules.extend([
            ("create", "", "secrets", namespace, ""),
            (KEEP, "", "secrets", namespace, OWN_SECRET),
            (KEEP, ADMISSION, "validatingwebhookconfigurations", "", NAME),
            (KEEP, ADMISSION, "mutatingwebhookconfigurations", "", NAME),
        ]);
    }
    let each_verb = rules.into_iter().flat_map(|(verbs, group, resource, namespace, name)| {
        verbs.split(' ').map(move |verb| {
            let [verb, group, resource, namespace, name] =
                [verb, group, resource, namespace, name].map(|it| Some(it.to_owned()));
            Permission { verb, group, resource, namespace, name, ..Permission::default() }
        })
    });
    each_verb.collect()
}

pub(super) fn check(evidence: &Evidence) -> Outcome {
    let account = format!("the ServiceAccount {}/{NAME}", evidence.namespace);
    Outcome::of(&evidence.denied, |denied| {
        if denied.is_empty() {
            return Outcome::ok(format!("{account} may do what it needs"));
        }
        let by_object = denied.chunk_by(|a, b| (&a.resource, &a.name) == (&b.resource, &b.name));
        let phrases: Vec<_> = by_object.map(phrase).collect();
        Outcome::fail(format!("{account} may not {}", phrases.join("; ")), REINSTALL)
    })
}

/// Such as `get,patch leases/helmfence-keeper`.
fn phrase(on_one_object: &[Permission]) -> String {
    let verbs: Vec<_> = on_one_object.iter().filter_map(|it| it.verb.as_deref()).unique().collect();
    let first = on_one_object[0].clone();
    let [resource, name] = [first.resource, first.name].map(Option::unwrap_or_default);
    format!("{} {resource}/{name}", verbs.join(",")).trim_end_matches('/').to_owned()
}
