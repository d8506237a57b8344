//! The daemons of one service in ZooKeeper, in Hive's layout.
//!
//! Under `/NAMESPACE/user-USER/NAME/workers`, each daemon has a `slot-N` that holds its id, and a
//! `worker-N` that holds its [`Record`]. Both are made in one transaction, and end with its session.
//! The service's executors, which have no cache, are listed in the same way under `executors`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_core::Result;
use parking_lot::Mutex;
use zookeeper_client::{Client, CreateMode, MultiWriteError, MultiWriteResult};

use crate::ensemble::{Chore, Node, Outcome, holds, read_nodes};
use crate::rights::Rights;
use crate::{Ensemble, Keeper, Listing, Member, Record, path_segment};

const SLOT: &str = "slot-";
const WORKER: &str = "worker-";
/// A daemon whose session has expired is soon back, and should keep its tasks meanwhile.
const GRACE: Duration = Duration::from_secs(10);

pub struct Service {
    ensemble: Ensemble,
    directory: String,
}

impl Service {
    pub fn new(ensemble: Ensemble, namespace: &str, user: &str, name: &str) -> Result<Self> {
        let (namespace, user, name) = (path_segment(namespace)?, path_segment(user)?, path_segment(name)?);
        Ok(Self { ensemble, directory: format!("/{namespace}/user-{user}/{name}/workers") })
    }

    /// Its members without a cache.
    pub fn executors(&self) -> Self {
        let (service, _) = self.directory.rsplit_once('/').unwrap_or_default();
        Self { ensemble: self.ensemble.clone(), directory: format!("{service}/executors") }
    }

    /// Lists a daemon for as long as the keeper lives. `memory_file` is for this process alone, and gives
    /// the next one the same slot, even while ZooKeeper takes this one for alive.
    pub fn register(
        &self,
        record: Record,
        properties: &BTreeMap<String, String>,
        memory_file: PathBuf,
    ) -> Result<Keeper> {
        let memory = fs::read_to_string(&memory_file).unwrap_or_default();
        let (slot, earlier_id) = memory.trim_end().split_once(' ').unwrap_or_default();
        self.ensemble.keep(Registration {
            directory: self.directory.clone(),
            rights: self.ensemble.rights(),
            data: record.encode(properties),
            id: record.id,
            earlier_id: earlier_id.to_owned(),
            instance: record.instance,
            slot: slot.parse().ok(),
            memory_file,
            paths: Vec::new(),
        })
    }

    /// While ZooKeeper is away, the listing stays as it was.
    pub fn watch(&self) -> Result<Listing> {
        let members = Arc::new(Mutex::new(Seen::new()));
        let watch = Watch { directory: self.directory.clone(), version: None, members: members.clone() };
        let keeper = self.ensemble.keep(watch)?;
        Ok(Arc::new(move || {
            let _session = &keeper;
            let is_listed = |gone: &Option<Instant>| gone.is_none_or(|gone| gone.elapsed() < GRACE);
            members
                .lock()
                .iter()
                .filter(|(_, gone)| is_listed(gone))
                .map(|(member, _)| member.clone())
                .collect()
        }))
    }

    /// The daemons by slot, or `None` if the service has never had one.
    pub fn daemons(&self) -> Result<Option<BTreeMap<u32, Record>>> {
        self.ensemble
            .once(async |client| Ok(read_nodes(client, &self.directory).await?.as_deref().map(by_slot)))
    }
}

struct Registration {
    directory: String,
    rights: Rights,
    id: String,
    data: Vec<u8>,
    /// Of the process that had the data directory before.
    earlier_id: String,
    /// Counts for the first claim alone, or two live daemons of one name would oust each other for ever.
    instance: Option<String>,
    slot: Option<u32>,
    memory_file: PathBuf,
    paths: Vec<String>,
}

impl Chore for Registration {
    async fn run(&mut self, client: &Client) -> Outcome {
        if holds(client, &self.paths).await? {
            return Ok(());
        }
        // Other users' services share the namespace.
        let namespace = &self.directory[..1 + self.directory[1..].find('/').unwrap_or_default()];
        Rights::Anybody.make_if_missing(client, namespace).await?;
        self.rights.make_directory(client, &self.directory).await?;
        while !self.claim(client).await? {}
        Ok(())
    }
}

impl Registration {
    /// False if another daemon changed the directory meanwhile.
    async fn claim(&mut self, client: &Client) -> Outcome<bool> {
        use zookeeper_client::Error::{NoNode, NodeExists};
        let directory = &self.directory;
        let nodes = read_nodes(client, directory).await?.ok_or("the service's directory was removed")?;
        if nodes.iter().filter_map(record_of).any(|record| record.version.is_none()) {
            Err(format!("{directory} lists daemons of Hive's. Give this cluster another name"))?;
        }
        let is_replaced = |record: &Record| self.instance.is_some() && record.instance == self.instance;
        if let Some((slot, replaced)) = by_slot(&nodes).into_iter().find(|(_, record)| is_replaced(record)) {
            (self.slot, self.earlier_id) = (Some(slot), replaced.id);
        }
        let is_own = |node: &&Node| {
            let id = record_of(node).map_or_else(|| node.data.clone(), |record| record.id.into_bytes());
            !id.is_empty() && (id == self.id.as_bytes() || id == self.earlier_id.as_bytes())
        };
        let (own, others): (Vec<_>, Vec<_>) = nodes.iter().partition(is_own);
        let taken: Vec<_> = others.into_iter().filter_map(slot_of).collect();
        let slot = self.slot.into_iter().chain(0..).find(|slot| !taken.contains(slot)).unwrap_or_default();

        let [ephemeral, sequential] =
            [CreateMode::Ephemeral, CreateMode::EphemeralSequential].map(|mode| self.rights.options(mode));
        let mut writer = client.new_multi_writer();
        for node in own {
            writer.add_delete(&format!("{directory}/{}", node.name), None)?;
        }
        writer.add_create(&format!("{directory}/{SLOT}{slot:010}"), self.id.as_bytes(), &ephemeral)?;
        writer.add_create(&format!("{directory}/{WORKER}"), &self.data, &sequential)?;
        let results = match writer.commit().await {
            Err(MultiWriteError::OperationFailed { source: NodeExists | NoNode, .. }) => return Ok(false),
            results => results?,
        };
        let created = results.into_iter().filter_map(|result| match result {
            MultiWriteResult::Create { path, .. } => Some(path),
            _ => None,
        });
        (self.paths, self.slot, self.instance) = (created.collect(), Some(slot), None);
        self.earlier_id.clear();
        log::info!("This daemon has slot {slot} in {directory}");
        if let Err(cause) = fs::write(&self.memory_file, format!("{slot} {}\n", self.id)) {
            log::warn!("Cannot write {}: {cause}", self.memory_file.display());
        }
        Ok(true)
    }
}

/// Each member, and when its nodes went if they have.
type Seen = Vec<(Member, Option<Instant>)>;

struct Watch {
    directory: String,
    /// The session, and the last change to the directory's children, for which `members` holds.
    version: Option<(i64, i64)>,
    members: Arc<Mutex<Seen>>,
}

impl Chore for Watch {
    async fn run(&mut self, client: &Client) -> Outcome {
        let version =
            client.check_stat(&self.directory).await?.map(|stat| (client.session_id().0, stat.pzxid));
        if version != self.version {
            let nodes = read_nodes(client, &self.directory).await?.unwrap_or_default();
            let member =
                |(slot, record): (u32, Record)| Member { slot, host: record.host, port: record.port };
            let listed: Vec<_> = by_slot(&nodes).into_iter().map(member).collect();
            let mut members = self.members.lock();
            members.retain_mut(|(old, gone)| {
                let replaces =
                    |new: &Member| new.slot == old.slot || (new.host == old.host && new.port == old.port);
                !listed.iter().any(replaces) && gone.get_or_insert_with(Instant::now).elapsed() < GRACE
            });
            members.extend(listed.into_iter().map(|member| (member, None)));
            self.version = version;
        }
        Ok(())
    }
}

fn by_slot(nodes: &[Node]) -> BTreeMap<u32, Record> {
    let slots: BTreeMap<_, _> =
        nodes.iter().filter_map(|node| Some((&node.data[..], slot_of(node)?))).collect();
    let records = nodes.iter().filter_map(record_of);
    records.filter_map(|record| Some((*slots.get(record.id.as_bytes())?, record))).collect()
}

fn slot_of(node: &Node) -> Option<u32> {
    node.name.strip_prefix(SLOT)?.parse().ok()
}

fn record_of(node: &Node) -> Option<Record> {
    node.name.strip_prefix(WORKER).and_then(|_| Record::decode(&node.data))
}
