//! A client for any HiveServer2, which gives results as the text that Beeline would show.

use std::{fmt, io};

use llap_core::Cancellation;
use llap_kerberos::Quality;
use llap_thrift::{Message, Struct, Value, malformed};

use crate::channel::Channel;
use crate::progress::Progress;
use crate::protocol::{
    DAEMON_ID_KEY, FETCH_NEXT, FETCH_TYPE_LOG, Failure, MAX_FETCH_ROWS, NEWEST_VERSION, STATUS_ERROR, state,
};
use crate::result_column::ResultColumn;

pub enum Polled {
    Running(Progress),
    Finished { modified_rows: Option<u64> },
}

/// A row's values as text; `None` is NULL.
pub type TextRow = Vec<Option<String>>;

/// One connection with one session.
pub struct Client {
    channel: Channel,
    sequence: i32,
    session: Struct,
    daemon_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnectOptions {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub is_nosasl: bool,
    /// The server's. With it, the client logs in with the tickets that `kinit` left.
    pub principal: Option<String>,
    pub least_protection: Quality,
    /// If the server speaks HTTP.
    pub http_path: Option<String>,
    pub refuses_cookies: bool,
    pub uses_tls: bool,
    /// Whom to trust for TLS, in PEM. By default, the system's authorities.
    pub authority_file: Option<String>,
    /// Keys such as `use:database` and `set:hivevar:name`.
    pub configuration: Vec<(String, String)>,
}

#[derive(Debug)]
pub enum ClientError {
    /// The connection is of no more use.
    Connection(io::Error),
    Server(Failure),
}

impl Client {
    pub fn connect(options: &ConnectOptions) -> Result<Self, ClientError> {
        let channel = Channel::open(options)?;
        let mut client = Self { channel, sequence: 0, session: Struct::new(), daemon_id: None };
        let configuration = options.configuration.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let request = Struct::new().with(1, NEWEST_VERSION).with(2, options.user.as_str());
        let response = client.call("OpenSession", request.with(4, Value::text_map(configuration)))?;
        client.session = required(&response, 3)?.clone();
        client.daemon_id =
            response.text_map(4).into_iter().find_map(|(key, value)| (key == DAEMON_ID_KEY).then_some(value));
        Ok(client)
    }

    /// The [`Server::id`](crate::Server::id) of the server, if it is one of ours.
    pub fn daemon_id(&self) -> Option<&str> {
        self.daemon_id.as_deref()
    }

    /// Starts a statement. `interrupt` cancels it at the next poll or fetch.
    pub fn execute(
        &mut self,
        sql: &str,
        interrupt: Cancellation,
    ) -> Result<ClientOperation<'_>, ClientError> {
        let request = Struct::new().with(1, self.session.clone()).with(2, sql).with(4, true);
        let handle = required(&self.call("ExecuteStatement", request)?, 2)?.clone();
        Ok(ClientOperation { client: self, handle, interrupt })
    }

    fn call(&mut self, method: &str, request: Struct) -> Result<Struct, ClientError> {
        self.sequence = self.sequence.wrapping_add(1);
        let (method, body) = (method.to_owned(), Struct::new().with(1, request));
        let reply =
            self.channel.exchange(&Message { method, kind: Message::CALL, sequence: self.sequence, body })?;
        if reply.kind != Message::REPLY {
            return Err(malformed(reply.body.text(1).unwrap_or("the server refused the call")).into());
        }
        let response = reply.body.into_child(0).unwrap_or_default();
        let status = required(&response, 1)?;
        if status.integer(1).is_none_or(|code| code >= STATUS_ERROR.into()) {
            return Err(ClientError::Server(Failure::decode(status)));
        }
        Ok(response)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Over HTTP, a call after a refused login would count as a second failure.
        if self.session != Struct::new() {
            let _ = self.call("CloseSession", Struct::new().with(1, self.session.clone()));
        }
    }
}

/// A statement on the server. Dropping it closes it.
pub struct ClientOperation<'a> {
    client: &'a mut Client,
    handle: Struct,
    interrupt: Cancellation,
}

impl ClientOperation<'_> {
    /// Waits until the result can be fetched. Returns the number of rows modified, if it is known.
    pub fn wait(&mut self) -> Result<Option<u64>, ClientError> {
        loop {
            if let Polled::Finished { modified_rows } = self.poll()? {
                return Ok(modified_rows);
            }
        }
    }

    /// The server answers after a moment, even if the statement has not finished.
    pub fn poll(&mut self) -> Result<Polled, ClientError> {
        if self.interrupt.is_cancelled() {
            self.call("CancelOperation")?;
        }
        let request = Struct::new().with(1, self.handle.clone()).with(2, true);
        let status = self.client.call("GetOperationStatus", request)?;
        match status.integer(2).map(|state| state as i32) {
            Some(state::INITIALIZED | state::PENDING | state::RUNNING) => {
                Ok(Polled::Running(status.child(10).map(Progress::decode).unwrap_or_default()))
            }
            Some(state::FINISHED) => Ok(Polled::Finished {
                modified_rows: status.integer(11).and_then(|rows| rows.try_into().ok()),
            }),
            _ => Err(ClientError::Server(Failure::decode(&status))),
        }
    }

    /// `None` for a statement without a result set.
    pub fn columns(&mut self) -> Result<Option<Vec<ResultColumn>>, ClientError> {
        if !self.handle.flag(3) {
            return Ok(None);
        }
        let response = self.call("GetResultSetMetadata")?;
        let columns = required(&response, 2)?.list(1).iter().filter_map(Value::as_struct);
        Ok(Some(columns.map(ResultColumn::decode).collect()))
    }

    /// The next rows; none at the end of the result.
    pub fn fetch(&mut self) -> Result<Vec<TextRow>, ClientError> {
        self.interrupt.check().map_err(|error| ClientError::Server(error.into()))?;
        self.fetch_page(0)
    }

    /// The lines that the statement has logged since the last call.
    pub fn log(&mut self) -> Result<Vec<String>, ClientError> {
        Ok(self.fetch_page(FETCH_TYPE_LOG)?.into_iter().flatten().flatten().collect())
    }

    fn fetch_page(&mut self, fetch_type: i16) -> Result<Vec<TextRow>, ClientError> {
        let request = Struct::new().with(1, self.handle.clone()).with(2, FETCH_NEXT);
        let request = request.with(3, MAX_FETCH_ROWS as i64).with(4, fetch_type);
        let response = self.client.call("FetchResults", request)?;
        let mut rows = Vec::new();
        for (index, column) in required(&response, 3)?.list(3).iter().enumerate() {
            let column = column.as_struct().and_then(Struct::member).and_then(Value::as_struct);
            let column = column.filter(|column| index == 0 || column.list(1).len() == rows.len());
            let column = column.ok_or_else(|| malformed("a column of the result is malformed"))?;
            let (values, nulls) = (column.list(1), column.bytes(2).unwrap_or_default());
            rows.resize(values.len(), TextRow::new());
            for (number, (row, value)) in rows.iter_mut().zip(values).enumerate() {
                let is_null = nulls.get(number / 8).is_some_and(|byte| byte >> (number % 8) & 1 == 1);
                row.push((!is_null).then(|| to_text(value)));
            }
        }
        Ok(rows)
    }

    fn call(&mut self, method: &str) -> Result<Struct, ClientError> {
        self.client.call(method, Struct::new().with(1, self.handle.clone()))
    }
}

impl Drop for ClientOperation<'_> {
    fn drop(&mut self) {
        let _ = self.call("CloseOperation");
    }
}

fn required(response: &Struct, id: i16) -> io::Result<&Struct> {
    response.child(id).ok_or_else(|| malformed("the server's reply is incomplete"))
}

fn to_text(value: &Value) -> String {
    match value {
        Value::Bool(value) => value.to_string(),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Double(value) => {
            let mut digits = Vec::new();
            llap_core::text::write_double(&mut digits, *value);
            String::from_utf8_lossy(&digits).into_owned()
        }
        _ => value.as_integer().map(|value| value.to_string()).unwrap_or_default(),
    }
}

impl From<io::Error> for ClientError {
    fn from(cause: io::Error) -> Self {
        Self::Connection(cause)
    }
}

/// A server's error is worded as Beeline words it.
impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connection(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                f.write_str("The server closed the connection")
            }
            Self::Connection(cause) => cause.fmt(f),
            Self::Server(Failure { message, sql_state, number }) => {
                write!(f, "{message} (state={sql_state},code={number})")
            }
        }
    }
}

impl std::error::Error for ClientError {}
