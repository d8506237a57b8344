//! The services that a coordinator reaches, and the one that a session has picked.
//!
//! A session picks only among those that the coordinator was started with. So no statement makes it
//! connect anywhere, or show a credential to anyone.

use std::collections::BTreeMap;
use std::sync::Arc;

use llap_stages::Cluster;

use crate::Engine;
use crate::settings::{Settings, keys};

/// By the value of `hive.llap.daemon.service.hosts` that picks them.
#[derive(Default)]
pub struct Services {
    /// Of every service but the coordinator's own.
    pub daemons: BTreeMap<String, Arc<dyn Cluster>>,
    /// Members without a cache, for work that is kept off the daemons.
    pub executors: BTreeMap<String, Arc<dyn Cluster>>,
}

impl Engine {
    /// Only the first call counts.
    pub fn offer(&self, services: Services) {
        self.services.get_or_init(|| services);
    }

    /// The name and the secret's file of each service that a session may pick beside the coordinator's own.
    pub fn other_services(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.other_services()
    }

    /// `None` unless this is a coordinator.
    pub(crate) fn daemons_for(&self, settings: &Settings) -> Option<&Arc<dyn Cluster>> {
        let own = self.cluster.get()?;
        self.services.get().and_then(|all| all.daemons.get(settings.text(keys::SERVICE_HOSTS))).or(Some(own))
    }

    /// The service's executors while any runs, and otherwise processes on this machine.
    pub(crate) fn executors_for(&self, settings: &Settings) -> Option<&Arc<dyn Cluster>> {
        let listed =
            self.services.get().and_then(|all| all.executors.get(settings.text(keys::SERVICE_HOSTS)));
        listed.filter(|executors| !executors.members().slots.is_empty()).or(self.short_lived.get())
    }
}
