//! The text of `SHOW CREATE TABLE` and `SHOW CREATE DATABASE`, down to Hive's trailing spaces.

use std::collections::BTreeMap;

use llap_catalog::{Constraint, ConstraintKind, Database, TableDetails};
use llap_core::{Buckets, ColumnDefinition, DataType, Skew, Table, TableKind, TableName};

use super::definition::{COMMENT, EXTERNAL};
use super::quoted;
use crate::temporary::is_temporary;

pub fn database(database: &Database) -> String {
    let mut text = format!("CREATE DATABASE {}\n", quoted(&database.name));
    if let Some(comment) = &database.comment {
        text += &format!("COMMENT\n  {}\n", string(comment));
    }
    text += &format!("LOCATION\n  {}\n", string(&database.location));
    text + &properties("WITH DBPROPERTIES (", &database.properties, "")
}

pub fn table(table: &Table, details: &TableDetails, is_qualified: bool) -> String {
    let name = if is_qualified { qualified(&table.name) } else { quoted(&table.name.name) };
    if let TableKind::View { query, .. } = &table.kind {
        let columns = identifiers(table.all_columns().map(|column| &column.name));
        let keys = identifiers(table.partition_columns.iter().map(|column| &column.name));
        let keys = if keys.is_empty() { keys } else { format!(" PARTITIONED ON ({keys})") };
        return format!("CREATE VIEW {name} ({columns}){keys} AS {query}");
    }
    let (storage, mut table_properties) = (&table.storage, table.properties.clone());
    let temporary = if is_temporary(table.id) { "TEMPORARY " } else { "" };
    let external = if table_properties.remove(EXTERNAL).is_some() { "EXTERNAL " } else { "" };
    let mut text = format!("CREATE {temporary}{external}TABLE {name}(\n{})\n", columns(&table.columns));
    if let Some(comment) = table_properties.remove(COMMENT) {
        text += &format!("COMMENT {}\n", string(&comment));
    }
    if !table.partition_columns.is_empty() {
        text += &format!("PARTITIONED BY ( \n{})\n", columns(&table.partition_columns));
    }
    text.extend(storage.buckets.as_ref().map(buckets));
    text.extend(storage.skew.as_ref().map(skew));
    if table.is_delta() {
        let implied = ["llap.delta.", "spark.sql.", "delta.constraints.", "delta.columnMapping.maxColumnId"];
        table_properties.retain(|key, _| !implied.iter().any(|prefix| key.starts_with(prefix)));
        text += &format!("STORED BY DELTA\nLOCATION\n  {}\n", string(&storage.location));
        text += &properties("TBLPROPERTIES (", &table_properties, "");
        text.extend(details.constraints.iter().map(|rule| constraint(table, rule)));
        return text;
    }
    text += &format!("ROW FORMAT SERDE \n  {} \n", string(&storage.serde));
    let mut serde_properties = storage.serde_properties.clone();
    serde_properties.retain(|key, value| key != "serialization.format" || value != "1");
    text += &properties("WITH SERDEPROPERTIES ( ", &serde_properties, " ");
    text += &format!("STORED AS INPUTFORMAT \n  {} \n", string(&storage.input_format));
    text += &format!("OUTPUTFORMAT \n  {}\n", string(&storage.output_format));
    text += &format!("LOCATION\n  {}\n", string(&storage.location));
    text += &properties("TBLPROPERTIES (", &table_properties, "");
    text.extend(details.constraints.iter().map(|rule| constraint(table, rule)));
    text
}

fn columns(columns: &[ColumnDefinition]) -> String {
    let column = |column: &ColumnDefinition| {
        let comment = column.comment.as_ref().map(|comment| format!(" COMMENT {}", string(comment)));
        format!("  {} {}{}", quoted(&column.name), data_type(&column.data_type), comment.unwrap_or_default())
    };
    join(columns.iter().map(column), ", \n")
}

/// Unlike `DataType`'s own text, it quotes the names of fields.
fn data_type(of: &DataType) -> String {
    match of {
        DataType::Array(item) => format!("array<{}>", data_type(item)),
        DataType::Map(key, value) => format!("map<{},{}>", data_type(key), data_type(value)),
        DataType::Union(alternatives) => {
            format!("uniontype<{}>", join(alternatives.iter().map(data_type), ","))
        }
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{}:{}", quoted(&field.name), data_type(&field.data_type)));
            format!("struct<{}>", join(fields, ", "))
        }
        other => other.to_string(),
    }
}

fn buckets(buckets: &Buckets) -> String {
    let mut text = format!("CLUSTERED BY (\n  {})\n", identifiers(&buckets.columns));
    if !buckets.sorted_by.is_empty() {
        let key = |(name, descends): &(String, bool)| {
            format!("{} {}", quoted(name), if *descends { "DESC" } else { "ASC" })
        };
        text += &format!("SORTED BY ( \n  {}) \n", join(buckets.sorted_by.iter().map(key), ", \n  "));
    }
    text + &format!("INTO {} BUCKETS\n", buckets.count)
}

fn skew(skew: &Skew) -> String {
    let columns = join(skew.columns.iter().map(|name| quoted(name)), ",");
    let tuple = |values: &Vec<String>| format!("({})", join(values.iter().map(|value| string(value)), ","));
    let directories = if skew.is_stored_as_directories { "  STORED AS DIRECTORIES\n" } else { "" };
    format!("SKEWED BY ({columns})\n  ON ({})\n{directories}", join(skew.values.iter().map(tuple), ","))
}

fn properties(opening: &str, properties: &BTreeMap<String, String>, ending: &str) -> String {
    if properties.is_empty() {
        return String::new();
    }
    let pairs = properties.iter().map(|(key, value)| format!("  {}={}", string(key), string(value)));
    format!("{opening}\n{}){ending}\n", join(pairs, ", \n"))
}

fn constraint(table: &Table, constraint: &Constraint) -> String {
    let (name, columns) = (quoted(&constraint.name), identifiers(&constraint.columns));
    let add = |rule: String| format!("ADD CONSTRAINT {name} {rule}");
    let change = |rule: String| {
        let column = table.all_columns().find(|column| constraint.columns.contains(&column.name));
        let data_type = column.map(|column| data_type(&column.data_type)).unwrap_or_default();
        format!("CHANGE COLUMN {columns} {columns} {data_type} CONSTRAINT {name} {rule}")
    };
    let action = match &constraint.kind {
        ConstraintKind::PrimaryKey => add(format!("PRIMARY KEY ({columns})")),
        ConstraintKind::Unique => add(format!("UNIQUE ({columns})")),
        ConstraintKind::ForeignKey { parent, parent_columns } => add(format!(
            "FOREIGN KEY ({columns}) REFERENCES {}({})",
            qualified(parent),
            identifiers(parent_columns)
        )),
        ConstraintKind::Check(condition) => add(format!("CHECK ({condition})")),
        ConstraintKind::NotNull => change("NOT NULL".into()),
        ConstraintKind::Default(value) => change(format!("DEFAULT {value}")),
    };
    let enable = if constraint.is_enabled { "ENABLE" } else { "DISABLE" };
    let rely = if constraint.is_relied_on { "RELY" } else { "NORELY" };
    format!("ALTER TABLE {} {action} {enable} NOVALIDATE {rely};\n", qualified(&table.name))
}

pub fn qualified(name: &TableName) -> String {
    format!("{}.{}", quoted(&name.database), quoted(&name.name))
}

fn identifiers<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    join(names.into_iter().map(|name| quoted(name)), ", ")
}

fn string(text: &str) -> String {
    // A `${` would be taken for a variable when the statement is replayed.
    format!("'{}'", escape(text).replace('\'', "\\'").replace("${", "$\\u007B"))
}

/// Spells out backslashes and control characters, as in a string literal.
pub fn escape(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' | '\t' | '\n' | '\r' => letter.escape_default().to_string(),
        _ if letter.is_control() => format!("\\u{:04X}", letter as u32),
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
