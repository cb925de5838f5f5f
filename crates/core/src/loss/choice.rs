//! Chooses what a restore brings back, where a claim has had several volumes or a Secret several values.

use std::collections::BTreeMap;

use super::{Losses, LostClaim, LostSecret, was_long_in_use};
use crate::prelude::*;
use crate::volumes::{Member, NoLoss, State, TOGETHER, operator_among};

/// What the person has asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish<'a> {
    /// This volume and what went with it, whether or not that is a loss.
    pub volume: Option<&'a str>,
    /// This copy of a Secret, in place of any other of its name.
    pub copy: Option<&'a str>,
    /// They have named the application, so an accepted removal counts too.
    pub is_named: bool,
}

/// What one application gets back.
#[derive(Clone, Debug, Default)]
pub struct Loss {
    pub claims: Vec<LostClaim>,
    /// With those that are back already, and those that a supplier makes.
    pub secrets: Vec<LostSecret>,
    /// The other candidates, which nothing must advise afterwards.
    pub other_claims: Vec<LostClaim>,
    pub other_secrets: Vec<LostSecret>,
}

/// More than one candidate may have data that matters. Each is oldest first.
#[derive(Clone, Debug)]
pub enum Ambiguity {
    Volumes(Vec<LostClaim>),
    Secrets(Vec<LostSecret>),
}

/// The claims that stand in for each other: the peers of a set, or those of one name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Slot<'a> {
    Peers(&'a Member),
    Claim(&'a str),
}

/// Members that were in use together.
type Generation<'a> = Vec<&'a LostClaim>;

impl Losses {
    pub fn choose(&self, application: &ObjectId, wish: Wish) -> Result<Loss, Ambiguity> {
        let mut loss = self.choose_claims(application, wish)?;
        let named = loss.claims.iter().find(|lost| Some(&*lost.kept.volume) == wish.volume);
        let named = named.cloned();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for lost in self.secrets.iter().filter(|lost| lost.application == *application) {
            by_name.entry(&lost.kept.saved.name).or_default().push(lost);
        }
        for copies in by_name.into_values() {
            let chosen = choose_copy(&copies, named.as_ref(), wish)?;
            loss.add_secret(chosen, copies.into_iter().filter(|lost| lost.no_loss.is_none()));
        }
        Ok(loss)
    }

    /// The volumes alone.
    pub fn choose_claims(&self, application: &ObjectId, wish: Wish) -> Result<Loss, Ambiguity> {
        let own = Vec::from_iter(self.claims.iter().filter(|it| it.application() == application));
        let named = own.iter().copied().find(|lost| Some(&*lost.kept.volume) == wish.volume);
        let is_candidate = |lost: &LostClaim| match named {
            Some(named) if named.kept.volume == lost.kept.volume => true,
            Some(named) if !named.is_loss() => went_together(named, lost),
            _ => lost.is_loss() || wish.is_named && lost.kept.no_loss == Some(NoLoss::Accepted),
        };
        let mut slots = BTreeMap::<_, Vec<_>>::new();
        own.iter().for_each(|lost| slots.entry(lost.slot()).or_default().push(*lost));

        let mut loss = Loss::default();
        for slot in slots.into_values() {
            let generations = generations(slot.iter().copied().filter(|lost| is_candidate(lost)));
            let Some(chosen) = choose_generation(&generations, named)? else { continue };
            let is_chosen = |lost: &LostClaim| chosen.iter().any(|it| it.kept == lost.kept);
            let others = slot.into_iter().filter(|lost| lost.is_loss() && !is_chosen(lost));
            loss.other_claims.extend(others.cloned());
            loss.claims.extend(chosen.iter().copied().cloned());
        }
        let is_other = |lost: &&LostClaim| !loss.claims.iter().any(|it| it.kept == lost.kept);
        let leftovers = own.iter().copied().filter(|lost| lost.is_superseded_for_now());
        let leftovers = Vec::from_iter(leftovers.filter(is_other).cloned());
        loss.other_claims.extend(leftovers);
        loss.claims.sort_by(|a, b| a.saved.name.cmp(&b.saved.name));
        Ok(loss)
    }

    /// One Secret by its name, also if it was deleted alone. Of those, the last is what was in use.
    pub fn choose_secret(&self, name: &str, wish: Wish) -> Result<Loss, Ambiguity> {
        let copies = Vec::from_iter(self.secrets.iter().filter(|it| it.kept.saved.name == name));
        let unmarked = || copies.iter().copied().filter(|lost| lost.kept.no_loss.is_none());
        let chosen = match choose_copy(&copies, None, wish)? {
            None => unmarked().max_by_key(|lost| lost.kept.saved.deleted_at),
            chosen => chosen,
        };
        let mut loss = Loss::default();
        loss.add_secret(chosen, unmarked());
        // A supplier may have generated the value, and then the copy is all that is left of it.
        for lost in &mut loss.secrets {
            lost.left_to = None;
        }
        Ok(loss)
    }
}

impl Loss {
    /// Whether a restore would change nothing.
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && !self.secrets.iter().any(LostSecret::needs_putting_back)
    }

    pub fn extend(&mut self, other: Self) {
        self.claims.extend(other.claims);
        self.secrets.extend(other.secrets);
        self.other_claims.extend(other.other_claims);
        self.other_secrets.extend(other.other_secrets);
    }

    fn add_secret<'a>(
        &mut self,
        chosen: Option<&LostSecret>,
        candidates: impl Iterator<Item = &'a LostSecret>,
    ) {
        let is_other = |lost: &&LostSecret| chosen.is_none_or(|it| it.kept.name != lost.kept.name);
        self.other_secrets.extend(candidates.filter(is_other).cloned());
        self.secrets.extend(chosen.cloned());
    }
}

impl LostClaim {
    fn slot(&self) -> Slot<'_> {
        self.member.as_ref().map_or(Slot::Claim(&self.saved.name), Slot::Peers)
    }

    /// Whether the two were in use at the same time.
    fn overlaps(&self, other: &Self) -> bool {
        let began_before =
            |a: &Self, b: &Self| b.kept.deleted_at.is_none_or(|end| a.kept.created_at <= Some(end));
        let operator = |it: &Self| Some(operator_among(&it.saved.owner_references)?.uid.clone());
        let is_other_operator = self.set() == other.set()
            && operator(self).zip(operator(other)).is_some_and(|(a, b)| a != b);
        self.saved.name != other.saved.name
            && !is_other_operator
            && began_before(self, other)
            && began_before(other, self)
    }
}

/// For a volume that is no loss: whether the other one has the same story, as all that one restore replaced.
fn went_together(named: &LostClaim, other: &LostClaim) -> bool {
    let is_single = matches!(named.kept.no_loss, None | Some(NoLoss::Rebuilt | NoLoss::ScaledDown));
    let times = named.kept.deleted_at.zip(other.kept.deleted_at);
    !is_single
        && other.kept.no_loss == named.kept.no_loss
        && other.kept.state != State::Retained
        && times.is_some_and(|(a, b)| a.duration_since(b).abs() < TOGETHER)
        && named.overlaps(other)
}

/// The candidates come oldest first, and so do the generations.
fn generations<'a>(candidates: impl Iterator<Item = &'a LostClaim>) -> Vec<Generation<'a>> {
    let mut generations: Vec<Generation> = Vec::new();
    for lost in candidates {
        let fits = |members: &&mut Generation| members.iter().all(|it| it.overlaps(lost));
        match generations.iter_mut().find(fits) {
            Some(members) => members.push(lost),
            None => generations.push(vec![lost]),
        }
    }
    generations
}

fn choose_generation<'g, 'a>(
    generations: &'g [Generation<'a>],
    named: Option<&LostClaim>,
) -> Result<Option<&'g Generation<'a>>, Ambiguity> {
    let with = |test: &dyn Fn(&LostClaim) -> bool| {
        generations.iter().find(|members| members.iter().any(|lost| test(lost)))
    };
    let settled = with(&|lost| named.is_some_and(|named| named.kept == lost.kept))
        .or_else(|| with(&|lost| lost.reservation.is_some()))
        .or_else(|| with(&|lost| named.is_some_and(|named| named.overlaps(lost))));
    if settled.is_some() {
        return Ok(settled);
    }
    if generations.iter().skip(1).flatten().any(|lost| lost.was_long_in_use()) {
        return Err(Ambiguity::Volumes(generations.concat().into_iter().cloned().collect()));
    }
    Ok(generations.first())
}

/// Of the copies of one name. With a named volume, it is the one that opens that volume.
fn choose_copy<'a>(
    copies: &[&'a LostSecret],
    named: Option<&LostClaim>,
    wish: Wish,
) -> Result<Option<&'a LostSecret>, Ambiguity> {
    let copies = || copies.iter().copied();
    if let Some(chosen) = copies().find(|lost| Some(&*lost.kept.name) == wish.copy) {
        return Ok(Some(chosen));
    }
    if let Some(named) = named.filter(|named| !named.is_loss()) {
        let gap = |lost: &LostSecret| {
            Some(named.kept.deleted_at?.duration_since(lost.kept.saved.deleted_at).abs())
        };
        let reason = named.kept.no_loss.filter(|reason| *reason != NoLoss::Accepted);
        let with_it = copies().filter(|lost| {
            named.kept.state != State::Retained
                && lost.no_loss == reason
                && gap(lost).is_some_and(|gap| gap < TOGETHER)
        });
        return Ok(with_it.min_by_key(|lost| gap(lost)));
    }
    let candidates = Vec::from_iter(copies().filter(|lost| {
        let went_at = lost.kept.saved.deleted_at.as_second();
        let is_earlier = |named: &LostClaim| {
            named.kept.created_at > lost.kept.saved.created_at
                && named.kept.created_at.is_some_and(|time| time.as_second() >= went_at)
        };
        lost.no_loss.is_none() && !named.is_some_and(is_earlier)
    }));
    let has_own_data = |lost: &&LostSecret| {
        was_long_in_use(lost.kept.saved.created_at, Some(lost.kept.saved.deleted_at))
            && lost.needs_putting_back()
    };
    if candidates.iter().skip(1).any(has_own_data) {
        return Err(Ambiguity::Secrets(candidates.into_iter().cloned().collect()));
    }
    Ok(candidates.first().copied())
}
