//! This process's Kerberos login towards HDFS and the metastore, where the settings ask for one.

use llap_core::{Code, Error, Result};
use llap_kerberos::{Login, Quality};
use llap_metastore::KerberosOptions;

use crate::settings::{Settings, keys};

/// Call it before the first use of a store.
pub fn log_in_to_hadoop(settings: &Settings) -> Result<()> {
    if settings.is(keys::HADOOP_AUTHENTICATION, "kerberos") {
        login(settings, keys::HADOOP_AUTHENTICATION.key)?.lend_tickets();
    }
    Ok(())
}

pub fn for_metastore(settings: &Settings) -> Result<Option<KerberosOptions>> {
    // Hive 4 has two more ways to say it.
    let asks = |key| settings.lookup(key).is_some_and(|method| method.eq_ignore_ascii_case("kerberos"));
    let others = ["hive.metastore.authentication", "hive.metastore.client.auth.mode"];
    let switch = settings.flag(keys::METASTORE_SASL).then_some(keys::METASTORE_SASL.key);
    let Some(switch) = switch.or(others.into_iter().find(|key| asks(key))) else { return Ok(None) };
    let (principal, protections) =
        (settings.text(keys::METASTORE_PRINCIPAL), settings.text(keys::RPC_PROTECTION));
    if principal.is_empty() {
        return Err(invalid(format!("{switch} needs {}", keys::METASTORE_PRINCIPAL.key)));
    }
    let qualities = protections.split(',').map(Quality::from_name).collect::<Option<_>>();
    let qualities = qualities
        .ok_or_else(|| invalid(format!("Invalid value '{protections}' for {}", keys::RPC_PROTECTION.key)))?;
    Ok(Some(KerberosOptions { login: login(settings, switch)?, principal: principal.to_owned(), qualities }))
}

fn login(settings: &Settings, switch: &str) -> Result<Login> {
    let login = Login::from_settings(&|key| settings.lookup(key).filter(|value| !value.is_empty()));
    let checked = login.and_then(|login| login.check().map(|()| login));
    checked.map_err(|cause| invalid(format!("Cannot log in as {switch} asks: {cause}")))
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidSetting, message)
}
