//! Expressions over batches. The kernels belong to `llap_functions`; this decides what they run on.

mod days;
mod integer_set;
mod per_entry;
mod per_used_entry;
mod predicate;
mod scope;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use llap_core::array::AsLayout;
use llap_core::{Layout, Result};
use llap_functions::{Datum, Environment, Kernel, can_fail, is_deterministic};
use llap_plan::{ColumnId, Expr, Op, walk};
use llap_vector::{Positions, Vector, keep_set};

pub(crate) use self::integer_set::{IntegerSet, is_dense, range_mask};
use self::per_entry::PerEntry;
use self::per_used_entry::PerUsedEntry;
pub(crate) use self::predicate::{Conjunction, Predicate, comparison_with_constant};
pub(crate) use self::scope::Scope;
use crate::slots::Slots;

/// An expression that is ready to run. Workers share it.
pub(crate) enum Evaluator {
    Column(usize),
    Constant(Vector),
    Kernel(Kernel, Vec<Evaluator>),
    PerEntry(Box<PerEntry>),
    PerUsedEntry(Box<PerUsedEntry>),
    /// The date of a timestamp column, and the cast that gives it from any encoding.
    Days(usize, Box<Evaluator>),
    /// `CASE WHEN condition THEN value END`, which only makes values NULL.
    Masked(Box<(Predicate, Evaluator)>),
    /// A `CASE` whose results are so cheap that all are computed for all rows.
    EagerCase(Kernel, Vec<(Predicate, Evaluator)>, Box<Evaluator>),
    /// A `CASE` in which each part sees only the rows that reach it.
    LazyCase(Vec<(Predicate, Evaluator)>, Box<Evaluator>),
    /// A `COALESCE` in which each argument sees only the rows that reach it.
    LazyCoalesce(Vec<Evaluator>),
    /// An `AND` or an `OR`, with the value that decides it. Each term sees only the undecided rows.
    ShortCircuit(bool, Vec<Evaluator>),
    /// An expression that is left to [`llap_functions::evaluate`], with the slot of each of its columns.
    Whole(Box<(Expr, HashMap<ColumnId, usize>, Arc<Environment>)>),
}

/// Adds the columns that its expressions read to `slots`.
pub(crate) struct Compiler<'a> {
    pub slots: &'a mut Slots,
    pub environment: &'a Arc<Environment>,
    pub is_fused: bool,
}

impl Compiler<'_> {
    pub fn evaluator(&mut self, expr: &Expr) -> Result<Evaluator> {
        if let Some(per_entry) = self.per_entry(expr)? {
            return Ok(Evaluator::PerEntry(per_entry));
        }
        Ok(match &expr.op {
            Op::Column(column) => Evaluator::Column(self.slots.of(*column)),
            Op::Literal(value) => Evaluator::Constant(Vector::constant(value, &expr.data_type, 1)),
            Op::Case => self.case(expr)?,
            Op::Call(_) if llap_functions::guards_branches(expr) => {
                let slots =
                    expr.columns().into_iter().map(|column| (column, self.slots.of(column))).collect();
                Evaluator::Whole(Box::new((expr.clone(), slots, self.environment.clone())))
            }
            Op::Routine(_)
                if let Some(column) =
                    walk::only_column(expr).filter(|_| self.is_fused && is_deterministic(expr)) =>
            {
                let inner =
                    Compiler { slots: &mut Slots::default(), environment: self.environment, is_fused: false }
                        .evaluator(expr)?;
                Evaluator::PerUsedEntry(Box::new(PerUsedEntry::new(self.slots.of(column), inner)))
            }
            Op::Coalesce if expr.args[1..].iter().any(can_fail) => {
                let args = expr.args.iter().map(|arg| self.evaluator(arg)).collect::<Result<_>>()?;
                Evaluator::LazyCoalesce(args)
            }
            Op::And | Op::Or if can_fail(expr) => {
                let terms = expr.args.iter().map(|arg| self.evaluator(arg)).collect::<Result<_>>()?;
                Evaluator::ShortCircuit(expr.op == Op::Or, terms)
            }
            _ => {
                let args = expr.args.iter().map(|arg| self.evaluator(arg)).collect::<Result<_>>()?;
                let kernel = Evaluator::Kernel(Kernel::new(expr, self.environment)?, args);
                match days::timestamp_column(expr).filter(|_| self.is_fused) {
                    Some(column) => Evaluator::Days(self.slots.of(column), Box::new(kernel)),
                    None => kernel,
                }
            }
        })
    }

    fn case(&mut self, expr: &Expr) -> Result<Evaluator> {
        let (otherwise, pairs) = expr.args.split_last().expect("CASE has an ELSE");
        let branch = |pair: &[Expr]| Ok((Predicate::new(self, &pair[0])?, self.evaluator(&pair[1])?));
        let mut branches = pairs.chunks(2).map(branch).collect::<Result<Vec<_>>>()?;
        let has_costly_result = pairs.chunks(2).map(|pair| &pair[1]).chain([otherwise]).any(calls_function);
        let otherwise_is_null = otherwise.as_literal().is_some_and(llap_core::Value::is_null);
        let otherwise = Box::new(self.evaluator(otherwise)?);
        Ok(if has_costly_result || can_fail(expr) {
            Evaluator::LazyCase(branches, otherwise)
        } else if branches.len() == 1 && otherwise_is_null {
            Evaluator::Masked(Box::new(branches.remove(0)))
        } else {
            Evaluator::EagerCase(Kernel::new(expr, self.environment)?, branches, otherwise)
        })
    }

    /// Some, if `expr` depends on one column and costs more than looking its result up.
    fn per_entry(&mut self, expr: &Expr) -> Result<Option<Box<PerEntry>>> {
        let Some(column) = walk::only_column(expr).filter(|_| self.is_fused && !expr.args.is_empty()) else {
            return Ok(None);
        };
        let mut is_costly = false;
        expr.walk(&mut |part| {
            is_costly |= matches!(part.op, Op::Call(_)) || part.data_type.layout() == Layout::Bytes
        });
        if !is_costly || !is_deterministic(expr) || can_fail(expr) {
            return Ok(None);
        }
        let inner = Compiler { slots: &mut Slots::default(), environment: self.environment, is_fused: false }
            .evaluator(expr)?;
        Ok(Some(Box::new(PerEntry::new(self.slots.of(column), inner, expr.data_type.clone()))))
    }
}

fn calls_function(expr: &Expr) -> bool {
    matches!(expr.op, Op::Call(_)) || expr.args.iter().any(calls_function)
}

impl Evaluator {
    pub fn vector(&self, scope: &Scope) -> Result<Vector> {
        match self {
            Self::Column(slot) => Ok(scope.vector(*slot)),
            Self::Constant(constant) => Ok(constant.repeat(0, scope.len())),
            Self::PerEntry(per_entry) => per_entry.vector(scope),
            Self::PerUsedEntry(per_entry) => per_entry.vector(scope),
            _ => self.array(scope).map(Vector::plain),
        }
    }

    pub fn array(&self, scope: &Scope) -> Result<ArrayRef> {
        match self {
            Self::Column(slot) => Ok(scope.array(*slot)),
            Self::Constant(_) | Self::PerEntry(_) | Self::PerUsedEntry(_) => {
                Ok(self.vector(scope)?.to_array())
            }
            Self::Kernel(kernel, args) => {
                let args = args.iter().map(|arg| arg.datum(scope)).collect::<Result<Vec<_>>>()?;
                kernel.evaluate(&args, scope.len())
            }
            Self::Whole(whole) => {
                let (expr, slots, environment) = &**whole;
                llap_functions::evaluate(
                    expr,
                    &|column| scope.array(slots[&column]),
                    scope.len(),
                    environment,
                )
            }
            Self::Days(slot, cast) => days::of(&scope.vector(*slot)).map_or_else(|| cast.array(scope), Ok),
            Self::Masked(branch) => {
                let is_dropped = BooleanArray::new(!&branch.0.mask(scope)?, None);
                Ok(arrow_select::nullif::nullif(&branch.1.array(scope)?, &is_dropped)?)
            }
            Self::EagerCase(kernel, branches, otherwise) => {
                let mut args = Vec::with_capacity(2 * branches.len() + 1);
                for (condition, result) in branches {
                    let array = Arc::new(BooleanArray::new(condition.mask(scope)?, None));
                    args.extend([Datum { array, is_constant: false }, result.datum(scope)?]);
                }
                args.push(otherwise.datum(scope)?);
                kernel.evaluate(&args, scope.len())
            }
            Self::LazyCase(branches, otherwise) => lazy_case(branches, otherwise, scope),
            Self::LazyCoalesce(args) => lazy_coalesce(args, scope),
            Self::ShortCircuit(deciding, terms) => short_circuit(*deciding, terms, scope),
        }
    }

    fn datum(&self, scope: &Scope) -> Result<Datum> {
        let constant = match self {
            Self::Constant(constant) => Some(constant.at(Positions::Range { start: 0, len: 1 })),
            Self::Column(slot) => scope.constant(*slot),
            _ => None,
        };
        Ok(match constant {
            Some(constant) => Datum { array: constant.to_array(), is_constant: true },
            None => Datum { array: self.array(scope)?, is_constant: false },
        })
    }
}

fn short_circuit(deciding: bool, terms: &[Evaluator], scope: &Scope) -> Result<ArrayRef> {
    let mut open: Vec<u32> = (0..scope.len() as u32).collect();
    let mut results = vec![Some(!deciding); scope.len()];
    for term in terms {
        if open.is_empty() {
            break;
        }
        let values = term.array(&scope.narrow(&open))?;
        let telling = open.iter().zip(values.bools()).filter(|(_, value)| *value != Some(!deciding));
        telling.for_each(|(&row, value)| results[row as usize] = value);
        open.retain(|&row| results[row as usize] != Some(deciding));
    }
    Ok(Arc::new(BooleanArray::from(results)))
}

fn lazy_coalesce(args: &[Evaluator], scope: &Scope) -> Result<ArrayRef> {
    let mut open: Vec<u32> = (0..scope.len() as u32).collect();
    let (mut results, mut sources) = (Vec::new(), vec![(0, 0); scope.len()]);
    for arg in args {
        if open.is_empty() {
            break;
        }
        let values = arg.array(&scope.narrow(&open))?;
        open.iter().enumerate().for_each(|(index, &row)| sources[row as usize] = (results.len(), index));
        open = values.nulls().map_or_else(Vec::new, |nulls| keep_set(&!nulls.inner(), Some(&open)));
        results.push(values);
    }
    let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
    Ok(arrow_select::interleave::interleave(&results, &sources)?)
}

fn lazy_case(branches: &[(Predicate, Evaluator)], otherwise: &Evaluator, scope: &Scope) -> Result<ArrayRef> {
    let mut open: Vec<u32> = (0..scope.len() as u32).collect();
    let (mut results, mut sources) = (Vec::new(), vec![(0, 0); scope.len()]);
    let branches = branches.iter().map(|(condition, result)| (Some(condition), result));
    for (condition, result) in branches.chain([(None, otherwise)]) {
        let is_taken = match condition {
            _ if open.is_empty() => break,
            Some(condition) => condition.mask(&scope.narrow(&open))?,
            None => BooleanBuffer::new_set(open.len()),
        };
        let taken = keep_set(&is_taken, Some(&open));
        if !taken.is_empty() {
            taken.iter().enumerate().for_each(|(index, &row)| sources[row as usize] = (results.len(), index));
            results.push(result.array(&scope.narrow(&taken))?);
            open = keep_set(&!&is_taken, Some(&open));
        }
    }
    let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
    Ok(arrow_select::interleave::interleave(&results, &sources)?)
}
