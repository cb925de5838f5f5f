//! Which Helm release a HelmRelease stands for.

use std::fmt;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::object::Object;

const LONGEST_HELM_NAME: usize = 53;

/// The three names by which Flux finds, adopts and uninstalls a Helm release.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmTarget {
    pub release_name: String,
    pub target_namespace: String,
    pub storage_namespace: String,
}

impl HelmTarget {
    /// The lines of a spec that make a HelmRelease stand for it.
    pub fn fields(&self) -> [String; 3] {
        [
            format!("releaseName: {}", self.release_name),
            format!("targetNamespace: {}", self.target_namespace),
            format!("storageNamespace: {}", self.storage_namespace),
        ]
    }
}

impl fmt::Display for HelmTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.target_namespace, self.release_name)?;
        if self.storage_namespace != self.target_namespace {
            write!(f, " (stored in {})", self.storage_namespace)?;
        }
        Ok(())
    }
}

#[easy_ext::ext(TargetExt)]
impl Object {
    /// The Helm release that the spec asks for.
    pub fn wanted_target(&self) -> HelmTarget {
        let target_namespace = given(&self.spec.target_namespace);
        let name = match (given(&self.spec.release_name), target_namespace) {
            (Some(name), _) => name.to_owned(),
            (None, Some(namespace)) => format!("{namespace}-{}", self.id.name),
            (None, None) => self.id.name.clone(),
        };
        let own = self.id.namespace.as_str();
        HelmTarget {
            release_name: fit_for_helm(name),
            target_namespace: target_namespace.unwrap_or(own).to_owned(),
            storage_namespace: given(&self.spec.storage_namespace).unwrap_or(own).to_owned(),
        }
    }

    /// The Helm release that is installed, or else the one that would be.
    pub fn target(&self) -> HelmTarget {
        let mut target = self.wanted_target();
        if let Some(latest) = &self.status.latest {
            target.release_name.clone_from(&latest.name);
            target.target_namespace.clone_from(&latest.namespace);
        }
        if let Some(namespace) = given(&self.status.storage_namespace) {
            namespace.clone_into(&mut target.storage_namespace);
        }
        target
    }
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|value| !value.is_empty())
}

/// Shortens a name as Flux does: 40 bytes, a dash and 12 hex digits of its SHA-256.
fn fit_for_helm(name: String) -> String {
    if name.len() <= LONGEST_HELM_NAME {
        return name;
    }
    let digest = crate::text::hex(&Sha256::digest(&name)[..6]);
    format!("{}-{digest}", &name[..name.floor_char_boundary(40)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::installed;

    #[test]
    fn the_name_follows_release_name_then_target_namespace() {
        let mut release = installed();
        assert_eq!(release.wanted_target().to_string(), "apps/db");
        release.spec.target_namespace = Some("data".into());
        assert_eq!(release.wanted_target().to_string(), "data/data-db (stored in apps)");
        release.spec.release_name = Some("pg".into());
        assert_eq!(release.wanted_target().release_name, "pg");
    }

    #[test]
    fn only_a_name_over_53_bytes_is_hashed() {
        assert_eq!(fit_for_helm("a".repeat(53)), "a".repeat(53));
        assert_eq!(fit_for_helm("a".repeat(54)), format!("{}-a3f01b693925", "a".repeat(40)));
    }
}
