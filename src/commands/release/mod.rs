//! `helmfence release`: the pre-delete hook.

mod hook;
mod removal;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use helmfence_core::policy::parse_duration;
use helmfence_core::steps::unfence::Fence;
use hook::{Hook, HookReport, Line, Schedule};
use tokio_util::sync::CancellationToken;

use super::volume::remarks::retain_all;
use crate::cli::args::{self, WriterArgs};
use crate::cli::exit::is_bad_input;
use crate::prelude::*;

const NOT_RETAINED: &str = "could not retain every volume";
const LONGEST_DEADLINE: Duration = Duration::from_hours(24);
/// The hook's writes are judged as a stranger's, whatever its account, which spares it a look-up.
const WRITER: &str = "helmfence-hook";

/// Stop a fence's controller and release its fences, as a pre-delete hook
///
/// It works on all namespaces. A deleted release keeps its fence until helm-controller has
/// uninstalled it or the time runs out; one that goes without an uninstall is named, and is no
/// failure. Exit 1 if a release keeps its fence. It needs the override verb.
#[derive(clap::Args)]
pub struct Args {
    /// The finalizer to remove
    #[arg(long, value_name = "FINALIZER", value_parser = fence)]
    fence: String,
    /// The field manager whose suspensions to lift [default: the policy's for that fence]
    #[arg(long, value_name = "NAME", value_parser = manager)]
    manager: Option<String>,
    /// The controller to scale to zero first
    #[arg(long, value_name = "NS/NAME", value_parser = deployment)]
    deployment: Option<ObjectId>,
    /// The report is written before this time has passed
    #[arg(long, value_name = "DURATION", default_value = "240s", value_parser = parse_duration)]
    deadline: Duration,
    /// How long to retry and wait; after that, each release gets one last attempt
    #[arg(long, value_name = "DURATION", default_value = "180s", value_parser = parse_duration)]
    retry_window: Duration,
    /// How long to wait for the controller's pods to go [default: their grace period + 15s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pod_wait: Option<Duration>,
    /// For the removal of helmfence: also keep the volumes that wait, and let no kept volume expire
    #[arg(long)]
    retain_volumes: bool,
    /// For the removal of helmfence: change nothing while Flux is retrying a delete that helmfence refuses
    #[arg(long)]
    before_removal: bool,
    /// Where to write the summary too, if that file exists
    #[arg(
        long,
        value_name = "FILE",
        env = "HELMFENCE_TERMINATION_LOG",
        default_value = "/dev/termination-log"
    )]
    termination_log: PathBuf,
    #[command(flatten)]
    writer: WriterArgs,
}

fn fence(finalizer: &str) -> Result<String, &'static str> {
    let is_valid = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    if finalizer == FLUX_FINALIZER {
        Err("that is Flux's finalizer, not a fence; to drop one release, use `helmfence abandon`")
    } else if finalizer.is_empty() || !finalizer.chars().all(is_valid) {
        Err("use a finalizer such as flux-plunger.cozystack.io/uninstall-fence")
    } else {
        Ok(finalizer.to_owned())
    }
}

fn deployment(text: &str) -> Result<ObjectId, &'static str> {
    let id = ObjectId::parse(Kind::of("apps", "Deployment"), text, "");
    id.ok_or("use NAMESPACE/NAME, such as cozy-fluxcd/flux-plunger")
}

fn manager(name: &str) -> Result<String, &'static str> {
    if Hold::name_of(name).is_some() {
        Err("that is a named hold, which only `helmfence resume` gives up")
    } else if name.is_empty() || name.len() > 128 || name.contains(char::is_control) {
        Err("use a field manager's name, of 1 to 128 printable characters")
    } else {
        Ok(name.to_owned())
    }
}

impl Args {
    fn check(&self) -> Result<()> {
        let (deadline, window) = (self.deadline, self.retry_window);
        let mistake = if deadline > LONGEST_DEADLINE {
            "--deadline can be 24h at most".to_owned()
        } else if window >= deadline {
            format!("--retry-window ({window:?}) must be shorter than --deadline ({deadline:?})")
        } else if let Some(wait) = self.pod_wait.filter(|wait| *wait >= window) {
            format!("--pod-wait ({wait:?}) must be shorter than --retry-window ({window:?})")
        } else if self.fence == OWN_FENCE && self.manager.is_some() {
            format!("{OWN_FENCE} takes no --manager: releasing it never ends a suspension")
        } else {
            return Ok(());
        };
        Err(bad_input(mistake))
    }

    fn needs_policy(&self) -> bool {
        self.manager.is_none() && self.fence != OWN_FENCE
    }

    /// Only the default of `--manager` is worth the window. Without a policy, every write that
    /// some policy could refuse carries an override.
    async fn policy(&self, cluster: &Cluster, schedule: &Schedule) -> Result<Policy> {
        // A mistake in the policy itself is no failure that a retry could mend.
        let load = || async {
            match self.writer.common.policy.load(cluster).await.map_err(anyhow::Error::downcast) {
                Ok(policy) => Ok(Ok(policy)),
                Err(Ok::<helmfence_cluster::Error, _>(failure)) => Err(failure),
                // The hook also runs where helmfence is not installed, and RBAC then forbids the read.
                Err(Err(error)) if error.is::<args::UnreadablePolicy>() => {
                    output::note("may not read helmfence's policy; going by the flux profile");
                    Ok(Ok(Policy::of(Default::default())))
                }
                Err(Err(mistake)) => Ok(Err(mistake)),
            }
        };
        if self.needs_policy() {
            return schedule.retry(load).await?;
        }
        // The installed policy may be of a newer helmfence than this hook's image.
        if let Ok(Ok(loaded)) = tokio::time::timeout(schedule.sixth(), load()).await
            && loaded.as_ref().err().is_none_or(is_bad_input)
        {
            return loaded;
        }
        output::note("could not read helmfence's policy; going on without it");
        Ok(Policy::default())
    }

    /// `None` where the hook may go on.
    async fn objection(&self, cluster: &Cluster, schedule: &Schedule) -> Option<String> {
        let installed = &self.writer.common.policy;
        // A broken policy is a likely reason for the removal.
        let policy = installed.load(cluster).await.unwrap_or_else(|_| Policy {
            namespace: installed.helmfence_namespace.clone(),
            ..Policy::of(Default::default())
        });
        let objection = schedule.retry(|| removal::objection(cluster, &policy)).await;
        objection.unwrap_or_else(|error| {
            Some(format!(
                "could not look for deletes that Flux is retrying, so nothing was changed: {error}"
            ))
        })
    }

    fn manager<'a>(&'a self, policy: &'a Policy) -> Result<Option<&'a str>> {
        match policy.managed_fence(&self.fence) {
            _ if !self.needs_policy() => Ok(self.manager.as_deref()),
            Some(fence) => Ok(Some(&fence.manager)),
            None => Err(bad_input(format!(
                "the policy does not know the fence {}; pass --manager with the field manager \
                 that its controller suspends under",
                self.fence
            ))),
        }
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    args.check()?;
    let schedule = Schedule::start(args.deadline, args.retry_window);
    let (mut signals, terminated) = (crate::cli::signals::listen()?, CancellationToken::new());
    let cancel = terminated.clone().drop_guard();
    tokio::spawn(async move { signals.next().await.map(|()| drop(cancel)) });
    let cluster = args::showing_warnings(&args.writer.common.connection.open().await?);
    let cluster = cluster.without_retries().with_timeout(schedule.call_timeout());
    let policy = match schedule.bound(args.policy(&cluster, &schedule), &terminated).await {
        Ok(Ok(policy)) => Ok(Arc::new(policy)),
        Ok(Err(error)) if !error.is::<helmfence_cluster::Error>() => return Err(error),
        Ok(Err(error)) => Err(format!("could not read helmfence's policy: {error}")),
        Err(interruption) => Err(interruption.to_string()),
    };
    let manager = match &policy {
        Ok(policy) => args.manager(policy)?,
        Err(_) => args.manager.as_deref(),
    };

    let (fence, dry_run) = (Fence { finalizer: &args.fence, manager }, args.writer.dry_run);
    let print = |line| match line {
        Line::Report(text) => args.writer.common.output.say(text),
        Line::Detail(text) => output::note(text),
    };
    let report = HookReport::new(fence, dry_run, &print);
    let objection = match args.before_removal && policy.is_ok() {
        true => schedule.bound(args.objection(&cluster, &schedule), &terminated).await,
        false => Ok(None),
    };
    match (policy.clone(), objection) {
        (Err(failure), _) => report.fail_untouched(failure),
        (_, Err(interruption)) => report.fail_untouched(interruption),
        (_, Ok(Some(objection))) => report.refuse(objection),
        (Ok(policy), Ok(None)) => {
            let writer = Writer { cluster, policy, user: WRITER.to_owned(), dry_run };
            let (deployment, pod_wait) = (args.deployment.as_ref(), args.pod_wait);
            let hook = Hook { writer, fence, deployment, pod_wait, schedule, report: &report };
            hook.run(&terminated).await;
            // Last, because a volume that begins to wait after this is lost with the admission policy.
            if args.retain_volumes {
                let retain =
                    retain_all(&hook.writer.cluster, dry_run, |it| print(Line::Report(it)));
                match hook.schedule.bound(retain, &terminated).await {
                    Ok(true) => {}
                    Ok(false) => report.fail(NOT_RETAINED, "see the lines above"),
                    Err(interruption) => report.fail(NOT_RETAINED, interruption),
                }
            }
        }
    }

    // Outside a pod there is no such file, and none is made.
    if let Ok(mut log) =
        std::fs::File::options().write(true).truncate(true).open(&args.termination_log)
        && let Err(error) = log.write_all(report.termination_message().as_bytes())
    {
        output::note(format!("could not write {}: {error}", args.termination_log.display()));
    }
    report.finish();
    if args.writer.is_json() {
        output::json(&report.to_json())?;
    }
    Ok(Exit::success_if(report.is_success()))
}
