//! The lines that a `TRANSFORM` script reads and writes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use llap_core::array::{BytesArray, Rows};
use llap_core::text::{self, TimeZone};
use llap_core::{Code, DataType, Error, Field, Layout, Result};
use llap_plan::LineFormat;
use llap_workers::Lines;

use super::{Charset, SerDe, Text};
use crate::{Schema, Settings};

struct ScriptLines {
    serde: Box<dyn SerDe>,
    charset: Charset,
    /// For each column, its type if it is written as clients see it: as JSON, or for `BINARY` not in Base64.
    as_json: Vec<Option<DataType>>,
    text: Text,
    zone: TimeZone,
}

/// Any SerDe for text will do.
pub fn script_lines(format: &LineFormat, columns: &[Field], zone: &TimeZone) -> Result<Box<dyn Lines>> {
    let has_json = format.serde == LineFormat::DELIMITED_JSON;
    let text = match format.serde.strip_prefix("org.apache.").and_then(|name| name.rsplit('.').next()) {
        Some("LazySimpleSerDe" | "DelimitedJSONSerDe") => Text::Delimited,
        Some("MultiDelimitSerDe") => Text::MultiDelimited,
        Some("OpenCSVSerde") => Text::Csv,
        Some("JsonSerDe") => Text::Json,
        Some("RegexSerDe") => Text::Regex,
        _ => return Err(Error::unsupported(format!("TRANSFORM with the SerDe {}", format.serde))),
    };
    if matches!(text, Text::Csv) && columns.iter().any(|column| column.data_type != DataType::String) {
        return Err(Error::unsupported("TRANSFORM with OpenCSVSerde and columns that are not strings"));
    }
    let (mut columns, mut as_json) = (columns.to_vec(), Vec::new());
    for Field { data_type, .. } in &mut columns {
        let is_json = has_json && (data_type.layout() == Layout::Nested || *data_type == DataType::Binary);
        as_json.push(is_json.then(|| std::mem::replace(data_type, DataType::String)));
    }
    let settings = Settings { zone: zone.clone(), ..Settings::default() };
    let schema = Arc::new(Schema { columns, properties: format.properties.clone(), settings });
    let (serde, charset) = (text.serde(&schema)?, Charset::of(&schema)?);
    Ok(Box::new(ScriptLines { serde, charset, as_json, text, zone: zone.clone() }))
}

impl Lines for ScriptLines {
    fn write(&self, rows: &Rows, out: &mut Vec<u8>) -> Result<()> {
        if matches!(self.text, Text::Regex) {
            return Err(Error::unsupported("Writing with RegexSerDe"));
        }
        let column = |(array, as_json): (&ArrayRef, &Option<DataType>)| match as_json {
            Some(data_type) => self.json(array, data_type),
            None => array.clone(),
        };
        let rows =
            Rows { columns: rows.columns.iter().zip(&self.as_json).map(column).collect(), len: rows.len };
        let mut lines = Vec::new();
        for row in 0..rows.len {
            self.serde.write_row(&rows, row, &mut lines);
            lines.push(b'\n');
        }
        out.extend(self.charset.encode(lines));
        Ok(())
    }

    fn parse(&self, text: &[u8]) -> Result<Rows> {
        if self.as_json.iter().any(Option::is_some) {
            return Err(Error::unsupported("Reading nested values with DelimitedJSONSerDe"));
        }
        let columns = self.serde.parse(&self.charset.decode(text), &Vec::from_iter(0..self.as_json.len()));
        let columns = columns.map_err(|cause| Error::new(Code::Execution, cause))?;
        Ok(Rows { len: columns.first().map_or(0, |column| column.len()), columns })
    }
}

impl ScriptLines {
    fn json(&self, array: &ArrayRef, data_type: &DataType) -> ArrayRef {
        let value = |row| {
            let mut json = Vec::new();
            text::write_value(&mut json, data_type, array, row, &self.zone);
            array.is_valid(row).then_some(json)
        };
        Arc::new((0..array.len()).map(value).collect::<BytesArray>())
    }
}
