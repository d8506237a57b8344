//! Executors that live for one query, so that heavy work leaves the daemons and their caches alone.
//!
//! They are daemons without a cache: child processes of the coordinator, at a low priority, that know
//! only a secret made for that query. One query has them at a time, which bounds their memory.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_cluster::{Address, Coordinator, Trust, TrustOptions};
use llap_core::{Cancellation, Error, Result};
use llap_session::{Engine, EngineOptions};
use llap_stages::{Cluster, Finished, Job, Members};
use parking_lot::Mutex;
use rustix::process::{Signal, nice, set_parent_process_death_signal};
use tempfile::TempDir;

const NAME: &str = "short-lived";
const NICENESS: i32 = 10;
/// A child's death breaks its connection at once, and a busy machine may keep a live one waiting.
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
/// They override what the coordinator was started with.
const SETTINGS: [&str; 7] = [
    "hive.llap.daemon.rpc.port=0",
    "hive.llap.daemon.service.hosts=",
    "hive.zookeeper.quorum=",
    "llap.cluster.bind.host=127.0.0.1",
    "llap.cluster.tls.ca.file=",
    "llap.cluster.tls.certificate.file=",
    "llap.cluster.tls.key.file=",
];

/// What makes a daemon an executor, here or in a service's containers.
pub fn executor_settings() -> [(String, String); 4] {
    [
        (crate::flight::PORT, ""),
        ("hive.llap.io.memory.size", "0"),
        ("hive.llap.io.allocator.mmap", "false"),
        (crate::member::EXECUTOR, "true"),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()))
}

pub struct ShortLived {
    coordinator: EngineOptions,
    directory: PathBuf,
    count: u32,
    memory: String,
    turn: Mutex<()>,
}

/// It is killed when it is dropped.
struct Executor(Child);

impl ShortLived {
    /// `options` are those that `engine` was opened with.
    pub fn new(engine: &Engine, options: EngineOptions) -> Self {
        let setting = |key| engine.cluster_setting(key).unwrap_or_default();
        Self {
            coordinator: options,
            directory: engine.shuffle_directory(),
            count: setting("llap.cluster.short.lived.executors").parse().unwrap_or(1),
            memory: setting("llap.cluster.short.lived.memory"),
            turn: Mutex::default(),
        }
    }

    fn private_directory(&self) -> Result<TempDir> {
        tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&self.directory)
            .map_err(failure)
    }

    fn start(&self, data_dir: &Path, secret_file: &Path) -> std::io::Result<(Executor, u16)> {
        fs::create_dir(data_dir)?;
        for entry in fs::read_dir(fs::canonicalize(&self.coordinator.data_dir)?)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().ends_with(b"-site.xml") {
                symlink(entry.path(), data_dir.join(entry.file_name()))?;
            }
        }
        let inherited = self.coordinator.settings.iter().map(|(key, value)| format!("{key}={value}"));
        let secret = format!("llap.cluster.secret.file={}", secret_file.display());
        // The path of the binary may hold another release by now.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("llap").args(["serve", "--role", "executor", "--name", NAME, "--web-port", "0"]);
        command.args(["--memory", &self.memory]).arg("--data-dir").arg(data_dir);
        for setting in inherited.chain(SETTINGS.map(String::from)).chain([secret]) {
            command.arg("--hiveconf").arg(setting);
        }
        let in_child = || {
            let _ = nice(NICENESS);
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(in_child) };
        let mut executor = Executor(command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?);
        let lines = executor.0.stdout.as_mut().into_iter().flat_map(|output| BufReader::new(output).lines());
        let port = lines
            .map_while(|line| line.ok())
            .find_map(|line| line.strip_prefix("Tasks:")?.rsplit(':').next()?.parse().ok());
        Ok((executor, port.ok_or_else(|| std::io::Error::other("it ended, and the log says why"))?))
    }

    fn run_alone(&self, job: &Arc<Job>, cancellation: &Cancellation) -> Result<Finished> {
        let (scratch, results) = (self.private_directory()?, Arc::new(self.private_directory()?));
        let secret_file = scratch.path().join("secret");
        fs::write(&secret_file, llap_cluster::new_secret()).map_err(failure)?;
        let (mut executors, mut addresses) = (Vec::new(), Vec::new());
        for slot in 0..self.count {
            cancellation.check()?;
            let (executor, port) =
                self.start(&scratch.path().join(slot.to_string()), &secret_file).map_err(failure)?;
            executors.push(executor);
            addresses.push(Address { slot, host: "127.0.0.1".into(), port });
        }
        let (authority_file, identity_files) = (None, None);
        let trust = TrustOptions {
            cluster_name: NAME.into(),
            secret_file,
            authority_file,
            identity_files,
            timeout: TIMEOUT,
        };
        let discovery = Arc::new(move || addresses.clone());
        let coordinator = Coordinator::start(discovery, results.path().join("rows"), Trust::load(&trust)?)?;
        let began = Instant::now();
        while coordinator.members().slots.len() < executors.len() && began.elapsed() < TIMEOUT {
            cancellation.check()?;
            std::thread::sleep(POLL);
        }

        let finished = coordinator.run(job, cancellation)?;
        let mut finished =
            finished.ok_or_else(|| Error::io("finish the query", "its executors have ended"))?;
        for feed in finished.feeds.values_mut() {
            let (rows, directory) = (feed.clone(), results.clone());
            *feed = Arc::new(move || {
                let _kept_while_rows_are_read = &directory;
                rows()
            });
        }
        Ok(finished)
    }
}

impl Cluster for ShortLived {
    fn members(&self) -> Members {
        Members { slots: (0..self.count).collect(), share_local_files: true }
    }

    fn run(&self, job: &Arc<Job>, cancellation: &Cancellation) -> Result<Option<Finished>> {
        llap_core::waiting(|| {
            loop {
                cancellation.check()?;
                if let Some(_turn) = self.turn.try_lock_for(POLL) {
                    return self.run_alone(job, cancellation).map(Some);
                }
            }
        })
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn failure(cause: std::io::Error) -> Error {
    Error::io("start a short-lived executor", cause)
}
