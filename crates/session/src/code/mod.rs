//! Users' own code: a session's jars, files and temporary functions, and how names find functions.

mod permanent;
mod resources;
mod statements;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use llap_binder::Reader;
use llap_catalog::HiveResource;
use llap_core::{Result, Table, TableName};
use llap_plan::{Entry, Program, Resource, Sandbox};
use llap_workers::{Function, Signature};
use serde::{Deserialize, Serialize};

pub(crate) use self::permanent::drop_functions_of;
pub(crate) use self::resources::Digests;
pub(crate) use self::statements::{describe, prepare};
use crate::context::Context;
use crate::settings::{Settings, keys};

/// So many workers for each executor may be idle, as one may be needed for each user and set of jars.
const IDLE_PER_EXECUTOR: usize = 4;

/// What a session has added and defined.
#[derive(Clone, Default)]
pub(crate) struct SessionCode {
    /// Each with its location. No two have one name.
    resources: Vec<(String, Resource)>,
    functions: BTreeMap<String, Definition>,
}

/// Permanent ones are stored in this form, as JSON.
#[derive(Clone, Serialize, Deserialize)]
struct Definition {
    entry: Entry,
    signature: Option<Signature>,
    owner: String,
    comment: Option<String>,
    /// The locations of `USING`. For a temporary function they have been added to the session.
    resources: Vec<(HiveResource, String)>,
}

pub(crate) fn configure(settings: &Settings, executors: usize, scratch: &Path) -> Result<()> {
    let optional = |setting| Some(settings.text(setting).to_owned()).filter(|text| !text.is_empty());
    llap_workers::configure(llap_workers::Options {
        python: settings.text(keys::PYTHON).to_owned(),
        java_directory: optional(keys::JAVA_DIRECTORY).map(PathBuf::from),
        user: optional(keys::WORKER_USER),
        memory_bytes: settings.number(keys::WORKER_MEMORY).unwrap_or(2 << 30),
        timeout: settings.duration(keys::WORKER_TIMEOUT),
        idle_timeout: settings.duration(keys::WORKER_IDLE_TIMEOUT),
        most_idle: IDLE_PER_EXECUTOR * executors.max(2),
        lines: llap_formats::script_lines,
    });
    llap_workers::resources::open(scratch)
}

impl Context {
    pub fn temporary_function(&self, name: &str) -> Result<Option<Arc<Function>>> {
        let definition = self.code.as_ref().and_then(|code| code.functions.get(name));
        definition.map(|definition| self.function(name, definition, true)).transpose()
    }

    /// `reader` is checked first, so that no file is read for one who may not call it.
    pub fn permanent_function(&self, name: &TableName, reader: &Reader) -> Result<Option<Arc<Function>>> {
        let Some(definition) = permanent::find(self, name)? else { return Ok(None) };
        self.check_code(Some(&name.to_string()), reader)?;
        self.function(&name.to_string(), &definition, false).map(Some)
    }

    /// Fails unless the user may call that function, or with none run a script.
    pub fn check_code(&self, function: Option<&str>, reader: &Reader) -> Result<()> {
        let Some(user) = self.limited_user() else { return Ok(()) };
        match function {
            Some(name) if self.is_public_function(name) => Ok(()),
            Some(name) => user.check_code(&format!("call the function {name}"), reader),
            None => user.check_code("run a script", reader),
        }
    }

    pub fn script_sandbox(&self) -> Sandbox {
        self.sandbox(self.session.user(), self.added().cloned())
    }

    /// The jars that may hold a table's classes, if it has some that we do not know.
    pub fn format_jars(&self, table: &Table) -> Option<Result<Sandbox>> {
        let has_jars =
            self.added().any(|it| it.is_jar) || !self.settings.text(keys::AUXILIARY_JARS).is_empty();
        if !has_jars || llap_formats::format_of(&table.storage).is_ok() {
            return None;
        }
        // What is read is cached for all users.
        let added = self.added().filter(|it| it.is_jar).cloned();
        let sandbox =
            |jars: Vec<Resource>| Sandbox { resources: distinct(added.chain(jars)), ..Sandbox::default() };
        Some(self.auxiliary_jars().map(sandbox))
    }

    /// The names of users' functions, for `SHOW FUNCTIONS`.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut names: Vec<_> = self.code.iter().flat_map(|code| code.functions.keys().cloned()).collect();
        for name in permanent::names(self)? {
            if self.limited_user().map_or(Ok(true), |user| user.sees_database(&name.database))? {
                names.push(name.to_string());
            }
        }
        Ok(names)
    }

    fn function(&self, name: &str, definition: &Definition, is_temporary: bool) -> Result<Arc<Function>> {
        let is_java = matches!(definition.entry, Entry::Java { .. });
        let own = definition.resources.iter().filter(|_| !is_temporary);
        let mut resources =
            own.map(|(kind, location)| self.resource(*kind, location)).collect::<Result<Vec<_>>>()?;
        // As in Hive, a permanent function that names no jar may be in one of the session's.
        let takes_added = is_temporary || (is_java && resources.is_empty());
        resources.extend(self.added().filter(|it| takes_added && (is_java || !it.is_jar)).cloned());
        if is_java {
            resources.extend(self.auxiliary_jars()?);
        }
        let program =
            Program { entry: definition.entry.clone(), sandbox: self.sandbox(&definition.owner, resources) };
        Ok(Arc::new(Function { name: name.to_owned(), program, signature: definition.signature.clone() }))
    }

    fn sandbox(&self, owner: &str, resources: impl IntoIterator<Item = Resource>) -> Sandbox {
        Sandbox {
            resources: distinct(resources),
            user: self.session.user().to_owned(),
            owner: owner.to_owned(),
        }
    }

    fn added(&self) -> impl Iterator<Item = &Resource> {
        self.code.iter().flat_map(|code| &code.resources).map(|(_, resource)| resource)
    }

    fn is_public_function(&self, name: &str) -> bool {
        let Some((database, _)) = name.split_once('.') else { return false };
        self.settings.text(keys::PUBLIC_FUNCTIONS).split(',').map(str::trim).any(|listed| {
            listed == "*"
                || listed.eq_ignore_ascii_case(name)
                || listed.eq_ignore_ascii_case(&format!("{database}.*"))
        })
    }
}

/// The first of each name.
fn distinct(resources: impl IntoIterator<Item = Resource>) -> Vec<Resource> {
    let mut names = std::collections::HashSet::new();
    resources.into_iter().filter(|resource| names.insert(resource.name.clone())).collect()
}
