//! Which HelmReleases the controller's watch shows. One that is hidden is gone from its cache.

use std::collections::{HashMap, HashSet};

use futures::channel::mpsc;
use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::ReleaseRef;
use crate::release::{REQUESTED_AT, text};

#[derive(Default)]
pub(super) struct Gate {
    /// Every release in the cluster.
    releases: HashMap<ReleaseRef, Value>,
    /// During a listing, the releases that it has not come to.
    unlisted: HashSet<ReleaseRef>,
    namespaces: HashSet<String>,
    passes: HashMap<ReleaseRef, SinglePass>,
    pass_count: u64,
    /// The latest version that the watch has brought.
    followed: u64,
    watch: Option<mpsc::UnboundedSender<String>>,
}

/// The controller is shown a request to reconcile, which it acknowledges in a pass's last write.
pub(super) struct SinglePass {
    request: String,
    _ended: oneshot::Sender<()>,
}

impl Gate {
    /// The lines of a new watch.
    pub fn connect(&mut self) -> mpsc::UnboundedReceiver<String> {
        let (watch, lines) = mpsc::unbounded();
        self.watch = Some(watch);
        self.releases.keys().for_each(|release| self.show(release));
        lines
    }

    pub fn follow(&mut self, event: Event<Value>) {
        if let Event::Apply(object) | Event::Delete(object) = &event {
            self.followed = version(object);
        }
        match event {
            Event::Init => self.unlisted = self.releases.keys().cloned().collect(),
            Event::Apply(object) | Event::InitApply(object) => {
                let release = ReleaseRef::from(&object);
                self.unlisted.remove(&release);
                if self.remember(object) {
                    self.show(&release);
                }
            }
            Event::Delete(object) => self.forget(&ReleaseRef::from(&object), &object),
            Event::InitDone => {
                for release in std::mem::take(&mut self.unlisted) {
                    self.forget(&release, &self.releases[&release].clone());
                }
            }
        }
    }

    /// Takes in a version that the watch may not have brought yet. On a busy machine that lags, and
    /// the controller would act on the past.
    pub fn catch_up(&mut self, object: &Value) {
        // An earlier one may have been deleted since.
        if version(object) > self.followed && self.remember(object.clone()) {
            self.show(&ReleaseRef::from(object));
        }
    }

    pub fn open_namespace(&mut self, namespace: &str) {
        self.namespaces.insert(namespace.into());
        self.releases_in(namespace).for_each(|release| self.show(release));
    }

    pub fn close_namespace(&mut self, namespace: &str) {
        self.namespaces.remove(namespace);
        self.releases_in(namespace).for_each(|release| self.hide(release));
    }

    /// The answer comes, as an error, when the pass is over.
    pub fn open_for_one_pass(&mut self, object: Value) -> oneshot::Receiver<()> {
        let (release, (ended, end)) = (ReleaseRef::from(&object), oneshot::channel());
        self.pass_count += 1;
        let request =
            format!("{}-{}", text(&object["metadata"]["resourceVersion"]), self.pass_count);
        self.passes.insert(release.clone(), SinglePass { request, _ended: ended });
        self.remember(object);
        self.show(&release);
        end
    }

    /// Hides the release, if this acknowledges its single pass. That ends when the result is dropped.
    pub fn acknowledge(&mut self, release: &ReleaseRef, request: &Value) -> Option<SinglePass> {
        self.passes.get(release).filter(|pass| *request == *pass.request)?;
        let pass = self.passes.remove(release);
        self.hide(release);
        pass
    }

    /// False for a version that is older than the known one.
    fn remember(&mut self, object: Value) -> bool {
        let release = ReleaseRef::from(&object);
        let is_news = self.releases.get(&release).is_none_or(|it| version(it) < version(&object));
        if is_news {
            self.releases.insert(release, object);
        }
        is_news
    }

    fn forget(&mut self, release: &ReleaseRef, last: &Value) {
        if self.releases.get(release).is_some_and(|known| version(known) <= version(last)) {
            self.releases.remove(release);
            self.unlisted.remove(release);
            self.passes.remove(release);
            self.send("DELETED", last);
        }
    }

    fn releases_in(&self, namespace: &str) -> impl Iterator<Item = &ReleaseRef> {
        self.releases.keys().filter(move |release| release.namespace == namespace)
    }

    fn is_open(&self, release: &ReleaseRef) -> bool {
        self.namespaces.contains(&release.namespace) || self.passes.contains_key(release)
    }

    fn show(&self, release: &ReleaseRef) {
        let Some(object) = self.releases.get(release).filter(|_| self.is_open(release)) else {
            return;
        };
        let mut object = object.clone();
        if let Some(pass) = self.passes.get(release) {
            object["metadata"]["annotations"][REQUESTED_AT] = pass.request.as_str().into();
        }
        // An informer takes an object that it does not know as new.
        self.send("MODIFIED", &object);
    }

    fn hide(&self, release: &ReleaseRef) {
        if let Some(object) = self.releases.get(release).filter(|_| !self.is_open(release)) {
            self.send("DELETED", object);
        }
    }

    fn send(&self, kind: &str, object: &Value) {
        if let Some(watch) = &self.watch {
            _ = watch.unbounded_send(format!("{}\n", json!({"type": kind, "object": object})));
        }
    }
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().expect("etcd's versions are numbers")
}
