//! Reads the JSON that Ranger exports, or that its Hive plugin caches.

use std::collections::BTreeMap;

use llap_parser::ast::{Principal, Privilege};
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::{Item, Names, Policy};
use crate::PUBLIC;

const LEVELS: [&str; 3] = ["database", "table", "column"];
/// What these resources guard takes the admin role here, whatever a policy allows.
const OTHER_RESOURCES: [&str; 5] = ["udf", "url", "uri", "hiveservice", "global"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Export {
    policies: Vec<RawPolicy>,
    #[serde(default)]
    tag_policies: Value,
    #[serde(default)]
    security_zones: Value,
    #[serde(default)]
    policy_deltas: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawPolicy {
    name: String,
    is_enabled: Option<bool>,
    resources: BTreeMap<String, RawNames>,
    policy_items: Vec<RawItem>,
    allow_exceptions: Vec<RawItem>,
    deny_policy_items: Vec<RawItem>,
    deny_exceptions: Vec<RawItem>,
    is_deny_all_else: bool,
    row_filter_policy_items: Vec<RawItem>,
    data_mask_policy_items: Vec<RawItem>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawNames {
    values: Vec<String>,
    is_excludes: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawItem {
    accesses: Vec<Value>,
    users: Vec<String>,
    groups: Vec<String>,
    roles: Value,
    conditions: Value,
    row_filter_info: Value,
    data_mask_info: Value,
}

pub fn parse(json: &str) -> Result<Vec<Policy>, String> {
    let json = json.trim_start_matches('\u{feff}');
    let export: Export = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
    refuse(&export.tag_policies["policies"], "tagPolicies")?;
    refuse(&export.security_zones, "securityZones")?;
    refuse(&export.policy_deltas, "policyDeltas")?;
    let enabled = export.policies.iter().filter(|raw| raw.is_enabled != Some(false));
    let read = |raw: &RawPolicy| policy(raw).map_err(|cause| format!("in policy '{}', {cause}", raw.name));
    enabled.filter_map(|raw| read(raw).transpose()).collect()
}

fn refuse(value: &Value, what: &str) -> Result<(), String> {
    let is_unset = match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => value.is_null() || value == "" || value == 0,
    };
    if is_unset { Ok(()) } else { Err(format!("{what} cannot be enforced")) }
}

/// `None` if it only allows what we leave to admins.
fn policy(raw: &RawPolicy) -> Result<Option<Policy>, String> {
    for key in ["policyPriority", "conditions", "validitySchedules", "zoneName", "additionalResources"] {
        raw.rest.get(key).map_or(Ok(()), |value| refuse(value, key))?;
    }
    if let Some(service) = raw.rest.get("serviceType").filter(|it| !it.is_null() && *it != "hive") {
        return Err(format!("the service type {service} cannot be enforced"));
    }
    if let Some(other) = raw.resources.keys().find(|key| !LEVELS.contains(&key.as_str())) {
        let restrictions =
            [&raw.deny_policy_items, &raw.row_filter_policy_items, &raw.data_mask_policy_items];
        let only_allows = !raw.is_deny_all_else && restrictions.iter().all(|items| items.is_empty());
        return match only_allows && OTHER_RESOURCES.contains(&other.as_str()) {
            true => Ok(None),
            false => Err(format!("the resource {other} cannot be enforced")),
        };
    }
    let [database, table, column] = LEVELS.map(|level| raw.resources.get(level).map(names).transpose());
    let levels = [database?, table?, column?];
    if levels[0].is_none() || levels[1].is_none() && levels[2].is_some() {
        return Err("a database or a table is missing".into());
    }
    let items = |items: &[RawItem], may_name_owner| -> Result<Vec<_>, String> {
        items.iter().map(|raw| item(raw, may_name_owner)).collect()
    };
    Ok(Some(Policy {
        levels,
        allows: items(&raw.policy_items, !raw.is_deny_all_else)?,
        allow_exceptions: items(&raw.allow_exceptions, false)?,
        denies: items(&raw.deny_policy_items, false)?,
        deny_exceptions: items(&raw.deny_exceptions, false)?,
        denies_all_else: raw.is_deny_all_else,
        filters: items(&raw.row_filter_policy_items, false)?,
        masks: items(&raw.data_mask_policy_items, false)?,
    }))
}

fn names(raw: &RawNames) -> Result<Names, String> {
    if raw.values.is_empty() || raw.values.iter().any(|value| value.contains(['{', '\\'])) {
        return Err(format!("the names {:?} cannot be enforced", raw.values));
    }
    let pattern = |value: &String| regex::escape(value).replace(r"\*", ".*").replace(r"\?", ".");
    let pattern = format!("^(?:{})$", raw.values.iter().map(pattern).collect::<Vec<_>>().join("|"));
    Ok(Names {
        pattern: RegexBuilder::new(&pattern)
            .case_insensitive(true)
            .build()
            .map_err(|cause| cause.to_string())?,
        is_excluded: raw.is_excludes,
        is_everything: !raw.is_excludes && raw.values.iter().any(|value| value == "*"),
    })
}

fn item(raw: &RawItem, may_name_owner: bool) -> Result<Item, String> {
    // An export does not say who is in a role.
    refuse(&raw.roles, "roles")?;
    refuse(&raw.conditions, "conditions")?;
    let everybody = || Principal::Role(PUBLIC.to_owned());
    let group = |name: &String| if name == PUBLIC { everybody() } else { Principal::Group(name.clone()) };
    let mut principals: Vec<_> = raw.groups.iter().map(group).collect();
    for user in &raw.users {
        match user.as_str() {
            "{USER}" => principals.push(everybody()),
            // An owner has every privilege anyway.
            "{OWNER}" if may_name_owner => {}
            _ if user.contains('{') => return Err(format!("{user} cannot be enforced there")),
            _ => principals.push(Principal::User(user.clone())),
        }
    }
    let mut privileges = Vec::new();
    for access in raw.accesses.iter().filter(|access| access["isAllowed"] != false) {
        privileges.extend_from_slice(match access["type"].as_str().unwrap_or_default() {
            "all" => &Privilege::ALL,
            "select" => &[Privilege::Select],
            "update" => &[Privilege::Insert, Privilege::Update, Privilege::Delete],
            "create" => &[Privilege::Create],
            "alter" => &[Privilege::Alter],
            "drop" => &[Privilege::Drop],
            "index" | "lock" | "read" | "write" | "repladmin" | "serviceadmin" | "tempudfadmin"
            | "refresh" | "rwstorage" => &[],
            other => return Err(format!("the access '{other}' cannot be enforced")),
        });
    }
    let expression = expression(raw)?.map(str::to_owned);
    if let Some(text) = &expression {
        if text.contains("${{") {
            return Err(format!("the macro in {text} cannot be enforced"));
        }
        llap_parser::parse_expr(&text.replace("{col}", "`c`")).map_err(|cause| format!("{text}: {cause}"))?;
    }
    Ok(Item { principals, privileges, expression })
}

fn expression(raw: &RawItem) -> Result<Option<&str>, String> {
    let mask = &raw.data_mask_info;
    if mask.is_null() {
        return Ok(raw.row_filter_info["filterExpr"].as_str().filter(|text| !text.trim().is_empty()));
    }
    refuse(&mask["conditionExpr"], "conditionExpr")?;
    Ok(Some(match mask["dataMaskType"].as_str().unwrap_or_default() {
        "MASK_NONE" => return Ok(None),
        "MASK" => "mask({col})",
        "MASK_SHOW_LAST_4" => "mask_show_last_n({col}, 4, 'x', 'x', 'x', -1, '1')",
        "MASK_SHOW_FIRST_4" => "mask_show_first_n({col}, 4, 'x', 'x', 'x', -1, '1')",
        "MASK_HASH" => "mask_hash({col})",
        "MASK_DATE_SHOW_YEAR" => "mask({col}, 'x', 'x', 'x', -1, '1', 1, 0, -1)",
        "MASK_NULL" => "null",
        "CUSTOM" => mask["valueExpr"].as_str().filter(|text| !text.trim().is_empty()).unwrap_or("null"),
        other => return Err(format!("the mask '{other}' cannot be enforced")),
    }))
}
