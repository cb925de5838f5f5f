//! What a delete destroys. The server and every command ask this one graph.
//!
//! ```text
//! Kustomization ─prunes─► HelmRelease ─uninstalls─► StatefulSet ─owns─► claim
//!       │                     ▲   ▲                      ▲
//!       └─prunes─► Namespace ─┴hosts, contains───────────┘      CRD ─defines─► its objects
//! ```
//!
//! Its objects come from a cluster or from rendered files. Whatever an inventory lists is in it too,
//! by name alone.

mod allowances;
mod dependents;
mod family;
mod impact;
mod index;
mod look_ups;
mod protection;
mod roots;
mod shared;
mod undone;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

pub use allowances::unused_allowance;
pub use impact::{Impact, Loss, removes_contents};
pub use index::NamespaceIndex;
pub use look_ups::LookUps;
pub use protection::{Standing, Waiver};
pub use shared::Shared;

use crate::prelude::*;
use crate::volumes::Classes;

/// Each index is built when it is first needed, because most deletes need few of them.
#[derive(Debug)]
pub struct Graph {
    /// Sorted by id.
    objects: Vec<Arc<Object>>,
    /// Besides Flux's own kinds, what was read in full.
    listings: BTreeSet<Listing>,
    classes: Classes,
    family: OnceLock<family::Family>,
    listers: OnceLock<BTreeMap<Kind, Listers>>,
    owned: OnceLock<Index<ObjectId>>,
    hosted: OnceLock<Index<ObjectId>>,
    helm_releases: OnceLock<Index<[String; 2]>>,
}

/// Places in [`Graph::objects`].
type Index<K> = HashMap<K, Vec<usize>>;

/// The places of the objects whose inventories list each id.
type Listers = BTreeMap<ObjectId, Vec<usize>>;

/// All objects of a kind, in one namespace or everywhere.
pub type Listing = (Kind, Option<String>);

/// How one delete leads to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Prunes,
    Uninstalls,
    Contains,
    Defines,
    /// The garbage collector follows an owner reference.
    Owns,
    /// A namespace has a release's workloads or its Helm storage. The HelmRelease itself stays.
    Hosts,
}

impl Graph {
    /// Of two objects with one id, the first counts.
    pub fn new(objects: impl IntoIterator<Item = impl Into<Arc<Object>>>) -> Self {
        let mut objects = Vec::from_iter(objects.into_iter().map(Into::into));
        objects.sort_by(|a, b| a.id.cmp(&b.id));
        objects.dedup_by(|a, b| a.id == b.id);
        let (family, listers, owned, hosted, helm_releases) = Default::default();
        Self {
            objects,
            listings: BTreeSet::new(),
            classes: Classes::default(),
            family,
            listers,
            owned,
            hosted,
            helm_releases,
        }
    }

    /// For a caller that has read nothing else.
    pub fn unknown() -> &'static Self {
        static UNKNOWN: LazyLock<Graph> = LazyLock::new(|| Graph::new(None::<Object>));
        &UNKNOWN
    }

    /// With what has been read since, and the listings that this covers.
    pub fn updated(self, fresh: Vec<Object>, listings: impl IntoIterator<Item = Listing>) -> Self {
        let listings = self.listings.iter().cloned().chain(listings).collect();
        if fresh.is_empty() {
            return Self { listings, ..self };
        }
        let objects = fresh.into_iter().map(Arc::new).chain(self.objects);
        Self { listings, classes: self.classes, ..Self::new(objects) }
    }

    /// A copy that has these objects too.
    pub fn with(&self, more: Vec<Object>) -> Self {
        let objects = self.objects.iter().cloned().chain(more.into_iter().map(Arc::new));
        Self {
            listings: self.listings.clone(),
            classes: self.classes.clone(),
            ..Self::new(objects)
        }
    }

    pub fn with_classes(self, classes: Classes) -> Self {
        Self { classes, ..self }
    }

    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    fn has_listed(&self, kind: &Kind, namespace: &str) -> bool {
        [None, Some(namespace.to_owned())]
            .into_iter()
            .any(|it| self.listings.contains(&(kind.clone(), it)))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(Arc::as_ref)
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.place(id).map(|place| &*self.objects[place])
    }

    /// The namespace that it is in, or is.
    fn namespace_of(&self, id: &ObjectId) -> Option<&Object> {
        self.get(&id.beside(Kind::Namespace, "", id.place()))
    }

    /// The HelmRelease whose chart has installed it.
    pub fn installer_of(&self, object: &Object) -> Option<&Object> {
        self.get(&object.installed_by()?)
    }

    /// The object, or else one with little but that name. Where its kind was not read, and a
    /// Kustomization lists it, it is taken to be as that has applied it.
    pub fn get_or_bare(&self, id: &ObjectId) -> Arc<Object> {
        if let Some(place) = self.place(id) {
            return self.objects[place].clone();
        }
        let mut bare = Object::from(id.clone());
        let may_be_protected =
            (id.kind.is_volume() || id.kind.is_custom()) && !RECONCILED.contains(&id.kind);
        if may_be_protected
            && !self.has_listed(&id.kind, &id.namespace)
            && let Some(kustomization) = self.listers_of(id).find(|it| !it.is_release())
        {
            bare.mark_as_applied_by(&kustomization.id);
        }
        bare.into()
    }

    /// What goes directly with an object whose delete goes through.
    pub fn edges(&self, from: &Object, policy: &Policy) -> Vec<(Edge, ObjectId)> {
        let along = |edge, ids: Vec<ObjectId>| Vec::from_iter(ids.into_iter().map(|id| (edge, id)));
        let mut edges = match from.id.kind {
            Kind::Kustomization => along(Edge::Prunes, self.contents(from)),
            Kind::HelmRelease => along(Edge::Uninstalls, self.contents(from)),
            Kind::Namespace => [
                along(Edge::Contains, self.within(&from.id)),
                along(Edge::Hosts, self.hosted_by(&from.id)),
                along(Edge::Contains, self.state_listed_within(&from.id, policy)),
            ]
            .concat(),
            Kind::Crd => along(Edge::Defines, self.defined_by(from)),
            _ => Vec::new(),
        };
        edges.extend(along(Edge::Owns, self.owned_by(&from.id)));
        edges
    }

    fn hosted_by(&self, namespace: &ObjectId) -> Vec<ObjectId> {
        let releases = self.find(&self.hosted, namespace, namespaces_of);
        releases.into_iter().map(|release| release.id.clone()).collect()
    }

    fn owned_by(&self, owner: &ObjectId) -> Vec<ObjectId> {
        let owners = |object: &Object| object.owners.iter().map(|(id, _)| id.clone()).collect();
        self.find(&self.owned, owner, owners).into_iter().map(|child| child.id.clone()).collect()
    }

    /// The stateful objects that inventories have in a namespace.
    fn state_listed_within(&self, namespace: &ObjectId, policy: &Policy) -> Vec<ObjectId> {
        let is_inside =
            |id: &&ObjectId| id.namespace == namespace.name && id.cluster == namespace.cluster;
        let mut found = Vec::new();
        for (kind, listers) in
            self.listers().iter().filter(|(kind, _)| policy.is_stateful_kind(kind))
        {
            let first = namespace.beside(kind.clone(), &namespace.name, "");
            found.extend(listers.range(first..).map(|(id, _)| id).take_while(is_inside).cloned());
        }
        found
    }

    /// The objects of a CRD's kind, read or only listed.
    fn defined_by(&self, crd: &Object) -> Vec<ObjectId> {
        let read = self.objects().map(|object| &object.id).filter(|id| defines(crd, &id.kind));
        let kinds = self.listers().iter().filter(|(kind, _)| defines(crd, kind));
        let listed = kinds.flat_map(|(_, listers)| listers.keys());
        read.chain(listed).filter(|id| id.cluster == crd.id.cluster).cloned().collect()
    }

    /// What a prune or an uninstall deletes. Without an inventory, labels have to tell.
    pub fn contents(&self, parent: &Object) -> Vec<ObjectId> {
        let listed: Vec<_> = match parent.status.inventory {
            Some(_) => parent.entries().collect(),
            None => self.children(&parent.id).map(|it| it.id.clone()).collect(),
        };
        let goes = |id: &ObjectId| self.get(id).is_none_or(|child| goes_with(child, &parent.id));
        listed.into_iter().filter(goes).collect()
    }

    /// The HelmReleases and Kustomizations whose inventories list it.
    pub fn listers_of(&self, id: &ObjectId) -> impl Iterator<Item = &Object> + use<'_> {
        let places = self.listers().get(&id.kind).and_then(|index| index.get(id));
        places.into_iter().flatten().map(|it| &*self.objects[*it])
    }

    pub fn releases_listing(&self, id: &ObjectId) -> impl Iterator<Item = &Object> {
        self.listers_of(id).filter(|it| it.is_release())
    }

    /// The objects in a namespace. Those of each kind lie together, so a search finds them.
    fn within(&self, namespace: &ObjectId) -> Vec<ObjectId> {
        let (mut found, mut rest) = (Vec::new(), &self.objects[..]);
        while let Some(first) = rest.first() {
            let ObjectId { cluster, kind, .. } = &first.id;
            let end = rest.partition_point(|it| it.id.cluster == *cluster && it.id.kind == *kind);
            let (of_kind, others) = rest.split_at(end);
            let start = of_kind.partition_point(|it| it.id.namespace < namespace.name);
            let ids = of_kind[start..].iter().map(|it| &it.id);
            found.extend(
                ids.take_while(|it| {
                    it.namespace == namespace.name && *cluster == namespace.cluster
                })
                .cloned(),
            );
            rest = others;
        }
        found
    }

    fn listers(&self) -> &BTreeMap<Kind, Listers> {
        self.listers.get_or_init(|| {
            let mut listers = BTreeMap::<_, Listers>::new();
            for (place, object) in self.objects().enumerate() {
                for id in object.entries() {
                    listers.entry(id.kind.clone()).or_default().entry(id).or_default().push(place);
                }
            }
            listers
        })
    }

    /// The objects that have `key` among their `keys`.
    fn find<K: Eq + std::hash::Hash>(
        &self,
        index: &OnceLock<Index<K>>,
        key: &K,
        keys: fn(&Object) -> Vec<K>,
    ) -> Vec<&Object> {
        let index = index.get_or_init(|| {
            let mut index = Index::new();
            for (place, object) in self.objects().enumerate() {
                let mut keys = keys(object);
                keys.dedup();
                keys.into_iter().for_each(|key| index.entry(key).or_default().push(place));
            }
            index
        });
        index.get(key).into_iter().flatten().map(|place| &*self.objects[*place]).collect()
    }

    fn place(&self, id: &ObjectId) -> Option<usize> {
        self.objects.binary_search_by(|it| it.id.cmp(id)).ok()
    }
}

/// Whether the prune or the uninstall of its parent deletes it.
pub fn goes_with(child: &Object, parent: &ObjectId) -> bool {
    match parent.kind {
        Kind::Kustomization => child.is_pruned_by(parent),
        _ => !child.has_keep_in_template(),
    }
}

/// An inventory gives only a CRD's name, from which no kind follows. It may then define any of its group.
fn defines(crd: &Object, kind: &Kind) -> bool {
    let (plural, group) = crd.id.name.split_once('.').unwrap_or_default();
    let is_named = || crd.spec.names.as_ref().is_none_or(|it| it.kind == kind.name());
    !group.is_empty()
        && group == kind.group()
        && ["", plural].contains(&kind.plural())
        && is_named()
}

/// Where a release has its workloads and its Helm storage.
fn namespaces_of(release: &Object) -> Vec<ObjectId> {
    let target = release.is_release().then(|| release.target());
    let names = target.into_iter().flat_map(|it| [it.target_namespace, it.storage_namespace]);
    names.map(|name| ObjectId::of_namespace(&name).on(&release.target_cluster())).collect()
}

/// Keeps only as much of an inventory as the graph needs, for a cache of thousands. Of any other
/// custom kind, one object is enough to show that its CRD is in use.
pub fn trim_inventory(object: &mut Object, policy: &Policy) {
    let mut seen = std::collections::HashSet::new();
    let own_webhook = crate::chart::webhook_configuration();
    let counts = |(index, id): &(usize, ObjectId)| {
        // An empty inventory would say that there is nothing to prune.
        (*index == 0 && !object.is_release())
            || !matches!(id.kind, Kind::Other(_))
            || policy.is_stateful_kind(&id.kind)
            || *id == own_webhook
            || (id.kind.is_custom() && seen.insert(id.kind.clone()))
    };
    let kept = object.entries().enumerate().filter(counts).map(|(_, id)| id).collect();
    object.status.inventory = object.status.inventory.as_ref().and(Some(kept));
}
