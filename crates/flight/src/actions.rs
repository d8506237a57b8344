//! `DoAction`: prepared statements, cancellation and the session's options.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_flight::sql::{
    ActionCancelQueryResult, ActionCreatePreparedStatementResult, Command, ProstMessageExt,
};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use llap_core::{Code, DataType, Error, Field, Result, Value};
use llap_http::Connection;
use llap_parser::Parameter;
use llap_session::Session;
use prost::Message;

use crate::delivery;
use crate::server::Shared;
use crate::sessions::{Caller, Prepared};
use crate::status::{check_no_transaction, command, decode, unsupported};

const MOST_PREPARED: usize = 1024;
/// For the texts and parameters of all a session's prepared statements.
const MOST_PREPARED_BYTES: usize = 128 << 20;
/// The options by which ADBC and JDBC choose a database.
const SCHEMA: &str = "schema";
const CATALOG: &str = "catalog";
/// `CloseSessionResult.CLOSED`.
const CLOSED: i32 = 1;

pub const ACTIONS: [(&str, &str); 7] = [
    ("CreatePreparedStatement", "Prepares a statement, which may have ? for parameters"),
    ("ClosePreparedStatement", "Forgets a prepared statement"),
    ("CancelFlightInfo", "Stops a query, and voids its tickets"),
    ("CancelQuery", "The older form of CancelFlightInfo"),
    ("SetSessionOptions", "Changes settings, or with 'schema' the current database"),
    ("GetSessionOptions", "Lists the settings and the current database"),
    ("CloseSession", "Ends the session, with its results and temporary tables"),
];

/// Gives the body of the reply, if there is one.
pub fn act(
    shared: &Shared,
    caller: &Caller,
    connection: &Connection,
    action: &Action,
) -> Result<Option<Vec<u8>>> {
    Ok(Some(match action.r#type.as_str() {
        "SetSessionOptions" => {
            let SessionOptions { options } = decode(&action.body)?;
            options.into_iter().try_for_each(|(name, value)| set_option(&caller.session, &name, value))?;
            Vec::new()
        }
        "GetSessionOptions" => {
            let place = [(SCHEMA.to_owned(), caller.session.database()), (CATALOG.to_owned(), String::new())];
            let option = |(name, text)| (name, OptionValue { value: Some(Typed::Text(text)) });
            SessionOptions {
                options: caller.session.settings().into_iter().chain(place).map(option).collect(),
            }
            .encode_to_vec()
        }
        "CloseSession" => {
            shared.sessions.close(caller, connection);
            shared.results.close_where(|result| result.terms.session == caller.key);
            CloseSessionResult { status: CLOSED }.encode_to_vec()
        }
        "CancelFlightInfo" => {
            let request: CancelFlightInfoRequest = decode(&action.body)?;
            CancelFlightInfoResult::new(cancel(shared, caller, &request.info.unwrap_or_default())?)
                .encode_to_vec()
        }
        "CreatePreparedStatement" | "ClosePreparedStatement" | "CancelQuery" => {
            match command(&action.body)? {
                Command::ActionCreatePreparedStatementRequest(request) => {
                    check_no_transaction(request.transaction_id.as_ref())?;
                    prepare(caller, &request.query)?.as_any().encode_to_vec()
                }
                Command::ActionClosePreparedStatementRequest(request) => {
                    caller.prepared.lock().remove(&request.prepared_statement_handle[..]);
                    return Ok(None);
                }
                // Its results have the numbers of `CancelStatus`.
                Command::ActionCancelQueryRequest(request) => {
                    let result = cancel(shared, caller, &decode(&request.info)?)?.into();
                    ActionCancelQueryResult { result }.as_any().encode_to_vec()
                }
                other => return Err(unsupported(&other)),
            }
        }
        other => return Err(Error::unsupported(format_args!("The action '{}'", other.escape_debug()))),
    }))
}

/// Only its text is kept. Each run compiles it anew, for its parameters and the privileges of that moment.
fn prepare(caller: &Caller, sql: &str) -> Result<ActionCreatePreparedStatementResult> {
    let (described, handle) = (describe(caller, sql)?, uuid::Uuid::new_v4().into_bytes().to_vec());
    let mut prepared = caller.prepared.lock();
    if prepared.len() >= MOST_PREPARED {
        return Err(Error::new(
            Code::LimitExceeded,
            format!("The session has {MOST_PREPARED} prepared statements open"),
        ));
    }
    keep(&mut prepared, &handle, sql.into(), vec![Vec::new()])?;
    Ok(ActionCreatePreparedStatementResult { prepared_statement_handle: handle.into(), ..described })
}

/// Its schemas, without a handle.
pub fn describe(caller: &Caller, sql: &str) -> Result<ActionCreatePreparedStatementResult> {
    // ADBC would take an unimplemented call for a server that cannot prepare, and hide the reason.
    let signature = caller.session.signature(sql).map_err(|error| match error.code() {
        Code::Unsupported => Error::semantic(error.to_string()),
        _ => error,
    })?;
    let schema = |columns: &[Field]| {
        Ok::<_, Error>(delivery::info(&delivery::format(&caller.session, columns).schema())?.schema)
    };
    let parameter = |(named, number): (Option<DataType>, u32)| {
        Field::new(format!("${number}"), named.unwrap_or(DataType::String))
    };
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: Default::default(),
        dataset_schema: schema(&signature.columns.unwrap_or_default())?,
        parameter_schema: schema(
            &signature.parameters.into_iter().zip(1..).map(parameter).collect::<Vec<_>>(),
        )?,
    })
}

pub fn prepared(caller: &Caller, handle: &[u8]) -> Result<Prepared> {
    caller.prepared.lock().get(handle).cloned().ok_or_else(not_prepared)
}

pub fn bind(caller: &Caller, handle: &[u8], mut parameters: Vec<Vec<Parameter>>) -> Result<()> {
    if parameters.is_empty() {
        parameters.push(Vec::new());
    }
    let mut prepared = caller.prepared.lock();
    let sql = prepared.get(handle).ok_or_else(not_prepared)?.sql.clone();
    keep(&mut prepared, handle, sql, parameters)
}

/// Adds or replaces a statement, if the session has room for it.
fn keep(
    prepared: &mut HashMap<Vec<u8>, Prepared>,
    handle: &[u8],
    sql: Arc<str>,
    parameters: Vec<Vec<Parameter>>,
) -> Result<()> {
    let values = parameters.iter().flatten().map(|(value, _)| size_of::<Parameter>() + heap_bytes(value));
    let bytes = sql.len() + size_of_val(&parameters[..]) + values.sum::<usize>();
    let others = prepared.iter().filter(|(other, _)| *other != handle).map(|(_, other)| other.bytes);
    if bytes + others.sum::<usize>() > MOST_PREPARED_BYTES {
        let message =
            format!("The session's prepared statements would hold over {} MiB", MOST_PREPARED_BYTES >> 20);
        return Err(Error::new(Code::LimitExceeded, message).with_hint("Close some of them".to_owned()));
    }
    prepared.insert(handle.to_vec(), Prepared { sql, parameters, bytes });
    Ok(())
}

fn heap_bytes(value: &Value) -> usize {
    match value {
        Value::Bytes(bytes) => bytes.len(),
        Value::Nested(members) => size_of_val(&members[..]) + members.iter().map(heap_bytes).sum::<usize>(),
        _ => 0,
    }
}

fn not_prepared() -> Error {
    Error::new(Code::Execution, "The session has no such prepared statement")
}

fn cancel(shared: &Shared, caller: &Caller, info: &FlightInfo) -> Result<CancelStatus> {
    let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.as_ref());
    let was_open =
        match ticket.filter(|it| matches!(command(&it.ticket), Ok(Command::TicketStatementQuery(_)))) {
            Some(ticket) => shared.cancel(&ticket.ticket, caller.session.user())?,
            None => false,
        };
    Ok(if was_open { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
}

/// A refusal fails the call, because the protocol's list of errors has no room for a reason.
fn set_option(session: &Session, name: &str, OptionValue { value }: OptionValue) -> Result<()> {
    let text = value.map(|value| match value {
        Typed::Text(text) => text,
        Typed::Flag(flag) => flag.to_string(),
        Typed::Integer(number) => number.to_string(),
        Typed::Double(number) => number.to_string(),
        Typed::Texts(Texts { values }) => values.join(","),
    });
    match (name, text.as_deref()) {
        (CATALOG, None | Some("")) => Ok(()),
        (CATALOG, Some(catalog)) => Err(no_catalog(catalog)),
        (SCHEMA, database) => session.use_database(database.unwrap_or("default")),
        (_, Some(text)) => session.set(name, text),
        (_, None) => {
            session.reset(name);
            Ok(())
        }
    }
}

pub fn no_catalog(name: &str) -> Error {
    Error::new(Code::DatabaseNotFound, format!("There is no catalog {name}"))
        .with_hint("Databases are schemas, in the catalog with the empty name".to_owned())
}

/// `SetSessionOptionsRequest` and `GetSessionOptionsResult` of `Flight.proto`, which arrow-flight lacks.
#[derive(Message)]
struct SessionOptions {
    #[prost(map = "string, message", tag = "1")]
    options: HashMap<String, OptionValue>,
}

#[derive(PartialEq, Message)]
struct OptionValue {
    #[prost(oneof = "Typed", tags = "1, 2, 3, 4, 5")]
    value: Option<Typed>,
}

#[derive(PartialEq, prost::Oneof)]
enum Typed {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Flag(bool),
    #[prost(sfixed64, tag = "3")]
    Integer(i64),
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(message, tag = "5")]
    Texts(Texts),
}

#[derive(PartialEq, Message)]
struct Texts {
    #[prost(string, repeated, tag = "1")]
    values: Vec<String>,
}

#[derive(Message)]
struct CloseSessionResult {
    #[prost(int32, tag = "1")]
    status: i32,
}
