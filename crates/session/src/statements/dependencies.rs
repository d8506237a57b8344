//! `EXPLAIN DEPENDENCY` and `EXPLAIN AUTHORIZATION`: what a statement reads and writes.
//!
//! Lineage tools parse these, so the layouts are Hive's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use llap_catalog::Partition;
use llap_core::array::{self, AsLayout};
use llap_core::{Result, Table, TableName};
use llap_plan::{Expr, Node, Query, Scan, walk};
use llap_storage::partition_name;
use serde_json::{Value, json};

use super::definition::type_name;
use super::partition_spec::from_text;
use super::show_create::join;
use crate::context::Context;

/// A table or a view that a statement reads, with the views that read it.
pub type Input = (Arc<Table>, BTreeSet<TableName>);

pub struct Dependencies {
    tables: Vec<Input>,
    partitions: BTreeSet<String>,
}

impl Dependencies {
    /// `queries` are optimized, so that their scans have the conditions that prune partitions.
    pub fn new(context: &Context, tables: Vec<Input>, queries: &[Query]) -> Result<Self> {
        let by_id: BTreeMap<_, _> = tables.iter().map(|(table, _)| (table.id, table)).collect();
        let mut scans = Vec::new();
        for plan in queries.iter().flat_map(|query| query.plans()) {
            walk::nodes(plan, &mut |plan| {
                if let Node::Scan(scan) = &plan.node {
                    scans.extend(by_id.get(&scan.table.id).map(|table| (*table, scan.clone())));
                }
            });
        }
        let mut partitions = BTreeSet::new();
        for (table, scan) in scans {
            // A partition's name holds its values.
            if let Some(user) = context.limited_user() {
                let keys: Vec<_> =
                    table.partition_columns.iter().map(|column| column.name.as_str()).collect();
                user.check_columns(table, &llap_binder::Reader::default(), &keys)?;
            }
            for Partition { values, .. } in selected_partitions(context, table, &scan)? {
                let name = partition_name(&table.partition_columns, &values);
                partitions.insert(format!("{}@{name}", entity(&table.name)));
            }
        }
        Ok(Self { tables, partitions })
    }

    pub fn to_json(&self) -> String {
        let table = |(table, views): &Input| {
            let mut entry = json!({ "tablename": entity(&table.name), "tabletype": type_name(table) });
            if !views.is_empty() {
                entry["tableParents"] = format!("[{}]", join(views.iter().map(entity), ", ")).into();
            }
            entry
        };
        let tables: Value = self.tables.iter().map(table).collect();
        let partitions: Value = self.partitions.iter().map(|name| json!({ "partitionName": name })).collect();
        format!(r#"{{"input_tables":{tables},"input_partitions":{partitions}}}"#)
    }

    pub fn authorization(
        &self,
        outputs: &[String],
        user: &str,
        operation: &str,
        is_json: bool,
    ) -> Vec<String> {
        let tables = self.tables.iter().map(|(table, _)| entity(&table.name));
        let inputs: Vec<_> = tables.chain(self.partitions.iter().cloned()).collect();
        if is_json {
            let all =
                json!({ "INPUTS": inputs, "OUTPUTS": outputs, "CURRENT_USER": user, "OPERATION": operation });
            return vec![all.to_string()];
        }
        let sections: [(_, &[String]); 4] = [
            ("INPUTS", &inputs),
            ("OUTPUTS", outputs),
            ("CURRENT_USER", &[user.to_owned()]),
            ("OPERATION", &[operation.to_owned()]),
        ];
        let mut lines = Vec::new();
        for (title, items) in sections {
            lines.push(format!("{title}: "));
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
        lines
    }
}

pub fn entity(name: &TableName) -> String {
    format!("{}@{}", name.database, name.name)
}

fn selected_partitions(context: &Context, table: &Table, scan: &Scan) -> Result<Vec<Partition>> {
    let keys = table.columns.len()..table.all_columns().count();
    let of_keys = scan.columns.iter().filter(|(_, index)| keys.contains(index));
    let key_of: BTreeMap<_, _> = of_keys.map(|(column, index)| (column.id, index - keys.start)).collect();
    let prunes = |filter: &&Expr| {
        !walk::reads(filter, &|id| !key_of.contains_key(&id)) && llap_functions::is_deterministic(filter)
    };
    let mut partitions = context.partitions(table)?;
    for filter in scan.filters.iter().filter(prunes) {
        let column = |id| {
            let data_type = &table.partition_columns[key_of[&id]].data_type;
            let values =
                partitions.iter().map(|partition| from_text(&partition.values[key_of[&id]], data_type));
            array::from_values(data_type, &values.collect::<Vec<_>>())
        };
        let results = llap_functions::evaluate(filter, &column, partitions.len(), &context.environment)?;
        let mut results = (0..partitions.len()).map(|row| results.value_at(row).as_bool());
        partitions.retain(|_| results.next() == Some(Some(true)));
    }
    Ok(partitions)
}
