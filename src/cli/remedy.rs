//! What the read-only commands conclude. Nothing here does I/O: the commands bring the facts.

use helmfence_core::prelude::*;
use helmfence_core::rules::advice::{self, Advice};
use helmfence_core::text::shell_word;
use serde::Serialize;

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
        Remedy {
            advice: back,
            effect: "Its Kustomization takes it over again. Nothing is reinstalled.".into(),
        },
        Remedy {
            advice: advice::abandon(id),
            effect: "Keeps the workloads, with no owner.".into(),
        },
        Remedy {
            advice: uninstall,
            effect: "Destroys the workloads, and any volumes that it owns.".into(),
        },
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
        Self { advice: Advice::new(purpose, command), effect: effect.into() }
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
