//! Granting rights, and waiting until the authorizer has seen them.

use http::Method;
use serde_json::{Value, json};

use crate::release::{items, text};
use crate::{Actor, ControlPlane, eventually};

/// The group of every [`ControlPlane::user`].
pub(crate) const PEOPLE: &str = "helmfence-harness:people";

const WRITER: &str = "helmfence-harness:helmrelease-writer";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";

impl ControlPlane {
    /// Lets the actor read and write HelmReleases everywhere, without the `override` verb.
    pub async fn grant_helmreleases(&self, actor: &Actor) {
        self.grant_cluster_role(actor, WRITER).await;
    }

    /// Gives the actor the `override` verb on all HelmReleases.
    pub async fn grant_override(&self, actor: &Actor) {
        self.grant_rules(actor, helmrelease_rules(&["override"])).await;
    }

    /// Gives the actor a list of RBAC rules in all namespaces.
    pub async fn grant_rules(&self, actor: &Actor, rules: Value) {
        let name = self.unique("helmfence-harness:role");
        self.apply_all(&[cluster_role(&name, rules)]).await;
        self.grant_cluster_role(actor, &name).await;
    }

    /// Binds the actor to a ClusterRole in all namespaces.
    pub async fn grant_cluster_role(&self, actor: &Actor, role: &str) {
        self.bind(actor, ("User", actor.name()), role, None).await;
    }

    /// Lets a ServiceAccount do anything. It need not exist: Flux can impersonate it all the same.
    pub(crate) async fn grant_cluster_admin(&self, namespace: &str, account: &str) {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        self.grant_cluster_role(&self.user(&user), "cluster-admin").await;
    }

    /// Binds the actor to a ClusterRole in one namespace.
    pub async fn grant_cluster_role_in(&self, actor: &Actor, role: &str, namespace: &str) {
        self.bind(actor, ("User", actor.name()), role, Some(namespace)).await;
    }

    async fn bind(
        &self,
        actor: &Actor,
        (kind, name): (&str, &str),
        role: &str,
        namespace: Option<&str>,
    ) {
        let mut binding = json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": self.unique("helmfence-harness:binding")},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": kind, "name": name}],
        });
        if let Some(namespace) = namespace {
            binding["kind"] = "RoleBinding".into();
            binding["metadata"]["namespace"] = namespace.into();
        }
        self.apply_all(std::slice::from_ref(&binding)).await;
        self.wait_for_binding(actor, &binding).await;
    }

    /// Waits until one sample of each rule that the binding grants is allowed.
    pub(crate) async fn wait_for_binding(&self, actor: &Actor, binding: &Value) {
        let namespace = text(&binding["metadata"]["namespace"]);
        let name = text(&binding["roleRef"]["name"]);
        let path = match text(&binding["roleRef"]["kind"]) {
            "Role" => format!("/apis/{API_VERSION}/namespaces/{namespace}/roles/{name}"),
            _ => cluster_role_path(name),
        };
        let role = self.read(&path).await.unwrap_or_else(|error| panic!("role {name}: {error:#}"));
        for rule in items(&role["rules"]).iter().filter(|rule| rule["resources"].is_array()) {
            let resource = text(&rule["resources"][0]);
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let attributes = json!({
                "namespace": namespace,
                "verb": rule["verbs"][0],
                "group": rule["apiGroups"][0],
                "resource": resource,
                "subresource": subresource,
                "name": rule["resourceNames"][0],
            });
            eventually(&format!("{} may {attributes}", actor.name()), || actor.may(&attributes))
                .await;
        }
    }

    /// Waits until a ClusterRole that is labelled for `admin` has become part of it.
    pub(crate) async fn wait_for_aggregation(&self, role: &Value) {
        if role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-admin"] != "true" {
            return;
        }
        eventually("the admin role takes in the new rules", || async {
            let admin = self.read(&cluster_role_path("admin")).await.ok()?;
            let merged = items(&admin["rules"]);
            // Without kube-controller-manager the role stays empty.
            (merged.is_empty() || items(&role["rules"]).iter().all(|rule| merged.contains(rule)))
                .then_some(())
        })
        .await;
    }
}

impl Actor {
    /// Whether RBAC gives it this verb on the HelmReleases of a namespace.
    pub async fn can(&self, verb: &str, namespace: &str) -> bool {
        self.may(&json!({"namespace": namespace, "verb": verb, "group": HELM_GROUP, "resource": "helmreleases"}))
            .await
    }

    async fn may(&self, attributes: &Value) -> bool {
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        self.request(Method::POST, path).json(&review).await.ok()["status"]["allowed"] == true
    }
}

/// Gives every person their rights at once, so that making one needs no call.
pub(crate) async fn admit_people(plane: &ControlPlane) {
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
    let mut rules = helmrelease_rules(&verbs);
    // As the chart grants it, so that a command can also see that helmfence is not installed.
    let policy = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["helmfence-policy"], "verbs": ["get"]});
    rules.as_array_mut().expect("a list").push(policy);
    plane.apply_all(&[cluster_role(WRITER, rules)]).await;
    plane.bind(&plane.user("somebody"), ("Group", PEOPLE), WRITER, None).await;
}

pub(crate) fn cluster_role_path(name: &str) -> String {
    format!("/apis/{API_VERSION}/clusterroles/{name}")
}

fn cluster_role(name: &str, rules: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules})
}

fn helmrelease_rules(verbs: &[&str]) -> Value {
    json!([{"apiGroups": [HELM_GROUP], "resources": ["helmreleases"], "verbs": verbs}])
}
