//! The flags and the connection that `restore`, `move` and the `volume` commands share.

use std::time::Duration;

use helmfence_cluster::LossReader;
use helmfence_core::policy::parse_duration;

use crate::cli::args::{NamespaceArgs, OutputArgs, WriterArgs};
use crate::prelude::*;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub namespace: NamespaceArgs,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    writer: WriterArgs,
}

pub struct Session {
    pub writer: Writer,
    pub cluster: Cluster,
    /// helmfence's namespace, where the copies of Secrets are.
    pub home: String,
    /// That of `-n`, or else of the context.
    pub namespace: String,
    pub timeout: Duration,
    pub output: OutputArgs,
    yes: bool,
}

impl Options {
    pub async fn connect(&self) -> Result<Session> {
        let writer = self.writer.connect_leniently().await?;
        Ok(Session {
            cluster: writer.cluster.clone(),
            home: self.writer.common.policy.helmfence_namespace.clone(),
            namespace: self.namespace.or_default(&writer.cluster).to_owned(),
            timeout: self.timeout,
            output: self.writer.common.output,
            yes: self.yes,
            writer,
        })
    }
}

impl Session {
    pub async fn read_kept(&self) -> Result<LossReader<'_>> {
        LossReader::open(&self.cluster, &self.home).await.context("cannot list what is kept")
    }

    /// `false` for a dry run.
    pub fn confirm(&self, question: &str) -> Result<bool> {
        if self.writer.dry_run {
            self.output.say("Nothing was changed (dry run).");
            return Ok(false);
        }
        output::confirm(question, self.yes).map(|()| true)
    }
}
