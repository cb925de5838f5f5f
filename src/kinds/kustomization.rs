//! What the view means for a Kustomization.

use super::{Kind, Row};
use crate::object::{Object, ObjectId};

pub const ROW: Row = Row {
    name: "Kustomization",
    group: "kustomize.toolkit.fluxcd.io",
    version: "v1",
    plural: "kustomizations",
    is_namespaced: true,
    read,
};

/// Its history and its target namespace are not Helm's.
fn read(object: &mut Object) {
    (object.status.latest, object.spec.target_namespace) = (None, None);
    object.status.keep_conditions(&["Ready"]);
}

impl Object {
    /// The Kustomization whose labels it carries.
    pub fn kustomization(&self) -> Option<ObjectId> {
        let label = |key| self.labels.get(&format!("{}/{key}", ROW.group));
        Some(ObjectId::new(Kind::Kustomization, label("namespace")?, label("name")?))
    }
}
