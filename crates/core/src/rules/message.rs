//! Puts findings into words: refusals, warnings and the reason in a record.

use super::advice::{self, Advice};
use super::{Case, Finding, Judgement, Verdict};
use crate::object::KUSTOMIZE_MANAGER;
use crate::policy::{Level, Mode};
use crate::prelude::*;

/// For an override and a hold's note, each with a short reason.
const ROOM_FOR_A_WAY_OUT: usize = 512;

/// A rule that fired or a repair that changed something. Routine repairs have no finding.
pub struct Fired {
    pub id: &'static str,
    pub level: Level,
    pub is_protection: bool,
    pub finding: Option<Finding>,
}

impl Fired {
    pub fn speaks_alone(&self) -> bool {
        super::RULES.iter().any(|rule| rule.id == self.id && rule.speaks_alone)
    }
}

pub fn refused(case: &Case, fired: &[Fired], override_refused: bool) -> Judgement {
    let mut lines: Vec<_> = statements(case, fired).map(|(_, line)| line).collect();
    lines.extend(holders(case));
    if case.writer.field_manager == Some(KUSTOMIZE_MANAGER) {
        lines.push("Its Kustomization applies nothing else until this is fixed in Git.".to_owned());
    }
    let crowded = Some(case.write.object())
        .filter(|release| release.overflows_annotations(ROOM_FOR_A_WAY_OUT));
    lines.extend(crowded.map(|release| advice::make_room(release).to_string()));
    lines.extend(next_steps(fired));
    if fired.iter().any(|fired| fired.is_protection) {
        let unprotect = advice::unprotect(&case.write.object().id).command;
        let has_own_advice = fired.iter().any(Fired::speaks_alone);
        lines.extend((!case.write.is_delete() && !has_own_advice).then(|| {
            format!(
                "It is protected. To have Flux reinstall it, set the label {PROTECT_LABEL} to \
                 \"false\" in the same write, or first run: {unprotect}"
            )
        }));
    } else if override_refused {
        lines.push(format!(
            "The override was ignored: helmfence could not confirm that {} has the RBAC verb override here.",
            case.writer.user
        ));
    } else if let Some(first) = fired.first() {
        lines.push(advice::force(&case.write, first.id, case.now).to_string());
    }
    let refusal = lines.iter().map(|line| clean(line)).join("\n");
    Judgement { refusal: Some(never_immutable(&refusal)), ..recorded(case, Verdict::Denied, fired) }
}

/// With `force`, kustomize-controller deletes and recreates an object whose refusal has one of
/// these phrases, and a hold's reason could.
fn never_immutable(refusal: &str) -> String {
    refusal.replace("is immutable", "is_immutable").replace("immutable field", "immutable_field")
}

pub fn warned(case: &Case, verdict: Verdict, fired: &[Fired]) -> Judgement {
    let label = |fired: &Fired| match (case.policy.mode, fired.level) {
        (Mode::Observe, Level::Deny) => "helmfence would refuse this (observe mode)",
        (Mode::Observe, _) => "helmfence would say (observe mode)",
        (Mode::Enforce, _) => "helmfence",
    };
    let statements =
        statements(case, fired).map(|(fired, line)| format!("{}: {line}", label(fired)));
    let lines = statements.chain(holders(case)).chain(next_steps(fired));
    let warnings = lines.map(|line| clean(&line).into_owned()).collect();
    let mut judgement = Judgement { warnings, ..recorded(case, verdict, fired) };
    if verdict == Verdict::WouldDeny {
        judgement.reason += " The write went through. Enforcing would have refused it.";
    }
    judgement
}

/// How the warning about an override begins.
pub const OVERRIDDEN: &str = "helmfence: overridden and audited";

/// For an override, which has a reason, or an exempt writer.
pub fn passed(case: &Case, verdict: Verdict, fired: &[Fired], reason: Option<&str>) -> Judgement {
    let mut judgement = recorded(case, verdict, fired);
    if let Some(reason) = reason {
        reason.clone_into(&mut judgement.reason);
        judgement.warnings = vec![format!("{OVERRIDDEN}: {}", judgement.rules.join(", "))];
    }
    judgement
}

pub fn stood_down(case: &Case, fired: &[Fired]) -> Judgement {
    let judgement = recorded(case, Verdict::StoodDown, fired);
    let reason = format!(
        "No helm-controller account exists with its rights ({}), so Flux is being removed or the policy is wrong.",
        case.policy.helm_controllers.iter().join(", ")
    );
    let warnings = vec![
        format!("helmfence STOOD DOWN and skipped {}. {reason}", judgement.rules.join(", ")),
        "To check the policy, if Flux is meant to stay: helmfence doctor".to_owned(),
    ];
    Judgement { reason, warnings, ..judgement }
}

fn recorded(case: &Case, verdict: Verdict, fired: &[Fired]) -> Judgement {
    Judgement {
        verdict: Some(verdict),
        rules: fired.iter().map(|fired| fired.id).collect(),
        reason: clean(&statements(case, fired).map(|(_, line)| line).join(" ")).into_owned(),
        ..Judgement::default()
    }
}

fn statements<'a>(case: &Case, fired: &'a [Fired]) -> impl Iterator<Item = (&'a Fired, String)> {
    let subject = format!("{:#}", case.write.object().id);
    fired.iter().filter_map(move |fired| {
        Some((fired, format!("[{}] {subject} {}", fired.id, fired.finding.as_ref()?.stake)))
    })
}

fn holders(case: &Case) -> Option<String> {
    let release = Some(case.write.object()).filter(|release| release.is_suspended())?;
    Some(format!("Suspended by: {}.", release.describe_holders()))
}

fn next_steps(fired: &[Fired]) -> Vec<String> {
    let findings = fired.iter().filter_map(|fired| fired.finding.as_ref());
    findings.flat_map(|finding| &finding.advice).map(Advice::to_string).unique().collect()
}
