//! How to adopt or remove an orphan.

use super::{Doubt, ObjectState, Orphan};
use crate::cli::remedy::Remedy;
use crate::prelude::*;

impl Doubt {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoFluxHere => {
                "This cluster has no HelmRelease kind: Flux was removed, or manages it from \
                 another cluster. Check that one with --managed-from CONTEXT before you act."
            }
            Self::NoOwnerNamespace => {
                "The HelmRelease's namespace does not exist here: it was deleted, or is on another \
                 cluster. Check that one with --managed-from CONTEXT before you act."
            }
            Self::ClaimsUnseen => {
                "A HelmRelease in a namespace that you may not read could have adopted it."
            }
            Self::StorageUnseen => "Its Helm storage may be somewhere that you may not read.",
        }
    }
}

impl Orphan {
    /// Fills in `adopt` and `ways` from the rest.
    pub fn advised(self) -> Self {
        let remedies =
            [self.values(), self.unstick(), self.removal()].into_iter().flatten().collect();
        Self { adopt: self.adoption(), remedies, ..self }
    }

    fn adoption(&self) -> String {
        let fields = [
            ("releaseName", &self.release_name),
            ("targetNamespace", &self.target_namespace),
            ("storageNamespace", &self.storage_namespace),
        ];
        let known =
            fields.iter().filter_map(|(key, name)| Some(format!("{key}: {}", name.as_ref()?)));
        let which = match Vec::from_iter(known).join(", ") {
            fields if fields.is_empty() => format!("HelmRelease {} again", self.helm_release),
            fields => format!("a HelmRelease with {{{fields}}}"),
        };
        let first = self.stuck_status().map(|status| {
            format!(
                "Helm's record is stuck in {status}, on which an adoption fails: delete it first. "
            )
        });
        let first = first.unwrap_or_default();
        let printed = self.stored_as().map(|(name, storage)| format!(" `helmfence adopt {name} -n {storage} --source KIND/NAME` prints one that keeps them as they are."));
        format!(
            "{first}Create {which}. Flux then upgrades the workloads to its chart and values.{}",
            printed.unwrap_or_default()
        )
    }

    fn stuck_status(&self) -> Option<&str> {
        self.helm_status.as_deref().filter(|_| self.is_stuck)
    }

    fn unstick(&self) -> Option<Remedy> {
        self.stuck_status()?;
        Some(Remedy::delete_record(self.storage_namespace.as_ref()?, self.secret.as_ref()?))
    }

    fn stored_as(&self) -> Option<(String, String)> {
        let word = |name: &Option<String>| name.as_deref().map(shell_word);
        word(&self.release_name).zip(word(&self.storage_namespace))
    }

    fn values(&self) -> Option<Remedy> {
        let (name, storage) = self.stored_as()?;
        let command = format!("helm get values {name} -n {storage}");
        Some(Remedy::new("see the values that it has now", command, "They may hold secrets."))
    }

    fn removal(&self) -> Option<Remedy> {
        // Helm deletes whatever its manifest names, and looks for it in the storage namespace.
        let is_helm_safe = self.storage_namespace == self.target_namespace
            && self.objects.iter().all(|it| it.state == ObjectState::Present || it.is_kept_by_helm);
        if let Some((name, storage)) = self.stored_as().filter(|_| is_helm_safe) {
            let effect = "Destroys its workloads, and any volumes that it owns.";
            let command = format!("helm uninstall {name} -n {storage}");
            return Some(Remedy::new("remove it", command, effect));
        }
        let mut commands = self.deletes();
        let mut effect = "Destroys those objects, and runs none of the chart's hooks.".to_owned();
        if let Some((name, storage)) = self.stored_as() {
            commands.push(format!("kubectl delete secret -n {storage} -l owner=helm,name={name}"));
            effect += " Do not use helm uninstall here: it would delete the wrong objects.";
        }
        if self.objects.iter().any(|object| object.state == ObjectState::Unknown) {
            effect += " Objects that you may not read are left out.";
        }
        (!commands.is_empty()).then(|| Remedy::new("remove it", commands.join(" && "), effect))
    }

    /// One command for each namespace.
    fn deletes(&self) -> Vec<String> {
        let present = self.objects.iter().filter(|object| object.state == ObjectState::Present);
        let by_namespace = present.map(|it| &it.id).into_group_map_by(|id| &id.namespace);
        let command = |(namespace, ids): (&String, Vec<&ObjectId>)| {
            let place = (!namespace.is_empty()).then(|| format!(" -n {}", shell_word(namespace)));
            let word = |id: &&ObjectId| shell_word(&format!("{}/{}", id.kind.resource(), id.name));
            format!(
                "kubectl delete{} {}",
                place.unwrap_or_default(),
                ids.iter().map(word).join(" ")
            )
        };
        by_namespace.into_iter().sorted().map(command).collect()
    }
}
