//! Random calls over random batches must give what the kernels alone give.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use fastrand::Rng;
use llap_core::array::{self, AsLayout, Part};
use llap_core::text::integer_range;
use llap_core::{Cancellation, DataType, Layout, Value};
use llap_functions::decimal;
use llap_plan::{Expr, Op};
use llap_vector::{Batch, Chunk, Vector};

use super::*;
use crate::operators::aggregate::accumulators;
use crate::{MemoryPool, Scheduler};

const GROUPS: usize = 3;
/// Of the columns. All but the last are numbers.
const TYPES: [DataType; 11] = [
    DataType::TinyInt,
    DataType::Int,
    DataType::BigInt,
    DataType::Decimal(3, 1),
    DataType::Decimal(7, 2),
    DataType::Decimal(18, 0),
    DataType::Decimal(18, 4),
    DataType::Decimal(25, 3),
    DataType::Decimal(38, 12),
    DataType::Double,
    DataType::String,
];

fn context() -> QueryContext {
    QueryContext {
        profile: None,
        user: String::new(),
        cancellation: Cancellation::default(),
        memory: MemoryPool::new(usize::MAX),
        scheduler: Scheduler::new(1),
        environment: Arc::default(),
        objects: None,
        is_fused: true,
        codegen: Codegen::Always,
        uses_statistics: false,
        tables: HashMap::new(),
    }
}

fn column(index: usize) -> Expr {
    Expr::new(Op::Column(ColumnId(index as u32)), Vec::new(), TYPES[index].clone())
}

/// Small, or else at a limit of its type or of 64 bits.
fn value(rng: &mut Rng, data_type: &DataType, is_extreme: bool) -> Value {
    let (min, max) = match *data_type {
        DataType::String => return Value::text(["a", "b", "c"][rng.usize(..3)]),
        DataType::Double if is_extreme => {
            return Value::Double([f64::NAN, f64::INFINITY, -0.0][rng.usize(..3)]);
        }
        DataType::Double => return Value::Double(f64::from(rng.i8(..)) / 4.0),
        DataType::Decimal(precision, _) => (1 - decimal::power(precision), decimal::power(precision) - 1),
        _ => ((*integer_range(data_type).start()).into(), (*integer_range(data_type).end()).into()),
    };
    let limit = [max, 1 << 63, 1 << 62, 1 << 53, 1 << 31, 3_037_000_500][rng.usize(..6)];
    let extreme = if rng.bool() { limit } else { -limit } + rng.i128(-1..=1);
    let value =
        if is_extreme { extreme } else { rng.i128(-11..=11) * [1, 5][rng.usize(..2)] }.clamp(min, max);
    if data_type.layout() == Layout::Long { Value::Long(value as i64) } else { Value::Wide(value) }
}

/// None, if the functions refuse the types.
fn number(rng: &mut Rng, depth: usize, environment: &Environment) -> Option<Expr> {
    let index = rng.usize(..TYPES.len() - 1);
    let literal = |rng: &mut Rng| {
        let is_extreme = rng.u8(..8) == 0;
        let value = if rng.u8(..8) == 0 { Value::Null } else { value(rng, &TYPES[index], is_extreme) };
        Expr::literal(value, TYPES[index].clone())
    };
    let inner = |rng: &mut Rng| number(rng, depth - 1, environment);
    let (name, args) = match rng.usize(..if depth == 0 { 4 } else { 15 }) {
        0 => return Some(literal(rng)),
        1..4 => return Some(column(index)),
        4..6 => return llap_functions::cast(inner(rng)?, &TYPES[index], environment).ok(),
        6..9 => (["+", "-", "*"][rng.usize(..3)], vec![inner(rng)?, inner(rng)?]),
        9..11 => (["/", "div", "%"][rng.usize(..3)], vec![inner(rng)?, literal(rng)]),
        11 => (["/", "coalesce", "coalesce"][rng.usize(..3)], vec![inner(rng)?, inner(rng)?]),
        12 => ("abs", vec![inner(rng)?]),
        _ => ("if", vec![condition(rng, depth - 1, environment)?, inner(rng)?, inner(rng)?]),
    };
    Some(llap_functions::fold(llap_functions::call(name, args, environment).ok()?, &Arc::default()))
}

fn condition(rng: &mut Rng, depth: usize, environment: &Environment) -> Option<Expr> {
    let operand = |rng: &mut Rng| number(rng, depth, environment);
    let inner = |rng: &mut Rng| condition(rng, depth - 1, environment);
    let (name, args) = match rng.usize(..if depth == 0 { 5 } else { 8 }) {
        0 => ("=", vec![column(TYPES.len() - 1), Expr::literal(Value::text("a"), DataType::String)]),
        1 => return Some(Expr::predicate(Op::IsNull, vec![operand(rng)?])),
        2..5 => {
            (["=", "<>", "<", "<=", ">", ">=", "<=>"][rng.usize(..7)], vec![operand(rng)?, operand(rng)?])
        }
        5 => ("not", vec![inner(rng)?]),
        _ => (["and", "or"][rng.usize(..2)], vec![inner(rng)?, inner(rng)?]),
    };
    llap_functions::call(name, args, environment).ok()
}

fn call(rng: &mut Rng, environment: &Environment) -> Option<AggregateCall> {
    let depth = rng.usize(..4);
    let (name, args) = match rng.usize(..10) {
        0 => ("count", (0..rng.usize(..3)).map(|_| column(rng.usize(..TYPES.len()))).collect()),
        choice => (
            ["count", "max", "avg", "avg"].get(choice - 1).map_or("sum", |name| name),
            vec![number(rng, depth, environment)?],
        ),
    };
    llap_aggregates::bind(name, args, false, environment).ok()
}

/// Each column is plain or encoded, and a range, a list of rows or a repetition.
fn batch(rng: &mut Rng) -> Batch {
    let (len, extremes) = (rng.usize(1..40), [0, 0, 2, 40][rng.usize(..4)]);
    let vector = |data_type| {
        let (nulls, first) = ([0, 40][rng.usize(..2)], rng.usize(..11));
        let values: Vec<Value> = (0..first + len)
            .map(|_| match (rng.u8(..) < nulls, rng.u8(..) < extremes) {
                (true, _) => Value::Null,
                (_, is_extreme) => value(rng, data_type, is_extreme),
            })
            .collect();
        let array = array::from_values(data_type, &values);
        let whole = Vector::whole(if rng.u8(..4) == 0 {
            Chunk::Plain(array)
        } else {
            Chunk::encode(&[Part::Plain(array)])
        });
        match rng.u8(..8) {
            0 => whole.repeat(first, len),
            1..4 => whole.take(&(0..len).map(|_| rng.u32(..whole.len() as u32)).collect()),
            _ => whole.slice(first, len),
        }
    };
    Batch { columns: TYPES.iter().map(vector).collect(), len }
}

/// Without groups, the kernels add doubles in another order, and so round differently.
fn is_same(compiled: &Value, expected: &Value, is_grouped: bool) -> bool {
    match (compiled, expected) {
        (Value::Double(a), Value::Double(b)) => a == b || (a.is_nan() && b.is_nan()) || !is_grouped,
        _ => compiled == expected,
    }
}

#[test]
fn compiled_loops_agree_with_the_kernels() {
    let context = context();
    let environment = &context.environment;
    let columns: Vec<ColumnId> = (0..TYPES.len() as u32).map(ColumnId).collect();
    let (mut rows, mut compiled_rows) = (0, 0);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let calls: Vec<_> = (0..rng.usize(1..4)).filter_map(|_| call(rng, environment)).collect();
        let (calls, is_grouped) = (calls.iter().collect::<Vec<_>>(), rng.u8(..4) > 0);
        let compiled = Compiled::new(&context, &calls, &columns, 0);
        // States start anew now and then, so that no overflow or NaN hides what follows it.
        for _ in 0..6 {
            let (mut actual, mut expected) = (accumulators(&calls).unwrap(), accumulators(&calls).unwrap());
            for _ in 0..2 {
                let batch = batch(rng);
                let each: Vec<u32> = (0..batch.len).map(|_| rng.u32(..GROUPS as u32)).collect();
                let groups = if is_grouped { Groups::Each(&each) } else { Groups::One { rows: batch.len } };
                let kernels = |call: usize, accumulator: &mut dyn Accumulator, first: usize| {
                    let rest = batch.slice(first, batch.len - first);
                    let column = |id: ColumnId| rest.columns[id.0 as usize].to_array();
                    let evaluate = |arg| llap_functions::evaluate(arg, &column, rest.len, environment);
                    let args: Vec<ArrayRef> = calls[call].args.iter().map(evaluate).collect::<Result<_>>()?;
                    accumulator.update(&args, groups.skip(first), GROUPS)
                };
                compiled.update(&Scope::new(&batch), groups, GROUPS, &mut actual, kernels).unwrap();
                for (call, accumulator) in expected.iter_mut().enumerate() {
                    kernels(call, &mut **accumulator, 0).unwrap();
                }
            }
            for ((actual, expected), call) in actual.into_iter().zip(expected).zip(&calls) {
                let (actual, expected) = (actual.finish(GROUPS).unwrap(), expected.finish(GROUPS).unwrap());
                for (actual, expected) in
                    (0..GROUPS).map(|group| (actual.value_at(group), expected.value_at(group)))
                {
                    assert!(
                        is_same(&actual, &expected, is_grouped),
                        "seed {seed}: {actual:?}, not {expected:?}, for {call:?}"
                    );
                }
            }
        }
        assert!(compiled.note().is_none_or(|note| note.starts_with("compiled=")), "seed {seed}");
        rows += compiled.ledger.rows();
        compiled_rows += compiled.ledger.compiled_rows.load(Ordering::Relaxed);
    }
    assert!((rows / 2..rows * 19 / 20).contains(&compiled_rows), "loops ran {compiled_rows} of {rows} rows");
}
