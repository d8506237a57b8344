//! The tables that look like a directory of files and are not, which a scan would misread.

use llap_core::{Error, Table, TableKind};
use llap_thrift::Struct;

use crate::definition::unknown_column;
use crate::fields::{storage, table};

/// `accessType`, which Hive 4 works out from our capabilities and the table's `OBJCAPABILITIES`.
const NO_ACCESS: i64 = 1;
const READ_ACCESS: i64 = 2;

pub fn to_read(raw: &Struct, table: &Table) -> Option<Error> {
    // Its log has its columns, and says what can be read.
    if table.is_delta() {
        return None;
    }
    let columns = raw.child(table::STORAGE).and_then(|raw| unknown_column(raw, storage::COLUMNS));
    let column = columns.or_else(|| unknown_column(raw, table::PARTITION_KEYS));
    let reason = match raw.text(table::KIND).unwrap_or_default() {
        "MANAGED_TABLE" | "EXTERNAL_TABLE" | "VIRTUAL_VIEW" | "MATERIALIZED_VIEW" => foreign_kind(table),
        kind => Some(format!("a {}", kind.to_lowercase().replace('_', " "))),
    };
    let reason = reason
        .or_else(|| column.map(|column| format!("which has {column}")))
        .or_else(|| table.columns.is_empty().then(|| "whose columns only its SerDe knows".into()))
        .or_else(|| (raw.integer(table::ACCESS) == Some(NO_ACCESS)).then(|| CAPABILITIES.into()))?;
    Some(Error::unsupported(format!("{}, {reason},", table.name)))
}

const CAPABILITIES: &str = "whose OBJCAPABILITIES we lack";

/// For a table that can be read.
pub fn to_write(raw: &Struct, table: &Table) -> Option<Error> {
    let reason = if table.properties.contains_key("spark.sql.sources.schema.numBuckets") {
        "which Spark has bucketed"
    } else if raw.integer(table::ACCESS) == Some(READ_ACCESS) && table.materialized().is_none() {
        CAPABILITIES
    } else {
        return None;
    };
    Some(Error::unsupported(format!("Writing to {}, {reason},", table.name)))
}

fn foreign_kind(table: &Table) -> Option<String> {
    let property = |key: &str| table.properties.get(key).map(|value| value.to_lowercase());
    if matches!(table.kind, TableKind::View { .. }) {
        return property("presto_view").map(|_| "a Trino view".into());
    }
    let provider = property("spark.sql.sources.provider").filter(|provider| provider != "hive");
    let handler = table.properties.get("storage_handler");
    let input_format = Some(table.storage.input_format.to_lowercase());
    let marks = [property("table_type"), provider.clone(), property("storage_handler"), input_format];
    let layouts = [
        ("iceberg", "an Iceberg"),
        ("hudi", "a Hudi"),
        ("hoodie", "a Hudi"),
        ("delta", "a Delta Lake"),
        ("paimon", "a Paimon"),
    ];
    if let Some((_, name)) =
        layouts.iter().find(|(word, _)| marks.iter().flatten().any(|it| it.contains(word)))
    {
        return Some(format!("{name} table"));
    }
    if let Some(handler) = handler {
        return Some(format!("a table of the storage handler {handler}"));
    }
    // Spark gives a table a real SerDe only if Hive can read it, and may keep its partitions to itself.
    let provider = provider?;
    let has_own_partitions = table.properties.contains_key("spark.sql.sources.schema.numPartCols")
        && property("spark.sql.partitionProvider").as_deref() != Some("catalog");
    let is_compatible = matches!(provider.as_str(), "parquet" | "orc" | "avro")
        && table.storage.serde.to_lowercase().contains(&provider)
        && !table.storage.location.ends_with("__PLACEHOLDER__")
        && !has_own_partitions;
    (!is_compatible).then(|| format!("a table of Spark's data source {provider}"))
}
