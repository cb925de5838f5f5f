//! Prints events: as JSON, as plain lines, or as lines above a bar for each wave.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use helmfence_core::ordering::Problem;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::event::{Event, KustomizationPlan, Subject, Summary};
use crate::prelude::*;

const BAR: &str = "{prefix} [{bar:20}] {pos}/{len} {elapsed} {wide_msg}";

pub struct Progress {
    is_json: bool,
    wave_count: Cell<usize>,
    /// For the wave under way, on a terminal.
    bar: RefCell<Option<Bar>>,
}

struct Bar {
    bar: ProgressBar,
    waiting: BTreeMap<Subject, String>,
}

impl Progress {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, wave_count: Cell::new(0), bar: RefCell::new(None) }
    }

    /// The work goes on even if nobody reads.
    pub fn show(&self, event: Event) {
        if self.is_json {
            if !matches!(event, Event::Ready { .. }) {
                let _ = output::json_line(&event);
            }
            return;
        }
        let mut current = self.bar.borrow_mut();
        match &event {
            Event::Plan { waves, .. } => self.wave_count.set(waves.len()),
            Event::WaveStarted { wave, releases } => {
                *current = Bar::start(self.title(*wave), releases.len());
            }
            _ => {}
        }
        let print = || self.lines(&event).into_iter().for_each(output::say);
        match (current.as_mut(), &event) {
            (None, _) => print(),
            (Some(_), Event::WaveStarted { .. }) => {}
            (Some(bar), Event::Waiting { subject, reason }) => bar.wait(subject, reason),
            (Some(_), Event::WaveFinished { .. }) => *current = None,
            (Some(_), Event::Summary(_)) => {
                *current = None;
                print();
            }
            (Some(bar), _) => {
                bar.settle(&event);
                bar.bar.suspend(print);
            }
        }
    }

    fn title(&self, wave: usize) -> String {
        format!("Wave {wave}/{}", self.wave_count.get())
    }

    fn lines(&self, event: &Event) -> Vec<String> {
        let line = match event {
            Event::Plan { waves, problems, delete_namespace, kustomizations } => {
                return plan_lines(waves, kustomizations, problems, delete_namespace.as_deref());
            }
            Event::Held { kustomization } => format!("{kustomization:#} is held"),
            Event::WaveStarted { wave, .. } => format!("{} started", self.title(*wave)),
            Event::WaveFinished { wave } => format!("{} finished", self.title(*wave)),
            Event::Applied { release, warnings, .. } => {
                let warnings = warnings.iter().map(|warning| format!("    warning: {warning}"));
                return [format!("  {release} is applied")].into_iter().chain(warnings).collect();
            }
            Event::Resumed { release, hold, still_suspended: true } => {
                format!("  {release} no longer has the hold {hold}")
            }
            Event::Resumed { release, .. } => format!("  {release} is resumed"),
            Event::Deleted { subject, outcome } => format!("  {subject} {outcome}"),
            Event::Waiting { subject, reason } => format!("  {subject} {reason}"),
            Event::Ready { release } => format!("  {release} is Ready"),
            Event::Failed { subject, reason } => {
                // A refusal has several lines. Indented, none can pass for a line of this report.
                let text = format!("  {subject} failed: {}", reason.replace('\n', "\n    "));
                return text.lines().map(str::to_owned).collect();
            }
            Event::Summary(summary) => return Vec::from_iter(summary_line(summary)),
        };
        vec![line]
    }
}

impl Bar {
    fn start(title: String, releases: usize) -> Option<Self> {
        let target = ProgressDrawTarget::stdout();
        if !io::stdout().is_terminal() || target.is_hidden() {
            return None;
        }
        let style = ProgressStyle::with_template(BAR).ok()?.progress_chars("=> ");
        let bar = ProgressBar::with_draw_target(Some(releases as u64), target);
        let bar = bar.with_style(style).with_prefix(title);
        bar.enable_steady_tick(Duration::from_millis(250));
        Some(Self { bar, waiting: BTreeMap::new() })
    }

    fn wait(&mut self, subject: &Subject, reason: &str) {
        self.waiting.insert(subject.clone(), format!("{subject} {}", clean(reason)));
        self.show_a_reason();
    }

    fn settle(&mut self, event: &Event) {
        match event {
            Event::Ready { release } => self.waiting.remove(&Subject::Release(release.clone())),
            Event::Deleted { subject, .. } | Event::Failed { subject, .. } => {
                self.waiting.remove(subject)
            }
            _ => return,
        };
        self.bar.inc(u64::from(!matches!(event, Event::Failed { .. })));
        self.show_a_reason();
    }

    fn show_a_reason(&self) {
        self.bar.set_message(self.waiting.values().next().cloned().unwrap_or_default());
    }
}

impl Drop for Bar {
    /// Leaves the bar on the screen as it stands, and the cursor below it.
    fn drop(&mut self) {
        self.bar.abandon_with_message("");
        output::say("");
    }
}

fn plan_lines(
    waves: &[Vec<ObjectId>],
    kustomizations: &[KustomizationPlan],
    problems: &[Problem],
    namespace: Option<&str>,
) -> Vec<String> {
    let held = kustomizations.iter().map(|it| it.kustomization.to_string()).join(", ");
    let mut lines = Vec::from_iter(
        (!held.is_empty()).then(|| format!("First: hold the Kustomizations {held}")),
    );
    for (wave, number) in waves.iter().zip(1..) {
        lines.push(format!("Wave {number}: {}", wave.iter().join(", ")));
    }
    if waves.is_empty() {
        lines.push("No HelmRelease is selected.".to_owned());
    }
    for KustomizationPlan { kustomization, deletes, leaves } in kustomizations.iter().rev() {
        lines.push(format!("Then: {kustomization:#}"));
        lines.extend(deletes.iter().map(|id| format!("  deletes {id:#}")));
        lines.extend(leaves.iter().map(|id| format!("  leaves {id:#}")));
    }
    lines.extend(namespace.map(|name| format!("Last: namespace {name}, with all that is in it")));
    lines.extend(problems.iter().map(problem_line));
    lines
}

pub fn problem_line(problem: &Problem) -> String {
    format!("{}: {}", if problem.blocking { "refused" } else { "note" }, problem.message)
}

/// `None` where no release was begun.
fn summary_line(summary: &Summary) -> Option<String> {
    let [done, failed, left] =
        [&summary.done, &summary.failed, &summary.not_started].map(|releases| releases.len());
    (done + failed > 0).then(|| match summary.ok {
        true => format!("Finished: {done} done."),
        false => format!(
            "Stopped: {done} done, {failed} failed, {left} not started. The same command goes on \
             from here."
        ),
    })
}

#[cfg(test)]
#[test]
fn a_json_event_has_nothing_that_acts_on_a_terminal() {
    let reason = "a\n\u{1b}[2J\u{9b}\u{202e}é".to_owned();
    let event = Event::Waiting { subject: Subject::Namespace("apps".into()), reason };
    let expected = r#"{"type":"waiting","namespace":"apps","reason":"a\n\u001b[2J\u009b\u202eé"}"#;
    assert_eq!(helmfence_core::text::clean_json(&serde_json::to_string(&event).unwrap()), expected);
}
