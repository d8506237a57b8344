//! Flight SQL's metadata commands. What a user may see is decided as for HiveServer2's calls.
//!
//! Databases are schemas, in one catalog whose name is empty.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{
    Command, CommandGetDbSchemas, CommandGetTables, Nullable, Searchable, SqlInfo,
    SqlSupportedCaseSensitivity, SqlSupportedTransaction, XdbcDataType,
};
use arrow_schema::{DataType as ArrowType, Field as ArrowField, Schema, SchemaRef};
use llap_core::array::from_values;
use llap_core::{DataType, Error, Field, Result, Table, Value};
use llap_server::metadata::{Lookup, Named, TABLE_TYPES, table_type, type_info};
use llap_session::{Engine, Session};

use crate::delivery;
use crate::status::unsupported;

/// `NO ACTION`, since no key is enforced.
const KEY_RULE: i64 = 3;

pub fn schema(command: &Command) -> Result<SchemaRef> {
    Ok(match command {
        Command::CommandGetCatalogs(request) => request.into_builder().schema(),
        Command::CommandGetDbSchemas(request) => request.clone().into_builder().schema(),
        Command::CommandGetTables(request) => request.clone().into_builder().schema(),
        Command::CommandGetTableTypes(request) => request.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => Arc::new(SqlInfoDataBuilder::schema().clone()),
        Command::CommandGetXdbcTypeInfo(_) => types(None)?.schema(),
        Command::CommandGetPrimaryKeys(_) => primary_key_schema(),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => foreign_key_schema(),
        other => return Err(unsupported(other)),
    })
}

pub fn answer(engine: &Engine, session: &Session, command: Command) -> Result<RecordBatch> {
    let name = command.type_url().rsplit(".Command").next().unwrap_or_default().to_owned();
    let schema = schema(&command)?;
    let batch = look_up(engine, session, command);
    session.audit(&name, &batch.as_ref().map(drop).map_err(Error::clone))?;
    Ok(batch?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

/// `None` if it names a catalog.
fn look_up(engine: &Engine, session: &Session, command: Command) -> Result<Option<RecordBatch>> {
    let lookup = Lookup { catalog: engine.catalog(), session };
    let is_ours = |catalog: &Option<String>| catalog.as_ref().is_none_or(String::is_empty);
    Ok(Some(match command {
        Command::CommandGetCatalogs(request) => {
            let mut catalogs = request.into_builder();
            catalogs.append("");
            catalogs.build().map_err(failed)?
        }
        Command::CommandGetDbSchemas(request) if is_ours(&request.catalog) => {
            let mut schemas = CommandGetDbSchemas::default().into_builder();
            lookup
                .databases(request.db_schema_filter_pattern.as_deref())?
                .iter()
                .for_each(|name| schemas.append("", name));
            schemas.build().map_err(failed)?
        }
        Command::CommandGetTables(request) if is_ours(&request.catalog) => tables(&lookup, &request)?,
        Command::CommandGetTableTypes(request) => {
            let types = StringArray::from_iter_values(TABLE_TYPES);
            RecordBatch::try_new(request.into_builder().schema(), vec![Arc::new(types)])?
        }
        Command::CommandGetSqlInfo(request) => {
            let is_read_only =
                session.setting("llap.read.only").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
            request
                .into_builder(&server_info(is_read_only).build().map_err(failed)?)
                .build()
                .map_err(failed)?
        }
        Command::CommandGetXdbcTypeInfo(request) => types(request.data_type)?,
        Command::CommandGetPrimaryKeys(request) if is_ours(&request.catalog) => {
            let rows = lookup.primary_keys(named(&request.db_schema, &request.table))?;
            keys(primary_key_schema(), &rows, &[0, 1, 2, 3, 5, 4])?
        }
        Command::CommandGetExportedKeys(request) if is_ours(&request.catalog) => {
            foreign_keys(&lookup, named(&request.db_schema, &request.table), Named::default())?
        }
        Command::CommandGetImportedKeys(request) if is_ours(&request.catalog) => {
            foreign_keys(&lookup, Named::default(), named(&request.db_schema, &request.table))?
        }
        Command::CommandGetCrossReference(request)
            if is_ours(&request.pk_catalog) && is_ours(&request.fk_catalog) =>
        {
            foreign_keys(
                &lookup,
                named(&request.pk_db_schema, &request.pk_table),
                named(&request.fk_db_schema, &request.fk_table),
            )?
        }
        _ => return Ok(None),
    }))
}

fn failed(cause: arrow_flight::error::FlightError) -> Error {
    Error::internal(format!("Internal error: {cause}"))
}

fn named<'a>(database: &'a Option<String>, table: &'a str) -> Named<'a> {
    Named { database: database.as_deref(), table: Some(table) }
}

fn tables(lookup: &Lookup, request: &CommandGetTables) -> Result<RecordBatch> {
    let patterns = Named {
        database: request.db_schema_filter_pattern.as_deref(),
        table: request.table_name_filter_pattern.as_deref(),
    };
    let mut builder =
        CommandGetTables { include_schema: request.include_schema, ..Default::default() }.into_builder();
    for table in lookup.tables(patterns)? {
        let kind = table_type(&table);
        if request.table_types.is_empty()
            || request.table_types.iter().any(|wanted| wanted.eq_ignore_ascii_case(kind))
        {
            let schema = match request.include_schema {
                true => table_schema(lookup.session, &lookup.session.with_logged_columns(table.clone())),
                false => Schema::empty(),
            };
            builder.append("", &table.name.database, &table.name.name, kind, &schema).map_err(failed)?;
        }
    }
    builder.build().map_err(failed)
}

/// With the metadata that drivers show as a column's type and comment.
fn table_schema(session: &Session, table: &Table) -> Schema {
    let columns: Vec<_> = table.all_columns().map(|it| Field::new(&it.name, it.data_type.clone())).collect();
    let schema = delivery::format(session, &columns).schema();
    let fields = schema.fields().iter().zip(table.all_columns()).map(|(field, column)| {
        let mut facts = vec![("TYPE_NAME", column.data_type.to_string().to_uppercase())];
        match column.data_type {
            DataType::Decimal(precision, scale) => {
                facts.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())])
            }
            DataType::Char(length) | DataType::Varchar(length) => {
                facts.push(("PRECISION", length.to_string()))
            }
            _ => {}
        }
        facts.extend(column.comment.clone().map(|comment| ("REMARKS", comment)));
        let metadata: HashMap<_, _> =
            facts.into_iter().map(|(name, value)| (format!("ARROW:FLIGHT:SQL:{name}"), value)).collect();
        ArrowField::clone(field).with_metadata(metadata)
    });
    Schema::new(fields.collect::<Vec<_>>())
}

fn server_info(is_read_only: bool) -> SqlInfoDataBuilder {
    let mut info = SqlInfoDataBuilder::new();
    info.append(SqlInfo::FlightSqlServerName, "llap");
    info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    info.append(SqlInfo::FlightSqlServerArrowVersion, "1.5");
    info.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    info.append(SqlInfo::SqlIdentifierQuoteChar, "`");
    info.append(SqlInfo::SqlSearchStringEscape, "\\");
    info.append(SqlInfo::SqlSchemaTerm, "database");
    for name in [SqlInfo::SqlIdentifierCase, SqlInfo::SqlQuotedIdentifierCase] {
        info.append(name, SqlSupportedCaseSensitivity::SqlCaseSensitivityLowercase as i32);
    }
    for (name, flag) in [
        (SqlInfo::FlightSqlServerReadOnly, is_read_only),
        (SqlInfo::FlightSqlServerSql, true),
        (SqlInfo::FlightSqlServerSubstrait, false),
        (SqlInfo::FlightSqlServerCancel, true),
        (SqlInfo::FlightSqlServerBulkIngestion, true),
        (SqlInfo::FlightSqlServerIngestTransactionsSupported, false),
        (SqlInfo::SqlDdlCatalog, false),
        (SqlInfo::SqlDdlSchema, true),
        (SqlInfo::SqlDdlTable, true),
        (SqlInfo::SqlTransactionsSupported, false),
        (SqlInfo::SqlSupportsColumnAliasing, true),
        (SqlInfo::SqlNullPlusNullIsNull, true),
    ] {
        info.append(name, flag);
    }
    info
}

/// From the rows of HiveServer2's `GetTypeInfo`.
fn types(wanted: Option<i32>) -> Result<RecordBatch> {
    let mut types = XdbcTypeInfoDataBuilder::new();
    for row in type_info() {
        let number = |column: usize| row[column].as_long().map(|number| number as i32);
        let data_type = match number(1) {
            Some(BOOLEAN) => XdbcDataType::XdbcBit,
            code => code.and_then(|code| code.try_into().ok()).unwrap_or(XdbcDataType::XdbcUnknownType),
        };
        types.append(XdbcTypeInfo {
            type_name: String::from_utf8_lossy(row[0].as_bytes().unwrap_or_default()).into_owned(),
            data_type,
            column_size: number(2),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: row[7] == Value::Bool(true),
            searchable: if number(8) == Some(0) { Searchable::None } else { Searchable::Full },
            unsigned_attribute: row[9].as_bool(),
            sql_data_type: data_type,
            num_prec_radix: number(17),
            ..XdbcTypeInfo::default()
        });
    }
    types.build().and_then(|types| types.record_batch(wanted)).map_err(failed)
}

/// Of `java.sql.Types`, which ODBC lacks.
const BOOLEAN: i32 = 16;

fn foreign_keys(lookup: &Lookup, parent: Named, child: Named) -> Result<RecordBatch> {
    let mut rows = lookup.foreign_keys(parent, child)?;
    rows.iter_mut().for_each(|row| row[9..=10].fill(Value::Long(KEY_RULE)));
    // By the other table, then by the key and the place in it.
    let other = if parent.table.is_some() { 5 } else { 1 };
    rows.sort_by_cached_key(|row| [other, other + 1, 11, 8].map(|column| row[column].clone()));
    keys(foreign_key_schema(), &rows, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 9, 10])
}

/// `places` says where each of the schema's columns is in HiveServer2's rows.
fn keys(schema: SchemaRef, rows: &[Vec<Value>], places: &[usize]) -> Result<RecordBatch> {
    let column = |(field, place): (&Arc<ArrowField>, &usize)| {
        let values = rows.iter().map(|row| &row[*place]);
        let data_type = match field.data_type() {
            ArrowType::UInt8 => {
                let rules = values.map(|rule| rule.as_long().map(|rule| rule as u8));
                return Ok(Arc::new(rules.collect::<arrow_array::UInt8Array>()) as _);
            }
            other => llap_arrow::hive_type(other)?,
        };
        llap_arrow::export(&from_values(&data_type, values), &data_type, Default::default())
    };
    let columns = schema.fields().iter().zip(places).map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

fn column_name(prefix: &str) -> [ArrowField; 4] {
    [("catalog", true), ("db_schema", true), ("table", false), ("column", false)].map(
        |(name, is_nullable)| ArrowField::new(format!("{prefix}{name}_name"), ArrowType::Utf8, is_nullable),
    )
}

fn key_sequence() -> ArrowField {
    ArrowField::new("key_sequence", ArrowType::Int32, false)
}

fn key_name(prefix: &str) -> ArrowField {
    ArrowField::new(format!("{prefix}key_name"), ArrowType::Utf8, true)
}

fn primary_key_schema() -> SchemaRef {
    Arc::new(Schema::new([&column_name("")[..], &[key_name(""), key_sequence()]].concat()))
}

fn foreign_key_schema() -> SchemaRef {
    let rules = ["update_rule", "delete_rule"].map(|name| ArrowField::new(name, ArrowType::UInt8, false));
    let key = [key_sequence(), key_name("fk_"), key_name("pk_")];
    Arc::new(Schema::new([&column_name("pk_")[..], &column_name("fk_"), &key, &rules].concat()))
}
