//! `llap serve --daemons`: a cluster on this machine, whose daemons end with their coordinator.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use llap_session::EngineOptions;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use crate::Result;
use crate::discovery::HOSTS;

pub const NAME: &str = "local";
const SITE_FILES: [&str; 4] = ["core-site.xml", "hdfs-site.xml", "hive-site.xml", "hiveserver2-site.xml"];
/// Each daemon has a port and a disk cache of its own, and stays out of ZooKeeper.
const APART: [(&str, &str); 4] = [
    ("llap.cluster.bind.host", "127.0.0.1"),
    ("hive.llap.daemon.rpc.port", "0"),
    ("hive.llap.io.allocator.mmap.path", ""),
    (HOSTS, ""),
];

pub struct Daemons(Vec<Child>);

impl Daemons {
    /// Changes `options` to those of their coordinator. All get an equal share of its memory.
    pub fn start(count: u8, options: &mut EngineOptions) -> Result<Self> {
        let share = llap_session::memory_limit_bytes(options.memory_bytes)? / (usize::from(count) + 1);
        let root = options.data_dir.join("cluster");
        fs::create_dir_all(&root).map_err(|cause| format!("Cannot create {}: {cause}", root.display()))?;
        let secret = root.join("secret");
        if !secret.exists() {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&secret)?;
            writeln!(file, "{}", llap_cluster::new_secret())?;
        }
        options.memory_bytes = Some(share);
        options.settings.push(("llap.cluster.secret.file".to_owned(), secret.display().to_string()));

        let (mut daemons, mut addresses) = (Self(Vec::new()), Vec::new());
        for number in 1..=count {
            let data_dir = root.join(format!("daemon-{number}"));
            fs::create_dir_all(&data_dir)?;
            for name in SITE_FILES.into_iter().filter(|name| !data_dir.join(name).is_symlink()) {
                symlink(format!("../../{name}"), data_dir.join(name))?;
            }
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["serve", "--role", "daemon", "--name", NAME, "--memory", &share.to_string()]);
            command.args(["--web-port", "0"]);
            let settings = options.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            command.args(
                settings
                    .chain(APART)
                    .chain([crate::flight::of_local_daemons(&options.settings)])
                    .map(|(key, value)| format!("--hiveconf={key}={value}")),
            );
            // Ctrl-C reaches only the coordinator, which stops them after its last query.
            command
                .arg("--data-dir")
                .arg(data_dir)
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .process_group(0);
            // SAFETY: between fork and exec it makes one system call, and allocates nothing.
            unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::INT))?)) };
            let mut child = command.spawn()?;
            let line = child.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
            daemons.0.push(child);
            let address = line.and_then(|line| Some(line.strip_prefix("Tasks:")?.trim().to_owned()));
            addresses.push(address.ok_or_else(|| format!("Daemon {number} did not start"))?);
        }
        options.settings.push((HOSTS.to_owned(), addresses.join(",")));
        Ok(daemons)
    }
}

impl Drop for Daemons {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = kill_process(Pid::from_child(child), Signal::INT);
            let _ = child.wait();
        }
    }
}
