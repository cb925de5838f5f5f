//! The ways forward that the read-only commands suggest.

use serde::Serialize;

use crate::prelude::*;

/// For one of the risks that `status` lists.
pub fn describe_risk(risk: &str) -> String {
    format!(
        "Protection does not cover this: {risk}. Have its chart give its volume claims the annotation helm.sh/resource-policy: keep, through its values or a post-renderer."
    )
}

/// The three ways on for an object that Git no longer has.
pub fn remedies_outside_git(id: &ObjectId, is_protected: bool) -> Vec<Remedy> {
    let back = Advice {
        purpose: "keep it as it was, put it back in Git, and then check".into(),
        ..advice::explain(id)
    };
    let uninstall =
        if is_protected { advice::uninstall_protected(id) } else { advice::uninstall(id) };
    vec![
        Remedy::of(back, "Its Kustomization takes it over again. Nothing is reinstalled."),
        Remedy::of(advice::abandon(id), "Keeps the workloads, with no owner."),
        Remedy::of(uninstall, "Destroys the workloads, and any volumes that it owns."),
    ]
}

/// A way forward, with what it would keep or destroy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remedy {
    #[serde(flatten)]
    pub advice: Advice,
    pub effect: String,
}

impl Remedy {
    pub fn new(purpose: impl Into<String>, command: String, effect: impl Into<String>) -> Self {
        Self::of(Advice::new(purpose, command), effect)
    }

    pub fn of(advice: Advice, effect: impl Into<String>) -> Self {
        Self { advice, effect: effect.into() }
    }

    /// For a suspended Kustomization or source, which the effect calls `name`.
    pub fn resumes(object: &Object, name: &str) -> Vec<Self> {
        let effect =
            format!("Once nobody holds {name}, Flux applies all that has changed meanwhile.");
        advice::resume(object).into_iter().map(|advice| Self::of(advice, &effect)).collect()
    }

    /// For a revision that is stuck. With it gone, Helm upgrades from the one before, or installs
    /// and takes over the objects that are there.
    pub fn delete_record(namespace: &str, secret: &str) -> Self {
        Self::new(
            "delete the stuck revision of Helm's record, if nobody is running helm on it",
            format!("kubectl delete secret {} -n {}", shell_word(secret), shell_word(namespace)),
            "Keeps the workloads, and loses the values of that revision.",
        )
    }
}
