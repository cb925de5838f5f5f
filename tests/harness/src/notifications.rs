//! Flux's notification-controller, and a stand-in for the chat that an `Alert` posts to.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::Router;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::release::text;
use crate::{ControlPlane, Port, Process, Scratch, eventually, tools};

/// It runs until it is dropped.
pub struct NotificationController {
    _process: Process,
    _home: Scratch,
    _receivers: Port,
}

impl NotificationController {
    /// Starts it. It takes events on this loopback port.
    pub async fn start(plane: &ControlPlane, events: &Port) -> Self {
        let account = plane.service_account("flux-system", "notification-controller").await;
        let (home, receivers) = (Scratch::create(), Port::reserve());
        let mut command = account.command(tools::go_program("notification-controller"));
        command.env("TMPDIR", home.path()).env("RUNTIME_NAMESPACE", "flux-system");
        command.args(["--metrics-addr=0", "--health-addr=0"]);
        command.arg(format!("--events-addr={}", events.address()));
        command.arg(format!("--receiverAddr={}", receivers.address()));
        // By default it would hide a repeated event for five minutes.
        command.arg("--rate-limit-interval=1s");
        Self { _process: Process::spawn(&command), _home: home, _receivers: receivers }
    }
}

/// Collects what is posted to it, on loopback, until it is dropped.
pub struct Chat {
    port: u16,
    events: Arc<Mutex<Vec<Value>>>,
    _server: Daemon,
}

impl Chat {
    /// Nothing posts to it yet.
    pub fn start() -> Self {
        let events = Arc::<Mutex<Vec<Value>>>::default();
        let posted = events.clone();
        let (_server, address) =
            Daemon::serve(Router::new().fallback(async move |body: String| {
                posted.lock().unwrap().push(serde_json::from_str(&body).expect("an event is JSON"));
            }));
        Self { port: address.port(), events, _server }
    }

    /// A `Provider`, and an `Alert` for the errors of a namespace's objects of these kinds. `host` is
    /// where notification-controller reaches loopback.
    pub fn manifests(&self, host: Ipv4Addr, namespace: &str, kinds: &[&str]) -> [Value; 2] {
        let object = |kind, spec| {
            let metadata = json!({"namespace": namespace, "name": "chat"});
            json!({"apiVersion": "notification.toolkit.fluxcd.io/v1beta3", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let sources = Vec::from_iter(kinds.iter().map(|kind| json!({"kind": kind, "name": "*"})));
        [
            object(
                "Provider",
                json!({"type": "generic", "address": format!("http://{host}:{}/", self.port)}),
            ),
            object(
                "Alert",
                json!({"providerRef": {"name": "chat"}, "eventSeverity": "error", "eventSources": sources}),
            ),
        ]
    }

    /// Those that came from helmfence, oldest first.
    pub fn events(&self) -> Vec<Value> {
        let mut events = self.events.lock().unwrap().clone();
        events.retain(|event| event["reportingController"] == "helmfence");
        events
    }

    /// Waits for the first event with this reason.
    pub async fn wait_for(&self, reason: &str) -> Value {
        let find = || async { self.events().into_iter().find(|event| event["reason"] == reason) };
        eventually(&format!("the chat gets {reason}"), find).await
    }

    /// The first command in an event's message.
    pub fn command_in(event: &Value) -> &str {
        text(&event["message"]).split('`').nth(1).unwrap_or_else(|| panic!("no command in {event}"))
    }
}
