//! Unpacks the claims and volumes that decide whether something is a loss, and no others.
//!
//! A namespace can have thousands of claims, and an unpacked one takes about 11 KB with its volume.

use std::collections::HashSet;

use helmfence_core::loss::{Losses, NamespaceState};
use helmfence_core::volumes::{Claim, NoLoss, SavedClaim, Surroundings, Volume};

use super::{ClaimName, Index};
use crate::prelude::*;

impl Index {
    /// Enough to judge every lost volume of the namespace.
    pub fn state(&self, namespace: &str) -> NamespaceState {
        let mut now = self.bare_surroundings(namespace);
        self.add_lost(&mut now, namespace);
        let members = now.volumes.values().filter_map(|it| now.member_of(&SavedClaim::last_of(it)));
        let sets = members.map(|member| member.set(namespace)).collect();
        self.add_members(&mut now, namespace, &sets);
        NamespaceState { name: namespace.to_owned(), now, ..NamespaceState::default() }
    }

    /// A Secret is judged by the live claims of its application, for which a namespace may stand.
    pub fn add_claims_for_copies(&self, state: &mut NamespaceState) {
        let mut lost = Losses::of(state).secrets;
        // One looks superseded for as long as only the new claims of its application are there.
        lost.retain(|lost| matches!(lost.no_loss, None | Some(NoLoss::Superseded)));
        let applications = HashSet::<_>::from_iter(lost.into_iter().map(|lost| lost.application));
        let is_all = applications.contains(&ObjectId::of_namespace(&state.name));
        let names = self.names_of_claims(&state.name, |claim| {
            is_all || applications.contains(&state.application_of_live(claim))
        });
        self.add_named(&mut state.now, &state.name, &names);
    }

    /// Enough to judge one volume.
    pub(super) fn surroundings(&self, volume: &Volume, former: Option<&Claim>) -> Surroundings {
        let saved = match former.filter(|_| volume.is_exposed()) {
            Some(claim) => SavedClaim::of(claim),
            None => SavedClaim::last_of(volume),
        };
        let namespace = &saved.namespace;
        let mut surroundings = self.bare_surroundings(namespace);
        self.add_named(&mut surroundings, namespace, &HashSet::from([saved.name.clone()]));
        let may_have_peers =
            saved.no_loss.map_or(saved.peers != Some(Vec::new()), |it| it == NoLoss::Accepted);
        let has_live_claims =
            || self.claims.rows.values().any(|it| *it.name.0 == **namespace && !it.is_terminating);
        if let Some(member) = surroundings.member_of(&saved)
            && may_have_peers
            && has_live_claims()
        {
            self.add_lost(&mut surroundings, namespace);
            self.add_members(&mut surroundings, namespace, &HashSet::from([member.set(namespace)]));
        }
        surroundings
    }

    fn bare_surroundings(&self, namespace: &str) -> Surroundings {
        let live = self.stateful_sets.rows.values().flatten();
        let sets = live.chain(self.former_sets.values().map(|(set, _)| set));
        Surroundings {
            namespace: self.namespace(namespace),
            stateful_sets: sets.filter(|set| set.id.namespace == namespace).cloned().collect(),
            ..Surroundings::default()
        }
    }

    fn add_lost(&self, to: &mut Surroundings, namespace: &str) {
        let rows = self.volumes.rows.iter().filter(|(_, row)| *row.claim.0 == *namespace);
        let lost = rows.filter(|(name, row)| self.needs_attention(name, row));
        let mut names = HashSet::new();
        for (_, row) in lost {
            names.insert(row.claim.1.to_string());
            // A restore may have given it to a claim of another name.
            let holder = row.claim_uid.as_ref().and_then(|uid| self.claims.rows.get(uid));
            names.extend(holder.map(|claim| claim.name.1.to_string()));
        }
        self.add_named(to, namespace, &names);
    }

    fn add_members(&self, to: &mut Surroundings, namespace: &str, sets: &HashSet<ObjectId>) {
        if sets.is_empty() {
            return;
        }
        let names = self.names_of_claims(namespace, |claim| {
            to.member_of_live(claim).is_some_and(|member| sets.contains(&member.set(namespace)))
        });
        self.add_named(to, namespace, &names);
    }

    /// It holds one unpacked claim at a time.
    fn names_of_claims(&self, namespace: &str, test: impl Fn(&Claim) -> bool) -> HashSet<String> {
        let rows = self.claims.rows.values().filter(|row| *row.name.0 == *namespace);
        let passed = rows.filter(|row| row.json.unpack().is_some_and(|claim| test(&claim)));
        passed.map(|row| row.name.1.to_string()).collect()
    }

    /// Adds the claims that have these names, and their present and former volumes.
    fn add_named(&self, to: &mut Surroundings, namespace: &str, names: &HashSet<String>) {
        let is_wanted = |it: &ClaimName| *it.0 == *namespace && names.contains(&*it.1);
        let claims = self.claims.rows.values().filter(|row| is_wanted(&row.name));
        to.claims
            .extend(claims.filter_map(|row| Some((row.name.1.to_string(), row.json.unpack()?))));
        let volumes = self.volumes.rows.iter().filter(|(_, row)| is_wanted(&row.claim));
        to.volumes
            .extend(volumes.filter_map(|(name, row)| Some((name.to_string(), row.json.unpack()?))));
    }
}

#[cfg(test)]
mod tests {
    use helmfence_core::loss::LiveSecret;
    use helmfence_core::policy::KeepVolumes;
    use helmfence_core::secrets::{Cause, KeptSecret};
    use helmfence_core::volumes::marks::{self, KeepUntil};
    use kube::runtime::watcher::Event;
    use serde_json::{Value, from_value, json};

    use super::*;

    const LONG_AGO: &str = "2027-01-01T00:00:00Z";
    const ACCIDENT: &str = "2027-01-15T08:00:00Z";
    const AFTERWARDS: &str = "2027-01-15T08:01:00Z";

    fn of_release(name: &str) -> Value {
        json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": "apps"})
    }

    /// A claim of the release that its name begins with. Those of `pg` are a database's.
    fn bound(name: &str, created: &str) -> (Claim, Volume) {
        let (uid, release) = (format!("{name}-{created}"), name.split('-').next().unwrap());
        let database = json!([{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "pg", "uid": "1"}]);
        let claim = json!({
            "metadata": {
                "namespace": "apps", "name": name, "uid": uid, "creationTimestamp": created,
                "labels": of_release(release), "ownerReferences": (release == "pg").then_some(database),
            },
            "spec": {"volumeName": uid},
            "status": {"phase": "Bound"},
        });
        let volume = json!({
            "metadata": {"name": uid, "creationTimestamp": created},
            "spec": {"claimRef": {"namespace": "apps", "name": name, "uid": uid}, "persistentVolumeReclaimPolicy": "Delete"},
            "status": {"phase": "Bound"},
        });
        (from_value(claim).unwrap(), from_value(volume).unwrap())
    }

    fn index(live: &[(&str, &str)], lost: &[&str]) -> Index {
        let mut index = Index::default();
        for (name, created) in live {
            let (claim, volume) = bound(name, created);
            index.follow_claims(Event::Apply(claim));
            index.follow_volumes(Event::Apply(volume));
        }
        for name in lost {
            let (claim, volume) = bound(name, LONG_AGO);
            let saved = SavedClaim::of_volume(&volume, Some(&claim), ACCIDENT.parse().unwrap());
            index.follow_volumes(Event::Apply(marks::retained(&volume, &saved, KeepUntil::Never)));
        }
        index
    }

    fn with_copy(index: &Index, labels: &Value) -> NamespaceState {
        let metadata = json!({"namespace": "apps", "name": "auth", "labels": labels, "creationTimestamp": LONG_AGO});
        let secret = from_value(json!({"metadata": metadata})).unwrap();
        let (policy, time) = (KeepVolumes::default(), ACCIDENT.parse().unwrap());
        let copy = KeptSecret::new(&secret, None, Cause::Uninstall, &policy, time);
        let mut state = index.state("apps");
        state.copies.push((copy, LiveSecret::Differs));
        index.add_claims_for_copies(&mut state);
        state
    }

    #[test]
    fn a_lost_volume_brings_the_claims_of_its_name_and_its_set_and_no_bystander() {
        let live = [("pg-2", LONG_AGO), ("web-data", AFTERWARDS), ("other-data", LONG_AGO)];
        let index = index(&live, &["pg-1", "web-data"]);

        let state = index.state("apps");
        assert_eq!(Vec::from_iter(state.now.claims.keys()), ["pg-2", "web-data"]);
        assert_eq!(state.now.volumes.len(), 4);
        let verdicts = Vec::from_iter(Losses::of(&state).claims.iter().map(|it| it.kept.no_loss));
        assert_eq!(verdicts, [Some(NoLoss::ScaledDown), None]);

        let member = index.entry(&format!("pg-1-{LONG_AGO}")).unwrap().surroundings;
        assert!(member.claims.contains_key("pg-2") && !member.claims.contains_key("other-data"));
    }

    #[test]
    fn a_lost_secret_brings_the_claims_of_its_application() {
        let live = [("web-data", AFTERWARDS), ("other-data", LONG_AGO), ("pg-1", AFTERWARDS)];
        let index = index(&live, &[]);
        for (labels, claims, verdict) in [
            (of_release("web"), &["web-data"][..], Some(NoLoss::Superseded)),
            (of_release("other"), &["other-data"], None),
            (json!({}), &["other-data", "pg-1", "web-data"], None),
        ] {
            let state = with_copy(&index, &labels);
            assert_eq!(Vec::from_iter(state.now.claims.keys()), claims);
            assert_eq!(Losses::of(&state).secrets[0].no_loss, verdict, "{labels}");
        }
    }

    #[test]
    fn a_secret_is_a_loss_for_an_old_claim_beside_one_that_has_begun_anew() {
        let mut index = index(&[("web-cache", AFTERWARDS), ("web-data", LONG_AGO)], &[]);
        let (claim, volume) = bound("web-cache", LONG_AGO);
        let mut dismissed = SavedClaim::of(&claim);
        dismissed.no_loss = Some(NoLoss::Dismissed);
        index.follow_volumes(Event::Apply(marks::retained(&volume, &dismissed, KeepUntil::Never)));

        assert!(Losses::of(&with_copy(&index, &of_release("web"))).secrets[0].is_advised);
    }
}
