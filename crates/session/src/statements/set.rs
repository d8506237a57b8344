//! `SET`, `RESET`, `SHOW CONF` and `USE`.

use std::sync::Arc;

use llap_core::{Code, Error, Result};
use llap_parser::ast::Set;

use crate::Statement;
use crate::context::Context;
use crate::settings::{self, Scope};

pub fn set(context: Context, set: Set) -> Statement {
    match set {
        Set::List { is_all } => {
            let settings = context.settings.list(is_all);
            Statement::lines("set", settings.iter().map(|(key, value)| format!("{key}={value}")))
        }
        Set::Show(key) => {
            let value = context.settings.lookup(&key);
            let line = value.map_or_else(|| format!("{key} is undefined"), |value| format!("{key}={value}"));
            Statement::lines("set", [line])
        }
        Set::Assign(key, value) => Statement::command(move |client| {
            let Context { session, .. } = context;
            let notice = session
                .update(|state| Arc::make_mut(&mut state.settings).set(&key, &value, Scope::Session))?;
            notice.iter().for_each(|notice| (client.log)(notice));
            Ok(())
        }),
    }
}

pub fn reset(context: Context, keys: Vec<String>) -> Statement {
    Statement::command(move |_| {
        let defaults = &context.engine().settings;
        context.session.update(|state| {
            let settings = Arc::make_mut(&mut state.settings);
            if keys.is_empty() {
                settings.reset_all(defaults);
            }
            keys.iter().for_each(|key| settings.reset(key, defaults));
        });
        Ok(())
    })
}

pub fn show_conf(key: &str) -> Result<Statement> {
    let setting = settings::find(key);
    let setting =
        setting.ok_or_else(|| Error::new(Code::InvalidSetting, format!("{key} has no effect in llap")))?;
    let row = [setting.default, setting.kind.hive_name(), setting.description].map(String::from);
    Ok(Statement::listing(&["default", "type", "desc"], vec![row.into()]))
}

pub fn use_database(context: Context, name: String) -> Result<Statement> {
    context.listed_database(&name)?;
    Ok(Statement::command(move |_| context.session.use_database(&name)))
}
