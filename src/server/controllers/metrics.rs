//! The keeper's metrics. Those about releases are counted from the cache at each scrape, on
//! every replica.

use helmfence_core::flux::kustomization::Detached;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

use crate::prelude::*;
use crate::server::metrics::{Counters, Gauge, register, start_at_zero};

/// Of the volume controller, or of the keeper.
pub struct Writes {
    done: Counters<1>,
    pub failures: Counter,
}

impl Writes {
    pub fn register(into: &mut Registry, prefix: &str, tasks: &[&'static str]) -> Self {
        let done = register(into, &format!("{prefix}_writes"), "Writes, by task");
        start_at_zero(&done, "task", tasks);
        Self {
            done,
            failures: register(
                into,
                &format!("{prefix}_failures"),
                "Attempts that failed or were refused",
            ),
        }
    }

    pub fn count(&self, task: &'static str) {
        self.done.get_or_create(&[("task", task)]).inc();
    }
}

/// A Kustomization that is not here may be another cluster's, and one that does not prune has not been refused.
fn has_refused_prune(object: &Object, graph: &Graph) -> bool {
    let Some(parent) = object.kustomization().and_then(|id| graph.get(&id)) else { return false };
    match object.detachment(Some(parent)) {
        Some(Detached::NotListed) => parent.spec.prune && object.is_pruned_by(&parent.id),
        detached => detached.is_some(),
    }
}

pub fn gauges(cache: &helmfence_cluster::Cache, policy: &Policy) -> Vec<Gauge> {
    let (graph, now) = (&cache.graph(), Timestamp::now());
    let count =
        |counts: &dyn Fn(&Object) -> bool| graph.objects().filter(|it| counts(it)).count() as i64;
    let overdue = graph.objects().flat_map(Object::holds).filter(|it| it.is_overdue(now)).count();
    let since =
        graph.objects().filter(|it| it.is_held_delete()).filter_map(|it| it.deleted_at).min();
    let oldest = since.map_or(0, |since| now.duration_since(since).as_secs().max(0));
    let kustomizations = count(&|it| it.id.kind == Kind::Kustomization);
    // Only for these, because it builds an index of every inventory.
    let may_be_refused =
        |it: &Object| !it.is_release() && (it.is_terminating() || it.failure().is_some());
    let unread = graph
        .objects()
        .filter(|it| may_be_refused(it))
        .flat_map(|it| graph.unread_entries(it, policy));
    let view = ServerView::of(graph);
    let is_refused = |it: &Object| {
        has_refused_prune(it, graph)
            && assess_delete(it, Actor::Flux, now, &view, policy).is_refused()
    };
    let refused = count(&is_refused) + unread.filter(|it| is_refused(it)).count() as i64;
    vec![
        ("releases", "HelmReleases in the cache.", count(&Object::is_release)),
        ("kustomizations", "Kustomizations in the cache.", kustomizations),
        (
            "held_deletes",
            "Deleted releases that wait for a decision.",
            count(&Object::is_held_delete),
        ),
        ("oldest_held_delete_age_seconds", "How long the oldest of them has waited, or 0.", oldest),
        ("refused_prunes", "Protected objects that have left Git.", refused),
        (
            "cache_stale",
            "1 while this replica may have missed changes in the cluster.",
            cache.is_stale().into(),
        ),
        ("overdue_holds", "Named holds past their --until.", overdue as i64),
    ]
}
