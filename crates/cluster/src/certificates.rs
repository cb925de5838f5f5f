//! The server's own Secret, and the `caBundle` of its webhook configurations.

use std::collections::BTreeMap;
use std::future::ready;

use futures::{Stream, StreamExt, stream};
use helmfence_core::chart::{FIELD_MANAGER, NAME};
use helmfence_core::prelude::*;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
    WebhookClientConfig,
};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::{ObjectMeta, Patch};
use kube::core::{PartialObjectMeta, Request};
use kube::runtime::watcher;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::objects::{requests, under};
use crate::watch::logged;
use crate::{Cluster, Error, Typed};

/// What Helm knows its objects by. A label that an upgrade changes would conflict with its Apply.
const MARKS_OF_OWNERSHIP: [&str; 5] = [
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

/// A validating or a mutating one.
#[derive(Deserialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
#[display("the {kind} {NAME}")]
pub struct WebhookConfiguration {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
    #[serde(skip)]
    collection: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub failure_policy: Option<String>,
    pub client_config: WebhookClientConfig,
    #[serde(default)]
    pub rules: Vec<RuleWithOperations>,
}

impl WebhookConfiguration {
    /// The `caBundle` of each entry, empty where it has none.
    pub fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        let bundles = self.webhooks.iter().map(|entry| entry.client_config.ca_bundle.as_ref());
        bundles.map(|bundle| bundle.map_or(&[][..], |bytes| &bytes.0))
    }

    /// Metadata for an object that goes when this does, be it by Helm or the garbage collector.
    fn dependent(&self) -> ObjectMeta {
        let marks = |all: &Option<BTreeMap<String, String>>| {
            let mut marks = all.clone()?;
            marks.retain(|key, _| MARKS_OF_OWNERSHIP.contains(&key.as_str()));
            Some(marks)
        };
        let owner = OwnerReference {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            name: NAME.to_owned(),
            uid: self.metadata.uid.clone().unwrap_or_default(),
            ..OwnerReference::default()
        };
        ObjectMeta {
            labels: marks(&self.metadata.labels),
            annotations: marks(&self.metadata.annotations),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        }
    }
}

impl Cluster {
    /// Those of the two that exist, the validating one first.
    pub async fn webhook_configurations(&self) -> Result<Vec<WebhookConfiguration>, Error> {
        let mut configurations = Vec::new();
        for kind in [
            requests::<ValidatingWebhookConfiguration>(None),
            requests::<MutatingWebhookConfiguration>(None),
        ] {
            let (collection, read) = (kind.url_path.clone(), self.get_at(kind, NAME).await?);
            configurations.extend(read.map(|read| WebhookConfiguration { collection, ..read }));
        }
        Ok(configurations)
    }

    /// Fails with a conflict if the configuration has changed since it was read.
    ///
    /// Not an Apply, which would share the entries themselves and keep one that the chart drops.
    pub async fn set_ca_bundle(
        &self,
        configuration: &WebhookConfiguration,
        bundle: &[u8],
    ) -> Result<(), Error> {
        let client_config = json!({"caBundle": ByteString(bundle.to_vec())});
        let entry = |entry: &Webhook| json!({"name": entry.name, "clientConfig": client_config});
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": configuration.metadata.resource_version},
            "webhooks": Vec::from_iter(configuration.webhooks.iter().map(entry)),
        }));
        let params = under(FIELD_MANAGER);
        let request = Request::new(&configuration.collection).patch(NAME, &params, &patch)?;
        self.call::<IgnoredAny>(request).await.map(drop)
    }

    /// Replaces the data of the Secret as it was `read`, or creates it for `owner`. Fails with a
    /// conflict if somebody else was first.
    pub async fn write_secret(
        &self,
        id: &ObjectId,
        read: Option<Secret>,
        data: BTreeMap<String, ByteString>,
        owner: Option<&WebhookConfiguration>,
    ) -> Result<(), Error> {
        let data = Some(data);
        if let Some(read) = read {
            return self.replace(&Secret { data, ..read }).await.map(drop);
        }
        let mut metadata = owner.map(WebhookConfiguration::dependent).unwrap_or_default();
        (metadata.namespace, metadata.name) = (Some(id.namespace.clone()), Some(id.name.clone()));
        self.create(&Secret { metadata, data, ..Secret::default() }, false).await.map(drop)
    }

    /// Yields whenever the Secret or a webhook configuration may have changed.
    pub fn watch_certificate_objects(
        &self,
        secret: &ObjectId,
    ) -> impl Stream<Item = ()> + Send + use<> {
        let client = || self.client.clone();
        stream::select_all([
            changes::<Secret>(Api::namespaced(client(), &secret.namespace), &secret.name),
            changes::<ValidatingWebhookConfiguration>(Api::all(client()), NAME),
            changes::<MutatingWebhookConfiguration>(Api::all(client()), NAME),
        ])
    }
}

fn changes<K: Typed>(api: Api<PartialObjectMeta<K>>, name: &str) -> stream::BoxStream<'static, ()> {
    let by_name = watcher::Config::default().fields(&format!("metadata.name={name}"));
    logged(api, by_name).filter(|it| ready(!matches!(it, watcher::Event::Init))).map(drop).boxed()
}
