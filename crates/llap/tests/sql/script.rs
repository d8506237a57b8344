//! Runs one script on an engine of its own, and reports every record that fails.

use std::path::Path;

use llap_core::{Cancellation, Error};
use llap_session::{Engine, EngineOptions, Session};
use sqllogictest::harness::Failed;
use sqllogictest::{
    Condition, DefaultColumnType, ExpectedError, QueryExpect, Record, SortMode, StatementExpect, parse_file,
};

use crate::answer::Answer;
use crate::cluster::Daemons;
use crate::{Configuration, ON_DAEMONS};

const MEMORY_BYTES: usize = 2 << 30;

pub fn run(path: &Path, configuration: &Configuration) -> Result<(), Failed> {
    let (data_dir, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let settings = configuration.settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let options =
        EngineOptions { data_dir: data_dir.path().into(), memory_bytes: Some(MEMORY_BYTES), settings };
    let engine = Engine::open(options)?;
    let _daemons = (configuration.name == ON_DAEMONS).then(|| Daemons::start(&engine)).transpose()?;
    let session = engine.session("hive");
    let database = format!("slt_{}", path.file_stem().unwrap_or_default().display());
    execute(&session, &format!("CREATE DATABASE {database}"))?;
    session.use_database(&database)?;
    session.set("hive.local.time.zone", "UTC")?;

    let scratch = scratch.path().to_string_lossy();
    let ask = |sql: &str| execute(&session, &sql.replace("${db}", &database).replace("${dir}", &scratch));
    let is_skipped = |conditions: &[Condition]| {
        conditions.iter().any(|condition| match condition {
            Condition::OnlyIf { label } => label != configuration.name,
            Condition::SkipIf { label } => label == configuration.name,
        })
    };
    let mut failures = Vec::new();
    for record in parse_file::<DefaultColumnType>(path)? {
        let (place, sql, outcome) = match &record {
            Record::Statement { conditions, .. } | Record::Query { conditions, .. }
                if is_skipped(conditions) =>
            {
                continue;
            }
            Record::Statement { loc, sql, expected, .. } => (loc, sql, check_statement(ask(sql), expected)),
            Record::Query { loc, sql, expected, .. } => {
                (loc, sql, (0..configuration.runs).try_for_each(|_| check_query(ask(sql), expected)))
            }
            Record::Comment(_) | Record::Newline | Record::Condition(_) => continue,
            other => return Err(format!("this runner does not know the record {other:?}").into()),
        };
        if let Err(problem) = outcome {
            failures.push(format!(
                "{}:{}\n{sql}\n{problem}",
                path.file_name().unwrap_or_default().display(),
                place.line()
            ));
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n\n").into()) }
}

fn execute(session: &Session, sql: &str) -> Result<Answer, Error> {
    let statement = session.prepare(sql, &[])?;
    let mut answer = Answer::new(statement.columns().unwrap_or_default());
    let zone = session.zone();
    let outcome = statement.run(&Cancellation::default(), &|_| {}, &mut |rows| {
        answer.add(&rows, &zone);
        Ok(())
    })?;
    answer.modified_rows = outcome.modified_rows;
    Ok(answer)
}

fn check_statement(result: Result<Answer, Error>, expected: &StatementExpect) -> Result<(), String> {
    match expected {
        StatementExpect::Error(expected) => check_error(result, expected),
        StatementExpect::Ok => result.map(drop).map_err(describe),
        StatementExpect::Count(count) => match result.map_err(describe)?.modified_rows {
            Some(rows) if rows == *count => Ok(()),
            rows => Err(format!("expected {count} modified rows, got {rows:?}")),
        },
    }
}

fn check_query(
    result: Result<Answer, Error>,
    expected: &QueryExpect<DefaultColumnType>,
) -> Result<(), String> {
    match expected {
        QueryExpect::Error(expected) => check_error(result, expected),
        QueryExpect::Results { types, sort_mode, label, results, .. } => {
            let answer = result.map_err(describe)?;
            let rows = match results.split_first().filter(|_| label.as_deref() == Some("header")) {
                Some((header, rows)) => answer.check_header(header).map(|()| rows)?,
                None => answer.check_width(types.len()).map(|()| &results[..])?,
            };
            answer.check_rows(rows, *sort_mode == Some(SortMode::RowSort))
        }
    }
}

fn check_error(result: Result<Answer, Error>, expected: &ExpectedError) -> Result<(), String> {
    let Err(error) = result else { return Err(format!("expected the error {expected}, but it succeeded")) };
    let (state, text) = (error.code().hive().1, describe(error));
    match expected {
        ExpectedError::Empty => Err(format!("the script must give the code or the message of {text}")),
        _ if expected.is_match(&text, Some(state)) => Ok(()),
        _ => Err(format!("expected the error {expected}, got {text}")),
    }
}

fn describe(error: Error) -> String {
    format!("Error {}: {error}", error.code().hive().0)
}
