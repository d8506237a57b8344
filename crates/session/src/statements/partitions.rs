//! `ALTER TABLE` that adds, drops, renames or exchanges partitions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;

use llap_catalog::{Catalog, Change, Partition};
use llap_core::{Code, DataType, Error, Result, Table, TableKind, Value};
use llap_parser::ast::{PartitionCondition, PartitionSpec};
use llap_plan::Expr;
use llap_storage::{Location, partition_name};

use super::definition::owns_files;
use super::partition_spec::{Spec, bind_value, from_text, new_partition, partition_index, to_text};
use super::statistics;
use crate::context::Context;
use crate::engine::Edit;
use crate::protected::{Protected, check_none_inside, check_not_shared};
use crate::settings::keys;

pub fn add(
    context: &Context,
    table: &Table,
    specs: &[(PartitionSpec, Option<String>)],
    if_not_exists: bool,
    edit: &mut Edit,
) -> Result<()> {
    let (mut partitions, mut named) = (Vec::new(), HashSet::new());
    for (spec, location) in specs {
        let values = Spec::partitioned(context, table, spec)?.complete()?;
        if !named.insert(values.clone()) || context.catalog().partition(table.id, &values)?.is_some() {
            if if_not_exists {
                continue;
            }
            return Err(already_exists(table, &values));
        }
        if matches!(table.kind, TableKind::View { .. }) {
            if location.is_some() {
                return Err(Error::semantic("LOCATION clause illegal for view partition"));
            }
            partitions.push(Partition { values, ..Partition::default() });
            continue;
        }
        let mut partition = new_partition(table, values);
        if let Some(location) = location {
            let is_relative = !location.starts_with('/') && !location.contains(':');
            let location =
                if is_relative { &format!("{}/{location}", table.storage.location) } else { location };
            partition.storage.location = context.location(location)?;
        }
        edit.files.create_directory(&partition.storage.location)?;
        partitions.push(partition);
    }
    if specs.iter().any(|(_, location)| location.is_some()) {
        check_not_shared(context, table, partitions.iter().map(|partition| &partition.storage.location))?;
    }
    if !partitions.is_empty() {
        edit.changes
            .extend([Change::AddPartitions { table_id: table.id, partitions }, statistics::forget(table)]);
    }
    Ok(())
}

pub fn drop(
    context: &Context,
    table: &Table,
    alternatives: &[Vec<PartitionCondition>],
    if_exists: bool,
    edit: &mut Edit,
) -> Result<()> {
    let all = context.catalog().partitions(table.id)?;
    let mut kept: BTreeMap<_, _> = all.into_iter().map(|it| (it.values, it.storage.location)).collect();
    let mut dropped = Vec::new();
    for conditions in alternatives {
        let bind = |condition| Condition::new(context, table, condition);
        let conditions = conditions.iter().map(bind).collect::<Result<Vec<_>>>()?;
        // A statement may list thousands of partitions by name, and must not search for each.
        let first = leading_values(context, table, &conditions);
        let mut end = first.clone();
        end.last_mut().into_iter().for_each(|value| value.push('\0'));
        let candidates =
            (Bound::Included(first), if end.is_empty() { Bound::Unbounded } else { Bound::Excluded(end) });
        let before = dropped.len();
        dropped.extend(kept.extract_if(candidates, |values, _| {
            conditions.iter().all(|it| it.holds(context, table, values))
        }));
        if dropped.len() == before && !if_exists && !context.settings.flag(keys::DROP_IGNORES_MISSING) {
            return Err(Error::new(
                Code::PartitionNotFound,
                format!("Partition not found in {}", table.name),
            ));
        }
    }
    if owns_files(table) && !dropped.is_empty() {
        let mut protected = Protected::of_others(context, &[table])?;
        protected.extend(kept.values());
        dropped.iter().try_for_each(|(_, location)| protected.remove(table, location, edit))?;
    }
    if !dropped.is_empty() {
        let partitions = dropped.into_iter().map(|(values, _)| values).collect();
        edit.changes
            .extend([Change::DropPartitions { table_id: table.id, partitions }, statistics::forget(table)]);
    }
    Ok(())
}

pub fn rename(
    context: &Context,
    table: &Table,
    from: &PartitionSpec,
    to: &PartitionSpec,
    edit: &mut Edit,
) -> Result<()> {
    let old = Spec::partitioned(context, table, from)?.find_one(context)?;
    let values = Spec::new(context, table, to)?.complete()?;
    if context.catalog().partition(table.id, &values)?.is_some() {
        return Err(already_exists(table, &values));
    }
    let mut new = Partition { values: values.clone(), storage: old.storage.clone() };
    // Left where it is, the directory would be shared with a later partition of the old name.
    if owns_files(table) && old.storage.location == new_partition(table, old.values.clone()).storage.location
    {
        check_none_inside(context, [&Location::parse(&old.storage.location)?], &BTreeSet::new())?;
        new.storage.location = new_partition(table, values).storage.location;
        move_files(table, &old, &new, edit)?;
    }
    edit.changes.push(Change::DropPartitions { table_id: table.id, partitions: vec![old.values] });
    edit.changes.push(Change::AddPartitions { table_id: table.id, partitions: vec![new] });
    Ok(())
}

/// Moves partitions, with their directories, to a table of the same shape.
pub fn exchange(
    context: &Context,
    from: &Table,
    to: &Table,
    spec: &PartitionSpec,
    edit: &mut Edit,
) -> Result<()> {
    if from.transactional().or(to.transactional()).is_some() {
        let message = "Exchange partition is not allowed with transactional tables";
        let hint = "Use LOAD DATA or INSERT OVERWRITE".to_owned();
        return Err(Error::new(Code::Numbered(10236), message).with_hint(hint));
    }
    let shape = |table: &Table| {
        let columns = table.all_columns().map(|column| (column.name.clone(), column.data_type.clone()));
        (table.columns.len(), columns.collect::<Vec<_>>())
    };
    if shape(from) != shape(to) {
        return Err(Error::semantic(format!("{} and {} have different columns", from.name, to.name)));
    }
    let moved = Spec::partitioned(context, from, spec)?.find_all(context)?;
    if moved.is_empty() {
        return Err(Error::new(Code::PartitionNotFound, format!("Partition not found in {}", from.name)));
    }
    let directories = moved.iter().map(|partition| Location::parse(&partition.storage.location));
    check_none_inside(context, &directories.collect::<Result<Vec<_>>>()?, &BTreeSet::new())?;
    let mut partitions = Vec::new();
    for old in &moved {
        if context.catalog().partition(to.id, &old.values)?.is_some() {
            return Err(already_exists(to, &old.values));
        }
        let mut new = old.clone();
        new.storage.location = new_partition(to, old.values.clone()).storage.location;
        move_files(from, old, &new, edit)?;
        partitions.push(new);
    }
    let dropped = moved.into_iter().map(|partition| partition.values).collect();
    edit.changes.push(Change::DropPartitions { table_id: from.id, partitions: dropped });
    edit.changes.push(Change::AddPartitions { table_id: to.id, partitions });
    edit.changes.extend([from, to].map(statistics::forget));
    Ok(())
}

/// On HDFS a file keeps its time as it moves, so another partition's could later pass for one of `old`'s.
fn move_files(table: &Table, old: &Partition, new: &Partition, edit: &mut Edit) -> Result<()> {
    if Location::parse(&old.storage.location)?.kind() == llap_store::Kind::Hdfs
        && !edit.displaced.contains(&table.id)
    {
        edit.displaced.push(table.id);
    }
    edit.files.rename_directory(&old.storage.location, &new.storage.location)
}

/// Gives partitions that exist another location or format.
pub fn replace(table: &Table, partitions: Vec<Partition>) -> [Change; 2] {
    let values = partitions.iter().map(|partition| partition.values.clone()).collect();
    let table_id = table.id;
    [Change::DropPartitions { table_id, partitions: values }, Change::AddPartitions { table_id, partitions }]
}

fn already_exists(table: &Table, values: &[String]) -> Error {
    let name = partition_name(&table.partition_columns, values);
    Error::new(Code::AlreadyExists, format!("Partition already exists: {name} of {}", table.name))
}

/// The values of the first partition columns, as far as the conditions fix them.
fn leading_values(context: &Context, table: &Table, conditions: &[Condition]) -> Vec<String> {
    let value = |(index, column)| {
        let condition = conditions.iter().find(|it| it.column == index && it.operator == "=")?;
        to_text(context, column, &condition.value).ok()
    };
    table.partition_columns.iter().enumerate().map_while(value).collect()
}

struct Condition {
    column: usize,
    operator: &'static str,
    /// NULL stands for the default partition.
    value: Value,
}

impl Condition {
    fn new(context: &Context, table: &Table, condition: &PartitionCondition) -> Result<Self> {
        let column = partition_index(table, &condition.column)?;
        let key = &table.partition_columns[column];
        if condition.operator == "like" && !key.data_type.is_text() {
            return Err(Error::semantic(format!(
                "LIKE needs text, and partition column {} is not",
                key.name
            )));
        }
        let value = bind_value(context, key, &condition.value)?;
        if value.is_null() && !matches!(condition.operator, "=" | "<>") {
            return Err(Error::semantic("The default partition can be compared only with = and <>"));
        }
        Ok(Self { column, operator: condition.operator, value })
    }

    fn holds(&self, context: &Context, table: &Table, values: &[String]) -> bool {
        let value = from_text(&values[self.column], &table.partition_columns[self.column].data_type);
        let order = value.cmp(&self.value);
        (self.value.is_null() || !value.is_null())
            && match self.operator {
                "=" => order.is_eq(),
                "<" => order.is_lt(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                ">=" => order.is_ge(),
                "like" => is_like(context, value, self.value.clone()),
                _ => order.is_ne(),
            }
    }
}

fn is_like(context: &Context, text: Value, pattern: Value) -> bool {
    let args = [text, pattern].map(|value| Expr::literal(value, DataType::String));
    llap_functions::call("like", args.into(), &context.environment)
        .is_ok_and(|test| llap_functions::fold(test, &context.environment) == Expr::boolean(true))
}
