//! Reads an AdmissionReview into the narrow view.

use std::collections::BTreeMap;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::chart::PROBE_NAME;
use crate::flux::helmrelease::chart::ChartSource;
use crate::object::{AllowDelete, MetadataOnly};
use crate::prelude::*;
use crate::rules::{Identity, Write, odd_label};
use crate::text::without_values;
use crate::volumes;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the body is not an admission.k8s.io/v1 AdmissionReview: {0}")]
    NotAReview(String),
    /// The mutating entry sees objects before their schema is checked.
    #[error("the review's HelmRelease cannot be read: {cause}")]
    UnreadableRelease { uid: String, cause: String },
}

#[derive(Debug)]
pub struct Review {
    pub uid: String,
    pub operation: String,
    pub user: UserInfo,
    pub field_manager: Option<String>,
    pub dry_run: bool,
    pub subject: Subject,
}

#[derive(Debug)]
pub enum Subject {
    Update {
        old: Box<Object>,
        new: Box<Object>,
        only_finalizers: bool,
    },
    Create(Box<Object>),
    Delete(Box<Object>),
    UpdateSource(Box<[ChartSource; 2]>),
    /// Of the marks that keep it.
    UpdateVolume(Box<volumes::changes::Change>),
    Probe,
    /// Such as a write to a subresource.
    Unguarded,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct Envelope<O> {
    api_version: String,
    kind: String,
    request: Request<O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct Request<O> {
    uid: String,
    kind: GroupKind,
    operation: String,
    sub_resource: Option<String>,
    name: Option<String>,
    user_info: Option<UserInfo>,
    dry_run: Option<bool>,
    options: Option<Options>,
    object: Option<O>,
    old_object: Option<O>,
}

#[derive(Deserialize)]
struct GroupKind {
    #[serde(default)]
    group: String,
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

impl<O> Request<O> {
    /// `None` for a subresource.
    fn kind(&self) -> Option<Kind> {
        self.sub_resource
            .as_deref()
            .is_none_or(str::is_empty)
            .then(|| Kind::of(&self.kind.group, &self.kind.kind))
    }

    fn into_review(self, subject: Subject) -> Review {
        Review {
            uid: self.uid,
            operation: self.operation,
            user: self.user_info.unwrap_or_default(),
            field_manager: self.options.and_then(|it| it.field_manager).filter(|it| !it.is_empty()),
            dry_run: self.dry_run.unwrap_or_default(),
            subject,
        }
    }
}

fn request<'a, O: Deserialize<'a>>(body: &'a [u8]) -> Result<Request<O>, String> {
    // Checked once here, the encoding is not checked again for each key and string.
    let body = str::from_utf8(body).map_err(|error| error.to_string())?;
    let envelope: Envelope<O> =
        serde_json::from_str(body).map_err(|error| without_values(&error))?;
    if envelope.kind != "AdmissionReview" || envelope.api_version != "admission.k8s.io/v1" {
        return Err(format!("it is {:?} of {:?}", envelope.kind, envelope.api_version));
    }
    Ok(envelope.request)
}

impl Review {
    pub fn read(body: &[u8]) -> Result<Self, Error> {
        match request::<Box<Object>>(body) {
            Ok(request) => Self::of(request, body, Some),
            Err(cause) => Self::of_metadata(body, cause),
        }
    }

    /// For a review whose objects are not shaped like the view, which only Flux's own kinds must be.
    fn of_metadata(body: &[u8], cause: String) -> Result<Self, Error> {
        let request = request::<&RawValue>(body).map_err(Error::NotAReview)?;
        if request.kind().is_some_and(|kind| RECONCILED.contains(&kind)) {
            return Err(Error::UnreadableRelease { uid: request.uid, cause });
        }
        Self::of(request, body, |raw| {
            Some(Box::new(serde_json::from_str::<MetadataOnly>(raw.get()).ok()?.into()))
        })
    }

    fn of<O>(
        mut request: Request<O>,
        body: &[u8],
        view: impl Fn(O) -> Option<Box<Object>>,
    ) -> Result<Self, Error> {
        let is_probe = request.dry_run == Some(true) && request.name.as_deref() == Some(PROBE_NAME);
        let kind = request.kind();
        let special = match (&kind, request.operation.as_str()) {
            (Some(Kind::Volume), "UPDATE") => volume_update(body),
            (Some(Kind::OciRepository | Kind::HelmChart), "UPDATE") => source_update(body),
            _ => None,
        };
        if let Some(subject) = special {
            return Ok(request.into_review(subject));
        }
        let [old, new] = [request.old_object.take(), request.object.take()].map(|object| {
            let mut object = view(object?)?;
            object.id.kind = kind.clone()?;
            Some(object)
        });
        // The name comes from the old object, because a collection delete has none in its request.
        let subject = match (&kind, request.operation.as_str(), old, new) {
            (Some(_), "CREATE", ..) if is_probe => Subject::Probe,
            (_, "CREATE", _, Some(new)) => Subject::Create(new),
            (_, "UPDATE", Some(old), Some(mut new)) => {
                // Only a write to the subresource changes the status, whatever this one sent.
                new.status.clone_from(&old.status);
                let only_finalizers =
                    old.finalizers != new.finalizers && !changes_more_than_finalizers(body);
                Subject::Update { old, new, only_finalizers }
            }
            (Some(Kind::Namespace | Kind::Crd), "DELETE", Some(old), _) if old.is_terminating() => {
                Subject::Unguarded
            }
            (_, "DELETE", Some(old), _) => Subject::Delete(old),
            (Some(Kind::HelmRelease | Kind::Kustomization), "UPDATE" | "DELETE", ..) => {
                return Err(Error::NotAReview(
                    "request.object or request.oldObject is missing".into(),
                ));
            }
            _ => Subject::Unguarded,
        };
        Ok(request.into_review(subject))
    }

    /// The source before and after. Which releases that affects is not in the review.
    pub fn source_update(&self) -> Option<(&ChartSource, &ChartSource)> {
        let Subject::UpdateSource(sources) = &self.subject else { return None };
        Some((&sources[0], &sources[1]))
    }

    /// `None` for a source, and for what helmfence does not guard.
    pub fn write(&self) -> Option<Write<'_>> {
        match &self.subject {
            Subject::Update { old, new, only_finalizers } => {
                Some(Write::Update { old, new, only_finalizers: *only_finalizers })
            }
            Subject::Delete(old) => Some(Write::Delete(old)),
            _ => None,
        }
    }

    /// About a label or an `allow-delete` that this write sets, and that does not mean what it seems to.
    /// It breaks no rule.
    pub fn typing_warnings(&self) -> Vec<String> {
        let mistakes = |object: &Object| {
            let complaint = AllowDelete::of(object).complaint(&object.id);
            Vec::from_iter(odd_label(object).into_iter().chain(complaint))
        };
        match &self.subject {
            Subject::Create(new) => mistakes(new),
            Subject::Update { old, new, .. } => {
                let (known, mut found) = (mistakes(old), mistakes(new));
                found.retain(|mistake| !known.contains(mistake));
                found
            }
            _ => Vec::new(),
        }
    }

    pub fn writer(&self) -> Identity<'_> {
        Identity {
            user: self.user.username.as_deref().unwrap_or_default(),
            field_manager: self.field_manager.as_deref(),
        }
    }
}

fn volume_update(body: &[u8]) -> Option<Subject> {
    let request = request::<volumes::Volume>(body).ok()?;
    volumes::changes::between(&request.old_object?, &request.object?)
        .map(|it| Subject::UpdateVolume(it.into()))
}

fn source_update(body: &[u8]) -> Option<Subject> {
    let request = request(body).ok()?;
    Some(Subject::UpdateSource([request.old_object?, request.object?].into()))
}

/// What a writer can change besides finalizers, unparsed. The API server writes both objects of
/// a review in one form, so equal values are equal bytes.
#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    metadata: ContentMetadata<'a>,
    spec: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContentMetadata<'a> {
    labels: Option<BTreeMap<String, &'a RawValue>>,
    annotations: Option<BTreeMap<String, &'a RawValue>>,
    #[serde(borrow)]
    owner_references: Option<&'a RawValue>,
}

impl Content<'_> {
    fn parts(&self) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
        let ContentMetadata { labels, annotations, owner_references } = &self.metadata;
        let maps = [("labels", labels), ("annotations", annotations)].into_iter();
        let maps = maps.flat_map(|(map, entries)| {
            entries.iter().flatten().map(move |(key, it)| (map, key.as_str(), Some(it.get())))
        });
        let whole = [("spec", self.spec), ("ownerReferences", *owner_references)];
        // kubectl rewrites that annotation for a change of finalizers too.
        maps.filter(|(_, key, _)| *key != LAST_APPLIED)
            .chain(whole.map(|(name, value)| (name, "", value.map(RawValue::get))))
    }
}

/// A second pass, which only a write that changes finalizers pays for.
fn changes_more_than_finalizers(body: &[u8]) -> bool {
    match request::<Content>(body) {
        Ok(Request { object: Some(new), old_object: Some(old), .. }) => {
            !old.parts().eq(new.parts())
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kind::HELM_GROUP;

    fn read(kind: Value, old: Value, new: Value) -> Result<Review, Error> {
        let request = json!({"uid": "u", "kind": kind, "operation": "UPDATE", "oldObject": old, "object": new});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        Review::read(review.to_string().as_bytes())
    }

    fn release_kind(version: &str) -> Value {
        json!({"group": HELM_GROUP, "version": version, "kind": "HelmRelease"})
    }

    #[test]
    fn a_change_beyond_the_view_still_counts_as_more_than_finalizers() {
        let old = json!({"metadata": {"finalizers": ["a"]}, "spec": {"values": {"n": 1}}});
        for (metadata, n, expected) in [
            (json!({}), 1, true),
            (json!({"labels": {}, "annotations": {LAST_APPLIED: "x"}}), 1, true),
            (json!({}), 2, false),
            (json!({"annotations": {"other": "x"}}), 1, false),
        ] {
            let new = json!({"metadata": metadata, "spec": {"values": {"n": n}}});
            let review = read(release_kind("v2"), old.clone(), new.clone()).unwrap();
            let Some(Write::Update { only_finalizers, .. }) = review.write() else {
                panic!("{review:?}")
            };
            assert_eq!(only_finalizers, expected, "{new}");
        }
    }

    #[test]
    fn the_status_that_an_update_sends_counts_for_nothing() {
        let [old, new] = ["stored", "sent"].map(|it| json!({"status": {"storageNamespace": it}}));
        let review = read(release_kind("v2"), old, new).unwrap();
        let Some(Write::Update { new, .. }) = review.write() else { panic!("{review:?}") };
        assert_eq!(new.status.storage_namespace.as_deref(), Some("stored"));
    }

    #[test]
    fn an_inventory_reads_alike_from_a_review_and_from_an_object() {
        let ids = ["apps_data__PersistentVolumeClaim", "_a<\"}__b_rbac.authorization.k8s.io_Role"];
        let entries = ids.map(|id| json!({"id": id, "v": "v1"}));
        for (inventory, count) in [(json!({"entries": entries}), 2), (json!({}), 0)] {
            let old = json!({"status": {"inventory": inventory}});
            let review = read(release_kind("v2"), old.clone(), json!({})).unwrap();
            let Some(Write::Update { new, .. }) = review.write() else { panic!("{review:?}") };
            assert_eq!(new.entries().count(), count);
            assert_eq!(new.status, Object::deserialize(old).unwrap().status);
        }
    }

    #[test]
    fn every_version_is_guarded_and_no_other_kind() {
        for version in ["v2", "v2beta2", "v2beta1"] {
            assert!(read(release_kind(version), json!({}), json!({})).unwrap().write().is_some());
        }
        let odd = json!({"spec": {"suspend": "sometimes"}});
        let other = read(json!({"group": "batch", "kind": "Job"}), odd.clone(), odd.clone());
        assert!(other.unwrap().write().is_none());
        assert!(matches!(
            read(release_kind("v2"), json!({}), odd),
            Err(Error::UnreadableRelease { .. })
        ));
    }
}
