//! Releases for table tests, built the way that an incident is told.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::flux::helmrelease::chart::ChartSource;
use crate::flux::kustomization::KustomizationExt;
use crate::flux::{Hold, Stamp, SuspensionExt};
use crate::kind::Kind;
use crate::object::{
    ChartTemplate, Condition, FLUX_FINALIZER, Inventory, Object, ObjectId, Snapshot, SourceRef,
};

/// The managed fence of both profiles, with its manager and owner.
pub const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
pub const PLUNGER: &str = "flux-plunger";
pub const PLUNGER_ACCOUNT: &str = "system:serviceaccount:cozy-fluxcd:flux-plunger";
pub const HELM_CONTROLLER: &str = "system:serviceaccount:flux-system:helm-controller";

pub const KUSTOMIZE_CONTROLLER: &str = "system:serviceaccount:flux-system:kustomize-controller";
pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// `apps/db`: live, installed and with Flux's finalizer.
pub fn installed() -> Object {
    let mut release =
        Object { id: ObjectId::release("apps", "db"), generation: 1, ..Object::default() };
    release.status.storage_namespace = Some("apps".into());
    release.status.observed_generation = Some(1);
    release.status.latest = Some(Snapshot {
        name: "db".into(),
        namespace: "apps".into(),
        status: "deployed".into(),
        chart_name: "postgres".into(),
        ..Snapshot::default()
    });
    release.with(FLUX_FINALIZER).with_chart("HelmRepository", "postgres")
}

/// The OCIRepository `apps/chart`.
/// The release `apps/helmfence`, of helmfence's own chart.
pub fn helmfence() -> Object {
    let mut release = installed().called("helmfence").with_chart("HelmRepository", "helmfence");
    release.status.latest.iter_mut().for_each(|it| it.chart_name = "helmfence".into());
    release.listing(&["helmfence-system_helmfence_apps_Deployment"])
}

pub fn oci_repository(chart: &str) -> ChartSource {
    let spec = json!({"url": format!("oci://registry.example/charts/{chart}")});
    let metadata = json!({"namespace": "apps", "name": "chart", "generation": 1});
    ChartSource::deserialize(json!({"kind": "OCIRepository", "metadata": metadata, "spec": spec}))
        .unwrap()
}

impl Object {
    pub fn with(mut self, finalizer: &str) -> Self {
        self.finalizers.push(finalizer.to_owned());
        self
    }

    pub fn without(mut self, finalizer: &str) -> Self {
        self.remove_finalizer(finalizer);
        self
    }

    /// Suspended by an Update, as `flux suspend` does.
    pub fn suspended_by(self, manager: &str) -> Self {
        self.suspended(manager, false)
    }

    /// Suspended by server-side apply.
    pub fn applied_by(self, manager: &str) -> Self {
        self.suspended(manager, true)
    }

    fn suspended(mut self, manager: &str, is_apply: bool) -> Self {
        self.spec.suspend = Some(true);
        self.entry_mut(manager, is_apply).owns_suspend = true;
        self
    }

    pub fn held(self, name: &str, reason: &str) -> Self {
        let (manager, key) = (Hold::manager_of(name), Hold::annotation_of(name));
        let note = json!({"reason": reason}).to_string();
        let mut release = self.applied_by(&manager).annotated(&key, &note);
        release.entry_mut(&manager, true).annotations.push(key);
        release
    }

    /// Suspended and fenced by flux-plunger.
    pub fn plunged(self) -> Self {
        let mut release = self.applied_by(PLUNGER).with(FENCE);
        release.entry_mut(PLUNGER, true).finalizers.push(FENCE.to_owned());
        release
    }

    pub fn stamped(self, user: &str, holder: &str) -> Self {
        self.annotated(Stamp::BY, user)
            .annotated(Stamp::AS, holder)
            .annotated(Stamp::AT, &NOW.to_string())
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.set_annotation(key, Some(value));
        self
    }

    /// With `helm.sh/resource-policy`, which this field manager has set.
    pub fn kept_by(mut self, manager: &str) -> Self {
        let key = crate::object::RESOURCE_POLICY;
        self.entry_mut(manager, true).annotations.push(key.into());
        self.annotated(key, "keep")
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn given_up_by(mut self, manager: &str) -> Self {
        self.drop_share(manager);
        self
    }

    /// With `spec.suspend` removed, which takes every holder's share with it.
    pub fn resumed(mut self) -> Self {
        self.spec.suspend = None;
        self.managers.iter_mut().for_each(|entry| entry.owns_suspend = false);
        self
    }

    pub fn deleted(mut self) -> Self {
        self.deleted_at = Some(NOW);
        self.generation += 1;
        self
    }

    /// After helm-controller's pass over a deleted release, whether or not it uninstalled.
    pub fn passed_over(self) -> Self {
        self.observed().without(FLUX_FINALIZER)
    }

    pub fn observed(mut self) -> Self {
        self.status.observed_generation = Some(self.generation);
        self
    }

    pub fn uninstalled(mut self) -> Self {
        self.status.storage_namespace = None;
        self.without_history()
    }

    pub fn without_history(mut self) -> Self {
        self.status.latest = None;
        self
    }

    pub fn with_chart(self, source_kind: &str, chart: &str) -> Self {
        let source = json!({"kind": source_kind, "name": "charts"});
        self.with_template(json!({"spec": {"chart": chart, "sourceRef": source}}))
    }

    pub fn with_oci_chart(self, chart: &str) -> Self {
        let url = format!("oci://registry.example/charts/{chart}");
        self.with_template(json!({"kind": "OCIRepository", "spec": {"url": url}}))
    }

    pub fn with_template(mut self, template: serde_json::Value) -> Self {
        self.spec.chart = Some(ChartTemplate::from(template).into());
        self.spec.chart_ref = None;
        self
    }

    pub fn with_chart_ref(mut self, kind: &str, name: &str) -> Self {
        self.spec.chart_ref =
            Some(SourceRef::deserialize(json!({"kind": kind, "name": name})).unwrap().into());
        self.spec.chart = None;
        self
    }

    pub fn named(mut self, release_name: &str) -> Self {
        self.spec.release_name = Some(release_name.into());
        self
    }

    /// With another target namespace, and the same Helm name.
    pub fn aimed_at(mut self, namespace: &str) -> Self {
        self.spec.target_namespace = Some(namespace.into());
        self.named("db")
    }

    pub fn reporting(mut self, kind: &str, status: &str, reason: &str) -> Self {
        self.status.conditions.retain(|condition| condition.r#type != kind);
        self.status.conditions.push(Condition {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            last_transition_time: Some(NOW),
            observed_generation: Some(self.generation),
        });
        self
    }

    pub fn running_action(self, action: &str) -> Self {
        let mut release = self.reporting("Ready", "Unknown", "Progressing").reporting(
            "Reconciling",
            "True",
            "Progressing",
        );
        release.status.conditions.last_mut().unwrap().message =
            format!("Running '{action}' action with timeout of 5m0s");
        release
    }
}

/// An object with nothing but its name.
pub fn bare(kind: Kind, namespace: &str, name: &str) -> Object {
    Object { id: ObjectId::new(kind, namespace, name), ..Object::default() }
}

/// `apps/data`
pub fn claim() -> Object {
    bare(Kind::VolumeClaim, "apps", "data")
}

/// `apps/pg`, of one of the profiles' stateful kinds.
pub fn database() -> Object {
    bare(Kind::of("postgresql.cnpg.io", "Cluster"), "apps", "pg")
}

pub fn crd(plural: &str, group: &str, kind: &str) -> Object {
    let mut crd = bare(Kind::Crd, "", &format!("{plural}.{group}"));
    crd.spec.names =
        Some(crate::object::TypeAndName { kind: kind.into(), ..Default::default() }.into());
    crd
}

/// `flux-system/NAME`, which prunes and has applied these objects.
pub fn kustomization(name: &str, children: &[&Object]) -> Object {
    let mut object = bare(Kind::Kustomization, "flux-system", name).with(FLUX_FINALIZER);
    object.spec.prune = true;
    object.listing(&["apps_settings__ConfigMap"]).containing(children)
}

impl Object {
    /// With these ids added to its inventory.
    pub fn listing(self, ids: &[&str]) -> Self {
        let entries = Vec::from_iter(ids.iter().map(|id| json!({"id": id})));
        self.with_entries(Inventory::deserialize(json!({"entries": entries})).unwrap().entries())
    }

    fn with_entries(mut self, ids: impl Iterator<Item = ObjectId>) -> Self {
        self.status.inventory =
            Some(self.status.inventory.iter().flat_map(Inventory::entries).chain(ids).collect());
        self
    }

    pub fn containing(self, children: &[&Object]) -> Self {
        self.with_entries(children.iter().map(|it| it.id.clone()))
    }

    pub fn needing(mut self, names: &[&str]) -> Self {
        let reference =
            |name: &&str| crate::object::Reference { name: name.to_string(), namespace: None };
        self.spec.depends_on.extend(names.iter().map(reference));
        self
    }

    /// As a part of that HelmRelease's chart.
    pub fn in_chart_of(mut self, parent: &str) -> Self {
        self.entry_mut(crate::object::CHART_MANAGER, true);
        self.labelled("helm.toolkit.fluxcd.io/namespace", "apps")
            .labelled("helm.toolkit.fluxcd.io/name", parent)
    }

    /// With the volume claim `apps/data`.
    pub fn owned_by(mut self, owner: &Object) -> Self {
        self.owners = [(owner.id.clone(), owner.uid.clone())].into();
        self
    }

    pub fn stateful(self) -> Self {
        self.listing(&["apps_data__PersistentVolumeClaim"])
    }

    pub fn protected(self) -> Self {
        self.labelled(crate::object::PROTECT_LABEL, "true")
    }

    pub fn unprotected(self) -> Self {
        self.labelled(crate::object::PROTECT_LABEL, "false")
    }

    pub fn applied_from(mut self, kustomization: &str) -> Self {
        self.mark_as_applied_by(&ObjectId::new(Kind::Kustomization, "flux-system", kustomization));
        self
    }

    pub fn allowing(self, entries: &str) -> Self {
        self.annotated(crate::object::ALLOW_DELETE, entries)
    }

    /// Another HelmRelease, with a Helm release of that name.
    pub fn called(mut self, name: &str) -> Self {
        self.id.name = name.into();
        self.status.latest.iter_mut().for_each(|latest| latest.name = name.into());
        self
    }
}
