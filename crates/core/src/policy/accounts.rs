//! The ways in which a policy names writers.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::name;
use crate::prelude::*;

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// One refused DELETE from it would leave a namespace Terminating for ever.
pub const NAMESPACE_CONTROLLER: [&str; 2] =
    ["system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"];
pub const GARBAGE_COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
const VOLUME_BINDER: &str = "system:serviceaccount:kube-system:persistent-volume-binder";

impl super::Policy {
    /// Whether the writer is one of Flux's controllers, or an account that one of them may impersonate for this object.
    pub fn is_flux(&self, user: &str, object: &Object) -> bool {
        let Some((namespace, _)) = split(user) else { return false };
        let mut parents = object.kustomization().into_iter().chain(object.parent_chart());
        ![NAMESPACE_CONTROLLER[0], GARBAGE_COLLECTOR, VOLUME_BINDER].contains(&user)
            && (self.is_flux_namespace(namespace) || parents.any(|it| it.namespace == namespace))
    }

    /// The account that Flux deletes it under, unless Flux impersonates another.
    pub(crate) fn controller_that_deletes(&self, object: &Object) -> String {
        let Some(helm_controller) = self.helm_controllers.first() else { return String::new() };
        if object.kustomization().is_none() && object.parent_chart().is_some() {
            return helm_controller.to_string();
        }
        ServiceAccount { name: KUSTOMIZE_CONTROLLER.into(), ..helm_controller.clone() }.to_string()
    }

    /// Whether Flux's controllers run there.
    pub fn is_flux_namespace(&self, namespace: &str) -> bool {
        self.helm_controllers.iter().any(|account| account.namespace == namespace)
    }

    /// The policy does not name this account, so it goes by Flux's own name for it.
    pub fn is_kustomize_controller(&self, user: &str) -> bool {
        split(user).is_some_and(|(namespace, name)| {
            name == KUSTOMIZE_CONTROLLER && self.is_flux_namespace(namespace)
        })
    }
}

pub fn is_service_account(user: &str) -> bool {
    split(user).is_some()
}

fn split(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')
}

/// `system:serviceaccount:NAMESPACE:NAME`
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
#[display("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}")]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

impl ServiceAccount {
    pub fn is(&self, user: &str) -> bool {
        split(user) == Some((&self.namespace, &self.name))
    }
}

impl TryFrom<String> for ServiceAccount {
    type Error = String;

    fn try_from(user: String) -> Result<Self, String> {
        match split(&user) {
            Some((namespace, name)) if name::is_namespace(namespace) && name::is_object(name) => {
                Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
            }
            _ => Err(format!("{user:?} is not of the form {SERVICE_ACCOUNT_PREFIX}NAMESPACE:NAME")),
        }
    }
}

/// A user name in which `*` stands for any text and `?` for one character. The chart turns the
/// same two into a regular expression, so there are no others.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct UserPattern(WildMatch);

impl UserPattern {
    pub fn matches(&self, user: &str) -> bool {
        self.0.matches(user)
    }
}

impl From<String> for UserPattern {
    fn from(pattern: String) -> Self {
        Self(WildMatch::new(&pattern))
    }
}
