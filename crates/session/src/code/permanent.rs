//! Where permanent functions are kept: Java ones in the metastore if there is one, so that Hive shares
//! them, and all others among the catalog's named records.

use llap_catalog::{HiveFunction, RecordChange};
use llap_core::{Code, Error, Result, TableName};
use llap_plan::Entry;

use super::Definition;
use crate::context::Context;

const RECORD_KIND: &str = "function";

pub(super) fn find(context: &Context, name: &TableName) -> Result<Option<Definition>> {
    let catalog = context.engine().catalog();
    if let Some(text) = catalog.named_records().all(RECORD_KIND).get(&name.to_string()) {
        let unreadable =
            |cause| Error::new(Code::CorruptFile, format!("Cannot read the function {name}: {cause}"));
        return serde_json::from_str(text).map(Some).map_err(unreadable);
    }
    Ok(catalog.hive_function(name)?.map(|HiveFunction { class, owner, resources, .. }| Definition {
        entry: Entry::Java { class },
        signature: None,
        owner,
        comment: None,
        resources,
    }))
}

pub(super) fn names(context: &Context) -> Result<Vec<TableName>> {
    let catalog = context.engine().catalog();
    let records = catalog.named_records().all(RECORD_KIND);
    let own = records.keys().filter_map(|name| name.split_once('.'));
    let own = own.map(|(database, name)| TableName { database: database.to_owned(), name: name.to_owned() });
    Ok(own.chain(catalog.hive_functions()?.into_iter().map(|function| function.name)).collect())
}

/// Creates, replaces or with `None` drops it. Call it with writers kept out.
pub(super) fn put(context: &Context, name: &TableName, definition: Option<&Definition>) -> Result<()> {
    let catalog = context.engine().catalog();
    let record = |text| {
        catalog.named_records().change(&[RecordChange { kind: RECORD_KIND, name: name.to_string(), text }])
    };
    if let Some(Definition { entry: Entry::Java { class }, owner, resources, .. }) = definition
        && catalog.is_shared()
    {
        let (class, owner, resources) = (class.clone(), owner.clone(), resources.clone());
        catalog.put_hive_function(&HiveFunction { name: name.clone(), class, owner, resources })?;
        return record(None);
    }
    let text = definition.map(serde_json::to_string).transpose();
    record(text.map_err(|cause| Error::internal(format!("Cannot store the function {name}: {cause}")))?)?;
    catalog.drop_hive_function(name)
}

/// For `DROP DATABASE`, which without `CASCADE` fails if there are any.
pub(crate) fn drop_functions_of(context: &Context, database: &str, cascade: bool) -> Result<()> {
    for name in names(context)?.iter().filter(|name| name.database == database) {
        if !cascade {
            return Err(Error::semantic(format!(
                "Database {database} is not empty. One or more functions exist"
            ))
            .with_hint("Drop them first, or add CASCADE".to_owned()));
        }
        put(context, name, None)?;
    }
    Ok(())
}
