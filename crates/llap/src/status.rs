//! `llap status`: the state of a service, with the flags, JSON and exit codes of `llapstatus`.
//!
//! ZooKeeper says which daemons run. YARN, if the service is there, says how many should.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use llap_registry::{Record, Service};
use serde_json::{Value, json};

use crate::daemon::DataDir;
use crate::discovery::{self, HOSTS};
use crate::parse_setting;
use crate::yarn::{Application, Client};

pub const USAGE: u8 = 10;
const REGISTRY: u8 = 40;
const OUTPUT: u8 = 50;

/// An exit code and its cause.
pub type Failure = (u8, String);

#[derive(clap::Args)]
pub struct Arguments {
    /// The service [default: the @name in hive.llap.daemon.service.hosts]
    #[arg(short, long)]
    name: Option<String>,
    /// Seconds to wait for the service to appear; a negative number has no limit
    #[arg(short, long = "findAppTimeout", default_value_t = 20, allow_negative_numbers = true)]
    find_app_timeout: i64,
    /// Wait until enough daemons run
    #[arg(short, long)]
    watch: bool,
    /// How many daemons should run. With it, YARN is not asked [default: YARN's number, or those that run]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    instances: Option<u32>,
    /// The share of them that is enough
    #[arg(short, long = "runningNodesThreshold", default_value_t = 1.0)]
    running_nodes_threshold: f64,
    /// Seconds between checks
    #[arg(short = 'i', long = "refreshInterval", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    refresh_interval: u64,
    /// Seconds after which --watch gives up
    #[arg(short = 't', long = "watchTimeout", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    watch_timeout: u64,
    /// Let --watch take a service that has ended on YARN for an earlier one, and wait for the next
    #[arg(short = 'l', long = "notLaunched")]
    not_launched: bool,
    /// Where the JSON goes [default: standard output]
    #[arg(short, long = "outputFile")]
    output_file: Option<PathBuf>,
    /// A setting, in place of that in the site files
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    hiveconf: Vec<(String, String)>,
    #[command(flatten)]
    data_dir: DataDir,
}

struct Status {
    application: Option<Application>,
    /// By slot. `None` if ZooKeeper has never listed one.
    daemons: Option<BTreeMap<u32, Record>>,
    desired: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NotFound,
    Launching,
    RunningPartial,
    RunningAll,
    Complete,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let Err((code, cause)) = report(arguments) else { return ExitCode::SUCCESS };
    eprintln!("Error: {cause}");
    ExitCode::from(code)
}

fn report(arguments: &Arguments) -> Result<(), Failure> {
    let usage = |cause: &dyn std::fmt::Display| (USAGE, cause.to_string());
    if !(0.0..=1.0).contains(&arguments.running_nodes_threshold) {
        return Err(usage(&"--runningNodesThreshold must be from 0 to 1"));
    }
    let data_dir = arguments.data_dir.path().map_err(|cause| usage(&cause))?;
    let given = [&arguments.hiveconf[..], &[discovery::without_metastore()]].concat();
    let setting = llap_session::read_settings(&data_dir, &given).map_err(|cause| usage(&cause))?;
    let name = arguments.name.clone().or_else(|| Some(setting(HOSTS)?.strip_prefix('@')?.to_owned()));
    let name = name.ok_or_else(|| usage(&"Name the service with --name"))?;
    let service = discovery::service(&setting, &name).map_err(|cause| usage(&cause))?;
    let yarn = Client::find().filter(|_| arguments.instances.is_none() && !name.starts_with('-'));
    if arguments.watch && arguments.instances.is_none() && yarn.is_none() {
        return Err(usage(&"--watch needs --instances, or Hadoop's yarn command on PATH"));
    }

    let status = wait(arguments, || Status::read(&service, yarn.as_ref(), &name, arguments.instances))?;
    let text = format!("{:#}\n", status.to_json(&name, arguments.running_nodes_threshold));
    let written = match &arguments.output_file {
        Some(path) => std::fs::write(path, text),
        None => std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()),
    };
    written.map_err(|cause| (OUTPUT, format!("Cannot write the status: {cause}")))
}

fn wait(arguments: &Arguments, read: impl Fn() -> Result<Status, Failure>) -> Result<Status, Failure> {
    let seconds = match arguments.watch {
        true => arguments.watch_timeout,
        false => arguments.find_app_timeout.try_into().unwrap_or(u64::MAX),
    };
    let (began, mut is_launched) = (Instant::now(), !arguments.not_launched);
    loop {
        let status = read();
        let is_awaited = match status.as_ref().map(|status| (status.state(), status)) {
            Ok((State::NotFound, _)) => true,
            Ok((State::Complete, _)) => arguments.watch && !is_launched,
            Ok((_, status)) => {
                is_launched = true;
                arguments.watch && !status.has_enough(arguments.running_nodes_threshold)
            }
            Err(_) => arguments.watch,
        };
        let left = Duration::from_secs(seconds).saturating_sub(began.elapsed());
        if !is_awaited || left.is_zero() {
            return status;
        }
        std::thread::sleep(left.min(Duration::from_secs(arguments.refresh_interval)));
    }
}

impl Status {
    fn read(
        service: &Service,
        yarn: Option<&Client>,
        name: &str,
        instances: Option<u32>,
    ) -> Result<Self, Failure> {
        let mut daemons = service.daemons().map_err(|cause| (REGISTRY, cause.to_string()))?;
        let is_elsewhere = daemons.iter().flatten().any(|(_, daemon)| daemon.container.is_none());
        let application =
            yarn.filter(|_| !is_elsewhere).map(|yarn| yarn.application(name)).transpose()?.flatten();
        let mut desired = instances.map(|count| count as usize).or(daemons.as_ref().map(BTreeMap::len));
        if let Some(application) = &application {
            // A killed container stays in ZooKeeper until its session expires.
            let is_running =
                |daemon: &Record| daemon.container.iter().any(|id| application.containers.contains(id));
            daemons.iter_mut().for_each(|daemons| daemons.retain(|_, daemon| is_running(daemon)));
            desired = application.desired_daemons;
        }
        Ok(Self { application, daemons, desired })
    }

    fn live(&self) -> usize {
        self.daemons.as_ref().map_or(0, BTreeMap::len)
    }

    fn state(&self) -> State {
        match (&self.application, &self.daemons) {
            (None, None) => State::NotFound,
            (Some(application), _) if application.has_ended => State::Complete,
            _ if self.live() == 0 => State::Launching,
            _ if Some(self.live()) < self.desired => State::RunningPartial,
            _ => State::RunningAll,
        }
    }

    fn has_enough(&self, threshold: f64) -> bool {
        self.live() > 0
            && self.desired.is_some_and(|desired| self.live() as f64 / desired as f64 >= threshold)
    }

    fn to_json(&self, name: &str, threshold: f64) -> Value {
        let state = match self.state() {
            State::NotFound => return json!({"state": "APP_NOT_FOUND", "runningThresholdAchieved": false}),
            State::Launching => "LAUNCHING",
            State::RunningPartial => "RUNNING_PARTIAL",
            State::RunningAll => "RUNNING_ALL",
            State::Complete => "COMPLETE",
        };
        let instances: Vec<_> =
            self.daemons.iter().flatten().map(|(slot, daemon)| instance(*slot, daemon)).collect();
        let mut status = json!({"amInfo": {"appName": name}, "state": state, "desiredInstances": self.desired,
            "liveInstances": self.live(), "runningThresholdAchieved": self.has_enough(threshold),
            "runningInstances": instances});
        if let Some(Application { id, start_time, finish_time, containers, .. }) = &self.application {
            status["amInfo"] =
                without_nulls(json!({"appName": name, "appType": "yarn-service", "appId": id}));
            status["appStartTime"] = json!(start_time);
            status["appFinishTime"] = json!(finish_time);
            status["launchingInstances"] = json!(containers.len().saturating_sub(self.live()));
        }
        without_nulls(status)
    }
}

fn instance(slot: u32, daemon: &Record) -> Value {
    let (container, port) = (daemon.container.as_ref().unwrap_or(&daemon.id), daemon.port);
    let (pages, status) = (&daemon.web_url, daemon.web_url.as_ref().map(|pages| format!("{pages}/status")));
    without_nulls(json!({"hostname": daemon.host, "containerId": container, "slot": slot, "webUrl": pages,
        "statusUrl": status, "rpcPort": port, "mgmtPort": port, "shufflePort": port}))
}

/// Hive leaves out what it does not know.
fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
