//! What is printed beside tables: prose, ways forward and ages.

use std::io::{self, Write};

use textwrap::{Options, WordSplitter};

use super::terminal_width;
use crate::cli::remedy::Remedy;
use crate::prelude::*;

const WIDEST_PROSE: usize = 100;

/// Sentences, broken between words where there is a terminal to fit.
pub fn prose(indent: usize, text: &str) -> io::Result<()> {
    let room = terminal_width().map_or(usize::MAX, |width| width.min(WIDEST_PROSE));
    write_wrapped(&mut io::stdout(), indent, &clean(text), room)
}

pub(super) fn write_wrapped(
    out: &mut impl Write,
    indent: usize,
    text: &str,
    room: usize,
) -> io::Result<()> {
    let options = Options::new(room.saturating_sub(indent)).break_words(false);
    let lines = textwrap::wrap(text, options.word_splitter(WordSplitter::NoHyphenation));
    lines.iter().try_for_each(|line| writeln!(out, "{:indent$}{line}", ""))
}

/// The command is never broken, so that it can be pasted.
pub fn remedy(remedy: &Remedy) -> io::Result<()> {
    prose(0, &format!("To {}:", remedy.advice.purpose))?;
    let bold = anstyle::Style::new().bold();
    writeln!(anstream::stdout(), "    {bold}{}{bold:#}", clean(&remedy.advice.command))?;
    prose(2, &remedy.effect)
}

/// How long ago, in the one unit that suits it.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_one_unit_and_is_never_negative() {
        let after = |seconds| age(Timestamp::UNIX_EPOCH, Timestamp::constant(seconds, 0));
        assert_eq!([-5, 119, 120, 7_200, 172_800].map(after), ["0s", "119s", "2m", "2h", "2d"]);
    }
}
