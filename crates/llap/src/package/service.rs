//! What a package runs, whichever system runs it: the flags and the site files, checked and merged.

use std::collections::BTreeMap;

use super::Arguments;
use crate::Result;
use crate::discovery::HOSTS;

pub const PORT: &str = "hive.llap.daemon.rpc.port";
pub const QUORUM: &str = "hive.zookeeper.quorum";
pub const REGISTRY_USER: &str = "hive.llap.zk.registry.user";
pub const SECRET_FILE: &str = "llap.cluster.secret.file";
const CACHE: &str = "hive.llap.io.memory.size";
const EXECUTORS: &str = "hive.llap.daemon.num.executors";
/// In a site file, they describe the one member that reads it, or name files that only a coordinator has.
const OF_THIS_MACHINE: [&str; 7] = [
    "hive.aux.jars.path",
    "llap.audit.log",
    "llap.cluster.advertised.host",
    "llap.cluster.bind.host",
    "llap.cluster.instance",
    "llap.cluster.other.services",
    "llap.ranger.policy.file",
];

pub const DEFAULT_PORT: u16 = 15001;
const MB: usize = 1 << 20;
const GB: usize = 1 << 30;
const LEAST_CONTAINER_BYTES: usize = 128 * MB;
const MOST_CONTAINER_BYTES: usize = 1 << 50;
/// With `llap-` and `-executor`, it must fit the 52 characters of a StatefulSet's name.
const LONGEST_NAME: usize = 38;

pub struct Service {
    /// Lower-case letters, digits and hyphens, so it needs no quotes anywhere.
    pub name: String,
    pub daemons: Component,
    pub executors: Component,
    pub cores: u32,
    /// The daemons' port for tasks, if `--hiveconf` gave one.
    pub port: Option<u16>,
    pub secret: Vec<u8>,
    /// Of each member's process. The values are [`plain`].
    pub environment: BTreeMap<String, String>,
    /// Of each member. They may hold the credentials of stores.
    pub settings: BTreeMap<String, String>,
    pub queue: Option<String>,
    /// On HDFS.
    pub package_directory: String,
}

/// Members that are all alike.
pub struct Component {
    /// As in `llap serve --role`.
    pub role: &'static str,
    pub instances: u32,
    pub container_mb: usize,
}

impl Service {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (data_dir, mut given) = (arguments.data_dir.path()?, arguments.hiveconf.clone());
        let numbers = [
            (CACHE, arguments.cache),
            (EXECUTORS, arguments.executors.map(|count| count as usize)),
            (
                "hive.llap.io.threadpool.size",
                arguments.iothreads.or(arguments.executors).map(|it| it as usize),
            ),
        ];
        given.extend(
            numbers.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_string()))),
        );
        given.push(crate::discovery::without_metastore());
        let setting = llap_session::read_settings(&data_dir, &given)?;
        let mut settings = llap_session::portable_settings(&data_dir, &given)?;
        settings.retain(|key, _| !OF_THIS_MACHINE.contains(&key.as_str()));
        // A port in the site files is one that two services on a host would both ask for.
        if let Some(port) = settings.get_mut(crate::flight::PORT).filter(|port| !port.is_empty()) {
            *port = "0".into();
        }
        settings.extend(given.iter().cloned());
        settings.retain(|_, value| !value.is_empty());

        let listed = || Some(setting(HOSTS)?.strip_prefix('@')?.to_owned());
        let name = check_name(arguments.name.clone().or_else(listed).unwrap_or_else(|| "llap0".into()))?;
        // Each system gives its members these.
        for key in [HOSTS, PORT, SECRET_FILE] {
            settings.remove(key);
        }
        let port = arguments.hiveconf.iter().rfind(|(key, _)| key == PORT).map(|(_, port)| port.parse());
        let port = port.transpose().map_err(|_| format!("{PORT} must be a number up to 65535"))?;
        let mut default = |key: &str, value: String| _ = settings.entry(key.to_owned()).or_insert(value);
        default("llap.cluster.bind.host", "0.0.0.0".into());
        default(EXECUTORS, "4".into());
        // A container runs as whichever user its system picks.
        default(REGISTRY_USER, whoami::username());
        if let Some(quorum) = setting("hadoop.registry.zk.quorum") {
            default(QUORUM, quorum);
        }

        let cache = setting(CACHE).and_then(|size| llap_session::parse_bytes(&size));
        let size = container_bytes(arguments, &setting, cache);
        let is_on_disk =
            setting("hive.llap.io.allocator.mmap").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        match arguments.cache {
            Some(cache) if is_on_disk => default("llap.cache.disk.size", cache.to_string()),
            Some(cache) if cache >= size => Err("--cache must be smaller than --size, which holds it")?,
            _ => {}
        }
        if arguments.hybrid_instances > 0 && !settings.contains_key(QUORUM) {
            Err(format!("--hybrid-instances needs ZooKeeper: add --hiveconf {QUORUM}=HOST"))?;
        }

        let package_directory = setting("hive.llap.hdfs.package.dir").unwrap_or_else(|| ".yarn".into());
        Ok(Self {
            daemons: Component::new("daemon", arguments.instances, size)?,
            executors: Component::new(
                "executor",
                arguments.hybrid_instances,
                arguments.hybrid_size.unwrap_or(size),
            )?,
            cores: settings[EXECUTORS].parse()?,
            port,
            secret: super::files::secret(setting(SECRET_FILE), &arguments.output.join(secret_name(&name)))?,
            environment: environment(arguments)?,
            settings,
            queue: arguments.queue.clone().or_else(|| setting("hive.llap.daemon.queue.name")),
            package_directory: plain("hive.llap.hdfs.package.dir", &package_directory)?.to_owned(),
            name,
        })
    }

    /// Those that have instances.
    pub fn components(&self) -> impl Iterator<Item = &Component> {
        [&self.daemons, &self.executors].into_iter().filter(|component| component.instances > 0)
    }

    pub fn uses_zookeeper(&self) -> bool {
        self.settings.contains_key(QUORUM)
    }

    /// Where members may share a host. ZooKeeper tells coordinators of a port that was picked freely.
    pub fn port_on_host(&self, component: &Component) -> u16 {
        match self.port {
            Some(port) if component.role == self.daemons.role => port,
            _ if self.uses_zookeeper() => 0,
            _ => DEFAULT_PORT,
        }
    }

    /// The arguments of `llap` for a member. They hold no text of a user's but the name.
    pub fn command(&self, component: &Component, data_dir: &str, own: &[(&str, &str)]) -> Vec<String> {
        let (role, name, memory_mb) = (component.role, &self.name, component.memory_mb());
        let command =
            format!("serve --role={role} --name={name} --memory={memory_mb}m --data-dir={data_dir}");
        let hosts = format!("@{name}");
        let settings =
            self.uses_zookeeper().then_some((HOSTS, hosts.as_str())).into_iter().chain(own.iter().copied());
        let settings = settings.map(|(key, value)| format!("--hiveconf={key}={value}"));
        // A daemon takes the usual one if it is free, where dashboards look for it.
        let web_port = (component.role != self.daemons.role).then_some("--web-port=0");
        command.split(' ').chain(web_port).map(str::to_owned).chain(settings).collect()
    }

    /// Of a component in Kubernetes and in systemd.
    pub fn name_of(&self, component: &Component) -> String {
        format!("llap-{}-{}", self.name, component.role)
    }

    pub fn tarball_name(&self) -> String {
        format!("{}-{}.tar.gz", self.name, env!("CARGO_PKG_VERSION"))
    }

    pub fn secret_name(&self) -> String {
        secret_name(&self.name)
    }
}

impl Component {
    fn new(role: &'static str, instances: u32, bytes: usize) -> Result<Self> {
        if !(LEAST_CONTAINER_BYTES..MOST_CONTAINER_BYTES).contains(&bytes) {
            Err(format!("A container cannot have {bytes} bytes: give a size from 128m, such as 8g"))?;
        }
        Ok(Self { role, instances, container_mb: bytes / MB })
    }

    /// A container is killed at its size, which also counts the program's pages and its workers.
    fn memory_mb(&self) -> usize {
        self.container_mb - (self.container_mb / 5).min(4 * GB / MB)
    }
}

/// For text that YARN or systemd would hand to a shell or expand, with no way to quote it.
pub fn plain<'a>(source: &str, text: &'a str) -> Result<&'a str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_./:@+-".contains(c);
    if text.is_empty() || text.starts_with('-') || !text.chars().all(is_allowed) {
        Err(format!("Invalid value {text:?} for {source}: expected only letters, digits and _./:@+-"))?;
    }
    Ok(text)
}

fn environment(arguments: &Arguments) -> Result<BTreeMap<String, String>> {
    let mut variables =
        BTreeMap::from([("LLAP_LOG".to_owned(), arguments.loglevel.as_str().to_ascii_lowercase())]);
    if let Some(directory) = &arguments.java_home {
        variables.insert("JAVA_HOME".to_owned(), plain("--javaHome", directory)?.to_owned());
    }
    for (name, value) in &arguments.env {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_word) {
            Err(format!("Invalid name {name:?} for --env: expected letters, digits and _"))?;
        }
        variables.insert(name.clone(), plain("--env", value)?.to_owned());
    }
    Ok(variables)
}

/// As Hive reckons it.
fn container_bytes(arguments: &Arguments, setting: crate::discovery::Lookup, cache: Option<usize>) -> usize {
    let megabytes = |key| Some(setting(key)?.parse::<u32>().ok()? as usize * MB);
    let of_site = || megabytes("hive.llap.daemon.yarn.container.mb").filter(|_| arguments.xmx.is_none());
    arguments.size.or_else(of_site).unwrap_or_else(|| {
        let heap =
            arguments.xmx.or_else(|| megabytes("hive.llap.daemon.memory.per.instance.mb")).unwrap_or(4 * GB);
        heap.saturating_add((heap / 5).min(GB)).saturating_add(cache.unwrap_or(GB))
    })
}

/// YARN's rule, which is also that of a label in DNS.
fn check_name(name: String) -> Result<String> {
    let is_label = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if !is_label || name.len() > LONGEST_NAME {
        Err(format!(
            "Invalid name {name:?}: expected up to {LONGEST_NAME} lower-case letters, digits and hyphens, such as sales-2"
        ))?;
    }
    if [crate::yarn::DAEMONS, crate::yarn::EXECUTORS].contains(&name.as_str()) {
        Err(format!("YARN refuses a service with the name of its component: choose one such as {name}0"))?;
    }
    Ok(name)
}

fn secret_name(service: &str) -> String {
    format!("{service}.secret")
}
