//! Runs the repairs and rules over a case, and applies the ways out.

#[cfg(test)]
mod tests;

use super::message::{self, Fired};
use super::{
    Case, Finding, ForKustomizations, Question, RECREATED_IN_GIT, REPAIRS, RULES, RepairNote, Rule,
    Severity, Verdict, Write, overrides,
};
use crate::policy::{GARBAGE_COLLECTOR, Level, Mode, NAMESPACE_CONTROLLER};
use crate::prelude::*;

/// The API server asks twice: first for repairs, then for a verdict on the repaired write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// `None` for an ordinary write, which leaves no record.
    pub verdict: Option<Verdict>,
    /// The rules that refused, or else those that warned, repaired or were passed.
    pub rules: Vec<&'static str>,
    /// For the record: an override's reason, or else what was at stake.
    pub reason: String,
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
    /// The new release after its repairs, if they changed it.
    pub repaired: Option<Box<Object>>,
    /// Until it is answered, the judgement assumes that Flux is there, that nobody may override, and
    /// that the review tells all there is to know.
    pub question: Option<Question>,
}

pub fn judge(phase: Phase, case: &Case) -> Judgement {
    match phase {
        Phase::Mutate => mutate(case),
        Phase::Validate => {
            let judgement = validate(case);
            Judgement { question: rule_question(case).or(judgement.question), ..judgement }
        }
    }
}

/// The rules that refuse a write, for a writer who has no override. [`validate`] refuses for the same.
pub(super) fn refusing_rules(case: &Case) -> Vec<&'static Rule> {
    if case.policy.mode == Mode::Observe || WayOut::of(case).passes() {
        return Vec::new();
    }
    let refuses = |rule: &&Rule| level(rule, case) == Level::Deny && (rule.check)(case).is_some();
    rules_for(case).filter(refuses).collect()
}

/// Writes that pass the repairs are recorded when they are validated, so that each has one record.
fn mutate(case: &Case) -> Judgement {
    let Write::Update { new, .. } = case.write else { return Judgement::default() };
    let way_out = WayOut::of(case);
    if case.policy.mode == Mode::Observe || way_out.passes() {
        return Judgement::default();
    }
    let Some((repaired, fired)) = repair(case, |report| report.repaired) else {
        return Judgement::default();
    };
    let adds_finalizer = repaired.finalizers.iter().any(|added| !new.has_finalizer(added));
    if adds_finalizer && case.state.flux_is_absent == Some(true) {
        return message::stood_down(case, &fired);
    }
    let audited: Vec<_> = fired.into_iter().filter(|fired| fired.finding.is_some()).collect();
    let judgement =
        (!audited.is_empty()).then(|| message::warned(case, Verdict::Repaired, &audited));
    let question = way_out.question().or(flux_question(case).filter(|_| adds_finalizer));
    Judgement { repaired: Some(Box::new(repaired)), question, ..judgement.unwrap_or_default() }
}

fn validate(case: &Case) -> Judgement {
    let way_out = WayOut::of(case);
    let is_trial = case.policy.mode == Mode::Observe;
    let unrepaired = |RepairNote { unrepaired, instead, .. }| {
        let stake = match way_out.passes() {
            true => unrepaired,
            false => format!("{unrepaired} Enforcing would have {instead}."),
        };
        Finding { stake, advice: Vec::new() }
    };
    let is_unrepaired = is_trial || way_out.may_pass();
    let (repaired, repairs) = is_unrepaired.then(|| repair(case, unrepaired)).flatten().unzip();
    let repairs = repairs.into_iter().flatten().filter(|fired| fired.finding.is_some());
    let mut fired = match (case.write, &repaired) {
        // A trial reports on the write as enforcing would have seen it: repaired.
        (Write::Update { old, .. }, Some(new)) if is_trial && !way_out.passes() => {
            let write = Write::Update { old, new, only_finalizers: false };
            repairs.chain(check(&Case { write, ..*case })).collect()
        }
        _ if way_out.passes() => check(case).chain(repairs).collect(),
        _ => check(case).collect::<Vec<_>>(),
    };
    let question = way_out.question().filter(|_| !fired.is_empty() || repaired.is_some());
    if fired.is_empty() {
        return Judgement { question, ..Judgement::default() };
    }
    let protects = |fired: &Fired| fired.is_protection && fired.level == Level::Deny;
    let is_protected = fired.iter().any(protects);
    match way_out {
        WayOut::Exempt => return message::passed(case, Verdict::Exempted, &fired, None),
        // kustomize-controller has the verb and retries, so any override would free a pending prune.
        WayOut::Override(_) if is_protected && case.write.is_delete() => fired.retain(protects),
        WayOut::Override(reason) => {
            // The keeper completes a revert, which nobody needs to be alerted of.
            let is_revert =
                reason.starts_with(RECREATED_IN_GIT) && case.policy.is_server(case.writer.user);
            let verdict = if is_revert { Verdict::Admitted } else { Verdict::Overridden };
            return message::passed(case, verdict, &fired, Some(reason));
        }
        WayOut::OverrideUnconfirmed | WayOut::OverrideRefused | WayOut::None => {}
    }
    if fired.iter().all(|fired| fired.level != Level::Deny) {
        let has_repair =
            fired.iter().any(|fired| REPAIRS.iter().any(|repair| repair.id == fired.id));
        let verdict = if has_repair { Verdict::WouldRepair } else { Verdict::Warned };
        return Judgement { question, ..message::warned(case, verdict, &fired) };
    }
    // Its own prune may be what has deleted helm-controller's account.
    let may_stand_down =
        (!is_protected || is_part_of_flux(case)) && !case.is_by_kustomize_controller();
    let judgement = if may_stand_down && case.state.flux_is_absent == Some(true) {
        message::stood_down(case, &fired)
    } else if is_trial {
        message::warned(case, Verdict::WouldDeny, &fired)
    } else {
        let mut refusing: Vec<_> =
            fired.into_iter().filter(|fired| fired.level == Level::Deny).collect();
        if refusing.iter().any(Fired::speaks_alone) {
            refusing.retain(Fired::speaks_alone);
        }
        message::refused(case, &refusing, way_out == WayOut::OverrideRefused)
    };
    Judgement { question: question.or(flux_question(case).filter(|_| may_stand_down)), ..judgement }
}

/// The repaired release and the repairs that changed it, if any did.
fn repair(case: &Case, in_words: impl Fn(RepairNote) -> Finding) -> Option<(Object, Vec<Fired>)> {
    let Write::Update { old, new, .. } = case.write else { return None };
    if old.is_terminating() && !case.needs_repair_for_refusal() {
        return None;
    }
    let mut repaired = new.clone();
    let mut fired = Vec::new();
    for repair in REPAIRS.iter().filter(|repair| repair.kinds.contains(&old.id.kind)) {
        let before = repaired.clone();
        let finding = (repair.apply)(case, old, &mut repaired).map(&in_words);
        if repaired != before {
            fired.push(Fired { id: repair.id, level: Level::Warn, is_protection: false, finding });
        }
    }
    (repaired != *new).then_some((repaired, fired))
}

fn check<'a>(case: &'a Case) -> impl Iterator<Item = Fired> + 'a {
    rules_for(case).filter_map(|rule| {
        let finding = Some((rule.check)(case)?);
        let (level, is_protection) = (level(rule, case), is_protection(rule, case));
        Some(Fired { id: rule.id, level, is_protection, finding })
    })
}

fn is_protection(rule: &Rule, case: &Case) -> bool {
    rule.severity == Severity::Protection
        || (rule.severity == Severity::DenyIfProtected && case.endangers_protected())
}

fn rules_for<'a>(case: &'a Case) -> impl Iterator<Item = &'static Rule> + 'a {
    let kind = &case.write.object().id.kind;
    RULES.iter().filter(move |rule| {
        rule.applies_to(kind) && case.policy.rules.get(rule.id) != Some(&Level::Off)
    })
}

fn level(rule: &Rule, case: &Case) -> Level {
    let is_protection = is_protection(rule, case);
    let (object, user) = (case.write.object(), case.writer.user);
    let is_softened = |how| object.id.kind == Kind::Kustomization && rule.for_kustomizations == how;
    let level = case.policy.rules.get(rule.id).copied().unwrap_or_else(|| match rule.severity {
        _ if is_softened(ForKustomizations::WarnByDefault) => Level::Warn,
        _ if is_protection => Level::Deny,
        Severity::Deny => Level::Deny,
        Severity::DenyInUninstall if case.policy.is_in_uninstall(object) => Level::Deny,
        _ => Level::Warn,
    });
    let is_spared =
        case.policy.is_never_refused(user) || (case.write.is_delete() && user == GARBAGE_COLLECTOR);
    let must_pass = rule.severity == Severity::NeverDeny
        || is_softened(ForKustomizations::NeverDeny)
        || (is_spared && !is_protection)
        || (case.write.is_delete() && NAMESPACE_CONTROLLER.contains(&user));
    if must_pass { Level::Warn } else { level }
}

fn rule_question(case: &Case) -> Option<Question> {
    rules_for(case).find_map(|rule| (rule.asks)(case))
}

/// What `flux uninstall` deletes last.
fn is_part_of_flux(case: &Case) -> bool {
    let id = &case.write.object().id;
    id.is_flux_crd() || (id.kind == Kind::Namespace && case.policy.is_flux_namespace(&id.name))
}

fn flux_question(case: &Case) -> Option<Question> {
    case.state.flux_is_absent.is_none().then_some(Question::FluxIsAbsent)
}

/// The ways out that belong to the writer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WayOut<'a> {
    Exempt,
    Override(&'a str),
    OverrideUnconfirmed,
    OverrideRefused,
    None,
}

impl<'a> WayOut<'a> {
    fn of(case: &Case<'a>) -> Self {
        if case.policy.is_exempt(case.writer.user) {
            return Self::Exempt;
        }
        match (overrides::requested_override(&case.write, case.now), case.state.may_override) {
            (None, _) => Self::None,
            (Some(_), None) => Self::OverrideUnconfirmed,
            (Some(_), Some(false)) => Self::OverrideRefused,
            (Some(reason), Some(true)) => Self::Override(reason),
        }
    }

    fn passes(self) -> bool {
        matches!(self, Self::Exempt | Self::Override(_))
    }

    fn may_pass(self) -> bool {
        self.passes() || self == Self::OverrideUnconfirmed
    }

    fn question(self) -> Option<Question> {
        (self == Self::OverrideUnconfirmed).then_some(Question::MayOverride)
    }
}
