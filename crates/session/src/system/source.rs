//! Scans a system table: lists its items once for each statement, and computes only the wanted columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use llap_core::{ColumnDefinition, DataType, Error, Result, Table, TableKind, TableName, Value, array};
use llap_vector::{Chunk, Run, ScanCounters, ScanRequest, Segment, SegmentStream, TableSource};
use parking_lot::Mutex;

use crate::context::Context;

pub struct Definition {
    name: &'static str,
    comment: &'static str,
    columns: Vec<ColumnDefinition>,
    list: List,
}

type List = Box<dyn Fn(&Context, &Wanted) -> Result<Arc<Listing>> + Send + Sync>;

/// A name, a type and how an item gives its value.
pub struct Column<T>(&'static str, DataType, Box<dyn Fn(&T) -> Value + Send + Sync>);

/// The only values of `table_schema` and of `table_name` that a scan can keep, if it says so.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub databases: Option<Vec<String>>,
    pub tables: Option<Vec<String>>,
}

struct Listing {
    len: usize,
    column: Box<dyn Fn(usize) -> ArrayRef + Send + Sync>,
}

/// A Rust type that a column can have.
pub trait Cell {
    fn data_type() -> DataType;
    fn into_value(self) -> Value;
}

/// Nanoseconds since 1970, on the clock of the session's zone.
pub struct Timestamp(pub i128);

pub fn column<T: 'static, C: Cell + 'static>(name: &'static str, cell: fn(&T) -> C) -> Column<T> {
    Column(name, C::data_type(), Box::new(move |item| cell(item).into_value()))
}

/// Columns of text that is the same in every row. `names` have spaces between them.
pub fn constants<T>(names: &'static str, text: Option<&'static str>) -> Vec<Column<T>> {
    let constant = |name| Column(name, DataType::String, Box::new(move |_| text.into_value()));
    names.split_whitespace().map(constant).collect()
}

impl Definition {
    pub fn new<T: Send + Sync + 'static>(
        (name, comment): (&'static str, &'static str),
        items: fn(&Context, &Wanted) -> Result<Vec<T>>,
        columns: impl IntoIterator<Item = Column<T>>,
    ) -> Self {
        let cells: Arc<[Column<T>]> = columns.into_iter().collect();
        let define = |Column(name, data_type, _): &Column<T>| ColumnDefinition {
            name: (*name).to_owned(),
            data_type: data_type.clone(),
            comment: None,
        };
        let columns = cells.iter().map(define).collect();
        let list = move |context: &Context, wanted: &Wanted| {
            let (items, cells) = (items(context, wanted)?, cells.clone());
            let len = items.len();
            let column = move |index: usize| {
                let Column(_, data_type, cell) = &cells[index];
                array::from_values(data_type, &items.iter().map(cell).collect::<Vec<_>>())
            };
            Ok(Arc::new(Listing { len, column: Box::new(column) }))
        };
        Self { name, comment, columns, list: Box::new(list) }
    }

    pub fn table(&self, id: u64, database: &str) -> Table {
        Table {
            id,
            version: 0,
            name: TableName { database: database.to_owned(), name: self.name.to_owned() },
            kind: TableKind::External,
            columns: self.columns.clone(),
            partition_columns: Vec::new(),
            storage: Default::default(),
            properties: [("comment".to_owned(), self.comment.to_owned())].into(),
        }
    }
}

pub struct Source {
    context: Context,
    table: &'static Table,
    definition: &'static Definition,
    listings: Mutex<BTreeMap<Wanted, Arc<Listing>>>,
}

impl Source {
    pub fn new(context: Context, table: &'static Table, definition: &'static Definition) -> Self {
        Self { context, table, definition, listings: Mutex::default() }
    }
}

impl TableSource for Source {
    fn partition_count(&self) -> usize {
        1
    }

    fn partition_values(&self) -> &[ArrayRef] {
        &[]
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        let Table { name, columns, .. } = self.table;
        if request.columns.iter().any(|index| *index >= columns.len()) {
            return Err(Error::unsupported(format_args!("A virtual column of {name}")));
        }
        let values_of = |wanted: &str| {
            let mut ranges = request.ranges.iter().filter(|range| columns[range.column].name == wanted);
            let values = ranges.find_map(|range| range.values.as_ref())?.iter().flat_map(Value::as_bytes);
            let mut texts: Vec<_> = values.map(|text| String::from_utf8_lossy(text).into_owned()).collect();
            texts.sort();
            texts.dedup();
            Some(texts)
        };
        let databases = values_of("table_schema");
        let is_of_catalog = name.database == super::INFORMATION_SCHEMA;
        let wanted = Wanted { databases, tables: values_of("table_name").filter(|_| is_of_catalog) };
        let mut listings = llap_exec::lock_patiently(&self.listings);
        if !listings.contains_key(&wanted) {
            let list = || (self.definition.list)(&self.context, &wanted);
            listings.insert(wanted.clone(), llap_store::cancellable(&request.cancellation, list)?);
        }
        let Listing { len, column } = &*listings[&wanted];
        let segment = (*len > 0).then(|| Segment {
            columns: request.columns.iter().map(|index| Arc::new(Chunk::Plain(column(*index)))).collect(),
            runs: vec![Run {
                starts: vec![0; request.columns.len()],
                partitions: vec![(0, *len as u32)],
                live: None,
            }],
        });
        Ok(Box::new(Once(segment)))
    }
}

struct Once(Option<Segment>);

impl SegmentStream for Once {
    fn next(&mut self) -> Result<Option<Segment>> {
        Ok(self.0.take())
    }

    fn counters(&self) -> ScanCounters {
        ScanCounters::default()
    }
}

macro_rules! cells {
    ($($rust:ty => $hive:expr, $value:expr;)*) => {$(
        impl Cell for $rust {
            fn data_type() -> DataType {
                $hive
            }

            fn into_value(self) -> Value {
                let value: fn(Self) -> Value = $value;
                value(self)
            }
        }
    )*};
}

cells! {
    String => DataType::String, |text| Value::text(&text);
    &'static str => DataType::String, Value::text;
    bool => DataType::Boolean, Value::Bool;
    i32 => DataType::Int, |number| Value::Long(number.into());
    u64 => DataType::BigInt, |number| Value::Long(number.try_into().unwrap_or(i64::MAX));
    f64 => DataType::Double, Value::Double;
    Timestamp => DataType::Timestamp, |time| Value::Wide(time.0);
}

impl<C: Cell> Cell for Option<C> {
    fn data_type() -> DataType {
        C::data_type()
    }

    fn into_value(self) -> Value {
        self.map_or(Value::Null, C::into_value)
    }
}

impl<C: Cell> Cell for Vec<C> {
    fn data_type() -> DataType {
        DataType::Array(C::data_type().into())
    }

    fn into_value(self) -> Value {
        Value::Nested(self.into_iter().map(C::into_value).collect())
    }
}
