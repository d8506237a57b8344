//! `llap check`: what llap cannot run of a warehouse and of a script, and whether its answers are Hive's.
//!
//! It opens a read-only engine of its own, and sends the other server only queries and session settings.

mod compare;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, thread};

use llap_core::{Cancellation, Code};
use llap_session::{Effect, Engine, EngineOptions, Session};

use self::compare::Comparison;
use crate::daemon::Daemon;
use crate::{Result, parse_setting};

/// How much of a statement a finding quotes.
const QUOTED_CHARACTERS: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    /// A setting, such as hive.metastore.uris=thrift://HOST:9083
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    hiveconf: Vec<(String, String)>,
    /// A variable of the script
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting, requires = "file")]
    hivevar: Vec<(String, String)>,
    /// A database whose tables, views and functions to check [default: all, or with a script none]
    #[arg(long, value_name = "NAME")]
    database: Vec<String>,
    /// A script whose statements to check
    #[arg(short = 'f', value_name = "FILE")]
    file: Option<PathBuf>,
    /// Run the script's queries here and on this HiveServer2, given as jdbc:hive2://HOST:PORT
    #[arg(long, value_name = "URL", requires = "file")]
    compare: Option<String>,
}

#[derive(Default)]
struct Report {
    checked: usize,
    problems: usize,
}

/// Returns whether it found no problem.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let directory = tempfile::tempdir()?;
    let data_dir = directory.path().join("data");
    let settings = arguments.hiveconf.iter().cloned().chain([crate::read_only_setting()]).collect();
    let engine =
        Daemon::open_engine(EngineOptions { data_dir: data_dir.clone(), memory_bytes: None, settings })?;
    if !engine.catalog().is_shared() {
        return Err(
            "There is no warehouse to check: set HIVE_CONF_DIR, or pass --hiveconf hive.metastore.uris=URI"
                .into(),
        );
    }
    let check = || {
        let mut report = Report::default();
        let session = engine.session(&std::env::var("USER").unwrap_or_default());
        if arguments.file.is_none() || !arguments.database.is_empty() {
            check_warehouse(&engine, &session, &arguments.database, &mut report)?;
        }
        if let Some(path) = &arguments.file {
            let script = fs::read_to_string(path)
                .map_err(|cause| format!("Cannot read {}: {cause}", path.display()))?;
            for (name, value) in &arguments.hivevar {
                session.set(&format!("hivevar:{name}"), value)?;
            }
            let open =
                |url| Comparison::open(Daemon::start(engine.clone(), &data_dir, 0)?, url, &arguments.hivevar);
            let comparison = arguments.compare.as_deref().map(open).transpose()?;
            check_script(&session, &script, comparison, &mut report)?;
        }
        println!("Checked: {}. Problems: {}.", report.checked, report.problems);
        Ok(report.problems == 0)
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(llap_exec::STACK_BYTES).spawn_scoped(scope, check)?;
        thread.join().map_err(|payload| llap_core::Error::from_panic(&*payload))?
    })
}

fn check_warehouse(
    engine: &Arc<Engine>,
    session: &Session,
    named: &[String],
    report: &mut Report,
) -> Result<()> {
    let catalog = engine.catalog();
    let named: Vec<_> = named.iter().map(|name| name.to_lowercase()).collect();
    for name in &named {
        catalog.database(name)?.ok_or_else(|| format!("Database does not exist: {name}"))?;
    }
    let databases = if named.is_empty() { catalog.database_names()? } else { named };
    for database in &databases {
        for table in catalog.tables(database)? {
            let kind = if matches!(table.kind, llap_core::TableKind::View { .. }) { "view" } else { "table" };
            report.add(format_args!("{kind} {}", table.name), session.check_table(&table.name));
        }
    }
    for function in catalog.hive_functions()?.iter().filter(|it| databases.contains(&it.name.database)) {
        report.add(format_args!("function {}", function.name), session.check_function(&function.name));
    }
    Ok(())
}

fn check_script(
    session: &Session,
    script: &str,
    mut comparison: Option<Comparison>,
    report: &mut Report,
) -> Result<()> {
    // What the script would have made by now, had its changes been run.
    let mut unmade: Vec<String> = Vec::new();
    for (index, sql) in llap_parser::split_script(script).iter().enumerate() {
        let words = sql.split_whitespace().collect::<Vec<_>>().join(" ");
        let subject = format!(
            "statement {} ({})",
            index + 1,
            words.chars().take(QUOTED_CHARACTERS).collect::<String>()
        );
        let effect = session.effect_of(sql);
        let result = match &effect {
            Ok(Effect::Session) => (session.prepare(sql, &[])).and_then(|statement| {
                statement.run(&Cancellation::default(), &|_| {}, &mut |_| Ok(())).map(drop)
            }),
            Ok(_) => session.check_statement(sql),
            Err(error) => Err(error.clone()),
        };
        let missing = result
            .as_ref()
            .err()
            .filter(|it| matches!(it.code(), Code::TableNotFound | Code::DatabaseNotFound));
        let words = missing.into_iter().flat_map(|error| error.message().split([' ', '.', '\'']));
        let needed = words.into_iter().find(|word| unmade.iter().any(|name| name == word)).map(str::to_owned);
        match (needed, &mut comparison, &effect) {
            (Some(name), ..) => println!("skipped  {subject}: it needs {name}, which the script makes"),
            (_, Some(comparison), Ok(Effect::Query)) if result.is_ok() => {
                let outcome = comparison.query(sql)?;
                outcome.iter().for_each(|summary| println!("same     {subject}: {summary}"));
                report.add(subject, outcome.map(drop));
            }
            (_, Some(comparison), Ok(Effect::Session)) if result.is_ok() => {
                report.add(subject, comparison.set(sql)?)
            }
            _ => report.add(subject, result),
        }
        if let Ok(Effect::Change(Some(name))) = effect {
            unmade.push(name);
        }
    }
    Ok(())
}

impl Report {
    fn add(&mut self, subject: impl Display, outcome: Result<(), impl Display>) {
        self.checked += 1;
        if let Err(problem) = outcome {
            self.problems += 1;
            println!("PROBLEM  {subject}: {problem}");
        }
    }
}
