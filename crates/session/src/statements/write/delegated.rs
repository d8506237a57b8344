//! Has the daemons of a cluster encode and write the rows that they compute.
//!
//! Each task delivers its files to the statement's outbox, and gives a receipt as its one row. The cluster
//! keeps one output of each task however often it ran, so the receipts name each row's file exactly once.

use std::sync::Arc;

use llap_core::array::AsLayout;
use llap_core::{Error, Result, Table};
use llap_exec::{Profile, QueryContext};
use llap_plan::Query;
use llap_storage::{Location, Storage, WriteOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stage::{self, Files, Output};
use super::{Destination, Target};
use crate::context::Context;
use crate::query::Sources;
use crate::settings::keys;
use crate::statements::constraints::Checks;

/// What a task must know to write.
#[derive(Serialize, Deserialize)]
struct Order {
    table: Arc<Table>,
    options: WriteOptions,
    checks: Checks,
    is_ordered: bool,
    outbox: Location,
}

/// Runs the query on a cluster, if there is one and the query is worth it, and stages its rows.
pub fn stage(
    context: &Context,
    sources: &Sources,
    destination: &Destination,
    branch: u32,
    query: Query,
    mut execution: QueryContext,
) -> Result<(Output, Profile)> {
    let (Destination { table, checks, is_ordered, .. }, storage) = (destination, &context.engine().storage);
    let mut staged = sources.stage_for(context, &query, &execution, Some(destination))?;
    if let Some(writing) = staged.take_if(|staged| staged.job.writes()) {
        let mut options = stage::options(context, destination, branch)?;
        options.keep_unusual_partitions(table);
        match storage.outbox(table, &options)? {
            None => staged = sources.stage(context, &query, &execution)?,
            Some(outbox) => {
                let (table, checks, directory) = (table.clone(), checks.clone(), outbox.directory().clone());
                let order = Order { table, options, checks, is_ordered: *is_ordered, outbox: directory };
                writing.job.write_to(encode(&order)?);
                if let Some(rest) = writing.run(context, &mut execution)? {
                    let (rest, mut receipts) = (context.activity.follow(rest, &mut execution), Vec::new());
                    let profile = llap_exec::execute(&rest, &execution, &mut |rows| {
                        let mut sent = rows.columns[0].bytes().iter().flatten();
                        sent.try_for_each(|bytes| decode(bytes).map(|receipt| receipts.push(receipt)))
                    })?;
                    let files = outbox.take(&order.table, &order.options, receipts)?;
                    let modified_rows = files.rows();
                    let added = stage::hand_in(&order.table, vec![files])?;
                    return Ok((Output { added, removed: None, modified_rows }, profile));
                }
            }
        }
    }
    let rest = staged.map(|staged| staged.run(context, &mut execution)).transpose()?.flatten();
    let rest = context.activity.follow(rest.unwrap_or(query), &mut execution);
    stage::stage(context, destination, branch, &rest, &execution)
}

/// What a daemon does in such a task.
pub fn writer(storage: Arc<Storage>) -> llap_stages::Writer {
    Box::new(move |order, task, query, execution| {
        let Order { table, mut options, checks, is_ordered, outbox } = decode(order)?;
        options.memory_bytes = stage::buffer_bytes(&execution.memory);
        // As in Hive, the writers of one delta tell their rows apart by a bucket of their own.
        if table.transactional().is_some() && table.storage.buckets.is_none() {
            options.bucket = task;
        }
        let files = Files { storage: &storage, table: &table, options, checks: &checks, is_ordered };
        let (written, profile) = files.fill(query, execution, &Ok)?;
        execution.cancellation.check()?;
        let receipt = storage.deliver(&written, &outbox).map_err(|error| {
            error.with_hint(format!("If daemons may not write there, set {}=false", keys::DAEMONS_WRITE.key))
        })?;
        Ok((encode(&receipt)?, profile))
    })
}

impl Destination {
    /// As `llap_stages::Limits::file_keys`. `None` if only the coordinator can write the files.
    pub fn file_keys(
        &self,
        context: &Context,
        query: &Query,
        shares_local_files: bool,
    ) -> Option<Vec<usize>> {
        let is_reachable =
            shares_local_files || Location::parse(&self.table.storage.location).ok()?.is_remote();
        // The deletes of a bucket are one sorted file, and a Delta table's files are its own writer's.
        let is_one_writers = matches!(self.target, Target::Rows { .. }) || self.table.is_delta();
        if !context.settings.flag(keys::DAEMONS_WRITE) || !is_reachable || is_one_writers || self.merges_files
        {
            return None;
        }
        let dynamic = self.table.columns.len()..query.output.len();
        match (self.table.storage.buckets.is_some(), self.is_ordered) {
            (true, _) => Some(vec![dynamic.start]),
            (false, true) => (!dynamic.is_empty()).then(|| dynamic.collect()),
            (false, false) => Some(dynamic.filter(|_| self.is_distributed).collect()),
        }
    }
}

fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message)
        .map_err(|error| Error::internal(format!("Cannot serialize a write: {error}")))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("Cannot read a write: {error}")))
}
