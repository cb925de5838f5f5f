//! Whether an object is protected where it stands: in its namespace, and below its release and its Kustomizations.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Edge, Graph};
use crate::object::ALLOW_DELETE;
use crate::policy::{Protect, Protection};
use crate::prelude::*;

/// What lifts the policy's protection, in the words that follow "because".
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Waiver {
    #[display("its namespace has the label {PROTECT_LABEL}: \"false\"")]
    Namespace,
    #[display("the annotation {ALLOW_DELETE} on {_0:#} names it")]
    AllowDelete(ObjectId),
}

pub fn unused_allowance(kustomization: &ObjectId, entry: &str) -> String {
    format!(
        "{ALLOW_DELETE} on {kustomization:#} names {entry}, which Git still has. Remove that entry \
         to protect it again."
    )
}

impl Graph {
    pub fn protection(&self, object: &Object, policy: &Policy) -> Option<Protection> {
        let why = policy.protection(object)?;
        // A release that is not here may be on the cluster that manages this one.
        let release = object.installed_by().and_then(|id| self.get(&id));
        let holds = match (why, release) {
            (Protection::Labelled, _) => true,
            (Protection::InUse, _) if !self.is_in_use(object, policy) => false,
            (Protection::Installed | Protection::InUse, Some(release))
                if object.applying_kustomization().is_none() =>
            {
                self.keeps_state(release, policy) && self.covers(release, &object.id)
            }
            _ => self.waiver(object, policy).is_none(),
        };
        holds.then_some(why)
    }

    /// As [`Policy::protects`].
    pub fn protects(&self, object: &Object, policy: &Policy) -> bool {
        policy.protects(object) && self.protection(object, policy).is_some()
    }

    /// Its own label beats this.
    pub fn waiver(&self, object: &Object, policy: &Policy) -> Option<Waiver> {
        // A release may also be elsewhere than all that it installs.
        let installs_only_there = || {
            let state = object.entries().filter(|it| policy.holds_state(&it.kind));
            let target = ObjectId::of_namespace(&object.target().target_namespace)
                .on(&object.target_cluster());
            [target].into_iter().chain(state).all(|it| self.is_opted_out(&it))
        };
        match self.is_opted_out(&object.id) || (object.is_release() && installs_only_there()) {
            true => Some(Waiver::Namespace),
            false => self
                .allowing(&object.id, object.parent())
                .map(|it| Waiver::AllowDelete(it.id.clone())),
        }
    }

    /// The Kustomization, at or above `parent`, whose `allow-delete` names the object.
    pub fn allowing(&self, id: &ObjectId, parent: Option<ObjectId>) -> Option<&Object> {
        self.lineage(parent).find(|it| it.allowed_deletes().any(|entry| id.answers_to(entry)))
    }

    /// Whether an entry with no wildcard names the object, on its Kustomization or one above that.
    pub fn allows_by_name(&self, object: &Object) -> bool {
        let names_it = |entry: &str| !entry.contains(['*', '?']) && object.id.answers_to(entry);
        // Unlike `parent`, this also finds a Kustomization that applies itself.
        let applier = object.kustomization().or(object.parent_chart());
        self.lineage(applier).any(|above| above.allowed_deletes().any(names_it))
    }

    /// An object and those above it. This goes by labels alone, because what has left Git leaves its
    /// parent's inventory.
    pub fn lineage(&self, first: Option<ObjectId>) -> impl Iterator<Item = &Object> {
        let mut seen = HashSet::new();
        std::iter::successors(first.and_then(|id| self.get(&id)), |it| self.get(&it.parent()?))
            .take_while(move |it| seen.insert(&it.id))
    }

    /// A sentence for each exact entry of `allow-delete` whose object is still delivered, and so is
    /// exposed for no reason.
    pub fn unused_allowances(&self, policy: &Policy) -> impl Iterator<Item = (String, &Object)> {
        let exposed =
            self.objects().filter(|it| it.protect_label().is_none() && policy.protects(it));
        exposed.filter_map(|object| {
            let by = self.allowing(&object.id, object.parent())?;
            let mut exact = by.allowed_deletes().filter(|it| !it.contains('*'));
            let entry = exact.find(|it| object.id.answers_to(it))?;
            let parent = self.get(&object.parent()?)?;
            let is_delivered = !parent.is_terminating()
                && !parent.is_applying()
                && parent.entries().any(|id| id == object.id)
                && !object.is_prune_refused_for(parent);
            is_delivered.then(|| (unused_allowance(&by.id, entry), object))
        })
    }

    /// The data and the CRDs that are known only from this Kustomization's inventory.
    pub fn unread_entries(
        &self,
        kustomization: &Object,
        policy: &Policy,
    ) -> impl Iterator<Item = Arc<Object>> {
        let unread = kustomization.entries().filter(|id| {
            (id.kind == Kind::Crd || policy.holds_data(&id.kind))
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
        let is_own = policy.protects(object)
            && match self.protection(object, policy) {
                None | Some(Protection::Installed) => false,
                Some(Protection::Applied) => edge != Edge::Owns,
                Some(Protection::InUse) => edge == Edge::Prunes,
                Some(_) => true,
            };
        if is_own {
            return Some(object.id.clone());
        }
        // A namespace or a CRD takes a release's objects from under it.
        matches!(edge, Edge::Contains | Edge::Defines).then_some(())?;
        let listing = self.releases_listing(&object.id).filter(|it| self.protects(it, policy));
        let is_data = policy.holds_data(&object.id.kind) && !object.is_terminating();
        let installer = object
            .installed_by()
            .and_then(|id| self.get(&id))
            .filter(|it| is_data && self.keeps_state(it, policy));
        let is_lifted = |release: &Object| {
            object.protect_label() == Some(false) && release.protect_label().is_none()
        };
        let mut releases =
            listing.chain(installer).filter(|it| it.id != *deleted && !is_lifted(it));
        releases.find(|it| self.covers(it, &object.id)).map(|it| it.id.clone())
    }

    /// Whether a release is protected, given that it has state. Its inventory cannot tell: an
    /// upgrade that failed to delete an object has dropped that from it.
    fn keeps_state(&self, release: &Object, policy: &Policy) -> bool {
        policy.protect != Protect::Labelled
            && !release.is_terminating()
            && release.protect_label().unwrap_or_else(|| self.waiver(release, policy).is_none())
    }

    /// Whether the protection of a release extends to this object of its chart.
    fn covers(&self, release: &Object, id: &ObjectId) -> bool {
        // An entry that names the release itself must not get past its label.
        let is_named = self.allowing(id, release.parent()).is_some();
        let is_labelled = release.protect_label() == Some(true);
        let is_waived_with_it =
            is_labelled && self.allowing(&release.id, release.parent()).is_some();
        (!is_named || is_waived_with_it) && (is_labelled || !self.is_opted_out(id))
    }

    fn is_opted_out(&self, id: &ObjectId) -> bool {
        let namespace = self.get(&id.beside(Kind::Namespace, "", id.place()));
        namespace.is_some_and(|it| it.protect_label() == Some(false))
    }

    fn is_in_use(&self, crd: &Object, policy: &Policy) -> bool {
        let group = crd.id.name.split_once('.').unwrap_or_default().1;
        let kind = crd.spec.names.as_ref().map(|it| Kind::of(group, &it.kind));
        let exists = |id: &ObjectId| match self.get(id) {
            Some(object) => !object.is_terminating(),
            // What is being deleted goes on listing the objects that it has removed.
            None => {
                !self.has_listed(&id.kind, &id.namespace)
                    && self
                        .listers_of(id)
                        .any(|it| !(it.is_being_removed() && it.has_contents_to_remove()))
            }
        };
        kind.is_some_and(|kind| policy.is_operators(&kind) && !self.has_listed(&kind, ""))
            || self.edges(crd, policy).iter().any(|(edge, id)| *edge == Edge::Defines && exists(id))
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
            ("by a pattern", claim().applied_from("apps"), tree("PersistentVolumeClaim/app*"), false),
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
