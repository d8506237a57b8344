//! Where the shell's statements run: at a URL, in the holder of a data directory, or in this process.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use llap_core::Code;
use llap_server::{Client, ClientError, ConnectOptions};
use llap_session::EngineOptions;

use super::url;
use crate::Result;
use crate::daemon::{Daemon, DataDir, recorded_address};

/// A holder answers on its port only after recovery, and no longer while it stops.
const HOLDER_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Target {
    /// A server, as jdbc:hive2://HOST:PORT/DATABASE [default: the data directory's engine]
    #[arg(short = 'u', value_name = "URL", conflicts_with = "data_dir")]
    url: Option<String>,
    #[command(flatten)]
    data_dir: DataDir,
    /// The user's name [default: $USER]
    #[arg(short = 'n', value_name = "NAME")]
    user: Option<String>,
    /// The user's password
    #[arg(short = 'p')]
    password: Option<String>,
    /// A file that holds the password
    #[arg(short = 'w', value_name = "FILE", conflicts_with = "password")]
    password_file: Option<PathBuf>,
}

impl Target {
    /// The arguments of Beeline's `!connect`.
    pub fn at(url: &str, user: Option<&str>, password: Option<&str>) -> Self {
        let [url, user, password] = [Some(url), user, password].map(|it| it.map(str::to_owned));
        Self { url, user, password, data_dir: DataDir::default(), password_file: None }
    }

    /// Connects to a daemon that is running.
    pub fn connect(&self) -> Result<Client> {
        let options = self.options()?;
        if self.url.is_some() {
            return connect_by_url(&options);
        }
        let data_dir = self.data_dir.path()?;
        let client = connect_to_holder(&data_dir, &options)?;
        Ok(client.ok_or_else(|| format!("No daemon is serving {}", data_dir.display()))?)
    }

    /// Also returns the daemon, if this process now holds the data directory.
    pub fn connect_or_start(
        &self,
        settings: &[(String, String)],
        variables: &[(String, String)],
    ) -> Result<(Client, Option<Daemon>)> {
        let with_settings = |settings: &[(String, String)]| {
            let mut options = self.options()?;
            for (kind, pairs) in [("hiveconf", settings), ("hivevar", variables)] {
                let entries = pairs.iter().map(|(key, value)| (format!("set:{kind}:{key}"), value.clone()));
                options.configuration.extend(entries);
            }
            Result::<_>::Ok(options)
        };
        if self.url.is_some() {
            return Ok((connect_by_url(&with_settings(settings)?)?, None));
        }
        // The others are this session's alone: they must not reach a second shell that joins us.
        let (of_daemon, of_session): (Vec<_>, Vec<_>) =
            settings.iter().cloned().partition(|(key, _)| llap_session::is_daemon_setting(key));
        let data_dir = self.data_dir.path()?;
        let deadline = Instant::now() + HOLDER_PATIENCE;
        loop {
            let options =
                EngineOptions { data_dir: data_dir.clone(), memory_bytes: None, settings: of_daemon.clone() };
            match Daemon::open_engine(options) {
                Ok(engine) => {
                    let daemon = Daemon::start(engine, &data_dir, 0)?;
                    let client = connect_on(daemon.server.port(), &with_settings(&of_session)?)?;
                    return Ok((client, Some(daemon)));
                }
                Err(error) if error.code() == Code::DataDirectoryLocked && Instant::now() < deadline => {}
                Err(error) => return Err(error.into()),
            }
            if let Some(client) = connect_to_holder(&data_dir, &with_settings(settings)?)? {
                return Ok((client, None));
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    fn options(&self) -> Result<ConnectOptions> {
        let mut options = default_options();
        if let Some(url) = &self.url {
            url::apply(url, &mut options)?;
        }
        options.user = self.user.clone().unwrap_or(options.user);
        options.password = self.password.clone().unwrap_or(options.password);
        if let Some(path) = &self.password_file {
            let text = fs::read_to_string(path)
                .map_err(|cause| format!("Cannot read {}: {cause}", path.display()))?;
            options.password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned();
        }
        Ok(options)
    }
}

fn default_options() -> ConnectOptions {
    let user = std::env::var("USER").unwrap_or_else(|_| "anonymous".to_owned());
    ConnectOptions { user, password: "anonymous".to_owned(), ..ConnectOptions::default() }
}

/// Opens a session in `database` on a daemon of this process.
pub fn connect_to(daemon: &Daemon, database: &str) -> Result<Client> {
    let configuration = vec![("use:database".to_owned(), database.to_owned())];
    Ok(connect_on(daemon.server.port(), &ConnectOptions { configuration, ..default_options() })?)
}

/// Opens a session at `url`, and one with its database and variables on a daemon of this process.
pub fn connect_both(daemon: &Daemon, url: &str, variables: &[(String, String)]) -> Result<(Client, Client)> {
    let mut options = default_options();
    url::apply(url, &mut options)?;
    options
        .configuration
        .extend(variables.iter().map(|(key, value)| (format!("set:hivevar:{key}"), value.clone())));
    Ok((connect_on(daemon.server.port(), &options)?, connect_by_url(&options)?))
}

fn connect_on(port: u16, options: &ConnectOptions) -> Result<Client, ClientError> {
    Client::connect(&on_loopback(port, options))
}

/// Keeps who the user is and what the session is to be, and drops the way to another server.
fn on_loopback(port: u16, options: &ConnectOptions) -> ConnectOptions {
    let ConnectOptions { user, password, configuration, .. } = options.clone();
    ConnectOptions { host: "127.0.0.1".to_owned(), port, user, password, configuration, ..Default::default() }
}

fn connect_by_url(options: &ConnectOptions) -> Result<Client> {
    let ConnectOptions { host, port, .. } = options;
    Ok(Client::connect(options).map_err(|cause| format!("Cannot connect to {host}:{port}: {cause}"))?)
}

/// `None` while nobody serves the directory.
fn connect_to_holder(data_dir: &Path, options: &ConnectOptions) -> Result<Option<Client>> {
    let Some((port, id, http_path)) = recorded_address(data_dir) else { return Ok(None) };
    match Client::connect(&ConnectOptions { http_path, ..on_loopback(port, options) }) {
        Ok(client) => Ok((client.daemon_id() == Some(&id)).then_some(client)),
        Err(ClientError::Connection(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
            Err(format!("Cannot join the daemon on port {port}: {cause}. Pass its URL with -u").into())
        }
        Err(ClientError::Connection(cause)) if cause.kind() != std::io::ErrorKind::PermissionDenied => {
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// Other shells may have joined this one, and its end must not cut their statements off.
pub fn serve_until_idle(daemon: &Daemon) {
    if !daemon.server.stop_when_idle(Duration::from_secs(2)) {
        eprintln!("Waiting for the other clients of this data directory; Ctrl-C disconnects them");
        daemon.server.stop_when_idle(Duration::MAX);
    }
}
