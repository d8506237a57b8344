//! The `table` format.
//!
//! Piped, it is Beeline's: each block of rows has its own widths, counted in Java's characters, while the
//! borders and the repeated header keep those of the first. On a terminal the columns line up.

use std::io::{self, Write};

use super::Style;

pub(super) struct Table {
    names: Vec<String>,
    style: Style,
    is_terminal: bool,
    block: Vec<Vec<String>>,
    printed_rows: usize,
    /// Those of the last block.
    widths: Vec<usize>,
    border: String,
    header: String,
}

impl Table {
    pub fn new(names: Vec<String>, style: Style, is_terminal: bool) -> Self {
        let (block, widths, border, header) = Default::default();
        Self { names, style, is_terminal, block, printed_rows: 0, widths, border, header }
    }

    pub fn add(&mut self, row: Vec<String>, out: &mut impl Write) -> io::Result<()> {
        self.block.push(row);
        let is_due = self.style.is_incremental && self.block.len() >= self.style.block_rows;
        if is_due { self.print_block(out) } else { Ok(()) }
    }

    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.print_block(out)?;
        writeln!(out, "{}", self.border)
    }

    fn print_block(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (rows, is_first) = (std::mem::take(&mut self.block), self.widths.is_empty());
        let width = |column: usize| {
            let cells = rows.iter().chain([&self.names]).map(|row| self.length(&row[column]) + 1);
            let widest = cells.max().unwrap_or(0);
            match self.is_terminal {
                true => widest.max(self.widths.get(column).copied().unwrap_or(0)),
                false => widest.min(self.style.most_width),
            }
        };
        let widths: Vec<_> = (0..self.names.len()).map(width).collect();
        let has_changed = std::mem::replace(&mut self.widths, widths) != self.widths;
        if is_first || self.is_terminal && has_changed {
            self.draw_header();
            self.print_header(out)?;
        }
        for row in rows {
            let is_header_due = self.printed_rows.is_multiple_of(self.style.header_interval);
            if is_header_due && self.printed_rows > 0 && self.style.show_header && !self.is_terminal {
                self.print_header(out)?;
            }
            for (cell, width) in row.iter().zip(&self.widths) {
                write!(out, "| {cell}{} ", padding(self.length(cell), *width))?;
            }
            writeln!(out, "|")?;
            self.printed_rows += 1;
        }
        Ok(())
    }

    fn draw_header(&mut self) {
        let title = |(name, width): (&String, &usize)| {
            let room = padding(self.length(name), *width);
            let (left, right) = room.split_at(room.len() / 2);
            format!("| {left}{name}{right} ")
        };
        self.header = self.names.iter().zip(&self.widths).map(title).collect::<String>() + "|";
        self.border =
            self.widths.iter().map(|width| "+".to_owned() + &"-".repeat(width + 2)).collect::<String>() + "+";
    }

    fn print_header(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { border, header, .. } = self;
        if self.style.show_header {
            writeln!(out, "{border}\n{header}\n{border}")
        } else {
            writeln!(out, "{border}")
        }
    }

    fn length(&self, text: &str) -> usize {
        match self.is_terminal {
            _ if text.is_ascii() => text.len(),
            true => console::measure_text_width(text),
            false => text.encode_utf16().count(),
        }
    }
}

/// A format string's width would panic above 65,535.
pub(super) fn padding(length: usize, width: usize) -> String {
    " ".repeat(width.saturating_sub(length))
}
