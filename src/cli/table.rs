//! Tables and prose that fit the terminal, and lines of JSON. Text is cleaned on the way in.

use std::fmt::Display;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use comfy_table::{Attribute, Cell, Color, ColumnConstraint, ContentArrangement, Width, presets};
use jiff::Timestamp;
use serde::Serialize;

use crate::diagnosis::Way;
use crate::text::{clean, shorten};

const LONGEST_CELL: usize = 2000;
const GAP: u16 = 2;
const WIDEST_PROSE: usize = 100;
/// Laying out takes many times the memory of the text, so a long table is done in parts.
const ROWS_AT_ONCE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Notice,
    Alarm,
}

pub struct Text {
    text: String,
    tone: Tone,
}

impl Text {
    pub fn new(text: impl Display, tone: Tone) -> Self {
        Self { text: shorten(&clean(&text.to_string()), LONGEST_CELL).into_owned(), tone }
    }

    pub fn plain(text: impl Display) -> Self {
        Self::new(text, Tone::Plain)
    }
}

/// Rows can be printed as they come: the header is printed once, and columns only ever widen.
pub struct Table {
    titles: Vec<&'static str>,
    widths: Vec<usize>,
    rows: Vec<Vec<Text>>,
    has_begun: bool,
}

impl Table {
    pub fn new(titles: &[&'static str]) -> Self {
        let widths = titles.iter().map(|title| title.len()).collect();
        Self { titles: titles.to_vec(), widths, rows: Vec::new(), has_begun: false }
    }

    pub fn add(&mut self, row: impl IntoIterator<Item = Text>) {
        let row = Vec::from_iter(row);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.text.chars().count().max(*width);
        }
        self.rows.push(row);
    }

    /// Prints the whole table, less the columns in which no row has anything to say.
    pub fn print(mut self) -> io::Result<()> {
        for column in (0..self.titles.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.titles.remove(column);
                self.widths.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self.flush()
    }

    /// Prints the rows that were added since the last time.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let widths = fitted(&self.widths, terminal_width());
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        for rows in std::mem::take(&mut self.rows).chunks(ROWS_AT_ONCE) {
            for line in self.lay_out(rows, &widths).lines() {
                writeln!(stdout, "{}", line.trim_end())?;
            }
            self.has_begun = true;
        }
        stdout.flush()
    }

    fn lay_out(&self, rows: &[Vec<Text>], widths: &[usize]) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
        table.force_no_tty().style_text_only();
        if AutoStream::choice(&io::stdout()) != ColorChoice::Never {
            table.enforce_styling();
        }
        if !self.has_begun {
            let bold = |title| Cell::new(title).add_attribute(Attribute::Bold);
            table.add_row(self.titles.iter().map(bold));
        }
        table.add_rows(rows.iter().map(|row| row.iter().map(cell)));
        let last = widths.len() - 1;
        for (index, column) in table.column_iter_mut().enumerate() {
            let gap = if index == last { 0 } else { GAP };
            let width = u16::try_from(widths[index]).unwrap_or(u16::MAX).saturating_add(gap);
            let width = Width::Fixed(width);
            // A lower bound leaves room for characters that are two columns wide.
            column.set_padding((0, gap)).set_constraint(match widths == self.widths {
                true if terminal_width().is_none() => ColumnConstraint::LowerBoundary(width),
                _ => ColumnConstraint::Absolute(width),
            });
        }
        table
    }
}

fn cell(text: &Text) -> Cell {
    let cell = Cell::new(if text.text.is_empty() { "-" } else { &text.text });
    match text.tone {
        Tone::Plain => cell,
        Tone::Notice => cell.fg(Color::DarkYellow),
        Tone::Alarm => cell.fg(Color::DarkRed),
    }
}

/// Narrows the widest columns, whose text then wraps, until all fit the room.
fn fitted(widths: &[usize], room: Option<usize>) -> Vec<usize> {
    let Some(room) = room else { return widths.to_vec() };
    let room = room.saturating_sub(usize::from(GAP) * widths.len().saturating_sub(1));
    let capped = |cap: usize| widths.iter().map(move |width| cap.min(*width));
    let widest = (2..=room).rev().find(|cap| capped(*cap).sum::<usize>() <= room);
    capped(widest.unwrap_or(2)).collect()
}

/// `COLUMNS`, else the terminal's width. A pipe has none, so that a row stays one line.
fn terminal_width() -> Option<usize> {
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse::<u16>().ok());
    chosen.or_else(|| comfy_table::Table::new().width()).filter(|width| *width > 0).map(usize::from)
}

/// Sentences, broken between words where there is a terminal to fit.
pub fn prose(indent: usize, text: &str) -> io::Result<()> {
    let room = terminal_width().map_or(usize::MAX, |width| width.min(WIDEST_PROSE));
    let (mut stdout, mut line) = (io::stdout().lock(), String::new());
    for word in clean(text).split(' ') {
        if !line.is_empty() && indent + line.chars().count() + word.chars().count() > room {
            writeln!(stdout, "{:indent$}{}", "", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([word, " "]);
    }
    writeln!(stdout, "{:indent$}{}", "", line.trim_end())
}

/// The command is never broken, so that it can be pasted.
pub fn way(way: &Way) -> io::Result<()> {
    prose(0, &format!("To {}:", way.advice.purpose))?;
    let bold = anstyle::Style::new().bold();
    writeln!(anstream::stdout(), "    {bold}{}{bold:#}", clean(&way.advice.command))?;
    prose(2, &way.effect)
}

/// One JSON value on one line. JSON itself lets through some characters that a terminal acts on.
pub fn json_line(value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_string(value)?;
    if clean(&line) != line {
        let inert = |character: char| match character.to_string() {
            plain if clean(&plain) == plain => plain,
            _ => format!("\\u{:04x}", u32::from(character)),
        };
        line = line.chars().map(inert).collect();
    }
    writeln!(io::stdout(), "{line}")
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
    fn only_the_widest_columns_give_way() {
        assert_eq!(fitted(&[4, 30, 60], None), [4, 30, 60]);
        assert_eq!(fitted(&[4, 30, 60], Some(98)), [4, 30, 60]);
        assert_eq!(fitted(&[4, 30, 60], Some(80)), [4, 30, 42]);
        assert_eq!(fitted(&[4, 30, 60], Some(40)), [4, 16, 16]);
        assert_eq!(fitted(&[4, 30, 60], Some(1)), [2, 2, 2]);
    }

    #[test]
    fn an_age_has_one_unit_and_is_never_negative() {
        let after = |seconds| age(Timestamp::UNIX_EPOCH, Timestamp::constant(seconds, 0));
        assert_eq!([-5, 119, 120, 7_200, 172_800].map(after), ["0s", "119s", "2m", "2h", "2d"]);
    }
}
