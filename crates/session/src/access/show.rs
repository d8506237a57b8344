//! Listings of roles, grants and policies. Those that Hive has are in its layouts.

use llap_access::{Grant, Member, Object, PUBLIC};
use llap_core::{DataType, Result, Value};
use llap_parser::ast::{Access, Principal, Securable};

use super::Grantee;
use super::statements::need_admin_option;
use crate::Statement;
use crate::context::Context;
use crate::statements::typed_listing;

/// `None` if the statement is no listing.
pub fn listing(context: &Context, grantee: &Grantee, statement: &Access) -> Result<Option<Statement>> {
    let (rules, who) = (grantee.rules()?, &*grantee.subject);
    let (text, time) = (Value::text, |it: &Member| Value::Long(it.granted_at));
    Ok(Some(match statement {
        Access::ShowRoles => {
            grantee.need_admin("list roles")?;
            Statement::lines("role", rules.roles.keys())
        }
        Access::ShowCurrentRoles => Statement::lines("role", &who.current_roles),
        Access::ShowRoleGrant(principal) => {
            grantee.need(who.is(principal), "can list only their own roles")?;
            let mut rows = vec![vec![text(PUBLIC), Value::Bool(false), Value::Long(0), text("")]];
            rows.truncate(usize::from(matches!(principal, Principal::User(_))));
            for (role, members) in &rules.roles {
                let members = members.iter().filter(|it| it.principal == *principal);
                rows.extend(
                    members
                        .map(|it| vec![text(role), Value::Bool(it.has_option), time(it), text(&it.grantor)]),
                );
            }
            table("role grant_option grant_time grantor", rows)
        }
        Access::ShowPrincipals(role) => {
            need_admin_option(grantee, &rules, role)?;
            let row = |it: &Member| {
                let (kind, name) = it.principal.kind_and_name();
                vec![
                    text(name),
                    text(kind),
                    Value::Bool(it.has_option),
                    text(&it.grantor),
                    text("USER"),
                    time(it),
                ]
            };
            let columns = "principal_name principal_type grant_option grantor grantor_type grant_time";
            table(columns, rules.members(role)?.iter().map(row).collect())
        }
        Access::ShowGrant { principal, object } => {
            show_grant(context, grantee, principal.as_ref(), object.as_ref())?
        }
        Access::ShowPolicies(name) => {
            grantee.need_admin("list row filters and masks")?;
            let wanted = name.as_ref().map(|name| context.qualify(name));
            let list = |all: &[Principal]| {
                let names =
                    all.iter().map(Principal::kind_and_name).map(|(kind, name)| format!("{kind} {name}"));
                names.collect::<Vec<_>>().join(", ")
            };
            let mut rows = Vec::new();
            for (object, entry) in &rules.objects {
                let Object::Table(table) = object else { continue };
                for it in entry.policies.iter().filter(|_| wanted.as_ref().is_none_or(|it| it == table)) {
                    let names = [&table.database, &table.name, &it.name].map(String::clone);
                    let column = it.column.clone().unwrap_or_default();
                    let rest = [column, list(&it.principals), list(&it.exceptions), it.expression.clone()];
                    rows.push(names.into_iter().chain(rest).collect());
                }
            }
            let columns = ["database", "table", "policy", "column", "principals", "exceptions", "expression"];
            Statement::listing(&columns, rows)
        }
        _ => return Ok(None),
    }))
}

/// A grant, and what it is on.
pub struct ShownGrant {
    pub database: String,
    /// Empty for a grant on the database.
    pub table: String,
    pub grant: Grant,
}

fn show_grant(
    context: &Context,
    grantee: &Grantee,
    principal: Option<&Principal>,
    object: Option<&Securable>,
) -> Result<Statement> {
    let row = |ShownGrant { database, table, grant }: &ShownGrant| {
        let Member { principal, has_option, grantor, granted_at } = &grant.to;
        let ((kind, holder), column) =
            (principal.kind_and_name(), grant.column.as_deref().unwrap_or_default());
        let texts = [database, table, "", column, holder, kind, grant.privilege.name()].map(Value::text);
        texts
            .into_iter()
            .chain([Value::Bool(*has_option), Value::Long(*granted_at), Value::text(grantor)])
            .collect()
    };
    let mut grants = visible_grants(context, grantee, object)?;
    grants.retain(|it| principal.is_none_or(|wanted| it.grant.to.principal == *wanted));
    let columns = "database table partition column principal_name principal_type privilege grant_option grant_time grantor";
    Ok(table(columns, grants.iter().map(row).collect()))
}

/// A user sees the grants that they have or have made, and all on what they own.
pub fn visible_grants(
    context: &Context,
    grantee: &Grantee,
    object: Option<&Securable>,
) -> Result<Vec<ShownGrant>> {
    let (rules, who, mut shown) = (grantee.rules()?, &*grantee.subject, Vec::new());
    let wanted = object.map(|object| match object {
        Securable::Database(name) => Object::Database(name.clone()),
        Securable::Table(name) => Object::Table(context.qualify(name)),
    });
    for (object, entry) in
        rules.objects.iter().filter(|(it, _)| wanted.as_ref().is_none_or(|wanted| wanted == *it))
    {
        let (database, name, is_owner) = match object {
            Object::Database(name) => (name, "", grantee.owns_database(who, name)?),
            Object::Table(name) => {
                let Ok(Some(table)) = context.engine().catalog().table(name) else { continue };
                if grantee.details(&table)?.created_at != entry.created_at {
                    continue;
                }
                (&name.database, name.name.as_str(), grantee.owns(who, &table)?)
            }
        };
        for grant in &entry.grants {
            if is_owner || who.is_admin() || who.is(&grant.to.principal) || grant.to.grantor == who.user {
                shown.push(ShownGrant {
                    database: database.clone(),
                    table: name.to_owned(),
                    grant: grant.clone(),
                });
            }
        }
    }
    Ok(shown)
}

fn table(columns: &str, rows: Vec<Vec<Value>>) -> Statement {
    let column = |name| match name {
        "grant_option" => (name, DataType::Boolean),
        "grant_time" => (name, DataType::BigInt),
        _ => (name, DataType::String),
    };
    typed_listing(&columns.split(' ').map(column).collect::<Vec<_>>(), rows)
}
