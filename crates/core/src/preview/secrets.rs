//! The Secrets that a chart generates. A volume may open only with the values that they had at first.

use super::charts::{ChartReader, Contents, Install};
use super::resource::{Resource, SECRET, type_of};

/// Those of `secrets` that differ from one render to the next. That takes one more render, so ask
/// only about those that matter.
pub(super) fn generated<'a>(
    charts: &ChartReader,
    install: &Install,
    secrets: Vec<&'a Resource>,
) -> Vec<&'a Resource> {
    if secrets.is_empty() {
        return secrets;
    }
    let Some(again) = charts.contents(install.second_draw()) else { return Vec::new() };
    secrets.into_iter().filter(|secret| has_other_values(secret, again)).collect()
}

/// A certificate is issued anew without harm.
pub(super) fn may_open_data(resource: &Resource) -> bool {
    type_of(&resource.key) == SECRET && resource.body["tls.crt"].is_null()
}

/// Whether `contents` has the same Secret, with another value for one of its keys.
pub(super) fn has_other_values(secret: &Resource, contents: &Contents) -> bool {
    let Some(other) = contents.lasting().find(|it| it.key == secret.key) else { return false };
    let mut values = secret.body.as_object().into_iter().flatten();
    values.any(|(key, value)| other.body.get(key).is_some_and(|it| it != value))
}
