//! The controller's one decision: what to write to a volume next, if anything.

use jiff::SignedDuration;

use super::marks::{self, KeepUntil};
use super::{
    Claim, Disks, Exception, NoLoss, Origin, REMOVAL_ACCEPTED, SavedClaim, Surroundings, Volume,
    applier_of,
};
use crate::policy::KeepVolumes;
use crate::prelude::*;

/// After this, a namespace's next owner could get the data by creating a claim of that name.
pub const RESERVATION_TIME: SignedDuration = SignedDuration::from_hours(1);

/// A long teardown may delete a claim this much later than it was confirmed.
const ACCEPTANCE_TIME: SignedDuration = SignedDuration::from_hours(24);

/// For a volume that is kept although the policy has no time for it, or whose restore was abandoned.
const TIME_WITHOUT_POLICY: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct Situation<'a> {
    pub volume: &'a Volume,
    pub claim: ClaimState<'a>,
    /// Its claim is the one in its final state, if that was seen.
    pub origin: Origin<'a>,
    /// At least the claims and the volumes of its name or its set.
    pub surroundings: &'a Surroundings,
    /// An `allow-delete` has let its claim go.
    pub is_allowed: bool,
    /// One of the claims that its reservation lists is gone or going.
    pub is_restore_under_way: bool,
    pub policy: &'a KeepVolumes,
    pub now: Timestamp,
}

#[cfg(test)]
impl<'a> Situation<'a> {
    pub fn alone(
        volume: &'a Volume,
        claim: ClaimState<'a>,
        policy: &'a KeepVolumes,
        now: Timestamp,
    ) -> Self {
        static NOTHING: std::sync::LazyLock<Surroundings> =
            std::sync::LazyLock::new(Surroundings::default);
        Self {
            volume,
            claim,
            origin: Origin::default(),
            surroundings: &NOTHING,
            is_allowed: false,
            is_restore_under_way: false,
            policy,
            now,
        }
    }
}

/// Of the claim whose uid is in the volume's `claimRef`.
#[derive(Clone, Copy)]
pub enum ClaimState<'a> {
    Live(&'a Claim),
    /// For certain. With the claim as it was last seen, if it ever was.
    Gone(Option<&'a Claim>),
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Nothing,
    WaitUntil(Timestamp),
    Write(Task, Box<Volume>),
    /// Its time is over, or its folder may be another's too: look at the other volumes' disks, and call [`expire`].
    Expire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Task {
    Keep,
    LetGo,
    Expire,
    /// Leaves an ordinary retained volume, because another volume has the same disk.
    Spare,
    HandBack,
    Unreserve,
    /// Saves what has become certain, such as that its replica was rebuilt.
    Settle,
    /// Saves that people have been told of the loss.
    Tell,
    /// Takes an abandoned restore's finalizer off a claim.
    FreeClaim,
}

pub fn next_step(it: &Situation) -> Step {
    let volume = it.volume;
    match it.claim {
        ClaimState::Live(claim) => with_live_claim(it, claim),
        ClaimState::Gone(last_seen) if volume.is_exposed() && volume.claim_uid().is_some() => {
            keep_or_let_go(it, last_seen)
        }
        ClaimState::Gone(_) if volume.is_erased_on_release() => Step::Nothing,
        ClaimState::Gone(last_seen) => while_retained(it, last_seen),
    }
}

/// The claim in its `claimRef` exists.
fn with_live_claim(it: &Situation, claim: &Claim) -> Step {
    let volume = it.volume;
    if claim.volume_name().is_some_and(|name| name != volume.name()) {
        // Under `Retain`, Kubernetes would offer it to any claim.
        return if volume.is_exposed() { let_go(volume) } else { Step::Nothing };
    }
    let reservation = marks::reservation(volume);
    let is_in_use = volume.phase() == "Bound" && claim.is_bound() && !claim.is_terminating();
    let is_marked = marks::is_kept(volume) || reservation.is_some();
    if !is_in_use || !is_marked {
        return Step::Nothing;
    }
    let saved = marks::saved_claim(volume);
    let has_new_claim = saved.as_ref().is_some_and(|saved| !is_for_present_claim(saved, volume));
    if has_new_claim || volume.is_erased_on_release() {
        return write(Task::HandBack, marks::handed_back(volume));
    }

    // A command has retained it, and has not deleted its claim.
    let since = match (reservation, marks::keep_until(volume)) {
        (Some(reservation), _) => Some(reservation.since),
        (None, KeepUntil::Pending) => saved.and_then(|saved| saved.deleted_at),
        (None, _) => None,
    };
    let Some(since) = since else { return Step::Nothing };
    once_abandoned(it, since, || write(Task::Unreserve, marks::handed_back(volume)))
}

/// Its claim has gone, and the admission policy makes it wait.
fn keep_or_let_go(it: &Situation, last_seen: Option<&Claim>) -> Step {
    let volume = it.volume;
    if marks::is_let_go(volume) {
        return Step::Nothing;
    }
    let exception = match last_seen {
        Some(_) => Exception::of(volume, it.origin, it.policy),
        // It was waiting when this server started, so its claim went under an earlier policy.
        // Nobody could refuse that delete either, so it is kept whatever its class.
        None => Exception::of_volume(volume, Origin { class: None, ..it.origin }),
    };
    match exception {
        None => write(Task::Keep, kept(it, last_seen)),
        Some(Exception::ReusedFolder) => Step::Expire,
        Some(_) => let_go(volume),
    }
}

/// Its claim has gone, and it has `Retain`.
fn while_retained(it: &Situation, last_seen: Option<&Claim>) -> Step {
    let volume = it.volume;
    let Some(mut saved) = marks::saved_claim(volume) else { return Step::Nothing };
    if let Some(reservation) = marks::reservation(volume) {
        return undo_if_abandoned(it, &saved, &reservation);
    }
    if !marks::is_kept(volume) || volume.phase() != "Released" {
        return Step::Nothing;
    }
    // Somebody bound it by hand, and that claim has gone too.
    if !is_for_present_claim(&saved, volume) {
        return write(Task::Keep, kept(it, last_seen));
    }
    if let Some(settled) = newly_settled(it, &saved) {
        return write(Task::Settle, marks::with_saved_claim(volume, &settled));
    }
    match marks::keep_until(volume) {
        KeepUntil::Never => Step::Nothing,
        KeepUntil::Pending => {
            saved.deleted_at = Some(it.now);
            saved.kept_while_off = it.policy.is_off();
            write(Task::Keep, marks::retained(volume, &saved, keep_until(it)))
        }
        KeepUntil::Time(end) => until_expiry(it, &saved, end),
    }
}

fn until_expiry(it: &Situation, saved: &SavedClaim, end: Timestamp) -> Step {
    if it.now >= end {
        let is_suspended = it.policy.is_off() && !saved.kept_while_off;
        return if is_suspended { Step::Nothing } else { Step::Expire };
    }
    if it.volume.label(marks::EXCLUDE_FROM_BACKUP).is_none() {
        return write(Task::Settle, marks::with_keep_until(it.volume, KeepUntil::Time(end)));
    }
    Step::WaitUntil(end)
}

fn is_for_present_claim(saved: &SavedClaim, volume: &Volume) -> bool {
    volume.claim_uid() == Some(&saved.uid)
}

fn write(task: Task, volume: Volume) -> Step {
    Step::Write(task, volume.into())
}

/// For a volume at [`Step::Expire`].
pub fn expire(volume: &Volume, disks: &Disks, now: Timestamp) -> (Task, Volume) {
    match disks.sharer_of(volume) {
        Some(_) => (Task::Spare, marks::retained_for_ever(volume)),
        None if volume.is_exposed() => (Task::LetGo, marks::let_go(volume)),
        None => (Task::Expire, marks::erasing(volume, now)),
    }
}

fn let_go(volume: &Volume) -> Step {
    match marks::is_let_go(volume) {
        true => Step::Nothing,
        false => write(Task::LetGo, marks::let_go(volume)),
    }
}

fn kept(it: &Situation, last_seen: Option<&Claim>) -> Volume {
    let mut saved = SavedClaim::of_volume(it.volume, last_seen, it.now);
    saved.namespace_uid = it.origin.namespace.and_then(|namespace| namespace.metadata.uid.clone());
    saved.namespace_applied_by = it.origin.namespace.and_then(applier_of);
    saved.kept_while_off = it.policy.is_off();
    let accepted_at = saved.annotations.get(REMOVAL_ACCEPTED).and_then(|time| time.parse().ok());
    let is_accepted = accepted_at.is_some_and(|time| it.now.duration_since(time) < ACCEPTANCE_TIME);
    if it.is_allowed || is_accepted {
        saved.no_loss = Some(NoLoss::Accepted);
    }
    let saved = it.surroundings.settled(it.volume, &saved, it.now);
    marks::retained(it.volume, &saved, keep_until(it))
}

fn newly_settled(it: &Situation, saved: &SavedClaim) -> Option<SavedClaim> {
    let is_over = matches!(marks::keep_until(it.volume), KeepUntil::Time(end) if end <= it.now);
    let settled = it.surroundings.settled(it.volume, saved, it.now);
    (settled != *saved && !is_over).then_some(settled)
}

fn keep_until(it: &Situation) -> KeepUntil {
    match Exception::of_policy(it.volume.class(), it.policy) {
        Some(_) => {
            it.now.checked_add(TIME_WITHOUT_POLICY).map_or(KeepUntil::Never, KeepUntil::Time)
        }
        None => KeepUntil::Time(it.policy.keep_until(it.volume.created(), it.now)),
    }
}

fn undo_if_abandoned(it: &Situation, saved: &SavedClaim, reservation: &marks::Reservation) -> Step {
    let volume = it.volume;
    let is_reserved_by_hand =
        volume.claim_uid().is_none() && volume.claim_id() != Some(reservation.claim.id());
    if is_reserved_by_hand {
        return Step::Nothing;
    }
    once_abandoned(it, reservation.since, || {
        // Somebody wanted this data and did not get it, so they get a week at least.
        let until = match (marks::keep_until(volume), it.now.checked_add(TIME_WITHOUT_POLICY)) {
            (KeepUntil::Never, _) | (_, Err(_)) => KeepUntil::Never,
            (KeepUntil::Time(end), Ok(week)) => KeepUntil::Time(end.max(week)),
            (KeepUntil::Pending, Ok(week)) => KeepUntil::Time(week),
        };
        let undone = marks::with_keep_until(&marks::unreserved(volume, saved), until);
        write(Task::Unreserve, undone)
    })
}

fn once_abandoned(it: &Situation, since: Timestamp, undo: impl FnOnce() -> Step) -> Step {
    match since.saturating_add(RESERVATION_TIME) {
        _ if it.is_restore_under_way => Step::Nothing,
        Ok(end) if it.now < end => Step::WaitUntil(end),
        _ => undo(),
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn each_state_of_a_volume_has_one_next_step() {

    use super::fixture::*;

    let decide = |volume: &Volume, claim: Option<&Claim>, hours: i64| {
        let claim = claim.map_or(ClaimState::Gone(None), ClaimState::Live);
        let now = NOW + SignedDuration::from_hours(hours);
        match next_step(&Situation::alone(volume, claim, &policy(), now)) {
            Step::Write(task, new) => format!("{task:?} {} {}", policy_of(&new), marks::keep_until(&new)),
            Step::WaitUntil(_) => "Wait".to_owned(),
            other => format!("{other:?}"),
        }
    };
    let aged = |hours| edited(bound("pv", "1"), |it| set_age(it, hours));
    let (own, next, elsewhere) = (bound_claim("1", "pv"), bound_claim("2", "pv"), bound_claim("1", "other"));
    let until = |text: &'static str| edited(released(), move |it| _ = it.annotations_mut().insert(marks::KEEP_UNTIL.into(), text.into()));
    let rebound = |phase| edited(released(), |it| { set_claim_uid(it, Some("2")); set_phase(it, phase) });
    let noted = |volume| marks::with_reservation(&volume, &reservation(), &own.id());
    let reserved = || edited(marks::reserved(&noted(released()), own.id()), |it| set_phase(it, "Available"));
    let retained = || edited(until("pending"), |it| set_phase(it, "Bound"));
    let going = edited(own.clone(), |it| it.metadata.deletion_timestamp = typed(serde_json::json!(NOW)));
    let with_reused_folder = |last_seen| {
        let class = typed(serde_json::json!({"metadata": {}, "provisioner": "nfs", "parameters": {"subDir": "${pvc.metadata.name}"}}));
        let (volume, policy, origin) = (aged(48), policy(), Origin { class: Some(&class), ..Origin::default() });
        next_step(&Situation { origin, ..Situation::alone(&volume, ClaimState::Gone(last_seen), &policy, NOW) })
    };
    assert_eq!(with_reused_folder(Some(&own)), Step::Expire);
    assert!(matches!(with_reused_folder(None), Step::Write(Task::Keep, _)));
    for (name, volume, claim, hours, expected) in [
        ("in use", aged(48), Some(&own), 0, "Nothing"),
        ("an hour old", aged(1), None, 0, "Keep Retain 2027-01-22T08:00:00Z"),
        ("at least", aged(0), None, 0, "Keep Retain 2027-01-15T09:00:00Z"),
        ("at most", aged(9000), None, 0, "Keep Retain 2027-01-22T08:00:00Z"),
        ("its claim is bound elsewhere", aged(48), Some(&elsewhere), 0, "LetGo Delete never"),
        ("let go already", marks::let_go(&aged(48)), Some(&elsewhere), 0, "Nothing"),
        ("somebody else's Retain", edited(marks::unmarked(&released()), |it| set_phase(it, "Bound")), None, 0, "Nothing"),
        ("kept", released(), None, 0, "Wait"),
        ("its time is over", released(), None, 24, "Expire"),
        ("the same, before it is released", edited(released(), |it| set_phase(it, "Bound")), None, 24, "Nothing"),
        ("a time that does not parse", until("next week"), None, 9000, "Nothing"),
        ("a command has deleted its claim", until("pending"), None, 0, "Keep Retain 2027-01-22T08:00:00Z"),
        ("a command is about to", retained(), Some(&own), 0, "Wait"),
        ("it never did", retained(), Some(&own), 1, "Unreserve Delete never"),
        ("it did, and a pod holds the claim", retained(), Some(&going), 9000, "Nothing"),
        ("a move that was abandoned after its first write", noted(retained()), Some(&own), 1, "Unreserve Delete never"),
        ("without its label", edited(released(), |it| it.labels_mut().clear()), None, 9000, "Nothing"),
        ("bound again", rebound("Bound"), Some(&next), 0, "HandBack Delete never"),
        ("not yet bound again", rebound("Released"), Some(&next), 0, "Nothing"),
        ("bound again and lost again", rebound("Released"), None, 48, "Keep Retain 2027-01-24T08:00:00Z"),
        ("reserved", reserved(), None, 0, "Wait"),
        ("reserved, and not taken", reserved(), None, 1, "Unreserve Retain 2027-01-22T09:00:00Z"),
        ("reserved by hand", edited(released(), |it| { set_claim_uid(it, None); set_phase(it, "Available") }), None, 9000, "Nothing"),
    ] {
        assert_eq!(decide(&volume, claim, hours), expected, "{name}");
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_policy_that_keeps_nothing_erases_no_volume_from_before_it() {
    use super::fixture::*;

    let off = KeepVolumes::default();
    let excepting = KeepVolumes { except_classes: vec!["standard".into()], ..policy() };
    let step = |volume: &Volume, last_seen, policy, days: i64| {
        let (claim, now) = (ClaimState::Gone(last_seen), NOW + SignedDuration::from_hours(days * 24));
        next_step(&Situation::alone(volume, claim, policy, now))
    };
    let (waiting, claim) = (bound("pv", "1"), bound_claim("1", "pv"));
    for policy in [&off, &excepting] {
        assert!(matches!(step(&waiting, Some(&claim), policy, 0), Step::Write(Task::LetGo, _)));
        let Step::Write(Task::Keep, kept) = step(&waiting, None, policy, 0) else { panic!("{policy:?}") };
        let kept = edited(*kept, |it| set_phase(it, "Released"));
        assert!(matches!(step(&kept, None, policy, 6), Step::WaitUntil(_)));
        assert_eq!(step(&kept, None, policy, 7), Step::Expire);
    }
    assert_eq!(step(&released(), None, &off, 400), Step::Nothing);
}
