//! The methods of `TCLIService`. Field numbers are those of `TCLIService.thrift`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use llap_auth::Gate;
use llap_core::array::{Rows, from_values};
use llap_core::{DataType, Error, Field, Value as Cell};
use llap_session::{Engine, Origin, Session};
use llap_thrift::{Message, Struct, Value};
use uuid::Uuid;

use crate::buffer::Buffers;
use crate::handles::{Handles, STOP_PATIENCE};
use crate::login::Login;
use crate::metadata;
use crate::operation::Operation;
use crate::protocol::{
    DAEMON_ID_KEY, FETCH_FIRST, FETCH_NEXT, FETCH_TYPE_LOG, Failure, Handle, MAX_FETCH_ROWS, NEWEST_VERSION,
    OLDEST_VERSION, STATUS_ERROR, STATUS_SUCCESS, state,
};
use crate::row_set;
use crate::server::{UNKNOWN_METHOD, exception};
use crate::workers::Workers;

/// The longest wait for a state to change. JDBC cannot send a cancellation until a poll returns.
const POLL: Duration = Duration::from_millis(250);
/// How soon a call that waits notices that its client is gone.
const HANG_UP_POLL: Duration = Duration::from_millis(50);
/// The part of the memory limit that results may fill while they wait for their clients.
const BUFFER_SHARE: usize = 16;
const EXECUTE_STATEMENT: i32 = 0;

type Response = Result<Struct, Failure>;

pub struct Service {
    pub daemon_id: String,
    pub engine: Arc<Engine>,
    pub gate: Arc<Gate>,
    workers: Arc<Workers>,
    pub handles: Handles,
    buffers: Arc<Buffers>,
}

pub struct Caller<'a> {
    pub connection: u64,
    pub login: &'a Login,
    /// Never blocks.
    pub is_gone: &'a dyn Fn() -> bool,
}

impl Caller<'_> {
    /// Repeats `attempt`, which waits for at most [`HANG_UP_POLL`], until it succeeds or the client is gone.
    fn wait_for<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>, Failure>) -> Result<T, Failure> {
        loop {
            match attempt()? {
                Some(outcome) => return Ok(outcome),
                None if (self.is_gone)() => return Err(Failure::of_request("The client is gone")),
                None => {}
            }
        }
    }
}

impl Service {
    pub fn new(engine: Arc<Engine>, gate: Arc<Gate>) -> Self {
        let daemon_id = Uuid::new_v4().to_string();
        let buffers = Buffers::new(engine.memory().clone(), engine.memory_limit_bytes() / BUFFER_SHARE);
        Self { daemon_id, engine, gate, workers: Arc::default(), handles: Handles::default(), buffers }
    }

    pub fn reply_to(&self, mut call: Message, caller: &Caller) -> Message {
        let request = std::mem::take(&mut call.body).into_child(1).unwrap_or_default();
        match self.call(&call.method, &request, caller) {
            Some(response) => Message { kind: Message::REPLY, body: Struct::new().with(0, response), ..call },
            // impyla tries Impala's methods first, and falls back only on this exception.
            None => {
                let reason = format!("Invalid method name: '{}'", call.method);
                exception(call, UNKNOWN_METHOD, &reason)
            }
        }
    }

    /// `None` for a method that we do not have.
    fn call(&self, method: &str, request: &Struct, caller: &Caller) -> Option<Struct> {
        // Another user's handle gets the same answer as none.
        let user = caller.login.identity.as_ref().filter(|_| self.gate.authenticates());
        let is_foreign = user.is_some_and(|it| {
            let acts_for = caller.login.acts_for.as_deref();
            Handle::of_request(request)
                .is_some_and(|handle| self.handles.is_foreign(handle, &it.user, acts_for))
        });
        let request = if is_foreign { &Struct::new() } else { request };
        // The one response without a status.
        if method == "GetQueryId" {
            let id = self.operation(request).map(|(_, operation)| operation.query_id.clone());
            return Some(Struct::new().with(1, id.unwrap_or_default().as_str()));
        }
        let response = catch_unwind(AssertUnwindSafe(|| self.dispatch(method, request, caller)))
            .unwrap_or_else(|panic| Some(Err(Error::from_panic(&*panic).into())))?;
        Some(match response {
            Ok(response) => response.with(1, Struct::new().with(1, STATUS_SUCCESS)),
            Err(failure) => {
                let response = Struct::new().with(1, failure.append_to(Struct::new().with(1, STATUS_ERROR)));
                // Clients refuse a reply that lacks a required field, and would hide the error.
                match method {
                    "OpenSession" => response.with(2, version(request)),
                    "GetInfo" => response.with(2, Struct::new().with(1, "")),
                    _ => response,
                }
            }
        })
    }

    fn dispatch(&self, method: &str, request: &Struct, caller: &Caller) -> Option<Response> {
        Some(match method {
            "OpenSession" => self.open_session(request, caller),
            "CloseSession" => self.close_session(request),
            "GetInfo" => self.session(request).and_then(|_| metadata::info(request)),
            "SetClientInfo" => self.set_client_info(request),
            "ExecuteStatement" => self.execute(request, caller),
            "GetOperationStatus" => self.status(request, caller),
            "GetResultSetMetadata" => self.schema(request),
            "FetchResults" => self.fetch(request, caller),
            "CancelOperation" => self.cancel(request),
            "CloseOperation" => self.close_operation(request),
            "GetDelegationToken" | "RenewDelegationToken" | "CancelDelegationToken" => {
                Err(Error::unsupported("A delegation token").into())
            }
            _ => self.describe(metadata::find(method)?, request),
        })
    }

    fn open_session(&self, request: &Struct, caller: &Caller) -> Response {
        if version(request) < OLDEST_VERSION {
            return Err(Failure::of_request("Protocol versions before V6 (Hive 0.13) are not supported"));
        }
        let configuration = request.text_map(4);
        let proxy = configuration.iter().find(|(key, _)| key.ends_with("hive.server2.proxy.user"));
        let (asked, of_gateway) = (proxy.map(|(_, user)| user.as_str()), caller.login.acts_for.as_deref());
        // The gateway's client chooses the configuration, and has none of the gateway's privilege.
        if asked.zip(of_gateway).is_some_and(|(asked, given)| self.gate.spelling_of(asked) != given) {
            return Err(Failure::of_request("doAs and hive.server2.proxy.user name different users"));
        }
        let session = begin_session(
            &self.engine,
            &self.gate,
            (caller.login.identity.as_ref(), caller.login.address),
            of_gateway.or(asked),
            request.text(2),
        )?;
        for (key, value) in &configuration {
            match key.strip_prefix("set:").unwrap_or(key) {
                "use:database" => session.use_database(value)?,
                key if key.ends_with("hive.server2.proxy.user") => {}
                key => session.set(key, value)?,
            }
        }
        let handle = self.handles.add_session(caller.connection, session, version(request));
        let configuration = Value::text_map([
            ("hive.server2.thrift.resultset.default.fetch.size", "1000"),
            ("hive.default.nulls.last", "true"),
            (DAEMON_ID_KEY, self.daemon_id.as_str()),
        ]);
        Ok(Struct::new().with(2, version(request)).with(3, handle.encode()).with(4, configuration))
    }

    fn close_session(&self, request: &Struct) -> Response {
        self.handles.close_session(self.session(request)?.0);
        Ok(Struct::new())
    }

    /// As in Hive, JDBC's application name is what resource plans map.
    fn set_client_info(&self, request: &Struct) -> Response {
        let (_, session) = self.session(request)?;
        if let Some((_, name)) = request.text_map(2).iter().find(|(key, _)| key == "ApplicationName") {
            session.set("hivevar:wmapp", name)?;
        }
        Ok(Struct::new())
    }

    /// As in Hive, compiling is part of the call, and only running is asynchronous.
    fn execute(&self, request: &Struct, caller: &Caller) -> Response {
        let (session_handle, session) = self.session(request)?;
        let sql = request.text(2).ok_or_else(|| Failure::of_request("The statement is not UTF-8 text"))?;
        if is_purge_command(sql) {
            session.need_admin(sql, "purge the cache")?;
            return self.purge_cache(session_handle);
        }
        let mut statement = session.prepare(sql, &request.text_map(3))?;
        if let Some(seconds @ 1..) = request.integer(5) {
            statement.limit_time(Duration::from_secs(seconds as u64));
        }
        let columns = statement.columns().map(<[Field]>::to_vec);
        let operation = Arc::new(Operation::new(columns, statement.id(), session.zone(), &self.buffers));
        let (handle, encoded) = self.register(session_handle, EXECUTE_STATEMENT, operation.clone())?;
        let start = || {
            let running = operation.clone();
            self.workers.run(move || running.run(statement))?;
            if request.flag(4) {
                return Ok(encoded);
            }
            let status = caller.wait_for(|| {
                Ok(Some(operation.status(HANG_UP_POLL)).filter(|now| now.state != state::RUNNING))
            })?;
            match status.failure {
                Some(failure) => Err(failure),
                None => {
                    Ok(encoded.with_optional(4, status.modified_rows.map(|rows| Value::Double(rows as f64))))
                }
            }
        };
        // A client that gets an error has no handle to close.
        Ok(Struct::new().with(2, start().inspect_err(|_| self.handles.close_operation(handle))?))
    }

    fn purge_cache(&self, session: Handle) -> Response {
        let fields =
            vec![Field::new("hostName", DataType::String), Field::new("purgedMemoryBytes", DataType::String)];
        let cells = ["localhost", &self.engine.purge_cache().to_string()].map(Cell::text);
        let columns = cells.iter().map(|cell| from_values(&DataType::String, [cell])).collect();
        let operation = Arc::new(Operation::finished(fields, Rows { columns, len: 1 }, &self.buffers)?);
        Ok(Struct::new().with(2, self.register(session, EXECUTE_STATEMENT, operation)?.1))
    }

    fn describe(&self, call: &metadata::Call, request: &Struct) -> Response {
        let (session_handle, session) = self.session(request)?;
        session.audit(call.method, &Ok(()))?;
        let (columns, rows) = call.answer(self.engine.catalog(), &session, request)?;
        let operation = Arc::new(Operation::finished(columns, rows, &self.buffers)?);
        Ok(Struct::new().with(2, self.register(session_handle, call.operation_type, operation)?.1))
    }

    /// Returns the new handle, also as a `TOperationHandle`.
    fn register(
        &self,
        session: Handle,
        kind: i32,
        operation: Arc<Operation>,
    ) -> Result<(Handle, Struct), Failure> {
        let has_result_set = operation.columns.is_some();
        let handle = self.handles.add_operation(session, operation)?;
        Ok((handle, handle.encode().with(2, kind).with(3, has_result_set)))
    }

    /// A statement's failure is a state here. The call itself succeeds.
    fn status(&self, request: &Struct, caller: &Caller) -> Response {
        let (_, operation) = self.operation(request)?;
        let deadline = Instant::now() + POLL;
        let status = caller.wait_for(|| {
            let status = operation.status(HANG_UP_POLL);
            Ok((status.state != state::RUNNING || Instant::now() >= deadline).then_some(status))
        })?;
        let millis =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let is_ready = status.state != state::RUNNING;
        let progress = request.flag(2).then(|| operation.progress(is_ready)).flatten();
        let response = Struct::new()
            .with(2, status.state)
            .with(7, millis(operation.started))
            .with(8, status.completed.map_or(0, millis))
            .with(9, operation.columns.is_some())
            .with_optional(10, progress.map(|record| crate::progress::encode(&record, is_ready)))
            .with(11, status.modified_rows.map_or(-1, |rows| rows as i64));
        Ok(match status.failure {
            Some(failure) => failure.append_to(response),
            None => response,
        })
    }

    fn schema(&self, request: &Struct) -> Response {
        let (handle, operation) = self.operation(request)?;
        let mut columns = operation.columns.as_deref().unwrap_or_default().to_vec();
        // Older clients, such as PyHive, fail on a type that they do not know. Its values are text anyway.
        if self.handles.version_of(handle).is_some_and(|version| version < NEWEST_VERSION) {
            let instants =
                columns.iter_mut().filter(|it| it.data_type == llap_core::DataType::TimestampLocalTz);
            instants.for_each(|column| column.data_type = llap_core::DataType::String);
        }
        Ok(Struct::new().with(2, row_set::schema(&columns)))
    }

    fn fetch(&self, request: &Struct, caller: &Caller) -> Response {
        let (_, operation) = self.operation(request)?;
        let from_start = match request.integer(2).map_or(FETCH_NEXT, |orientation| orientation as i32) {
            FETCH_NEXT => false,
            FETCH_FIRST => true,
            _ => return Err(Failure::of_request("A fetch must be FETCH_NEXT or FETCH_FIRST")),
        };
        // An empty page ends a result, so a client that asks for no rows gets the most.
        let max_rows = request.integer(3).and_then(|rows| usize::try_from(rows).ok());
        let max_rows = max_rows.filter(|rows| (1..MAX_FETCH_ROWS).contains(rows)).unwrap_or(MAX_FETCH_ROWS);
        let rows = if request.integer(4) == Some(FETCH_TYPE_LOG.into()) {
            let lines: Vec<_> =
                operation.fetch_log(max_rows, from_start).iter().map(|line| Cell::text(line)).collect();
            let rows = Rows { columns: vec![from_values(&DataType::String, &lines)], len: lines.len() };
            row_set::encode(&[Field::new("operation_log", DataType::String)], 0, &[rows], &operation.zone)
        } else {
            if from_start {
                operation.rewind()?;
            }
            let page = caller.wait_for(|| operation.fetch(max_rows, HANG_UP_POLL))?;
            let columns = operation.columns.as_deref().unwrap_or_default();
            row_set::encode(columns, page.first_row, &page.batches, &operation.zone)
        };
        // `hasMoreRows` is always false, as in Hive: impyla would spin on an empty page otherwise.
        Ok(Struct::new().with(2, false).with(3, rows))
    }

    fn cancel(&self, request: &Struct) -> Response {
        let (_, operation) = self.operation(request)?;
        operation.cancel();
        operation.join(STOP_PATIENCE);
        Ok(Struct::new())
    }

    fn close_operation(&self, request: &Struct) -> Response {
        self.handles.close_operation(self.operation(request)?.0);
        Ok(Struct::new())
    }

    fn session(&self, request: &Struct) -> Result<(Handle, Session), Failure> {
        self.handles.session(Handle::of_request(request))
    }

    fn operation(&self, request: &Struct) -> Result<(Handle, Arc<Operation>), Failure> {
        self.handles.operation(Handle::of_request(request))
    }
}

/// The session of whoever has passed the gate, or of the user whom that one acts for.
pub fn begin_session(
    engine: &Arc<Engine>,
    gate: &Gate,
    (identity, address): (Option<&llap_auth::Identity>, std::net::IpAddr),
    proxied: Option<&str>,
    claimed: Option<&str>,
) -> Result<Session, Error> {
    let mut origin = Origin { address: address.to_string(), ..Origin::default() };
    let session = match identity {
        Some(real) if gate.authenticates() => {
            let system_groups = |user: &str| engine.session(user).groups().to_vec();
            let acting = gate.act_for(real, proxied.unwrap_or(&real.user), address, system_groups)?;
            origin.real_user = (acting.user != real.user).then(|| real.user.clone());
            origin.groups = acting.groups;
            engine.session(&acting.user)
        }
        // The connection already has the daemon's own rights, so a name gives no more of them.
        named => {
            let user = proxied.or(named.as_ref().map(|it| it.user.as_str())).or(claimed);
            engine.session(user.filter(|user| !user.is_empty()).unwrap_or("anonymous"))
        }
    };
    session.set_origin(origin);
    Ok(session)
}

/// As in Hive, this is a command to the server and no part of HiveQL.
fn is_purge_command(sql: &str) -> bool {
    let words = sql.trim_end().trim_end_matches(';').split_whitespace();
    words.map(str::to_ascii_lowercase).eq(["llap", "cache", "-purge"])
}

/// The lower of the client's version and ours: each client refuses one above its own.
fn version(open_session: &Struct) -> i32 {
    open_session.integer(1).map_or(NEWEST_VERSION, |asked| asked.clamp(0, NEWEST_VERSION.into()) as i32)
}
