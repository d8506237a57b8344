//! `DoPut`: updates, the parameters of prepared statements, and uploads.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    Command, CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult, TableExistsOption,
    TableNotExistOption,
};
use arrow_schema::SchemaRef;
use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use llap_core::array::{AsLayout, Rows};
use llap_core::{Cancellation, Code, Error, Field, Result};
use llap_parser::Parameter;
use llap_session::{IfExists, Upload};
use prost::Message;
use tokio::sync::mpsc;
use tonic::Streaming;

use crate::pipe::{QUEUED_MESSAGES, Waiter};
use crate::port::CancelOnDrop;
use crate::server::Shared;
use crate::sessions::Caller;
use crate::status::{check_no_transaction, command, malformed, unsupported};
use crate::{actions, expansion};

/// Parameters are held whole, and each becomes a node of a syntax tree.
const MOST_PARAMETER_VALUES: usize = 1 << 20;
const MOST_PARAMETER_BYTES: usize = 64 << 20;
/// An upload's batches are converted this many rows at a time.
const SLICE_ROWS: usize = 64 << 10;
const MOST_SLICE_BYTES: usize = 512 << 20;

/// The batches that a client sends.
struct Incoming(FlightDataDecoder);

/// Gives the metadata of the call's one reply.
pub async fn put(
    shared: &Arc<Shared>,
    caller: Arc<Caller>,
    mut messages: Streaming<FlightData>,
) -> Result<Vec<u8>> {
    let first = messages.message().await.map_err(|cause| malformed("the request", cause))?;
    let hint = "ADBC sends nothing for data without batches: give it one empty batch".to_owned();
    let first = first.ok_or_else(|| malformed("the request", "it is empty").with_hint(hint))?;
    let command = command(&first.flight_descriptor.clone().unwrap_or_default().cmd)?;
    let messages = stream::iter([Ok(first)]).chain(messages).map_err(FlightError::from);
    let with_data = messages.try_filter(|message| std::future::ready(!message.data_header.is_empty()));
    let bounded = with_data.and_then(async |message| match expansion::check(&message) {
        Ok(()) => Ok(message),
        Err(error) => Err(FlightError::ExternalError(error.to_string().into())),
    });
    let incoming = Incoming(FlightDataDecoder::new(bounded));
    let rows = match command {
        Command::CommandStatementUpdate(statement) => {
            check_no_transaction(statement.transaction_id.as_ref())?;
            update(shared, caller, statement.query.into(), vec![Vec::new()]).await?
        }
        Command::CommandPreparedStatementUpdate(statement) => {
            let sql = actions::prepared(&caller, &statement.prepared_statement_handle)?.sql;
            update(shared, caller, sql, incoming.parameters().await?).await?
        }
        Command::CommandPreparedStatementQuery(statement) => {
            let handle = statement.prepared_statement_handle;
            actions::bind(&caller, &handle, incoming.parameters().await?)?;
            return Ok(
                DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) }.encode_to_vec()
            );
        }
        Command::CommandStatementIngest(request) => ingest(shared, caller, request, incoming).await?,
        other => return Err(unsupported(&other)),
    };
    // The protocol has -1 for no count, but the JDBC driver takes that for a query and runs the statement again.
    Ok(DoPutUpdateResult { record_count: rows.unwrap_or(0) as i64 }.encode_to_vec())
}

/// Runs a statement for each set of parameters, or one for all where that means the same.
async fn update(
    shared: &Shared,
    caller: Arc<Caller>,
    sql: Arc<str>,
    sets: Vec<Vec<Parameter>>,
) -> Result<Option<u64>> {
    let cancellation = Cancellation::default();
    let _guard = CancelOnDrop::new(&cancellation);
    let work = move || {
        let session = &caller.session;
        let run = |sets| {
            Ok(session
                .prepare_with(&sql, sets, None)?
                .run(&cancellation, &|_| {}, &mut |_| Ok(()))?
                .modified_rows)
        };
        if sets.len() == 1 || !sets.is_empty() && session.takes_many(&sql, &sets[0])? {
            return run(sets);
        }
        sets.into_iter().zip(0..).try_fold(Some(0), |total, (set, done)| {
            let rows = run(vec![set]).map_err(|error: Error| match done {
                0 => error,
                _ => error
                    .with_hint(format!("The {done} rows of parameters before this one have been committed")),
            })?;
            Ok(total.zip(rows).map(|(total, rows)| total + rows))
        })
    };
    shared.run(work).await
}

async fn ingest(
    shared: &Shared,
    caller: Arc<Caller>,
    request: CommandStatementIngest,
    mut incoming: Incoming,
) -> Result<Option<u64>> {
    check_no_transaction(request.transaction_id.as_ref())?;
    if let Some(catalog) = request.catalog.filter(|catalog| !catalog.is_empty()) {
        return Err(actions::no_catalog(&catalog));
    }
    let definition = request.table_definition_options.unwrap_or_default();
    let unspecified = || malformed("the upload", "it does not say what to do with or without the table");
    let if_exists = match (definition.if_exists(), definition.if_not_exist()) {
        (TableExistsOption::Unspecified, _) | (_, TableNotExistOption::Unspecified) => {
            return Err(unspecified());
        }
        (TableExistsOption::Fail, _) => IfExists::Fail,
        (TableExistsOption::Append, _) => IfExists::Append,
        (TableExistsOption::Replace, _) => IfExists::Replace,
    };
    let schema = incoming.schema().await?.filter(|schema| !schema.fields().is_empty());
    let schema = schema.ok_or_else(|| malformed("the upload", "it has no columns"))?;
    let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES);
    let mut feed = Feed {
        receiver,
        rest: None,
        waiter: Waiter { patience: shared.engine.client_limits().idle_operation },
    };
    let upload = Upload {
        database: request.schema.filter(|name| !name.is_empty()),
        table: request.table,
        is_temporary: request.temporary,
        may_create: definition.if_not_exist() == TableNotExistOption::Create,
        if_exists,
        options: request.options.into_iter().collect(),
        columns: llap_arrow::hive_fields(schema.fields())?,
        feed: Box::new(move |columns, cancellation| feed.next(columns, cancellation)),
    };
    let cancellation = Cancellation::default();
    let _guard = CancelOnDrop::new(&cancellation);
    let written = shared
        .run(move || caller.session.prepare_upload(upload)?.run(&cancellation, &|_| {}, &mut |_| Ok(())));
    let forward = async {
        loop {
            let batch = incoming.next().await;
            let is_last = !matches!(batch, Ok(Some(_)));
            if sender.send(batch).await.is_err() || is_last {
                return;
            }
        }
    };
    let outcome = match select(std::pin::pin!(written), std::pin::pin!(forward)).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right(((), written)) => written.await,
    };
    Ok(outcome?.modified_rows)
}

/// The engine's end of an upload. Only an explicit `None` ends the rows well.
struct Feed {
    receiver: mpsc::Receiver<Result<Option<RecordBatch>>>,
    rest: Option<RecordBatch>,
    waiter: Waiter,
}

impl Feed {
    fn next(&mut self, columns: &[Field], cancellation: &Cancellation) -> Result<Option<Rows>> {
        let received =
            match self.rest.take().map(|rest| Ok(Some(rest))).or_else(|| self.receiver.try_recv().ok()) {
                None => self.waiter.wait(cancellation, self.receiver.recv())?,
                received => received,
            };
        let broken = || Error::new(Code::Cancelled, "The upload broke off");
        let Some(batch) = received.ok_or_else(broken)?? else { return Ok(None) };
        let taken = batch.num_rows().min(SLICE_ROWS);
        self.rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
        let (slice, mut room) = (batch.slice(0, taken), MOST_SLICE_BYTES);
        expansion::charge(&slice, &mut room).ok_or_else(|| {
            let message =
                format!("{taken} rows have over {} MiB once they are decoded", MOST_SLICE_BYTES >> 20);
            Error::new(Code::LimitExceeded, message).with_hint("Send smaller batches".to_owned())
        })?;
        llap_arrow::import_rows(&slice, columns).map(Some)
    }
}

impl Incoming {
    async fn schema(&mut self) -> Result<Option<SchemaRef>> {
        self.payload().await?;
        Ok(self.0.schema().cloned())
    }

    /// Call it after [`Self::schema`].
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        match self.payload().await? {
            Some(DecodedPayload::RecordBatch(batch)) => Ok(Some(batch)),
            Some(_) => Err(malformed("the rows", "they have a second schema")),
            None => Ok(None),
        }
    }

    async fn payload(&mut self) -> Result<Option<DecodedPayload>> {
        while let Some(message) = self.0.try_next().await.map_err(|cause| malformed("the rows", cause))? {
            if !matches!(message.payload, DecodedPayload::None) {
                return Ok(Some(message.payload));
            }
        }
        // tonic reports a cancelled call as the end of its messages. This lets hyper notice, and drop the call.
        tokio::task::yield_now().await;
        Ok(None)
    }

    /// A set for each row. A client that has none to send gives one empty set.
    async fn parameters(mut self) -> Result<Vec<Vec<Parameter>>> {
        let Some(schema) = self.schema().await?.filter(|schema| !schema.fields().is_empty()) else {
            return Ok(vec![Vec::new()]);
        };
        let (columns, mut sets) = (llap_arrow::hive_fields(schema.fields())?, Vec::new());
        let mut room = MOST_PARAMETER_BYTES;
        while let Some(batch) = self.next().await? {
            let values = batch.num_rows().saturating_add(sets.len()).saturating_mul(columns.len());
            if values > MOST_PARAMETER_VALUES || expansion::charge(&batch, &mut room).is_none() {
                let hint = "Bulk ingest takes any number of rows".to_owned();
                return Err(Error::new(Code::LimitExceeded, "There are too many parameters").with_hint(hint));
            }
            let rows = llap_arrow::import_rows(&batch, &columns)?;
            let typed = rows.columns.iter().zip(&columns);
            let set = |row| {
                typed.clone().map(|(array, field)| (array.value_at(row), field.data_type.clone())).collect()
            };
            sets.extend((0..rows.len).map(set));
        }
        Ok(sets)
    }
}
