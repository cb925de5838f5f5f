//! The kinds of objects.

/// A group and a kind. Those that helmfence has code for are named, and any other is an ordinary value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{}", self.name())]
pub enum Kind {
    HelmRelease,
    Kustomization,
    GitRepository,
    Bucket,
    OciRepository,
    HelmChart,
    Namespace,
    VolumeClaim,
    Volume,
    Crd,
    /// `KIND.GROUP`, from [`Kind::of`].
    Other(Box<str>),
}

pub const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
pub const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";

/// Each with its name, group, plural and short name.
const KNOWN: &[(Kind, [&str; 4])] = &[
    (Kind::HelmRelease, ["HelmRelease", HELM_GROUP, "helmreleases", "hr"]),
    (Kind::Kustomization, ["Kustomization", KUSTOMIZE_GROUP, "kustomizations", "ks"]),
    (Kind::GitRepository, ["GitRepository", SOURCE_GROUP, "gitrepositories", ""]),
    (Kind::Bucket, ["Bucket", SOURCE_GROUP, "buckets", ""]),
    (Kind::OciRepository, ["OCIRepository", SOURCE_GROUP, "ocirepositories", ""]),
    (Kind::HelmChart, ["HelmChart", SOURCE_GROUP, "helmcharts", ""]),
    (Kind::Namespace, ["Namespace", "", "namespaces", "ns"]),
    (Kind::VolumeClaim, ["PersistentVolumeClaim", "", "persistentvolumeclaims", "pvc"]),
    (Kind::Volume, ["PersistentVolume", "", "persistentvolumes", "pv"]),
    (
        Kind::Crd,
        ["CustomResourceDefinition", "apiextensions.k8s.io", "customresourcedefinitions", "crd"],
    ),
];

/// The kinds that can be suspended and held.
pub const RECONCILED: &[Kind] = &[Kind::HelmRelease, Kind::Kustomization];
/// The kinds that every graph has. Of claims, the server caches only the labelled ones.
pub const CACHED: &[Kind] =
    &[Kind::HelmRelease, Kind::Kustomization, Kind::Namespace, Kind::VolumeClaim];

impl Default for Kind {
    fn default() -> Self {
        Self::Other("".into())
    }
}

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Kind {
    pub fn of(group: &str, name: &str) -> Self {
        let known = Self::named(name).filter(|kind| kind.group() == group);
        known.unwrap_or_else(|| Self::Other(format!("{name}.{group}").into()))
    }

    /// From a manifest's two fields.
    pub fn of_manifest(api_version: &str, name: &str) -> Self {
        Self::of(api_version.rsplit_once('/').unwrap_or_default().0, name)
    }

    /// The known kind of that name.
    pub fn named(name: &str) -> Option<Self> {
        KNOWN.iter().find(|(_, [known, ..])| *known == name).map(|(kind, _)| kind.clone())
    }

    fn words(&self) -> [&str; 4] {
        if let Self::Other(text) = self {
            let (name, group) = text.split_once('.').unwrap_or_default();
            return [name, group, "", ""];
        }
        KNOWN.iter().find(|(kind, _)| kind == self).map_or([""; 4], |(_, words)| *words)
    }

    pub fn name(&self) -> &str {
        self.words()[0]
    }

    pub fn group(&self) -> &str {
        self.words()[1]
    }

    /// Empty for another kind, whose plural only discovery can tell.
    pub fn plural(&self) -> &str {
        self.words()[2]
    }

    /// As in `ks/NAME`.
    pub fn short(&self) -> &str {
        self.words()[3]
    }

    pub fn version(&self) -> &'static str {
        if *self == Self::HelmRelease { "v2" } else { "v1" }
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group(), self.version()).trim_start_matches('/').to_owned()
    }

    /// Another kind is taken to be.
    pub fn is_namespaced(&self) -> bool {
        !matches!(self, Self::Namespace | Self::Volume | Self::Crd)
    }

    /// Whether a CRD may define it.
    pub fn is_custom(&self) -> bool {
        self.group().contains('.')
            && !["rbac.authorization.k8s.io", "networking.k8s.io"].contains(&self.group())
    }

    /// Whether Kubernetes deletes everything in it, or of it, past admission.
    pub fn is_container(&self) -> bool {
        matches!(self, Self::Namespace | Self::Crd)
    }

    /// Whether a Kustomization can read from it.
    pub fn is_source(&self) -> bool {
        matches!(self, Self::GitRepository | Self::OciRepository | Self::Bucket)
    }

    pub fn is_volume(&self) -> bool {
        matches!(self, Self::VolumeClaim | Self::Volume)
    }

    /// Whether kubectl knows it by this word.
    pub fn answers_to(&self, word: &str) -> bool {
        [self.name(), self.plural(), self.short()]
            .iter()
            .any(|it| !it.is_empty() && it.eq_ignore_ascii_case(word))
    }

    /// kubectl's name for it. For a known kind that is `PLURAL.GROUP`, which also names its CRD.
    pub fn resource(&self) -> String {
        let name = if let Self::Other(_) = self { self.name() } else { self.plural() };
        format!("{name}.{}", self.group()).trim_end_matches('.').to_lowercase()
    }
}
