//! The daemon's settings, as this crate reads them.

use std::collections::BTreeMap;

use llap_core::Result;

use crate::invalid;

/// With defaults filled in and values checked for their kind. A cookie's lifetime is in
/// seconds. It holds secrets, and so cannot be printed.
pub struct Settings(pub BTreeMap<String, String>);

impl Settings {
    /// `None` if it is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub(crate) fn require(&self, key: &str, purpose: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| invalid(format!("{purpose} needs {key}")))
    }

    pub(crate) fn list(&self, key: &str, separator: char) -> Vec<String> {
        let items = self.get(key).unwrap_or_default().split(separator).map(str::trim);
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// What follows `prefix` in the keys that have a value.
    pub(crate) fn under(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .filter_map(move |(key, _)| key.strip_prefix(prefix))
    }
}
