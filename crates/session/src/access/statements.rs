//! Statements that change roles, grants and policies. Each is checked when it is prepared, for the audit
//! log, and again under the lock of its commit.

use std::sync::Arc;

use llap_access::{Entry, Grant, Member, Object, Rules};
use llap_binder::{Guard, Reader, Tables};
use llap_catalog::Catalog;
use llap_core::{Code, Error, Result, Table, TableName};
use llap_parser::ast::{Access, ObjectName, Policy, Principal, Privilege, Securable, Verb};

use super::{Grantee, show};
use crate::Statement;
use crate::context::Context;
use crate::settings::keys;
use crate::statements::definition::column_index;
use crate::statements::quoted;
use crate::temporary::is_temporary;

pub fn prepare(context: Context, statement: Access) -> Result<Statement> {
    // To accept a grant or a filter that nothing enforces would mislead.
    let Some(grantee) = context.grantee.clone().filter(|_| context.engine().is_authorizing()) else {
        let hint = format!("Start the daemon with {}=true", keys::AUTHORIZATION.key);
        return Err(Error::unsupported("Access control without authorization").with_hint(hint));
    };
    if let Some(listing) = show::listing(&context, &grantee, &statement)? {
        return Ok(listing);
    }
    if let Access::SetRole(role) = statement {
        if let Some(role) = role.as_ref().filter(|role| !grantee.subject.held_roles.contains(*role)) {
            let message =
                format!("Permission denied: user {} is not in the role {role}", grantee.subject.user);
            return Err(Error::new(Code::PermissionDenied, message));
        }
        return Ok(Statement::command(move |_| {
            context.session.update(|state| state.role = role);
            Ok(())
        }));
    }
    apply(&context, &grantee, &statement, &mut Rules::clone(&*grantee.rules()?))?;
    Ok(Statement::command(move |_| {
        let engine = context.engine();
        let change = |rules: &mut Rules| apply(&context, &grantee, &statement, rules);
        llap_core::waiting(|| engine.exclusively(|| engine.access.change(engine.catalog(), change)))
    }))
}

fn apply(context: &Context, grantee: &Grantee, statement: &Access, rules: &mut Rules) -> Result<()> {
    let member = |principal: &Principal, verb: &Verb| Member {
        principal: principal.clone(),
        has_option: *verb == Verb::Grant { with_option: true },
        grantor: grantee.subject.user.clone(),
        granted_at: jiff::Timestamp::now().as_millisecond(),
    };
    match statement {
        Access::CreateRole(role) => {
            grantee.need_admin("create a role").and_then(|()| rules.create_role(role))
        }
        Access::DropRole(role) => grantee.need_admin("drop a role").and_then(|()| rules.drop_role(role)),
        Access::Membership { verb, roles, principals } => roles.iter().try_for_each(|role| {
            need_admin_option(grantee, rules, role)?;
            principals.iter().try_for_each(|it| rules.change_membership(*verb, role, member(it, verb)))
        }),
        Access::Privileges { verb, privileges, object, principals } => {
            let (entry, is_owner) =
                entry_to_grant_on(context, grantee, rules, object, privileges, principals)?;
            for principal in principals {
                let mut is_changed = matches!(verb, Verb::Grant { .. });
                for (privilege, column) in privileges.iter().cloned() {
                    let grant = Grant { privilege, column, to: member(principal, verb) };
                    match verb {
                        Verb::Grant { .. } => entry.grant(grant),
                        Verb::Revoke { only_option } => {
                            is_changed |= entry.revoke(&grant, *only_option, is_owner)
                        }
                    }
                }
                if !is_changed {
                    let (_, name) = principal.kind_and_name();
                    return Err(Error::semantic(format!("{name} has no such grant that you can revoke")));
                }
            }
            Ok(())
        }
        Access::CreatePolicy { table, policy, or_replace } => {
            grantee.need_admin("define a row filter or a mask")?;
            let table = lasting_table(context, grantee, table)?;
            rules.check_exist(policy.principals.iter().chain(&policy.exceptions))?;
            check_binds(context, &table, policy)?;
            let policies = &mut entry_of(grantee, rules, &table)?.policies;
            match policies.binary_search_by(|old| old.name.cmp(&policy.name)) {
                Ok(place) if *or_replace && policies[place].column.is_some() == policy.column.is_some() => {
                    policies[place] = policy.clone();
                }
                Ok(_) => {
                    let message = format!("{} already has a policy called {}", table.name, policy.name);
                    return Err(Error::new(Code::AlreadyExists, message));
                }
                Err(place) => policies.insert(place, policy.clone()),
            }
            Ok(())
        }
        Access::DropPolicy { table, name, is_mask, if_exists } => {
            grantee.need_admin("drop a row filter or a mask")?;
            let table = context.qualify(table);
            grantee.note(&table, &[]);
            let policies = &mut rules.objects.entry(Object::Table(table.clone())).or_default().policies;
            match policies.iter().position(|it| it.name == *name && it.column.is_some() == *is_mask) {
                Some(place) => _ = policies.remove(place),
                None if *if_exists => {}
                None => return Err(Error::semantic(format!("{table} has no such policy: {name}"))),
            }
            Ok(())
        }
        _ => Err(Error::internal("Expected a change of access rules")),
    }
}

pub(super) fn need_admin_option(grantee: &Grantee, rules: &Rules, role: &str) -> Result<()> {
    let has_option = rules
        .roles
        .get(role)
        .into_iter()
        .flatten()
        .any(|it| it.has_option && grantee.subject.is(&it.principal));
    grantee.need(has_option, format_args!("does not have the admin option on the role {role}"))
}

/// Fails unless the user may pass all the `privileges` on. Also says whether they may revoke anybody's grants.
fn entry_to_grant_on<'a>(
    context: &Context,
    grantee: &Grantee,
    rules: &'a mut Rules,
    object: &Securable,
    privileges: &[(Privilege, Option<String>)],
    principals: &[Principal],
) -> Result<(&'a mut Entry, bool)> {
    let who = &*grantee.subject;
    let lack =
        |privilege: &Privilege| format!("does not have {} with the grant option there", privilege.name());
    match object {
        Securable::Database(name) => {
            context.database_named(name)?;
            grantee.note(name, &[]);
            let (is_owner, held) = (grantee.owns_database(who, name)?, grantee.grants(who, name, None)?);
            for (privilege, column) in privileges {
                let has_option = held.iter().any(|it| it.privilege == *privilege && it.to.has_option);
                grantee.need(is_owner || has_option, lack(privilege))?;
                if column.is_some() {
                    return Err(Error::semantic("A database has no columns"));
                }
            }
            if !grantee.is_admin() {
                let tables = context.engine().catalog().tables(name)?;
                tables.iter().try_for_each(|table| need_unrestricted(grantee, table))?;
            }
            rules.check_exist(principals)?;
            Ok((rules.objects.entry(Object::Database(name.clone())).or_default(), is_owner || who.is_admin()))
        }
        Securable::Table(name) => {
            let table = lasting_table(context, grantee, name)?;
            let all: Vec<_> = table.all_columns().map(|column| column.name.as_str()).collect();
            for (privilege, column) in privileges {
                let columns = column.as_deref().map_or_else(|| all.clone(), |column| vec![column]);
                grantee.need(grantee.has(who, (*privilege, true), &table, &columns)?, lack(privilege))?;
                column.iter().try_for_each(|column| column_index(&table, column).map(drop))?;
            }
            need_unrestricted(grantee, &table)?;
            rules.check_exist(principals)?;
            Ok((entry_of(grantee, rules, &table)?, who.is_admin() || grantee.owns(who, &table)?))
        }
    }
}

/// Another account would see what is hidden from this one.
fn need_unrestricted(grantee: &Grantee, table: &Table) -> Result<()> {
    let lack = format_args!("cannot grant or revoke under a row filter or a mask on {}", table.name);
    grantee.need(!grantee.is_restricted(table)?, lack)
}

fn lasting_table(context: &Context, grantee: &Grantee, name: &ObjectName) -> Result<Arc<Table>> {
    let table = context.table(name)?;
    grantee.note(&table.name, &[]);
    if is_temporary(table.id) {
        return Err(Error::semantic(format!("{} is temporary, so no other session can read it", table.name)));
    }
    Ok(table)
}

/// Without the grants of an earlier table that another program has dropped.
fn entry_of<'a>(grantee: &Grantee, rules: &'a mut Rules, table: &Table) -> Result<&'a mut Entry> {
    let created_at = grantee.details(table)?.created_at;
    let entry = rules.objects.entry(Object::Table(table.name.clone())).or_default();
    if std::mem::replace(&mut entry.created_at, created_at) != created_at {
        entry.grants.clear();
    }
    Ok(entry)
}

/// Reads the table under this policy alone.
fn check_binds(context: &Context, table: &Table, policy: &Policy) -> Result<()> {
    struct Trial<'a>(&'a dyn Catalog, Guard);

    impl Tables for Trial<'_> {
        fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
            self.0.table(name)
        }

        fn table_names(&self, database: &str) -> Result<Vec<String>> {
            self.0.table_names(database)
        }

        fn guard(&self, _: &Table, reader: &Reader) -> Result<Option<Guard>> {
            Ok(Some(if reader.is_policy || !reader.views.is_empty() {
                Guard::default()
            } else {
                self.1.clone()
            }))
        }
    }

    let mut guard = Guard::default();
    guard.add(policy);
    let query = format!("SELECT * FROM {}.{}", quoted(&table.name.database), quoted(&table.name.name));
    let (query, trial) = (llap_parser::parse_query(&query)?, Trial(context.catalog(), guard));
    llap_binder::bind_query(&query, &trial, &llap_binder::Options::default(), &context.environment).map(drop)
}
