//! `ANALYZE TABLE`. Statistics describe a whole table, so any form but `NOSCAN` reads all of it.

use llap_catalog::Catalog;
use llap_core::Result;
use llap_parser::ast::{self, Analyze};
use llap_storage::StatisticsCollector;
use parking_lot::Mutex;

use super::definition::column_index;
use super::partition_spec::Spec;
use super::statistics;
use crate::context::Context;
use crate::query::bind_and_open;
use crate::{Outcome, Statement};

pub fn analyze(context: Context, analyze: &Analyze) -> Result<Statement> {
    let select = ast::Select {
        items: vec![ast::SelectItem::Star(None)],
        from: Some(ast::Relation::Table { name: analyze.table.clone(), alias: None }),
        ..ast::Select::default()
    };
    let select = ast::QueryBody::Select(Box::new(select)).into();
    let ((table, bound), sources) = bind_and_open(&context, |binder| {
        let table = context.base_table(&analyze.table)?;
        binder.add(table.clone());
        Ok((table, binder.bind_unguarded(&select)?))
    })?;
    Spec::new(&context, &table, &analyze.partition)?;
    analyze.columns.iter().flatten().try_for_each(|name| column_index(&table, name).map(drop))?;
    if analyze.no_scan {
        return Ok(Statement::command(|_| Ok(())));
    }
    Ok(Statement::new(None, move |client| {
        let mut query = bound.query;
        let mut output: Vec<_> = table.declared_order().into_iter().zip(query.output).collect();
        output.sort_by_key(|(index, _)| *index);
        query.output = output.into_iter().map(|(_, column)| column).take(table.columns.len()).collect();
        let query = sources.optimize(&context, query)?;
        let mut execution = sources.query_context(&context, client);
        let query = context.activity.follow(query, &mut execution);
        // Each thread borrows one.
        let collectors = Mutex::new(Vec::new());
        let profile = llap_exec::execute_unordered(&query, &execution, &|rows| {
            let collector = collectors.lock().pop();
            let mut collector = collector.unwrap_or_else(|| StatisticsCollector::new(&table.columns));
            collector.update(&rows);
            collectors.lock().push(collector);
            Ok(())
        })?;
        let mut total = StatisticsCollector::new(&table.columns);
        collectors.into_inner().iter().for_each(|collector| total.merge(collector));
        context.edit(|edit| {
            let now = context.catalog().table(&table.name)?;
            if now.is_some_and(|now| now.id == table.id && now.columns == table.columns) {
                let partitions = context.partitions(&table)?.into_iter().map(|it| it.values).collect();
                edit.changes.push(statistics::set(&table, &total, &partitions));
            }
            Ok(())
        })?;
        Ok(Outcome { scan: profile.scan_counters(), ..Outcome::default() })
    }))
}
