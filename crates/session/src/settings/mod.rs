//! Settings and variables. A setting acts, or is refused because it would change a result in a way
//! that we do not honour, or is kept and has no effect.
//!
//! A value is checked when it is set, so reading one never fails.

pub mod keys;
mod service;
mod shown;
pub mod site;
mod substitute;
#[cfg(test)]
mod tests;
pub mod write;

use std::collections::BTreeMap;
use std::time::Duration;

use llap_core::text::{TimeZone, zone};
use llap_core::{Code, Error, Result};
use llap_optimizer::Rule;
pub use shown::Shown;

const VARIABLE_PREFIXES: [&str; 2] = ["hivevar:", "system:"];
const LDAP_PASSWORD: &str = "hive.server2.authentication.ldap.bindpw";
const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What has been set. Variables keep their prefix; settings have none.
    values: BTreeMap<String, String>,
    /// The file from which each of the daemon's values came, if from one.
    origins: std::sync::Arc<BTreeMap<String, String>>,
    /// Kept apart, where no statement can read it.
    ldap_password: Option<std::sync::Arc<str>>,
    /// The `hive.llap.daemon.service.hosts` that the daemon started with, to which a session may return.
    own_service: Option<std::sync::Arc<str>>,
}

pub struct Setting {
    pub key: &'static str,
    /// Empty if it depends on the machine, or there is none.
    pub default: &'static str,
    pub kind: Kind,
    pub scope: Scope,
    pub description: &'static str,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    Count,
    Threads,
    Bytes,
    /// A size or a count, or a negative number for none.
    Limit,
    Fraction,
    Factor,
    Zone,
    Format,
    Codec,
    Rules,
    Duration,
    Text,
    OneOf(&'static [&'static str]),
}

/// Where a setting is read, or where it is being set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Daemon,
    Session,
}

impl Settings {
    /// Returns a notice for the log if the setting has no effect.
    pub fn set(&mut self, key: &str, value: &str, scope: Scope) -> Result<Option<String>> {
        let key = canonical(key);
        let notice = check(key, value, scope)?;
        // To ignore one of these would leave a session on other tables, or less safe, than it thinks.
        let is_denied = |setting: &Setting| setting.key == key && !self.is(setting, value);
        let fixed = [keys::METASTORE_URIS, keys::READ_ONLY, keys::AUTHORIZATION];
        if scope == Scope::Session && fixed.into_iter().any(is_denied) {
            let message = format!("{key}={value} is not supported here: it is read when the daemon starts");
            return Err(Error::new(Code::InvalidSetting, message));
        }
        if scope == Scope::Session && self.is_restricted(key) && self.lookup(key).as_deref() != Some(value) {
            let message = format!("Cannot modify {key} at runtime: it is restricted");
            return Err(Error::new(Code::PermissionDenied, message));
        }
        if key == keys::SERVICE_HOSTS.key {
            if scope == Scope::Daemon {
                self.own_service = Some(value).filter(|hosts| !hosts.is_empty()).map(Into::into);
            } else if let Some(own) = &self.own_service {
                self.check_service(own, value)?;
                self.values.insert(key.to_owned(), value.to_owned());
                return Ok(None);
            }
        }
        if scope == Scope::Daemon || !is_daemon_setting(key) {
            self.values.insert(key.to_owned(), value.to_owned());
        }
        Ok(notice)
    }

    pub fn is_authorizing(&self) -> bool {
        let is_open =
            |method: String| ["", "NONE", "NOSASL"].iter().any(|it| it.eq_ignore_ascii_case(&method));
        self.flag(keys::AUTHORIZATION) || !self.lookup("hive.server2.authentication").is_none_or(is_open)
    }

    fn is_restricted(&self, key: &str) -> bool {
        // They choose which of a file's values a column has, and so could evade a filter or a mask.
        let is_built_in = [keys::ORC_BY_POSITION, keys::EXTENDED_BOOLEANS].iter().any(|it| it.key == key);
        self.is_authorizing()
            && (is_built_in || split_list(self.text(keys::RESTRICTED)).any(|it| key.starts_with(it)))
    }

    /// Gives `key` the value that it has in `defaults`.
    pub fn reset(&mut self, key: &str, defaults: &Self) {
        let key = canonical(key);
        match defaults.values.get(key) {
            Some(value) => self.values.insert(key.to_owned(), value.clone()),
            None => self.values.remove(key),
        };
    }

    /// The same for every setting. Variables stay.
    pub fn reset_all(&mut self, defaults: &Self) {
        self.values.retain(|key, _| is_variable(key));
        let settings = defaults.values.iter().filter(|(key, _)| !is_variable(key));
        self.values.extend(settings.map(|(key, value)| (key.clone(), value.clone())));
    }

    /// The value of a setting, or of a variable named with its prefix.
    pub fn lookup(&self, key: &str) -> Option<String> {
        let key = canonical(key);
        if let Some(name) = key.strip_prefix("env:") {
            let is_hidden = self.is_authorizing() || llap_store::is_secret_variable(name);
            return std::env::var(name).ok().filter(|_| !is_hidden);
        }
        let default = || find(key).map(|setting| setting.default).or_else(|| fixed_value(key));
        self.values.get(key).map(String::as_str).or_else(default).map(str::to_owned)
    }

    /// What has been set, and with `has_defaults` also the other settings that act.
    pub fn list(&self, has_defaults: bool) -> BTreeMap<&str, &str> {
        let defaults =
            keys::ACTING.iter().filter(|_| has_defaults).map(|setting| (setting.key, setting.default));
        defaults.chain(self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect()
    }

    /// Each setting that acts and that a session can change, with its value.
    pub fn of_session(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let settings = keys::ACTING.iter().filter(|setting| setting.scope == Scope::Session);
        settings.map(|setting| (setting.key, self.text(setting)))
    }

    /// Everything, with secrets.
    pub fn for_authentication(&self) -> BTreeMap<String, String> {
        let secret = self.ldap_password.as_deref().map(|password| (LDAP_PASSWORD, password));
        let seconds = self.duration(keys::COOKIE_LIFETIME).unwrap_or_default().as_secs().to_string();
        self.list(true)
            .into_iter()
            .chain(secret)
            .chain([(keys::COOKIE_LIFETIME.key, seconds.as_str())])
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    pub fn text(&self, setting: &Setting) -> &str {
        self.values.get(setting.key).map_or(setting.default, String::as_str)
    }

    pub fn is(&self, setting: &Setting, value: &str) -> bool {
        self.text(setting).eq_ignore_ascii_case(value)
    }

    pub fn flag(&self, setting: &Setting) -> bool {
        self.is(setting, "true")
    }

    /// Whether one of `hive.strict.checks.*` applies. As in Hive, any `hive.mapred.mode` overrides it.
    pub fn is_strict(&self, check: &Setting) -> bool {
        match self.text(keys::MAPRED_MODE) {
            "" => self.flag(check),
            mode => mode == "strict",
        }
    }

    /// `None` unless it is positive.
    pub fn duration(&self, setting: &Setting) -> Option<Duration> {
        parse_duration(self.text(setting)).filter(|duration| !duration.is_zero())
    }

    /// Whether a time is negative, and its size unless that is zero.
    pub fn signed_duration(&self, setting: &Setting) -> (bool, Option<Duration>) {
        let text = self.text(setting).trim();
        (text.starts_with('-'), parse_duration(text.trim_start_matches('-')).filter(|time| !time.is_zero()))
    }

    /// A count or a size in bytes. `None` if it is not set and has no default.
    pub fn number(&self, setting: &Setting) -> Option<usize> {
        parse_bytes(self.text(setting))
    }

    pub fn fraction(&self, setting: &Setting) -> f64 {
        self.text(setting).parse().unwrap_or_default()
    }

    pub fn rules(&self, setting: &Setting) -> impl Iterator<Item = Rule> {
        split_list(self.text(setting)).filter_map(Rule::from_name)
    }

    pub fn time_zone(&self) -> TimeZone {
        parse_zone(self.text(keys::TIME_ZONE)).unwrap_or(TimeZone::UTC)
    }
}

pub fn find(key: &str) -> Option<&'static Setting> {
    keys::ACTING.iter().copied().find(|setting| setting.key == key)
}

/// Whether a setting is read only when the daemon starts.
pub fn is_daemon_setting(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.scope == Scope::Daemon)
}

fn fixed_value(key: &str) -> Option<&'static str> {
    keys::FIXED.iter().find(|(fixed, _)| *fixed == key).map(|(_, value)| *value)
}

fn canonical(key: &str) -> &str {
    key.strip_prefix("hiveconf:").or_else(|| key.strip_prefix("metaconf:")).unwrap_or(key)
}

fn is_variable(key: &str) -> bool {
    VARIABLE_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

fn check(key: &str, value: &str, scope: Scope) -> Result<Option<String>> {
    let invalid = |message| Err(Error::new(Code::InvalidSetting, message));
    if let Some(setting) = find(key) {
        // An empty value is how a later source takes back one that has no default.
        let is_unset = value.is_empty() && setting.default.is_empty();
        if !is_unset && !setting.kind.accepts(value) {
            return invalid(format!(
                "Invalid value '{value}' for {key}: expected {}",
                setting.kind.expectation()
            ));
        }
        let is_too_late = setting.scope == Scope::Daemon && scope == Scope::Session;
        return Ok(
            is_too_late.then(|| format!("{key} has no effect here: it is read when the daemon starts"))
        );
    }
    match fixed_value(key) {
        Some(fixed) if fixed.eq_ignore_ascii_case(value) => Ok(None),
        Some(fixed) => invalid(format!("{key}={value} is not supported: it can only be '{fixed}'")),
        None if key.starts_with("llap.") => {
            let known = keys::ACTING.iter().map(|setting| setting.key);
            let nearest = known.min_by_key(|known| strsim::osa_distance(known, key)).unwrap_or_default();
            invalid(format!("There is no setting {key}: the nearest is {nearest}"))
        }
        None if key.starts_with("env:") => invalid(format!("Cannot set {key}: the environment is read-only")),
        // A name without a dot is a script's own variable.
        None if is_variable(key) || !key.contains('.') => Ok(None),
        None => Ok(Some(format!("{key} has no effect in llap"))),
    }
}

impl Kind {
    fn accepts(self, value: &str) -> bool {
        let is_among = |choices: &[&str]| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value));
        match self {
            Self::Flag => is_among(&["true", "false"]),
            Self::Count => value.parse::<u32>().is_ok(),
            Self::Threads => value.parse().is_ok_and(|threads| (1..=MAX_THREADS).contains(&threads)),
            Self::Bytes => parse_bytes(value).is_some(),
            Self::Limit => parse_bytes(value.strip_prefix('-').unwrap_or(value)).is_some(),
            Self::Fraction => value.parse().is_ok_and(|fraction: f64| (0.0..=1.0).contains(&fraction)),
            Self::Factor => value.parse().is_ok_and(|factor: f64| factor >= 0.0 && factor.is_finite()),
            Self::Zone => parse_zone(value).is_some(),
            Self::Codec => llap_formats::Codec::of_class(value).is_ok(),
            Self::Format => is_among(&["none"]) || llap_formats::stored_as(value).is_ok(),
            Self::Rules => split_list(value).all(|name| Rule::from_name(name).is_some()),
            Self::Duration => parse_duration(value).is_some(),
            Self::Text => true,
            Self::OneOf(choices) => is_among(choices),
        }
    }

    fn expectation(self) -> String {
        match self {
            Self::Flag => "true or false".into(),
            Self::Count => "a whole number".into(),
            Self::Threads => format!("a number from 1 to {MAX_THREADS}"),
            Self::Bytes => "a size such as 512m or 4g".into(),
            Self::Limit => "a number such as 100 or 512m, or -1".into(),
            Self::Fraction => "a number from 0 to 1".into(),
            Self::Factor => "a number such as 0.5 or 2".into(),
            Self::Zone => "a time zone such as Europe/Paris".into(),
            Self::Format => "a file format such as ORC".into(),
            Self::Codec => "a class such as org.apache.hadoop.io.compress.GzipCodec".into(),
            Self::Rules => format!("some of {}", Rule::ALL.map(|(_, name)| name).join(",")),
            Self::Duration => "a time such as 30s or 5m".into(),
            Self::Text => "text".into(),
            Self::OneOf(choices) => choices.join(" or "),
        }
    }

    /// As `SHOW CONF` prints it.
    pub fn hive_name(self) -> &'static str {
        match self {
            Self::Flag => "BOOLEAN",
            Self::Count | Self::Threads => "INT",
            Self::Fraction | Self::Factor => "FLOAT",
            _ => "STRING",
        }
    }
}

fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn parse_zone(name: &str) -> Option<TimeZone> {
    if name.is_empty() || name.eq_ignore_ascii_case("local") {
        Some(TimeZone::system())
    } else {
        zone::find(name)
    }
}

/// Reads a time such as `30`, which is in seconds, `500ms` or `5min`. A negative one is zero.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let milliseconds = match unit.to_ascii_lowercase().as_str() {
        "ms" | "msec" | "msecs" => 1,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return None,
    };
    Some(Duration::from_millis(
        u64::from(digits.trim().parse::<i32>().ok()?.max(0).unsigned_abs()) * milliseconds,
    ))
}

/// Reads a size such as `1024`, `512m` or `4Gb`. Units are powers of 1024, as in Hive.
pub fn parse_bytes(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let power = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" => 1,
        "m" | "mb" => 2,
        "g" | "gb" => 3,
        "t" | "tb" => 4,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1024usize.checked_pow(power)?)
}
