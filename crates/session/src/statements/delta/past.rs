//! `AS OF`, `table_changes` and `DESCRIBE HISTORY`.

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::{DataType, Error, Result, Table, Value};
use llap_delta::Commit;
use llap_parser::ast::{self, AsOf};
use llap_plan::Expr;
use llap_storage::delta::{Past, View};
use serde_json::Value as Json;

use crate::Statement;
use crate::context::Context;
use crate::statements::typed_listing;

const NANOS_PER_MILLI: i128 = 1_000_000;

/// What a query is to read of `table`, as another table.
pub fn resolve(context: &Context, table: &Table, past: &ast::Past) -> Result<Arc<Table>> {
    let view = super::view_of(context, table)?;
    let past = match past {
        ast::Past::Rows(as_of) => Past::Rows(version(context, &view, as_of)?),
        ast::Past::Changes { first, last } => {
            if let Some(column) = table.all_columns().find(|column| is_of_feed(&column.name)) {
                return Err(Error::semantic(format!("table_changes needs the column name {}", column.name)));
            }
            let first = match end(context, first)? {
                AsOf::Time(time) => view.shared.log.history()?.version_from(millis(context, &time)?)?,
                number => version(context, &view, &number)?,
            };
            let last = last.as_ref().map(|last| version(context, &view, &end(context, last)?)).transpose()?;
            let last = last.unwrap_or(view.state.version);
            // A consumer that has seen the latest version asks for the next.
            if first > last.saturating_add(1) {
                return Err(Error::semantic(format!(
                    "The changes cannot begin at {first} and end at {last}"
                )));
            }
            Past::Changes { first, last }
        }
    };
    let past = context.engine().storage.delta_past(&view, past)?;
    // Grants and policies go by name, and would guard other values than they do now.
    if let Some(user) = context.limited_user()
        && !has_same_names(&past, &view)
        && !user.sees_all_of(table)?
    {
        user.need_admin(&format!(
            "read a version of {} in which hidden columns may have other names",
            table.name
        ))?;
    }
    Ok(past.table.clone())
}

/// Whether no column has been renamed since `past`, and none has taken the name of one that was dropped.
fn has_same_names(past: &View, present: &View) -> bool {
    let columns = || present.state.columns.all().map(|it| (&it.definition.name, &it.stored.name));
    let stored_as: HashMap<_, _> = columns().collect();
    let named: HashMap<_, _> = columns().map(|(name, stored)| (stored, name)).collect();
    past.state.columns.all().map(|it| (&it.definition.name, &it.stored.name)).all(|(name, stored)| {
        stored_as.get(name).is_none_or(|it| *it == stored) && named.get(stored).is_none_or(|it| *it == name)
    })
}

pub fn is_of_feed(name: &str) -> bool {
    matches!(name, "_change_type" | "_commit_version" | "_commit_timestamp")
}

/// A number is a version, and anything else a time.
fn end(context: &Context, expr: &ast::Expr) -> Result<AsOf> {
    let is_number = llap_binder::bind_constant(expr, &context.environment)?.1.is_numeric();
    Ok(if is_number { AsOf::Version(expr.clone()) } else { AsOf::Time(expr.clone()) })
}

pub(super) fn version(context: &Context, view: &View, as_of: &AsOf) -> Result<u64> {
    match as_of {
        AsOf::Time(time) => view.shared.log.history()?.version_at(millis(context, time)?),
        AsOf::Version(number) => {
            let version = match llap_binder::bind_constant(number, &context.environment)? {
                (Value::Long(number), of) if of.is_integer() => u64::try_from(number).ok(),
                (Value::Bytes(text), _) => String::from_utf8_lossy(&text).parse().ok(),
                _ => None,
            };
            version.ok_or_else(|| Error::semantic("A table's version is a whole number, from 0"))
        }
    }
}

/// Without a zone, it is in the session's.
fn millis(context: &Context, time: &ast::Expr) -> Result<i64> {
    let environment = &context.environment;
    let (value, of) = llap_binder::bind_constant(time, environment)?;
    let invalid = || Error::semantic("The time is not a date or a timestamp");
    if of.is_numeric() {
        return Err(invalid());
    }
    let instant = llap_functions::cast(Expr::literal(value, of), &DataType::TimestampLocalTz, environment)?;
    let nanos = llap_functions::fold(instant, environment).as_literal().and_then(Value::as_wide);
    Ok(nanos.ok_or_else(invalid)?.div_euclid(NANOS_PER_MILLI) as i64)
}

/// The newest first, under the names that Spark gives the columns.
pub(super) fn history(view: &View, limit: Option<usize>) -> Result<Statement> {
    let texts = DataType::Map(DataType::String.into(), DataType::String.into());
    let columns = [
        ("version", DataType::BigInt),
        ("timestamp", DataType::TimestampLocalTz),
        ("userId", DataType::String),
        ("userName", DataType::String),
        ("operation", DataType::String),
        ("operationParameters", texts.clone()),
        ("readVersion", DataType::BigInt),
        ("isolationLevel", DataType::String),
        ("isBlindAppend", DataType::Boolean),
        ("operationMetrics", texts),
        ("userMetadata", DataType::String),
        ("engineInfo", DataType::String),
    ];
    let text = |json: &Json| Value::text(&json.as_str().map_or_else(|| json.to_string(), str::to_owned));
    let cell = |json: &Json, of: &DataType| match (json, of) {
        (Json::Null, _) => None,
        (_, DataType::String) => Some(text(json)),
        (_, DataType::BigInt) => json.as_i64().map(Value::Long),
        (_, DataType::Boolean) => json.as_bool().map(Value::Bool),
        _ => {
            let entries =
                json.as_object()?.iter().map(|(key, it)| Value::Nested(vec![Value::text(key), text(it)]));
            Some(Value::Nested(entries.collect()))
        }
    };
    let row = |Commit { version, millis, info }| {
        let own = [Value::Long(version as i64), Value::Wide(i128::from(millis) * NANOS_PER_MILLI)];
        let told = columns[own.len()..].iter().map(|(name, of)| info.get(*name).and_then(|it| cell(it, of)));
        own.into_iter().chain(told.map(|cell| cell.unwrap_or(Value::Null))).collect()
    };
    let commits = view.shared.log.history()?.last(limit.unwrap_or(usize::MAX))?;
    Ok(typed_listing(&columns, commits.into_iter().map(row).collect()))
}
