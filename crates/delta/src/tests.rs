//! What SQL cannot show: commits that overtake each other, protocols, and damaged logs.

use std::sync::Arc;

use llap_core::{Cancellation, ColumnDefinition, DataType, Field, Value};
use llap_store::Location;
use tempfile::TempDir;

use crate::{Actions, Change, Draft, File, Log, RowPositions, State, Statistics, Vector, VectorFile};

fn column(name: &str, data_type: DataType) -> ColumnDefinition {
    ColumnDefinition { name: name.into(), data_type, comment: None }
}

fn file(path: &str) -> File {
    File {
        path: path.into(),
        size: Some(1),
        modification_time: Some(1),
        data_change: true,
        ..File::default()
    }
}

fn change(added: &[&str], removed: &[&str], reads_rows: bool) -> Change {
    let added = added.iter().map(|path| file(path)).collect();
    let removed = removed.iter().map(|path| file(path).removal(true)).collect();
    Change { actions: Actions { added, removed, ..Actions::default() }, reads_rows, ..Change::default() }
}

fn draft(properties: &[(&str, &str)]) -> Draft {
    let mut draft = Draft::new(Vec::new());
    draft.add_column(&column("n", DataType::Int)).unwrap();
    properties.iter().for_each(|(key, value)| _ = draft.set_property(key, Some(value)).unwrap());
    draft
}

/// A table with the files `a` and `b`.
fn table(properties: &[(&str, &str)]) -> (TempDir, Log, Arc<State>) {
    let directory = TempDir::new().unwrap();
    let log = Log::new(Arc::default(), Location::local(directory.path()));
    let mut first = change(&["a", "b"], &[], false);
    first.define(None, &draft(properties).finish(log.root()).unwrap());
    log.create(first).unwrap();
    let state = log.latest().unwrap();
    (directory, log, state)
}

#[test]
fn a_commit_fails_only_after_one_that_it_should_have_seen() {
    let append = || change(&["c"], &[], false);
    let update = || change(&["d"], &["a"], true);
    let merge = || change(&["e"], &[], true);
    let optimize = |path| {
        let mut change = change(&["f"], &[path], false);
        let Actions { added, removed, .. } = &mut change.actions;
        added.iter_mut().chain(removed).for_each(|file| file.data_change = false);
        change
    };
    let cases = [
        ("WriteSerializable", append(), append(), true),
        ("WriteSerializable", update(), append(), true),
        ("WriteSerializable", append(), update(), true),
        ("Serializable", append(), update(), false),
        ("WriteSerializable", update(), update(), false),
        ("WriteSerializable", merge(), merge(), false),
        ("WriteSerializable", change(&[], &["b"], true), update(), false),
        ("WriteSerializable", optimize("b"), update(), true),
        ("WriteSerializable", optimize("a"), update(), false),
        ("WriteSerializable", update(), optimize("a"), false),
        ("WriteSerializable", update(), optimize("b"), true),
    ];
    for (case, (isolation, winner, loser, succeeds)) in cases.into_iter().enumerate() {
        let (_directory, log, base) = table(&[("delta.isolationLevel", isolation)]);
        assert!(log.commit(&base, winner, &Cancellation::default()).unwrap());
        match log.commit(&base, loser, &Cancellation::default()) {
            Ok(is_committed) => assert!(succeeds && is_committed, "{case}"),
            Err(error) => assert!(!succeeds && crate::is_conflict(&error), "{case}: {error}"),
        }
        assert_eq!(log.latest().unwrap().version, 1 + u64::from(succeeds));
    }
}

#[test]
fn two_copies_of_a_streaming_writer_commit_once() {
    let (_directory, log, base) = table(&[]);
    let batch = |path| Change { application: Some(("loader".into(), 7)), ..change(&[path], &[], false) };
    let outcomes = ["c", "d"].map(|path| log.commit(&base, batch(path), &Cancellation::default()).unwrap());
    assert_eq!((outcomes, log.latest().unwrap().files.len()), ([true, false], 3));
}

/// The versions are those of the table in Delta's documentation of features.
#[test]
fn a_table_gets_the_lowest_protocol_that_has_its_features() {
    let versions = |properties: &[_]| {
        let protocol = draft(properties).finish(&Location::local("/t")).unwrap().protocol.clone();
        (protocol.min_reader_version, protocol.min_writer_version, protocol.reader_features)
    };
    let (mapping, vectors) = (("delta.columnMapping.mode", "name"), ("delta.enableDeletionVectors", "true"));
    assert_eq!(versions(&[]), (1, 2, None));
    assert_eq!(versions(&[("delta.enableChangeDataFeed", "true")]), (1, 4, None));
    assert_eq!(versions(&[mapping]), (2, 5, None));
    let named = vec!["deletionVectors".to_owned(), "columnMapping".to_owned()];
    assert_eq!(versions(&[mapping, vectors]), (3, 7, Some(named)));
}

#[test]
fn bounds_allow_for_what_writers_cut_off() {
    let stats = r#"{"numRecords":2,"maxValues":{"s":"ab","t":"1970-01-01T01:00:00.001+01:00","d":1.5}}"#;
    let statistics = Statistics::of(&File { stats: Some(stats.into()), ..file("a") });
    let max = |name, data_type| statistics.summary(&Field::new(name, data_type)).max;
    assert!(
        (Some(Value::text("ab\u{10FFFF}"))..Some(Value::text("ac"))).contains(&max("s", DataType::String))
    );
    assert_eq!(max("t", DataType::TimestampLocalTz), Some(Value::Wide(2_000_000)));
    assert_eq!(max("d", DataType::Double), None);
}

#[test]
fn damage_gives_an_error_and_never_a_panic() {
    let (directory, log, base) =
        table(&[("delta.checkpointInterval", "1"), ("delta.columnMapping.mode", "id")]);
    let mut vectors = VectorFile::default();
    let deletion_vector = Some(vectors.add(&RowPositions::from_iter([1, 5, 70_000])).unwrap());
    std::fs::write(vectors.location(log.root()).unwrap().path(), &vectors.bytes).unwrap();
    let stats = Some(r#"{"numRecords":9,"minValues":{"n":1},"nullCount":{"n":0}}"#.to_owned());
    let mut second = change(&[], &["a"], true);
    second.actions.added.push(File { deletion_vector, stats, ..file("a") });
    log.commit(&base, second, &Cancellation::default()).unwrap();

    let read = || -> llap_core::Result<u64> {
        let (log, mut deleted) = (Log::new(Arc::default(), log.root().clone()), 0);
        let state = log.latest()?;
        log.at(0)?;
        log.history()?.changes(0..=state.version, &state)?;
        for file in state.files.values() {
            Statistics::of(file).summary(&state.columns.data[0].stored);
            deleted +=
                Vector::of(file, log.root())?.map_or(Ok(0), |it| it.read(&log.stores).map(|it| it.len()))?;
        }
        Ok(deleted)
    };
    assert_eq!(read(), Ok(3));
    let files = log.stores.walk(&Location::local(directory.path())).unwrap();
    let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(150, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..iterations {
        let path = files[random.usize(..files.len())].location.path();
        let whole = std::fs::read(path).unwrap();
        let mut damaged = whole.clone();
        match (random.usize(..whole.len()), random.u8(..3)) {
            (place, 0) => damaged.truncate(place),
            (place, 1) => damaged[place] = random.u8(..),
            (place, _) => damaged[place] = random.alphanumeric() as u8,
        }
        std::fs::write(path, damaged).unwrap();
        if let Err(error) = read() {
            assert_ne!(error.code(), llap_core::Code::Internal, "{error}");
        }
        std::fs::write(path, whole).unwrap();
    }
}
