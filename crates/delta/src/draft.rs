//! A new or changed definition of a table, and the protocol that it needs.
//!
//! No change rewrites a file, so each is allowed only if the files that there are still read rightly.

use delta_kernel::table_properties::TableProperties;
use deltalake_core::kernel::{DataType as DeltaType, MetadataValue, StructField};
use llap_core::{Code, ColumnDefinition, DataType, Error, Result};
use llap_store::Location;
use serde_json::json;
use std::sync::Arc;

use crate::actions::{Actions, Metadata, Protocol};
use crate::features::{APPEND_ONLY, CHANGE_FEED, DELETION_VECTORS};
use crate::schema::{
    COMMENT, CONSTRAINT_PREFIX, FIELD_ID, MAPPING_MODE, Mapping, PHYSICAL_NAME, any_type, delta_field,
    delta_type, structure,
};
use crate::state::{Replay, State};

const MAX_ID: &str = "delta.columnMapping.maxColumnId";
/// The properties beginning with `delta.` that may be set. The others turn on features that we lack.
const SETTABLE: [&str; 11] = [
    APPEND_ONLY,
    CHANGE_FEED,
    DELETION_VECTORS,
    MAPPING_MODE,
    "delta.autoOptimize.autoCompact",
    "delta.autoOptimize.optimizeWrite",
    "delta.checkpointInterval",
    "delta.dataSkippingNumIndexedCols",
    "delta.deletedFileRetentionDuration",
    "delta.isolationLevel",
    "delta.logRetentionDuration",
];
/// The change data feed has columns of these names.
const OF_FEED: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

pub struct Draft {
    protocol: Protocol,
    metadata: Metadata,
    fields: Vec<StructField>,
    /// None for a new table.
    old_mapping: Option<Mapping>,
}

impl Draft {
    /// `partition_columns` name some of the columns that are then added.
    pub fn new(partition_columns: Vec<String>) -> Self {
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            format: json!({"provider": "parquet", "options": {}}),
            partition_columns,
            created_time: Some(crate::now_millis()),
            ..Metadata::default()
        };
        let protocol = Protocol { min_reader_version: 1, min_writer_version: 2, ..Protocol::default() };
        Self { protocol, metadata, fields: Vec::new(), old_mapping: None }
    }

    pub fn of(state: &State) -> Self {
        let columns: Vec<_> = state.columns.all().collect();
        Self {
            protocol: state.protocol.clone(),
            metadata: Metadata::clone(&state.metadata),
            fields: state.columns.order.iter().map(|index| columns[*index].field.clone()).collect(),
            old_mapping: Some(state.columns.mapping),
        }
    }

    /// The definition of `past` again. Ids are never given twice, and a table's clock stays as it is.
    pub(crate) fn restoring(past: &State, now: &State) -> Self {
        let mut draft = Self { protocol: now.protocol.clone(), ..Self::of(past) };
        let stays = |key: &String| key == MAX_ID || key.to_lowercase().contains("incommittimestamp");
        draft.metadata.configuration.retain(|key, _| !stays(key));
        draft
            .metadata
            .configuration
            .extend(now.metadata.configuration.clone().into_iter().filter(|it| stays(&it.0)));
        draft
    }

    pub fn add_column(&mut self, column: &ColumnDefinition) -> Result<()> {
        if self.place_of(&column.name).is_ok() {
            return Err(Error::new(Code::Numbered(10036), format!("Duplicate column name: {}", column.name)));
        }
        self.fields.push(delta_field(column)?);
        Ok(())
    }

    pub fn drop_column(&mut self, name: &str) -> Result<()> {
        self.check_is_mapped("Dropping")?;
        if self.metadata.partition_columns.iter().any(|key| key.eq_ignore_ascii_case(name)) {
            return Err(Error::semantic(format!("The partition column {name} cannot be dropped")));
        }
        self.fields.remove(self.place_of(name)?);
        Ok(())
    }

    /// A struct may gain members, and a type may change in no other way.
    pub fn change_column(&mut self, old: &ColumnDefinition, new: &ColumnDefinition) -> Result<()> {
        let place = self.place_of(&old.name)?;
        if new.name != old.name {
            self.check_is_mapped("Renaming")?;
            let keys = self.metadata.partition_columns.iter_mut();
            keys.filter(|key| key.eq_ignore_ascii_case(&old.name)).for_each(|key| key.clone_from(&new.name));
            self.fields[place].name.clone_from(&new.name);
        }
        let field = &mut self.fields[place];
        if new.data_type != old.data_type {
            let grown = grow(&field.data_type, &new.data_type).filter(|_| !new.data_type.is_text());
            field.data_type = grown.ok_or_else(|| {
                let (name, from, to) = (&old.name, &old.data_type, &new.data_type);
                Error::unsupported(format!("Changing the Delta column {name} from {from} to {to}"))
            })?;
        }
        field.metadata.extend(new.comment.clone().map(|it| (COMMENT.to_owned(), MetadataValue::String(it))));
        Ok(())
    }

    /// To the front, if it is after none.
    pub fn move_column(&mut self, name: &str, after: Option<&str>) -> Result<()> {
        let field = self.fields.remove(self.place_of(name)?);
        let place = after.map_or(Ok(0), |after| self.place_of(after).map(|place| place + 1))?;
        self.fields.insert(place, field);
        Ok(())
    }

    pub fn set_nullable(&mut self, name: &str, is_nullable: bool) -> Result<()> {
        let place = self.place_of(name)?;
        self.fields[place].nullable = is_nullable;
        Ok(())
    }

    pub fn add_check(&mut self, name: &str, condition: &str) -> Result<()> {
        match self.metadata.configuration.insert(format!("{CONSTRAINT_PREFIX}{name}"), condition.to_owned()) {
            Some(_) => Err(Error::semantic(format!("There is already a constraint named {name}"))),
            None => Ok(()),
        }
    }

    /// False if there is none of that name.
    pub fn drop_check(&mut self, name: &str) -> bool {
        self.metadata.configuration.remove(&format!("{CONSTRAINT_PREFIX}{name}")).is_some()
    }

    /// With no value, removes it. Returns whether it had one.
    pub fn set_property(&mut self, key: &str, value: Option<&str>) -> Result<bool> {
        if key == COMMENT {
            return Ok(std::mem::replace(&mut self.metadata.description, value.map(Into::into)).is_some());
        }
        let is_delta = key.to_lowercase().starts_with("delta.");
        let known = SETTABLE.into_iter().find(|known| known.eq_ignore_ascii_case(key));
        if is_delta && known.is_none() {
            return Err(Error::unsupported(format!("Changing the Delta property {key}")));
        }
        let key = known.unwrap_or(key);
        let Some(value) = value else { return Ok(self.metadata.configuration.remove(key).is_some()) };
        let is_flag = ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(value));
        let value = if is_delta && is_flag { value.to_lowercase() } else { value.to_owned() };
        let is_valid = match key {
            "delta.isolationLevel" => ["Serializable", "WriteSerializable"].contains(&value.as_str()),
            _ => !is_delta || TableProperties::from([(key, value.as_str())]).unknown_properties.is_empty(),
        };
        if !is_valid {
            return Err(Error::new(
                Code::InvalidSetting,
                format!("Table property {key} cannot be '{value}'"),
            ));
        }
        Ok(self.metadata.configuration.insert(key.to_owned(), value).is_some())
    }

    /// The definition, as a table without files. [`crate::Change::define`] commits it.
    pub fn finish(mut self, root: &Location) -> Result<Arc<State>> {
        let mapping = Mapping::of(&self.metadata)?;
        let is_upgrade = (self.old_mapping, mapping) == (Some(Mapping::None), Mapping::ByName);
        if self.old_mapping.is_some_and(|old| old != mapping) && !is_upgrade {
            return Err(Error::unsupported(format!("Changing {MAPPING_MODE}, except from none to name,")));
        }
        let mut last_id = self.metadata.property(MAX_ID).and_then(|id| id.parse().ok()).unwrap_or(0);
        for field in &mut self.fields {
            visit_fields(field, &mut |field| {
                if mapping == Mapping::None {
                    return check_plain_name(&field.name);
                }
                if !field.metadata.contains_key(FIELD_ID) {
                    last_id += 1;
                    let name =
                        if is_upgrade { field.name.clone() } else { format!("col-{}", uuid::Uuid::new_v4()) };
                    field.metadata.insert(FIELD_ID.to_owned(), MetadataValue::Number(last_id));
                    field.metadata.insert(PHYSICAL_NAME.to_owned(), MetadataValue::String(name));
                }
                Ok(())
            })?;
        }
        if mapping != Mapping::None {
            self.metadata.configuration.insert(MAX_ID.to_owned(), last_id.to_string());
        }
        let has_feed = self.metadata.flag(CHANGE_FEED);
        if let Some(field) = self.fields.iter().find(|it| has_feed && OF_FEED.contains(&it.name.as_str())) {
            return Err(Error::semantic(format!("The change data feed needs the name {}", field.name)));
        }
        let has_type =
            |test: &dyn Fn(&DeltaType) -> bool| self.fields.iter().any(|it| any_type(&it.data_type, test));
        let features = [
            ("appendOnly", self.metadata.flag(APPEND_ONLY)),
            ("invariants", self.fields.iter().any(|field| !field.nullable)),
            (
                "checkConstraints",
                self.metadata.configuration.keys().any(|key| key.starts_with(CONSTRAINT_PREFIX)),
            ),
            ("timestampNtz", has_type(&|of| *of == DeltaType::TIMESTAMP_NTZ)),
            ("deletionVectors", self.metadata.flag(DELETION_VECTORS)),
            ("changeDataFeed", has_feed),
            ("columnMapping", mapping != Mapping::None),
        ];
        features.into_iter().filter(|(_, is_used)| *is_used).for_each(|(name, _)| self.protocol.add(name));
        self.metadata.schema_string = json!(structure(self.fields)?).to_string();
        let mut replay = Replay::new(root);
        replay.apply(Actions {
            protocol: Some(self.protocol),
            metadata: Some(self.metadata),
            ..Actions::default()
        });
        replay.finish(0, None)
    }

    fn place_of(&self, name: &str) -> Result<usize> {
        let place = self.fields.iter().position(|field| field.name.to_lowercase() == name);
        place.ok_or_else(|| Error::new(Code::ColumnNotFound, format!("Invalid column reference {name}")))
    }

    fn check_is_mapped(&self, verb: &str) -> Result<()> {
        if self.old_mapping == Some(Mapping::None) {
            let error =
                Error::unsupported(format!("{verb} a column of a Delta table without column mapping"));
            return Err(error.with_hint(format!("First set the table property {MAPPING_MODE} to name")));
        }
        Ok(())
    }
}

/// Spark refuses these in a Parquet file.
fn check_plain_name(name: &str) -> Result<()> {
    if name.contains([' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '=']) {
        let error = Error::semantic(format!("Invalid column name '{name}' for a Delta table"));
        return Err(error.with_hint(format!("The table property {MAPPING_MODE}=name allows it")));
    }
    Ok(())
}

type Visitor<'a> = dyn FnMut(&mut StructField) -> Result<()> + 'a;

fn visit_fields(field: &mut StructField, visit: &mut Visitor) -> Result<()> {
    visit(field).and_then(|()| visit_members(&mut field.data_type, visit))
}

fn visit_members(of: &mut DeltaType, visit: &mut Visitor) -> Result<()> {
    match of {
        DeltaType::Array(array) => visit_members(&mut array.element_type, visit),
        DeltaType::Map(map) => {
            visit_members(&mut map.key_type, visit).and_then(|()| visit_members(&mut map.value_type, visit))
        }
        DeltaType::Struct(members) => {
            let mut fields: Vec<_> = members.fields().cloned().collect();
            fields.iter_mut().try_for_each(|field| visit_fields(field, visit))?;
            structure(fields).map(|visited| **members = visited)
        }
        _ => Ok(()),
    }
}

/// `old` with the struct members that `new` adds. None if they differ in any other way.
fn grow(old: &DeltaType, new: &DataType) -> Option<DeltaType> {
    let mut grown = old.clone();
    match (&mut grown, new) {
        (DeltaType::Array(array), DataType::Array(item)) => {
            array.element_type = grow(&array.element_type, item)?
        }
        (DeltaType::Map(map), DataType::Map(key, value)) => {
            (map.key_type, map.value_type) = (grow(&map.key_type, key)?, grow(&map.value_type, value)?);
        }
        (DeltaType::Struct(members), DataType::Struct(wanted)) => {
            let mut kept = 0;
            let member = |wanted: &llap_core::Field| {
                let Some(own) = members.fields().find(|own| own.name.to_lowercase() == wanted.name) else {
                    return Some(StructField::nullable(&wanted.name, delta_type(&wanted.data_type).ok()?));
                };
                kept += 1;
                Some(StructField { data_type: grow(&own.data_type, &wanted.data_type)?, ..own.clone() })
            };
            let fields = wanted.iter().map(member).collect::<Option<_>>()?;
            **members = structure(fields).ok().filter(|_| kept == members.fields().count())?;
        }
        _ => return delta_type(new).ok().filter(|new| new == old),
    }
    Some(grown)
}
