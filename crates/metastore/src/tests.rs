//! What needs no metastore. `tests/python/test_metastore*.py` use real ones.

use std::time::Duration;

use llap_core::{Buckets, ColumnDefinition, DataType, Skew, StorageDescriptor, Table, TableKind, TableName};
use llap_thrift::{Decoder, Struct};

use crate::definition::{change_parameters, new_table, parameters, patch_table, read_table};
use crate::fields::{storage, table};
use crate::{Client, ClientOptions, refusal};

fn sample() -> Table {
    let column = |name: &str, data_type| ColumnDefinition { name: name.into(), data_type, comment: None };
    Table {
        id: 0,
        version: 0,
        name: TableName { database: "d".into(), name: "t".into() },
        kind: TableKind::External,
        columns: vec![
            column("a", DataType::Array(DataType::Decimal(7, 2).into())),
            column("b", DataType::Int),
        ],
        partition_columns: vec![column("p", DataType::Date)],
        storage: StorageDescriptor {
            location: "hdfs://nn/t".into(),
            input_format: "In".into(),
            output_format: "Out".into(),
            serde: "SerDe".into(),
            buckets: Some(Buckets {
                count: 3,
                columns: vec!["b".into()],
                sorted_by: vec![("b".into(), true)],
            }),
            skew: Some(Skew {
                columns: vec!["b".into()],
                values: vec![vec!["1".into()]],
                is_stored_as_directories: true,
            }),
            ..StorageDescriptor::default()
        },
        properties: [("kept", "1"), ("removed", "2")].map(|(key, value)| (key.into(), value.into())).into(),
    }
}

#[test]
fn a_patch_keeps_unknown_fields_and_what_others_changed_meanwhile() {
    const UNKNOWN: i16 = 99;
    let (old, mut new) = (sample(), sample());
    let mut raw = new_table(&old, "ann").with(UNKNOWN, "future");
    assert_eq!(read_table(&raw), old);
    raw.set(table::STORAGE, raw.child(table::STORAGE).unwrap().clone().with(UNKNOWN, "future"));
    change_parameters(&mut raw, table::PARAMETERS, |all| all.extend([("kept".into(), "theirs".into())]));

    new.properties.remove("removed");
    new.storage.location = "hdfs://nn/u".into();
    patch_table(&mut raw, Some(&old), &new);
    assert_eq!(parameters(&raw, table::PARAMETERS), [("kept".into(), "theirs".into())].into());
    let descriptor = raw.child(table::STORAGE).unwrap();
    assert_eq!(descriptor.text(storage::LOCATION), Some("hdfs://nn/u"));
    assert_eq!([raw.text(UNKNOWN), descriptor.text(UNKNOWN)], [Some("future"); 2]);
}

#[test]
fn a_damaged_table_is_read_or_refused() {
    let mut bytes = Vec::new();
    new_table(&sample(), "ann").write(&mut bytes);
    let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(5_000, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..iterations {
        let mut damaged = bytes.clone();
        damaged[random.usize(..bytes.len())] = random.u8(..);
        let decoded: std::io::Result<Struct> =
            Decoder { input: &mut &damaged[..], budget_bytes: 1 << 20 }.fields(0);
        let Ok(raw) = decoded else { continue };
        let table = read_table(&raw);
        let has_unknown_type = table.all_columns().any(|column| column.data_type == DataType::Void);
        assert!(!has_unknown_type || refusal::to_read(&raw, &table).is_some(), "{table:?}");
    }
}

#[test]
fn only_thrift_addresses_are_taken() {
    let is_taken = |uris: &str| {
        let (connect_timeout, reply_timeout) = (Duration::MAX, Duration::MAX);
        Client::new(ClientOptions {
            uris: uris.into(),
            user: "ann".into(),
            connect_timeout,
            reply_timeout,
            kerberos: None,
        })
        .is_ok()
    };
    assert!(["thrift://a:1", "thrift://a, thrift://[::1]:2/", "thrift://[::1]"].into_iter().all(is_taken));
    assert!(!["a:1", "thrift://", "thrift://a:x", "thrift://a:1,", "http://a:1"].into_iter().any(is_taken));
}
