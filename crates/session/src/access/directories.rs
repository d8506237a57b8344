//! A table gets the files in its default directory, now and later, so that must be nobody else's.
//!
//! An external table keeps its directory when it is renamed, so a table of any name, in any database, may
//! lie where a new one would.

use std::sync::Arc;

use llap_core::{Code, Error, Result, Table, TableName};

use super::Grantee;
use crate::context::Context;
use crate::protected::is_in_use;
use crate::statements::definition::check_name;

/// A statement's claim to the default directory of `name`.
pub(super) struct Claim {
    pub name: TableName,
    /// The table that is to have the name, unless it is new.
    pub renamed: Option<Arc<Table>>,
    /// The files there by the commit may be the statement's own, and the table reads only those in its log.
    pub is_filled_in_place: bool,
}

impl Claim {
    pub fn check(&self, context: &Context, grantee: &Grantee) -> Result<()> {
        let (Self { name, renamed, .. }, engine) = (self, context.engine());
        if !engine.is_authorizing() || engine.catalog().table(name)?.is_some() {
            return Ok(());
        }
        let Some(database) = engine.catalog().database(&name.database)? else { return Ok(()) };
        check_name(&name.name)?;
        let parents = [engine.managed_location(&database)?, database.location];
        let mut locations = Vec::from(parents.map(|parent| format!("{parent}/{}", name.name)));
        locations.dedup();
        locations.retain(|location| renamed.as_ref().is_none_or(|it| it.storage.location != *location));
        // Not even an admin shares one unawares: the other table's owner would read all that is written.
        if is_in_use(context, &name.database, &locations)? {
            let message = format!("Permission denied: the directory of {name} is another table's");
            let hint = "Choose another name, or have an admin name a LOCATION".to_owned();
            return Err(Error::new(Code::PermissionDenied, message).with_hint(hint));
        }
        let may_have_files = self.is_filled_in_place || grantee.is_admin();
        if !may_have_files && !context.having_files(locations.iter().map(String::as_str))?.is_empty() {
            return grantee.need_admin(&format!("create {name}, whose directory has files"));
        }
        Ok(())
    }
}
