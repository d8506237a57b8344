//! The options that decide how rows are printed.

use clap::{ArgAction, ValueEnum};

use crate::Result;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Style {
    /// How rows are printed
    #[arg(long = "outputformat", alias = "outputFormat", value_enum, default_value_t, ignore_case = true)]
    pub(super) format: Format,
    /// Print the names of columns
    #[arg(long = "showHeader", alias = "showheader", value_name = "BOOL", action = ArgAction::Set,
          num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    pub(super) show_header: bool,
    /// Print NULL as nothing
    #[arg(long = "nullemptystring", alias = "nullEmptyString", value_name = "BOOL", action = ArgAction::Set,
          num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    null_is_empty: bool,
    /// Print line ends in values as \n and \r
    #[arg(long = "escapeCRLF", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
          default_value = "false", default_missing_value = "true")]
    pub(super) escapes_line_ends: bool,
    /// The separator of the dsv format
    #[arg(long = "delimiterForDSV", value_name = "CHARACTER", default_value = "|")]
    pub(super) delimiter: char,
    /// A piped table repeats its header after this many rows
    #[arg(long = "headerInterval", value_name = "ROWS", default_value_t = Self::default().header_interval)]
    pub(super) header_interval: usize,
    /// A piped table pads its columns to at most this width
    #[arg(long = "maxColumnWidth", value_name = "WIDTH", default_value_t = Self::default().most_width)]
    pub(super) most_width: usize,
    /// Whether a table is printed before all its rows have come
    #[arg(long = "incremental", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
          default_value = "true", default_missing_value = "true")]
    pub(super) is_incremental: bool,
    /// The rows that then decide the widths of its columns
    #[arg(long = "incrementalBufferRows", value_name = "ROWS", default_value_t = Self::default().block_rows)]
    pub(super) block_rows: usize,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Vertical,
    Csv2,
    Tsv2,
    Dsv,
    Csv,
    Tsv,
    Json,
    Jsonfile,
    Xmlattr,
    Xmlelements,
    Quotedcsv,
    Spreadsheet,
    Jsonl,
    Markdown,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            format: Format::Table,
            show_header: true,
            null_is_empty: false,
            escapes_line_ends: false,
            delimiter: '|',
            header_interval: 100,
            most_width: 50,
            is_incremental: true,
            block_rows: 1000,
        }
    }
}

impl Style {
    /// Beeline's `!set`. `name` is in lower case.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            "outputformat" => self.format = Format::from_str(value, true)?,
            "showheader" => self.show_header = value.parse()?,
            "nullemptystring" => self.null_is_empty = value.parse()?,
            "escapecrlf" => self.escapes_line_ends = value.parse()?,
            "delimiterfordsv" => self.delimiter = value.parse()?,
            "headerinterval" => self.header_interval = value.parse()?,
            "maxcolumnwidth" => self.most_width = value.parse()?,
            "incremental" => self.is_incremental = value.parse()?,
            "incrementalbufferrows" => self.block_rows = value.parse()?,
            _ => return Err(format!("Unknown option {name}").into()),
        }
        Ok(())
    }

    pub(super) fn null(&self) -> &'static str {
        if self.null_is_empty { "" } else { "NULL" }
    }
}

impl Format {
    pub(super) fn is_of_beeline(self) -> bool {
        !matches!(self, Self::Quotedcsv | Self::Spreadsheet | Self::Jsonl | Self::Markdown)
    }
}
