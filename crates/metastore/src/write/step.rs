//! One change to the metastore, which can be repeated and, unless it drops something, taken back.
//!
//! No step lets the metastore delete or move a file: storage does that, once our readers are done.

use std::collections::HashMap;

use llap_catalog::{Constraint, Database, Partition, TableDetails};
use llap_core::partition::partition_name;
use llap_core::{Error, Result, Table, TableName};
use llap_thrift::{Struct, Value};
use serde::{Deserialize, Serialize};

use crate::definition::{self, change_parameters, read_table};
use crate::fields::{CATALOG, partition, table};
use crate::remote::{Identity, PROCESSOR, Remote, capabilities, named, only, unless_thrown};
use crate::tables::gone;
use crate::{Failure, constraints, materialized, statistics};

type Values = Vec<String>;

/// Each partition's descriptor has its columns, as the metastore's do.
#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    CreateDatabase(Database),
    AlterDatabase {
        old: Database,
        new: Database,
    },
    DropDatabase {
        name: String,
        cascade: bool,
    },
    CreateTable(Table, TableDetails),
    /// Drops the table only if it is this one.
    UncreateTable(Table),
    /// `target` has the old name.
    AlterTable {
        target: Target,
        old: Box<Table>,
        new: Box<Table>,
    },
    SetOwner {
        target: Target,
        old: String,
        new: String,
    },
    DropTable(Target),
    AddConstraint(Target, Constraint),
    DropConstraint(Target, Constraint),
    AddPartitions(Target, Vec<Partition>),
    /// Adds partitions that are like others in all but their table and values.
    CopyPartitions {
        from: Target,
        to: Target,
        values: Vec<(Values, Values)>,
    },
    /// Each as it was, and as it is to be.
    AlterPartitions(Target, Vec<(Partition, Partition)>),
    DropPartitions(Target, Vec<Values>),
    /// Removes Hive's statistics, but for an estimate of the rows.
    ClearStatistics(Target, Option<u64>),
    ClearPartitionStatistics(Target, Vec<Values>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub name: TableName,
    /// `None` for a table that an earlier step makes.
    pub identity: Option<Identity>,
}

/// Why a step was not made.
pub enum Setback {
    Refused(Error),
    /// The metastore could not be asked.
    NotSent(Error),
    NoReply(Error),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) => Self::NotSent(error),
            Failure::NoReply(error) => Self::NoReply(error),
            other => Self::Refused(other.into()),
        }
    }
}

impl From<Setback> for Error {
    fn from((Setback::Refused(error) | Setback::NotSent(error) | Setback::NoReply(error)): Setback) -> Self {
        error
    }
}

/// A step reads before it writes, and a read that fails tells nothing.
impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::NotSent(error)
    }
}

impl Step {
    /// `is_repeat` says that it may have been made already.
    pub fn run(&self, remote: &Remote, is_repeat: bool) -> Result<(), Setback> {
        let send = |method, arguments| remote.client.call_once(method, arguments).map(drop);
        let has_constraint = |target: &Target, constraint: &Constraint| -> Result<bool> {
            let all = constraints::fetch(remote, &target.name)?;
            Ok(all.iter().any(|other| other.name.eq_ignore_ascii_case(&constraint.name)))
        };
        match self {
            Self::CreateDatabase(_) | Self::CreateTable(..) if is_repeat && self.has_created(remote)? => {}
            Self::CreateDatabase(database) => {
                let mut raw = Struct::new();
                definition::patch_database(&mut raw, None, database);
                send("create_database", only(raw))?;
            }
            Self::AlterDatabase { old, new } => {
                let missing = || Setback::Refused(llap_catalog::database_not_found(&new.name));
                let mut raw = remote.stored_database(&new.name)?.ok_or_else(missing)?;
                definition::patch_database(&mut raw, Some(old), new);
                send("alter_database", only(new.name.as_str()).with(2, raw))?;
            }
            // Hive 3 reports a missing database as a bug of its own.
            Self::DropDatabase { name, .. } if is_repeat && remote.database(name)?.is_none() => {}
            Self::DropDatabase { name, cascade } => {
                let arguments = only(name.as_str()).with(2, false).with(3, *cascade);
                unless_thrown(remote.client.call_once("drop_database", arguments), 1)?;
            }
            Self::CreateTable(table, details) => create_table(remote, table, details)?,
            Self::UncreateTable(table) if is_there(remote, table)? => drop_table(remote, &table.name)?,
            Self::DropTable(target) if target.find(remote)?.is_some() => drop_table(remote, &target.name)?,
            Self::UncreateTable(_) | Self::DropTable(_) => {}
            Self::AlterTable { target, old, new } => {
                let is_renamed =
                    is_repeat && old.name != new.name && target.renamed(new).find(remote)?.is_some();
                if !is_renamed {
                    target.alter(remote, |raw| {
                        definition::patch_table(raw, Some(old), new);
                        true
                    })?;
                }
                if let Some((old, view)) = old.materialized().zip(new.materialized())
                    && (&old.sources, &old.build) != (&view.sources, &view.build)
                {
                    let TableName { database, name } = &new.name;
                    let arguments = only(CATALOG).with(2, database.as_str()).with(3, name.as_str());
                    let metadata = materialized::creation_metadata(remote, &new.name, view);
                    send("update_creation_metadata", arguments.with(4, metadata))?;
                }
            }
            Self::SetOwner { target, new, .. } => target.alter(remote, |raw| {
                raw.set(table::OWNER, new.as_str());
                raw.set(table::OWNER_KIND, crate::fields::PRINCIPAL_USER);
                true
            })?,
            Self::AddConstraint(target, constraint) => {
                target.get(remote)?;
                if !(is_repeat && has_constraint(target, constraint)?) {
                    let (method, arguments) = constraints::addition(&target.name, constraint);
                    send(method, arguments)?;
                }
            }
            Self::DropConstraint(target, constraint) => {
                target.get(remote)?;
                if !is_repeat || has_constraint(target, constraint)? {
                    let request = named(&target.name).with(3, constraint.name.as_str()).with(4, CATALOG);
                    send("drop_constraint", only(request))?;
                }
            }
            Self::AddPartitions(target, partitions) => {
                target.add(
                    remote,
                    partitions.iter().map(|it| definition::new_partition(&target.name, it)).collect(),
                )?;
            }
            Self::CopyPartitions { from, to, values } => {
                let new_values: HashMap<_, _> = values.iter().map(|(old, new)| (old, new)).collect();
                let mut copies = from.partitions(remote, new_values.keys().copied())?;
                for raw in &mut copies {
                    let new = new_values
                        .get(&raw.texts(partition::VALUES))
                        .ok_or_else(|| Setback::Refused(gone()))?;
                    definition::place_partition(raw, &to.name, new);
                    change_parameters(raw, partition::PARAMETERS, |it| _ = it.remove(statistics::ACCURATE));
                }
                to.add(remote, copies)?;
            }
            Self::AlterPartitions(target, pairs) => {
                let by_values: HashMap<_, _> = pairs.iter().map(|pair| (&pair.0.values, pair)).collect();
                target.alter_partitions(remote, by_values.keys().copied(), |raw| {
                    let Some((old, new)) = by_values.get(&raw.texts(partition::VALUES)) else { return false };
                    definition::patch_storage(raw, partition::STORAGE, Some(&old.storage), &new.storage);
                    change_parameters(raw, partition::PARAMETERS, |it| _ = it.remove(statistics::ACCURATE));
                    true
                })?;
            }
            Self::DropPartitions(target, values) => {
                let names = Value::texts(target.partition_names(remote, values.iter())?);
                let (deletes_data, if_exists, needs_result) = (false, true, false);
                let request =
                    named(&target.name).with(3, only(names)).with(4, deletes_data).with(5, if_exists);
                send("drop_partitions_req", only(request.with(8, needs_result)))?;
            }
            Self::ClearStatistics(target, rows) => target.alter(remote, |raw| {
                change_parameters(raw, table::PARAMETERS, |parameters| {
                    statistics::clear(parameters);
                    parameters.extend(rows.map(|rows| (statistics::ROWS.to_owned(), rows.to_string())));
                })
            })?,
            Self::ClearPartitionStatistics(target, values) => {
                let clear =
                    |raw: &mut Struct| change_parameters(raw, partition::PARAMETERS, statistics::clear);
                target.alter_partitions(remote, values.iter(), clear)?;
            }
        }
        Ok(())
    }

    fn has_created(&self, remote: &Remote) -> Result<bool> {
        match self {
            Self::CreateDatabase(new) => {
                let now = remote.stored_database(&new.name)?.as_ref().map(definition::read_database);
                Ok(now.is_some_and(|now| now.owner == new.owner && now.comment == new.comment))
            }
            Self::CreateTable(table, _) => is_there(remote, table),
            _ => Ok(false),
        }
    }

    /// Whether something now has the name of what it dropped.
    pub fn has_returned(&self, remote: &Remote) -> Result<bool> {
        Ok(match self {
            Self::DropDatabase { name, .. } => remote.database(name)?.is_some(),
            Self::DropTable(target) => remote.table(&target.name)?.is_some(),
            Self::DropPartitions(target, values) => {
                // Any table of the name would have its partitions in the same places.
                let target = Target { identity: None, ..target.clone() };
                target.find(remote)?.is_some() && !target.partitions(remote, values.iter())?.is_empty()
            }
            _ => false,
        })
    }

    /// Whether no answer changes if it is made and the rest of its batch is not.
    pub fn is_harmless(&self) -> bool {
        matches!(self, Self::ClearStatistics(..) | Self::ClearPartitionStatistics(..))
    }

    /// What takes it back. `None` for those that are harmless, or come last in their batch.
    pub fn inverse(&self) -> Option<Self> {
        Some(match self.clone() {
            Self::CreateTable(table, _) => Self::UncreateTable(table),
            Self::AlterTable { target, old, new } => {
                Self::AlterTable { target: target.renamed(&new), old: new, new: old }
            }
            Self::SetOwner { target, old, new } => Self::SetOwner { target, old: new, new: old },
            Self::AddConstraint(target, constraint) => Self::DropConstraint(target, constraint),
            Self::DropConstraint(target, constraint) => Self::AddConstraint(target, constraint),
            Self::AddPartitions(target, partitions) => {
                Self::DropPartitions(target, partitions.into_iter().map(|it| it.values).collect())
            }
            Self::CopyPartitions { to, values, .. } => {
                Self::DropPartitions(to, values.into_iter().map(|(_, new)| new).collect())
            }
            Self::AlterPartitions(target, pairs) => {
                Self::AlterPartitions(target, pairs.into_iter().map(|(old, new)| (new, old)).collect())
            }
            _ => return None,
        })
    }
}

impl Target {
    pub fn renamed(&self, table: &Table) -> Self {
        Self { name: table.name.clone(), identity: self.identity }
    }

    fn find(&self, remote: &Remote) -> Result<Option<Struct>> {
        Ok(remote.table(&self.name)?.filter(|raw| self.identity.is_none_or(|it| it == Identity::of(raw))))
    }

    fn get(&self, remote: &Remote) -> Result<Struct, Setback> {
        self.find(remote)?.ok_or_else(|| Setback::Refused(gone()))
    }

    /// `patch` returns whether it changed anything.
    fn alter(&self, remote: &Remote, patch: impl FnOnce(&mut Struct) -> bool) -> Result<(), Setback> {
        let mut raw = self.get(remote)?;
        // Hive 3 would take it for that of a rebuild.
        raw.remove(table::CREATION);
        if patch(&mut raw) {
            let arguments = named(&self.name).with(3, raw).with(4, without_listing());
            remote.client.call_once("alter_table_with_environment_context", arguments)?;
        }
        Ok(())
    }

    fn partition_names<'a>(
        &self,
        remote: &Remote,
        values: impl Iterator<Item = &'a Values>,
    ) -> Result<Vec<String>, Setback> {
        let columns = read_table(&self.get(remote)?).partition_columns;
        Ok(values.map(|values| partition_name(&columns, values)).collect())
    }

    fn partitions<'a>(
        &self,
        remote: &Remote,
        values: impl Iterator<Item = &'a Values>,
    ) -> Result<Vec<Struct>, Setback> {
        let mut found = Vec::new();
        remote.partitions(&self.name, &self.partition_names(remote, values)?, |raw| {
            found.push(raw.clone());
            Ok(())
        })?;
        Ok(found)
    }

    fn add(&self, remote: &Remote, partitions: Vec<Struct>) -> Result<(), Setback> {
        self.get(remote)?;
        let (if_not_exists, needs_result) = (true, false);
        let request = named(&self.name).with(3, Value::structs(partitions)).with(4, if_not_exists);
        remote.client.call_once("add_partitions_req", only(request.with(5, needs_result)))?;
        Ok(())
    }

    fn alter_partitions<'a>(
        &self,
        remote: &Remote,
        values: impl Iterator<Item = &'a Values>,
        patch: impl FnMut(&mut Struct) -> bool,
    ) -> Result<(), Setback> {
        let mut partitions = self.partitions(remote, values)?;
        partitions.retain_mut(patch);
        if !partitions.is_empty() {
            let arguments = named(&self.name).with(3, Value::structs(partitions)).with(4, without_listing());
            remote.client.call_once("alter_partitions_with_environment_context", arguments)?;
        }
        Ok(())
    }
}

/// Or the metastore would count the files, before ours are in place.
fn without_listing() -> Struct {
    only(Value::text_map([("DO_NOT_UPDATE_STATS", "true")]))
}

fn create_table(remote: &Remote, table: &Table, details: &TableDetails) -> Result<(), Failure> {
    let request = |first| {
        let metadata =
            table.materialized().map(|it| materialized::creation_metadata(remote, &table.name, it));
        let raw = definition::new_table(table, &details.owner).with_optional(table::CREATION, metadata);
        constraints::with_all(only(raw), first, &table.name, &details.constraints)
    };
    let new = request(3).with(9, capabilities()).with(10, PROCESSOR);
    let reply = remote.if_new(|client| client.call_once("create_table_req", only(new)));
    reply.unwrap_or_else(|| remote.client.call_once("create_table_with_constraints", request(2))).map(drop)
}

/// Whether the table of this name has our columns and our time of creation, which the metastore keeps.
fn is_there(remote: &Remote, table: &Table) -> Result<bool> {
    let marks = |table: &Table| {
        let columns: Vec<_> = table.all_columns().map(|column| column.name.clone()).collect();
        (table.properties.get(definition::LAST_DDL_TIME).cloned(), columns)
    };
    Ok(remote.table(&table.name)?.is_some_and(|raw| marks(&read_table(&raw)) == marks(table)))
}

fn drop_table(remote: &Remote, name: &TableName) -> Result<(), Failure> {
    let deletes_data = false;
    unless_thrown(remote.client.call_once("drop_table", named(name).with(3, deletes_data)), 1).map(drop)
}
