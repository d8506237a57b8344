//! What the binder asks about each table and view that a statement reads.
//!
//! A view's text has its owner's rights, and the restrictions of both the user and every owner on the way.
//! The text of a filter or a mask, which only an admin can write, reads anything as it is stored.

use std::sync::atomic::Ordering;

use llap_binder::{Guard, Reader};
use llap_core::{Code, Error, Result, Table, TableKind};
use llap_parser::ast::Privilege;

use super::Grantee;
use crate::query::binder_options;
use crate::temporary::is_temporary;

impl Grantee {
    pub fn guard(&self, table: &Table, reader: &Reader) -> Result<Guard> {
        let mut guard = Guard::default();
        self.check_columns(table, reader, &[])?;
        if self.is_admin() {
            return Ok(guard);
        }
        let is_foreign_text = reader.is_policy || !reader.views.is_empty();
        self.need(
            !(is_foreign_text && is_temporary(table.id)),
            format_args!("has a temporary table that hides {} from a view or a policy", table.name),
        )?;
        if reader.is_policy {
            return Ok(guard);
        }
        let lack = format_args!("cannot read {}, since some of what it was built from is hidden", table.name);
        self.need(self.opens(&self.subject, table)?, lack)?;
        self.restrict(&self.subject, table, &mut guard)?;
        for view in &reader.views {
            let owner = self.owner_of(view)?;
            if owner.user != self.subject.user {
                self.need(
                    self.opens(&owner, table)?,
                    "cannot read a view whose owner may not read all that it does",
                )?;
                self.restrict(&owner, table, &mut guard)?;
            }
        }
        let is_plain = guard.filters.is_empty() && guard.masks.is_empty();
        self.need(
            is_plain || !self.bypasses_guards.load(Ordering::Relaxed),
            format_args!("cannot run this statement under a row filter or a mask on {}", table.name),
        )?;
        if matches!(table.kind, TableKind::View { .. }) && self.details(table)?.owner != self.subject.user {
            guard.foreign_view = Some(binder_options(&self.session.engine().settings));
        }
        Ok(guard)
    }

    pub fn check_columns(&self, table: &Table, reader: &Reader, columns: &[&str]) -> Result<()> {
        if reader.is_policy {
            return Ok(());
        }
        self.note(&table.name, columns);
        if self.is_admin() {
            return Ok(());
        }
        let may_select =
            |columns: &[&str]| self.has(&self.subject, (Privilege::Select, false), table, columns);
        let Some(view) = reader.views.last() else {
            if may_select(columns)? {
                return Ok(());
            }
            let lacking = super::keep(columns.to_vec(), |column| Ok(!may_select(&[*column])?))?;
            let part = if lacking.is_empty() { String::new() } else { format!(" ({})", lacking.join(", ")) };
            return self.need(false, format_args!("does not have SELECT on table {}{part}", table.name));
        };
        let owner = self.owner_of(view)?;
        // To let another read through a view is to pass the privilege on.
        let wanted = (Privilege::Select, owner.user != self.subject.user);
        let lack = format_args!("cannot read a view whose owner lacks a privilege on what it reads");
        self.need(self.has(&owner, wanted, table, columns)?, lack)?;
        let lack = format_args!("cannot run this statement on a view without SELECT on what the view reads");
        self.need(!self.bypasses_guards.load(Ordering::Relaxed) || may_select(columns)?, lack)
    }

    pub fn check_reflection(&self, reader: &Reader) -> Result<()> {
        self.check_code("call reflect, reflect2 or java_method", reader)
    }

    /// The privilege for running code, which an admin's view or policy has too.
    pub fn check_code(&self, action: &str, reader: &Reader) -> Result<()> {
        match reader.views.last() {
            _ if reader.is_policy => Ok(()),
            Some(view) if !self.is_admin() && self.owner_of(view)?.is_admin() => Ok(()),
            _ => self.need_admin(action),
        }
    }

    /// The error may quote a policy, which only the log may show.
    pub fn policy_error(&self, table: &Table, error: &Error) -> Error {
        let (user, name) = (&self.subject.user, &table.name);
        log::warn!("A row filter or a mask of {user} on {name} cannot be applied: {error}");
        Error::new(
            Code::PermissionDenied,
            format!("Permission denied: a row filter or a mask on {name} cannot be applied"),
        )
        .with_hint("The daemon's log says why".to_owned())
    }
}
