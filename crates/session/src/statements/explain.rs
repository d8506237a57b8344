//! `EXPLAIN`. No form of it writes: of an insert, `ANALYZE` runs only the query.

use std::time::{Duration, Instant};

use llap_core::{Error, Result};
use llap_exec::Profile;
use llap_parser::ast::{ExplainKind, Statement as Ast};
use llap_plan::Query;
use llap_vector::ScanCounters;

use super::dependencies::Dependencies;
use super::write::{Destination, Write};
use super::{create_table, insert};
use crate::context::Context;
use crate::query::{Binder, bind_and_open};
use crate::statement::{add_counters, text_columns};
use crate::{Outcome, Statement};

const COLUMN: &str = "Explain";

pub fn explain(context: Context, statement: &Ast, kind: ExplainKind, is_json: bool) -> Result<Statement> {
    match kind {
        ExplainKind::Plan | ExplainKind::Analyze => {
            plan(context, statement, kind == ExplainKind::Analyze, is_json)
        }
        ExplainKind::Dependency | ExplainKind::Authorization => {
            let ((queries, inputs), sources) = bind_and_open(&context, |binder| {
                let (queries, _) = bind_with_note(binder, statement)?;
                Ok((
                    queries
                        .ok_or_else(|| Error::unsupported("This EXPLAIN of a statement without a query"))?,
                    binder.inputs(),
                ))
            })?;
            let outputs: Vec<_> =
                queries.iter().flat_map(|(to, _)| to.as_ref().map(Destination::entity)).collect();
            let queries = queries.into_iter().map(|(_, query)| sources.optimize(&context, query));
            let dependencies = Dependencies::new(&context, inputs, &queries.collect::<Result<Vec<_>>>()?)?;
            if kind == ExplainKind::Dependency {
                return Ok(Statement::lines(COLUMN, [dependencies.to_json()]));
            }
            let operation =
                if matches!(statement, Ast::CreateTable(_)) { "CREATETABLE_AS_SELECT" } else { "QUERY" };
            let lines = dependencies.authorization(&outputs, context.session.user(), operation, is_json);
            Ok(Statement::lines(COLUMN, lines))
        }
    }
}

fn plan(context: Context, statement: &Ast, is_analyze: bool, is_json: bool) -> Result<Statement> {
    let ((queries, notes), sources) = bind_and_open(&context, |binder| {
        let (queries, note) = bind_with_note(binder, statement)?;
        Ok((queries, (note, binder.view_reasons.take())))
    })?;
    let mut planning = context.began.elapsed();
    Ok(Statement::new(Some(text_columns(&[COLUMN])), move |client| {
        let (mut lines, mut scan, mut execution) = (Vec::new(), ScanCounters::default(), Duration::ZERO);
        lines.extend(queries.is_none().then(|| "The statement runs no query".to_owned()));
        for (destination, query) in queries.into_iter().flatten() {
            let began = Instant::now();
            let query = sources.optimize(&context, query)?;
            planning += began.elapsed();

            let began = Instant::now();
            let mut place = sources.query_context(&context, client);
            let staged =
                sources.stage_for(&context, &query, &place, destination.as_ref().filter(|_| !is_analyze))?;
            let query = match &staged {
                Some(staged) if is_analyze => staged.run(&context, &mut place)?.unwrap_or(query),
                Some(staged) => staged.job.rest().clone(),
                None => query,
            };
            let query = if is_analyze { context.activity.follow(query, &mut place) } else { query.into() };
            let run = || llap_exec::execute(&query, &place, &mut |_| Ok(()));
            let profile: Option<Profile> = is_analyze.then(run).transpose()?;
            execution += began.elapsed();
            profile.iter().for_each(|profile| add_counters(&mut scan, profile.scan_counters()));
            lines.extend(destination.as_ref().map(Destination::title));
            lines.extend(llap_optimizer::explain(&query, &|plan| profile.as_ref()?.describe(plan)));
            let short_lived = staged.iter().filter(|staged| staged.is_short_lived);
            lines.extend(short_lived.map(|_| "The stages run on short-lived executors".to_owned()));
            for (title, query) in staged.iter().flat_map(|staged| staged.job.described()) {
                lines.push(title);
                lines
                    .extend(llap_optimizer::explain(query, &|_| None).iter().map(|line| format!("  {line}")));
            }
        }
        lines.extend(notes.0.into_iter().chain(crate::views::explain(&context, notes.1)?));
        if is_analyze {
            let ScanCounters { cache_hits, cache_misses, bytes_read, parts_skipped } = scan;
            let milliseconds = |time: Duration| format!("{:.2} ms", time.as_secs_f64() * 1e3);
            lines.push(format!("Planning: {}", milliseconds(planning)));
            lines.push(format!("Execution: {}", milliseconds(execution)));
            lines.push(format!("Cache: {cache_hits} hits, {cache_misses} misses"));
            lines.push(format!("Files: {bytes_read} bytes read, {parts_skipped} row groups skipped"));
        }
        if is_json {
            lines = vec![serde_json::json!({ "plan": lines }).to_string()];
        }
        client.list(1, &lines.into_iter().map(|line| vec![line]).collect::<Vec<_>>())?;
        Ok(Outcome { scan, ..Outcome::default() })
    }))
}

/// A query, with where its rows go if not to the client.
type Part = (Option<Destination>, Query);

/// A rebuild also says of which kind it is.
fn bind_with_note(binder: &Binder, statement: &Ast) -> Result<(Option<Vec<Part>>, Option<String>)> {
    let Ast::Materialized(statement) = statement else { return Ok((bind(binder, statement)?, None)) };
    let Some((write, note)) = super::materialized::bind(binder, statement)? else { return Ok((None, None)) };
    Ok((Some(write.map(|it| (Some(it.destination), it.query)).into_iter().collect()), note))
}

/// `None` for a kind of statement that has no query.
fn bind(binder: &Binder, statement: &Ast) -> Result<Option<Vec<Part>>> {
    let writes = match statement {
        Ast::Query(query) => return Ok(Some(vec![(None, binder.bind_with_views(query)?.query)])),
        Ast::Insert(inserts) => insert::bind(binder, inserts)?,
        Ast::Modify(statement) => super::modify::bind(binder, statement)?,
        Ast::CreateTable(create) if create.query.is_some() => create_table::bind(binder, create)?,
        _ => return Ok(None),
    };
    Ok(Some(writes.into_iter().map(|Write { query, destination }| (Some(destination), query)).collect()))
}
