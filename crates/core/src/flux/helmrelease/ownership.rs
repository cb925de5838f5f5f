//! Who manages an object that Helm installed, going by its live metadata.

use crate::flux::HelmReleaseExt;
use crate::flux::helmrelease::HelmTarget;
use crate::object::{Object, TOOL_MARKS};

#[easy_ext::ext(OwnershipExt)]
impl Object {
    /// The name and namespace of the Helm release that it belongs to.
    pub fn helm_names(&self) -> [Option<&str>; 2] {
        ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"]
            .map(|it| self.annotation(it))
    }

    /// Helm's own test of ownership.
    pub fn belongs_to(&self, target: &HelmTarget) -> bool {
        self.labels.get("app.kubernetes.io/managed-by").is_some_and(|it| it == "Helm")
            && self.helm_names() == [Some(&*target.release_name), Some(&target.target_namespace)]
    }

    /// The tool other than Helm that applies it. Taking one over leaves Helm's marks on it.
    pub fn other_tool(&self) -> Option<&'static str> {
        let has = |key: &str| self.labels.contains_key(key) || self.annotations.contains_key(key);
        // Argo CD before 3.0 tracks by a label that charts set too.
        let is_argos = self.managers.iter().any(|it| it.manager.starts_with("argocd-"));
        TOOL_MARKS.iter().find(|it| has(it.0)).map(|it| it.1).or(is_argos.then_some("Argo CD"))
    }

    /// Whoever manages it, if that is not the Helm release with this name and namespace.
    pub fn other_owner(&self, own: [Option<&str>; 2]) -> Option<String> {
        match (self.helm_names(), self.parent_chart()) {
            (names @ [Some(_), Some(_)], Some(owner)) if names != own => Some(format!("{owner:#}")),
            (names @ [Some(name), Some(namespace)], None) if names != own => {
                Some(format!("Helm release {namespace}/{name}"))
            }
            _ => self.other_tool().map(str::to_owned),
        }
    }
}
