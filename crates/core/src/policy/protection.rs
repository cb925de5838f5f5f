//! Which objects are protected, going by each one alone. [`Graph::standing`](crate::graph::Graph::standing)
//! adds what its namespace, its release and its Kustomizations say.

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::prelude::*;
use crate::volumes::opts_out_of_keeping;

/// What is protected without the label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protect {
    #[default]
    Labelled,
    Stateful,
    /// The same, and stateless releases too.
    All,
}

/// Why an object is protected, in the words that follow "because".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Protection {
    #[display("it has the label helmfence.dev/protect")]
    Labelled,
    #[display("the policy protects stateful releases")]
    Stateful,
    #[display(
        "the policy protects stateful releases, and it has no inventory to tell by (Flux 2.8 and later write one when they install or upgrade it)"
    )]
    NoInventory,
    #[display("the policy protects all releases")]
    All,
    #[display("it holds data, and a Kustomization applies it")]
    Applied,
    #[display("it holds the data of a protected release")]
    Installed,
    #[display("its kind is in use")]
    InUse,
    #[display(
        "it belongs to a protected release, and helmfence cannot keep the volumes of its class"
    )]
    NotKept,
}

impl Protection {
    /// A person who deletes such an object has typed its name, and Kubernetes only follows owners.
    pub fn is_only_from_flux(self) -> bool {
        matches!(self, Self::Applied | Self::Installed | Self::InUse | Self::NotKept)
    }
}

/// `Kind`, `Kind.group` or `*.group`, with the kind in any letter case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct StatefulKind {
    kind: String,
    group: Option<String>,
}

impl TryFrom<String> for StatefulKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, group) = text.split_once('.').map_or((&*text, None), |(it, of)| (it, Some(of)));
        let is_kind = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric());
        let is_any = kind == "*" && group.is_some();
        if !(is_kind || is_any) || !group.is_none_or(crate::name::is_object) {
            return Err(format!(
                "{text:?} is neither a kind, KIND.GROUP nor *.GROUP, such as StatefulSet.apps"
            ));
        }
        Ok(Self { kind: kind.to_owned(), group: group.map(str::to_owned) })
    }
}

/// The stateful kinds that are known to run on claims of their own.
const KINDS_ON_CLAIMS: &[&str] = &[
    "StatefulSet.apps",
    "Cluster.postgresql.cnpg.io",
    "PostgresCluster.postgres-operator.crunchydata.com",
    "postgresql.acid.zalan.do",
    "MariaDB.k8s.mariadb.com",
    "InnoDBCluster.mysql.oracle.com",
    "PerconaXtraDBCluster.pxc.percona.com",
    "PerconaServerMySQL.ps.percona.com",
    "PerconaServerMongoDB.psmdb.percona.com",
    "MongoDBCommunity.mongodbcommunity.mongodb.com",
    "RedisFailover.databases.spotahome.com",
    "Elasticsearch.elasticsearch.k8s.elastic.co",
    "ClickHouseInstallation.clickhouse.altinity.com",
    "Kafka.kafka.strimzi.io",
    "KafkaNodePool.kafka.strimzi.io",
    "RabbitmqCluster.rabbitmq.com",
    "ScyllaCluster.scylla.scylladb.com",
    "TidbCluster.pingcap.com",
    "VMSingle.operator.victoriametrics.com",
    "VMCluster.operator.victoriametrics.com",
    "VLSingle.operator.victoriametrics.com",
    "VLCluster.operator.victoriametrics.com",
    "Tenant.minio.min.io",
    "DataVolume.cdi.kubevirt.io",
    "VirtualMachine.kubevirt.io",
];

impl Policy {
    /// Why it is protected, going by the object alone. Its surroundings can lift any reason but the label.
    pub(crate) fn reason_to_protect(&self, object: &Object) -> Option<Protection> {
        let kind = &object.id.kind;
        if let Some(protects) = object.protect_label() {
            return (protects && !self.has_inherited_label(object)).then_some(Protection::Labelled);
        }
        if self.protect == Protect::Labelled {
            return None;
        }
        if object.is_release() {
            return self.reason_to_protect_release(object);
        }
        let is_applied = object.applying_kustomization().is_some();
        let is_installed = object.installed_by().is_some();
        if *kind == Kind::Crd && (is_applied || is_installed) {
            return Some(Protection::InUse);
        }
        if is_applied && self.is_data_kind(kind) {
            return Some(Protection::Applied);
        }
        // Refusing one of a chart's own claims would leave an upgrade half done. Its volume is kept.
        if is_installed && self.is_database_kind(kind) {
            return Some(Protection::Installed);
        }
        None
    }

    /// Whether it is a chart's own claim, which is protected if its class rules out keeping its volume.
    pub(crate) fn may_protect_chart_claim(&self, object: &Object) -> bool {
        object.id.kind == Kind::VolumeClaim
            && self.protect != Protect::Labelled
            && object.installed_by().is_some()
            && object.protect_label().is_none()
            && object.annotation("helm.sh/hook").is_none()
            && !opts_out_of_keeping(&object.labels)
    }

    fn reason_to_protect_release(&self, release: &Object) -> Option<Protection> {
        if self.protect == Protect::All {
            return Some(Protection::All);
        }
        if has_nothing_to_lose(release) {
            return None;
        }
        if release.status.inventory.is_none() {
            return Some(Protection::NoInventory);
        }
        self.installs_state(release).then_some(Protection::Stateful)
    }

    /// Controllers copy labels to what they own, and a Service to its Endpoints. Those must stay deletable.
    fn has_inherited_label(&self, object: &Object) -> bool {
        let kind = &object.id.kind;
        let is_a_child = !object.owners.is_empty() || *kind == Kind::of("", "Endpoints");
        is_a_child && !self.is_judged_by_server(kind)
    }

    /// Whether it is live, has something to lose, and has a reason to be protected.
    pub(crate) fn would_protect(&self, object: &Object) -> bool {
        object.has_something_to_lose() && self.reason_to_protect(object).is_some()
    }

    /// The same, with nothing protected by default.
    pub fn labelled_only(self) -> Self {
        Self { protect: Protect::Labelled, ..self }
    }

    /// Whether its inventory has a stateful kind.
    pub fn installs_state(&self, release: &Object) -> bool {
        release.entries().any(|entry| self.is_stateful_kind(&entry.kind))
    }

    /// One of `statefulKinds`: data, or something that has or defines data, such as a StatefulSet or a CRD.
    pub fn is_stateful_kind(&self, kind: &Kind) -> bool {
        let (name, group) = (kind.name(), kind.group());
        self.stateful_kinds.iter().any(|it| {
            (it.kind == "*" || it.kind.eq_ignore_ascii_case(name))
                && it.group.as_ref().is_none_or(|it| it == group)
        })
    }

    /// A claim, a volume or an operator's object, and not only something that has or defines one.
    pub fn is_data_kind(&self, kind: &Kind) -> bool {
        (kind.is_volume() && self.is_stateful_kind(kind)) || self.is_database_kind(kind)
    }

    /// A stateful kind that a CRD defines, such as a database.
    pub fn is_database_kind(&self, kind: &Kind) -> bool {
        matches!(kind, Kind::Other(_))
            && kind.is_custom()
            && !["Namespace", "StatefulSet"].contains(&kind.name())
            && self.is_stateful_kind(kind)
    }

    /// Whether all that its delete destroys is in volume claims, unlike a bucket or a cloud's database.
    pub fn has_data_only_in_claims(&self, kind: &Kind) -> bool {
        let name = format!("{}.{}", kind.name(), kind.group());
        *kind == Kind::VolumeClaim || KINDS_ON_CLAIMS.contains(&&*name)
    }

    /// A refusal names a kind without its group. This gives a database's one that the policy has for it.
    pub(crate) fn with_group(&self, kind: &Kind) -> Kind {
        let is_it =
            |it: &&StatefulKind| it.kind == "*" || it.kind.eq_ignore_ascii_case(kind.name());
        let group = self.stateful_kinds.iter().filter(is_it).find_map(|it| it.group.as_deref());
        match group {
            Some(group) if matches!(kind, Kind::Other(_)) && kind.group().is_empty() => {
                Kind::of(group, kind.name())
            }
            _ => kind.clone(),
        }
    }

    /// Those in which the chart lets the server list objects.
    pub fn operator_groups(&self) -> impl Iterator<Item = &str> {
        self.stateful_kinds
            .iter()
            .filter_map(|it| it.group.as_deref())
            .filter(|it| it.contains('.'))
            .unique()
    }

    /// For any other kind, an admission policy enforces the label, so that no Secret reaches the server.
    pub fn is_judged_by_server(&self, kind: &Kind) -> bool {
        CACHED.contains(kind)
            || matches!(kind, Kind::Volume | Kind::Crd)
            || self.is_database_kind(kind)
    }
}

/// Until Flux reports a failure, an install may be under way that the status does not show.
fn has_nothing_to_lose(release: &Object) -> bool {
    // Flux repeats such an install all the time.
    let has_failed_as_it_is = release.status.latest.is_none()
        && release.condition("Released").is_some_and(|it| {
            it.reason == "InstallFailed" && it.observed_generation == Some(release.generation)
        });
    match release.is_installed() {
        true => release.has_nothing_installed(None) || has_failed_as_it_is,
        false => release.failure().is_some() || release.is_suspended(),
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_label_beats_the_policy_which_protects_the_state_that_flux_delivers() {
    use Protection::*;

    use super::Profile;
    use crate::fixture::*;

    let label = |value| installed().stateful().labelled(PROTECT_LABEL, value);
    let other = |group, kind| bare(Kind::of(group, kind), "apps", "x");
    let failed = |release: Object, reason| release.reporting("Released", "False", reason).reporting("Ready", "False", reason);
    for (policy, object, expected) in [
        ("protect: labelled", installed().stateful(), None),
        ("protect: labelled", claim().applied_from("apps"), None),
        ("{}", label("true"), Some(Labelled)),
        ("{}", label("yes"), Some(Labelled)),
        ("{}", label(""), Some(Labelled)),
        ("{}", claim().protected(), Some(Labelled)),
        ("{}", other("", "Secret").protected(), Some(Labelled)),
        ("{}", other("", "Pod").protected().owned_by(&database()), None),
        ("{}", claim().protected().owned_by(&database()), Some(Labelled)),
        ("protect: all", label("FALSE"), None),
        ("protect: all", installed(), Some(All)),
        ("protect: all", kustomization("apps", &[]), None),
        ("{}", installed().stateful().without_history(), Some(Stateful)),
        ("{}", installed(), Some(NoInventory)),
        ("{}", installed().uninstalled(), Some(NoInventory)),
        ("{}", failed(installed().uninstalled(), "SourceNotReady"), None),
        ("{}", failed(installed().without_history(), "InstallFailed"), None),
        ("{}", failed(installed().without_history(), "InstallFailed").running_action("install"), None),
        ("{}", failed(installed().without_history(), "UpgradeFailed"), Some(NoInventory)),
        ("{}", failed(installed().stateful(), "InstallFailed"), Some(Stateful)),
        ("{}", installed().listing(&["apps_web_apps_Deployment"]), None),
        ("{}", installed().listing(&["apps_pg_postgresql.cnpg.io_Cluster"]), Some(Stateful)),
        ("{}", installed().listing(&["apps_edge_example.com_Cluster"]), None),
        ("statefulKinds: [deployment]", installed().listing(&["apps_web_apps_Deployment"]), Some(Stateful)),
        ("statefulKinds: [Secret]", other("", "Secret").applied_from("apps"), None),
        ("statefulKinds: ['*.example.com']", other("example.com", "Any").applied_from("apps"), Some(Applied)),
        ("statefulKinds: ['*.example.com']", other("sub.example.com", "Any").applied_from("apps"), None),
        ("{}", claim().applied_from("apps"), Some(Applied)),
        ("{}", Object { managers: vec![], ..claim().applied_from("apps") }, None),
        ("{}", Object { managers: vec![], ..claim().applied_from("apps") }.annotated(crate::object::RESTORED_FROM, "apps/data"), Some(Applied)),
        ("{}", claim().in_chart_of("db"), None),
        ("{}", database().applied_from("apps"), Some(Applied)),
        ("{}", database().in_chart_of("db"), Some(Installed)),
        ("{}", database(), None),
        ("{}", other("apps", "StatefulSet").applied_from("apps"), None),
        ("{}", bare(Kind::Namespace, "", "apps").applied_from("apps"), None),
    ] {
        let found = Policy::of(Profile::Flux).overlaid(policy, &[]).unwrap().reason_to_protect(&object);
        assert_eq!(found, expected, "{policy}: {object:?}");
    }
    for mistake in ["apps/v1", "'*'"] {
        let error = Policy::of(Profile::Flux).overlaid(&format!("statefulKinds: [{mistake}]"), &[]).unwrap_err();
        assert!(error.to_string().contains("neither a kind"), "{error}");
    }
}
