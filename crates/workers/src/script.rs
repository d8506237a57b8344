//! The process of a `TRANSFORM`, which reads rows as lines and writes others.
//!
//! One thread both writes and reads, whichever the process allows, so neither side can block the other.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use llap_core::array::Rows;
use llap_core::text::TimeZone;
use llap_core::{Code, Error, Field, Result};
use llap_plan::{Routine, Script};
use rustix::event::PollFlags;

use crate::options;
use crate::process::{Group, Process, find_program};

/// Output is parsed once there is this much of it, or the process has to be waited for.
const BLOCK_BYTES: usize = 256 << 10;
const MOST_LINE_BYTES: usize = 64 << 20;

/// A row format.
pub trait Lines: Send {
    /// Appends a line for each row.
    fn write(&self, rows: &Rows, out: &mut Vec<u8>) -> Result<()>;

    /// `text` holds whole lines.
    fn parse(&self, text: &[u8]) -> Result<Rows>;
}

pub struct Transform {
    title: String,
    may_stop_reading: bool,
    input_format: Box<dyn Lines>,
    output_format: Box<dyn Lines>,
    /// Either is `None` once it is closed.
    input: Option<PipeWriter>,
    output: Option<PipeReader>,
    unwritten: Vec<u8>,
    written: usize,
    unparsed: Vec<u8>,
    /// How many of those bytes are whole lines.
    whole: usize,
    is_finishing: bool,
    process: Process,
}

impl Transform {
    /// Fails if a row format is unknown, or cannot have the routine's columns.
    pub fn check(routine: &Routine, script: &Script, zone: &TimeZone) -> Result<()> {
        words(&script.command)?;
        formats(routine, script, zone).map(drop)
    }

    pub fn start(routine: &Routine, script: &Script, zone: &TimeZone) -> Result<Self> {
        let (options, [input_format, output_format]) = (options::current()?, formats(routine, script, zone)?);
        let (words, group) =
            (words(&script.command)?, Group::new(&routine.program.sandbox.resources, &options)?);
        let mut command = group.command(&locate(&words[0], group.directory()), options.memory_bytes);
        command.args(&words[1..]).env("PYTHONUTF8", "1");
        let start = || {
            let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
            rustix::io::ioctl_fionbio(&input, true)?;
            rustix::io::ioctl_fionbio(&output, true)?;
            command.stdin(their_input).stdout(their_output);
            Ok((input, output, Process::start(group, command, false, options)?))
        };
        let (input, output, process) = start().map_err(|cause: io::Error| {
            Error::new(Code::Execution, format!("Cannot start the script '{}': {cause}", script.command))
                .with_hint((cause.kind() == ErrorKind::NotFound).then(|| "Use ADD FILE first".to_owned()))
        })?;
        Ok(Self {
            title: format!("The script '{}'", script.command),
            may_stop_reading: script.may_stop_reading,
            input_format,
            output_format,
            input: Some(input),
            output: Some(output),
            unwritten: Vec::new(),
            written: 0,
            unparsed: Vec::new(),
            whole: 0,
            is_finishing: false,
            process,
        })
    }

    /// Call [`Self::next_rows`] until it gives nothing, after this and after [`Self::finish`].
    pub fn feed(&mut self, rows: &Rows) -> Result<()> {
        self.written = 0;
        self.unwritten.clear();
        if self.input.is_some() { self.input_format.write(rows, &mut self.unwritten) } else { Ok(()) }
    }

    pub fn finish(&mut self) {
        (self.input, self.is_finishing) = (None, true);
    }

    /// Nothing once the process has taken what it was fed, or after [`Self::finish`] once it has ended well.
    pub fn next_rows(&mut self) -> Result<Option<Rows>> {
        loop {
            let has_moved = self.write()? | self.read()?;
            if self.whole >= BLOCK_BYTES || (self.whole > 0 && !has_moved) {
                let rows = self.output_format.parse(&self.unparsed[..self.whole]);
                self.unparsed.drain(..std::mem::take(&mut self.whole));
                let failed = |error| Error::new(Code::Execution, format!("{} failed: {error}", self.title));
                return rows.map(Some).map_err(failed);
            }
            let input = self.input.as_ref().filter(|_| self.written < self.unwritten.len());
            match (input, &self.output) {
                (None, _) if !self.is_finishing => return Ok(None),
                _ if has_moved => {}
                (None, None) => return self.check_end().map(|()| None),
                (input, output) => {
                    let input = input.map(|pipe| (pipe.as_fd(), PollFlags::OUT));
                    let output = output.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN));
                    self.process.wait(&Vec::from_iter(input.into_iter().chain(output)), &self.title)?;
                }
            }
            llap_core::cancellation().map_or(Ok(()), |cancellation| cancellation.check())?;
        }
    }

    /// Says whether anything happened, as [`Self::read`] does.
    fn write(&mut self) -> Result<bool> {
        let rest = &self.unwritten[self.written..];
        let Some(input) = self.input.as_mut().filter(|_| !rest.is_empty()) else { return Ok(false) };
        match input.write(rest) {
            Ok(written) => self.written += written,
            Err(error) if is_transient(&error) => return Ok(false),
            Err(_) if self.may_stop_reading => self.input = None,
            Err(_) => {
                let error = self.process.death(&format!("{}, which had rows left to read,", self.title));
                let hint = "If it means to stop early, set hive.exec.script.allow.partial.consumption=true";
                return Err(error.with_hint(hint.to_owned()));
            }
        }
        Ok(true)
    }

    fn read(&mut self) -> Result<bool> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let mut buffer = [0; 64 << 10];
        match output.read(&mut buffer) {
            Ok(0) => (self.output, self.whole) = (None, self.unparsed.len()),
            Ok(read) => {
                if let Some(end) = memchr::memrchr(b'\n', &buffer[..read]) {
                    self.whole = self.unparsed.len() + end + 1;
                }
                self.unparsed.extend_from_slice(&buffer[..read]);
            }
            Err(error) if is_transient(&error) => return Ok(false),
            Err(error) => return Err(Error::io("read the output of a script", error)),
        }
        if self.unparsed.len() - self.whole > MOST_LINE_BYTES {
            return Err(Error::new(
                Code::LimitExceeded,
                format!("{} wrote a line of over 64 MiB", self.title),
            ));
        }
        Ok(true)
    }

    fn check_end(&mut self) -> Result<()> {
        let status = self.process.wait_for_end(&self.title)?;
        if status.success() { Ok(()) } else { Err(self.process.death(&self.title)) }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn formats(routine: &Routine, script: &Script, zone: &TimeZone) -> Result<[Box<dyn Lines>; 2]> {
    let lines = options::current()?.lines;
    let field =
        |(index, input): (usize, &llap_core::DataType)| Field::new(format!("_col{index}"), input.clone());
    let inputs: Vec<_> = routine.inputs().enumerate().map(field).collect();
    Ok([lines(&script.input, &inputs, zone)?, lines(&script.output, routine.columns(), zone)?])
}

/// As in Hive, a program is sought on the daemon's `PATH` and then among the added files.
fn locate(program: &str, directory: &Path) -> PathBuf {
    let installed = if program.contains('/') { None } else { find_program(program) };
    installed.unwrap_or_else(|| directory.join(program))
}

/// Cuts a command at spaces outside quotes, as Hive does. No shell sees it.
pub(crate) fn words(command: &str) -> Result<Vec<String>> {
    let (mut words, mut start, mut quote) = (Vec::new(), 0, None);
    for (index, letter) in command.char_indices().chain([(command.len(), ' ')]) {
        match (letter, quote) {
            (' ', _) if quote.is_none() || index == command.len() => {
                let word = &command[start..index];
                let inside = |mark| word.strip_prefix(mark)?.strip_suffix(mark);
                words.extend(
                    (!word.is_empty()).then(|| inside('\'').or(inside('"')).unwrap_or(word).to_owned()),
                );
                start = index + 1;
            }
            ('\'' | '"', None) => quote = Some(letter),
            (_, Some(open)) if open == letter => quote = None,
            _ => {}
        }
    }
    if words.is_empty() { Err(Error::semantic("The command of a TRANSFORM is empty")) } else { Ok(words) }
}
