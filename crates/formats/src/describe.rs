//! What a file says of itself, for reading it without a table.

use llap_core::{DataType, Error, Field, Result};

use crate::{ByteSource, Schema, Settings, orc, parquet};

/// The name of its format after `STORED AS`, and its columns.
pub fn describe(source: &dyn ByteSource) -> Result<(&'static str, Vec<Field>)> {
    let unknown = |what| Error::semantic(format!("{} {what}", source.name()));
    let magic = source.read(0..source.size().min(4))?;
    if magic.starts_with(b"PAR1") {
        let columns = parquet::own_columns(source)?;
        return Ok(("parquet", columns));
    }
    if !magic.starts_with(b"ORC") {
        let hint = "Create a table with its columns and its format".to_owned();
        return Err(unknown("is neither an ORC nor a Parquet file").with_hint(hint));
    }
    let schema =
        Schema { columns: Vec::new(), properties: Default::default(), settings: Settings::default() };
    let reader = orc::open_reader(source, &schema)?;
    match reader.root_type() {
        _ if crate::events::has_events(&reader) => Err(unknown("is a file of a transactional table")),
        DataType::Struct(fields) if !fields.is_empty() => Ok(("orc", fields.to_vec())),
        _ => Err(unknown("has no named columns")),
    }
}
