//! The `llap` command.

mod check;
mod daemon;
mod demo;
mod discovery;
mod flight;
mod help;
mod local;
mod logger;
mod member;
mod package;
mod passwd;
mod resident;
mod serve;
mod services;
mod setup_java;
mod shell;
mod short_lived;
mod status;
mod web;
mod yarn;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Beeline's exit codes, which scripts test for.
const BAD_ARGUMENTS: u8 = 1;
const FAILED: u8 = 2;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Apache Hive's SQL on a warm columnar cache. With no command, opens a prompt.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Generate and load TPC-DS, run a query three times, then open a prompt
    Demo(demo::Arguments),
    /// Run the daemon
    Serve(serve::Arguments),
    /// Run statements, with Beeline's flags, formats and exit codes
    Sql(Box<shell::Arguments>),
    /// List what llap cannot run of a Hive warehouse or a script, and compare answers with Hive's
    Check(check::Arguments),
    /// Write all that runs a cluster's daemons on YARN, Kubernetes or systemd, as hive --service llap does
    Package(Box<package::Arguments>),
    /// Report on a cluster's daemons, as llapstatus does
    Status(status::Arguments),
    /// Empty a running daemon's cache
    Cache(shell::CacheArguments),
    /// Manage the password file
    Passwd(passwd::Arguments),
    /// Prepare this machine to run Hive's UDF jars
    SetupJava(setup_java::Arguments),
    /// Print a hive-site.xml that explains every setting
    Settings,
    /// Print the script that lets a shell complete llap's commands and flags
    Completions { shell: clap_complete::Shell },
}

fn command() -> clap::Command {
    help::with_examples(Arguments::command())
}

fn main() -> ExitCode {
    llap_auth::tls::choose_provider();
    resident::keep_freed_memory();
    // Hive spells these flags with a single dash.
    let words = std::env::args_os().map(|word| match word.to_str() {
        Some(flag @ ("-purge" | "-auxhive" | "-hiveconf")) => format!("-{flag}").into(),
        _ => word,
    });
    let matches = command().try_get_matches_from(words);
    let arguments = match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            let is_status = std::env::args_os().nth(1).is_some_and(|word| word == "status");
            let code = if is_status { status::USAGE } else { BAD_ARGUMENTS };
            return ExitCode::from(if error.use_stderr() { code } else { 0 });
        }
    };
    logger::install();
    let succeeded = match arguments.command {
        Some(Command::Demo(arguments)) => demo::run(&arguments),
        Some(Command::Serve(arguments)) => serve::run(arguments).map(|()| true),
        Some(Command::Sql(arguments)) => shell::run(&arguments),
        Some(Command::Check(arguments)) => check::run(&arguments),
        Some(Command::Status(arguments)) => return status::run(&arguments),
        Some(Command::Cache(arguments)) => shell::purge_cache(&arguments),
        Some(Command::SetupJava(arguments)) => setup_java::run(arguments).map(|()| true),
        Some(Command::Passwd(arguments)) => passwd::run(arguments).map(|()| true),
        Some(Command::Package(arguments)) => package::run(&arguments).map(|()| true),
        Some(Command::Settings) => help::print_settings().map(|()| true),
        Some(Command::Completions { shell }) => help::print_completions(shell, command()).map(|()| true),
        None => shell::run(&shell::Arguments::parse_from(["sql"])),
    };
    let succeeded = succeeded.unwrap_or_else(|error| {
        eprintln!("Error: {error}");
        false
    });
    if succeeded { ExitCode::SUCCESS } else { ExitCode::from(FAILED) }
}

fn read_only_setting() -> (String, String) {
    ("llap.read.only".to_owned(), "true".to_owned())
}

/// Parses the value of `--hiveconf` or `--hivevar`.
fn parse_setting(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
