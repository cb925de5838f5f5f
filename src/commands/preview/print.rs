//! A report as lines of text, or as the Markdown of a pull request's comment.

use std::path::Path;

use helmfence_core::preview::{Effect, Finding, PreviewReport, UpgradeCounts};

use crate::prelude::*;

/// GitHub takes 65,536 characters in a comment.
const LONGEST_TABLE: usize = 50_000;
const MOST_NOTES: usize = 10;
const REMOVES_HELMFENCE: &str = "This change removes helmfence from Git. Do not count on it to \
    refuse a delete, or to keep a volume.";

pub fn text(report: &PreviewReport) -> Vec<String> {
    let mut lines = Vec::new();
    if report.removes_helmfence() {
        lines.extend([REMOVES_HELMFENCE.to_owned(), String::new()]);
    }
    for finding in &report.findings {
        let title = format!("{}: {:#}", heading(finding), finding.key);
        if let Some(words) = in_one_line(finding) {
            lines.push(format!("{title}. {words}"));
            continue;
        }
        lines.push(title);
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
    if report.removes_helmfence() {
        lines.splice(..0, [format!("**{REMOVES_HELMFENCE}**"), String::new()]);
    }
    if !report.findings.is_empty() {
        lines.extend(["", "| Effect | Object | Details |", "|---|---|---|"].map(String::from));
    }
    let mut length = 0;
    for (shown, finding) in report.findings.iter().enumerate() {
        let details = details(finding)
            .into_iter()
            .map(|(label, text)| format!("**{label}:** {}", escape(&text)));
        let details = in_one_line(finding)
            .map_or_else(|| Vec::from_iter(details).join("<br>"), |it| escape(&it));
        let object = escape(&format!("{:#}", finding.key));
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

/// An uninstall that loses no data, and that nothing stands in the way of.
fn in_one_line(finding: &Finding) -> Option<String> {
    let is_plain = finding.effect == Effect::Uninstall
        && !finding.removes_helmfence
        && finding.is_stateless()
        && finding.refused == Some(false)
        && finding.live.is_none();
    is_plain.then(|| format!("It has no data. {}", finding.how_to_accept).trim_end().to_owned())
}

fn details(finding: &Finding) -> Vec<(&'static str, String)> {
    let refused = match finding.refused {
        _ if finding.effect == Effect::Unknown => "",
        Some(false) if finding.effect == Effect::Unmanaged => "",
        Some(true) => "Yes, helmfence would refuse it in the cluster.",
        Some(false) => "No, helmfence would not stop it.",
        None => "Only the cluster knows.",
    };
    let data = finding.data.iter().flatten().filter(|it| **it != finding.key);
    let mut details = vec![
        ("Data", some_of_any_kind(data)),
        ("Through", finding.chain.join(" > ")),
        ("Cause", finding.cause.clone()),
    ];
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

/// It claims no more than was checked.
fn summary(report: &PreviewReport) -> String {
    let effects = report.findings.iter().map(|finding| finding.effect).sorted().dedup_with_count();
    let counts = effects
        .map(|(count, effect)| match effect {
            Effect::Detach | Effect::Unknown | Effect::Unmanaged => format!("{count} {effect}"),
            _ => counted(count, &effect.to_string()),
        })
        .join(", ");
    let UpgradeCounts { checked, unchecked } = report.upgrades;
    let found = match report.findings.iter().filter(|finding| finding.allowed).count() {
        _ if counts.is_empty() && checked > 0 => format!(
            "This change uninstalls nothing, and loses no data in {}.",
            counted(checked, "upgrade")
        ),
        _ if counts.is_empty() => "This change uninstalls nothing.".to_owned(),
        0 => format!("Found {counts}."),
        allowed => format!("Found {counts}; {allowed} allowed."),
    };
    match unchecked {
        0 => found,
        _ => format!("{found} Not checked: {}.", counted(unchecked, "upgrade")),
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
    let words = |text: &str| text.split(' ').map(word).join(" ");
    // A command of helmfence's own stays a code span, so that it can be copied.
    let (text, mut escaped) = (clean(text), String::new());
    let mut rest = &*text;
    while let Some((before, after)) = rest.split_once("`helmfence ")
        && let Some((command, after)) =
            after.split_once('`').filter(|it| !it.0.contains(['|', '\\']))
    {
        escaped += &format!("{}`helmfence {command}`", words(before));
        rest = after;
    }
    escaped + &words(rest)
}

#[cfg(test)]
#[test]
fn names_stay_text_in_markdown() {
    for (text, expected) in [
        ("HelmRelease apps/db-1.2", "HelmRelease apps/db-1.2"),
        ("a|b *c* <img> [x](y) `z` ${V}", r"a\|b \*c\* \<img\> \[x\]\(y\) \`z\` \$\{V\}"),
        ("@team #1 https://a`|b", "`@team` `#1` `https://a??b`"),
        ("Run `helmfence a && b`, `helmfence a|b`", r"Run `helmfence a && b`, \`helmfence a\|b\`"),
        ("a\n/close", r"a\\n/close"),
    ] {
        assert_eq!(escape(text), expected);
    }
}
