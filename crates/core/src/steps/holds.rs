//! The step functions that take and give up a share of a live release's suspension.

use super::{Edit, Method};
use crate::flux::HoldNote;
use crate::forecast::{ClusterState, Event, forecast};
use crate::object::OVERRIDE_ANNOTATION;
use crate::prelude::*;

/// Joins or begins a suspension as the hold `name`.
pub fn take(release: &Object, name: &str, note: &HoldNote) -> Option<Edit> {
    let present = release.holds().find(|hold| hold.name == name).map(|hold| hold.note);
    let note = present.clone().unwrap_or_default().renewed(note);
    if present.as_ref() == Some(&note) {
        return None;
    }
    let (manager, key) = (Hold::manager_of(name), Hold::annotation_of(name));
    let mut edit = Edit::patch(release, |wanted| {
        if !release.is_suspended() {
            // An owner of `false` loses the field, and does not become a holder.
            wanted.managers.iter_mut().for_each(|entry| entry.owns_suspend = false);
        }
        wanted.spec.suspend = Some(true);
        wanted.set_annotation(&key, Some(&serde_json::json!(note).to_string()));
        let entry = wanted.entry_mut(&manager, true);
        entry.owns_suspend = true;
        entry.annotations = vec![key];
    });
    edit.method = Method::ApplySuspension;
    Some(edit.under(&manager))
}

/// What Flux would destroy, if ending the share of `manager` would resume the release into a reinstall.
pub fn reinstall_on_resume(
    release: &Object,
    manager: &str,
    policy: &Policy,
    state: &ClusterState,
) -> Option<String> {
    let resumes = release.is_release()
        && release.is_suspended()
        && release.holders().iter().all(|holder| *holder == manager);
    forecast(release, Event::Resume, policy, state).pending_reinstall(release).filter(|_| resumes)
}

/// Gives up the hold `name` and nothing else. On a terminating release that could start the
/// uninstall, so there it does nothing.
pub fn give_up(release: &Object, name: &str) -> Option<Edit> {
    let manager = Hold::manager_of(name);
    if release.is_terminating() || !release.holders().contains(manager.as_str()) {
        return None;
    }
    let edit = Edit::patch(release, |wanted| {
        wanted.set_annotation(&Hold::annotation_of(name), None);
        match release.sole_holder() {
            Some(_) => wanted.spec.suspend = None,
            None => wanted.drop_share(&manager),
        }
    });
    Some(edit.under(&manager))
}

/// Removes somebody else's share by override, and then ends a suspension that nobody holds.
/// As two writes, the first always leaves a record, and the second gets the usual repairs.
pub fn remove_holder(release: &Object, manager: &str) -> Option<Edit> {
    if release.is_terminating() || !release.is_suspended() {
        return None;
    }
    let reason = format!("removing the share of {manager} at");
    if release.holders().contains(manager) {
        let edit = Edit::patch(release, |wanted| {
            wanted.drop_share(manager);
            if let Some(name) = Hold::name_of(manager) {
                wanted.set_annotation(&Hold::annotation_of(name), None);
            }
        });
        return Some(edit.overriding(reason));
    }
    let was_removed =
        release.annotation(OVERRIDE_ANNOTATION).is_some_and(|value| value.starts_with(&reason));
    (was_removed && release.holders().is_empty()).then(|| {
        Edit::patch(release, |wanted| {
            wanted.spec.suspend = None;
            wanted.set_annotation(OVERRIDE_ANNOTATION, None);
        })
    })
}
