//! Whether the volumes of deleted claims are really kept.

use helmfence_core::chart::KEEP_VOLUMES_POLICY;
use helmfence_core::volumes::Exception;

use super::{Evidence, Outcome, REINSTALL};

#[derive(Default)]
pub struct Volumes {
    /// The admission policy and its binding are there.
    pub are_held_back: bool,
    /// The claims of the volumes that were waiting, and still are a few seconds later.
    pub waiting: Vec<String>,
    /// The volumes whose disks the provisioner has failed to erase.
    pub unerased: Vec<String>,
    pub kept: usize,
    /// Of those that are kept.
    pub never_expiring: usize,
    pub excepted_classes: Vec<(String, Exception)>,
}

pub(super) fn check(evidence: &Evidence) -> Outcome {
    if evidence.is_autopilot {
        return Outcome::note(
            "on GKE Autopilot a deleted claim's volume is erased, no Secret is kept, and the label \
             protects only Flux's kinds, data, namespaces, CRDs, Secrets, ConfigMaps, Services and workloads",
            "give the classes that hold your data the reclaim policy Retain",
        );
    }
    Outcome::of(&evidence.volumes, |volumes| {
        let Volumes { are_held_back, waiting, unerased, kept, .. } = volumes;
        let policy = format!("the ValidatingAdmissionPolicy {KEEP_VOLUMES_POLICY}");
        if let Some(first) = waiting.first() {
            let detail = format!(
                "{} waiting for the controller, such as that of claim {first}",
                waiting.len()
            );
            let fix = "get a replica running, with its rights. Do not remove the admission policy: that erases them";
            Outcome::fail(detail, fix)
        } else if let Some(first) = unerased.first() {
            let detail = format!("{} expired and not erased, such as {first}", unerased.len());
            Outcome::fail(
                detail,
                format!("see why the provisioner fails: kubectl describe pv {first}"),
            )
        } else if !evidence.keeps_volumes {
            let fix = "enforce, with policy.keepVolumes.atMost above 0s";
            Outcome::note(
                format!(
                    "a deleted claim's volume is erased; {kept} kept from earlier do not expire"
                ),
                fix,
            )
        } else if !are_held_back {
            Outcome::fail(format!("{policy} or its binding is missing"), REINSTALL)
        } else {
            what_is_kept(volumes)
        }
    })
}

fn what_is_kept(Volumes { kept, never_expiring, excepted_classes, .. }: &Volumes) -> Outcome {
    let (mut detail, mut fixes) = (format!("{kept} kept"), Vec::new());
    if *never_expiring > 0 {
        detail += &format!(", of which {never_expiring} will never expire");
        fixes.push("to see how to give them an expiry: helmfence volume list -A");
    }
    if !excepted_classes.is_empty() {
        let classes = excepted_classes.iter().map(|(name, why)| format!("{name}, because {why}"));
        detail += &format!("; not kept in class {}", Vec::from_iter(classes).join("; "));
        fixes.insert(0, "use another class for data that you cannot lose");
    }
    if fixes.is_empty() {
        Outcome::ok(format!("a deleted claim's volume is kept; {kept} now"))
    } else {
        Outcome::note(detail, fixes.join("; "))
    }
}

#[cfg(test)]
#[test]
fn a_volume_that_never_expires_does_not_hide_a_class_that_is_not_kept() {
    let excepted_classes = vec![("nfs".to_owned(), Exception::ReusedFolder)];
    let volumes = Volumes { kept: 3, never_expiring: 2, excepted_classes, ..Volumes::default() };
    let detail = what_is_kept(&volumes).detail;
    assert!(detail.contains("2 will never expire; not kept in class nfs"), "{detail}");
}
