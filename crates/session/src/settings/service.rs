//! The values that a session may give `hive.llap.daemon.service.hosts`.

use llap_core::{Code, Error, Result};

use super::{Settings, keys, split_list};

impl Settings {
    /// The name and the secret's file of each. One that names no file shares the coordinator's.
    pub fn other_services(&self) -> impl Iterator<Item = (&str, &str)> {
        split_list(self.text(keys::OTHER_SERVICES)).map(|entry| {
            let (name, file) = entry.split_once('=').unwrap_or((entry, self.text(keys::SECRET_FILE)));
            (name.trim(), file.trim())
        })
    }

    /// Fails unless `hosts` is the daemon's `own`, or names one of its other services.
    pub(super) fn check_service(&self, own: &str, hosts: &str) -> Result<()> {
        let others = self.other_services().map(|(name, _)| format!("@{name}"));
        let choices: Vec<_> = std::iter::once(own.to_owned()).chain(others).collect();
        if choices.iter().any(|choice| choice == hosts) {
            return Ok(());
        }
        let (key, choices) = (keys::SERVICE_HOSTS.key, choices.join(" or "));
        let hint = format!("Others are listed in {} when the daemon starts", keys::OTHER_SERVICES.key);
        Err(Error::new(
            Code::InvalidSetting,
            format!("Invalid value '{hosts}' for {key}: expected {choices}"),
        )
        .with_hint(hint))
    }
}
