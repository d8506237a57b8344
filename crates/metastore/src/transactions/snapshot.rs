//! Asks which transactions and writes have committed.

use std::hash::{DefaultHasher, Hash, Hasher};

use llap_core::transaction::{ValidIds, Visibility};
use llap_core::{Result, Table};
use llap_thrift::{Struct, Value};

use super::{Shared, incomplete, integer, response};
use crate::Failure;

impl Shared {
    /// Unlike Hive we keep those that are younger than our own, so a wait for a lock does not outdate it.
    pub(super) fn valid_transactions(&self) -> Result<ValidIds> {
        let reply = response(self.client.call("get_open_txns", Struct::new())?)?;
        Ok(valid_ids(integer(&reply, 1)?, reply.list(2), reply.bytes(4)))
    }

    pub(super) fn visibility(&self, transactions: &ValidIds, tables: &[&Table]) -> Result<Vec<Visibility>> {
        let names: Vec<_> = tables.iter().map(|table| table.name.to_string()).collect();
        let request = Struct::new().with(1, Value::texts(&names)).with(2, transactions.to_text().as_str());
        let reply = self.ask("get_valid_write_ids", request)?;
        let visibility = |(table, name): (&&Table, &String)| {
            let ids = reply.children(1).find(|ids| ids.text(1) == Some(name)).ok_or_else(incomplete)?;
            Ok(Visibility {
                writes: valid_ids(integer(ids, 2)?, ids.list(3), ids.bytes(5)),
                transactions: transactions.clone(),
                // Where the metastore cannot tell, any transaction may have been a compaction.
                compaction: self.last_compactions(table)?.unwrap_or(transactions.high_watermark),
            })
        };
        tables.iter().zip(&names).map(visibility).collect()
    }

    /// A digest of each partition's last compaction. The highest id would miss one that ends late.
    fn last_compactions(&self, table: &Table) -> Result<Option<i64>> {
        if !self.is_version_4()? {
            return Ok(None);
        }
        let request = Struct::new().with(1, table.name.database.as_str()).with(2, table.name.name.as_str());
        let reply =
            match self.client.call("get_latest_committed_compaction_info", Struct::new().with(1, request)) {
                Err(Failure::UnknownMethod(_)) => return Ok(None),
                reply => response(reply?)?,
            };
        let mut digest = DefaultHasher::new();
        reply.children(1).for_each(|compaction| compaction.integer(1).hash(&mut digest));
        Ok(Some(digest.finish() as i64))
    }
}

/// `aborted_bits` is a Java `BitSet` over the positions in `invalid`.
fn valid_ids(high_watermark: i64, invalid: &[Value], aborted_bits: Option<&[u8]>) -> ValidIds {
    let mut ids = ValidIds::up_to(high_watermark);
    for (position, id) in invalid.iter().filter_map(Value::as_integer).enumerate() {
        let byte = aborted_bits.and_then(|bits| bits.get(position / 8));
        let is_aborted = byte.is_some_and(|byte| byte >> (position % 8) & 1 == 1);
        if is_aborted { &mut ids.aborted } else { &mut ids.open }.push(id);
    }
    ids.open.sort_unstable();
    ids.aborted.sort_unstable();
    ids.capped(high_watermark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aborted_bits_count_from_the_least_significant() {
        let invalid: Vec<_> = (11..=20_i64).map(Value::from).collect();
        let ids = valid_ids(19, &invalid, Some(&[0b10, 0b1]));
        assert_eq!(ids.to_text(), "19:11:11,13,14,15,16,17,18:12,19");
        assert_eq!(valid_ids(3, &[], None).to_text(), "3:9223372036854775807::");
    }
}
