//! The aggregate functions by name: their arguments, their result types and their accumulators.

use std::sync::Arc;

use llap_core::{Code, DataType, Error, Field, Layout, Result, Value};
use llap_functions::Environment;
use llap_plan::{AggregateCall, Expr, Op, SortKey};

use crate::accumulator::{Accumulator, Aggregate, FrameAccumulator};
use crate::arguments::{Checker, count_at, integer_literal};
use crate::collect::{collect_list, collect_set};
use crate::count::Count;
use crate::covariance::PairStatistic;
use crate::extreme::extreme;
use crate::histogram::Histogram;
use crate::hypothetical::Hypothetical;
use crate::ngrams::Ngrams;
use crate::percentile::{self, Method, Percentile};
use crate::routine::RoutineStates;
use crate::sum::{Average, Sum};
use crate::total::{LongTotal, Total, WideTotal};
use crate::variance::Variance;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Count,
    Sum {
        starts_at_zero: bool,
    },
    Average,
    Extreme {
        is_max: bool,
    },
    Variance(Variance),
    Pair(PairStatistic),
    /// `avg` of one argument over the rows that have both.
    PairAverage {
        of_x: bool,
    },
    CollectList,
    CollectSet,
    Percentile(Method),
    Histogram,
    Ngrams {
        has_context: bool,
    },
}

const fn variance(is_sample: bool, is_root: bool) -> Kind {
    Kind::Variance(Variance { is_sample, is_root })
}

/// Of the names of one kind, the first is canonical.
#[rustfmt::skip]
pub(crate) const FUNCTIONS: &[(&str, Kind, &str)] = &[
    ("count", Kind::Count, "count(*), count([DISTINCT] x, ...) - The rows in which no argument is NULL"),
    ("sum", Kind::Sum { starts_at_zero: false }, "sum(x) - The total of the values"),
    ("avg", Kind::Average, "avg(x) - The mean of the values"),
    ("min", Kind::Extreme { is_max: false }, "min(x) - The least value"),
    ("max", Kind::Extreme { is_max: true }, "max(x) - The greatest value"),
    ("$sum0", Kind::Sum { starts_at_zero: true }, "$sum0(x) - The total of the values, or 0 if there are none"),
    ("var_pop", variance(false, false), "var_pop(x) - The population variance"),
    ("variance", variance(false, false), "variance(x) - The population variance"),
    ("var_samp", variance(true, false), "var_samp(x) - The sample variance"),
    ("stddev_pop", variance(false, true), "stddev_pop(x) - The population standard deviation"),
    ("stddev", variance(false, true), "stddev(x) - The population standard deviation"),
    ("std", variance(false, true), "std(x) - The population standard deviation"),
    ("stddev_samp", variance(true, true), "stddev_samp(x) - The sample standard deviation"),
    ("covar_pop", Kind::Pair(PairStatistic::PopulationCovariance), "covar_pop(y, x) - The population covariance"),
    ("covar_samp", Kind::Pair(PairStatistic::SampleCovariance), "covar_samp(y, x) - The sample covariance"),
    ("corr", Kind::Pair(PairStatistic::Correlation), "corr(y, x) - Pearson's correlation coefficient"),
    ("regr_slope", Kind::Pair(PairStatistic::Slope), "regr_slope(y, x) - The slope of the least-squares line"),
    ("regr_intercept", Kind::Pair(PairStatistic::Intercept), "regr_intercept(y, x) - The least-squares line at x = 0"),
    ("regr_r2", Kind::Pair(PairStatistic::Determination), "regr_r2(y, x) - The coefficient of determination"),
    ("regr_sxx", Kind::Pair(PairStatistic::SquaresX), "regr_sxx(y, x) - The sum of the squared deviations of x"),
    ("regr_syy", Kind::Pair(PairStatistic::SquaresY), "regr_syy(y, x) - The sum of the squared deviations of y"),
    ("regr_sxy", Kind::Pair(PairStatistic::Products), "regr_sxy(y, x) - The sum of the products of the deviations"),
    ("regr_count", Kind::Count, "regr_count(y, x) - The rows in which neither is NULL"),
    ("regr_avgx", Kind::PairAverage { of_x: true }, "regr_avgx(y, x) - The mean of x where neither is NULL"),
    ("regr_avgy", Kind::PairAverage { of_x: false }, "regr_avgy(y, x) - The mean of y where neither is NULL"),
    ("collect_list", Kind::CollectList, "collect_list(x) - An array of the values"),
    ("collect_set", Kind::CollectSet, "collect_set(x) - An array of the distinct values"),
    ("percentile_cont", Kind::Percentile(Method::Continuous), "percentile_cont(p) WITHIN GROUP (ORDER BY x) - The interpolated percentile"),
    ("percentile", Kind::Percentile(Method::Continuous), "percentile(x, p) - The interpolated percentile of integers, for a fraction or an array of them"),
    ("percentile_disc", Kind::Percentile(Method::Discrete), "percentile_disc(p) WITHIN GROUP (ORDER BY x) - The value at or just after the percentile"),
    ("percentile_approx", Kind::Percentile(Method::Histogram), "percentile_approx(x, p[, bins]) - The percentile read from a histogram"),
    ("histogram_numeric", Kind::Histogram, "histogram_numeric(x, bins) - The centers and heights of an approximate histogram"),
    ("ngrams", Kind::Ngrams { has_context: false }, "ngrams(sentences, n, k[, precision]) - The k most frequent runs of n words"),
    ("context_ngrams", Kind::Ngrams { has_context: true }, "context_ngrams(sentences, context, k[, precision]) - The k most frequent words for the NULLs of the context"),
];

pub(crate) fn kind(name: &str) -> Option<Kind> {
    FUNCTIONS.iter().find(|(known, ..)| *known == name).map(|&(_, kind, _)| kind)
}

pub(crate) fn plain_call(kind: Kind, args: Vec<Expr>, data_type: DataType) -> AggregateCall {
    let name = FUNCTIONS.iter().find(|(_, known, _)| *known == kind).map_or("", |(name, ..)| name);
    AggregateCall { function: name.to_owned(), args, distinct: false, data_type, routine: None }
}

pub fn is_aggregate(name: &str) -> bool {
    kind(name).is_some()
}

/// Types a call, and converts its arguments. `count(*)` is `count` with no arguments.
pub fn bind(name: &str, mut args: Vec<Expr>, distinct: bool, env: &Environment) -> Result<AggregateCall> {
    let kind =
        kind(name).ok_or_else(|| Error::new(Code::FunctionNotFound, format!("Invalid function {name}")))?;
    let check = Checker { function: name, env };
    let (args, data_type) = match kind {
        Kind::Count => {
            let allowed = match name {
                "regr_count" => 2..=2,
                _ if distinct => 1..=usize::MAX,
                _ => 0..=1,
            };
            check.count(&args, allowed)?;
            args.retain(|arg| distinct || arg.as_literal().is_none_or(Value::is_null));
            (args, DataType::BigInt)
        }
        Kind::Sum { .. } | Kind::Average => {
            let [arg] = check.exactly(args)?;
            let is_exact = arg.data_type.is_integer() || matches!(arg.data_type, DataType::Decimal(..));
            let arg = if is_exact { arg } else { check.double(arg)? };
            let result = if kind == Kind::Average { average_type } else { sum_type }(&arg.data_type);
            (vec![arg], result)
        }
        Kind::Extreme { .. } => {
            let [arg] = check.exactly(args)?;
            if !is_ordered(&arg.data_type) {
                return Err(check.error(format!("cannot compare values of type {}", arg.data_type)));
            }
            let result = arg.data_type.clone();
            return Ok(plain_call(kind, vec![arg], result));
        }
        Kind::Variance(_) => {
            let [arg] = check.exactly(args)?;
            (vec![check.double(arg)?], DataType::Double)
        }
        Kind::Pair(_) => {
            let [y, x] = check.exactly(args)?;
            (vec![check.double(y)?, check.double(x)?], DataType::Double)
        }
        Kind::PairAverage { of_x } => {
            let [y, x] = check.exactly(args)?;
            let (kept, other) = if of_x { (x, y) } else { (y, x) };
            let data_type = kept.data_type.clone();
            let null = Expr::literal(Value::Null, data_type.clone());
            let paired =
                Expr::new(Op::Case, vec![Expr::predicate(Op::IsNull, vec![other]), null, kept], data_type);
            return bind("avg", vec![paired], distinct, env);
        }
        Kind::CollectList | Kind::CollectSet => {
            let [arg] = check.exactly(args)?;
            let result = DataType::Array(Arc::new(arg.data_type.clone()));
            (vec![arg], result)
        }
        Kind::Percentile(method) => {
            check.count(&args, 2..=if method == Method::Histogram { 3 } else { 2 })?;
            if let Some(bins) = args.drain(2..).next() {
                check.integer(bins, 1, "number of bins")?;
            }
            let [values, fractions] = check.exactly(args)?;
            percentile::bind(check, values, fractions, false)?
        }
        Kind::Histogram => {
            let [values, bins] = check.exactly(args)?;
            let bins = integer_literal(check.integer(bins, 2, "number of bins")?);
            let bin = DataType::Struct(["x", "y"].map(|name| Field::new(name, DataType::Double)).into());
            (vec![check.double(values)?, bins], DataType::Array(Arc::new(bin)))
        }
        Kind::Ngrams { has_context } => Ngrams::bind(check, args, has_context)?,
    };
    Ok(AggregateCall { distinct, ..plain_call(kind, args, data_type) })
}

/// Binds `name(args) WITHIN GROUP (ORDER BY order)`.
pub fn bind_within_group(
    name: &str,
    args: Vec<Expr>,
    mut order: Vec<SortKey>,
    env: &Environment,
) -> Result<AggregateCall> {
    let check = Checker { function: name, env };
    if Hypothetical::is_function(name) {
        return Hypothetical::bind(check, args, order);
    }
    let (Some(kind), "percentile_cont" | "percentile_disc") = (kind(name), name) else {
        return Err(Error::unsupported(format!("WITHIN GROUP after {name}()")));
    };
    let [fractions] = check.exactly(args)?;
    let key = order.pop().filter(|_| order.is_empty()).ok_or_else(|| check.error("takes one order key"))?;
    let (args, data_type) = percentile::bind(check, key.expr, fractions, key.descending)?;
    Ok(plain_call(kind, args, data_type))
}

fn is_ordered(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) => false,
        DataType::Array(item) => is_ordered(item),
        other => other.members().iter().all(is_ordered),
    }
}

/// The digits that Hive adds to a decimal to hold its sum.
pub(crate) const SUM_DIGITS: u8 = 10;

pub(crate) fn sum_type(input: &DataType) -> DataType {
    match *input {
        DataType::Decimal(precision, scale) => {
            DataType::Decimal((precision + SUM_DIGITS).min(DataType::MAX_PRECISION), scale)
        }
        DataType::Double => DataType::Double,
        _ => DataType::BigInt,
    }
}

fn average_type(input: &DataType) -> DataType {
    let DataType::Decimal(precision, scale) = *input else { return DataType::Double };
    let integer_digits = precision - scale;
    let scale = (scale + 4).min(DataType::MAX_PRECISION - integer_digits);
    DataType::Decimal(integer_digits + scale, scale)
}

/// Empty states for a call that [`bind`], `partials` or `remerge` made.
pub fn accumulator(call: &AggregateCall) -> Result<Box<dyn Accumulator>> {
    if call.distinct {
        return Err(Error::internal(format!("{}(DISTINCT ...) was not rewritten", call.function)));
    }
    Ok(frame_accumulator(call)?)
}

/// Ignores `call.distinct`.
pub(crate) fn frame_accumulator(call: &AggregateCall) -> Result<Box<dyn FrameAccumulator>> {
    if let Some(routine) = &call.routine {
        return Ok(Box::new(RoutineStates::new(routine.clone())));
    }
    let input = || call.args[0].data_type.clone();
    Ok(match kind(&call.function) {
        Some(Kind::Count) => Count.boxed(),
        Some(kind @ (Kind::Sum { .. } | Kind::Average)) => match input().layout() {
            Layout::Long => total::<LongTotal>(kind, call),
            Layout::Wide => total::<WideTotal>(kind, call),
            _ => total::<f64>(kind, call),
        },
        Some(Kind::Extreme { is_max }) => extreme(&call.data_type, is_max),
        Some(Kind::Variance(variance)) => variance.boxed(),
        Some(Kind::Pair(statistic)) => statistic.boxed(),
        Some(Kind::CollectList) => collect_list(input()),
        Some(Kind::CollectSet) => collect_set(input()),
        Some(Kind::Percentile(method)) => Percentile::new(method, call)?.boxed(),
        Some(Kind::Histogram) => Histogram { max_bins: count_at(&call.args, 1)? }.boxed(),
        Some(Kind::Ngrams { .. }) => Ngrams::new(&call.args)?.boxed(),
        None if Hypothetical::is_function(&call.function) => Hypothetical::new(call)?.boxed(),
        Some(Kind::PairAverage { .. }) | None => {
            return Err(Error::internal(format!("{} is not a bound aggregate", call.function)));
        }
    })
}

fn total<T: Total>(kind: Kind, call: &AggregateCall) -> Box<dyn FrameAccumulator> {
    match kind {
        Kind::Sum { starts_at_zero } => Sum::<T>::new(call.data_type.clone(), starts_at_zero).boxed(),
        _ => Average::<T>::new(&call.args[0].data_type, call.data_type.clone()).boxed(),
    }
}
