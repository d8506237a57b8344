//! A Java or Python process, and the exchange of messages with it over a socket that is its standard input.
//! What its code prints therefore never mixes with them.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Weak;

use llap_arrow::Timestamps;
use llap_core::{Code, Error, Result};
use llap_plan::Sandbox;
use rustix::event::PollFlags;

use crate::process::{Group, Process};
use crate::wire::{self, Reply, Request, Verb, malformed};
use crate::{java, options, python};

const MOST_REPLY_BYTES: u64 = 1 << 30;
const MOST_TRACE_BYTES: usize = 16 << 10;
/// A reply's buffer grows by this much at a time, so that a false size takes no memory.
const STEP_BYTES: usize = 4 << 20;
const SOCKET_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Java,
    Python,
}

impl Language {
    pub fn request(self, verb: Verb) -> Request {
        Request::new(verb, self.timestamps())
    }

    fn timestamps(self) -> Timestamps {
        if self == Self::Java { Timestamps::Exact } else { Timestamps::Truncated }
    }
}

pub(crate) struct Worker {
    pub language: Language,
    pub sandbox: Sandbox,
    /// The instances that are open in it, each with a sign of whether it is still needed.
    pub instances: HashMap<u64, Weak<()>>,
    /// Whether its last request has been answered in full, and without an error.
    pub is_ready: bool,
    socket: UnixStream,
    process: Process,
}

impl Worker {
    pub fn start(language: Language, sandbox: &Sandbox) -> Result<Self> {
        let options = options::current()?;
        let group = Group::new(&sandbox.resources, &options)?;
        let mut command = match language {
            Language::Java => java::command(&group, sandbox, &options)?,
            Language::Python => python::command(&group, &options)?,
        };
        let program = command.get_program().display().to_string();
        let start = || {
            let (socket, theirs) = UnixStream::pair()?;
            for end in [&socket, &theirs] {
                // The system may allow less, which only costs time.
                let _ = rustix::net::sockopt::set_socket_send_buffer_size(end, SOCKET_BYTES);
            }
            socket.set_nonblocking(true)?;
            command.stdin(OwnedFd::from(theirs));
            Ok((socket, Process::start(group, command, true, options)?))
        };
        let (socket, process) =
            start().map_err(|cause: std::io::Error| Error::io(format_args!("start {program}"), cause))?;
        Ok(Self {
            language,
            sandbox: sandbox.clone(),
            instances: HashMap::new(),
            is_ready: true,
            socket,
            process,
        })
    }

    pub fn directory(&self) -> &Path {
        self.process.directory()
    }

    /// Whether an idle worker is still there.
    pub fn wakes(&mut self) -> bool {
        self.process.forget_printed();
        !self.process.has_ended()
    }

    /// For a request that has one `VALUE`. `name` begins the message of an error.
    pub fn ask<T>(
        &mut self,
        name: &str,
        request: Request,
        read: impl FnOnce(&mut Reply) -> Result<T>,
    ) -> Result<T> {
        self.send(name, request)?;
        let value = self.next(name, read)?;
        let is_alone = value.is_some() && self.next(name, |_| Ok(()))?.is_none();
        self.is_ready = is_alone;
        value.filter(|_| is_alone).ok_or_else(|| failed(name, &malformed("it is not one value")))
    }

    pub fn send(&mut self, name: &str, request: Request) -> Result<()> {
        self.is_ready = false;
        let bytes = request.finish();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            match (&self.socket).write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) => self.wait_after(error.kind(), PollFlags::OUT, name)?,
            }
        }
        Ok(())
    }

    /// Reads the next `VALUE`, unless the request is done.
    pub fn next<T>(&mut self, name: &str, read: impl FnOnce(&mut Reply) -> Result<T>) -> Result<Option<T>> {
        let size = self.receive(wire::WORD, name)?.number()?;
        if size > MOST_REPLY_BYTES {
            return Err(failed(name, &malformed("it has over 1 GiB")));
        }
        let mut reply = self.receive(size as usize, name)?;
        let outcome = reply.number().and_then(|kind| match kind {
            wire::DONE => Ok(None),
            wire::VALUE => read(&mut reply).map(Some),
            wire::FAILED => {
                let trace = reply.text()?;
                Err(Error::new(
                    Code::Execution,
                    trace[..trace.floor_char_boundary(MOST_TRACE_BYTES)].trim_end(),
                ))
            }
            _ => Err(malformed("it is of no known kind")),
        });
        self.is_ready = matches!(outcome, Ok(None));
        outcome.map_err(|error| self.process.failure(Code::Execution, failed(name, &error).to_string()))
    }

    fn receive(&mut self, size: usize, name: &str) -> Result<Reply> {
        let (mut bytes, mut filled) = (Vec::<u8>::new(), 0);
        while filled < size {
            bytes.resize(bytes.len().max(size.min(filled + STEP_BYTES)), 0);
            match (&self.socket).read(&mut bytes[filled..]) {
                Ok(0) => return Err(self.process.death(name)),
                Ok(read) => filled += read,
                Err(error) => self.wait_after(error.kind(), PollFlags::IN, name)?,
            }
        }
        Ok(Reply { rest: bytes.into(), timestamps: self.language.timestamps() })
    }

    fn wait_after(&mut self, error: ErrorKind, wanted: PollFlags, name: &str) -> Result<()> {
        match error {
            ErrorKind::WouldBlock => self.process.wait(&[(self.socket.as_fd(), wanted)], name),
            ErrorKind::Interrupted => Ok(()),
            _ => Err(self.process.death(name)),
        }
    }
}

fn failed(name: &str, cause: &Error) -> Error {
    Error::new(Code::Execution, format!("{name} failed: {cause}"))
}
