//! Window functions, over rows that the executor has sorted. Each takes linear time, apart from the
//! aggregates whose state grows with the frame.

mod frame;
mod long;
mod navigation;
mod ranking;
pub(crate) mod sliding;

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use foldhash::HashSet;
use llap_core::array::{self, AsLayout};
use llap_core::{DataType, Error, Field, Result, Value};
use llap_functions::Environment;
use llap_plan::{AggregateCall, Expr, FrameBound, SortKey, WindowCall};

use crate::Groups;
use crate::accumulator::FrameAccumulator;
use crate::arguments::{Checker, count_at, integer_literal};
use crate::collect::collect_set;
use crate::function::frame_accumulator;
use frame::Frames;
pub use long::{LongPartition, LongWindow, Peers};

/// Whole partitions, one after another, each in its order.
pub struct Sorted<'a> {
    pub rows: usize,
    /// The first row of each partition. It begins with 0.
    pub partition_starts: &'a [u32],
    /// The first row of each run of equal order keys. It includes `partition_starts`.
    pub peer_starts: &'a [u32],
    /// The first order key, from which a `RANGE` offset is measured.
    pub order: Option<(&'a SortKey, &'a ArrayRef)>,
}

pub(crate) const FUNCTIONS: &[(&str, &str)] = &[
    ("row_number", "row_number() OVER (...) - The row's position, from 1"),
    ("rank", "rank() OVER (...) - The position of the row's first peer"),
    ("dense_rank", "dense_rank() OVER (...) - The rank, without gaps"),
    ("percent_rank", "percent_rank() OVER (...) - The share of the other rows that come earlier"),
    ("cume_dist", "cume_dist() OVER (...) - The share of the rows up to the last peer"),
    ("ntile", "ntile(n) OVER (...) - The row's bucket among n nearly equal ones"),
    ("lag", "lag(x[, offset[, default]]) OVER (...) - The value of an earlier row"),
    ("lead", "lead(x[, offset[, default]]) OVER (...) - The value of a later row"),
    ("first_value", "first_value(x[, skip_nulls]) OVER (...) - The first value of the frame"),
    ("last_value", "last_value(x[, skip_nulls]) OVER (...) - The last value of the frame"),
];

/// Whether the function exists only over windows.
pub fn is_window_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|(known, _)| *known == name)
}

/// Types a call of a window function or an aggregate.
pub fn bind(name: &str, args: Vec<Expr>, distinct: bool, env: &Environment) -> Result<AggregateCall> {
    if !is_window_function(name) {
        return crate::bind(name, args, distinct, env);
    }
    let check = Checker { function: name, env };
    if distinct {
        return Err(check.error("does not take DISTINCT"));
    }
    let (args, data_type) = match name {
        "ntile" => {
            let [buckets] = check.exactly(args)?;
            (vec![integer_literal(check.integer(buckets, 1, "number of buckets")?)], DataType::Int)
        }
        "lag" | "lead" => {
            check.count(&args, 1..=3)?;
            let data_type = args[0].data_type.clone();
            let mut args = args.into_iter();
            let mut bound: Vec<_> = args.next().into_iter().collect();
            bound.push(integer_literal(
                args.next().map_or(Ok(1), |offset| check.integer(offset, 0, "offset"))?,
            ));
            bound.extend(args.next().map(|default| check.cast(default, &data_type)).transpose()?);
            (bound, data_type)
        }
        "first_value" | "last_value" => {
            check.count(&args, 1..=2)?;
            let data_type = args[0].data_type.clone();
            let mut args = args;
            let skips_nulls = args.drain(1..).next().map(|flag| match flag.data_type {
                DataType::Boolean => check.constant(flag, &DataType::Boolean, "second argument"),
                other => Err(check.error(format!("needs a boolean as its second argument, not {other}"))),
            });
            args.extend(skips_nulls.transpose()?.map(|flag| Expr::literal(flag, DataType::Boolean)));
            (args, data_type)
        }
        _ => {
            check.count(&args, 0..=0)?;
            (
                args,
                if matches!(name, "percent_rank" | "cume_dist") { DataType::Double } else { DataType::Int },
            )
        }
    };
    Ok(AggregateCall { function: name.to_owned(), args, distinct, data_type, routine: None })
}

/// The value of `window` for each row. `args` holds its arguments, in the rows' order.
pub fn evaluate(window: &WindowCall, args: &[ArrayRef], input: &Sorted) -> Result<ArrayRef> {
    let call = &window.call;
    if input.rows == 0 {
        return Ok(array::nulls(&call.data_type, 0));
    }
    let skips_nulls = skips_nulls(window)?;
    match call.function.as_str() {
        name @ ("first_value" | "last_value") => navigation::edge(
            &args[0],
            &Frames::new(&window.frame, input)?,
            name == "first_value",
            skips_nulls,
        ),
        "row_number" => Ok(ranking::row_number(input)),
        "rank" => Ok(ranking::rank(input)),
        "dense_rank" => Ok(ranking::dense_rank(input)),
        "percent_rank" => Ok(ranking::percent_rank(input)),
        "cume_dist" => Ok(ranking::cume_dist(input)),
        "ntile" => Ok(ranking::ntile(input, count_at(&call.args, 0)?)),
        "lag" => navigation::shift(&args[0], -(count_at(&call.args, 1)? as isize), args.get(2), input),
        "lead" => navigation::shift(&args[0], count_at(&call.args, 1)? as isize, args.get(2), input),
        _ => aggregate(window, args, input),
    }
}

/// Whether `first_value` or `last_value` passes over NULLs. No other function can.
fn skips_nulls(window: &WindowCall) -> Result<bool> {
    match window.call.function.as_str() {
        "first_value" | "last_value" => {
            let flag = window.call.args.get(1).and_then(Expr::as_literal);
            Ok(window.ignore_nulls || flag == Some(&Value::Bool(true)))
        }
        name if window.ignore_nulls => Err(Error::unsupported(format!("IGNORE NULLS with {name}()"))),
        _ => Ok(false),
    }
}

fn aggregate(window: &WindowCall, args: &[ArrayRef], input: &Sorted) -> Result<ArrayRef> {
    let frames = Frames::new(&window.frame, input)?;
    let units = frames.unit_of_each_row();
    let results = match (window.call.distinct, &window.frame.start) {
        (false, _) => over_frames(frame_accumulator(&window.call)?, args, &units, &frames)?,
        // A frame that holds a value also holds its first appearance, so the others can be NULL.
        (true, FrameBound::Unbounded) => {
            let args = [&[nullif(&args[0], &repeats(args, input))?], &args[1..]].concat();
            over_frames(frame_accumulator(&window.call)?, &args, &units, &frames)?
        }
        (true, _) => over_distinct_values(&window.call, args, &units, &frames)?,
    };
    spread(results, units)
}

/// Aggregates each unit of rows, then each frame of units.
fn over_frames(
    mut states: Box<dyn FrameAccumulator>,
    args: &[ArrayRef],
    units: &[u32],
    frames: &Frames,
) -> Result<ArrayRef> {
    states.update(args, Groups::Each(units), frames.ranges.len())?;
    let is_own_unit = |(unit, frame): (u32, &Range<u32>)| *frame == (unit..unit + 1);
    if (0..).zip(&frames.ranges).all(is_own_unit) {
        states.finish(frames.ranges.len())
    } else {
        states.finish_frames(&frames.ranges)
    }
}

/// Collects the distinct arguments of each frame, and aggregates each collection as a group.
fn over_distinct_values(
    call: &AggregateCall,
    args: &[ArrayRef],
    units: &[u32],
    frames: &Frames,
) -> Result<ArrayRef> {
    let item = DataType::Struct(call.args.iter().map(|arg| Field::new("", arg.data_type.clone())).collect());
    let tuples = array::structs(args.to_vec(), None, units.len());
    let sets = over_frames(collect_set(item), &[tuples], units, frames)?;
    let sets = sets.as_list::<i32>();
    let owners =
        (0..).zip(sets.offsets().lengths()).flat_map(|(frame, length)| std::iter::repeat_n(frame, length));
    let mut states = frame_accumulator(call)?;
    states.update(
        sets.values().as_struct().columns(),
        Groups::Each(&owners.collect::<Vec<_>>()),
        sets.len(),
    )?;
    states.finish(sets.len())
}

/// From one value for each unit to one for each row.
fn spread(results: ArrayRef, units: Vec<u32>) -> Result<ArrayRef> {
    if results.len() == units.len() {
        return Ok(results);
    }
    let repeated_items = results.as_list_opt::<i32>().map_or(0, |lists| {
        units.iter().map(|&unit| lists.value_length(unit as usize) as usize).sum::<usize>()
    });
    sliding::check_size(repeated_items * size_of::<u128>())?;
    Ok(take(&results, &UInt32Array::from(units), None)?)
}

/// The rows whose arguments appeared earlier in their partition.
fn repeats(args: &[ArrayRef], input: &Sorted) -> BooleanArray {
    let mut repeats = Vec::with_capacity(input.rows);
    for partition in ranges(input.partition_starts, input.rows) {
        let mut seen = HashSet::<Vec<Value>>::default();
        repeats.extend(partition.map(|row| !seen.insert(args.iter().map(|arg| arg.value_at(row)).collect())));
    }
    repeats.into()
}

/// The range from each start to the next.
fn ranges(starts: &[u32], end: usize) -> impl Iterator<Item = Range<usize>> {
    let ends = starts.iter().skip(1).map(|&start| start as usize).chain([end]);
    starts.iter().zip(ends).map(|(&start, end)| start as usize..end)
}
