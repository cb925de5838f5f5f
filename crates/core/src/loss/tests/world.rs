//! One namespace in memory, with the real keeper and the real restore. Kubernetes does its part at once.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use crate::loss::{Ambiguity, LiveSecret, Loss, Losses, NamespaceState, Wish};
use crate::policy::KeepVolumes;
use crate::prelude::*;
use crate::restore::{Plan, Request, RestoreStep, SecretBack, Snapshot, finalizer};
use crate::secrets::{self, Cause, KeptSecret, Secret};
use crate::volumes::fixture::*;
use crate::volumes::{self, Claim, ClaimState, Origin, Situation, Surroundings, Volume};

pub struct World {
    pub now: Timestamp,
    pub here: Surroundings,
    pub releases: Vec<Object>,
    pub secrets: BTreeMap<String, Secret>,
    copies: Vec<(KeptSecret, Secret)>,
    /// By uid.
    deleted_claims: BTreeMap<String, Claim>,
    pub is_keeper_up: bool,
    /// An `allow-delete` names the application.
    pub is_allowed: bool,
    serial: u32,
}

pub fn db() -> ObjectId {
    ObjectId::release("apps", "db")
}

/// The labels that Flux gives the objects of `db`.
pub fn of_db() -> Value {
    json!({"labels": {"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "apps"}})
}

fn for_a_year() -> KeepVolumes {
    let year = Duration::from_hours(365 * 24);
    KeepVolumes { at_least: year, at_most: year, ..KeepVolumes::default() }
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            now: NOW,
            here: Surroundings::default(),
            releases: Vec::new(),
            secrets: BTreeMap::new(),
            copies: Vec::new(),
            deleted_claims: BTreeMap::new(),
            is_keeper_up: true,
            is_allowed: false,
            serial: 0,
        };
        world.create_namespace("apps");
        world
    }

    fn metadata(&mut self, name: &str, more: &Value) -> Value {
        self.serial += 1;
        let (uid, created) = (format!("{:04}", self.serial), format!("{:.0}", self.now));
        let mut metadata = json!({"namespace": "apps", "name": name});
        json_patch::merge(&mut metadata, more);
        json_patch::merge(
            &mut metadata,
            &json!({"uid": uid, "resourceVersion": uid, "creationTimestamp": created}),
        );
        metadata
    }

    pub fn create_namespace(&mut self, kustomization: &str) {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": kustomization, "kustomize.toolkit.fluxcd.io/namespace": "flux"});
        let metadata = self.metadata("apps", &json!({"labels": labels}));
        self.here.namespace = Some(typed::<Namespace>(json!({"metadata": metadata})));
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        self.run_keeper();
    }

    /// It gets the volume that is reserved for it, or else an empty one, whose name this gives.
    pub fn create_claim(&mut self, name: &str, metadata: &Value) -> String {
        let metadata = self.metadata(name, metadata);
        let uid = metadata["uid"].as_str().unwrap().to_owned();
        let is_reserved =
            |it: &&Volume| it.claim_uid().is_none() && it.claim_id().unwrap().name == name;
        let mut volume =
            self.here.volumes.values().find(is_reserved).cloned().unwrap_or_else(|| {
                edited(bound(&format!("pv-{uid}"), ""), |it| {
                    it.metadata.creation_timestamp = typed(metadata["creationTimestamp"].clone());
                    it.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().name = Some(name.into());
                })
            });
        set_claim_uid(&mut volume, Some(&uid));
        set_phase(&mut volume, "Bound");
        let volume_name = volume.name().to_owned();
        let claim = Claim { metadata: typed(metadata), ..bound_claim("", &volume_name) };
        self.here.claims.insert(name.into(), claim);
        self.here.volumes.insert(volume_name.clone(), volume);
        self.run_keeper();
        volume_name
    }

    /// The keeper sees it go before the next does.
    pub fn delete_claim(&mut self, name: &str) {
        let claim = self.here.claims.remove(name).unwrap();
        if self.is_keeper_up {
            self.deleted_claims.insert(claim.own_uid().into(), claim);
        }
        self.now += SignedDuration::from_millis(10);
        self.run_keeper();
    }

    pub fn delete_all_claims(&mut self) {
        Vec::from_iter(self.here.claims.keys().cloned())
            .iter()
            .for_each(|name| self.delete_claim(name));
    }

    /// Its password is one that no other has had.
    pub fn create_secret(&mut self, name: &str, metadata: &Value) {
        let metadata = self.metadata(name, metadata);
        let secret = typed(json!({"metadata": metadata, "data": {"password": metadata["uid"]}}));
        self.secrets.insert(name.into(), secret);
    }

    pub fn password(&self, name: &str) -> Option<Value> {
        Some(json!(self.secrets.get(name)?)["data"]["password"].take())
    }

    pub fn delete_secret(&mut self, name: &str, cause: Cause) {
        let Some(secret) = self.secrets.remove(name) else { return };
        if secrets::Exception::of(&secret, None).is_none() {
            self.copies.push((self.copy(&secret, cause), secret));
        }
    }

    fn copy(&self, secret: &Secret, cause: Cause) -> KeptSecret {
        KeptSecret::new(secret, self.here.namespace.as_ref(), cause, &for_a_year(), self.now)
    }

    fn run_keeper(&mut self) {
        let names = Vec::from_iter(self.here.volumes.keys().cloned());
        for name in names.iter().filter(|_| self.is_keeper_up) {
            loop {
                let (volume, policy) = (&self.here.volumes[name], for_a_year());
                let uid = volume.claim_uid().unwrap_or_default();
                let live = self.here.claims.values().find(|claim| claim.own_uid() == uid);
                let claim =
                    live.map_or(ClaimState::Gone(self.deleted_claims.get(uid)), ClaimState::Live);
                let situation = Situation {
                    origin: Origin { namespace: self.here.namespace.as_ref(), ..Origin::default() },
                    surroundings: &self.here,
                    is_allowed: self.is_allowed,
                    ..Situation::alone(volume, claim, &policy, self.now)
                };
                let new = match volumes::next_step(&situation) {
                    volumes::Step::Write(_, new) => *new,
                    _ if live.is_some() || volume.phase() != "Bound" => break,
                    _ => edited(volume.clone(), |it| set_phase(it, "Released")),
                };
                self.here.volumes.insert(name.clone(), new);
            }
        }
    }

    pub fn state(&self) -> NamespaceState {
        let compared = self.copies.iter().map(|(kept, data)| {
            let live = match self.secrets.get(&kept.saved.name) {
                None => LiveSecret::Missing,
                Some(live) if data.differing_keys(live).is_empty() => LiveSecret::Same,
                Some(_) => LiveSecret::Differs,
            };
            (kept.clone(), live)
        });
        let (now, releases) = (self.here.clone(), self.releases.clone());
        NamespaceState { name: "apps".into(), now, releases, copies: compared.collect() }
    }

    pub fn losses(&self) -> Losses {
        Losses::of(&self.state())
    }

    pub fn advised(&self) -> Vec<String> {
        self.losses().advised().into_iter().map(|id| format!("{id:#}")).collect()
    }

    /// Runs each command that `status` gives. Where that shows several candidates, it takes the first.
    pub fn follow_advice(&mut self) {
        for application in Vec::from_iter(self.losses().advised().into_iter().cloned()) {
            let mut volume = None;
            let loss = loop {
                let wish = Wish { volume: volume.as_deref(), copy: None, is_named: true };
                match self.losses().choose(&application, wish) {
                    Ok(loss) => break loss,
                    Err(Ambiguity::Volumes(claims)) => {
                        assert!(
                            volume.replace(claims[0].kept.volume.clone()).is_none(),
                            "it asks twice"
                        );
                    }
                    Err(Ambiguity::Secrets(copies)) => {
                        let wish = Wish { copy: Some(&copies[0].kept.name), ..wish };
                        break self.losses().choose(&application, wish).unwrap();
                    }
                }
            };
            self.restore(&loss);
        }
    }

    pub fn restore(&mut self, loss: &Loss) {
        let other_volumes = loss.other_claims.iter().map(|it| it.kept.volume.clone()).collect();
        let pairs = loss.pairs(&self.state()).unwrap();
        let request = Request { pairs, is_whole_set: true, other_volumes, ..Request::default() };
        let mut plan = Plan::new(&request, &self.here, &self.here, self.now).unwrap();
        for lost in &loss.secrets {
            let (copy, data) = self.copies.iter().find(|it| it.0 == lost.kept).unwrap().clone();
            plan.secrets.push(SecretBack::new(copy, data));
        }
        let mut seen = Snapshot::default();
        loop {
            seen.volumes.clone_from(&self.here.volumes);
            seen.claims = self.here.claims.values().map(|it| (it.id(), it.clone())).collect();
            seen.secrets = self.secrets.values().map(|it| (it.id(), it.clone())).collect();
            let Some(step) = plan.next_steps(&seen, self.now).unwrap().pop() else { break };
            if let RestoreStep::CopySecret { secret, .. } = &step {
                seen.copied.insert(Snapshot::version_of(secret));
            }
            self.take(step);
        }
        let others = Vec::from_iter(loss.other_secrets.iter().map(|lost| lost.kept.clone()));
        for (copy, _) in &mut self.copies {
            let reason = plan.settles(copy, &others).map(|it| <&str>::from(it).to_owned());
            copy.no_loss = reason.or(copy.no_loss.take());
        }
    }

    fn take(&mut self, step: RestoreStep) {
        match step {
            RestoreStep::WriteVolume(both) => {
                _ = self.here.volumes.insert(both[1].name().into(), both[1].clone())
            }
            RestoreStep::WriteClaim(both) => self.store_claim(both[1].clone()),
            RestoreStep::DeleteClaim(mut claim) => {
                claim.metadata.deletion_timestamp = typed(json!(format!("{:.0}", self.now)));
                self.store_claim(*claim);
            }
            RestoreStep::CreateClaim(claim) => {
                _ = self.create_claim(claim.name(), &json!(claim.metadata))
            }
            RestoreStep::CopySecret { secret, is_replaced } => {
                let mut copy = self.copy(&secret, Cause::Command);
                copy.no_loss = is_replaced.then(|| "replaced".into());
                self.copies.push((copy, *secret));
            }
            RestoreStep::PutSecret(secret) => {
                let mut stored = json!(secret);
                stored["metadata"] = self.metadata(secret.name(), &stored["metadata"]);
                self.secrets.insert(secret.name().into(), typed(stored));
            }
            other => panic!("{other:?}"),
        }
    }

    fn store_claim(&mut self, claim: Claim) {
        let (name, is_gone) =
            (claim.name().to_owned(), claim.is_terminating() && !finalizer::is_on(&claim));
        self.here.claims.insert(name.clone(), claim);
        if is_gone {
            self.delete_claim(&name);
        }
    }
}
