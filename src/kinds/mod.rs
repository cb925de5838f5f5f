//! The kinds that helmfence knows. Each is a row, and its module says what the view means for it.

pub mod helmrelease;
pub mod kustomization;

use strum::VariantArray;

use crate::object::Object;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, VariantArray)]
pub enum Kind {
    #[default]
    HelmRelease,
    Kustomization,
    OciRepository,
    HelmChart,
    Namespace,
    Crd,
}

pub struct Row {
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
    /// Kinds share the names of fields, so all are parsed alike. This keeps what counts for the kind.
    pub read: fn(&mut Object),
}

const SOURCE: Row = Row { group: helmrelease::chart::SOURCE_GROUP, ..CORE };
const CRD: Row = Row {
    name: "CustomResourceDefinition",
    group: "apiextensions.k8s.io",
    plural: "customresourcedefinitions",
    is_namespaced: false,
    ..CORE
};
const CORE: Row = Row {
    name: "",
    group: "",
    version: "v1",
    plural: "",
    is_namespaced: true,
    read: |object| (object.spec, object.status) = Default::default(),
};

impl Kind {
    pub const fn row(self) -> Row {
        match self {
            Self::HelmRelease => helmrelease::ROW,
            Self::Kustomization => kustomization::ROW,
            Self::OciRepository => {
                Row { name: "OCIRepository", plural: "ocirepositories", ..SOURCE }
            }
            Self::HelmChart => Row { name: "HelmChart", plural: "helmcharts", ..SOURCE },
            Self::Crd => CRD,
            Self::Namespace => {
                Row { name: "Namespace", plural: "namespaces", is_namespaced: false, ..CORE }
            }
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| kind.row().name == name)
    }

    pub fn of(group: &str, name: &str) -> Option<Self> {
        Self::named(name).filter(|kind| kind.row().group == group)
    }

    pub fn api_version(self) -> String {
        let Row { group, version, .. } = self.row();
        format!("{group}/{version}").trim_start_matches('/').to_owned()
    }

    /// `PLURAL.GROUP`, which is both kubectl's name for it and that of its CRD.
    pub fn resource(self) -> String {
        let Row { group, plural, .. } = self.row();
        format!("{plural}.{group}").trim_end_matches('.').to_owned()
    }
}
