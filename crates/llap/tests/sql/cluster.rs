//! Three daemons as child processes, for which a script's engine is the coordinator.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use llap_cluster::{Address, Coordinator, Trust, TrustOptions};
use llap_session::Engine;
use llap_stages::Cluster;
use sqllogictest::harness::Failed;
use tempfile::TempDir;

const NAME: &str = "scripts";
const COUNT: usize = 3;
/// The scripts of several configurations share the machine.
const TIMEOUT: Duration = Duration::from_secs(60);

/// They are killed when it is dropped.
pub struct Daemons {
    children: Vec<Child>,
    directory: TempDir,
}

impl Daemons {
    pub fn start(engine: &Engine) -> Result<Self, Failed> {
        let mut daemons = Self { children: Vec::new(), directory: tempfile::tempdir()? };
        let secret_file = daemons.directory.path().join("secret");
        std::fs::write(&secret_file, llap_cluster::new_secret())?;
        let mut addresses = Vec::new();
        for slot in 0..COUNT as u32 {
            let mut command = Command::new(env!("CARGO_BIN_EXE_llap"));
            command.args(["serve", "--role", "daemon", "--name", NAME, "--memory", "1g", "--web-port", "0"]);
            command.arg(format!("--hiveconf=llap.cluster.secret.file={}", secret_file.display()));
            command.args(["--hiveconf=hive.llap.daemon.rpc.port=0", "--data-dir"]);
            command.arg(daemons.directory.path().join(slot.to_string()));
            daemons.children.push(command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?);
            let output = daemons.children.last_mut().and_then(|child| child.stdout.as_mut());
            let mut lines =
                output.into_iter().flat_map(|it| BufReader::new(it).lines()).map_while(Result::ok);
            let port = lines.find_map(|line| line.strip_prefix("Tasks:")?.rsplit(':').next()?.parse().ok());
            addresses.push(Address { slot, host: "127.0.0.1".into(), port: port.ok_or("a daemon ended")? });
        }
        let trust = Trust::load(&TrustOptions {
            cluster_name: NAME.into(),
            secret_file,
            authority_file: None,
            identity_files: None,
            timeout: TIMEOUT,
        })?;
        let discovery = Arc::new(move || addresses.clone());
        let coordinator = Coordinator::start(discovery, engine.shuffle_directory(), trust)?;
        let began = std::time::Instant::now();
        while coordinator.members().slots.len() < COUNT {
            if began.elapsed() > TIMEOUT {
                return Err("the daemons did not join".into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        engine.coordinate(Arc::new(coordinator));
        Ok(daemons)
    }
}

impl Drop for Daemons {
    fn drop(&mut self) {
        for child in &mut self.children {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
