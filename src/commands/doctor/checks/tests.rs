use helmfence_core::chart::PROBE_NAME;
use helmfence_core::policy::ServiceAccount;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};

use super::*;
use crate::prelude::*;

/// A CA, and a certificate of its own that is valid throughout 2030.
fn ca_and_certificate() -> (Vec<u8>, Vec<u8>) {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let mut leaf = CertificateParams::new(["helmfence.guard.svc".to_owned()]).unwrap();
    (leaf.not_before, leaf.not_after) = (date_time_ymd(2030, 1, 1), date_time_ymd(2031, 1, 1));
    let leaf = leaf.signed_by(&KeyPair::generate().unwrap(), &ca).unwrap();
    (ca.pem().into(), leaf.pem().into())
}

fn account(name: &str) -> ServiceAccount {
    ServiceAccount { namespace: "flux-system".into(), name: name.into() }
}

fn answers(version: &str, mode: &str) -> Vec<String> {
    let answer = |entry| format!("{PROBE_NAME}: {entry} answered: version={version} mode={mode}");
    ENTRIES.map(answer).into()
}

fn replicas(wanted: i32, ready: i32) -> Fetched<Option<Workload>> {
    Ok(Some(Workload { wanted, ready, changed_at: None, mounted_secret: None }))
}

fn healthy() -> Evidence {
    let (ca, certificate) = ca_and_certificate();
    let entry = |name: &str| Entry {
        name: name.into(),
        resources: [CACHED, &[Kind::Volume, Kind::Crd, Kind::GitRepository]]
            .concat()
            .iter()
            .map(|it| it.plural().into())
            .collect(),
        fails_closed: name == ENTRIES[0],
        ca_bundle: ca.clone(),
        url: None,
        namespace: Some("guard".into()),
    };
    Evidence {
        namespace: "guard".into(),
        kubernetes: "v1.30.3-eks-a1b2".into(),
        helmrelease_version: Ok(Some("v2".into())),
        installed_mode: Ok(Some(Mode::Enforce)),
        accounts: Ok(vec![(account("helm-controller"), true)]),
        running_as: vec![account("helm-controller")],
        ownerless: Ok(Vec::new()),
        denied: Ok(Vec::new()),
        workload: replicas(2, 2),
        entries: Ok(ENTRIES.map(entry).into()),
        certificate: Some(certificate),
        keeps_volumes: true,
        is_autopilot: false,
        exposures: Ok(Vec::new()),
        volumes: Ok(Volumes { are_held_back: true, ..Volumes::default() }),
        secrets: Ok(Secrets { may_watch: true, can_resume: true, kept: Some(0) }),
        probe: Probe { warnings: answers(env!("CARGO_PKG_VERSION"), "enforce"), error: None },
    }
}

fn not_ok(evidence: &Evidence, day: &str) -> Vec<Check> {
    let mut checks = examine(evidence, format!("{day}T00:00:00Z").parse().unwrap());
    checks.retain(|check| check.outcome.status != Status::Ok);
    checks
}

fn silence_mutating(evidence: &mut Evidence) -> &mut Entry {
    evidence.probe.warnings.pop();
    &mut evidence.entries.as_mut().unwrap()[2]
}

fn fail_probe(evidence: &mut Evidence, error: &str) {
    evidence.probe = Probe { warnings: Vec::new(), error: Some(error.into()) };
}

#[test]
fn the_first_line_that_is_not_ok_names_the_cause() {
    use Status::{Fail, Note, Unknown};
    type Damage = fn(&mut Evidence);
    let [strict, _, mutating] = ENTRIES;
    let cases: &[(Damage, &str, Status, &str)] = &[
        (|e| e.kubernetes = "v1.29.9".into(), "kubernetes", Fail, "1.30 or later"),
        (|e| e.kubernetes = "dev".into(), "kubernetes", Unknown, "no version"),
        (|e| e.helmrelease_version = Ok(None), "flux", Fail, "no HelmRelease"),
        (|e| e.helmrelease_version = Ok(Some("v2beta2".into())), "flux", Fail, "v2beta2"),
        (|e| e.installed_mode = Ok(None), "policy", Fail, "guard/helmfence-policy"),
        (|e| e.accounts = Ok(vec![(account("typo"), false)]), "accounts", Fail, "stands down"),
        (|e| e.running_as.push(account("shard")), "accounts", Fail, "flux-system:shard]"),
        (|e| e.accounts.as_mut().unwrap().push((account("old"), false)), "accounts", Note, "old"),
        (
            |e| {
                e.ownerless =
                    Ok(vec![Fenced { fence: "x/y".into(), release: ObjectId::release("a", "b") }])
            },
            "fences",
            Fail,
            "release --fence x/y",
        ),
        (|e| e.denied = Err("forbidden".into()), "rbac", Unknown, "forbidden"),
        (|e| e.workload = Ok(None), "server", Fail, "no Deployment"),
        (|e| e.workload = replicas(0, 0), "server", Fail, "-n guard scale"),
        (|e| e.workload = replicas(2, 0), "server", Fail, "describe pods"),
        (|e| e.workload = replicas(2, 1), "server", Note, "1 of 2"),
        (|e| silence_mutating(e).ca_bundle.clear(), "ca", Fail, "has no certificate"),
        (|e| silence_mutating(e).ca_bundle = ca_and_certificate().0, "ca", Fail, "no CA in"),
        (|e| _ = silence_mutating(e), mutating, Fail, "lets its writes pass"),
        (
            |e| e.entries.as_mut().unwrap()[0].resources.truncate(1),
            "kinds",
            Fail,
            "no kustomizations",
        ),
        (|e| silence_mutating(e).name.clear(), mutating, Fail, "not registered"),
        (
            |e| fail_probe(e, r#"failed calling webhook "policy.example": x509: expired"#),
            strict,
            Unknown,
            "policy.example",
        ),
        (|e| e.probe.warnings = answers("0.0.1", "enforce"), "version", Note, "0.0.1"),
        (|e| e.installed_mode = Ok(Some(Mode::Observe)), "mode", Fail, "rollout restart"),
        (|e| e.entries.as_mut().unwrap()[0].fails_closed = false, "mode", Note, "failurePolicy"),
    ];
    for (damage, name, status, words) in cases {
        let mut evidence = healthy();
        damage(&mut evidence);
        let first = not_ok(&evidence, "2030-06-01").remove(0);
        assert_eq!((first.name, first.outcome.status), (*name, *status), "{first:?}");
        assert!(format!("{first:?}").contains(words), "{first:?}");
    }
}

#[test]
fn a_certificate_is_a_finding_once_its_renewal_is_overdue() {
    assert!(not_ok(&healthy(), "2030-10-01").is_empty());
    for (day, words) in [("2030-12-01", "not renewed"), ("2031-02-01", "expired at 2031-01-01")] {
        assert!(not_ok(&healthy(), day)[0].outcome.detail.contains(words), "{day}");
    }
}

#[test]
fn only_a_fresh_install_with_a_silent_entry_is_waited_for() {
    let at = |time: &str| format!("2030-01-01T{time}Z").parse::<Timestamp>().unwrap();
    let mut evidence = healthy();
    let workload = evidence.workload.as_mut().unwrap().as_mut().unwrap();
    workload.changed_at = Some(at("12:00:00"));
    assert!(!evidence.may_be_settling(at("12:00:05")));
    silence_mutating(&mut evidence);
    assert!(evidence.may_be_settling(at("12:00:05")) && !evidence.may_be_settling(at("12:05:00")));
}

#[test]
fn a_replica_from_before_a_fresh_upgrade_is_waited_out() {
    let now: Timestamp = "2030-01-01T12:00:00Z".parse().unwrap();
    for (version, mode) in [("0.1.0", "enforce"), (env!("CARGO_PKG_VERSION"), "observe")] {
        let mut evidence = healthy();
        evidence.probe.warnings = answers(version, mode);
        assert!(!evidence.may_be_settling(now));
        evidence.workload.as_mut().unwrap().as_mut().unwrap().changed_at = Some(now);
        assert!(evidence.may_be_settling(now), "{version} {mode}");
    }
}
