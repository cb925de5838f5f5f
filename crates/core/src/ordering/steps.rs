//! The steps file: the `rollingSync` steps of an Argo CD ApplicationSet, alone or in one.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::text::unquoted;
use crate::yaml;

const MOST_STEPS: usize = 1000;

#[derive(Debug)]
pub struct Steps(pub(super) Vec<Step>);

#[derive(Debug)]
pub(super) struct Step {
    expressions: Vec<Expression>,
    max_update: Option<MaxUpdate>,
}

#[derive(Clone, Copy, Debug)]
enum MaxUpdate {
    Count(usize),
    Percent(usize),
}

/// The file, and each level of an ApplicationSet on the way to its steps.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "`steps:` or an ApplicationSet")]
struct Level {
    steps: Option<Vec<WrittenStep>>,
    #[serde(alias = "strategy", alias = "rollingSync")]
    spec: Option<Box<Level>>,
}

// A misspelt key would leave a step with no expression, which selects everything.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenStep {
    match_expressions: Option<Vec<Expression>>,
    max_update: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

impl Level {
    fn into_steps(self) -> Option<Vec<WrittenStep>> {
        self.steps.or_else(|| self.spec?.into_steps())
    }
}

impl Steps {
    pub fn parse(text: &str) -> Result<Self, String> {
        let file = yaml::parse::<Level>(text).map_err(|error| error.to_string())?;
        let written = file.and_then(Level::into_steps).filter(|steps| !steps.is_empty()).ok_or(
            "no steps: expected `steps:`, or an ApplicationSet with spec.strategy.rollingSync.steps",
        )?;
        if written.len() > MOST_STEPS {
            return Err(format!("more than the limit of {MOST_STEPS} steps"));
        }
        let read = |(step, number)| Step::read(step).map_err(|why| format!("step {number}: {why}"));
        written.into_iter().zip(1..).map(read).collect::<Result<_, _>>().map(Self)
    }

    /// One step that selects everything, for a plan by dependencies alone.
    pub(super) fn single() -> Self {
        Self(vec![Step { expressions: Vec::new(), max_update: None }])
    }
}

impl Step {
    fn read(written: WrittenStep) -> Result<Self, String> {
        let expressions = written.match_expressions.unwrap_or_default();
        if let Some(other) = expressions.iter().find(|it| !["In", "NotIn"].contains(&&*it.operator))
        {
            return Err(format!("unknown operator {:?}; use In or NotIn", other.operator));
        }
        let max_update = written.max_update.as_ref().map(MaxUpdate::read).transpose()?;
        Ok(Self { expressions, max_update })
    }

    pub(super) fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.expressions.iter().all(|Expression { key, operator, values }| {
            let is_in = |value| values.iter().flatten().any(|listed| listed == value);
            labels.get(key).is_some_and(|value| is_in(value) == (operator == "In"))
        })
    }

    /// How many of its releases may be under way at once. As in Argo CD, a share is rounded down,
    /// but not to nothing.
    pub(super) fn limit(&self, releases: usize) -> Option<usize> {
        Some(match self.max_update? {
            MaxUpdate::Count(count) => count,
            MaxUpdate::Percent(0) => 0,
            MaxUpdate::Percent(share) => (releases.saturating_mul(share) / 100).max(1),
        })
    }
}

impl MaxUpdate {
    fn read(written: &Value) -> Result<Self, String> {
        let text = unquoted(written);
        match text.strip_suffix('%') {
            Some(share) => share.parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        }
        .map_err(|_| format!("maxUpdate {written} is neither a count nor a share such as 25%"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(yaml: &str) -> Step {
        Steps::parse(&format!("steps: [{{{yaml}}}]")).unwrap().0.remove(0)
    }

    #[test]
    #[rustfmt::skip]
    fn every_expression_must_match_and_any_value_may() {
        let labels = [("env", "qa"), ("ring", "1.10")].map(|(k, v)| (k.into(), v.into())).into();
        for (expressions, selects) in [
            ("{key: env, operator: In, values: [dev, qa]}", true),
            ("{key: env, operator: In, values: [dev]}", false),
            ("{key: env, operator: NotIn, values: [dev]}", true),
            ("{key: env, operator: NotIn, values: [dev, qa]}", false),
            ("{key: zone, operator: NotIn, values: [a]}", false),
            ("{key: env, operator: In, values: [qa]}, {key: ring, operator: In, values: [1.10]}", true),
            ("{key: env, operator: In, values: [qa]}, {key: ring, operator: In, values: [2]}", false),
            ("", true),
        ] {
            assert_eq!(step(&format!("matchExpressions: [{expressions}]")).selects(&labels), selects, "{expressions}");
        }
    }

    #[test]
    fn a_whole_application_set_is_read() {
        let text = "\u{feff}---\r\nkind: ApplicationSet\r\nspec:\r\n  template: {spec: {project: x}}\r\n  \
                    strategy:\r\n    type: RollingSync\r\n    rollingSync:\r\n      steps: [{}, {}]\r\n";
        assert_eq!(Steps::parse(text).unwrap().0.len(), 2);
    }

    #[test]
    fn a_share_rounds_down_but_not_to_nothing() {
        for (written, limit) in [("2", 2), ("25%", 2), ("1%", 1), ("0%", 0), ("0", 0)] {
            assert_eq!(step(&format!("maxUpdate: {written}")).limit(10), Some(limit));
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("steps: [{}, {matchExpressions: [{key: a, operator: Exists}]}]", r#"step 2: unknown operator "Exists""#),
            ("steps: [{matchExpression: []}]", "matchExpression"),
            ("steps: [{maxUpdate: -1}]", "step 1: maxUpdate -1"),
            ("kind: ApplicationSet\nspec: {}", "no steps"),
            ("steps: []", "no steps"),
            ("", "no steps"),
            (&format!("steps: [{}]", "{},".repeat(1001)), "limit of 1000"),
        ] {
            let error = Steps::parse(text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
