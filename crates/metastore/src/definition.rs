//! Tables, partitions and databases, between Thrift's form and ours.
//!
//! An object is changed by patching the metastore's own copy, so what we do not model survives.

use std::collections::BTreeMap;
use std::sync::Arc;

use llap_catalog::{Database, Partition, type_name};
use llap_core::{
    Buckets, ColumnDefinition, DataType, Error, Result, Skew, StorageDescriptor, Table, TableKind, TableName,
};
use llap_thrift::{Struct, Value, tag};

use crate::fields::{PRINCIPAL_USER, column, database, partition, serde, skew, storage, table};
use crate::{materialized, statistics};

pub const LAST_DDL_TIME: &str = "transient_lastDdlTime";

pub type Parameters = BTreeMap<String, String>;

/// Never fails, so that a table that we cannot read can still be listed: see [`crate::refusal`].
/// The id and the version are left at 0.
pub fn read_table(raw: &Struct) -> Table {
    let descriptor = raw.child(table::STORAGE);
    let columns = descriptor.map(|raw| read_columns(raw, storage::COLUMNS)).unwrap_or_default();
    let partition_columns = read_columns(raw, table::PARTITION_KEYS);
    let name = name_of(raw);
    let kind = match raw.text(table::KIND) {
        Some("VIRTUAL_VIEW") => TableKind::View {
            query: text(raw, table::EXPANDED_TEXT),
            database: name.database.clone(),
            query_columns: columns.iter().chain(&partition_columns).map(|it| it.name.clone()).collect(),
        },
        Some("MANAGED_TABLE") => TableKind::Managed,
        Some(materialized::KIND) => TableKind::MaterializedView(materialized::read(raw).into()),
        _ => TableKind::External,
    };
    let is_view = matches!(kind, TableKind::View { .. });
    let storage = descriptor.filter(|_| !is_view).map(read_storage).unwrap_or_default();
    let mut properties = parameters(raw, table::PARAMETERS);
    statistics::clear(&mut properties);
    properties.remove(materialized::OWN_BUILD);
    Table { id: 0, version: 0, name, kind, columns, partition_columns, storage, properties }
}

pub fn name_of(raw: &Struct) -> TableName {
    TableName { database: text(raw, table::DATABASE), name: text(raw, table::NAME) }
}

pub fn new_table(new: &Table, owner: &str) -> Struct {
    let mut raw = Struct::new().with(table::OWNER, owner).with(table::OWNER_KIND, PRINCIPAL_USER);
    patch_table(&mut raw, None, new);
    raw
}

/// Changes in `raw` what differs between `old` and `new`.
pub fn patch_table(raw: &mut Struct, old: Option<&Table>, new: &Table) {
    raw.set(table::NAME, new.name.name.as_str());
    raw.set(table::DATABASE, new.name.database.as_str());
    if old.is_none_or(|old| old.kind != new.kind) {
        let kind = match &new.kind {
            TableKind::External => "EXTERNAL_TABLE",
            TableKind::Managed => "MANAGED_TABLE",
            TableKind::MaterializedView(view) => {
                materialized::patch(raw, view);
                materialized::KIND
            }
            TableKind::View { query, .. } => {
                raw.set(table::ORIGINAL_TEXT, query.as_str());
                raw.set(table::EXPANDED_TEXT, query.as_str());
                "VIRTUAL_VIEW"
            }
        };
        raw.set(table::KIND, kind);
    }
    if old.is_none_or(|old| old.partition_columns != new.partition_columns) {
        raw.set(table::PARTITION_KEYS, write_columns(&new.partition_columns));
    }
    patch_parameters(raw, table::PARAMETERS, old.map(|old| &old.properties), &new.properties);
    let whole = |table: &Table| with_columns(&table.storage, table);
    patch_storage(raw, table::STORAGE, old.map(whole).as_ref(), &whole(new));
}

/// The descriptor as the metastore has it, where each one has columns.
pub fn with_columns(storage: &StorageDescriptor, table: &Table) -> StorageDescriptor {
    let own_columns = storage.own_columns.clone().or_else(|| Some(table.columns.as_slice().into()));
    StorageDescriptor { own_columns, ..storage.clone() }
}

/// `shared` is the last partition's own columns, which its neighbours mostly have too.
pub fn read_partition(
    raw: &Struct,
    table: &Table,
    shared: &mut Option<Arc<[ColumnDefinition]>>,
) -> Result<Partition> {
    let values = raw.texts(partition::VALUES);
    if values.len() != table.partition_columns.len() {
        return Err(Error::unsupported(format!(
            "The partition {values:?}, which does not fit {},",
            table.name
        )));
    }
    let Some(descriptor) =
        raw.child(partition::STORAGE).filter(|_| !matches!(table.kind, TableKind::View { .. }))
    else {
        return Ok(Partition { values, ..Partition::default() });
    };
    let mut storage = read_storage(descriptor);
    let columns = read_columns(descriptor, storage::COLUMNS);
    let is_same = |(own, its): (&ColumnDefinition, &ColumnDefinition)| {
        own.name == its.name && own.data_type == its.data_type
    };
    let is_inherited =
        columns.len() == table.columns.len() && columns.iter().zip(&table.columns).all(is_same);
    if !is_inherited && !columns.is_empty() {
        if let Some(column) = unknown_column(descriptor, storage::COLUMNS) {
            return Err(Error::unsupported(format!("A partition of {}, with {column},", table.name)));
        }
        if shared.as_deref() != Some(&columns) {
            *shared = Some(columns.into());
        }
        storage.own_columns.clone_from(shared);
    }
    Ok(Partition { values, storage })
}

/// `new` comes from [`with_columns`].
pub fn new_partition(table: &TableName, new: &Partition) -> Struct {
    let mut raw = Struct::new().with(partition::PARAMETERS, Value::text_map([]));
    place_partition(&mut raw, table, &new.values);
    // A view's partition has no files.
    if !new.storage.location.is_empty() {
        patch_storage(&mut raw, partition::STORAGE, None, &new.storage);
    }
    raw
}

pub fn place_partition(raw: &mut Struct, table: &TableName, values: &[String]) {
    raw.set(partition::VALUES, Value::texts(values));
    raw.set(partition::DATABASE, table.database.as_str());
    raw.set(partition::TABLE, table.name.as_str());
}

/// Patches the descriptor in `field` of a table or a partition.
pub fn patch_storage(
    holder: &mut Struct,
    field: i16,
    old: Option<&StorageDescriptor>,
    new: &StorageDescriptor,
) {
    let mut raw = holder.child(field).cloned().unwrap_or_default();
    let mut serde = raw.child(storage::SERDE).cloned().unwrap_or_default();
    let set_text = |raw: &mut Struct, field, of: fn(&StorageDescriptor) -> &String| {
        if !of(new).is_empty() && old.is_none_or(|old| of(old) != of(new)) {
            raw.set(field, of(new).as_str());
        }
    };
    if old.is_none() {
        // Hive loads these classes even for a view.
        raw.set(storage::INPUT_FORMAT, "org.apache.hadoop.mapred.TextInputFormat");
        raw.set(storage::OUTPUT_FORMAT, "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat");
        raw.set(storage::PARAMETERS, Value::text_map([]));
    }
    set_text(&mut raw, storage::LOCATION, |it| &it.location);
    set_text(&mut raw, storage::INPUT_FORMAT, |it| &it.input_format);
    set_text(&mut raw, storage::OUTPUT_FORMAT, |it| &it.output_format);
    set_text(&mut serde, serde::CLASS, |it| &it.serde);
    patch_parameters(
        &mut serde,
        serde::PARAMETERS,
        old.map(|old| &old.serde_properties),
        &new.serde_properties,
    );
    raw.set(storage::SERDE, serde);
    if old.is_none_or(|old| old.own_columns != new.own_columns) {
        raw.set(storage::COLUMNS, write_columns(new.own_columns.as_deref().unwrap_or_default()));
    }
    if old.is_none_or(|old| old.buckets != new.buckets) {
        let buckets = new.buckets.as_ref();
        let order = |(name, descends): &(String, bool)| {
            Struct::new().with(1, name.as_str()).with(2, i32::from(!descends))
        };
        raw.set(storage::BUCKET_COUNT, buckets.map_or(-1, |it| i32::try_from(it.count).unwrap_or(i32::MAX)));
        raw.set(storage::BUCKET_COLUMNS, Value::texts(buckets.iter().flat_map(|it| &it.columns)));
        raw.set(
            storage::SORT_COLUMNS,
            Value::structs(buckets.iter().flat_map(|it| &it.sorted_by).map(order)),
        );
    }
    if old.is_none_or(|old| old.skew != new.skew) {
        let skew = new.skew.as_ref();
        let values = skew.iter().flat_map(|it| &it.values).map(Value::texts).collect();
        let info = Struct::new()
            .with(skew::COLUMNS, Value::texts(skew.iter().flat_map(|it| &it.columns)))
            .with(skew::VALUES, Value::List(tag::LIST, values))
            .with(skew::LOCATIONS, Value::Map(tag::LIST, tag::BYTES, Vec::new()));
        raw.set(storage::SKEW, info);
        raw.set(storage::HAS_SKEW_DIRECTORIES, skew.is_some_and(|it| it.is_stored_as_directories));
    }
    holder.set(field, raw);
}

fn read_storage(raw: &Struct) -> StorageDescriptor {
    let serde = raw.child(storage::SERDE);
    let count = raw.integer(storage::BUCKET_COUNT).and_then(|count| u32::try_from(count).ok());
    let order = |order: &Struct| (text(order, 1).to_lowercase(), order.integer(2) == Some(0));
    let buckets = count.filter(|count| *count > 0).map(|count| Buckets {
        count,
        columns: raw.texts(storage::BUCKET_COLUMNS).iter().map(|name| name.to_lowercase()).collect(),
        sorted_by: raw.children(storage::SORT_COLUMNS).map(order).collect(),
    });
    let texts = |list: &Value| Struct::new().with(0, list.clone()).texts(0);
    let skew = raw.child(storage::SKEW).map(|info| Skew {
        columns: info.texts(skew::COLUMNS),
        values: info.list(skew::VALUES).iter().map(texts).collect(),
        is_stored_as_directories: raw.flag(storage::HAS_SKEW_DIRECTORIES),
    });
    StorageDescriptor {
        location: text(raw, storage::LOCATION),
        input_format: text(raw, storage::INPUT_FORMAT),
        output_format: text(raw, storage::OUTPUT_FORMAT),
        serde: serde.map(|serde| text(serde, serde::CLASS)).unwrap_or_default(),
        serde_properties: serde.map(|serde| parameters(serde, serde::PARAMETERS)).unwrap_or_default(),
        buckets: buckets.filter(|buckets| !buckets.columns.is_empty()),
        skew: skew.filter(|skew| !skew.columns.is_empty()),
        own_columns: None,
    }
}

fn read_columns(raw: &Struct, field: i16) -> Vec<ColumnDefinition> {
    let read = |raw: &Struct| ColumnDefinition {
        name: text(raw, column::NAME).to_lowercase(),
        data_type: read_type(raw).unwrap_or(DataType::Void),
        comment: raw.text(column::COMMENT).map(str::to_owned),
    };
    raw.children(field).map(read).collect()
}

/// Describes the first column whose type we do not know.
pub fn unknown_column(raw: &Struct, field: i16) -> Option<String> {
    let found = raw.children(field).find(|raw| read_type(raw).is_none())?;
    Some(format!("the column {} of type {}", text(found, column::NAME), text(found, column::TYPE)))
}

/// Other programs than Hive write types too, and less regularly.
fn read_type(raw: &Struct) -> Option<DataType> {
    match raw.text(column::TYPE)?.to_lowercase().replace(", ", ",").as_str() {
        "decimal" => Some(DataType::Decimal(10, 0)),
        name => type_name::parse(name),
    }
}

fn write_columns(columns: &[ColumnDefinition]) -> Value {
    Value::structs(columns.iter().map(|it| {
        Struct::new()
            .with(column::NAME, it.name.as_str())
            .with(column::TYPE, it.data_type.to_string().as_str())
            .with_optional(column::COMMENT, it.comment.as_deref())
    }))
}

pub fn read_database(raw: &Struct) -> Database {
    Database {
        name: text(raw, database::NAME),
        comment: raw.text(database::COMMENT).map(str::to_owned),
        location: text(raw, database::LOCATION),
        owner: text(raw, database::OWNER),
        properties: parameters(raw, database::PARAMETERS),
    }
}

pub fn patch_database(raw: &mut Struct, old: Option<&Database>, new: &Database) {
    raw.set(database::NAME, new.name.as_str());
    if let Some(comment) = &new.comment {
        raw.set(database::COMMENT, comment.as_str());
    }
    if old.is_none_or(|old| old.location != new.location) {
        raw.set(database::LOCATION, new.location.as_str());
    }
    if old.is_none_or(|old| old.owner != new.owner) {
        raw.set(database::OWNER, new.owner.as_str());
        raw.set(database::OWNER_KIND, PRINCIPAL_USER);
    }
    patch_parameters(raw, database::PARAMETERS, old.map(|old| &old.properties), &new.properties);
}

pub fn parameters(raw: &Struct, field: i16) -> Parameters {
    raw.text_map(field).into_iter().collect()
}

/// Returns whether `change` made a difference.
pub fn change_parameters(raw: &mut Struct, field: i16, change: impl FnOnce(&mut Parameters)) -> bool {
    let old = parameters(raw, field);
    let mut new = old.clone();
    change(&mut new);
    raw.set(field, Value::text_map(new.iter().map(|(key, value)| (key.as_str(), value.as_str()))));
    new != old
}

fn patch_parameters(raw: &mut Struct, field: i16, old: Option<&Parameters>, new: &Parameters) {
    change_parameters(raw, field, |now| {
        now.retain(|key, _| new.contains_key(key) || !old.is_some_and(|old| old.contains_key(key)));
        let changed = new.iter().filter(|(key, value)| old.and_then(|old| old.get(*key)) != Some(value));
        now.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
    });
}

/// Empty if it is absent.
pub fn text(raw: &Struct, field: i16) -> String {
    String::from_utf8_lossy(raw.bytes(field).unwrap_or_default()).into_owned()
}
