//! Beeline's options for what happens around the rows.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::Result;

/// They change only Beeline's own messages, prompt and driver, so scripts may pass them.
const INERT: [&str; 13] = [
    "autoCommit",
    "autosave",
    "color",
    "fastConnect",
    "isolation",
    "maxHeight",
    "maxHistoryRows",
    "maxWidth",
    "showDbInPrompt",
    "showNestedErrs",
    "showWarnings",
    "trimScripts",
    "verbose",
];

#[derive(clap::Args, Clone, Copy)]
pub struct Behavior {
    /// Print only rows and errors
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
          default_value = "false", default_missing_value = "true")]
    pub silent: bool,
    /// Go on after an error; the last statement decides the exit code
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
          default_value = "false", default_missing_value = "true")]
    pub force: bool,
    /// Say how long each statement took
    #[arg(long = "showElapsedTime", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
          default_value = "true", default_missing_value = "true")]
    pub shows_time: bool,
}

/// Takes the options that have no effect here.
pub struct Inert;

impl Default for Behavior {
    fn default() -> Self {
        Self { silent: false, force: false, shows_time: true }
    }
}

impl Behavior {
    /// Beeline's `!set`. Returns whether it knows `name`, which is in lower case.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "silent" => self.silent = value.parse()?,
            "force" => self.force = value.parse()?,
            "showelapsedtime" => self.shows_time = value.parse()?,
            _ => return Ok(INERT.iter().any(|inert| inert.eq_ignore_ascii_case(name))),
        }
        Ok(true)
    }
}

impl clap::Args for Inert {
    fn augment_args(command: Command) -> Command {
        let option = |name| Arg::new(name).long(name).num_args(0..=1).require_equals(true).hide(true);
        command.args(INERT.map(option)).arg(Arg::new("driver").short('d').hide(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inert {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}
