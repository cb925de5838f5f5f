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
    GitRepository,
    Bucket,
    OciRepository,
    HelmChart,
    Namespace,
    VolumeClaim,
    Crd,
}

pub struct Row {
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    /// As in `ks/NAME`.
    pub short: &'static str,
    pub is_namespaced: bool,
    /// Kinds share the names of fields, so all are parsed alike. This keeps what counts for the kind.
    pub read: fn(&mut Object),
}

/// The kinds that can be suspended and held.
pub const RECONCILED: &[Kind] = &[Kind::HelmRelease, Kind::Kustomization];
/// The kinds on which the protection label counts.
pub const PROTECTABLE: &[Kind] =
    &[Kind::HelmRelease, Kind::Kustomization, Kind::Namespace, Kind::VolumeClaim];

const SOURCE: Row = Row {
    group: helmrelease::chart::SOURCE_GROUP,
    read: |object| object.status.keep_conditions(&["Ready"]),
    ..CORE
};
const CLAIM: Row =
    Row { name: "PersistentVolumeClaim", plural: "persistentvolumeclaims", short: "pvc", ..CORE };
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
    short: "",
    is_namespaced: true,
    read: |object| (object.spec, object.status) = Default::default(),
};

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.row().name)
    }
}

impl Kind {
    pub const fn row(self) -> Row {
        match self {
            Self::HelmRelease => helmrelease::ROW,
            Self::Kustomization => kustomization::ROW,
            Self::OciRepository => {
                Row { name: "OCIRepository", plural: "ocirepositories", ..SOURCE }
            }
            Self::HelmChart => Row { name: "HelmChart", plural: "helmcharts", ..SOURCE },
            Self::GitRepository => {
                Row { name: "GitRepository", plural: "gitrepositories", ..SOURCE }
            }
            Self::Bucket => Row { name: "Bucket", plural: "buckets", ..SOURCE },
            Self::VolumeClaim => CLAIM,
            Self::Crd => CRD,
            Self::Namespace => Row {
                name: "Namespace",
                plural: "namespaces",
                short: "ns",
                is_namespaced: false,
                ..CORE
            },
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| kind.row().name == name)
    }

    pub fn of(group: &str, name: &str) -> Option<Self> {
        Self::named(name).filter(|kind| kind.row().group == group)
    }

    /// Whether kubectl knows it by this word.
    pub fn answers_to(self, word: &str) -> bool {
        let Row { name, plural, short, .. } = self.row();
        [name, plural, short].iter().any(|it| !it.is_empty() && it.eq_ignore_ascii_case(word))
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
