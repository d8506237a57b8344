//! Settings as monitoring shows them: with where each value came from, and without secrets.

use super::{Scope, Settings, find, is_variable};

const HIDDEN: &str = "***";
const SECRET_WORDS: [&str; 10] = [
    "password",
    "passwd",
    "secret",
    "token",
    "credential",
    "bindpw",
    ".key",
    "apikey",
    "api_key",
    "access_key",
];
/// A setting that ends in one of these only says where a secret is, or for how long it holds.
const HARMLESS_ENDINGS: [&str; 6] = ["file", "path", "keytab", "lifetime", "interval", "timeout"];

#[derive(Clone, Debug, serde::Serialize)]
pub struct Shown {
    pub name: String,
    pub value: String,
    /// `default`, `command line`, `session` or the path of a file.
    pub origin: String,
    /// The rest are `None` for a setting that llap does not list.
    pub default: Option<&'static str>,
    pub scope: Option<&'static str>,
    pub description: Option<&'static str>,
}

impl Settings {
    /// `daemon` are those that the session began with. Variables are left out.
    pub fn shown(&self, daemon: &Self) -> Vec<Shown> {
        let show = |(key, value): (&str, &str)| {
            let origin = match self.values.get(key) {
                None => "default",
                own if own != daemon.values.get(key) => "session",
                Some(_) => self.origins.get(key).map_or("command line", String::as_str),
            };
            let (setting, is_hidden) = (find(key), !value.is_empty() && may_be_secret(key));
            Shown {
                name: key.to_owned(),
                value: if is_hidden { HIDDEN.to_owned() } else { llap_access::redact(value).into_owned() },
                origin: origin.to_owned(),
                default: setting.map(|it| it.default),
                scope: setting.map(|it| if it.scope == Scope::Daemon { "daemon" } else { "session" }),
                description: setting.map(|it| it.description),
            }
        };
        let is_setting = |(key, _): &(&str, &str)| key.contains('.') && !is_variable(key);
        self.list(true).into_iter().filter(is_setting).map(show).collect()
    }

    /// Of the variables and settings whose names suggest a secret.
    pub fn secret_values(&self) -> Vec<String> {
        let secrets = self.values.iter().filter(|(key, value)| !value.is_empty() && may_be_secret(key));
        secrets.map(|(_, value)| value.clone()).collect()
    }
}

fn may_be_secret(key: &str) -> bool {
    let is_text = find(key).is_none_or(|setting| matches!(setting.kind, super::Kind::Text));
    let name = key.to_ascii_lowercase();
    let is_suspect = SECRET_WORDS.iter().any(|word| name.contains(word))
        && !HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending));
    is_text && (is_suspect || llap_store::is_secret_setting(key) || name.ends_with("zookeeper.auth"))
}
