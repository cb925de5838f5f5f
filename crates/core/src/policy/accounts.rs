//! The ways in which a policy names writers.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::name;

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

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
