//! The numbers and small structures of `TCLIService` that both the server and the client use.

use llap_core::{Code, Error};
use llap_thrift::Struct;
use uuid::Uuid;

/// `HIVE_CLI_SERVICE_PROTOCOL_V6`, the first with results in columns.
pub const OLDEST_VERSION: i32 = 5;
/// `HIVE_CLI_SERVICE_PROTOCOL_V10`, which Hive 4.0.1 answers with.
pub const NEWEST_VERSION: i32 = 9;

pub const STATUS_SUCCESS: i32 = 0;
pub const STATUS_ERROR: i32 = 3;

pub const FETCH_NEXT: i32 = 0;
pub const FETCH_FIRST: i32 = 4;
pub const FETCH_TYPE_LOG: i16 = 1;
/// Hive's cap on the rows of one fetch.
pub const MAX_FETCH_ROWS: usize = 10_000;

/// The key under which `OpenSession` tells which run of which daemon answered.
pub const DAEMON_ID_KEY: &str = "llap.daemon.id";
pub const THRIFT_MEDIA_TYPE: &str = "application/x-thrift";

/// `TOperationState`.
pub mod state {
    pub const INITIALIZED: i32 = 0;
    pub const RUNNING: i32 = 1;
    pub const FINISHED: i32 = 2;
    pub const CANCELED: i32 = 3;
    pub const ERROR: i32 = 5;
    pub const PENDING: i32 = 7;
    pub const TIMEDOUT: i32 = 8;
}

/// Names a session or an operation. Its user may present it on any connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    id: Uuid,
    secret: Uuid,
}

impl Handle {
    pub fn random() -> Self {
        Self { id: Uuid::new_v4(), secret: Uuid::new_v4() }
    }

    /// Reads the `TSessionHandle` or `TOperationHandle` that is the first field of most requests.
    pub fn of_request(request: &Struct) -> Option<Self> {
        let identifier = request.child(1)?.child(1)?;
        let part = |id| Uuid::from_slice(identifier.bytes(id)?).ok();
        Some(Self { id: part(1)?, secret: part(2)? })
    }

    /// A `TSessionHandle`, which is also how a `TOperationHandle` begins.
    pub fn encode(self) -> Struct {
        let identifier = Struct::new().with(1, Vec::from(self.id)).with(2, Vec::from(self.secret));
        Struct::new().with(1, identifier)
    }
}

/// An error as clients see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    pub sql_state: String,
    pub number: i32,
}

impl Failure {
    /// A request that is wrong in itself, whatever its statement.
    pub fn of_request(message: impl Into<String>) -> Self {
        Self { message: message.into(), sql_state: "HY000".to_owned(), number: 0 }
    }

    /// Reads a failed `TStatus` or `TGetOperationStatusResp`, which number these fields alike.
    pub fn decode(fields: &Struct) -> Self {
        Self {
            sql_state: fields.text(3).unwrap_or_default().to_owned(),
            number: fields.integer(4).unwrap_or(0) as i32,
            message: String::from_utf8_lossy(fields.bytes(5).unwrap_or(b"Query was cancelled")).into_owned(),
        }
    }

    pub fn append_to(&self, fields: Struct) -> Struct {
        fields.with(3, self.sql_state.as_str()).with(4, self.number).with(5, self.message.as_str())
    }
}

/// Words the error as Hive does: PyHive and dbt look for `SemanticException`.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        const COMPILING: &str = "Error while compiling statement: FAILED:";
        let (number, sql_state) = error.code().hive();
        let message = match (error.code(), number) {
            (Code::Cancelled | Code::TimedOut, _) => error.to_string(),
            // The parser's own message begins with ParseException.
            (Code::Syntax, _) => format!("{COMPILING} {error}"),
            (_, 10_000..20_000) => format!("{COMPILING} SemanticException [Error {number}]: {error}"),
            (_, 40_000) if sql_state == "42000" => format!("{COMPILING} SemanticException {error}"),
            _ => format!("Error while processing statement: {error}"),
        };
        Self { message, sql_state: sql_state.to_owned(), number }
    }
}
