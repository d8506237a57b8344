//! `rank(c, ...) WITHIN GROUP (ORDER BY x, ...)` and its kin: the rank that a row of the constants
//! would have in the group.

use std::cmp::Ordering;

use arrow_array::ArrayRef;
use foldhash::HashSet;
use llap_core::array::{self, AsLayout};
use llap_core::{DataType, Result, Value};
use llap_plan::{AggregateCall, Expr, SortKey};

use crate::Groups;
use crate::accumulator::Aggregate;
use crate::arguments::{Checker, literal_at};

pub(crate) struct Hypothetical {
    function: String,
    keys: Vec<Key>,
}

struct Key {
    constant: Value,
    descending: bool,
    nulls_first: bool,
}

/// A bound call has, for each key: its expression, the constant, `descending` and `nulls_first`.
const ARGS_PER_KEY: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Standing {
    rows: i64,
    earlier: i64,
    peers: i64,
    /// Filled for `dense_rank` alone.
    earlier_keys: HashSet<Vec<Value>>,
}

impl Hypothetical {
    pub fn is_function(name: &str) -> bool {
        matches!(name, "rank" | "dense_rank" | "percent_rank" | "cume_dist")
    }

    pub fn bind(check: Checker, constants: Vec<Expr>, order: Vec<SortKey>) -> Result<AggregateCall> {
        check.count(&constants, order.len()..=order.len())?;
        let mut args = Vec::new();
        for (constant, key) in constants.into_iter().zip(order) {
            let (expr, constant) = llap_functions::comparable(key.expr, constant, check.env)?;
            let constant = check.fold(constant);
            if constant.as_literal().is_none() {
                return Err(check.error("takes constants before WITHIN GROUP"));
            }
            args.extend([expr, constant, Expr::boolean(key.descending), Expr::boolean(key.nulls_first)]);
        }
        let is_count = matches!(check.function, "rank" | "dense_rank");
        let data_type = if is_count { DataType::BigInt } else { DataType::Double };
        Ok(AggregateCall {
            function: check.function.to_owned(),
            args,
            distinct: false,
            data_type,
            routine: None,
        })
    }

    pub fn new(call: &AggregateCall) -> Result<Self> {
        let key = |args: &[Expr]| {
            let flag = |index| literal_at(args, index).map(|flag| *flag == Value::Bool(true));
            Ok(Key { constant: literal_at(args, 1)?.clone(), descending: flag(2)?, nulls_first: flag(3)? })
        };
        let keys = call.args.chunks(ARGS_PER_KEY).map(key).collect::<Result<_>>()?;
        Ok(Self { function: call.function.clone(), keys })
    }
}

impl Key {
    fn compare(&self, value: &Value) -> Ordering {
        let has_null = value.is_null() || self.constant.is_null();
        let is_reversed = if has_null { !self.nulls_first } else { self.descending };
        if is_reversed { self.constant.cmp(value) } else { value.cmp(&self.constant) }
    }
}

const KEY_BYTES: usize = 2 * size_of::<Value>();

impl Aggregate for Hypothetical {
    type State = Standing;

    fn empty(&self) -> Standing {
        Standing::default()
    }

    fn update(&self, states: &mut [Standing], args: &[ArrayRef], groups: Groups) -> usize {
        let (is_dense, mut gained_keys) = (self.function == "dense_rank", 0);
        groups.for_each(None, |group, row| {
            let values = args.iter().step_by(ARGS_PER_KEY).map(|arg| arg.value_at(row));
            let mut orders = self.keys.iter().zip(values.clone()).map(|(key, value)| key.compare(&value));
            let order = orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
            let state = &mut states[group];
            state.rows += 1;
            state.earlier += i64::from(order.is_lt());
            state.peers += i64::from(order.is_eq());
            gained_keys +=
                usize::from(is_dense && order.is_lt() && state.earlier_keys.insert(values.collect()));
        });
        gained_keys * KEY_BYTES
    }

    fn merge(&self, state: &mut Standing, later: &Standing) {
        state.rows += later.rows;
        state.earlier += later.earlier;
        state.peers += later.peers;
        state.earlier_keys.extend(later.earlier_keys.iter().cloned());
    }

    fn finish(&self, states: Vec<Standing>) -> Result<ArrayRef> {
        let ranks = |before: fn(&Standing) -> i64| {
            array::longs(states.iter().map(|state| before(state) + 1).collect(), None)
        };
        let shares = |share: fn(&Standing) -> f64| array::doubles(states.iter().map(share).collect(), None);
        Ok(match self.function.as_str() {
            "rank" => ranks(|state| state.earlier),
            "dense_rank" => ranks(|state| state.earlier_keys.len() as i64),
            "percent_rank" => shares(|state| state.earlier as f64 / state.rows.max(1) as f64),
            _ => shares(|state| (state.earlier + state.peers + 1) as f64 / (state.rows + 1) as f64),
        })
    }

    fn heap_bytes(state: &Standing) -> usize {
        state.earlier_keys.len() * KEY_BYTES
    }
}
