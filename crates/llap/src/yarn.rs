//! What YARN says of a service. Hadoop's own client asks, since it knows the site's addresses and logins.

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::status::Failure;

/// The components of a service. Hive has the first.
pub const DAEMONS: &str = "llap";
pub const EXECUTORS: &str = "executor";

/// The exit codes of `llapstatus`.
const YARN_FAILED: u8 = 20;
const NO_CLIENT: u8 = 30;
const CLIENT_FAILED: u8 = 31;

/// The client itself tries for a quarter of an hour.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
/// How its two implementations say that they know no such service.
const UNKNOWN: [&str; 3] = ["not found", "does not exist", "doesn't exist"];

pub struct Client(PathBuf);

pub struct Application {
    pub id: Option<String>,
    pub has_ended: bool,
    /// In milliseconds since 1970.
    pub start_time: Option<u64>,
    pub finish_time: Option<u64>,
    /// `None` until the application master runs.
    pub desired_daemons: Option<usize>,
    /// The ids of the daemons' containers.
    pub containers: Vec<String>,
}

impl Client {
    /// JavaScript's package manager has the same name, and no `hdfs` beside it.
    pub fn find() -> Option<Self> {
        let home = std::env::var_os("HADOOP_HOME").map(|home| PathBuf::from(home).join("bin"));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut directories =
            home.into_iter().chain(std::env::split_paths(&path)).filter(|it| it.is_absolute());
        let directory = directories.find(|it| it.join("yarn").is_file() && it.join("hdfs").is_file())?;
        Some(Self(directory.join("yarn")))
    }

    /// `None` if YARN knows no such service.
    pub fn application(&self, name: &str) -> Result<Option<Application>, Failure> {
        let failure =
            |code, cause: &str| (code, format!("Cannot ask YARN through {}: {cause}", self.0.display()));
        let ask = |name| {
            let output = self.ask(name).map_err(|cause| failure(NO_CLIENT, &cause.to_string()))?;
            output.ok_or_else(|| failure(YARN_FAILED, "it does not answer"))
        };
        let output = ask(name)?;
        // Lines of its log come before and after.
        let Some(start) = output.find("\n{") else {
            let is_unknown =
                |line: &str| line.contains(name) && UNKNOWN.iter().any(|words| line.contains(words));
            let cause = output.trim_end().lines().last().unwrap_or("it said nothing");
            return if output.lines().any(is_unknown) { Ok(None) } else { Err(failure(YARN_FAILED, cause)) };
        };
        let service = serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next();
        let service =
            service.and_then(Result::ok).ok_or_else(|| failure(CLIENT_FAILED, "its answer is no JSON"))?;
        let mut application = Application::of(&service);
        // Only the report of the application has its end, and that is text.
        if let Some(id) = service["id"].as_str().filter(|_| application.has_ended) {
            let report = ask(id)?;
            let time = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)?.parse().ok());
            application.start_time = time("Start-Time : ");
            application.finish_time = time("Finish-Time : ");
        }
        Ok(Some(application))
    }

    /// All that it prints, after a line break, or `None` if it takes too long.
    fn ask(&self, name: &str) -> std::io::Result<Option<String>> {
        let mut file = tempfile::tempfile()?;
        let mut command = Command::new(&self.0);
        command.args(["app", "-status", name]).stdin(Stdio::null());
        let mut child = command.stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
        let began = Instant::now();
        while child.try_wait()?.is_none() {
            if began.elapsed() > PATIENCE {
                child.kill()?;
                return child.wait().map(|_| None);
            }
            std::thread::sleep(POLL);
        }
        let mut output = b"\n".to_vec();
        file.rewind()?;
        file.read_to_end(&mut output)?;
        Ok(Some(String::from_utf8_lossy(&output).into_owned()))
    }
}

impl Application {
    fn of(service: &Value) -> Self {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let id = |object: &Value| object["id"].as_str().map(str::to_owned);
        let daemons =
            items(&service["components"]).into_iter().find(|it| it["name"] == DAEMONS).unwrap_or_default();
        Self {
            id: id(service),
            has_ended: ["STOPPED", "FAILED", "SUCCEEDED"].iter().any(|state| service["state"] == *state),
            start_time: service["launch_time"].as_u64(),
            finish_time: None,
            desired_daemons: daemons["number_of_containers"].as_u64().map(|count| count as usize),
            containers: items(&daemons["containers"]).iter().filter_map(id).collect(),
        }
    }
}
