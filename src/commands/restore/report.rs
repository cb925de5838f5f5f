//! Shows the plans of `restore` and `move`, asks, runs them, and says how that has ended.

use helmfence_core::loss::{Ambiguity, Unpaired};
use serde_json::{Value, json};

use super::Session;
use super::job::Job;
use crate::cli::table::age;
use crate::prelude::*;

#[derive(Default, serde::Serialize)]
pub struct Report {
    outcome: &'static str,
    message: String,
    plan: Vec<String>,
    volumes: Vec<Value>,
    secrets: Vec<Value>,
}

impl Report {
    pub fn add_volume(&mut self, claim: &ObjectId, volume: &str) {
        self.volumes.push(json!({"claim": claim, "volume": volume}));
    }

    pub fn add_secret(&mut self, secret: &ObjectId, copy: &str) {
        self.secrets.push(json!({"secret": secret, "copy": copy}));
    }

    pub fn show(&mut self, session: &Session, line: String) {
        session.output.say(&line);
        self.plan.push(line);
    }

    pub fn end(self, session: &Session, outcome: &'static str, message: String) -> Result<Exit> {
        match outcome {
            "failed" => format!("error: {message}").lines().for_each(output::note),
            _ => message.lines().for_each(|line| session.output.say(line)),
        }
        if session.output.is_json() {
            output::json(&Self { outcome, message, ..self })?;
        }
        Ok(Exit::success_if(outcome != "failed"))
    }
}

/// `done` is the outcome and the message of a success.
pub async fn carry_out(
    session: &Session,
    jobs: &[Job],
    question: &str,
    (outcome, message): (&'static str, String),
) -> Result<Exit> {
    let mut report = Report::default();
    for job in jobs {
        job.lines.iter().for_each(|line| report.show(session, line.clone()));
        job.plan.bindings.iter().for_each(|it| report.add_volume(&it.into.id(), &it.volume));
        job.plan.secrets.iter().for_each(|it| report.add_secret(&it.into.id(), &it.copy.name));
    }
    if !session.confirm(question)? {
        return report.end(session, "dry-run", String::new());
    }
    let mut lines = vec![message];
    for job in jobs {
        match job.run(session).await {
            Ok(remarks) => lines.extend(remarks),
            Err(error) => return report.end(session, "failed", format!("{error:#}")),
        }
    }
    report.end(session, outcome, lines.join("\n"))
}

/// Shows the candidates, each with the command that chooses it.
pub fn ambiguous(ambiguity: Ambiguity, command: &str) -> anyhow::Error {
    let used = |from: Option<Timestamp>, until: Option<Timestamp>| match from.zip(until) {
        Some((from, until)) => format!("in use for {} until {until:.0}", age(from, until)),
        None => "not kept yet".to_owned(),
    };
    let (what, choices): (_, Vec<_>) = match &ambiguity {
        Ambiguity::Volumes(claims) => {
            let choices = claims.iter().map(|lost| {
                let (id, kept) = (lost.saved.id(), &lost.kept);
                let time = used(kept.created_at, kept.deleted_at);
                format!(
                    "For the volume of claim {id} that was {time}: {command} --volume {}",
                    kept.volume
                )
            });
            ("volume", choices.collect())
        }
        Ambiguity::Secrets(secrets) => {
            let choices = secrets.iter().map(|lost| {
                let (saved, copy) = (&lost.kept.saved, &lost.kept.name);
                let time = used(saved.created_at, Some(saved.deleted_at));
                let command = format!("helmfence restore secret/{}", saved.id().as_arguments());
                format!("For the Secret {} that was {time}: {command} --copy {copy}", saved.id())
            });
            ("Secret", choices.collect())
        }
    };
    anyhow::anyhow!(
        "more than one {what} may have the data. The oldest is first. Nothing was changed.\n{}",
        choices.join("\n")
    )
}

pub fn unpaired(Unpaired { lost, new }: Unpaired) -> anyhow::Error {
    let commands = lost.iter().cartesian_product(&new).map(|(lost, into)| {
        let (from, volume) = (lost.saved.id(), &lost.kept.volume);
        format!("  helmfence volume restore {from} --volume {volume} --into {into}")
    });
    anyhow::anyhow!(
        "the release has other claims now, and more than one could be meant. Nothing was changed.\n\
         Revert the upgrade and run this again, or choose one of these for each volume:\n{}",
        { commands }.join("\n")
    )
}
