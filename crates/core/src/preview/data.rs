//! Names the data that goes with an object.

use super::charts::{Contents, Release};
use super::resource::Resource;
use super::{Sides, mounts, secrets, stateful_sets};
use crate::graph::Graph;
use crate::prelude::*;

/// What a release's uninstall puts at stake. `None` where the files do not tell.
///
/// What the uninstall would leave still goes where `is_swept` says that its namespace does.
pub(super) fn of_release(
    sides: &Sides,
    release: Release,
    is_swept: &dyn Fn(&ObjectId) -> bool,
) -> Option<Vec<ObjectId>> {
    let install = release.install();
    let contents = sides.charts.contents(install.clone())?;
    let (mut data, mut is_known) = (Vec::new(), install.gap().is_none());
    let goes = |it: &&Resource| !it.object.has_keep_in_template() || is_swept(&it.key);
    // An uninstall leaves a hook, but the next install deletes it.
    for object in contents.objects.values().filter(goes).chain(contents.lasting_hooks()) {
        match object.key.kind {
            Kind::HelmRelease => {
                let child = release.child(object, contents);
                let below = child.and_then(|child| of_release(sides, child, is_swept));
                is_known &= below.is_some();
                data.extend(below.into_iter().flatten());
            }
            Kind::Kustomization => is_known &= applies_no_data(sides, &object.key),
            _ if is_data_kind(object, sides.policy) => {
                data.extend(of_object(object, is_swept(&object.key)));
            }
            _ => {}
        }
    }
    if data.is_empty() && has_data(contents, sides.policy) {
        // Its claims stay, and the keys that open them do not.
        let keys = contents.objects.values().filter(goes).filter(|it| secrets::may_open_data(it));
        let generated = secrets::generated(sides.charts, &install, keys.collect());
        data.extend(generated.into_iter().map(|secret| secret.key.clone()));
    }
    (is_known || !data.is_empty()).then_some(data)
}

/// The same for a release that `new` replaces, which may start without claims that the old one leaves.
pub(super) fn of_replaced(
    sides: &Sides,
    old: Release,
    new: Release,
    is_swept: &dyn Fn(&ObjectId) -> bool,
) -> Option<Vec<ObjectId>> {
    let data = of_release(sides, old, is_swept);
    if data.as_ref().is_none_or(|it| !it.is_empty()) {
        return data;
    }
    let used = |release: Release| {
        let contents = sides.charts.contents(release.install());
        used_claims(contents.into_iter().flat_map(Contents::lasting))
    };
    let before = used(old);
    Some(if before.is_empty() { before } else { only_in(&before, &used(new)) })
}

fn applies_no_data(sides: &Sides, kustomization: &ObjectId) -> bool {
    let tree = &sides.rendering.old;
    let mut below =
        tree.nodes.values().filter(|it| tree.ancestry(it).any(|node| node.key() == kustomization));
    tree.nodes.contains_key(kustomization)
        && below
            .all(|it| it.build.is_ok() && !it.resources().any(|it| is_data_kind(it, sides.policy)))
}

/// Whether it has data, or may have.
pub(super) fn is_data_kind(object: &Resource, policy: &Policy) -> bool {
    let is_labelled = object.object.protect_label() == Some(true);
    let is_empty_set = stateful_sets::has_no_claims(object) && !is_labelled;
    (object.is_at_stake(policy) && !is_empty_set) || object.asks_for_storage
}

/// Whether a chart installs data, or mounts some.
pub(super) fn has_data(contents: &Contents, policy: &Policy) -> bool {
    let is_container = |it: &Resource| [Kind::Namespace, Kind::Crd].contains(&it.key.kind);
    contents.lasting().any(|object| {
        (is_data_kind(object, policy) && !is_container(object))
            || !mounts::named_claims(object).is_empty()
    })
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
    let data = Vec::from_iter(ids.filter(|it| policy.is_stateful_kind(&it.kind)).sorted().dedup());
    (!data.is_empty()).then_some(data)
}

/// The claims that these objects are, make or mount.
pub(super) fn used_claims<'a>(objects: impl IntoIterator<Item = &'a Resource>) -> Vec<ObjectId> {
    let of = |object| of_object(object, true).into_iter().chain(mounts::named_claims(object));
    objects.into_iter().flat_map(of).filter(|it| it.kind == Kind::VolumeClaim).unique().collect()
}

pub(super) fn only_in(these: &[ObjectId], others: &[ObjectId]) -> Vec<ObjectId> {
    these.iter().filter(|it| !others.contains(it)).cloned().collect()
}
