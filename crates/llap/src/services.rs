//! What a coordinator reaches beside its own daemons: their executors, and the services that a session may pick.

use std::sync::Arc;

use llap_core::{Code, Error};
use llap_registry::Service;
use llap_session::{Engine, Services};
use llap_stages::Cluster;

use crate::Result;
use crate::discovery::{self, HOSTS};
use crate::member;

const OTHERS: &str = "llap.cluster.other.services";

/// Comes after the coordinator of `own`, which empties the directory that these work in.
pub fn offer(engine: &Engine, own: &str) -> Result<()> {
    let setting = |key: &str| engine.cluster_setting(key);
    let mut count = 0;
    let mut reach = |service: &Service, name: &str, secret_file: Option<&str>| -> Result<Arc<dyn Cluster>> {
        count += 1;
        let directory = engine.shuffle_directory().join(format!("service-{count}"));
        Ok(member::reach(service.watch()?, directory, member::trust_with(engine, name, secret_file)?)?)
    };
    let mut services = Services::default();
    if let Some(hosts) = setting(HOSTS).filter(|hosts| hosts.starts_with('@')) {
        services.executors.insert(hosts, reach(&discovery::service(&setting, own)?.executors(), own, None)?);
    }
    for (name, secret_file) in engine.other_services() {
        let hosts = format!("@{name}");
        if name.starts_with('@') || services.executors.contains_key(&hosts) {
            let message =
                format!("Invalid entry '{name}' in {OTHERS}: name each other service once, without @");
            return Err(Error::new(Code::InvalidSetting, message).into());
        }
        let service = discovery::service(&setting, name)?;
        services.daemons.insert(hosts.clone(), reach(&service, name, Some(secret_file))?);
        services.executors.insert(hosts, reach(&service.executors(), name, Some(secret_file))?);
    }
    engine.offer(services);
    Ok(())
}
