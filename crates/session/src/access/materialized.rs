//! Who may build a materialized view, and who may read one.
//!
//! Its rows are always those of its query with no row filter or mask, and none can be applied to them
//! afterwards. So each read asks again whether anything of the sources is hidden from the reader.

use std::sync::Arc;

use llap_access::Subject;
use llap_binder::Guard;
use llap_core::{Result, Table};
use llap_parser::ast::Privilege;

use super::Grantee;
use crate::views::{Compiled, Reading};

impl Grantee {
    pub fn check_builds(&self, compiled: &Compiled) -> Result<()> {
        for table in compiled.inputs() {
            let columns = compiled.columns_read(table);
            self.note(&table.name, &columns);
            let lack = "must be able to read all that a materialized view reads, with no row filter or mask";
            self.need(self.is_admin() || self.reads_whole(&self.subject, false, table, &columns)?, lack)?;
        }
        Ok(())
    }

    /// Whether a view's owner may decide that this user's query of `tables` gets old rows. Anybody who can read
    /// a table can make a view of it.
    pub fn accepts_window(&self, view: &Table, tables: &[Arc<Table>]) -> Result<bool> {
        if !self.session.engine().is_authorizing() {
            return Ok(true);
        }
        let owner = self.owner_of(view)?;
        if owner.user == self.subject.user || owner.is_admin() {
            return Ok(true);
        }
        let sources = view.materialized().map_or(&[][..], |view| &view.sources);
        let mut read = tables.iter().filter(|table| sources.contains(&table.name));
        read.try_fold(true, |owns_all, table| Ok(owns_all && self.owns(&owner, table)?))
    }

    /// For the audit log, when a query is answered from it.
    pub fn note_view(&self, view: &Table) {
        self.note(&view.name, &[]);
    }

    /// Whether a table is no materialized view, or one whose sources hide nothing from `who`. As with a
    /// logical view, its owner can pass on a privilege that has the grant option.
    pub(super) fn opens(&self, who: &Subject, table: &Table) -> Result<bool> {
        let Some(view) = table.materialized().filter(|_| !who.is_admin()) else { return Ok(true) };
        let engine = self.session.engine();
        let compiled =
            engine.views.compiled(&self.session, &Arc::new(table.clone()), &Reading::of(&engine.settings));
        let compiled = compiled.ok();
        let mut inputs: Vec<_> =
            compiled.iter().flat_map(|it| it.inputs()).map(|it| (it.clone(), true)).collect();
        // The rows may have come from tables that the query no longer reads.
        for source in &view.sources {
            if inputs.iter().all(|(input, _)| input.name != *source) {
                let Some(table) = engine.catalog().table(source)? else { return Ok(false) };
                inputs.push((table, false));
            }
        }
        let owner = self.owner_of(table)?;
        for (input, is_current) in &inputs {
            let columns = match compiled.as_ref().filter(|_| *is_current) {
                Some(compiled) => compiled.columns_read(input),
                None => input.all_columns().map(|column| column.name.as_str()).collect(),
            };
            let is_lent = || -> Result<_> {
                Ok(!self.has_guard(who, input)? && self.reads_whole(&owner, true, input, &columns)?)
            };
            if !self.reads_whole(who, false, input, &columns)? && !is_lent()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn reads_whole(&self, who: &Subject, with_option: bool, table: &Table, columns: &[&str]) -> Result<bool> {
        Ok(self.has(who, (Privilege::Select, with_option), table, columns)? && !self.has_guard(who, table)?)
    }

    pub(super) fn has_guard(&self, who: &Subject, table: &Table) -> Result<bool> {
        let mut guard = Guard::default();
        self.restrict(who, table, &mut guard)?;
        Ok(!guard.filters.is_empty() || !guard.masks.is_empty())
    }
}
