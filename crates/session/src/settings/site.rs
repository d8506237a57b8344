//! The daemon's settings: Hadoop's and Hive's site files, and then the command line.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use llap_core::{Code, Error, Result};
use llap_store::{is_secret_setting, is_store_setting};
use roxmltree::{Document, Node};

use super::{Scope, Settings, find, keys};

const HADOOP_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
/// Some distributions keep HiveServer2's security settings in a file of their own.
const HIVE_FILES: [&str; 2] = ["hive-site.xml", "hiveserver2-site.xml"];
/// As in Hadoop.
const MAX_SUBSTITUTIONS: usize = 20;

/// Protections, and ways to reach a metastore, that we lack, with the values that do not ask for them.
/// They stop only a daemon that attaches to a metastore, where other people rely on them.
const GUARDS: &[(&str, &[&str])] = &[
    ("hadoop.security.authorization", &["false"]),
    ("hive.metastore.authentication", &["NOSASL", "NONE", "KERBEROS"]),
    ("hive.metastore.client.auth.mode", &["NOSASL", "KERBEROS"]),
    ("hive.metastore.client.thrift.transport.mode", &["binary"]),
    ("hive.metastore.client.transport.mode", &["binary"]),
    ("hive.metastore.filter.hook", &["org.apache.hadoop.hive.metastore.DefaultMetaStoreFilterHookImpl"]),
    ("hive.metastore.service.discovery.mode", &[]),
    ("hive.metastore.thrift.compact.protocol.enabled", &["false"]),
    ("hive.metastore.thrift.framed.transport.enabled", &["false"]),
    ("hive.metastore.catalog.default", &["hive"]),
    ("hive.metastore.use.SSL", &["false"]),
    ("hive.semantic.analyzer.hook", &[]),
    ("hive.server2.builtin.udf.blacklist", &[]),
    ("hive.server2.builtin.udf.whitelist", &[]),
    ("hive.server2.enable.doAs", &["false"]),
    ("hive.server2.session.hook", &[]),
];

pub struct Site {
    /// They hold no secret that we have no use for, since any session can list them.
    pub settings: Settings,
    /// Those for the stores, secrets included.
    pub of_stores: Vec<(String, String)>,
}

impl Site {
    /// Fails with every setting that we cannot honour, unless a later source gives it another value.
    pub fn load(data_directory: &Path, overrides: &[(String, String)]) -> Result<Self> {
        let named = ["HADOOP_CONF_DIR", "HIVE_CONF_DIR"]
            .map(|name| std::env::var_os(name).filter(|it| !it.is_empty()));
        let [hadoop, hive] = named.map(|path| path.map(PathBuf::from));
        let directories = [hadoop.as_deref(), hive.as_deref(), Some(data_directory)];
        let of_hadoop = read_all(&directories, &HADOOP_FILES)?;
        let site = Self::new(of_hadoop, read_all(&directories[1..], &HIVE_FILES)?, overrides);
        let mut site = site.map_err(|error| {
            let hint = remedy(error.message(), &directories, overrides);
            error.with_hint(hint)
        })?;
        site.settings.origins = origins(&directories, overrides)?.into();
        Ok(site)
    }

    pub(super) fn new(
        of_hadoop: Vec<(String, String)>,
        of_hive: Vec<(String, String)>,
        overrides: &[(String, String)],
    ) -> Result<Self> {
        let mut all = BTreeMap::new();
        all.extend(of_hadoop.iter().chain(&of_hive).chain(overrides).cloned());
        let of_files = of_hadoop.into_iter().filter(|(key, _)| is_store_setting(key)).chain(of_hive);
        let expanded = of_files.map(|(key, value)| (key, expand(value, &all)));
        let mut values = BTreeMap::new();
        values.extend(expanded.chain(overrides.iter().cloned()).map(|(key, value)| (hive_name(key), value)));

        let is_attached = values.get(keys::METASTORE_URIS.key).is_some_and(|uris| !uris.is_empty());
        let (mut settings, mut refusals) = (Settings::default(), Vec::new());
        for (key, value) in &values {
            let guard =
                GUARDS.iter().find(|(guard, _)| guard == key).filter(|_| is_attached && !value.is_empty());
            if let Some((_, allowed)) =
                guard.filter(|(_, all)| !all.iter().any(|it| it.eq_ignore_ascii_case(value)))
            {
                let harmless = allowed.first().unwrap_or(&"");
                refusals.push(format!(
                    "{key}={value} is not supported: to do without it, set it to '{harmless}'"
                ));
            } else if key == super::LDAP_PASSWORD {
                settings.ldap_password = Some(value.as_str().into());
            } else if !is_secret(key) {
                match settings.set(key, value, Scope::Daemon) {
                    Ok(notice) => {
                        notice.iter().filter(|_| !is_store_setting(key)).for_each(|it| log::info!("{it}"))
                    }
                    Err(error) => refusals.push(error.to_string()),
                }
            }
        }
        if !refusals.is_empty() {
            return Err(Error::new(Code::InvalidSetting, refusals.join("\n")));
        }
        if settings.is_authorizing() {
            settings.values.retain(|key, value| !is_foreign_secret(key, value));
        }
        Ok(Self {
            settings,
            of_stores: values.into_iter().filter(|(key, _)| is_store_setting(key)).collect(),
        })
    }
}

/// Looks up what a daemon in `data_directory` would read. An empty value counts as none.
pub fn read_settings(
    data_directory: &Path,
    overrides: &[(String, String)],
) -> Result<impl Fn(&str) -> Option<String> + use<>> {
    let settings = Site::load(data_directory, overrides)?.settings;
    Ok(move |key: &str| settings.lookup(key).filter(|value| !value.is_empty()))
}

/// The same for a daemon on another machine: the values of the settings that act, secrets of stores included.
pub fn portable_settings(
    data_directory: &Path,
    overrides: &[(String, String)],
) -> Result<BTreeMap<String, String>> {
    let Site { settings, of_stores, .. } = Site::load(data_directory, overrides)?;
    let acting = settings.values.into_iter().filter(|(key, _)| find(key).is_some());
    Ok(acting.chain(of_stores).collect())
}

/// Says where the settings come from that `refusals` names.
fn remedy(refusals: &str, directories: &[Option<&Path>], overrides: &[(String, String)]) -> Option<String> {
    let words: Vec<_> = refusals.split([' ', '=', ':', '\n']).collect();
    let is_named = |key: &String| words.contains(&hive_name(key.clone()).as_str());
    let is_given = |key: &String| overrides.iter().any(|(given, _)| given == key);
    let names = || HADOOP_FILES.iter().chain(&HIVE_FILES);
    let paths = directories.iter().flatten().flat_map(|directory| names().map(|name| directory.join(name)));
    let has_cause = |path: &PathBuf| {
        read(path).is_ok_and(|values| values.iter().any(|(key, _)| is_named(key) && !is_given(key)))
    };
    let files: Vec<_> = paths.filter(has_cause).map(|path| path.display().to_string()).collect();
    let files = Some(files.join(" and ")).filter(|files| !files.is_empty())?;
    Some(format!("Change that in {files}, or override it with --hiveconf KEY=VALUE"))
}

/// The last file that has each setting, unless the command line overrides it.
fn origins(
    directories: &[Option<&Path>],
    overrides: &[(String, String)],
) -> Result<BTreeMap<String, String>> {
    let mut origins = BTreeMap::new();
    for (directories, names) in [(directories, HADOOP_FILES), (&directories[1..], HIVE_FILES)] {
        for path in directories.iter().flatten().flat_map(|it| names.map(|name| it.join(name))) {
            origins.extend(
                read(&path)?.into_iter().map(|(key, _)| (hive_name(key), path.display().to_string())),
            );
        }
    }
    overrides.iter().for_each(|(key, _)| drop(origins.remove(&hive_name(key.clone()))));
    Ok(origins)
}

/// Since Hive 3, each of the metastore's settings has a second name.
fn hive_name(key: String) -> String {
    let name =
        if key == "metastore.thrift.uris" { keys::METASTORE_URIS.key.into() } else { format!("hive.{key}") };
    let is_known = find(&name).is_some() || GUARDS.iter().any(|(guard, _)| *guard == name);
    if key.starts_with("metastore.") && is_known { name } else { key }
}

/// A script's own variable has no dot, or a prefix.
fn is_secret(key: &str) -> bool {
    let is_password =
        key.contains('.') && !key.contains(':') && key.to_ascii_lowercase().contains("password");
    find(key).is_none() && (is_password || is_secret_setting(key))
}

/// Whether it may be another program's secret. Without authorization it is kept, as a script's own value.
fn is_foreign_secret(key: &str, value: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["secret", "secret.key", "token", "passwd", "credential", "credentials", "apikey", "api.key"];
    let name = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let is_suspect = ENDINGS.iter().chain(&["zk.auth", "zookeeper.auth"]).any(|it| name.ends_with(it))
        || value.to_ascii_lowercase().contains("password=")
        || llap_access::redact(value) != value;
    is_suspect && find(key).is_none() && key.contains('.') && !key.contains(':')
}

/// Replaces `${key}`, `${env.NAME}` and `${env.NAME:-default}`, innermost first. As in Hadoop, it stops
/// at a name that has no value.
fn expand(mut text: String, values: &BTreeMap<String, String>) -> String {
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some(end) = text.find("${").and_then(|start| Some(start + text[start..].find('}')?)) else {
            break;
        };
        let start = text[..end].rfind("${").unwrap_or_default();
        let value = match &text[start + "${".len()..end] {
            "user.name" => std::env::var("USER").ok(),
            name => match name.strip_prefix("env.").map(|name| (name, name.split_once(":-"))) {
                Some((_, Some((name, default)))) => {
                    std::env::var(name).ok().filter(|it| !it.is_empty()).or_else(|| Some(default.to_owned()))
                }
                Some((name, None)) => std::env::var(name).ok(),
                None => values.get(name).cloned(),
            },
        };
        let Some(value) = value else { break };
        text.replace_range(start..=end, &value);
    }
    text
}

fn read_all(directories: &[Option<&Path>], names: &[&str]) -> Result<Vec<(String, String)>> {
    let paths =
        directories.iter().flatten().flat_map(|directory| names.iter().map(|name| directory.join(name)));
    Ok(paths.map(|path| read(&path)).collect::<Result<Vec<_>>>()?.concat())
}

/// Each property's name and value, in order. A missing file has none.
fn read(path: &Path) -> Result<Vec<(String, String)>> {
    match std::fs::read_to_string(path) {
        Ok(xml) => parse(&xml).map_err(|cause| {
            Error::new(Code::InvalidSetting, format!("Cannot read {}: {cause}", path.display()))
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Error::io(format_args!("read {}", path.display()), error)),
    }
}

pub(super) fn parse(xml: &str) -> Result<Vec<(String, String)>, String> {
    let document = Document::parse(xml).map_err(|error| error.to_string())?;
    let root = document.root_element();
    if !root.has_tag_name("configuration") {
        return Err("expected <configuration>".into());
    }
    let read_property = |node: Node| {
        let name = part(node, "name").filter(|_| node.has_tag_name("property"));
        let line = || document.text_pos_at(node.range().start).row;
        let name = name.ok_or_else(|| format!("expected a <property> with a <name> at line {}", line()))?;
        Ok((name, part(node, "value").unwrap_or_default()))
    };
    root.children().filter(Node::is_element).map(read_property).collect()
}

/// Hadoop accepts a child element or an attribute.
fn part(property: Node, name: &str) -> Option<String> {
    let Some(child) = property.children().find(|child| child.has_tag_name(name)) else {
        return property.attribute(name).map(str::to_owned);
    };
    let text: String = child.children().filter(Node::is_text).filter_map(|node| node.text()).collect();
    Some(text.trim().to_owned())
}
