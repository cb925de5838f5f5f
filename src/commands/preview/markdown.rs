//! A report as the Markdown of a pull request's comment.

use std::path::Path;

use helmfence_core::preview::{Acceptance, Finding, PreviewReport, Way};

use super::print::{self, REMOVES_HELMFENCE};
use crate::prelude::*;

/// GitHub takes 65,536 characters in a comment.
const ROOM_FOR_FINDINGS: usize = 40_000;
const LONGEST_BLOCK: usize = 5_000;
const MOST_NOTES: usize = 10;
const MOST_ACCEPTANCES: usize = 2;

pub fn lines(report: &PreviewReport, path: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    if report.removes_helmfence() {
        lines.extend([format!("**{REMOVES_HELMFENCE}**"), String::new()]);
    }
    let verdict = if report.fails() { "fails" } else { "passes" };
    let path = code(&path.display().to_string());
    let summary = escape(&shorten(&print::summary(report), LONGEST_BLOCK));
    lines.push(format!("**helmfence preview {verdict}** for {path}. {summary}"));

    let (mut room, mut left_out) = (ROOM_FOR_FINDINGS, 0);
    let mut fitting = |block: Vec<String>| {
        let length = block.iter().map(|line| line.len() + 1).sum();
        room = room.saturating_sub(length);
        left_out += usize::from(room == 0);
        if room == 0 { Vec::new() } else { block }
    };
    let (harmless, others): (Vec<_>, Vec<_>) =
        report.findings.iter().partition(|it| it.harmless.is_some());
    let failing_first = others.into_iter().sorted_by_key(|it| !it.fails);
    lines.extend(failing_first.flat_map(|finding| fitting(section(finding))));
    lines.extend(report.acceptances.iter().take(MOST_ACCEPTANCES).flat_map(acceptance));
    if !harmless.is_empty() {
        lines.extend(heading("Harmless"));
        lines.extend(harmless.into_iter().flat_map(|finding| fitting(vec![item(finding)])));
    }
    if !report.notes.is_empty() {
        lines.extend(heading("Notes"));
        let notes = report.notes.iter().take(MOST_NOTES);
        lines.extend(notes.map(|note| format!("- {}", escape(&shorten(note, 500)))));
    }
    left_out += report.notes.len().saturating_sub(MOST_NOTES);
    if left_out > 0 {
        let more = format!("{left_out} more do not fit here. Run the command to see them.");
        lines.extend([String::new(), more]);
    }
    lines
}

fn heading(title: &str) -> [String; 3] {
    [String::new(), format!("#### {title}"), String::new()]
}

fn title(finding: &Finding) -> String {
    let (kind, name) = (escape(finding.key.kind.name()), code(&finding.key.to_string()));
    format!("{}: {kind} {name}", print::effect(finding))
}

fn item(finding: &Finding) -> String {
    format!("- {}. {}", title(finding), escape(&print::why_harmless(finding).unwrap_or_default()))
}

fn section(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::from(heading(&title(finding)));
    lines.extend([escape(&finding.cause), String::new()]);
    let facts = print::facts(finding).into_iter();
    lines.extend(facts.map(|(label, text)| format!("- **{label}:** {}", escape(&text))));
    if !finding.ways.is_empty() {
        lines.extend([String::new(), "What you can do:".into(), String::new()]);
    }
    for (place, Way { text, command, .. }) in finding.ways.iter().enumerate() {
        lines.push(format!("{}. {}", place + 1, escape(text)));
        lines.extend(command.iter().flat_map(|it| block("sh", it)).map(|it| format!("   {it}")));
    }
    lines
}

fn acceptance(acceptance: &Acceptance) -> Vec<String> {
    let mut lines = Vec::from(heading("To accept"));
    lines.extend([escape(&print::how_to_accept(acceptance)), String::new()]);
    match acceptance.code.len() > LONGEST_BLOCK {
        true => lines.push("It is too long to show here. Run the command to see it.".into()),
        false => lines.extend(block("yaml", &acceptance.code)),
    }
    lines
}

/// Its one line begins with our own words, so it cannot close the block.
fn block(language: &str, line: &str) -> [String; 3] {
    [format!("```{language}"), clean(line).into_owned(), "```".into()]
}

fn code(text: &str) -> String {
    format!("`{}`", clean(text).replace('`', "?"))
}

/// Markdown takes a backslash before any punctuation. Mentions and links to issues are found in the
/// rendered text, where only a code span keeps them from working.
fn escape(text: &str) -> String {
    let word = |word: &str| {
        if word.contains(['@', '#']) || word.contains("://") || word.contains("www.") {
            return code(word);
        }
        let is_active = |c: char| c.is_ascii_punctuation() && !"-./,'\"=;?".contains(c);
        let escaped = |c: char| is_active(c).then_some('\\').into_iter().chain([c]);
        word.chars().flat_map(escaped).collect()
    };
    let words = |text: &str| text.split(' ').map(word).join(" ");
    // A code span stays one. Whatever a name puts in it is inert there.
    let (text, mut escaped) = (clean(text), String::new());
    let mut rest = &*text;
    while let Some((before, after)) = rest.split_once(" `")
        && let Some((span, after)) = after.split_once('`')
        && !span.is_empty()
        && after.split(' ').next().is_none_or(|end| ["", ".", ","].contains(&end))
    {
        escaped += &format!("{} {}", words(before), code(span));
        rest = after;
    }
    escaped + &words(rest)
}

#[cfg(test)]
#[test]
fn names_stay_text_in_markdown() {
    for (text, expected) in [
        ("HelmRelease apps/db-1.2", "HelmRelease apps/db-1.2"),
        ("a|b *c* <img> [x](y) z` ${V}", r"a\|b \*c\* \<img\> \[x\]\(y\) z\` \$\{V\}"),
        ("@team #1 https://a`|b", "`@team` `#1` `https://a?|b`"),
        ("Run `helmfence a && b`, or `<b>`.", "Run `helmfence a && b`, or `<b>`."),
        ("a `b`@c <d>", r"a `?b?@c` \<d\>"),
        ("a\n/close", r"a\\n/close"),
    ] {
        assert_eq!(escape(text), expected);
    }
}
