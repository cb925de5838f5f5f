//! What a change created is not protected from Flux taking that change back. Otherwise no rollback could
//! finish, and the revert of a rename would be refused like the rename.

use super::Graph;
use crate::prelude::*;
use crate::volumes::opts_out_of_keeping;

impl Graph {
    /// The release whose failed install or upgrade has created the object.
    pub(crate) fn failed_attempt_behind(&self, object: &Object, now: Timestamp) -> Option<&Object> {
        // A restored claim is young, and its data is not.
        let release = self.installer_of(object).filter(|_| !object.is_restored());
        release.filter(|release| release.failed_after_creating(object, now))
    }

    /// Whether Flux only takes a change back by deleting the object.
    pub(crate) fn is_taken_back(&self, object: &Object, policy: &Policy, now: Timestamp) -> bool {
        if self.failed_attempt_behind(object, now).is_some() {
            return true;
        }
        self.is_from_stuck_commit(object, now) && self.keeps_all_data_of(object, policy)
    }

    /// Whether its Kustomization has created it since a prune began to fail.
    fn is_from_stuck_commit(&self, object: &Object, now: Timestamp) -> bool {
        let kustomization = object.applying_kustomization().and_then(|id| self.get(&id));
        kustomization.is_some_and(|it| it.created_while_stuck(object, now))
    }

    /// Whether all that would be lost with it is in volumes that will be kept.
    fn keeps_all_data_of(&self, object: &Object, policy: &Policy) -> bool {
        if !policy.keeps_volumes() || !self.classes.are_all_kept(policy) {
            return false;
        }
        let is_kept = |id: &ObjectId| {
            let mut labelled = self.get(id).into_iter().chain(self.namespace_of(id));
            id.is_local()
                && policy.has_data_only_in_claims(&id.kind)
                && !labelled.any(|it| opts_out_of_keeping(&it.labels))
        };
        if opts_out_of_keeping(&object.labels) {
            return false;
        }
        if !object.is_release() {
            return is_kept(&object.id);
        }
        let may_have_data =
            |id: &ObjectId| policy.is_stateful_kind(&id.kind) || RECONCILED.contains(&id.kind);
        object.status.inventory.is_some()
            && object.entries().filter(may_have_data).all(|id| is_kept(&id))
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_revert_may_delete_what_a_refused_rename_created_if_its_volumes_are_kept() {
    use crate::fixture::*;
    use crate::policy::Profile;
    use crate::volumes::Classes;

    let ago = |hours| Some(NOW - jiff::SignedDuration::from_hours(hours));
    let new = |object: Object| Object { created_at: ago(1), ..object.applied_from("apps") };
    let release = || new(installed().stateful());
    let stuck = |settled| {
        let mut apps = kustomization("apps", &[]);
        (apps.status.last_prune_failed, apps.status.last_settled_at) = (true, settled);
        apps
    };
    let mut healthy = stuck(ago(2));
    healthy.status.last_prune_failed = false;
    let scratch = bare(Kind::Namespace, "", "apps").labelled("helmfence.dev/keep", "false");
    let bucket = bare(Kind::of("s3.aws.upbound.io", "Bucket"), "", "logs");
    let is_taken_back = |object: &Object, others: Vec<Object>, policy: &str, knows_classes: bool| {
        let policy = Policy::of(Profile::Flux).overlaid(policy, &[]).unwrap();
        let classes = if knows_classes { Classes::of(Vec::new()) } else { Classes::default() };
        Graph::new(others).with_classes(classes).is_taken_back(object, &policy, NOW)
    };
    for (name, object, others, expected) in [
        ("a release", release(), vec![stuck(ago(2))], true),
        ("a claim", new(claim()), vec![stuck(ago(2))], true),
        ("a database", new(database()), vec![stuck(ago(2))], true),
        ("a bucket", new(bucket.clone()), vec![stuck(ago(2))], false),
        ("a release with a bucket", release().containing(&[&bucket]), vec![stuck(ago(2))], false),
        ("a release with no inventory", new(installed()), vec![stuck(ago(2))], false),
        ("from before the last good pass", release(), vec![stuck(ago(0))], false),
        ("with no good pass in the history", release(), vec![stuck(None)], false),
        ("over a day old", Object { created_at: ago(25), ..release() }, vec![stuck(ago(30))], false),
        ("where no prune fails", release(), vec![healthy], false),
        ("in a namespace that keeps nothing", release(), vec![stuck(ago(2)), scratch], false),
    ] {
        assert_eq!(is_taken_back(&object, others, "{}", true), expected, "{name}");
    }
    assert!(!is_taken_back(&release(), vec![stuck(ago(2))], "{}", false));
    assert!(!is_taken_back(&release(), vec![stuck(ago(2))], "keepVolumes: {atMost: 0s}", true));
}
