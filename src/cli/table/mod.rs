//! Tables that fit the terminal. Text is cleaned on the way in.

mod lines;

use std::fmt::Display;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use comfy_table::{Attribute, Cell, Color, ColumnConstraint, Width, presets};
use lines::write_wrapped;
pub use lines::{age, prose, remedy};

use crate::prelude::*;

const LONGEST_CELL: usize = 2000;
const GAP: u16 = 2;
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

/// Rows can be printed as they come, since columns only ever widen.
pub struct Table {
    titles: Vec<&'static str>,
    /// The columns that move onto a line below their row, in this order, until the rest fit.
    movable: &'static [&'static str],
    widths: Vec<usize>,
    rows: Vec<Vec<Text>>,
    /// The columns of the last header that was printed.
    headed: Vec<usize>,
}

impl Table {
    pub fn new(titles: &[&'static str], movable: &'static [&'static str]) -> Self {
        let widths = titles.iter().map(|title| title.len()).collect();
        Self { titles: titles.to_vec(), movable, widths, rows: Vec::new(), headed: Vec::new() }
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
        let room = terminal_width();
        let (columns, moved) = self.arrange(room);
        let widths = fitted(&Vec::from_iter(columns.iter().map(|at| self.widths[*at])), room);
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        if self.headed != columns {
            let bold = |at: &usize| Cell::new(self.titles[*at]).add_attribute(Attribute::Bold);
            write_rows(&mut stdout, [columns.iter().map(bold).collect()], &widths)?;
            self.headed.clone_from(&columns);
        }
        let rows_at_once = if moved.is_empty() { ROWS_AT_ONCE } else { 1 };
        for rows in std::mem::take(&mut self.rows).chunks(rows_at_once) {
            let cells = |row: &Vec<Text>| columns.iter().map(|at| cell(&row[*at])).collect();
            write_rows(&mut stdout, rows.iter().map(cells), &widths)?;
            for at in moved.iter().filter(|at| !rows[0][**at].text.is_empty()) {
                let detail = format!("{}: {}", self.titles[*at].to_lowercase(), rows[0][*at].text);
                write_wrapped(&mut stdout, 2, &detail, room.unwrap_or(usize::MAX))?;
            }
        }
        stdout.flush()
    }

    /// The columns that stay in the row, and those that go below it.
    fn arrange(&self, room: Option<usize>) -> (Vec<usize>, Vec<usize>) {
        let mut moving = self.movable.iter();
        let mut moved = Vec::new();
        loop {
            let is_kept = |at: &usize| !moved.contains(&self.titles[*at]);
            let arranged: (Vec<_>, _) = (0..self.titles.len()).partition(is_kept);
            let widths = Vec::from_iter(arranged.0.iter().map(|at| self.widths[*at]));
            match moving.next() {
                Some(title) if fitted(&widths, room) != widths => moved.push(title),
                _ => return arranged,
            }
        }
    }
}

fn write_rows(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = Vec<Cell>>,
    widths: &[usize],
) -> io::Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).add_rows(rows).force_no_tty().style_text_only();
    if AutoStream::choice(&io::stdout()) != ColorChoice::Never {
        table.enforce_styling();
    }
    // Characters that are two columns wide must not wrap a row in a pipe.
    let constraint = match terminal_width() {
        Some(_) => ColumnConstraint::Absolute,
        None => ColumnConstraint::LowerBoundary,
    };
    for (column, width) in table.column_iter_mut().zip(widths) {
        let width = u16::try_from(*width).unwrap_or(u16::MAX).saturating_add(GAP);
        column.set_padding((0, GAP)).set_constraint(constraint(Width::Fixed(width)));
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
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
    fn no_more_columns_move_below_the_row_than_must() {
        let mut table = Table::new(&["A", "B", "C"], &["C", "B"]);
        table.add(["x".repeat(10), "x".repeat(10), "x".repeat(10)].map(Text::plain));
        let moved = [None, Some(34), Some(33), Some(21)].map(|room| table.arrange(room).1);
        assert_eq!(moved, [vec![], vec![], vec![2], vec![1, 2]]);
    }
}
