//! Parts the rows of an `UPDATE`, `DELETE` or `MERGE` into those to add and those to remove.

use arrow_array::BooleanArray;
use arrow_select::filter::FilterBuilder;
use llap_binder::Effect;
use llap_core::array::{AsLayout, Rows};
use llap_core::{Code, Error, Result, Table};

pub struct Effects {
    /// As an insert's query gives them.
    pub added: Rows,
    /// `ROW__ID`, then the partition columns.
    pub removed: Rows,
}

/// `rows` end with the partition columns, `ROW__ID` and the effect.
pub fn split(table: &Table, rows: &Rows) -> Result<Effects> {
    let [values @ .., row_id, effects] = &rows.columns[..] else {
        return Err(Error::internal("The rows of a change have no effect"));
    };
    let effects = effects.longs().values();
    check_unambiguous(table, rows)?;
    let except = |left_out: Effect, columns: &mut dyn Iterator<Item = _>| {
        let is_kept: Vec<_> = effects.iter().map(|effect| *effect != left_out as i64).collect();
        let filter = FilterBuilder::new(&BooleanArray::from(is_kept)).optimize().build();
        let columns =
            columns.map(|column: &arrow_array::ArrayRef| filter.filter(column)).collect::<Result<_, _>>()?;
        Result::<_>::Ok(Rows { columns, len: filter.count() })
    };
    let partition = &values[values.len() - table.partition_columns.len()..];
    Ok(Effects {
        added: except(Effect::Delete, &mut values.iter())?,
        removed: except(Effect::Insert, &mut [row_id].into_iter().chain(partition))?,
    })
}

pub fn check_unambiguous(table: &Table, rows: &Rows) -> Result<()> {
    if rows
        .columns
        .last()
        .is_some_and(|effects| effects.longs().values().contains(&(Effect::Ambiguous as i64)))
    {
        let message = format!(
            "Cardinality Violation in Merge statement: two source rows match one row of {}",
            table.name
        );
        return Err(Error::new(Code::Execution, message));
    }
    Ok(())
}
