//! `llap sql`: scripts and a prompt, with Beeline's flags, output formats and exit codes.
//!
//! The shell always speaks HiveServer2, even to an engine in its own process, so a statement
//! behaves the same wherever it runs. Rows go to standard output and all else to standard error.

mod behavior;
mod connect;
mod editor;
mod interrupts;
mod output;
mod pager;
mod pending;
mod pointer;
mod result;
mod url;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use llap_server::{Client, ClientError};
use rustyline::error::ReadlineError;

use self::behavior::{Behavior, Inert};
pub use self::connect::{Target, connect_both, connect_to};
use self::editor::Editor;
pub use self::interrupts::Interrupts;
pub use self::output::{Printer, Style};
use self::pending::Pending;
use crate::{Result, parse_setting};

/// Bounds a script that runs itself.
const MAX_SCRIPT_DEPTH: usize = 32;

#[derive(clap::Parser)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Statements to run; may be repeated
    #[arg(short = 'e', value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    statements: Vec<String>,
    /// A script to run
    #[arg(short = 'f', value_name = "FILE")]
    file: Option<PathBuf>,
    /// A script to run first; may be repeated
    #[arg(short = 'i', value_name = "FILE")]
    init: Vec<PathBuf>,
    /// A setting
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    hiveconf: Vec<(String, String)>,
    /// A variable for ${hivevar:NAME}
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    hivevar: Vec<(String, String)>,
    #[command(flatten)]
    behavior: Behavior,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    inert: Inert,
}

/// Returns whether the statements succeeded. Their errors are already printed.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let interrupts = Interrupts::install(|| {})?;
    let (client, daemon) = arguments.target.connect_or_start(&arguments.hiveconf, &arguments.hivevar)?;
    let mut shell =
        Shell { behavior: arguments.behavior, style: arguments.style, ..Shell::new(client, interrupts) };
    let succeeded = shell.run_arguments(arguments);
    drop(shell);
    if let Some(daemon) = daemon {
        connect::serve_until_idle(&daemon);
    }
    succeeded
}

#[derive(clap::Args)]
pub struct CacheArguments {
    /// Drop all cached data; also spelled -purge
    #[arg(long, required = true)]
    purge: bool,
    #[command(flatten)]
    target: Target,
}

pub fn purge_cache(arguments: &CacheArguments) -> Result<bool> {
    let mut shell = Shell::new(arguments.target.connect()?, Interrupts::install(|| {})?);
    shell.behavior.silent = true;
    shell.run_script("llap cache -purge".as_bytes())?;
    Ok(shell.last_succeeded)
}

pub struct Shell {
    /// The editor asks it for names.
    client: Rc<RefCell<Client>>,
    interrupts: Arc<Interrupts>,
    behavior: Behavior,
    style: Style,
    script_depth: usize,
    is_at_prompt: bool,
    last_succeeded: bool,
    /// Set by `!quit`, and by anything after which no statement can succeed.
    is_done: bool,
}

impl Shell {
    pub fn new(client: Client, interrupts: Arc<Interrupts>) -> Self {
        let (behavior, style, script_depth, is_at_prompt, is_done) = Default::default();
        let client = Rc::new(RefCell::new(client));
        Self {
            client,
            interrupts,
            behavior,
            style,
            script_depth,
            is_at_prompt,
            last_succeeded: true,
            is_done,
        }
    }

    fn run_arguments(&mut self, arguments: &Arguments) -> Result<bool> {
        for path in arguments.init.iter().chain(&arguments.file) {
            if self.may_go_on() {
                self.run_file(path)?;
            }
        }
        for statements in &arguments.statements {
            self.run_script(statements.as_bytes())?;
        }
        if arguments.file.is_none() && arguments.statements.is_empty() && self.may_go_on() {
            return self.run_standard_input();
        }
        Ok(self.last_succeeded)
    }

    /// A prompt on a terminal, and otherwise a script.
    pub fn run_standard_input(&mut self) -> Result<bool> {
        if io::stdin().is_terminal() {
            self.prompt()?;
        } else {
            self.run_script(io::stdin().lock())?;
        }
        Ok(self.last_succeeded)
    }

    fn may_go_on(&self) -> bool {
        !self.is_done && (self.last_succeeded || self.behavior.force)
    }

    fn run_file(&mut self, path: &Path) -> Result<()> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            return Err(format!("Scripts run each other more than {MAX_SCRIPT_DEPTH} deep").into());
        }
        self.script_depth += 1;
        let outcome = File::open(path).and_then(|file| self.run_script(BufReader::new(file)));
        self.script_depth -= 1;
        Ok(outcome.map_err(|cause| format!("Cannot read {}: {cause}", path.display()))?)
    }

    /// Runs each statement as soon as its last line arrives, so that a pipe can drive the shell.
    fn run_script(&mut self, script: impl BufRead) -> io::Result<()> {
        let mut pending = Pending::default();
        let mut lines = script.lines();
        while self.may_go_on() {
            let Some(line) = lines.next() else { break };
            if let Some(entry) = pending.add(&line?) {
                self.run_entry(&entry);
            }
        }
        self.run_entry(&pending.take());
        Ok(())
    }

    fn prompt(&mut self) -> Result<()> {
        let mut editor = Editor::new(self.client.clone())?;
        self.is_at_prompt = true;
        let mut pending = Pending::default();
        while !self.is_done {
            // A mistake at the prompt ends nothing, and does not decide the exit code.
            self.last_succeeded = true;
            match editor.read(pending.text()) {
                Ok(line) => {
                    if let Some(entry) = pending.add(&line) {
                        editor.remember(&entry)?;
                        self.run_entry(&entry);
                    }
                }
                Err(ReadlineError::Interrupted) => drop(pending.take()),
                Err(ReadlineError::Eof) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn run_entry(&mut self, entry: &str) {
        for statement in llap_parser::split_script(entry) {
            if !self.may_go_on() {
                return;
            }
            // A shell command that works does not hide the failure of the statement before it.
            self.last_succeeded |= !statement.starts_with('!');
            let outcome = match statement.trim().split_once(char::is_whitespace) {
                _ if statement.starts_with('!') => self.run_command(&statement[1..]),
                Some((word, path)) if word.eq_ignore_ascii_case("source") => {
                    self.run_file(path.trim().as_ref())
                }
                _ => self.run_statement(&statement),
            };
            self.report(&statement, outcome);
        }
    }

    fn report(&mut self, statement: &str, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        self.last_succeeded = false;
        if result::is_broken_pipe(&*error) {
            self.is_done = true;
            return;
        }
        eprintln!("Error: {error}");
        match error.downcast_ref() {
            Some(ClientError::Connection(_)) => self.is_done = true,
            Some(ClientError::Server(failure)) => {
                let places = pointer::point(statement, &failure.message, failure.number);
                places.iter().for_each(|place| eprintln!("{place}"));
            }
            None => {}
        }
    }

    fn run_command(&mut self, command: &str) -> Result<()> {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["q" | "quit" | "exit"] => self.is_done = true,
            ["connect", url, ref rest @ ..] => {
                let [url, user, password] = [Some(&url), rest.first(), rest.get(1)].map(|word| {
                    word.map(|word| word.trim_matches(['"', '\''])).filter(|word| !word.is_empty())
                });
                self.client.replace(Target::at(url.unwrap_or_default(), user, password).connect()?);
            }
            ["tables"] => self.run_statement("SHOW TABLES")?,
            ["describe" | "columns", table] => self.run_statement(&format!("DESCRIBE {table}"))?,
            ["run", path] => self.run_file(path.as_ref())?,
            ["set", name, value] => {
                let name = name.to_ascii_lowercase();
                if !self.behavior.set(&name, value)? {
                    self.style.set(&name, value)?;
                }
            }
            ["outputformat", value] => self.style.set("outputformat", value)?,
            _ => {
                let known = "!connect, !describe, !quit, !run, !set and !tables";
                return Err(format!("Unknown command !{command}. There are {known}").into());
            }
        }
        Ok(())
    }
}
