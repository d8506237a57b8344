//! The directories that the catalog names, which no statement may remove or move along with another.
//!
//! Each is known both as written and by its canonical name, with its symbolic links followed: removing
//! a link on the way to it does as much harm as removing it by another name.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use llap_catalog::Catalog;
use llap_core::{Code, Error, Result, Table};
use llap_store::{Location, Stores};

use crate::context::Context;
use crate::engine::Edit;
use crate::statements::definition::has_flag;

pub struct Protected {
    stores: Arc<Stores>,
    directories: BTreeSet<Location>,
}

impl Protected {
    /// The directories of all databases, and of all tables and their partitions but for `own`.
    pub fn of_others(context: &Context, own: &[&Table]) -> Result<Self> {
        let homes: Vec<_> =
            own.iter().filter_map(|table| Location::parse(&table.storage.location).ok()).collect();
        let databases = own.iter().map(|table| table.name.database.clone());
        Self::near(context, &homes, databases.collect(), &own.iter().map(|table| table.id).collect())
    }

    /// Those of all databases, tables and partitions, for work that no session asked for.
    pub fn of_all(catalog: &dyn Catalog, stores: &Arc<Stores>) -> Result<Self> {
        let mut protected = Self { stores: stores.clone(), directories: BTreeSet::new() };
        for name in catalog.database_names()? {
            protected.extend(catalog.database(&name)?.iter().map(|database| &database.location));
            catalog.tables(&name)?.iter().try_for_each(|table| protected.add_table(catalog, table))?;
        }
        Ok(protected)
    }

    /// A look at all of Hive's metastore takes minutes, so there we look only at `databases`, the
    /// current one, and those in whose default directories `homes` lie.
    fn near(
        context: &Context,
        homes: &[Location],
        mut databases: BTreeSet<String>,
        own_ids: &BTreeSet<u64>,
    ) -> Result<Self> {
        let names = homes
            .iter()
            .flat_map(|home| home.path().iter().filter_map(|name| name.to_str()?.strip_suffix(".db")));
        databases.extend(names.chain([&*context.database]).map(str::to_owned));
        let mut all = context.catalog().database_names()?;
        all.retain(|name| !context.engine().catalog().is_shared() || databases.contains(name));
        let mut protected =
            Self { stores: context.engine().storage.stores().clone(), directories: BTreeSet::new() };
        for database in all {
            protected.extend([&context.database_named(&database)?.location]);
            for table in context.catalog().tables_and_hidden(&database)? {
                if !own_ids.contains(&table.id) {
                    protected.add_table(context.catalog(), &table)?;
                }
            }
        }
        Ok(protected)
    }

    fn add_table(&mut self, catalog: &dyn Catalog, table: &Table) -> Result<()> {
        let partitions = catalog.partitions(table.id)?;
        self.extend(partitions.iter().map(|it| &it.storage.location).chain([table.directory()]));
        Ok(())
    }

    /// Whether `directory` is or holds a protected one.
    pub fn covers(&self, directory: &Location) -> bool {
        self.find(directory, Bound::Included).is_some()
    }

    /// A table may have 100,000 partitions, so their parents are resolved only once.
    pub fn extend<'a>(&mut self, locations: impl IntoIterator<Item = &'a String>) {
        let mut parents = HashMap::new();
        // A view has no location.
        for location in locations.into_iter().filter_map(|location| Location::parse(location).ok()) {
            let plain = location.parent().filter(|_| !location.as_local().is_some_and(Path::is_symlink));
            let real = match plain {
                Some(parent) => parents
                    .entry(parent)
                    .or_insert_with_key(|it| self.stores.canonical(it))
                    .join(location.name()),
                None => self.stores.canonical(&location),
            };
            self.directories.extend([location, real]);
        }
    }

    /// Removes a directory of `table`, unless it is or holds a protected one.
    pub fn remove(&self, table: &Table, location: &str, edit: &mut Edit) -> Result<()> {
        let directory = Location::parse(location)?;
        match self.find(&directory, Bound::Included) {
            Some(other) => log::warn!("{location} is kept, because {other} is in use"),
            None if directory.parent().is_none() => {
                log::warn!("{location} is kept, because it is a whole store")
            }
            None => edit.files.remove_directory(location)?,
        }
        skip_trash_if_asked(table, location, edit)
    }

    /// The first protected directory below `directory`, or at it if `start` includes that.
    fn find(&self, directory: &Location, start: fn(Location) -> Bound<Location>) -> Option<&Location> {
        [directory.clone(), self.stores.canonical(directory)].into_iter().find_map(|name| {
            let mut later = self.directories.range((start(name.clone()), Bound::Unbounded));
            later.next().filter(|other| other.starts_with(&name))
        })
    }
}

/// Keeps what the edit removes from a directory of `table` out of Hadoop's trash, if the table says so.
pub fn skip_trash_if_asked(table: &Table, location: &str, edit: &mut Edit) -> Result<()> {
    let skips = crate::temporary::is_temporary(table.id)
        || has_flag(table, "skip.trash")
        || has_flag(table, "auto.purge");
    if skips { edit.files.purge(location) } else { Ok(()) }
}

/// Fails if `table` is transactional and would share any of `locations`. Two tables' writes would have
/// the same names there, and a cleaner would take the other's files for its own.
pub fn check_not_shared<'a>(
    context: &Context,
    table: &Table,
    locations: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    let directories = locations.into_iter().filter(|_| table.transactional().is_some());
    let directories = directories.map(|location| Location::parse(location)).collect::<Result<Vec<_>>>()?;
    if directories.is_empty() {
        return Ok(());
    }
    let protected =
        Protected::near(context, &directories, [table.name.database.clone()].into(), &[table.id].into())?;
    directories.iter().find_map(|it| protected.find(it, Bound::Included)).map_or(Ok(()), |other| {
        let name = &table.name;
        Err(Error::semantic(format!("The transactional table {name} cannot share {other}, which is in use")))
    })
}

/// Whether any of `locations`, which are for a table in `database`, is or holds a protected directory.
pub fn is_in_use(context: &Context, database: &str, locations: &[String]) -> Result<bool> {
    let directories =
        locations.iter().map(|location| Location::parse(location)).collect::<Result<Vec<_>>>()?;
    let protected = Protected::near(context, &directories, [database.to_owned()].into(), &BTreeSet::new())?;
    Ok(directories.iter().any(|directory| protected.covers(directory)))
}

/// Fails if emptying or moving `directories` would take a protected one with them.
pub fn check_none_inside<'a>(
    context: &Context,
    directories: impl IntoIterator<Item = &'a Location>,
    own_ids: &BTreeSet<u64>,
) -> Result<()> {
    // Most hold only files, and then the catalog need not be read.
    let (remote, mut parents): (Vec<_>, Vec<_>) =
        directories.into_iter().cloned().partition(Location::is_remote);
    parents.retain(|directory| has_subdirectory(directory.path()));
    let listed = context.stores().list_all(&remote)?.into_iter().zip(remote);
    let is_foreign_directory =
        |entry: &llap_store::Entry| entry.is_directory && !entry.location.name().starts_with(".llap-");
    parents.extend(
        listed
            .filter(|(entries, _)| entries.iter().any(is_foreign_directory))
            .map(|(_, directory)| directory),
    );
    if parents.is_empty() {
        return Ok(());
    }
    let protected = Protected::near(context, &parents, BTreeSet::new(), own_ids)?;
    for parent in &parents {
        if let Some(other) = protected.find(parent, Bound::Excluded) {
            let message = format!("Cannot empty or move {parent}: it holds {other}, which is in use");
            return Err(Error::new(Code::PermissionDenied, message));
        }
    }
    Ok(())
}

/// A link counts too, even one that leads nowhere yet.
fn has_subdirectory(directory: &Path) -> bool {
    let mut entries = directory.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| !entry.file_type().is_ok_and(|kind| kind.is_file()))
}
