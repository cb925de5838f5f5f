//! Reads what is above and below an object, and what else a delete of it would take.

use std::rc::Rc;

use super::Surveyor;
use crate::cluster::{Error, Scope};
use crate::forecast::Seen;
use crate::kinds::{Kind, PROTECTABLE, RECONCILED};
use crate::object::inventory::Entry;
use crate::object::{Object, ObjectId};
use crate::policy::Policy;
use crate::rules::Losses;

impl Surveyor<'_> {
    /// The guarded objects of these kinds: in all namespaces, or in `near` for somebody who may list no more.
    pub async fn guarded(&self, kinds: &[Kind], near: &str) -> Vec<Rc<Object>> {
        let (mut listings, mut objects) = (self.listings.lock().await, Vec::new());
        for &kind in kinds {
            for namespace in [None, Some(near).filter(|it| !it.is_empty())] {
                let key = (kind, namespace.map(str::to_owned));
                if !listings.contains_key(&key) {
                    let scope = Scope::guarded(kind, namespace);
                    let listed = self.cluster.select(kind, &scope, |it| Some(Rc::new(it))).await;
                    let place = namespace.unwrap_or("all namespaces");
                    // The server refuses for a labelled claim or namespace, whatever the caller can see.
                    let note = |error: Error| {
                        (RECONCILED.contains(&kind) || !error.is_forbidden())
                            .then(|| self.note(format!("{}s in {place}", kind.row().name), &error))
                    };
                    let listed = listed.map_err(note).ok();
                    self.objects.borrow_mut().extend(
                        listed.iter().flatten().map(|it| (it.id.clone(), Seen::Found(it.clone()))),
                    );
                    listings.insert(key.clone(), listed);
                }
                if let Some(listed) = &listings[&key] {
                    objects.extend_from_slice(listed);
                    break;
                }
            }
        }
        objects
    }

    pub async fn read(&self, id: &ObjectId) -> Seen<Rc<Object>> {
        if let Some(known) = self.objects.borrow().get(id) {
            return known.clone();
        }
        let read = self.look(format!("{id:#}"), self.cluster.read(id)).await;
        let seen = Seen::from(read.map(|found| found.map(Rc::new)));
        self.objects.borrow_mut().insert(id.clone(), seen.clone());
        seen
    }

    /// The Kustomization that its labels name.
    pub async fn kustomization_of(&self, object: &Object) -> Seen<Rc<Object>> {
        match object.kustomization().filter(ObjectId::is_well_formed) {
            Some(id) => self.read(&id).await,
            None => Seen::Unknown,
        }
    }

    /// What an uninstall or a prune would take, once any suspension is over.
    pub async fn losses(&self, object: &Object, policy: &Policy) -> Losses {
        let listed = Vec::from_iter(object.entries().filter_map(Entry::id).map(|id| id.kind));
        let has_more = listed
            .iter()
            .any(|kind| RECONCILED.contains(kind) || [Kind::Namespace, Kind::Crd].contains(kind));
        let kinds = match object.id.kind {
            Kind::Namespace | Kind::Crd => PROTECTABLE,
            _ if has_more => PROTECTABLE,
            _ if listed.contains(&Kind::VolumeClaim) => &[Kind::VolumeClaim],
            _ => return Losses::default(),
        };
        let near =
            if object.id.kind == Kind::Namespace { &object.id.name } else { &object.id.namespace };
        let others = self.guarded(kinds, near).await;
        let mut active = Object { deleted_at: None, ..object.clone() };
        active.spec.suspend = None;
        active.add_finalizer(crate::object::FLUX_FINALIZER);
        Losses::of(&active, &Vec::from_iter(others.iter().map(Rc::as_ref)), policy)
    }
}
