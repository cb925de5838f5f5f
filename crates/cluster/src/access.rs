//! Who somebody is, and whether they may override.

use helmfence_core::policy::ServiceAccount;
use helmfence_core::prelude::*;
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec, SubjectAccessReviewStatus,
};

use crate::{Cluster, Error};

/// For the kinds that are not Flux's, the verb must cover every release of their namespace.
fn override_verb(id: &ObjectId) -> Option<ResourceAttributes> {
    let releases = ObjectId::release(id.place(), "");
    Some(attributes("override", if RECONCILED.contains(&id.kind) { id } else { &releases }))
}

/// An empty name asks about every object in the namespace.
pub(super) fn attributes(verb: &str, id: &ObjectId) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(id.kind.group().to_owned()),
        resource: Some(id.kind.plural().to_owned()),
        namespace: Some(id.namespace.clone()),
        name: Some(id.name.clone()),
        ..ResourceAttributes::default()
    }
}

impl Cluster {
    pub async fn user_may_override(&self, user: UserInfo, id: &ObjectId) -> Result<bool, Error> {
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: override_verb(id),
            ..SubjectAccessReviewSpec::default()
        };
        let review =
            self.create(&SubjectAccessReview { spec, ..Default::default() }, false).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub async fn account_access(
        &self,
        account: &ServiceAccount,
        attributes: ResourceAttributes,
    ) -> Result<SubjectAccessReviewStatus, Error> {
        let in_namespace = format!("system:serviceaccounts:{}", account.namespace);
        let groups = ["system:authenticated", "system:serviceaccounts", &in_namespace];
        let spec = SubjectAccessReviewSpec {
            user: Some(account.to_string()),
            groups: Some(groups.map(String::from).to_vec()),
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let review =
            self.create(&SubjectAccessReview { spec, ..Default::default() }, false).await?;
        Ok(review.status.unwrap_or_default())
    }

    /// Whether the caller may.
    pub async fn may_override(&self, id: &ObjectId) -> Result<bool, Error> {
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: override_verb(id),
            ..Default::default()
        };
        let review =
            self.create(&SelfSubjectAccessReview { spec, ..Default::default() }, false).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// The caller's user name, as the webhook will see it.
    pub async fn user(&self) -> Result<String, Error> {
        let review = self.create(&SelfSubjectReview::default(), false).await?;
        Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }
}
