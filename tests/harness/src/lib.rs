//! A real Kubernetes control plane on loopback, for helmfence's tests, benchmarks and demo.
//!
//! [`ControlPlane`] runs etcd, kube-apiserver and kube-controller-manager with Flux's CRDs and RBAC.
//! An [`Actor`] is somebody who writes to it, and [`Guard`] puts helmfence in front of it.
//! [`HelmController`] and [`KustomizeController`] are Flux's own, as is the source-controller that
//! serves them. A claim gets a volume that holds [`Data`]. There is no kubelet, so no pod ever runs.
//!
//! A fault of the harness itself is a panic that says what went wrong. What a test may want to judge, such
//! as a refused write or a failed command, comes back as a [`Reply`] or a [`Run`].

mod actor;
mod chart;
mod daemon;
mod flux;
mod guard;
mod helm_controller;
mod kubelet;
mod kustomize_controller;
mod metrics;
mod notifications;
mod pki;
mod plane;
mod port;
mod process;
mod rbac;
mod release;
mod request;
mod scratch;
mod servers;
mod sources;
mod terminal;
mod tools;
mod volumes;
mod wait;

pub use actor::Actor;
pub use chart::{labelled_only, render_chart, yaml_documents};
pub use guard::{ENTRIES, Guard, WebhookCalls};
pub use helm_controller::{Action, Background, Entry, HelmController, Paused, Write};
pub use http::Method;
pub use kubelet::{JobRun, Kubelet};
pub use kustomize_controller::{KustomizeController, kustomization};
pub use metrics::{http_get, metric_sum};
pub use notifications::{Chat, NotificationController};
pub use pki::{Authority, Credential};
pub use plane::{ControlPlane, Options};
pub use port::Port;
pub use process::{Process, Run};
pub use release::{
    FLUX_FINALIZER, HelmRelease, ReleaseRef, condition, finalizers, installed_status, is_observed,
    volume_claim,
};
pub use request::{Reply, Request};
pub use scratch::Scratch;
pub use sources::{GitServer, Repository, chart_files, helm_repository, oci_repository, oci_url};
pub use terminal::Terminal;
pub use tools::{Kubernetes, controller_version, repository, setting, tool};
pub use volumes::{Data, Provisioner};
pub use wait::{Outcome, TIMEOUT, eventually};
