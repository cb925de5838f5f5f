//! A report as lines of text, and the words that it shares with the one in Markdown.

use helmfence_core::preview::{
    Acceptance, Effect, Finding, Harmless, PreviewReport, UpgradeCounts,
};

use crate::prelude::*;

pub const REMOVES_HELMFENCE: &str = "This change removes helmfence from Git. Do not count on it to \
    refuse a delete, or to keep a volume.";

pub fn text(report: &PreviewReport) -> Vec<String> {
    let mut lines = Vec::new();
    if report.removes_helmfence() {
        lines.extend([REMOVES_HELMFENCE.to_owned(), String::new()]);
    }
    let title = |finding: &Finding| format!("{}: {:#}", effect(finding), finding.key);
    for finding in report.findings.iter().filter(|it| it.harmless.is_none()) {
        lines.push(title(finding));
        let facts = [("Cause", finding.cause.clone())].into_iter().chain(facts(finding));
        lines.extend(facts.map(|(label, text)| format!("  {:8} {text}", format!("{label}:"))));
        for (place, way) in finding.ways.iter().enumerate() {
            let label = if place == 0 { "Ways:" } else { "" };
            lines.push(format!("  {label:8} {}. {}", place + 1, way.text));
            lines.extend(way.command.iter().map(|command| format!("{:14}{command}", "")));
        }
        lines.push(String::new());
    }
    for acceptance in &report.acceptances {
        lines.extend([how_to_accept(acceptance), format!("  {}", acceptance.code), String::new()]);
    }
    for finding in &report.findings {
        lines.extend(why_harmless(finding).map(|why| format!("{}. {why}", title(finding))));
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.push(summary(report));
    lines
}

pub fn effect(finding: &Finding) -> String {
    format!("{}{}", finding.effect, if finding.allowed { " (allowed)" } else { "" })
}

pub fn why_harmless(finding: &Finding) -> Option<String> {
    let why = match finding.harmless? {
        Harmless::NoData if finding.key.kind == Kind::Namespace => "Git shows no data in it.",
        Harmless::NoData if finding.effect == Effect::Race => {
            "It has no data, but may be deleted and created again."
        }
        Harmless::NoData => "It has no data.",
        Harmless::Disposable => "Its namespace's labels say that its data may be lost.",
        Harmless::Refused if finding.follow_up.is_some() => {
            "helmfence refuses that, and the new HelmRelease adopts its Helm release."
        }
        Harmless::Refused => "helmfence refuses its prune until Flux has taken it over.",
    };
    let in_cluster = cluster_facts(finding).into_iter().filter(|(label, _)| *label != "Claims");
    Some([why.to_owned()].into_iter().chain(in_cluster.map(|(_, text)| text)).join(" "))
}

pub fn how_to_accept(acceptance: &Acceptance) -> String {
    let condition = match acceptance.losses.len() {
        1 => "the loss is".to_owned(),
        count => format!("these {count} losses are"),
    };
    format!("If {condition} meant, {}", acceptance.instruction)
}

pub fn facts(finding: &Finding) -> Vec<(&'static str, String)> {
    let refused = match finding.refused {
        _ if finding.effect == Effect::Unknown => "",
        Some(false) if finding.effect == Effect::Unmanaged => "",
        Some(true) => "Yes, helmfence would refuse it in the cluster.",
        Some(false) => "No, helmfence would not stop it.",
        None => "Only the cluster knows.",
    };
    let data = match &finding.data {
        None if finding.effect.destroys() && !finding.removes_helmfence => {
            "Git does not show whether it has any.".to_owned()
        }
        data => some_of_any_kind(data.iter().flatten().filter(|it| **it != finding.key)),
    };
    let mut facts = vec![("Data", data), ("Through", finding.chain.join(" > "))];
    facts.extend(cluster_facts(finding));
    facts.push(("Refused", refused.to_owned()));
    facts.retain(|(_, text)| !text.is_empty());
    facts
}

fn cluster_facts(finding: &Finding) -> Vec<(&'static str, String)> {
    let Some(live) = &finding.live else { return Vec::new() };
    let mut facts = vec![("Claims", live.claims.join(", "))];
    facts.extend((!live.exists).then(|| ("Cluster", "It is not there now.".to_owned())));
    facts.extend(live.holds.iter().map(|hold| ("Held", format!("{hold}."))));
    let protection = live.protection.iter();
    facts.extend(protection.map(|why| ("Cluster", format!("It is protected, because {why}."))));
    facts
}

/// It claims no more than was checked.
pub fn summary(report: &PreviewReport) -> String {
    let UpgradeCounts { checked, unchecked } = report.upgrades;
    let mut sentences = vec![match checked {
        _ if !report.findings.is_empty() => format!("Found {}.", counts(&report.findings)),
        0 => "This change uninstalls nothing.".to_owned(),
        _ => format!(
            "This change uninstalls nothing, and loses no data in {}.",
            counted(checked, "upgrade")
        ),
    }];
    if unchecked > 0 {
        sentences.push(format!("Not checked: {}.", counted(unchecked, "upgrade")));
    }
    let must_follow =
        |it: &&Finding| it.harmless == Some(Harmless::Refused) || it.effect == Effect::Unmanaged;
    let mut commands = report.findings.iter().filter(must_follow).flat_map(|it| &it.follow_up);
    let commands = commands.join(" && ");
    if !commands.is_empty() {
        sentences.push(format!("After the merge, run `{commands}`."));
    }
    sentences.join(" ")
}

fn counts(findings: &[Finding]) -> String {
    let effects = findings.iter().map(|finding| finding.effect).sorted().dedup_with_count();
    let mut effects = effects.map(|(count, effect)| match effect {
        Effect::Detach | Effect::Unknown | Effect::Unmanaged => format!("{count} {effect}"),
        _ => counted(count, &effect.to_string()),
    });
    let passing = [
        (findings.iter().filter(|it| it.allowed).count(), "allowed"),
        (findings.iter().filter(|it| it.harmless.is_some()).count(), "harmless"),
    ];
    let passing = passing.iter().filter(|it| it.0 > 0).map(|(count, why)| format!("{count} {why}"));
    [effects.join(", ")].into_iter().chain(passing).join("; ")
}
