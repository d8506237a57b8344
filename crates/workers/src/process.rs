//! A child process that runs users' code, and the waiting for it.
//!
//! It runs in a process group with a small shell, whose input is a pipe from the daemon. However the
//! daemon ends, that pipe closes, and the shell kills the group and removes its directory.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_core::{Cancellation, Code, Error, Result};
use llap_plan::Resource;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource as Limit, Rlimit, Signal, kill_process_group, setrlimit};
use tempfile::TempDir;

use crate::{Options, resources};

/// It ignores the signals that a terminal or a service manager sends to all at once.
const WATCHER: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$0"; kill -s KILL 0"#;
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// A process computes in the place of the thread that waits for it, which so keeps its executor. Past
/// this time it may be asleep or hung, and other queries go first.
const COMPUTING: Duration = Duration::from_millis(100);
/// How often a wait looks for cancellation.
const TICK: Duration = Duration::from_millis(20);
const PRINTED_BYTES: usize = 8 << 10;

pub(crate) struct Process {
    child: Child,
    group: Group,
    /// `None` once it is closed.
    printing: Option<PipeReader>,
    /// The end of what it has printed.
    printed: Vec<u8>,
    options: Arc<Options>,
}

/// A private directory and a process group, which both go when it is dropped.
pub(crate) struct Group {
    watcher: Child,
    directory: TempDir,
    /// The user and group ids, if they are not the daemon's.
    account: Option<(u32, u32)>,
}

impl Group {
    pub fn new(files: &[Resource], options: &Options) -> Result<Self> {
        let failed = |cause| Error::io("prepare a directory for users' code", cause);
        let account = options.user.as_deref().map(account).transpose()?;
        let mut builder = tempfile::Builder::new();
        let directory = builder.prefix("llap-worker-").permissions(Permissions::from_mode(0o700));
        let directory = directory.tempdir().map_err(failed)?;
        let mut watcher = isolated(Path::new("/bin/sh"), None);
        watcher.args(["-c", WATCHER]).arg(directory.path()).current_dir("/").process_group(0);
        let watcher = watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let group = Self { watcher: watcher.map_err(failed)?, directory, account };
        for file in files {
            let (path, bytes) = (group.directory().join(&file.name), resources::read(&file.digest)?);
            group.write(&path, &bytes).map_err(failed)?;
        }
        Ok(group)
    }

    /// The process can read and run the file, whatever the daemon's umask.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        fs::write(path, bytes).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o555)))
    }

    pub fn make_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// `program` may take `memory_bytes` for its data.
    pub fn command(&self, program: &Path, memory_bytes: usize) -> Command {
        let mut command = isolated(program, Some(memory_bytes as u64));
        command.current_dir(self.directory()).process_group(self.watcher.id() as i32);
        command.envs([("HOME", self.directory()), ("TMPDIR", self.directory())]);
        command.envs([("LANG", "C.UTF-8"), ("TZ", "UTC")]);
        // There is a process for each executor already.
        command.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        command
    }

    fn kill(&self) {
        let _ = kill_process_group(Pid::from_child(&self.watcher), Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group's id is not free for another until the watcher has been waited for.
        self.kill();
        let _ = self.watcher.wait();
    }
}

impl Process {
    /// Gathers its standard error, and with `gathers_output` its standard output too.
    pub fn start(
        group: Group,
        mut command: Command,
        gathers_output: bool,
        options: Arc<Options>,
    ) -> io::Result<Self> {
        // Only now, so that no process of that user could put a link where a file was to be written.
        if let Some((user, user_group)) = group.account {
            let refused = |cause| io::Error::other(format!("cannot act as llap.worker.user: {cause}"));
            chown(group.directory(), Some(user), Some(user_group)).map_err(refused)?;
        }
        let (printing, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&printing, true)?;
        if gathers_output {
            command.stdout(writer.try_clone()?);
        }
        let child = spawn(command.stderr(writer))?;
        Ok(Self { child, group, printing: Some(printing), printed: Vec::new(), options })
    }

    pub fn directory(&self) -> &Path {
        self.group.directory()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns once one of `wanted` is ready. Fails if the statement is cancelled, or at the time limit.
    pub fn wait(&mut self, wanted: &[(BorrowedFd, PollFlags)], name: &str) -> Result<()> {
        self.wait_until(name, &mut |process| process.poll(wanted, TICK))
    }

    /// For a process that has closed its output.
    pub fn wait_for_end(&mut self, name: &str) -> Result<ExitStatus> {
        self.wait_until(name, &mut |process| {
            process.poll(&[], Duration::from_millis(1));
            process.has_ended()
        })?;
        self.child.wait().map_err(|cause| Error::io(format_args!("wait for {name}"), cause))
    }

    /// The error for a process that has stopped talking.
    pub fn death(&mut self, name: &str) -> Error {
        let started = Instant::now();
        while !self.has_ended() && started.elapsed() < 10 * COMPUTING {
            self.poll(&[], Duration::from_millis(1));
        }
        let how = match self.child.try_wait() {
            Ok(Some(status)) => format!("its process ended ({status})"),
            _ => "its process closed the connection".to_owned(),
        };
        self.failure(Code::Execution, format!("{name} failed: {how}"))
    }

    /// An error that also shows what was printed last.
    pub fn failure(&mut self, code: Code, mut message: String) -> Error {
        self.gather();
        let printed = String::from_utf8_lossy(&self.printed);
        if !printed.trim().is_empty() {
            message += &format!("\nIt printed:\n{}", printed.trim_end());
        }
        Error::new(code, message)
    }

    /// So that one statement's error does not show what was printed for another.
    pub fn forget_printed(&mut self) {
        self.gather();
        self.printed.clear();
    }

    fn wait_until(&mut self, name: &str, is_ready: &mut dyn FnMut(&mut Self) -> bool) -> Result<()> {
        let (started, cancellation) = (Instant::now(), llap_core::cancellation());
        let limit = self.options.timeout.unwrap_or(Duration::MAX);
        let mut wait_for = |time: Duration| {
            while started.elapsed() < time {
                cancellation.as_ref().map_or(Ok(()), Cancellation::check)?;
                if is_ready(self) {
                    return Ok(true);
                }
            }
            Ok::<_, Error>(false)
        };
        if wait_for(COMPUTING.min(limit))? || llap_core::waiting(|| wait_for(limit))? {
            return Ok(());
        }
        // Both kinds of worker answer it by printing their stacks.
        let _ = rustix::process::kill_process(Pid::from_child(&self.child), Signal::QUIT);
        let asked = Instant::now();
        llap_core::waiting(|| {
            while asked.elapsed() < 3 * COMPUTING {
                self.poll(&[], TICK);
            }
        });
        let message = format!("{name} was stopped: it gave no answer for {limit:?} (llap.worker.timeout)");
        Err(self.failure(Code::TimedOut, message))
    }

    /// Whether one of `wanted` became ready within `time`.
    fn poll(&mut self, wanted: &[(BorrowedFd, PollFlags)], time: Duration) -> bool {
        let printing = self.printing.iter().map(|pipe| (pipe.as_fd(), PollFlags::IN));
        let all = wanted.iter().copied().chain(printing);
        let mut all: Vec<_> = all.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        let _ = poll(&mut all, Timespec::try_from(time).ok().as_ref());
        let (own, printing) = all.split_at(wanted.len());
        let [is_ready, has_printed] =
            [own, printing].map(|fds| fds.iter().any(|it| !it.revents().is_empty()));
        if has_printed {
            self.gather();
        }
        is_ready
    }

    /// Reads no more than a pipe holds, because a process may print without end.
    fn gather(&mut self) {
        let mut buffer = [0; 64 << 10];
        match self.printing.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(0)) => self.printing = None,
            Some(Ok(length)) => {
                self.printed.extend_from_slice(&buffer[..length]);
                self.printed.drain(..self.printed.len().saturating_sub(PRINTED_BYTES));
            }
            _ => {}
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.kill();
        // It may have left the group.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A file that was just written cannot be run while a process that another thread is starting still
/// has a copy of its descriptor.
fn spawn(command: &mut Command) -> io::Result<Child> {
    for _ in 0..50 {
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => std::thread::sleep(TICK),
            other => return other,
        }
    }
    command.spawn()
}

/// A command that inherits no variable and no descriptor.
fn isolated(program: &Path, memory_bytes: Option<u64>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH);
    let most_descriptors = rustix::process::getrlimit(Limit::Nofile).current.unwrap_or(1 << 20);
    let restrict = move || {
        setrlimit(Limit::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        if memory_bytes.is_some() {
            setrlimit(Limit::Data, Rlimit { current: memory_bytes, maximum: memory_bytes })?;
        }
        // SAFETY: these calls take no pointers, and only mark descriptors to be closed by `exec`.
        unsafe {
            if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
                for descriptor in 3..most_descriptors.min(1 << 20) as i32 {
                    libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                }
            }
        }
        Ok(())
    };
    // SAFETY: `restrict` makes only system calls, so it neither allocates nor locks after the fork.
    unsafe { command.pre_exec(restrict) };
    command
}

/// Finds a program as a shell of the daemon's would.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
    let mut candidates: Vec<_> = match name.contains('/') {
        true => vec![name.into()],
        false => std::env::split_paths(&path).map(|directory| directory.join(name)).collect(),
    };
    candidates.retain(|path| path.is_file());
    std::path::absolute(candidates.first()?).ok()
}

/// The ids of a user and of its group, by whichever database the system uses.
fn account(user: &str) -> Result<(u32, u32)> {
    let id = |flag| {
        let output = Command::new("id").args([flag, "--", user]).stdin(Stdio::null()).output().ok()?;
        String::from_utf8_lossy(&output.stdout).trim().parse().ok()
    };
    id("-u").zip(id("-g")).ok_or_else(|| {
        Error::new(Code::InvalidSetting, format!("llap.worker.user names '{user}', who is not a user here"))
    })
}
