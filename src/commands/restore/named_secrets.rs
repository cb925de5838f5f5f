//! The Secrets that a volume names itself, such as its encryption key. A PersistentVolume's source cannot
//! change, so it goes on naming them where they are after a move.

use helmfence_core::restore::{Plan, Snapshot};
use helmfence_core::secrets::Reach;
use helmfence_core::steps::protect;

use crate::prelude::*;

/// A Secret in the namespace that its volume leaves.
pub struct NamedSecret {
    volume: String,
    id: ObjectId,
    exists: bool,
}

impl NamedSecret {
    /// It fails where the plan would delete one.
    pub async fn read_all(cluster: &Cluster, plan: &Plan, seen: &Snapshot) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for binding in &plan.bindings {
            let Some(volume) = seen.volumes.get(&binding.volume) else { continue };
            for (namespace, name) in Reach::of(volume).secrets {
                let (volume, id) = (
                    binding.volume.clone(),
                    ObjectId::new(Kind::of("", "Secret"), namespace, name),
                );
                if plan.taken_secrets.contains(&id) {
                    bail!(
                        "volume {volume} needs Secret {id}, which the uninstall would delete\nFirst give that \
                         Secret the annotation helm.sh/resource-policy: keep in the chart."
                    );
                }
                if id.namespace == binding.from.namespace && id.namespace != binding.into.namespace
                {
                    let exists = cluster.read(&id).await?.is_some();
                    found.push(Self { volume, id, exists });
                }
            }
        }
        Ok(found)
    }

    pub fn describe(&self) -> String {
        let Self { volume, id, .. } = self;
        let needs = format!("Volume {volume} goes on needing Secret {id}");
        if self.exists {
            format!(
                "{needs}, so that Secret and namespace {} get the label {PROTECT_LABEL}.",
                id.namespace
            )
        } else {
            let (name, namespace) = (shell_word(&id.name), shell_word(&id.namespace));
            format!(
                "{needs}, which is gone. No pod can mount the volume until you bring it back and protect it: \
                 helmfence restore secret/{name} -n {namespace} && helmfence protect namespace/{namespace}"
            )
        }
    }

    pub async fn protect(&self, writer: &Writer) -> Result<()> {
        if !self.exists {
            return Ok(());
        }
        for id in [ObjectId::of_namespace(&self.id.namespace), self.id.clone()] {
            if let Some(object) = writer.cluster.read(&id).await? {
                let labelled = writer.converge(object, |it| Ok(protect::step(it, true))).await;
                labelled.with_context(|| format!("cannot protect {id:#}"))?;
            }
        }
        Ok(())
    }
}
