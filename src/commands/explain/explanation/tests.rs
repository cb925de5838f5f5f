use helmfence_core::fixture::*;
use helmfence_core::forecast::Credential;
use helmfence_core::policy::Profile;

use super::*;
use crate::prelude::*;

fn explained(release: &Object, state: &Context) -> Explanation {
    explain(release, &Policy::of(Profile::Flux).labelled_only(), state, NOW)
}

fn quiet() -> Context {
    let (owners, above, source, children, graph, impact) = Default::default();
    Context {
        state: ClusterState::UNKNOWN,
        kustomization: Lookup::Unknown,
        owners,
        above,
        source,
        children,
        graph,
        impact,
    }
}

fn owner(finalizer: &str, presence: Presence) -> Context {
    Context { owners: [(finalizer.to_owned(), presence)].into(), ..quiet() }
}

fn with(edit: impl FnOnce(&mut ClusterState)) -> Context {
    let mut context = quiet();
    edit(&mut context.state);
    context
}

/// The second word of each command.
fn verbs(explanation: &Explanation) -> Vec<&str> {
    explanation
        .remedies
        .iter()
        .filter_map(|remedy| remedy.advice.command.split(' ').nth(1))
        .collect()
}

#[test]
#[rustfmt::skip]
fn each_situation_has_its_causes_and_remedies() {
    let held = || installed().held("freeze", "").with(OWN_FENCE);
    let no_secret = with(|it| it.credential = Some((Credential::KubeConfigSecret("k".into()), Lookup::Missing)));
    let claimed = with(|it| it.claimants = Some(vec![ObjectId::release("apps", "new")]));
    let record = |status: &str| with(|it| it.record = Lookup::Found(Record { status: status.into(), ..Record::default() }));
    let mut own_release = installed().deleted().reporting("Released", "False", "UninstallFailed");
    own_release.status.latest.as_mut().unwrap().chart_name = "helmfence".into();
    for (release, state, causes, remedies) in [
        (installed(), quiet(), "active on-delete", ""),
        (installed().suspended_by("flux"), quiet(), "suspended on-delete", "resume abandon uninstall"),
        (held().applied_by("backup"), quiet(), "suspended fenced on-delete", "resume resume abandon uninstall"),
        (held(), claimed, "suspended fenced claimed-twice on-delete", "resume abandon"),
        (held().deleted(), owner(OWN_FENCE, Presence::Gone), "deleted-suspended fenced on-delete", "abandon uninstall"),
        (installed().with(OWN_FENCE), owner(OWN_FENCE, Presence::Gone), "active fence-owner-gone on-delete", "patch"),
        (installed().plunged(), owner(FENCE, Presence::Running), "suspended fenced on-delete", "abandon uninstall"),
        (installed().plunged(), owner(FENCE, Presence::Idle), "suspended fence-owner-idle on-delete", "abandon uninstall release"),
        (installed().deleted(), owner(FLUX_FINALIZER, Presence::Gone), "uninstalling flux-gone", "abandon"),
        (installed().reporting("Ready", "False", "UpgradeFailed"), quiet(), "active failing on-delete", ""),
        (held().named("pg"), quiet(), "suspended fenced reinstall-pending on-delete", "patch resume abandon uninstall"),
        (held().aimed_at("data").deleted(), quiet(), "deleted-suspended fenced uninstall-misdirected on-delete", "patch abandon"),
        (Object { generation: 2, ..held().running_action("upgrade") }, record("pending-upgrade"), "suspended running fenced on-delete", "suspend resume abandon uninstall"),
        (installed(), record("pending-upgrade"), "active record-stuck on-delete", "annotate"),
        (installed(), record("uninstalling"), "active record-stuck on-delete", "annotate delete"),
        (own_release, quiet(), "uninstall-failed", "abandon annotate release patch"),
        (installed().deleted(), quiet(), "uninstalling", "logs abandon"),
        (installed().with("x").deleted().passed_over().uninstalled(), quiet(), "uninstalled foreign-finalizer", "patch"),
        (installed().with("x").deleted().passed_over(), no_secret, "uninstall-skipped foreign-finalizer kubeconfig-missing on-delete", "annotate patch"),
    ] {
        let explanation = explained(&release, &state);
        let ids = Vec::from_iter(explanation.causes.iter().map(|cause| cause.id));
        assert_eq!((&*ids.join(" "), &*verbs(&explanation).join(" ")), (causes, remedies));
    }
}

#[test]
fn what_surrounds_a_release_can_turn_its_delete_into_an_orphaning() {
    let no_account = Some((Credential::ServiceAccount("tenant".into()), Lookup::Missing));
    for (release, state) in [
        (installed(), with(|it| it.credential = no_account)),
        (installed().plunged(), with(|it| it.record = Lookup::Missing)),
        (
            installed().held("freeze", "").with(OWN_FENCE).deleted(),
            with(|it| it.terminating_namespaces = ["apps".into()].into()),
        ),
    ] {
        assert_ne!(explained(&release, &quiet()).summary.on_delete, OnDelete::Orphan);
        assert_eq!(explained(&release, &state).summary.on_delete, OnDelete::Orphan);
    }
}

#[test]
fn releasing_a_fence_says_when_it_would_start_an_uninstall() {
    let effect = |release: Object| {
        explained(&release, &owner(FENCE, Presence::Gone)).remedies.pop().unwrap().effect
    };
    assert!(effect(installed().plunged().deleted()).contains("Destroys Helm release apps/db"));
    assert!(!effect(installed().plunged()).contains("Destroys"));
    assert!(!effect(installed().plunged().applied_by("backup").deleted()).contains("Destroys"));
}
