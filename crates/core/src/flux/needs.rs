//! What a release depends on: `spec.dependsOn`, and the two annotations of cli-utils.

use std::collections::BTreeSet;

use super::substitution;
use crate::name::is_path_segment;
use crate::prelude::*;

const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";

/// Fails unless the parts that are given are safe to put in a URL.
pub fn checked(id: ObjectId, version: Option<&str>) -> Result<ObjectId, String> {
    let parts = [("kind", id.kind.name()), ("namespace", &id.namespace), ("name", &id.name)];
    let mut parts = parts.into_iter().chain(version.map(|it| ("version", it)));
    match parts.find(|(_, part)| !is_path_segment(part)) {
        Some((what, part)) => Err(format!("{part:?} is not a valid {what}")),
        None => Ok(id.clone()),
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub releases: BTreeSet<ObjectId>,
    /// Objects of other kinds. Only the cluster can tell which release installed them.
    pub objects: BTreeSet<ObjectId>,
    /// Why an annotation could not be read. The rest counts all the same.
    pub fault: Option<String>,
}

impl Needs {
    pub fn of(release: &Object) -> Self {
        let mut needs = Self { releases: release.dependencies().collect(), ..Self::default() };
        let sources = substitution::entries(release)
            .map(|entries| entries.into_iter().map(|entry| entry.source).collect());
        for objects in [depends_on(release), sources] {
            match objects {
                Ok(objects) => needs.objects.extend(objects),
                Err(fault) => needs.fault = Some(fault),
            }
        }
        needs.releases.extend(needs.objects.extract_if(.., |id| id.kind == Kind::HelmRelease));
        needs
    }
}

fn depends_on(release: &Object) -> Result<Vec<ObjectId>, String> {
    let references = release.annotation(DEPENDS_ON).unwrap_or_default().split(',').map(str::trim);
    references
        .filter(|reference| !reference.is_empty())
        .map(|reference| parse_reference(reference, &release.id.namespace))
        .collect::<Result<_, _>>()
        .map_err(|cause| format!("annotation {DEPENDS_ON}: {cause}"))
}

fn parse_reference(text: &str, own_namespace: &str) -> Result<ObjectId, String> {
    let (group, namespace, kind, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [group, "namespaces", namespace, kind, name] => (group, namespace, kind, name),
        [group, kind, name] => (group, own_namespace, kind, name),
        _ => {
            return Err(format!(
                "{text:?} is neither GROUP/namespaces/NAMESPACE/KIND/NAME nor GROUP/KIND/NAME"
            ));
        }
    };
    checked(ObjectId::new(Kind::of(group, kind), namespace, name), None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::installed;
    use crate::object::Reference;

    fn names<T: ToString>(items: &BTreeSet<T>) -> Vec<String> {
        items.iter().map(T::to_string).collect()
    }

    #[test]
    fn all_three_sources_count() {
        let mut release = installed()
            .annotated(
                DEPENDS_ON,
                "helm.toolkit.fluxcd.io/namespaces/ops/HelmRelease/operator,\n /namespaces/ops/Service/dns,\
                 rbac.authorization.k8s.io/ClusterRole/system:reader",
            )
            .annotated(
                substitution::ANNOTATION,
                "- sourceRef: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, name: vault}\n  \
                 sourcePath: $.a\n  targetPath: $.b",
            );
        release.spec.depends_on.push(Reference { name: "disks".into(), namespace: None });
        let needs = Needs::of(&release);
        assert_eq!(names(&needs.releases), ["apps/disks", "apps/vault", "ops/operator"]);
        assert_eq!(names(&needs.objects), ["apps/system:reader", "ops/dns"]);
        assert_eq!(needs.fault, None);
    }

    #[test]
    fn a_malformed_reference_is_named() {
        for (annotation, fault) in [
            ("ops/operator", r#""ops/operator" is neither"#),
            ("apps/namespace/ops/Deployment/x", "is neither"),
            ("/namespaces/ops/Service/", r#""" is not a valid name"#),
            ("/namespaces/../Secret/x", r#"".." is not a valid namespace"#),
            ("/Node/x?watch=1", "is not a valid name"),
        ] {
            let found = Needs::of(&installed().annotated(DEPENDS_ON, annotation)).fault.unwrap();
            assert!(found.contains(fault), "{found}");
        }
    }
}
