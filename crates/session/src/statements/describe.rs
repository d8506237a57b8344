//! The `DESCRIBE` family. Tools parse these layouts, so markers and padding are Hive's.

use std::collections::BTreeMap;

use llap_catalog::{Catalog, Constraint, ConstraintKind, Partition, TableDetails};
use llap_core::text::write_scalar;
use llap_core::{
    Code, ColumnDefinition, DataType, Error, Field, Result, StorageDescriptor, Table, TableKind, Value,
};
use llap_parser::ast::{Describe, DescribeStyle};

use super::definition::{column_index, type_name};
use super::partition_columns::table_of;
use super::partition_spec::Spec;
use super::show_create::{escape, join};
use crate::Statement;
use crate::context::Context;
use crate::statement::TextRow;

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];
const NO_COMMENT: &str = "from deserializer";

pub fn describe(context: &Context, describe: Describe) -> Result<Statement> {
    let (name, partition, column, style) = match describe {
        Describe::Database { name, is_extended } => return database(context, &name, is_extended),
        Describe::Function { name, is_extended } => {
            let lines = crate::code::describe(context, &name, is_extended)?;
            return Ok(lines.map_or_else(|| function(&name), |lines| Statement::lines("tab_name", lines)));
        }
        Describe::Table { name, partition, column, style } => (name, partition, column, style),
    };
    // SQLAlchemy looks in the error for the name as it wrote it.
    let table = context.described_table(&name).map_err(|error| match error.code() {
        Code::TableNotFound => Error::new(Code::TableNotFound, format!("Table not found {name}")),
        _ => error,
    })?;
    // The catalog has no details or statistics of a system table.
    let style = if crate::system::is_system(table.id) { DescribeStyle::Plain } else { style };
    let partition = Spec::find_if_given(context, &table, &partition)?;
    let table = partition.as_ref().map_or(table.clone(), |partition| table_of(&table, partition).into());
    if !column.is_empty() {
        return self::column(context, &table, &column, style);
    }
    let mut page = Page::default();
    page.columns(&table, style);
    if style != DescribeStyle::Plain {
        let details = context.details(&table)?;
        match style {
            DescribeStyle::Formatted => page.formatted(context, &table, &details, partition.as_ref())?,
            _ => page.extended(&table, &details, partition.as_ref()),
        }
    }
    Ok(Statement::listing(&COLUMNS, page.0))
}

fn database(context: &Context, name: &str, is_extended: bool) -> Result<Statement> {
    let database = context.database_named(name)?;
    let parameters =
        if database.properties.is_empty() { String::new() } else { java_map(&database.properties) };
    let mut cells = vec![
        ("db_name", name),
        ("comment", database.comment.as_deref().unwrap_or_default()),
        ("location", &database.location),
        ("managedlocation", ""),
        ("owner_name", &database.owner),
        ("owner_type", "USER"),
        ("connector_name", ""),
        ("remote_dbname", ""),
    ];
    cells.extend(is_extended.then_some(("parameters", parameters.as_str())));
    let (columns, row): (Vec<_>, TextRow) =
        cells.into_iter().map(|(name, value)| (name, value.to_owned())).unzip();
    Ok(Statement::listing(&columns, vec![row]))
}

fn function(name: &str) -> Statement {
    let description =
        llap_functions::describe(name).or_else(|| llap_aggregates::describe(name).map(String::from));
    Statement::lines(
        "tab_name",
        [description.unwrap_or_else(|| format!("Function '{name}' does not exist."))],
    )
}

fn column(context: &Context, table: &Table, path: &[String], style: DescribeStyle) -> Result<Statement> {
    let index = column_index(table, &path[0])?;
    let mut field = Field::new(&path[0], table.column(index).data_type.clone());
    for name in &path[1..] {
        let member = match (&field.data_type, name.as_str()) {
            (DataType::Array(part), "$elem$") | (DataType::Map(part, _), "$key$") => Some((**part).clone()),
            (DataType::Map(_, part), "$value$") => Some((**part).clone()),
            (DataType::Struct(fields), _) => fields
                .iter()
                .find(|field| field.name.eq_ignore_ascii_case(name))
                .map(|field| field.data_type.clone()),
            _ => None,
        };
        let missing = || Error::new(Code::ColumnNotFound, format!("{} has no field {name}", field.name));
        field = Field::new(name, member.ok_or_else(missing)?);
    }
    if style == DescribeStyle::Formatted && path.len() == 1 {
        return column_statistics(context, table, index);
    }
    let row = |field: &Field| vec![field.name.clone(), field.data_type.to_string(), NO_COMMENT.into()];
    let rows = match &field.data_type {
        DataType::Struct(fields) => fields.iter().map(row).collect(),
        _ => vec![row(&field)],
    };
    Ok(Statement::listing(&COLUMNS, rows))
}

fn column_statistics(context: &Context, table: &Table, index: usize) -> Result<Statement> {
    let column = table.column(index);
    let statistics = context.catalog().statistics(table.id)?;
    let statistics = statistics.and_then(|all| all.table.columns.get(index).cloned()).unwrap_or_default();
    let count = |count: Option<u64>| count.map(|count| count.to_string()).unwrap_or_default();
    let bound = |value: Option<Value>| {
        let mut text = Vec::new();
        if let Some(value) = value.filter(|_| !column.data_type.is_text()) {
            write_scalar(&mut text, &column.data_type, &value, &context.environment.zone);
        }
        String::from_utf8_lossy(&text).into_owned()
    };
    let known = [
        ("col_name", column.name.clone()),
        ("data_type", column.data_type.to_string()),
        ("min", bound(statistics.min)),
        ("max", bound(statistics.max)),
        ("num_nulls", count(statistics.nulls)),
        ("distinct_count", count(statistics.distinct)),
    ];
    let unknown = ["avg_col_len", "max_col_len", "num_trues", "num_falses", "bit_vector"];
    let rows = known.into_iter().chain(unknown.map(|name| (name, String::new())));
    let rows = rows.chain([("comment", NO_COMMENT.into())]).map(|(name, value)| vec![name.into(), value]);
    Ok(Statement::listing(&["column_property", "value"], rows.collect()))
}

#[derive(Default)]
struct Page(Vec<TextRow>);

impl Page {
    fn columns(&mut self, table: &Table, style: DescribeStyle) {
        let row = |column: &ColumnDefinition| {
            vec![
                column.name.clone(),
                column.data_type.to_string(),
                column.comment.clone().unwrap_or_default(),
            ]
        };
        self.0.extend(table.columns.iter().map(row));
        if !table.partition_columns.is_empty() {
            self.0.extend(
                table.partition_columns.iter().filter(|_| style != DescribeStyle::Formatted).map(row),
            );
            self.heading("# Partition Information");
            self.0.push(["# col_name", "data_type", "comment"].map(String::from).into());
            self.0.extend(table.partition_columns.iter().map(row));
        }
    }

    fn extended(&mut self, table: &Table, details: &TableDetails, partition: Option<&Partition>) {
        let schema = |columns: &[ColumnDefinition]| {
            java_list(columns.iter().map(|ColumnDefinition { name, data_type, comment }| {
                format!(
                    "FieldSchema(name:{name}, type:{data_type}, comment:{})",
                    comment.as_deref().unwrap_or("null")
                )
            }))
        };
        let storage = partition.map_or(&table.storage, |partition| &partition.storage);
        let descriptor = format!(
            "StorageDescriptor(cols:{}, location:{}, inputFormat:{}, outputFormat:{}, \
             serdeInfo:SerDeInfo(name:null, serializationLib:{}, parameters:{}))",
            schema(&table.columns),
            storage.location,
            storage.input_format,
            storage.output_format,
            storage.serde,
            java_map(&storage.serde_properties),
        );
        let names = format!("tableName:{}, dbName:{}", table.name.name, table.name.database);
        let (subject, fields) = match partition {
            Some(partition) => (
                "Partition",
                format!("values:{}, {names}, sd:{descriptor}", java_list(partition.values.clone())),
            ),
            None => {
                let view = if let TableKind::View { query, .. } = &table.kind { query } else { "null" };
                let view = table.materialized().map_or(view, |materialized| &materialized.query);
                let fields = format!(
                    "{names}, owner:{}, createTime:{}, sd:{descriptor}, partitionKeys:{}, parameters:{}, \
                     viewOriginalText:{view}, viewExpandedText:{view}, tableType:{}",
                    details.owner,
                    details.created_at,
                    schema(&table.partition_columns),
                    java_map(&table.properties),
                    type_name(table),
                );
                ("Table", fields)
            }
        };
        self.blank();
        let text = format!("{subject}({})", escape(&fields));
        self.0.push(vec![format!("Detailed {subject} Information"), text, String::new()]);
    }

    fn formatted(
        &mut self,
        context: &Context,
        table: &Table,
        details: &TableDetails,
        partition: Option<&Partition>,
    ) -> Result<()> {
        if let Some(partition) = partition {
            self.heading("# Detailed Partition Information");
            self.padded(["Partition Value:", &java_list(partition.values.clone())]);
            self.padded(["Database:", &table.name.database]);
            self.padded(["Table:", &table.name.name]);
            self.padded(["LastAccessTime:", "UNKNOWN"]);
            self.padded(["Location:", &partition.storage.location]);
        } else {
            self.table(context, table, details)?;
        }
        self.storage(partition.map_or(&table.storage, |partition| &partition.storage));
        if let TableKind::View { query, .. } = &table.kind {
            self.heading("# View Information");
            self.padded(["Original Query:", query]);
            self.padded(["Expanded Query:", query]);
        }
        if let Some(view) = table.materialized().filter(|_| partition.is_none()) {
            let (facts, sources) = super::materialized::description(context, &table.clone().into(), view)?;
            self.heading("# Materialized View Information");
            facts.into_iter().for_each(|fact| self.padded(fact));
            self.heading("# Materialized View Source table information");
            self.0.push(["Table name", "Snapshot"].map(String::from).into());
            self.0.extend(sources);
        }
        self.constraints(table, &details.constraints);
        Ok(())
    }

    fn table(&mut self, context: &Context, table: &Table, details: &TableDetails) -> Result<()> {
        let created = jiff::Timestamp::from_second(details.created_at).unwrap_or_default();
        let created = created.to_zoned(context.environment.zone.clone()).strftime("%a %b %d %H:%M:%S %Z %Y");
        self.heading("# Detailed Table Information");
        self.padded(["Database:", &table.name.database]);
        self.padded(["OwnerType:", "USER"]);
        self.padded(["Owner:", &details.owner]);
        self.padded(["CreateTime:", &created.to_string()]);
        self.padded(["LastAccessTime:", "UNKNOWN"]);
        self.padded(["Retention:", "0"]);
        if !table.storage.location.is_empty() {
            self.padded(["Location:", &table.storage.location]);
        }
        self.padded(["Table Type:", type_name(table)]);
        let mut parameters = table.properties.clone();
        if let Some(statistics) = context.catalog().statistics(table.id)? {
            parameters.insert("numRows".into(), statistics.table.rows.to_string());
        }
        if !table.partition_columns.is_empty() {
            parameters.insert("numPartitions".into(), context.partitions(table)?.len().to_string());
        }
        self.parameters("Table Parameters:", &parameters);
        Ok(())
    }

    fn storage(&mut self, storage: &StorageDescriptor) {
        let buckets = storage.buckets.as_ref();
        let order =
            |(name, descends): &(String, bool)| format!("Order(col:{name}, order:{})", u8::from(!descends));
        self.heading("# Storage Information");
        for (label, class) in [
            ("SerDe Library:", &storage.serde),
            ("InputFormat:", &storage.input_format),
            ("OutputFormat:", &storage.output_format),
        ] {
            self.padded([label, if class.is_empty() { "null" } else { class }]);
        }
        self.padded(["Compressed:", "No"]);
        self.padded(["Num Buckets:", &buckets.map_or(-1, |buckets| i64::from(buckets.count)).to_string()]);
        self.padded([
            "Bucket Columns:",
            &java_list(buckets.iter().flat_map(|buckets| buckets.columns.clone())),
        ]);
        self.padded([
            "Sort Columns:",
            &java_list(buckets.iter().flat_map(|buckets| &buckets.sorted_by).map(order)),
        ]);
        if let Some(skew) = &storage.skew {
            if skew.is_stored_as_directories {
                self.padded(["Stored As SubDirectories:", "Yes"]);
            }
            self.padded(["Skewed Columns:", &java_list(skew.columns.clone())]);
            self.padded(["Skewed Values:", &java_list(skew.values.iter().cloned().map(java_list))]);
        }
        self.parameters("Storage Desc Params:", &storage.serde_properties);
    }

    fn constraints(&mut self, table: &Table, constraints: &[Constraint]) {
        if !constraints.is_empty() {
            self.heading("# Constraints");
        }
        let mut constraints: Vec<_> = constraints.iter().collect();
        constraints.sort_by_key(|constraint| section(constraint));
        for group in constraints.chunk_by(|a, b| section(a) == section(b)) {
            self.heading(section(group[0]).1);
            self.padded(["Table:", &table.name.to_string()]);
            group.iter().for_each(|constraint| self.constraint(constraint));
        }
    }

    fn constraint(&mut self, constraint: &Constraint) {
        self.padded(["Constraint Name:", &constraint.name]);
        let whole_table = [String::new()];
        let columns = if constraint.columns.is_empty() { &whole_table[..] } else { &constraint.columns };
        for (index, column) in columns.iter().enumerate() {
            let (named, sequence) = (format!("Column Name:{column}"), format!("Key Sequence:{}", index + 1));
            match &constraint.kind {
                ConstraintKind::PrimaryKey | ConstraintKind::NotNull => self.padded(["Column Name:", column]),
                ConstraintKind::Unique => self.padded([&named, &sequence]),
                ConstraintKind::Default(value) => self.padded([&named, &format!("Default Value:{value}")]),
                ConstraintKind::Check(condition) => {
                    self.padded([&named, &format!("Check Value:{condition}")])
                }
                ConstraintKind::ForeignKey { parent, parent_columns } => {
                    self.padded([
                        &format!("Parent Column Name:{parent}.{}", parent_columns[index]),
                        &named,
                        &sequence,
                    ]);
                }
            }
        }
        if constraint.kind != ConstraintKind::PrimaryKey {
            self.blank();
        }
    }

    fn parameters(&mut self, title: &str, parameters: &BTreeMap<String, String>) {
        self.0.extend((!parameters.is_empty()).then(|| vec![title.to_owned()]));
        self.0
            .extend(parameters.iter().map(|(key, value)| vec![String::new(), pad(key), pad(&escape(value))]));
    }

    fn heading(&mut self, title: &str) {
        self.blank();
        self.0.push(vec![title.to_owned()]);
    }

    fn blank(&mut self) {
        self.0.push(vec![String::new()]);
    }

    fn padded<const N: usize>(&mut self, cells: [&str; N]) {
        self.0.push(cells.map(pad).into());
    }
}

/// Its place among the sections, and that section's title.
fn section(constraint: &Constraint) -> (u8, &'static str) {
    match constraint.kind {
        ConstraintKind::PrimaryKey => (0, "# Primary Key"),
        ConstraintKind::ForeignKey { .. } => (1, "# Foreign Keys"),
        ConstraintKind::Unique => (2, "# Unique Constraints"),
        ConstraintKind::NotNull => (3, "# Not Null Constraints"),
        ConstraintKind::Default(_) => (4, "# Default Constraints"),
        ConstraintKind::Check(_) => (5, "# Check Constraints"),
    }
}

fn pad(text: &str) -> String {
    format!("{text:20}")
}

fn java_list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", join(items.into_iter(), ", "))
}

fn java_map(map: &BTreeMap<String, String>) -> String {
    format!("{{{}}}", join(map.iter().map(|(key, value)| format!("{key}={value}")), ", "))
}
