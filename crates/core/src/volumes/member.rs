//! Which set a claim belongs to: the claims of one database object or one StatefulSet, which must
//! agree with each other.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};

use super::Claim;
use crate::flux::helmrelease::storage::{Strings, labelled_owner};
use crate::prelude::*;

/// The labels by which operators tell a member's claims apart, such as its data from its WAL.
const ROLE_LABELS: [&str; 4] = [
    "cnpg.io/pvcRole",
    "cnpg.io/tablespaceName",
    "postgres-operator.crunchydata.com/role",
    "postgres-operator.crunchydata.com/pgbackrest-repo",
];

/// A claim's place in a set. Claims for which this is equal are peers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// These three name the database object or the StatefulSet.
    pub group: String,
    pub kind: String,
    pub name: String,
    pub template: String,
}

/// What matters here of a StatefulSet that has claim templates.
#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSetView {
    pub id: ObjectId,
    pub release: Option<ObjectId>,
    /// The database object that has made it.
    pub operator: Option<OwnerReference>,
    pub templates: Vec<Claim>,
}

pub fn stateful_set_kind() -> Kind {
    Kind::of("apps", "StatefulSet")
}

/// The owner that is not one of Kubernetes' own kinds, such as a StatefulSet or a pod.
pub fn operator_among(owners: &[OwnerReference]) -> Option<&OwnerReference> {
    owners.iter().find(|owner| owner.api_version.contains('.'))
}

pub fn owner_id(namespace: &str, owner: &OwnerReference) -> ObjectId {
    ObjectId::new(Kind::of_manifest(&owner.api_version, &owner.kind), namespace, &owner.name)
}

impl StatefulSetView {
    pub fn of(set: &StatefulSet) -> Option<Self> {
        let templates = set.spec.as_ref()?.volume_claim_templates.as_ref()?;
        let trimmed = |template: &Claim| Claim {
            metadata: ObjectMeta { name: template.metadata.name.clone(), ..ObjectMeta::default() },
            spec: template.spec.clone(),
            status: None,
        };
        Some(Self {
            id: ObjectId::new(stateful_set_kind(), set.metadata.namespace.as_ref()?, set.name()),
            release: set.metadata.labels.as_ref().and_then(labelled_owner),
            operator: operator_among(set.owners()).cloned(),
            templates: templates.iter().map(trimmed).collect(),
        })
    }

    /// The template from which it would make the claim of this name.
    pub fn template_of(&self, claim: &str) -> Option<&Claim> {
        let wanted = template_name(claim, &self.id.name)?;
        self.templates.iter().find(|template| template.name() == wanted)
    }
}

/// A StatefulSet calls its claims `TEMPLATE-SET-ORDINAL`.
fn template_name<'a>(claim: &'a str, set: &str) -> Option<&'a str> {
    let (rest, ordinal) = claim.rsplit_once('-')?;
    ordinal.parse::<u32>().ok()?;
    rest.strip_suffix(set)?.strip_suffix('-')
}

impl Member {
    /// `sets` are the StatefulSets of the claim's namespace.
    pub fn of(
        claim: &str,
        labels: &Strings,
        owners: &[OwnerReference],
        sets: &[StatefulSetView],
    ) -> Option<Self> {
        let made_by = sets.iter().find_map(|set| Some((set, set.template_of(claim)?.name())));
        if let Some(operator) = operator_among(owners) {
            let role = ROLE_LABELS.iter().filter_map(|key| labels.get(*key)).join("/");
            let template = made_by.map_or(&*role, |(_, template)| template);
            return Some(Self::new(&owner_id("", operator), template));
        }
        if let Some((set, template)) = made_by {
            let operator = set.operator.as_ref().map(|operator| owner_id("", operator));
            return Some(Self::new(operator.as_ref().unwrap_or(&set.id), template));
        }
        let set = owners.iter().find(|owner| owner.kind == "StatefulSet")?;
        Some(Self::new(&owner_id("", set), template_name(claim, &set.name)?))
    }

    fn new(set: &ObjectId, template: &str) -> Self {
        Self {
            group: set.kind.group().to_owned(),
            kind: set.kind.name().to_owned(),
            name: set.name.clone(),
            template: template.to_owned(),
        }
    }

    pub fn set(&self, namespace: &str) -> ObjectId {
        ObjectId::new(Kind::of(&self.group, &self.kind), namespace, &self.name)
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_set_is_known_by_its_owner_or_its_templates_and_never_by_a_name_alone() {
    use serde_json::json;

    use super::fixture::*;

    let owner = |version: &str, kind: &str| json!([{"apiVersion": version, "kind": kind, "name": "pg", "uid": "1"}]);
    let mut zalando = stateful_set("main", &["pgdata"]);
    zalando.operator = typed::<Vec<_>>(owner("acid.zalan.do/v1", "postgresql")).pop();
    let sets = [stateful_set("db", &["data", "logs"]), zalando];
    let (none, cnpg) = (|| json!([]), || owner("postgresql.cnpg.io/v1", "Cluster"));
    for (claim, labels, owners, expected) in [
        ("data-db-0", json!({}), none(), Some("StatefulSet db data")),
        ("logs-db-12", json!({}), none(), Some("StatefulSet db logs")),
        ("cache-db-0", json!({}), none(), None),
        ("data-db-backup", json!({}), none(), None),
        ("data-other-0", json!({}), none(), None),
        ("data-pg-0", json!({}), owner("apps/v1", "StatefulSet"), Some("StatefulSet pg data")),
        ("pgdata-main-1", json!({}), none(), Some("postgresql pg pgdata")),
        ("pg-3", json!({"cnpg.io/pvcRole": "PG_DATA"}), cnpg(), Some("Cluster pg PG_DATA")),
        ("pg-3-wal", json!({"cnpg.io/pvcRole": "PG_WAL"}), cnpg(), Some("Cluster pg PG_WAL")),
        ("x7k2", json!({}), cnpg(), Some("Cluster pg ")),
    ] {
        let member = Member::of(claim, &typed(labels), &typed::<Vec<_>>(owners), &sets);
        let found = member.map(|it| format!("{} {} {}", it.kind, it.name, it.template));
        assert_eq!(found.as_deref(), expected, "{claim}");
    }
}
