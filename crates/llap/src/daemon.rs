//! The engine of a data directory with its HiveServer2 port, and how other commands find it.
//!
//! Whoever holds a data directory serves it, `llap sql` included, and records its port there.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use llap_auth::Gate;
use llap_core::{Error, Result};
use llap_server::Server;
use llap_session::{Engine, EngineOptions};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const ADDRESS_FILE: &str = "daemon.address";
/// How long cancelled statements get to remove their files. Recovery removes what is left.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it disconnects its clients.
pub struct Daemon {
    pub server: Arc<Server>,
    pub engine: Arc<Engine>,
    address_file: PathBuf,
}

impl Daemon {
    pub fn open_engine(options: EngineOptions) -> Result<Arc<Engine>> {
        // Connections, scans and partitioned writes together outgrow the usual soft limit of 1024.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Engine::open(options).inspect(crate::resident::watch)
    }

    /// `engine` holds `data_dir`. Only this operating-system user is served, who can read its files anyway.
    pub fn start(engine: Arc<Engine>, data_dir: &Path, port: u16) -> Result<Self> {
        Self::start_behind(Gate::private(), engine, data_dir, port)
    }

    pub fn start_behind(gate: Gate, engine: Arc<Engine>, data_dir: &Path, port: u16) -> Result<Self> {
        let server = Server::start(engine.clone(), Arc::new(gate), port)?;
        let address_file = data_dir.join(ADDRESS_FILE);
        let path = server.http_path().map(|path| format!(" {path}")).unwrap_or_default();
        fs::write(&address_file, format!("{} {}{path}\n", server.port(), server.id()))
            .map_err(|cause| Error::io(format!("write {}", address_file.display()), cause))?;
        Ok(Self { server, engine, address_file })
    }

    pub fn jdbc_url(&self) -> String {
        self.url_of(self.server.port(), self.server.http_path())
    }

    /// If the server speaks HTTP beside binary Thrift.
    pub fn second_jdbc_url(&self) -> Option<String> {
        let port = self.server.http_port().filter(|_| self.server.http_path().is_none())?;
        Some(self.url_of(port, Some(&self.server.gate().transports().http_path)))
    }

    fn url_of(&self, port: u16, http_path: Option<&str>) -> String {
        let gate = self.server.gate();
        let options = [
            gate.tls().map(|_| ";ssl=true".to_owned()),
            http_path.map(|path| format!(";transportMode=http;httpPath={path}")),
            gate.kerberos().map(|kerberos| format!(";principal={}", kerberos.principal())),
        ];
        format!(
            "jdbc:hive2://{}:{port}/default{}",
            gate.name(),
            String::from_iter(options.into_iter().flatten())
        )
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.address_file);
        self.server.stop(STOP_PATIENCE);
        self.engine.flush_history();
        self.engine.flush_cache();
    }
}

/// The port, id and HTTP path of the daemon that last held `data_dir`. A killed daemon leaves them behind,
/// and another may have the port by now, so the caller checks the id.
pub fn recorded_address(data_dir: &Path) -> Option<(u16, String, Option<String>)> {
    let text = fs::read_to_string(data_dir.join(ADDRESS_FILE)).ok()?;
    let mut words = text.split_whitespace().map(str::to_owned);
    Some((words.next()?.parse().ok()?, words.next()?, words.next()))
}

#[derive(clap::Args, Default)]
pub struct DataDir {
    /// Where the catalog and the warehouse are [default: $LLAP_DATA_DIR or ~/.local/share/llap]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl DataDir {
    pub fn path(&self) -> crate::Result<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = variable("XDG_DATA_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/share")));
        let path = self.data_dir.clone().or(variable("LLAP_DATA_DIR")).or(shared.map(|dir| dir.join("llap")));
        Ok(path.ok_or("There is no home directory: pass --data-dir")?)
    }
}
