//! A real Kubernetes control plane on loopback, for helmfence's tests, benchmarks and demo.
//!
//! [`ControlPlane`] runs etcd, kube-apiserver and kube-controller-manager with Flux's CRDs and RBAC.
//! An [`Actor`] is somebody who writes to it, and [`Guard`] puts helmfence in front of it.
//! [`KustomizeController`] is Flux's own. So is [`HelmController`] where `HELM_CONTROLLER` names its
//! binary, and otherwise a stand-in. There is no kubelet, so no pod ever runs.
//!
//! A fault of the harness itself is a panic that says what went wrong. What a test may want to judge, such
//! as a refused write or a failed command, comes back as a [`Reply`] or a [`Run`].

mod actor;
mod chart;
mod guard;
mod helm_controller;
mod kubelet;
mod kustomize_controller;
mod metrics;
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
mod wait;

pub use actor::Actor;
pub use chart::{render_chart, yaml_documents};
pub use guard::{ENTRIES, Guard, WebhookCalls};
pub use helm_controller::{Action, Background, Entry, HelmController, Pass, Step};
pub use http::Method;
pub use kubelet::{JobRun, Kubelet};
pub use kustomize_controller::{KustomizeController, Repository, kustomization};
pub use metrics::{http_get, metric_sum};
pub use pki::{Authority, Credential};
pub use plane::{ControlPlane, Options};
pub use port::Port;
pub use process::{Process, Run};
pub use release::{
    FLUX_FINALIZER, HelmRelease, ReleaseRef, condition, finalizers, is_observed, oci_repository,
    volume_claim,
};
pub use request::{Reply, Request};
pub use scratch::Scratch;
pub use terminal::Terminal;
pub use tools::{Kubernetes, repository, tool};
pub use wait::{Outcome, TIMEOUT, eventually};
