//! Materialized views: their creation metadata, and the list of them.
//!
//! Hive judges a view by the write ids in its creation metadata. What else we know of a build of ours is
//! in a parameter, and counts only for as long as the two name the same write ids.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_catalog::BuildRecord;
use llap_core::materialized::{Build, Builder, Materialized};
use llap_core::transaction::ValidIds;
use llap_core::{Result, Table, TableName};
use llap_thrift::{Struct, Value, tag};
use parking_lot::Mutex;

use crate::definition::{change_parameters, parameters, text};
use crate::fields::{CATALOG, creation, table};
use crate::remote::Remote;
use crate::tables::Tables;

pub const KIND: &str = "MATERIALIZED_VIEW";
pub const OWN_BUILD: &str = "llap.materializedview.build";

type Views = Arc<[Arc<Table>]>;

/// The views as they were last listed.
#[derive(Default)]
pub struct ViewList {
    /// With the time at which the listing began, unless it is known to be out of date.
    last: Mutex<(Option<Instant>, Views)>,
}

impl ViewList {
    pub fn get(&self, remote: &Remote, tables: &Tables, age: Duration) -> Result<Views> {
        let began = Instant::now();
        let mut last = self.last.lock();
        if last.0.is_some_and(|listed| began.saturating_duration_since(listed) < age) {
            return Ok(last.1.clone());
        }
        // Other queries go on with the old list meanwhile.
        last.0 = Some(began);
        drop(last);
        let request = Struct::new().with(1, "*").with(2, "*").with(3, Value::texts([KIND]));
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for found in remote.client.call("get_table_meta", request)?.children(0) {
            names.entry(text(found, 1)).or_default().push(text(found, 2));
        }
        let mut views = Vec::new();
        for (database, names) in names {
            views.extend(remote.tables(&database, &names)?.iter().map(|raw| tables.listed(raw)));
        }
        views.retain(|view| view.materialized().is_some());
        views.sort_by(|a, b| a.name.cmp(&b.name));
        let (views, mut last) = (Arc::<[_]>::from(views), self.last.lock());
        if last.0.is_none_or(|listed| listed == began) {
            last.1 = views.clone();
        }
        Ok(views)
    }

    pub fn outdate(&self) {
        self.last.lock().0 = None;
    }

    /// Outdates the list unless it has this view as it now is.
    pub fn compare(&self, view: &Table) {
        let mut last = self.last.lock();
        if !last.1.iter().any(|listed| listed.id == view.id && listed.kind == view.kind) {
            last.0 = None;
        }
    }
}

pub fn read(raw: &Struct) -> Materialized {
    let creation = raw.child(table::CREATION).cloned().unwrap_or_default();
    let name = |text: String| {
        let (database, name) = text.split_once('.')?;
        Some(TableName { database: database.to_owned(), name: name.to_owned() })
    };
    let mut sources: Vec<_> = creation.texts(creation::SOURCES).into_iter().filter_map(name).collect();
    sources.sort();
    let own = parameters(raw, table::PARAMETERS).remove(OWN_BUILD);
    let own = own.and_then(|json| serde_json::from_str(&json).ok()).map(BuildRecord::into_build);
    let build = match read_snapshot(&text(&creation, creation::SNAPSHOT), &sources) {
        Some((0, writes)) => own.filter(|own| own.writes == writes),
        Some((transaction, writes)) => {
            let at = creation.integer(creation::TIME).unwrap_or_default();
            Some(Build { at, writes, is_complete: true, builder: Builder::Hive { transaction } })
        }
        None => own.filter(|own| !own.is_complete),
    };
    Materialized {
        query: text(raw, table::EXPANDED_TEXT),
        original_query: text(raw, table::ORIGINAL_TEXT),
        is_rewrite_enabled: raw.flag(table::IS_REWRITE_ENABLED),
        sources,
        build,
    }
}

/// Sets all but the creation metadata, which has a call of its own once the view exists.
pub fn patch(raw: &mut Struct, view: &Materialized) {
    raw.set(table::ORIGINAL_TEXT, view.original_query.as_str());
    raw.set(table::EXPANDED_TEXT, view.query.as_str());
    raw.set(table::IS_REWRITE_ENABLED, view.is_rewrite_enabled);
    let own = view.build.clone().and_then(BuildRecord::new).and_then(|it| serde_json::to_string(&it).ok());
    change_parameters(raw, table::PARAMETERS, |parameters| {
        parameters.remove(OWN_BUILD);
        parameters.extend(own.map(|json| (OWN_BUILD.to_owned(), json)));
    });
}

/// Hive neither uses a view without a snapshot, nor rebuilds it incrementally.
pub fn creation_metadata(remote: &Remote, name: &TableName, view: &Materialized) -> Struct {
    let sources = view.sources.iter().map(|source| source.to_string().as_str().into());
    let snapshot = view.build.as_ref().filter(|build| build.is_complete).map(|build| {
        let transaction = if let Builder::Hive { transaction } = build.builder { transaction } else { 0 };
        let lists =
            view.sources.iter().zip(&build.writes).map(|(it, ids)| format!("${it}:{}", ids.to_text()));
        format!("{transaction}{}", lists.collect::<String>())
    });
    let snapshot = match (snapshot.unwrap_or_else(|| "0".to_owned()), remote.is_old()) {
        (list, true) => list,
        (list, false) => serde_json::json!({ "validTxnList": list, "tableSnapshots": null }).to_string(),
    };
    Struct::new()
        .with(creation::CATALOG, CATALOG)
        .with(creation::DATABASE, name.database.as_str())
        .with(creation::NAME, name.name.as_str())
        .with(creation::SOURCES, Value::Set(tag::BYTES, sources.collect()))
        .with(creation::SNAPSHOT, snapshot.as_str())
}

/// The builder's transaction and the write ids of each source, from a `ValidTxnWriteIdList`.
fn read_snapshot(text: &str, sources: &[TableName]) -> Option<(i64, Vec<ValidIds>)> {
    // Hive 4 puts it in JSON.
    let json = serde_json::from_str::<serde_json::Value>(text).unwrap_or_default();
    let mut parts = json["validTxnList"].as_str().unwrap_or(text).split('$');
    let transaction = parts.next()?.parse().ok()?;
    let lists: BTreeMap<_, _> = parts.filter_map(|part| part.split_once(':')).collect();
    let ids = |list: Option<&str>| {
        let ids = list.unwrap_or_default().split(',').filter(|id| !id.is_empty());
        let mut ids = ids.map(|id| id.parse().ok()).collect::<Option<Vec<i64>>>()?;
        ids.sort_unstable();
        ids.dedup();
        Some(ids)
    };
    let writes = |source: &TableName| {
        let mut fields = lists.get(source.to_string().as_str())?.split(':');
        let high_watermark = fields.next()?.parse().ok()?;
        let (open, aborted) = (ids(fields.nth(1))?, ids(fields.next())?);
        Some(ValidIds { high_watermark, open, aborted }.capped(high_watermark))
    };
    Some((transaction, sources.iter().map(writes).collect::<Option<_>>().filter(|_| !sources.is_empty())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources() -> [TableName; 2] {
        ["a", "b"].map(|name| TableName { database: "d".into(), name: name.into() })
    }

    #[test]
    fn snapshots_are_read_in_the_forms_of_hive_3_and_4() {
        let list = "11$d.b:7:4:4,6:2$d.a:1:9223372036854775807::";
        let writes =
            vec![ValidIds::up_to(1), ValidIds { high_watermark: 7, open: vec![4, 6], aborted: vec![2] }];
        for text in [list.to_owned(), format!(r#"{{"validTxnList":"{list}","tableSnapshots":null}}"#)] {
            assert_eq!(read_snapshot(&text, &sources()), Some((11, writes.clone())));
        }
        for text in ["", "0", "11$d.a:1:2::", r#"{"validTxnList":null}"#, "11$d.a:x$d.b:1"] {
            assert_eq!(read_snapshot(text, &sources()), None, "{text}");
        }
    }

    #[test]
    fn fuzzed_snapshots_are_refused_or_can_be_compared() {
        let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(20_000, |text| text.parse().unwrap());
        let pieces = ["$d.a:", "$d.b:", ":", ",", "3", "-1", "9223372036854775807", "é", "{", "$"];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..iterations {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Some((_, writes)) = read_snapshot(&format!("1{text}"), &sources()) {
                assert_eq!(writes[0].agrees_with(&writes[1]), writes[1].agrees_with(&writes[0]), "{text}");
            }
        }
    }
}
