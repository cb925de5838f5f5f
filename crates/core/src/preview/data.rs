//! Names the data that goes with an object.

use super::charts::Release;
use super::resource::Resource;
use super::{Sides, stateful_sets};
use crate::graph::Graph;
use crate::prelude::*;

/// What a release's uninstall deletes. `None` where its chart could not be rendered.
///
/// What the uninstall would leave still goes where `is_swept` says that its namespace does.
pub(super) fn of_release(
    sides: &Sides,
    release: Release,
    is_swept: &dyn Fn(&ObjectId) -> bool,
) -> Option<Vec<ObjectId>> {
    let contents = sides.charts.contents(release)?;
    let (mut data, mut is_known) = (Vec::new(), true);
    let goes = |it: &&Resource| !it.object.has_keep_in_template() || is_swept(&it.key);
    for object in contents.objects.values().filter(goes) {
        if RECONCILED.contains(&object.key.kind) {
            let below =
                release.child(object, contents).and_then(|it| of_release(sides, it, is_swept));
            is_known &= below.is_some();
            data.extend(below.into_iter().flatten());
        } else if object.is_at_stake(sides.policy) {
            data.extend(of_object(object, is_swept(&object.key)));
        }
    }
    (is_known || !data.is_empty()).then_some(data)
}

/// A StatefulSet's claims if they go too, and otherwise the object itself.
pub(super) fn of_object(object: &Resource, is_swept: bool) -> Vec<ObjectId> {
    let claims = stateful_sets::claims(object);
    let goes_alone = claims.is_empty() || (stateful_sets::leaves_claims(object) && !is_swept);
    if goes_alone { vec![object.key.clone()] } else { claims }
}

/// What is known to go with a namespace or a CRD. `None` for nothing: the cluster may have more.
pub(super) fn of_container(
    container: &Resource,
    world: &Graph,
    policy: &Policy,
) -> Option<Vec<ObjectId>> {
    let ids = world.edges(&container.object, policy).into_iter().map(|(_, id)| id);
    let data = Vec::from_iter(ids.filter(|it| policy.holds_state(&it.kind)).sorted().dedup());
    (!data.is_empty()).then_some(data)
}

/// The claims that a release has, wherever they come from.
pub(super) fn claims_of(sides: &Sides, release: Release) -> Vec<ObjectId> {
    claims_in(sides.charts.contents(release).into_iter().flat_map(|it| it.objects.values()))
}

pub(super) fn claims_in<'a>(objects: impl Iterator<Item = &'a Resource>) -> Vec<ObjectId> {
    let claims = objects.flat_map(|it| of_object(it, true));
    claims.filter(|it| it.kind == Kind::VolumeClaim).collect()
}

pub(super) fn added_claims<'a>(
    old: impl IntoIterator<Item = &'a Resource>,
    new: impl IntoIterator<Item = &'a Resource>,
) -> Vec<ObjectId> {
    only_in(&claims_in(new.into_iter()), &claims_in(old.into_iter()))
}

pub(super) fn only_in(these: &[ObjectId], others: &[ObjectId]) -> Vec<ObjectId> {
    these.iter().filter(|it| !others.contains(it)).cloned().collect()
}
