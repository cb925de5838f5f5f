//! Claims that an operator's object owns. Replaced one by one, they would make the operator fail over to
//! an empty replica, so the object has to go first.

use helmfence_cluster::volumes::VolumeListing;
use helmfence_core::volumes::{Claim, State};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::prelude::*;

pub fn owner_in(namespace: &str, owner: &OwnerReference) -> (ObjectId, String) {
    let kind = Kind::of_manifest(&owner.api_version, &owner.kind);
    (ObjectId::new(kind, namespace, &owner.name), owner.uid.clone())
}

/// Fails with the safe order. The last argument is the volume, its claim, and the claim that is to get it.
pub async fn refuse_if_owned(
    reader: &ClusterReader<'_>,
    listing: &VolumeListing,
    claim: &Claim,
    (volume, from, into): (&str, &ObjectId, &ObjectId),
) -> Result<()> {
    let (id, Some(owner)) = (claim.id(), claim.operator()) else { return Ok(()) };
    let reference @ (object, _) = &owner_in(&id.namespace, owner);
    let applier = match reader.owner(reference).await {
        Lookup::Missing => return Ok(()),
        live => live.found().and_then(Object::parent),
    };
    let word = shell_word(&format!("{}/{}", object.kind.resource(), object.name));

    let mut commands = Vec::from_iter(applier.iter().map(|it| advice::wait(it, "restore").command));
    commands.push(format!(
        "kubectl delete {word} -n {} --cascade=foreground",
        shell_word(&id.namespace)
    ));
    commands.push(restore_command(volume, from, into));
    let is_sibling = |other: &Claim| other.operator().is_some_and(|it| it.uid == owner.uid);
    let mut siblings = listing.unclaimed();
    siblings.retain(|it| {
        it.state != State::Retained
            && it.claim_id() != *from
            && listing.claims.get(&it.claim_id()).is_some_and(is_sibling)
    });
    // The oldest volume of each is the one from before the accident.
    siblings.dedup_by_key(|it| it.claim_id());
    commands.extend(
        siblings.iter().map(|it| restore_command(&it.volume, &it.claim_id(), &it.claim_id())),
    );
    if let Some(applier) = &applier {
        commands.push(format!("helmfence resume {} --hold=restore", applier.as_own_arguments()));
        if applier.kind == Kind::HelmRelease {
            commands.push(format!("flux reconcile helmrelease {} --force", applier.as_arguments()));
        }
    }
    let object = clean(&format!("{object:#}")).into_owned();
    let last = applier.map_or(format!("\nThen create {object} again."), |_| String::new());
    bail!(
        "claim {id} belongs to {object}, whose operator could fail over to an empty replica. Nothing was changed.\n\
         Delete that object first, restore all its claims, and then let it come back. Its present volumes are kept too:\n  {}{last}",
        commands.join("\n  ")
    )
}

fn restore_command(volume: &str, from: &ObjectId, into: &ObjectId) -> String {
    let into = if from == into { String::new() } else { format!(" --into {into}") };
    format!("helmfence volume restore {from}{into} --volume {}", shell_word(volume))
}
