//! A report as lines of text, or as the Markdown of a pull request's comment.

use std::path::Path;

use helmfence_core::preview::{Effect, Finding, PreviewReport};

use crate::prelude::*;

/// GitHub takes 65,536 characters in a comment.
const LONGEST_TABLE: usize = 50_000;
const MOST_NOTES: usize = 10;

pub fn text(report: &PreviewReport) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &report.findings {
        lines.push(format!("{}: {:#}", heading(finding), finding.key));
        let details = details(finding).into_iter();
        lines.extend(details.map(|(label, text)| format!("  {:9} {text}", format!("{label}:"))));
        lines.push(String::new());
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.push(summary(report));
    lines
}

pub fn markdown(report: &PreviewReport, path: &Path) -> Vec<String> {
    let path = escape(&path.display().to_string());
    let mut lines = vec![format!("**helmfence preview** of {path}: {}", summary(report))];
    if !report.findings.is_empty() {
        lines.extend(["", "| Effect | Object | Details |", "|---|---|---|"].map(String::from));
    }
    let mut length = 0;
    for (shown, finding) in report.findings.iter().enumerate() {
        let details = details(finding)
            .into_iter()
            .map(|(label, text)| format!("**{label}:** {}", escape(&text)));
        let (object, details) =
            (escape(&format!("{:#}", finding.key)), Vec::from_iter(details).join("<br>"));
        let row = format!("| {} | {object} | {details} |", heading(finding));
        length += row.len();
        if length > LONGEST_TABLE {
            let more = report.findings.len() - shown;
            lines.extend([
                String::new(),
                format!("{more} more do not fit here. Run the command to see them."),
            ]);
            break;
        }
        lines.push(row);
    }
    for note in report.notes.iter().take(MOST_NOTES) {
        lines.extend([String::new(), format!("Note: {}", escape(&shorten(note, 500)))]);
    }
    lines
}

fn heading(finding: &Finding) -> String {
    format!("{}{}", finding.effect, if finding.allowed { " (allowed)" } else { "" })
}

fn details(finding: &Finding) -> Vec<(&'static str, String)> {
    let refused = match finding.refused {
        _ if finding.effect == Effect::Unknown => "",
        Some(false) if finding.effect == Effect::Unmanaged => "",
        Some(true) => "Yes, helmfence would refuse it in the cluster.",
        Some(false) => "No, helmfence would not stop it.",
        None => "Only the cluster knows.",
    };
    let mut details =
        vec![("Through", finding.chain.join(" > ")), ("Cause", finding.cause.clone())];
    if let Some(live) = &finding.live {
        details.extend((!live.exists).then(|| ("Cluster", "It is not there now.".to_owned())));
        details.push(("Claims", live.claims.join(", ")));
        details.extend(live.holds.iter().map(|hold| ("Held", format!("{hold}."))));
        details.extend(
            live.protection
                .iter()
                .map(|why| ("Cluster", format!("It is protected, because {why}."))),
        );
    }
    details.extend([("Refused", refused.to_owned()), ("Safe way", finding.advice.clone())]);
    details.retain(|(_, text)| !text.is_empty());
    details
}

fn summary(report: &PreviewReport) -> String {
    let counts = tally(report.findings.iter().map(|finding| finding.effect));
    match report.findings.iter().filter(|finding| finding.allowed).count() {
        _ if counts.is_empty() => "This change uninstalls nothing.".to_owned(),
        0 => format!("Found {counts}."),
        allowed => format!("Found {counts}; {allowed} allowed."),
    }
}

/// Markdown takes a backslash before any punctuation. Mentions and links to issues are found in the
/// rendered text, where only a code span keeps them from working.
fn escape(text: &str) -> String {
    let word = |word: &str| {
        if word.contains(['@', '#']) || word.contains("://") || word.contains("www.") {
            return format!("`{}`", word.replace(['`', '|', '\\', '['], "?"));
        }
        let is_active = |c: char| c.is_ascii_punctuation() && !"-./,'\"=;?".contains(c);
        String::from_iter(
            word.chars().flat_map(|c| is_active(c).then_some('\\').into_iter().chain([c])),
        )
    };
    clean(text).split(' ').map(word).join(" ")
}

#[cfg(test)]
#[test]
fn names_stay_text_in_markdown() {
    for (text, expected) in [
        ("HelmRelease apps/db-1.2", "HelmRelease apps/db-1.2"),
        ("a|b *c* <img> [x](y) `z` ${V}", r"a\|b \*c\* \<img\> \[x\]\(y\) \`z\` \$\{V\}"),
        ("@team #1 https://a`|b", "`@team` `#1` `https://a??b`"),
        ("a\n/close", r"a\\n/close"),
    ] {
        assert_eq!(escape(text), expected);
    }
}
