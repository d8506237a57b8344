//! Chooses the catalog: the data directory's own, or a Hive Metastore.

use std::sync::Arc;
use std::time::Duration;

use llap_catalog::{Catalog, Change, Database, SqliteCatalog};
use llap_core::{Code, Error, Result};
use llap_metastore::{Client, ClientOptions, MetastoreCatalog};

use crate::data_directory::DataDirectory;
use crate::engine::{DEFAULT_DATABASE, location_of};
use crate::settings::{Settings, keys};

/// A timeout of 0 means none to Hive, and to us the longest that we are willing to hang.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub fn open_catalog(directory: &DataDirectory, settings: &Settings) -> Result<Arc<dyn Catalog>> {
    let local = Arc::new(SqliteCatalog::open(&directory.catalog())?);
    if settings.flag(keys::READ_ONLY) && !local.journal()?.is_empty() {
        let message = "The data directory holds an unfinished write, which a read-only daemon cannot finish";
        return Err(Error::new(Code::PermissionDenied, message)
            .with_hint("Start once without --read-only".to_owned()));
    }
    let uris = settings.text(keys::METASTORE_URIS);
    if !uris.is_empty() {
        let kerberos = crate::kerberos::for_metastore(settings)?;
        let user = kerberos.as_ref().and_then(|it| it.login.short_name()).map(str::to_owned);
        let user =
            user.or_else(|| ["HADOOP_USER_NAME", "USER"].iter().find_map(|name| std::env::var(name).ok()));
        let client = Client::new(ClientOptions {
            uris: uris.to_owned(),
            user: user.unwrap_or_else(|| "llap".into()),
            connect_timeout: settings.duration(keys::METASTORE_CONNECT_TIMEOUT).unwrap_or(LONGEST_WAIT),
            reply_timeout: settings.duration(keys::METASTORE_TIMEOUT).unwrap_or(LONGEST_WAIT),
            kerberos,
        })?;
        return Ok(Arc::new(MetastoreCatalog::open(client, local)?));
    }
    if local.database(DEFAULT_DATABASE)?.is_none() {
        local.apply(&[Change::CreateDatabase(Database {
            name: DEFAULT_DATABASE.into(),
            comment: Some("Default Hive database".into()),
            location: location_of(&directory.warehouse()),
            owner: "public".into(),
            ..Database::default()
        })])?;
    }
    Ok(local)
}
