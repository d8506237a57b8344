//! The calls behind JDBC's `DatabaseMetaData`, with Hive 4.0.1's columns and values.

mod lookup;
mod pattern;
mod types;

use std::sync::Arc;

use llap_catalog::{Catalog, Constraint, ConstraintKind};
use llap_core::array::{AsLayout, Rows, from_values};
use llap_core::{Cancellation, DataType, Field, Result, Table, TableKind, TableName, Value};
use llap_session::Session;
use llap_thrift::Struct;

pub use self::lookup::{Lookup, Named};
use self::pattern::Pattern;
use self::types::JdbcType;
pub use self::types::type_info;
use crate::protocol::Failure;

type Row = Vec<Value>;

pub const TABLE_TYPES: [&str; 2] = ["TABLE", "VIEW"];
const NULL: Value = Value::Null;

/// A method that answers with a result set.
pub struct Call {
    pub method: &'static str,
    /// `TOperationType`.
    pub operation_type: i32,
    /// Names, each with `:type` unless it is a string.
    columns: &'static str,
    /// A row may stop early; the rest of it is NULL.
    rows: fn(&dyn Catalog, &Session, &Struct) -> Result<Vec<Row>>,
}

static CALLS: [Call; 9] = [
    Call {
        method: "GetTypeInfo",
        operation_type: 1,
        columns: "TYPE_NAME DATA_TYPE:int PRECISION:int LITERAL_PREFIX LITERAL_SUFFIX CREATE_PARAMS \
            NULLABLE:smallint CASE_SENSITIVE:boolean SEARCHABLE:smallint UNSIGNED_ATTRIBUTE:boolean \
            FIXED_PREC_SCALE:boolean AUTO_INCREMENT:boolean LOCAL_TYPE_NAME MINIMUM_SCALE:smallint \
            MAXIMUM_SCALE:smallint SQL_DATA_TYPE:int SQL_DATETIME_SUB:int NUM_PREC_RADIX:int",
        rows: |_, _, _| Ok(types::type_info()),
    },
    Call { method: "GetCatalogs", operation_type: 2, columns: "TABLE_CAT", rows: |_, _, _| Ok(Vec::new()) },
    Call { method: "GetSchemas", operation_type: 3, columns: "TABLE_SCHEM TABLE_CATALOG", rows: schemas },
    Call {
        method: "GetTables",
        operation_type: 4,
        columns: "TABLE_CAT TABLE_SCHEM TABLE_NAME TABLE_TYPE REMARKS TYPE_CAT TYPE_SCHEM TYPE_NAME \
            SELF_REFERENCING_COL_NAME REF_GENERATION",
        rows: tables,
    },
    Call {
        method: "GetTableTypes",
        operation_type: 5,
        columns: "TABLE_TYPE",
        rows: |_, _, _| Ok(TABLE_TYPES.map(|kind| vec![Value::text(kind)]).into()),
    },
    Call {
        method: "GetColumns",
        operation_type: 6,
        columns: "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME DATA_TYPE:int TYPE_NAME COLUMN_SIZE:int \
            BUFFER_LENGTH:tinyint DECIMAL_DIGITS:int NUM_PREC_RADIX:int NULLABLE:int REMARKS COLUMN_DEF \
            SQL_DATA_TYPE:int SQL_DATETIME_SUB:int CHAR_OCTET_LENGTH:int ORDINAL_POSITION:int IS_NULLABLE \
            SCOPE_CATALOG SCOPE_SCHEMA SCOPE_TABLE SOURCE_DATA_TYPE:smallint IS_AUTO_INCREMENT",
        rows: columns,
    },
    Call {
        method: "GetFunctions",
        operation_type: 7,
        columns: "FUNCTION_CAT FUNCTION_SCHEM FUNCTION_NAME REMARKS FUNCTION_TYPE:int SPECIFIC_NAME",
        rows: functions,
    },
    Call {
        method: "GetPrimaryKeys",
        operation_type: 7,
        columns: "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME KEY_SEQ:int PK_NAME",
        rows: primary_keys,
    },
    Call {
        method: "GetCrossReference",
        operation_type: 7,
        // KEQ_SEQ is Hive's spelling.
        columns: "PKTABLE_CAT PKTABLE_SCHEM PKTABLE_NAME PKCOLUMN_NAME FKTABLE_CAT FKTABLE_SCHEM FKTABLE_NAME \
            FKCOLUMN_NAME KEQ_SEQ:int UPDATE_RULE:int DELETE_RULE:int FK_NAME PK_NAME DEFERRABILITY:int",
        rows: foreign_keys,
    },
];

pub fn find(method: &str) -> Option<&'static Call> {
    CALLS.iter().find(|call| call.method == method)
}

impl Call {
    pub fn answer(
        &self,
        catalog: &dyn Catalog,
        session: &Session,
        request: &Struct,
    ) -> Result<(Vec<Field>, Rows)> {
        let rows = (self.rows)(catalog, session, request)?;
        let fields: Vec<_> = self.columns.split_whitespace().map(field).collect();
        let column = |(index, field): (usize, &Field)| {
            from_values(&field.data_type, rows.iter().map(|row| row.get(index).unwrap_or(&Value::Null)))
        };
        let columns = fields.iter().enumerate().map(column).collect();
        Ok((fields, Rows { columns, len: rows.len() }))
    }
}

fn field(declaration: &str) -> Field {
    match declaration.split_once(':') {
        None => Field::new(declaration, DataType::String),
        Some((name, "boolean")) => Field::new(name, DataType::Boolean),
        Some((name, "tinyint")) => Field::new(name, DataType::TinyInt),
        Some((name, "smallint")) => Field::new(name, DataType::SmallInt),
        Some((name, _)) => Field::new(name, DataType::Int),
    }
}

/// The response to `GetInfo`. The numbers are those of `TGetInfoType`.
pub fn info(request: &Struct) -> Result<Struct, Failure> {
    let text = |value: &str| Struct::new().with(1, value);
    let value = match request.integer(2).unwrap_or(-1) {
        13 => text("Hive"),
        17 => text("Apache Hive"),
        18 => text("4.0.1"),
        // The longest names of a column, a schema and a table.
        30 | 32 | 35 => Struct::new().with(6, 128i64),
        // Keywords beyond ODBC's own.
        10006 => text(""),
        other => return Err(Failure::of_request(format!("Unrecognized GetInfoType value: {other}"))),
    };
    Ok(Struct::new().with(2, value))
}

fn optional_text(text: Option<&String>) -> Value {
    text.map_or(NULL, |text| Value::text(text))
}

fn matching_databases(catalog: &dyn Catalog, pattern: Option<&str>) -> Result<Vec<String>> {
    let pattern = Pattern::new(pattern)?;
    Ok(catalog.database_names()?.into_iter().filter(|name| pattern.matches(name)).collect())
}

/// The tables that fields 3 and 4 of a request select.
fn matching_tables(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Arc<Table>>> {
    let pattern = Pattern::new(request.text(4))?;
    let mut tables = Vec::new();
    for database in matching_databases(catalog, request.text(3))? {
        tables
            .extend(catalog.tables(&database)?.into_iter().filter(|table| pattern.matches(&table.name.name)));
    }
    session.visible_tables(tables)
}

fn schemas(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let names = session.visible_databases(matching_databases(catalog, request.text(3))?)?;
    Ok(names.iter().map(|name| vec![Value::text(name), Value::text("")]).collect())
}

/// As JDBC names it.
pub fn table_type(table: &Table) -> &'static str {
    kinds_of(table).0
}

/// JDBC's name, and the metastore's.
fn kinds_of(table: &Table) -> (&'static str, &'static str) {
    match table.kind {
        TableKind::External => ("TABLE", "EXTERNAL_TABLE"),
        TableKind::Managed => ("TABLE", "MANAGED_TABLE"),
        TableKind::View { .. } => ("VIEW", "VIRTUAL_VIEW"),
        TableKind::MaterializedView(_) => ("MATERIALIZED_VIEW", "MATERIALIZED_VIEW"),
    }
}

fn tables(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let kinds: Vec<_> = request.list(5).iter().filter_map(llap_thrift::Value::as_text).collect();
    let describe = |table: &Arc<Table>| {
        let (kind, metastore_kind) = kinds_of(table);
        let is_wanted = |wanted: &&str| wanted.eq_ignore_ascii_case(kind) || *wanted == metastore_kind;
        let mut row = Vec::from(["", &table.name.database, &table.name.name, kind].map(Value::text));
        row.push(optional_text(table.properties.get("comment")));
        (kinds.is_empty() || kinds.iter().any(is_wanted)).then_some(row)
    };
    Ok(matching_tables(catalog, session, request)?.iter().filter_map(describe).collect())
}

fn columns(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let pattern = Pattern::new(request.text(5))?;
    let mut rows = Vec::new();
    for table in matching_tables(catalog, session, request)? {
        let table = session.with_logged_columns(table);
        let key = primary_key(catalog, &table).map(|key| key.columns).unwrap_or_default();
        for (column, position) in
            table.all_columns().zip(1..).filter(|(column, _)| pattern.matches(&column.name))
        {
            let jdbc = JdbcType::of(&column.data_type);
            let is_nullable = !key.contains(&column.name);
            let mut row = vec![NULL, Value::text(&table.name.database), Value::text(&table.name.name)];
            row.extend([
                Value::text(&column.name),
                jdbc.code,
                jdbc.name,
                jdbc.size,
                NULL,
                jdbc.digits,
                jdbc.radix,
            ]);
            row.extend([Value::Long(is_nullable.into()), optional_text(column.comment.as_ref())]);
            row.extend([NULL, NULL, NULL, NULL, Value::Long(position)]);
            row.push(Value::text(if is_nullable { "YES" } else { "NO" }));
            row.extend([NULL, NULL, NULL, NULL, Value::text("NO")]);
            rows.push(row);
        }
    }
    Ok(rows)
}

fn functions(_: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let pattern = Pattern::new(request.text(4))?;
    let mut rows = Vec::new();
    session.prepare("SHOW FUNCTIONS", &[])?.run(&Cancellation::default(), &|_| {}, &mut |names| {
        let names = names.columns[0].bytes().iter().flatten().map(String::from_utf8_lossy);
        rows.extend(names.filter(|name| pattern.matches(name)).map(|name| {
            // JDBC's functionNoTable and functionReturnsTable.
            let kind = if llap_aggregates::generate::is_table_function(&name) { 2 } else { 1 };
            vec![NULL, NULL, Value::text(&name), Value::text(""), Value::Long(kind), Value::text(&name)]
        }));
        Ok(())
    })?;
    Ok(rows)
}

/// None for a table that was dropped since it was listed.
fn constraints(catalog: &dyn Catalog, table: &Table) -> Vec<Constraint> {
    catalog.details(table.id).map(|details| details.constraints).unwrap_or_default()
}

fn primary_key(catalog: &dyn Catalog, table: &Table) -> Option<Constraint> {
    constraints(catalog, table).into_iter().find(|constraint| constraint.kind == ConstraintKind::PrimaryKey)
}

/// Keys are asked for by name, not by pattern. The schema is in `schema_field`, the table in the
/// next field, and an absent part selects all.
fn is_named(name: &TableName, request: &Struct, schema_field: i16) -> bool {
    let agrees = |id, part: &str| request.text(id).is_none_or(|wanted| wanted.eq_ignore_ascii_case(part));
    agrees(schema_field, &name.database) && agrees(schema_field + 1, &name.name)
}

fn named_tables(
    catalog: &dyn Catalog,
    session: &Session,
    request: &Struct,
    schema_field: i16,
) -> Result<Vec<Arc<Table>>> {
    let mut tables = matching_tables(catalog, session, &Struct::new())?;
    tables.retain(|table| is_named(&table.name, request, schema_field));
    Ok(tables)
}

fn column_name(table: &TableName, column: &str) -> Row {
    vec![NULL, Value::text(&table.database), Value::text(&table.name), Value::text(column)]
}

fn primary_keys(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for table in named_tables(catalog, session, request, 3)? {
        let Some(key) = primary_key(catalog, &table) else { continue };
        for (column, position) in key.columns.iter().zip(1..) {
            rows.push(
                [column_name(&table.name, column), vec![Value::Long(position), Value::text(&key.name)]]
                    .concat(),
            );
        }
    }
    Ok(rows)
}

fn foreign_keys(catalog: &dyn Catalog, session: &Session, request: &Struct) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for table in named_tables(catalog, session, request, 6)? {
        for key in constraints(catalog, &table) {
            let ConstraintKind::ForeignKey { parent, parent_columns } = &key.kind else { continue };
            if !is_named(parent, request, 3) {
                continue;
            }
            let parent_key = catalog.table(parent)?.and_then(|parent| primary_key(catalog, &parent));
            let parent_key = optional_text(parent_key.as_ref().map(|key| &key.name));
            for ((parent_column, column), position) in parent_columns.iter().zip(&key.columns).zip(1..) {
                let mut row = [column_name(parent, parent_column), column_name(&table.name, column)].concat();
                row.extend([position, 0, 0].map(Value::Long));
                row.extend([Value::text(&key.name), parent_key.clone(), Value::Long(0)]);
                rows.push(row);
            }
        }
    }
    Ok(rows)
}
