//! The step function that sets the protection label.

use super::Edit;
use crate::prelude::*;

/// It always writes a value, because only `"false"` beats the policy. The edit's field manager is one
/// whose fields kustomize-controller leaves alone.
pub fn step(object: &Object, protects: bool) -> Option<Edit> {
    let edit = Edit::patch(object, |wanted| wanted.set_protect_label(protects));
    (edit.wanted != *object).then(|| edit.overriding_if_refused("lifting protection"))
}
