use super::*;
use crate::helmrelease::OWN_FENCE;
use crate::helmrelease::fixture::*;
use crate::policy::Profile;

fn explained(release: &Release, around: &Surroundings) -> Explanation {
    explain(release, &Policy::of(Profile::Flux), around, NOW)
}

fn owner(finalizer: &str, presence: Presence) -> Surroundings {
    Surroundings { owners: [(finalizer.to_owned(), presence)].into(), ..Surroundings::default() }
}

/// The second word of each command.
fn verbs(explanation: &Explanation) -> Vec<&str> {
    explanation.ways.iter().filter_map(|way| way.advice.command.split(' ').nth(1)).collect()
}

#[test]
#[rustfmt::skip]
fn each_situation_has_its_causes_and_ways() {
    let quiet = Surroundings::default;
    let held = || installed().held("freeze", "").with(OWN_FENCE);
    let no_secret = Surroundings { missing_credential: Some(Credential::KubeConfig("k".into())), ..quiet() };
    let claimed = Surroundings { claimants: vec![ReleaseId::new("apps", "new")], ..quiet() };
    for (release, around, causes, ways) in [
        (installed(), quiet(), "active on-delete", ""),
        (installed().suspended_by("flux"), quiet(), "suspended on-delete", "resume abandon uninstall"),
        (held().applied_by("backup"), quiet(), "suspended fenced on-delete", "resume resume abandon uninstall"),
        (held(), claimed, "suspended fenced claimed-twice on-delete", "resume abandon"),
        (held().deleted(), owner(OWN_FENCE, Presence::Gone), "deleted-suspended fenced on-delete", "abandon uninstall"),
        (installed().with(OWN_FENCE), owner(OWN_FENCE, Presence::Gone), "active fence-owner-gone on-delete", "patch"),
        (installed().plunged(), owner(FENCE, Presence::Running), "suspended fenced on-delete", "abandon uninstall"),
        (installed().plunged(), owner(FENCE, Presence::Idle), "suspended fence-owner-idle on-delete", "abandon uninstall release"),
        (installed().deleted(), owner(FLUX_FINALIZER, Presence::Gone), "uninstalling flux-gone", "abandon"),
        (installed().deleted(), quiet(), "uninstalling", "logs abandon"),
        (installed().with("x").deleted().passed_over().uninstalled(), quiet(), "uninstalled foreign-finalizer", "patch"),
        (installed().with("x").deleted().passed_over(), no_secret, "uninstall-skipped foreign-finalizer kubeconfig-missing on-delete", "annotate patch"),
    ] {
        let explanation = explained(&release, &around);
        let ids = Vec::from_iter(explanation.causes.iter().map(|cause| cause.id));
        assert_eq!((&*ids.join(" "), &*verbs(&explanation).join(" ")), (causes, ways));
    }
}

#[test]
fn what_surrounds_a_release_can_turn_its_delete_into_an_orphaning() {
    let quiet = Surroundings::default;
    let no_account = Some(Credential::ServiceAccount("tenant".into()));
    for (release, around) in [
        (installed(), Surroundings { missing_credential: no_account, ..quiet() }),
        (installed().plunged(), Surroundings { is_storage_gone: true, ..quiet() }),
        (
            installed().held("freeze", "").with(OWN_FENCE).deleted(),
            Surroundings { is_namespace_terminating: true, ..quiet() },
        ),
    ] {
        assert_ne!(explained(&release, &quiet()).summary.on_delete, OnDelete::Orphan);
        assert_eq!(explained(&release, &around).summary.on_delete, OnDelete::Orphan);
    }
}

#[test]
fn releasing_a_fence_says_when_it_would_start_an_uninstall() {
    let effect = |release: Release| {
        explained(&release, &owner(FENCE, Presence::Gone)).ways.pop().unwrap().effect
    };
    assert!(effect(installed().plunged().deleted()).contains("Destroys Helm release apps/db"));
    assert!(!effect(installed().plunged()).contains("Destroys"));
    assert!(!effect(installed().plunged().applied_by("backup").deleted()).contains("Destroys"));
}
