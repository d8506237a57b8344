//! Our errors as gRPC's, and the protocol's own small messages.

use arrow_flight::sql::{Any, Command};
use llap_core::{Code, Error, Result};
use prost::Message;
use tonic::Status;

/// It travels in a header, and some clients drop a call whose headers pass 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2000;

pub fn status(error: Error) -> Status {
    let code = match error.code() {
        Code::TableNotFound | Code::DatabaseNotFound | Code::PartitionNotFound => tonic::Code::NotFound,
        Code::AlreadyExists => tonic::Code::AlreadyExists,
        Code::Unsupported => tonic::Code::Unimplemented,
        Code::PermissionDenied => tonic::Code::PermissionDenied,
        Code::Cancelled => tonic::Code::Cancelled,
        Code::TimedOut => tonic::Code::DeadlineExceeded,
        Code::Busy => tonic::Code::Unavailable,
        Code::OutOfMemory | Code::LimitExceeded => tonic::Code::ResourceExhausted,
        Code::CorruptFile | Code::Io | Code::DataDirectoryLocked | Code::Internal => tonic::Code::Internal,
        _ => tonic::Code::InvalidArgument,
    };
    let mut message = error.to_string();
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    Status::new(code, message)
}

pub fn malformed(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Syntax, format!("Cannot read {what}: {cause}"))
}

pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|cause| malformed("the request", cause))
}

pub fn command(bytes: &[u8]) -> Result<Command> {
    // A statement has the limit that it has in HiveServer2.
    if bytes.len() > llap_server::MAX_MESSAGE_BYTES {
        let message = format!("A statement or command has over {} MiB", llap_server::MAX_MESSAGE_BYTES >> 20);
        return Err(Error::new(Code::LimitExceeded, message));
    }
    Command::try_from(decode::<Any>(bytes)?).map_err(|cause| malformed("the command", cause))
}

pub fn unsupported(command: &Command) -> Error {
    let name = command.type_url().rsplit('.').next().unwrap_or_default();
    Error::unsupported(format_args!("The command '{}' in this call", name.escape_debug()))
}

/// Each statement commits by itself, so no id can be one of ours.
pub fn check_no_transaction(id: Option<&bytes::Bytes>) -> Result<()> {
    if id.is_some_and(|id| !id.is_empty()) {
        Err(Error::unsupported("A transaction of several statements"))
    } else {
        Ok(())
    }
}
