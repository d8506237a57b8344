//! `llap serve`: the daemon, in the foreground until SIGTERM or SIGINT.
//!
//! SIGTERM lets statements end first. SIGINT, or a second signal, cancels them.

use llap_session::EngineOptions;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::daemon::{Daemon, DataDir};
use crate::{Result, parse_setting};

pub const DEFAULT_PORT: u16 = 10000;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    data_dir: DataDir,
    /// The HiveServer2 port; 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// The port of the console and of monitoring; 0 picks a free one [default: 15002 if it is free]
    #[arg(long, value_name = "PORT")]
    web_port: Option<u16>,
    /// The port of Arrow Flight SQL; 0 picks a free one [default: none]
    #[arg(long, value_name = "PORT")]
    flight_port: Option<u16>,
    /// The limit for the cache and queries together, such as 8g [default: detected]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
    /// Refuse every change to data or schema, and neither compact nor clean
    #[arg(long)]
    read_only: bool,
    /// A setting of the daemon, or a default for its sessions
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    hiveconf: Vec<(String, String)>,
    /// Jars, or directories of them, with commas, for all sessions' functions and formats
    #[arg(long, value_name = "PATHS")]
    auxjars: Option<String>,
    /// Be a member of a cluster
    #[arg(long, requires = "name")]
    role: Option<Role>,
    /// The cluster's name
    #[arg(long, requires = "role")]
    name: Option<String>,
    /// Start this many daemons on this machine, and coordinate them. They share --memory
    #[arg(long, value_name = "COUNT", conflicts_with = "role", value_parser = clap::value_parser!(u8).range(1..))]
    daemons: Option<u8>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Takes clients' queries, and hands their stages to the daemons
    Coordinator,
    /// Caches its share of the tables, and runs tasks on it
    Daemon,
    /// Has no cache, and runs the tasks that are kept off the daemons
    Executor,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let data_dir = arguments.data_dir.path()?;
    let mut options = EngineOptions {
        data_dir: data_dir.clone(),
        memory_bytes: arguments.memory,
        settings: arguments
            .hiveconf
            .into_iter()
            .chain(arguments.flight_port.map(|port| (crate::flight::PORT.to_owned(), port.to_string())))
            .chain(arguments.read_only.then(crate::read_only_setting))
            .chain(arguments.auxjars.map(|jars| ("hive.aux.jars.path".to_owned(), jars)))
            .collect(),
    };
    if let Some(Role::Executor) = arguments.role {
        options.settings.extend(crate::short_lived::executor_settings());
    }
    if let (Some(Role::Daemon | Role::Executor), Some(name)) = (arguments.role, &arguments.name) {
        return crate::member::serve_tasks(options, name, arguments.web_port);
    }
    let local =
        arguments.daemons.map(|count| crate::local::Daemons::start(count, &mut options)).transpose()?;
    let cluster = arguments.name.as_deref().or(local.as_ref().map(|_| crate::local::NAME));
    let engine = Daemon::open_engine(options.clone())?;
    if let Some(name) = cluster {
        crate::member::coordinate(&engine, name)?;
        engine.offload_to(std::sync::Arc::new(crate::short_lived::ShortLived::new(&engine, options)));
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let gate = llap_auth::Gate::open(&llap_auth::Settings(engine.authentication_settings()), &data_dir)?;
    let daemon = Daemon::start_behind(gate, engine.clone(), &data_dir, arguments.port)?;
    let flight = crate::flight::serve(&engine, daemon.server.gate())?;
    let registration = crate::discovery::register_server(&engine, &daemon.server, cluster.is_some())?;
    let web = announce(&daemon, arguments.web_port)?;
    flight.iter().for_each(|flight| println!("Flight:   {}", flight.url()));
    let signal = signals.forever().next();
    // New clients go elsewhere while the old ones finish.
    drop(registration);
    if signal == Some(SIGTERM) {
        let (began, mut is_urgent) = (std::time::Instant::now(), false);
        let mut should_stop = || {
            is_urgent |= signals.pending().next().is_some();
            is_urgent
        };
        daemon.server.drain(&mut should_stop);
        let mut is_over = || began.elapsed() > engine.client_limits().drain || should_stop();
        flight.iter().for_each(|flight| flight.drain(&mut is_over));
        web.drain(is_over);
    }
    Ok(())
}

/// Opens the web port, and prints the addresses.
pub fn announce(daemon: &Daemon, web_port: Option<u16>) -> Result<llap_web::Web> {
    let web = crate::web::of_server(&daemon.engine, daemon.server.gate(), web_port)?;
    println!("JDBC URL: {}\nWeb:      {}", daemon.jdbc_url(), web.url());
    daemon.second_jdbc_url().inspect(|url| println!("HTTP URL: {url}"));
    Ok(web)
}

pub fn parse_size(text: &str) -> Result<usize> {
    Ok(llap_session::parse_bytes(text)
        .filter(|bytes| *bytes > 0)
        .ok_or("expected a size such as 512m or 8g")?)
}
