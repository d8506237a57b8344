//! `CREATE`, `ALTER` and `DROP DATABASE`.

use llap_catalog::{Catalog, Change, Database};
use llap_core::{Error, Result};
use llap_parser::ast::{AlterDatabase, CreateDatabase};
use llap_store::Location;

use super::definition::check_name;
use super::drop::drop_tables;
use crate::Statement;
use crate::context::Context;
use crate::engine::{DEFAULT_DATABASE, Edit};
use crate::settings::keys;

pub fn create(context: &Context, create: CreateDatabase, edit: &mut Edit) -> Result<()> {
    let CreateDatabase { name, if_not_exists, comment, location, managed_location, properties } = create;
    if if_not_exists && context.catalog().database(&name)?.is_some() {
        return Ok(());
    }
    if managed_location.is_some() {
        return Err(Error::unsupported("MANAGEDLOCATION"));
    }
    check_name(&name)?;
    let location = match location {
        Some(location) => context.location(&location)?,
        None => context.engine().database_location(&name)?,
    };
    edit.files.create_directory(&location)?;
    let (owner, properties) = (context.session.user().to_owned(), properties.into_iter().collect());
    edit.changes.push(Change::CreateDatabase(Database { name, comment, location, owner, properties }));
    Ok(())
}

pub fn alter(context: &Context, name: &str, action: AlterDatabase, edit: &mut Edit) -> Result<()> {
    let mut database = context.database_named(name)?;
    match action {
        AlterDatabase::SetProperties(properties) => database.properties.extend(properties),
        AlterDatabase::SetLocation(location) => database.location = context.location(&location)?,
        AlterDatabase::SetManagedLocation(_) => return Err(Error::unsupported("MANAGEDLOCATION")),
        AlterDatabase::SetOwner(owner) => database.owner = owner,
    }
    edit.changes.push(Change::AlterDatabase(database));
    Ok(())
}

pub fn drop(context: Context, name: String, if_exists: bool, cascade: bool) -> Statement {
    Statement::command(move |_| {
        let may_be_missing = if_exists || context.settings.flag(keys::DROP_IGNORES_MISSING);
        let mut directories = Vec::new();
        context.edit(|edit| {
            if name == DEFAULT_DATABASE {
                return Err(Error::semantic("Can not drop default database"));
            }
            if may_be_missing && context.catalog().database(&name)?.is_none() {
                return Ok(());
            }
            let database = context.database_named(&name)?;
            directories = vec![context.engine().managed_location(&database)?, database.location];
            if cascade {
                drop_tables(&context, &context.catalog().tables_and_hidden(&name)?, edit)?;
            }
            crate::code::drop_functions_of(&context, &name, cascade)?;
            edit.changes.push(Change::DropDatabase(name.clone()));
            Ok(())
        })?;
        // They stay if anything is left in them, such as an external table's files.
        let directories: Vec<_> = directories.iter().filter_map(|text| Location::parse(text).ok()).collect();
        context.stores().remove_empty_directories(&directories).ok();
        Ok(())
    })
}
