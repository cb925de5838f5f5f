//! The flags that several commands share.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use helmfence_core::chart::{self, POLICY_CONFIG_MAP, POLICY_KEY};
use helmfence_core::name;
use helmfence_core::policy::{Profile, Protect};
use helmfence_core::rules::rule_ids;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use strum::VariantArray;

use super::{input, output};
use crate::prelude::*;

#[derive(Clone, Debug, clap::Args)]
pub struct Connection {
    /// Path to a kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> Result<Cluster> {
        let cluster = Cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        let advice = "no cluster to talk to; pass --kubeconfig or set KUBECONFIG";
        cluster.map_err(|error| bad_input(format!("{advice} ({error})")))
    }
}

/// Reads one of an enum's variants, by its name.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Into<&'static str> + Copy + Send + Sync,
{
    let named = |name: String| T::VARIANTS.iter().copied().find(|it| name == (*it).into());
    let names = PossibleValuesParser::new(T::VARIANTS.iter().map(|it| (*it).into()));
    names.try_map(move |name| named(name).ok_or("no such value"))
}

/// As kubectl does, and each only once. They are how a writer learns that the server stood down.
pub fn showing_warnings(cluster: &Cluster) -> Cluster {
    // A command overrides, unprotects and deletes only what it was asked to, so these would be noise.
    const EXPECTED: [&str; 3] = [
        helmfence_core::rules::OVERRIDDEN,
        "helmfence: [protection-lifted]",
        "helmfence: [stateful-deleted]",
    ];
    let (shown, is_expected) = (Mutex::new(HashSet::new()), AtomicBool::new(false));
    cluster.with_warnings(move |warning| {
        // The server's advice follows the warning that it belongs to.
        if !warning.starts_with("To ") {
            is_expected.store(EXPECTED.iter().any(|it| warning.starts_with(it)), Ordering::Relaxed);
        }
        let is_new = || shown.lock().is_ok_and(|mut shown| shown.insert(warning.to_owned()));
        if !is_expected.load(Ordering::Relaxed) && is_new() {
            output::note(format!("Warning: {warning}"));
        }
    })
}

#[derive(Clone, Debug, clap::Args)]
pub struct NamespaceArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = namespace_name)]
    pub namespace: Option<String>,
}

pub fn namespace_name(name: &str) -> Result<String, String> {
    name::is_namespace(name)
        .then(|| name.to_owned())
        .ok_or_else(|| format!("{name:?} is not the name of a namespace"))
}

impl NamespaceArgs {
    pub fn or_default<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(cluster.default_namespace())
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ScopeArgs {
    #[command(flatten)]
    pub namespace: NamespaceArgs,
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only what matches this label selector
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

impl ScopeArgs {
    /// For commands that write: an unset shell variable must not turn into "everything".
    pub fn refuse_empty_selector(&self) -> Result<()> {
        match self.selector.as_deref().map(str::trim) {
            Some("") => Err(bad_input("the selector is empty")),
            _ => Ok(()),
        }
    }

    pub fn scope(&self, cluster: &Cluster) -> Scope {
        let namespace =
            (!self.all_namespaces).then(|| self.namespace.or_default(cluster).to_owned());
        Scope { namespace, labels: self.selector.clone(), ..Scope::default() }
    }
}

/// Where a command looked and found nothing. `None` is every namespace.
pub fn searched(namespace: Option<&str>) -> String {
    namespace
        .map_or("any namespace".to_owned(), |name| format!("namespace {name} (-A looks in all)"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl OutputArgs {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    /// Words for a person, kept off stdout where that carries JSON.
    pub fn say(self, line: impl std::fmt::Display) {
        if self.is_json() { output::note(line) } else { output::say(line) }
    }

    /// Prints a report as JSON, or has `text` print it.
    pub fn print<T: Serialize>(
        self,
        report: &T,
        text: impl FnOnce(&T) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_json() { output::json(report) } else { text(report) }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct PolicyArgs {
    /// The built-in policy to start from [default: flux]
    #[arg(long, value_parser = one_of::<Profile>())]
    profile: Option<Profile>,
    /// A policy file to lay over the profile
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl PolicyArgs {
    pub fn load(&self) -> Result<Policy> {
        let profile = Policy::of(self.profile.unwrap_or_default());
        let Some(path) = &self.policy else { return Ok(profile) };
        profile
            .overlaid(&input::text(path)?, &rule_ids())
            .map_err(|error| input::bad_file(path, error))
    }
}

/// For cluster commands: the flags if any is given, or else the installed policy.
#[derive(Clone, Debug, clap::Args)]
pub struct InstalledPolicyArgs {
    #[command(flatten)]
    pub given: PolicyArgs,
    /// Where helmfence is installed. Its policy applies unless --profile or --policy is given
    #[arg(long, value_name = "NAMESPACE", env = "HELMFENCE_NAMESPACE")]
    #[arg(default_value = chart::NAMESPACE, value_parser = namespace_name)]
    pub helmfence_namespace: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "you may not read helmfence's policy, the ConfigMap {0}/{POLICY_CONFIG_MAP}. Its chart lets everybody do that, \
so helmfence is older, elsewhere or not installed.\nPass --helmfence-namespace to say where it is, or --profile flux to go by the default policy"
)]
pub struct UnreadablePolicy(String);

impl InstalledPolicyArgs {
    /// Where helmfence is not installed, only a label stands in a command's way.
    pub async fn load(&self, cluster: &Cluster) -> Result<Policy> {
        let policy = if self.given.profile.is_some() || self.given.policy.is_some() {
            self.given.load()?
        } else {
            let installed = self.installed(cluster).await?;
            installed.unwrap_or_else(|| Policy::of(Profile::default()).labelled_only())
        };
        Ok(Policy { namespace: self.helmfence_namespace.clone(), ..policy })
    }

    /// `None` where helmfence is not installed.
    pub async fn installed(&self, cluster: &Cluster) -> Result<Option<Policy>> {
        let namespace = &self.helmfence_namespace;
        let config_map = match cluster.get::<ConfigMap>(Some(namespace), POLICY_CONFIG_MAP).await {
            Err(error) if error.is_forbidden() => {
                return Err(UnreadablePolicy(namespace.clone()).into());
            }
            config_map => config_map?,
        };
        let text = config_map.and_then(|config_map| config_map.data?.remove(POLICY_KEY));
        let policy = text.map(|text| Policy::of(Profile::default()).overlaid(&text, &rule_ids()));
        policy.transpose().with_context(|| {
            format!("cannot use the ConfigMap {namespace}/{POLICY_CONFIG_MAP}; upgrade this program, or pass --profile")
        })
    }
}

/// What the commands that go by the policy take.
#[derive(Clone, Debug, clap::Args)]
pub struct ClusterArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub policy: InstalledPolicyArgs,
}

impl ClusterArgs {
    pub async fn open(&self) -> Result<(Cluster, Policy)> {
        let cluster = self.connection.open().await?;
        Ok((cluster.clone(), self.policy.load(&cluster).await?))
    }
}

/// What every command that writes takes.
#[derive(Clone, Debug, clap::Args)]
pub struct WriterArgs {
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub common: ClusterArgs,
}

impl WriterArgs {
    pub async fn connect(&self) -> Result<Writer> {
        let (cluster, policy) = self.common.open().await?;
        self.writer(&cluster, policy).await
    }

    /// For holds and labels, which must work in an incident, and which the server judges anyway.
    pub async fn connect_leniently(&self) -> Result<Writer> {
        let cluster = self.common.connection.open().await?;
        let policy = match self.common.policy.load(&cluster).await {
            Err(error) if error.is::<UnreadablePolicy>() => {
                output::note(
                    "Warning: you may not read helmfence's policy, so every release counts as protected here.",
                );
                Policy { protect: Protect::All, ..Policy::of(Profile::default()) }
            }
            policy => policy?,
        };
        self.writer(&cluster, policy).await
    }

    async fn writer(&self, cluster: &Cluster, policy: Policy) -> Result<Writer> {
        let (cluster, user) = (showing_warnings(cluster), cluster.user().await?);
        Ok(Writer { cluster, policy: Arc::new(policy), user, dry_run: self.dry_run })
    }

    pub fn is_json(&self) -> bool {
        self.common.output.is_json()
    }
}
