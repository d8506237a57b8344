//! Prints a result a page at a time, so that it need not fit in memory.
//!
//! Beeline's formats are its own byte for byte, and so escape nothing. The others keep each value apart.

mod escape;
mod jdbc;
mod style;
mod table;

use std::borrow::Cow;
use std::io::{self, Write};

use llap_server::{ColumnKind, ResultColumn, TextRow};

use self::style::Format;
pub use self::style::Style;
use self::table::{Table, padding};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Printer<W> {
    out: W,
    style: Style,
    columns: Vec<ResultColumn>,
    is_terminal: bool,
    table: Option<Table>,
    rows: u64,
}

impl<W: Write> Printer<W> {
    pub fn begin(
        out: W,
        style: Style,
        mut columns: Vec<ResultColumn>,
        is_terminal: bool,
    ) -> io::Result<Self> {
        if is_terminal {
            columns.iter_mut().for_each(|column| column.name = escape::controls(&column.name).into_owned());
        }
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let table = (style.format == Format::Table).then(|| Table::new(names.clone(), style, is_terminal));
        let mut printer = Self { out, style, columns, is_terminal, table, rows: 0 };
        printer.print_header(&names).map(|()| printer)
    }

    pub fn print(&mut self, rows: Vec<TextRow>) -> io::Result<()> {
        for mut row in rows {
            for (cell, column) in row.iter_mut().zip(&self.columns) {
                cell.iter_mut().for_each(|text| self.prepare(text, column.kind));
            }
            self.print_row(row)?;
            self.rows += 1;
        }
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<W> {
        match (self.table.take(), self.style.format) {
            (Some(table), _) => table.finish(&mut self.out)?,
            (_, Format::Json) => writeln!(self.out, "]}}")?,
            (_, Format::Xmlattr | Format::Xmlelements) => writeln!(self.out, "</resultset>")?,
            _ => {}
        }
        self.out.flush().map(|()| self.out)
    }

    fn print_header(&mut self, names: &[String]) -> io::Result<()> {
        match self.style.format {
            Format::Table | Format::Vertical | Format::Jsonfile | Format::Jsonl => Ok(()),
            Format::Json => write!(self.out, "{{\"resultset\":["),
            Format::Xmlattr | Format::Xmlelements => writeln!(self.out, "<resultset>"),
            Format::Markdown => {
                self.print_cells(names.iter().map(|name| (Some(name.as_str()), ColumnKind::Text)))?;
                let rule = |column: &ResultColumn| if column.kind.is_number() { "| ---: " } else { "| --- " };
                writeln!(self.out, "{}|", self.columns.iter().map(rule).collect::<String>())
            }
            format => {
                write!(self.out, "{}", if format == Format::Spreadsheet { BYTE_ORDER_MARK } else { "" })?;
                if !self.style.show_header {
                    return Ok(());
                }
                self.print_cells(names.iter().map(|name| (Some(name.as_str()), ColumnKind::Text)))
            }
        }
    }

    fn prepare(&self, text: &mut String, kind: ColumnKind) {
        if self.style.format.is_of_beeline() {
            jdbc::respell(text, kind);
        }
        if self.style.escapes_line_ends {
            *text = text.replace('\n', "\\n").replace('\r', "\\r");
        }
        if self.is_terminal
            && let Cow::Owned(visible) = escape::controls(text)
        {
            *text = visible;
        }
    }

    fn print_row(&mut self, row: TextRow) -> io::Result<()> {
        let null = self.style.null();
        if let Some(table) = &mut self.table {
            let cells = row.into_iter().map(|cell| cell.unwrap_or_else(|| null.to_owned()));
            return table.add(cells.collect(), &mut self.out);
        }
        let mut cells = self.columns.iter().zip(row.iter().map(Option::as_deref));
        let out = &mut self.out;
        match self.style.format {
            Format::Vertical => {
                let length = |column: &ResultColumn| column.name.encode_utf16().count();
                let width = self.columns.iter().map(length).max().unwrap_or(0);
                cells.try_for_each(|(column, cell)| {
                    writeln!(
                        out,
                        "{}{}  {}",
                        column.name,
                        padding(length(column), width),
                        cell.unwrap_or(null)
                    )
                })?;
                writeln!(out)
            }
            format @ (Format::Json | Format::Jsonfile | Format::Jsonl) => {
                let member = |(column, cell): (&ResultColumn, _)| {
                    let value = escape::json(cell, column.kind, format == Format::Jsonl);
                    format!("{}:{value}", serde_json::Value::from(column.name.as_str()))
                };
                let object = cells.map(member).collect::<Vec<_>>().join(",");
                match format {
                    Format::Json => write!(out, "{}{{{object}}}", if self.rows > 0 { "," } else { "" }),
                    _ => writeln!(out, "{{{object}}}"),
                }
            }
            format @ (Format::Xmlattr | Format::Xmlelements) => {
                let is_flat = format == Format::Xmlattr;
                write!(out, "  <result{}", if is_flat { "" } else { ">\n" })?;
                for (column, cell) in cells {
                    let (name, text) = (escape::xml_name(&column.name), escape::xml(cell.unwrap_or(null)));
                    match is_flat {
                        true => write!(out, " {name}=\"{text}\"")?,
                        false => writeln!(out, "    <{name}>{text}</{name}>")?,
                    }
                }
                writeln!(out, "{}", if is_flat { "/>" } else { "  </result>" })
            }
            _ => {
                let kinds: Vec<_> = self.columns.iter().map(|column| column.kind).collect();
                self.print_cells(row.iter().map(Option::as_deref).zip(kinds))
            }
        }
    }

    /// One line of a format that separates its cells.
    fn print_cells<'a>(
        &mut self,
        cells: impl Iterator<Item = (Option<&'a str>, ColumnKind)>,
    ) -> io::Result<()> {
        let (style, mut delimiter) = (self.style, [0; 4]);
        let (start, separator, end) = match style.format {
            Format::Tsv2 => ("", "\t", "\n"),
            Format::Dsv => ("", &*style.delimiter.encode_utf8(&mut delimiter), "\n"),
            Format::Csv => ("'", "','", "'\n"),
            Format::Tsv => ("'", "'\t'", "'\n"),
            Format::Markdown => ("| ", " | ", " |\n"),
            _ => ("", ",", "\n"),
        };
        for (index, (cell, kind)) in cells.enumerate() {
            let text = match (style.format, cell) {
                (Format::Quotedcsv | Format::Spreadsheet, None) => "".into(),
                (Format::Spreadsheet, Some(text)) if !kind.is_number() => escape::spreadsheet(text),
                (Format::Quotedcsv | Format::Spreadsheet, Some(text)) => escape::csv(text),
                (Format::Markdown, Some(text)) => escape::markdown(text).into(),
                (_, cell) => cell.unwrap_or(style.null()).into(),
            };
            self.out.write_all((if index == 0 { start } else { separator }).as_bytes())?;
            self.out.write_all(text.as_bytes())?;
        }
        self.out.write_all(end.as_bytes())
    }
}
