//! Takes nested arrays apart, leaving out the values that no row shows, which must not fail a conversion.

use arrow_array::{Array, ArrayRef, BooleanArray, StructArray, UInt32Array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use llap_core::Result;

/// The items of the lists that are not NULL, and offsets into them that start at zero.
pub fn items(
    offsets: &OffsetBuffer<i32>,
    values: &dyn Array,
    nulls: Option<&NullBuffer>,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let rows = 0..offsets.len() - 1;
    let shown = |row: usize| match nulls.is_some_and(|nulls| nulls.is_null(row)) {
        true => 0..0,
        false => offsets[row] as u32..offsets[row + 1] as u32,
    };
    let kept = OffsetBuffer::<i32>::from_lengths(rows.clone().map(|row| shown(row).len()));
    let (first, count) = (offsets[0], offsets[rows.end] - offsets[0]);
    if kept[rows.end] == count {
        return Ok((kept, values.slice(first as usize, count as usize)));
    }
    let positions = UInt32Array::from_iter_values(rows.flat_map(shown));
    Ok((kept, arrow_select::take::take(values, &positions, None)?))
}

/// The members, each NULL wherever the struct is.
pub fn members(array: &StructArray) -> Result<Vec<ArrayRef>> {
    let Some(nulls) = array.nulls() else { return Ok(array.columns().to_vec()) };
    let is_null = BooleanArray::new(!nulls.inner(), None);
    array.columns().iter().map(|member| Ok(arrow_select::nullif::nullif(member, &is_null)?)).collect()
}
