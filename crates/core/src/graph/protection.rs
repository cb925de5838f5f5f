//! Whether an object is protected where it stands: in its namespace, and below its release and its Kustomizations.

use std::sync::Arc;

use super::{Edge, Graph};
use crate::object::ALLOW_DELETE;
use crate::policy::{Protect, Protection};
use crate::prelude::*;
use crate::volumes::opts_out_of_keeping;

/// What protection says of one object. Whether somebody's delete is refused is for
/// [`assess_delete`](crate::rules::assess_delete) to say, which also asks who deletes it and what it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Protected(Protection),
    /// The policy would protect it.
    Waived(Waiver),
    Unprotected,
}

/// What lifts the policy's protection, in the words that follow "because".
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Waiver {
    #[display("its namespace has the label {PROTECT_LABEL}: \"false\"")]
    Namespace,
    #[display("the annotation {ALLOW_DELETE} on {_0:#} names it")]
    AllowDelete(ObjectId),
}

impl Standing {
    pub fn protection(&self) -> Option<Protection> {
        match self {
            Self::Protected(why) => Some(*why),
            Self::Waived(_) | Self::Unprotected => None,
        }
    }

    pub fn is_waived(&self) -> bool {
        matches!(self, Self::Waived(_))
    }

    fn unless(why: Protection, waiver: Option<Waiver>) -> Self {
        waiver.map_or(Self::Protected(why), Self::Waived)
    }
}

impl Graph {
    pub fn standing(&self, object: &Object, policy: &Policy) -> Standing {
        if let Some(release) = self.release_that_would_lose(object, policy) {
            return self.standing_in_chart(&object.id, release, policy, Protection::NotKept);
        }
        let Some(why) = policy.reason_to_protect(object) else { return Standing::Unprotected };
        if why == Protection::Labelled {
            return Standing::Protected(why);
        }
        if why == Protection::InUse && !self.is_in_use(object, policy) {
            return Standing::Unprotected;
        }
        let goes_by_its_release = matches!(why, Protection::Installed | Protection::InUse)
            && object.applying_kustomization().is_none();
        // A release that is not here may be on the cluster that manages this one.
        match self.installer_of(object) {
            Some(release) if goes_by_its_release => {
                self.standing_in_chart(&object.id, release, policy, why)
            }
            _ => Standing::unless(why, self.waiver(object, policy)),
        }
    }

    /// The release of a chart's own claim whose volume cannot be kept.
    fn release_that_would_lose(&self, claim: &Object, policy: &Policy) -> Option<&Object> {
        if !policy.may_protect_chart_claim(claim) || !self.classes.erases_at_once(claim, policy) {
            return None;
        }
        let namespace = self.namespace_of(&claim.id);
        if namespace.is_some_and(|namespace| opts_out_of_keeping(&namespace.labels)) {
            return None;
        }
        self.installer_of(claim)
    }

    /// Whether it is protected, and its delete is still to come.
    pub fn protects(&self, object: &Object, policy: &Policy) -> bool {
        object.has_something_to_lose() && self.standing(object, policy).protection().is_some()
    }

    /// Of a stateful object in a release's chart. The release's inventory cannot tell whether that
    /// has state: an upgrade that failed to delete an object has dropped it from there.
    fn standing_in_chart(
        &self,
        id: &ObjectId,
        release: &Object,
        policy: &Policy,
        why: Protection,
    ) -> Standing {
        if release.is_terminating() {
            return Standing::Unprotected;
        }
        let named = self.allowance(id, release.parent());
        match release.protect_label() {
            Some(false) => Standing::Unprotected,
            // An entry that also names the release, such as `apps/*`, must not get past its label.
            Some(true) if self.allowance(&release.id, release.parent()).is_some() => {
                Standing::Protected(why)
            }
            Some(true) => Standing::unless(why, named),
            None => {
                Standing::unless(why, self.waiver(release, policy).or(self.opt_out(id)).or(named))
            }
        }
    }

    fn is_protected_in_chart(&self, id: &ObjectId, release: &Object, policy: &Policy) -> bool {
        self.standing_in_chart(id, release, policy, Protection::Installed).protection().is_some()
    }

    fn waiver(&self, object: &Object, policy: &Policy) -> Option<Waiver> {
        if object.is_release() && self.installs_only_where_opted_out(object, policy) {
            return Some(Waiver::Namespace);
        }
        self.opt_out(&object.id).or_else(|| self.allowance(&object.id, object.parent()))
    }

    /// A release may be in another namespace than all that it installs.
    fn installs_only_where_opted_out(&self, release: &Object, policy: &Policy) -> bool {
        let target = ObjectId::of_namespace(&release.target().target_namespace);
        let mut state = release.entries().filter(|id| policy.is_stateful_kind(&id.kind));
        self.opt_out(&target.on(&release.target_cluster())).is_some()
            && state.all(|id| self.opt_out(&id).is_some())
    }

    fn opt_out(&self, id: &ObjectId) -> Option<Waiver> {
        let namespace = self.namespace_of(id)?;
        (namespace.protect_label() == Some(false)).then_some(Waiver::Namespace)
    }

    fn allowance(&self, id: &ObjectId, parent: Option<ObjectId>) -> Option<Waiver> {
        Some(Waiver::AllowDelete(self.allowing(id, parent)?.id.clone()))
    }

    /// The data and the CRDs that are known only from this Kustomization's inventory.
    pub fn unread_entries(
        &self,
        kustomization: &Object,
        policy: &Policy,
    ) -> impl Iterator<Item = Arc<Object>> {
        let unread = kustomization.entries().filter(|id| {
            (id.kind == Kind::Crd || policy.is_data_kind(&id.kind))
                && id.is_local()
                && self.get(id).is_none()
                && !self.has_listed(&id.kind, &id.namespace)
        });
        unread.map(|id| self.get_or_bare(&id))
    }

    /// What protects an object from a delete that reaches it along this edge: itself, or its release.
    pub(super) fn protector(
        &self,
        object: &Object,
        edge: Edge,
        deleted: &ObjectId,
        policy: &Policy,
    ) -> Option<ObjectId> {
        if self.protects_itself(object, edge, policy) {
            return Some(object.id.clone());
        }
        // Only a namespace or a CRD takes a release's objects from under it.
        if !matches!(edge, Edge::Contains | Edge::Defines) {
            return None;
        }
        let mut releases = Vec::from_iter(
            self.releases_listing(&object.id).filter(|it| self.protects(it, policy)),
        );
        // After a failed upgrade, only the object's own labels show whose it is.
        if policy.protect != Protect::Labelled
            && policy.is_data_kind(&object.id.kind)
            && !object.is_terminating()
        {
            releases.extend(self.installer_of(object));
        }
        let covers_it = |release: &&Object| {
            let has_opted_out =
                object.protect_label() == Some(false) && release.protect_label().is_none();
            release.id != *deleted
                && !has_opted_out
                && self.is_protected_in_chart(&object.id, release, policy)
        };
        releases.into_iter().find(covers_it).map(|release| release.id.clone())
    }

    fn protects_itself(&self, object: &Object, edge: Edge, policy: &Policy) -> bool {
        if !object.has_something_to_lose() {
            return false;
        }
        match self.standing(object, policy).protection() {
            None => false,
            // It goes with its release, whose own protection is asked.
            Some(Protection::Installed | Protection::NotKept) => false,
            // The garbage collector is not Flux, so it is not refused.
            Some(Protection::Applied) => edge != Edge::Owns,
            // An uninstall leaves the CRDs in a chart's `crds/`.
            Some(Protection::InUse) => edge == Edge::Prunes,
            Some(
                Protection::Labelled
                | Protection::Stateful
                | Protection::NoInventory
                | Protection::All,
            ) => true,
        }
    }

    /// The data in a namespace that neither a Kustomization nor a release answers for, such as the claims
    /// of a StatefulSet. It is protected from Flux's delete of the namespace.
    pub(crate) fn stray_data_in(&self, namespace: &Object, policy: &Policy) -> Vec<ObjectId> {
        if policy.protect == Protect::Labelled || namespace.protect_label() == Some(false) {
            return Vec::new();
        }
        // The uninstall of a chart that has the namespace was judged when it began.
        let release = self.installer_of(namespace);
        if release.is_some_and(|it| !self.is_protected_in_chart(&namespace.id, it, policy)) {
            return Vec::new();
        }
        let goes_with_its_owner = |object: &Object| {
            let mut kinds = object.owners.iter().map(|(owner, _)| &owner.kind);
            kinds.any(|kind| *kind == Kind::of("", "Pod") || policy.is_database_kind(kind))
        };
        let is_stray = |object: &Object| {
            policy.is_data_kind(&object.id.kind)
                && !object.is_terminating()
                && object.protect_label().is_none()
                && object.applying_kustomization().is_none()
                && self.installer_of(object).is_none()
                && !goes_with_its_owner(object)
                && self.allowing(&object.id, namespace.parent()).is_none()
        };
        let mut contents = self.within(&namespace.id);
        contents.retain(|id| self.get(id).is_some_and(is_stray));
        contents
    }

    fn is_in_use(&self, crd: &Object, policy: &Policy) -> bool {
        // Where its databases could not be listed, there may be some.
        if let Some(kind) = crd.defined_kind()
            && policy.is_database_kind(&kind)
            && !self.has_listed(&kind, "")
        {
            return true;
        }
        let mut edges = self.edges(crd, policy).into_iter();
        edges.any(|(edge, id)| edge == Edge::Defines && self.may_exist(&id))
    }

    fn may_exist(&self, id: &ObjectId) -> bool {
        if let Some(object) = self.get(id) {
            return !object.is_terminating();
        }
        if self.has_listed(&id.kind, &id.namespace) {
            return false;
        }
        // What is being deleted goes on listing the objects that it has removed.
        self.listers_of(id)
            .any(|parent| !(parent.is_being_removed() && parent.has_contents_to_remove()))
    }
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use super::*;
    use crate::fixture::*;
    use crate::policy::Profile;

    fn is_protected(object: &Object, graph: &Graph) -> bool {
        graph.protects(object, &Policy::of(Profile::Flux))
    }

    #[test]
    fn a_namespace_or_an_annotation_above_lifts_only_what_the_policy_protects() {
        let (db, pg) = (|| installed().stateful().applied_from("apps"), || database().in_chart_of("db"));
        let tree = |entries: &str| vec![kustomization("apps", &[]).applied_from("root"), kustomization("root", &[]).applied_from("root").allowing(entries)];
        let scratch = |name| vec![bare(Kind::Namespace, "", name).unprotected()];
        let mut far = db();
        far.id.namespace = "flux-system".into();
        let with = |mut others: Vec<Object>, release: Object| { others.push(release); others };
        for (name, object, others, expected) in [
            ("nothing allows it", db(), tree(""), true),
            ("by name", db(), tree("apps/db"), false),
            ("among others", db(), tree("a/b , hr/apps/db\r\n c/d,"), false),
            ("by a pattern", claim().applied_from("apps"), tree("PersistentVolumeClaim/app*/*"), false),
            ("another kind", db(), tree("pvc/apps/db, apps/d, db"), true),
            ("not above it", db().applied_from("other"), tree("*"), true),
            ("its own label", db().protected(), [tree("*"), scratch("apps")].concat(), true),
            ("its namespace", claim().applied_from("apps"), scratch("apps"), false),
            ("the namespace that it installs into", far.clone(), scratch("apps"), false),
            ("only one of those", far.listing(&["prod_data__PersistentVolumeClaim"]), scratch("apps"), true),
            ("a chart's database", pg(), with(tree(""), db()), true),
            ("that the inventory has dropped", pg(), vec![installed().listing(&["apps_web_apps_Deployment"])], true),
            ("named", pg(), with(tree("Cluster/apps/pg"), db()), false),
            ("whose release is named", pg(), with(tree("hr/apps/db"), db()), false),
            ("whose release is named, and labelled", pg(), with(tree("apps/*"), db().protected()), true),
            ("whose release is not protected", pg(), vec![db().unprotected()], false),
            ("whose release is being uninstalled", pg(), vec![db().deleted()], false),
        ] {
            assert_eq!(is_protected(&object, &Graph::new(others)), expected, "{name}");
        }
    }

    #[test]
    fn a_charts_claim_is_protected_only_where_its_volume_cannot_be_kept() {
        let class = serde_json::json!({"metadata": {"name": "nfs"}, "provisioner": "nfs.csi.k8s.io", "parameters": {"subDir": "${pvc.metadata.name}"}});
        let classes = crate::volumes::Classes::of(vec![serde_json::from_value(class).unwrap()]);
        let on = |class: &str| {
            let mut claim = claim().in_chart_of("db");
            claim.spec.storage_class_name = Some(class.into());
            claim
        };
        let db = || installed().stateful().applied_from("apps");
        let scratch = bare(Kind::Namespace, "", "apps").labelled("helmfence.dev/keep", "false");
        for (name, claim, others, expected) in [
            ("its folder has its name", on("nfs"), vec![db()], true),
            ("restored", Object { managers: vec![], ..on("nfs") }.annotated(crate::object::RESTORED_FROM, "apps/old"), vec![db()], true),
            ("another class", on("standard"), vec![db()], false),
            ("a hook", on("nfs").annotated("helm.sh/hook", "pre-upgrade"), vec![db()], false),
            ("opted out", on("nfs").labelled("helmfence.dev/keep", "false"), vec![db()], false),
            ("with its namespace", on("nfs"), vec![db(), scratch], false),
            ("labelled false", on("nfs").unprotected(), vec![db()], false),
            ("allowed", on("nfs"), vec![db(), kustomization("apps", &[]).allowing("pvc/apps/data")], false),
            ("of an unprotected release", on("nfs"), vec![db().unprotected()], false),
            ("of one that is being uninstalled", on("nfs"), vec![db().deleted()], false),
        ] {
            assert_eq!(is_protected(&claim, &Graph::new(others).with_classes(classes.clone())), expected, "{name}");
        }
    }

    #[test]
    fn a_crd_is_protected_while_its_kind_may_be_in_use() {
        let widgets = crd("widgets", "example.com", "Widget").applied_from("crds");
        let clusters = crd("clusters", "postgresql.cnpg.io", "Cluster").applied_from("crds");
        let user = || kustomization("apps", &[]).listing(&["apps_a_example.com_Widget"]);
        let listed = |objects| Graph::new([kustomization("apps", &[&database()])]).updated(objects, [(database().id.kind, None)]);
        for (name, crd, graph, expected) in [
            ("listed", &widgets, Graph::new([user()]), true),
            ("unused", &widgets, Graph::new([kustomization("apps", &[])]), false),
            ("listed by what is being pruned", &widgets, Graph::new([user().deleted()]), false),
            ("stateful, and not read", &clusters, Graph::new([user()]), true),
            ("stateful, with an object", &clusters, listed(vec![database()]), true),
            ("stateful, and its object has gone", &clusters, listed(vec![]), false),
        ] {
            assert_eq!(is_protected(crd, &graph), expected, "{name}");
        }
    }
}
