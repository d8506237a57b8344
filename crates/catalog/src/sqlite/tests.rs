use llap_core::{
    Buckets, ColumnDefinition, ColumnStatistics, DataType, Field, StorageDescriptor, TableKind,
    TableStatistics, Value,
};

use super::*;
use crate::{Constraint, ConstraintKind};

fn name(table: &str) -> TableName {
    TableName { database: "shop".into(), name: table.into() }
}

fn create_database() -> Change {
    Change::CreateDatabase(Database { name: "shop".into(), ..Database::default() })
}

fn table(id: u64, table: &str) -> Table {
    let column = |name: &str, data_type| ColumnDefinition { name: name.into(), data_type, comment: None };
    let buckets =
        Buckets { count: 4, columns: vec!["price".into()], sorted_by: vec![("price".into(), true)] };
    Table {
        id,
        version: 1,
        name: name(table),
        kind: TableKind::External,
        columns: vec![column("price", DataType::Decimal(7, 2))],
        partition_columns: vec![column("day", DataType::Date)],
        storage: StorageDescriptor {
            location: "file:/t".into(),
            buckets: Some(buckets),
            skew: Some(llap_core::Skew {
                columns: vec!["price".into()],
                values: vec![vec!["0".into()]],
                is_stored_as_directories: true,
            }),
            own_columns: Some([column("cost", DataType::Int)].into()),
            ..Default::default()
        },
        properties: [("owner".into(), "é".into())].into(),
    }
}

fn create(table: Table) -> Change {
    Change::CreateTable(table, TableDetails::default())
}

fn add_partition(table_id: u64, value: &str) -> Change {
    let partitions = vec![Partition { values: vec![value.into()], ..Partition::default() }];
    Change::AddPartitions { table_id, partitions }
}

#[test]
fn everything_is_there_after_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.db");
    let bounds =
        |min, max| ColumnStatistics { distinct: Some(2), nulls: None, min: Some(min), max: Some(max) };
    let columns = vec![
        bounds(Value::Wide(i128::MIN), Value::Wide(i128::MAX)),
        bounds(Value::Double(f64::NEG_INFINITY), Value::Double(f64::NAN)),
        bounds(Value::text(""), Value::Bytes([0xff].into())),
    ];
    let statistics =
        Statistics { table: Arc::new(TableStatistics { rows: 9, columns }), sketches: vec![1, 0, 2] };
    let kind = ConstraintKind::ForeignKey { parent: name("item"), parent_columns: vec!["id".into()] };
    let constraint =
        Constraint { name: "k".into(), kind, columns: vec![], is_enabled: false, is_relied_on: true };
    let details = TableDetails { owner: "ann".into(), created_at: 5, constraints: vec![constraint] };
    let entry = JournalEntry { id: "a".into(), payload: vec![7] };
    let changes = [
        create_database(),
        Change::CreateTable(table(1, "sale"), details.clone()),
        add_partition(1, "a\"b"),
        Change::SetStatistics { table_id: 1, statistics: Some(statistics.clone()) },
        Change::AddJournalEntry(entry.clone()),
        create(table(2, "dropped")),
        Change::DropTable { table_id: 2 },
    ];
    SqliteCatalog::open(&path).unwrap().apply(&changes).unwrap();

    let catalog = SqliteCatalog::open(&path).unwrap();
    assert_eq!(catalog.tables("shop").unwrap(), [Arc::new(Table { version: 2, ..table(1, "sale") })]);
    assert_eq!(catalog.details(1).unwrap(), details);
    assert!(catalog.partition(1, &["a\"b".into()]).unwrap().is_some());
    assert_eq!(*catalog.statistics(1).unwrap().unwrap(), statistics);
    assert_eq!(catalog.journal().unwrap(), [entry]);
    assert_eq!(catalog.new_table_id().unwrap(), 3);
}

#[test]
fn a_batch_that_fails_changes_nothing() {
    let catalog = SqliteCatalog::in_memory().unwrap();
    catalog.apply(&[create_database(), create(table(1, "sale"))]).unwrap();
    let mut odd_field = table(2, "odd");
    odd_field.columns[0].data_type = DataType::Struct([Field::new("a:b", DataType::Int)].into());
    for (change, code) in [
        (create(table(2, "sale")), Code::AlreadyExists),
        (create(odd_field), Code::Semantic),
        (create_database(), Code::AlreadyExists),
        (add_partition(9, "x"), Code::TableNotFound),
        (Change::DropDatabase("shop".into()), Code::Semantic),
        (Change::DropDatabase("other".into()), Code::DatabaseNotFound),
    ] {
        assert_eq!(catalog.apply(&[add_partition(1, "x"), change]).unwrap_err().code(), code);
        assert_eq!(catalog.partitions(1).unwrap(), []);
        assert_eq!(catalog.table(&name("sale")).unwrap().unwrap().version, 1);
    }
}

#[test]
fn the_version_follows_the_definition_and_the_partitions() {
    let catalog = SqliteCatalog::in_memory().unwrap();
    catalog.apply(&[create_database(), create(table(1, "old")), add_partition(1, "x")]).unwrap();
    catalog.apply(&[add_partition(1, "x"), Change::AlterTable(table(1, "new"))]).unwrap();
    assert_eq!(catalog.table(&name("old")).unwrap(), None);
    assert_eq!(catalog.table(&name("new")).unwrap().unwrap().version, 3);
    catalog.apply(&[Change::DropTable { table_id: 1 }]).unwrap();
    assert_eq!(catalog.partitions(1).unwrap(), []);
}

#[test]
fn reads_a_record_of_the_first_format() {
    let json = r#"{"table_type": "VIRTUAL_VIEW", "view_text": "select 1", "view_database": "shop",
        "view_query_columns": ["_c0"],
        "columns": [{"name": "a", "type": "array<int>", "comment": null}], "partition_columns": [], "properties": {},
        "storage": {"location": "", "input_format": "", "output_format": "", "serde": "", "serde_properties": {}}}"#;
    let view = from_json::<TableRecord>(json).unwrap().into_table(1, 1, name("v")).unwrap();
    assert_eq!(
        view.kind,
        TableKind::View {
            query: "select 1".into(),
            database: "shop".into(),
            query_columns: vec!["_c0".into()]
        }
    );
    assert_eq!(view.columns[0].data_type, DataType::Array(DataType::Int.into()));
}

#[test]
fn refuses_a_newer_format_and_a_foreign_file() {
    let directory = tempfile::tempdir().unwrap();
    let (newer, foreign) = (directory.path().join("newer.db"), directory.path().join("foreign.db"));
    Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 1000").unwrap();
    assert!(SqliteCatalog::open(&newer).err().unwrap().message().contains("newer release"));
    std::fs::write(&foreign, [b'x'; 4096]).unwrap();
    assert!(SqliteCatalog::open(&foreign).err().unwrap().message().contains("foreign.db"));
}

#[test]
fn keeps_out_the_release_that_knows_no_delta_tables() {
    const ITS_FORMAT: i64 = 3;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.db");
    drop(SqliteCatalog::open(&path).unwrap());
    let connection = Connection::open(&path).unwrap();
    assert!(
        connection.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0)).unwrap() > ITS_FORMAT
    );
}

#[test]
fn migrates_the_first_format() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.db");
    Connection::open(&path).unwrap().execute_batch(include_str!("format_1.sql")).unwrap();
    for write_id in 1..=2 {
        let catalog = SqliteCatalog::open(&path).unwrap();
        let tables = catalog.tables("default").unwrap();
        assert_eq!(
            Vec::from_iter(tables.iter().map(|table| table.name.to_string())),
            ["default.t", "default.v"]
        );
        assert_eq!(catalog.partitions(1).unwrap()[0].storage.location, "file:/data/warehouse/t/d=2");
        assert_eq!(catalog.statistics(1).unwrap().unwrap().table.rows, 1);
        assert_eq!(catalog.new_table_id().unwrap(), 3);
        assert!(catalog.named_records().all("plan").is_empty());
        let mut writer =
            catalog.transactions().open(crate::transactions::TransactionKind::Write, "ann").unwrap();
        assert_eq!(writer.write_id(&tables[0]).unwrap(), write_id);
        writer.commit().unwrap();
    }
}

#[test]
fn named_records_are_kept_by_kind() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.db");
    let put = |kind, name: &str, text: Option<&str>| crate::RecordChange {
        kind,
        name: name.into(),
        text: text.map(Into::into),
    };
    let catalog = SqliteCatalog::open(&path).unwrap();
    catalog
        .change(&[put("plan", "a", Some("1")), put("plan", "b", Some("2")), put("role", "a", Some("3"))])
        .unwrap();
    let (plans, roles) = (catalog.all("plan"), catalog.all("role"));
    catalog.change(&[put("plan", "a", None), put("plan", "b", Some("4"))]).unwrap();
    assert!(Arc::ptr_eq(&roles, &catalog.all("role")));
    assert_eq!(plans.len(), 2);
    let expected = BTreeMap::from([("b".to_owned(), "4".to_owned())]);
    assert_eq!(*catalog.all("plan"), expected);
    drop(catalog);
    assert_eq!(*SqliteCatalog::open(&path).unwrap().all("plan"), expected);
}
