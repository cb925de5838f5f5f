//! Turns the difference between two views of a release into a JSON patch for the whole object.

use json_patch::jsonptr::PointerBuf;
use json_patch::{Patch, PatchOperation, TestOperation};
use serde_json::{Value, json};

use super::Object;
use crate::kind::Kind;

impl Object {
    /// The patch that gives the object behind `self` the finalizers, labels, annotations, holders
    /// and `spec.suspend` of `wanted`, and a Kustomization its policy on delete.
    ///
    /// `wanted` may edit and append `managers`, but not remove or reorder them: entries are
    /// patched by index. The API server drops an entry that owns nothing.
    pub fn patch_to(&self, wanted: &Object) -> Patch {
        json_patch::diff(&self.project(), &wanted.project())
    }

    /// The same patch, failing unless the object is still exactly the one that was read. Testing
    /// a finalizer's index would not do: helm-controller rewrites the list without a lock.
    pub fn guarded_patch_to(&self, wanted: &Object) -> Patch {
        let test = |(field, value): (&str, &String)| {
            let path = PointerBuf::from_tokens(["metadata", field]);
            PatchOperation::Test(TestOperation { path, value: json!(value) })
        };
        let tests = [("uid", &self.uid), ("resourceVersion", &self.resource_version)].map(test);
        Patch(tests.into_iter().chain(self.patch_to(wanted).0).collect())
    }

    /// The writable part of the view, with a parent wherever the real object has one.
    fn project(&self) -> Value {
        let mut object = json!({"metadata": {}, "spec": {}});
        let metadata = &mut object["metadata"];
        if !self.finalizers.is_empty() {
            metadata["finalizers"] = json!(self.finalizers);
        }
        if !self.labels.is_empty() {
            metadata["labels"] = json!(self.labels);
        }
        if self.other_annotations.bytes > 0 || !self.annotations.is_empty() {
            metadata["annotations"] = json!(self.annotations);
        }
        if !self.managers.is_empty() {
            metadata["managedFields"] =
                self.managers.iter().map(|entry| entry.project(&self.id.kind)).collect();
        }
        if let Some(suspend) = self.spec.suspend {
            object["spec"]["suspend"] = suspend.into();
        }
        if self.id.kind == Kind::Kustomization {
            object["spec"]["prune"] = self.spec.prune.into();
            object["spec"]["deletionPolicy"] = json!(self.spec.deletion_policy);
        }
        object
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::flux::SuspensionExt;

    #[test]
    fn a_patch_leaves_alone_what_the_view_does_not_show() {
        let mut object = json!({
            "metadata": {
                "annotations": {"other": "kept", "helmfence.dev/suspended-by": "alice"},
                "finalizers": ["a", "fence", "b", "fence"],
                "managedFields": [
                    {"manager": "git", "fieldsV1": {"f:spec": {"f:suspend": {}, "f:values": {}}}},
                    {"manager": "flux", "fieldsV1": {"f:spec": {"f:suspend": {}}}},
                ],
            },
            "spec": {"suspend": true, "values": {"kept": true}},
        });
        let read = Object::deserialize(&object).unwrap();
        let mut wanted = read.clone();
        wanted.annotations.clear();
        wanted.remove_finalizer("fence");
        wanted.drop_share("git");
        wanted.drop_share("flux");
        wanted.spec.suspend = None;

        json_patch::patch(&mut object, &read.patch_to(&wanted)).unwrap();

        let expected = json!({
            "metadata": {
                "annotations": {"other": "kept"},
                "finalizers": ["a", "b"],
                "managedFields": [
                    {"manager": "git", "fieldsV1": {"f:spec": {"f:values": {}}}},
                    {"manager": "flux", "fieldsV1": {}},
                ],
            },
            "spec": {"values": {"kept": true}},
        });
        assert_eq!(object, expected);
    }
}
