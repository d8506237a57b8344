//! Times to and from text, Unix time and other zones.

use arrow_array::ArrayRef;
use llap_core::DataType::{BigInt, Date, IntervalDayTime, Timestamp, TimestampLocalTz};
use llap_core::text::calendar::{self, Civil, NANOS_PER_SECOND};
use llap_core::text::zone::{self, Converter};
use llap_core::text::{self, TimeZone};
use llap_core::{DataType, Layout, Result, Value, java_time};
use llap_plan::Expr;

use crate::batch::Batch;
use crate::kernels::Run;
use crate::prepared::{Prepared, prepared};
use crate::registry::Function;

use crate::syntax::date_pattern::DatePattern;
use crate::syntax::sql_date_pattern::SqlDatePattern;
use crate::typing::Param::{Any, Bytes, Integer, Text, Time};
use crate::typing::{Call, coercion, node, string};
use crate::{Environment, cast};

const STRING: DataType = DataType::String;

const SECOND: i128 = NANOS_PER_SECOND as i128;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::rewritten("current_timestamp", "current_timestamp - when the statement began", |call| {
        let now = now(call.environment);
        call.is(now)
    }),
    Function::rewritten("current_date", "current_date - the day on which the statement began", |call| {
        let today = cast(now(call.environment), &Date, call.environment)?;
        call.is(today)
    }),
    Function::compiled(
        "date_format",
        "date_format(time, pattern) - the time as text, by a pattern of Java's DateTimeFormatter",
        |call| {
            let mut call = call.arity(2..=2)?;
            to_instant(&mut call)?;
            call.typed(&[Any, Text], STRING)
        },
        // Hive gives NULL for a pattern that it cannot read.
        |expr, _| {
            prepared(
                expr,
                1,
                |pattern| Ok(DatePattern::new(pattern).ok()),
                |batch, pattern| {
                    let converter = &mut Converter::new(batch.zone);
                    batch.try_write(&mut |row, out| {
                        Ok(pattern
                            .get(row)?
                            .as_ref()
                            .map(|pattern| pattern.write(out, row.wide(0), converter)))
                    })
                },
            )
        },
    ),
    Function::compiled(
        "from_unixtime",
        "from_unixtime(seconds[, pattern]) - Unix time as text, in the session's zone",
        |call| call.or(1, string("uuuu-MM-dd HH:mm:ss")).takes(&[Integer, Text])?.compiles_to(STRING),
        |expr, _| {
            prepared(expr, 1, DatePattern::new, |batch, pattern| {
                let converter = &mut Converter::new(batch.zone);
                batch.try_write(&mut |row, out| {
                    let (pattern, is_in_range) =
                        (pattern.get(row)?, i32::try_from(row.long(0) / calendar::SECONDS_PER_DAY).is_ok());
                    Ok(is_in_range.then(|| pattern.write(out, row.wide(0) * SECOND, converter)))
                })
            })
        },
    )
    .fallible_unless_constant(),
    Function::compiled(
        "unix_timestamp to_unix_timestamp",
        "unix_timestamp([time[, pattern]]) - the seconds since 1970 at a time, or at the start of the statement",
        unix_timestamp_type,
        |expr, _| {
            prepared(
                expr,
                1,
                |pattern| Ok(DatePattern::new(pattern).ok()),
                |batch, pattern| {
                    let converter = &mut Converter::new(batch.zone);
                    batch.try_map(|row| {
                        let instant = pattern
                            .get(row)?
                            .as_ref()
                            .and_then(|pattern| pattern.parse_with(row.bytes(0), converter));
                        Ok(instant.map(calendar::seconds))
                    })
                },
            )
        },
    ),
    Function::internal("epoch_seconds", |batch| {
        let mut converter = Converter::new(batch.zone);
        batch.map(|row| {
            let instant = match batch.arg_types[0] {
                TimestampLocalTz => row.wide(0),
                _ => converter.instant(text::parse_full_timestamp(row.bytes(0))?),
            };
            Some(calendar::seconds(instant) as i64)
        })
    }),
    Function::new(
        "to_epoch_milli",
        "to_epoch_milli(time) - the milliseconds since 1970",
        |call| {
            let param = if *call.type_of(0) == TimestampLocalTz { Any } else { Time };
            call.typed(&[param], BigInt)
        },
        |batch| batch.map(|row| Some(row.wide(0).div_euclid(1_000_000))),
    ),
    Function::compiled(
        "add_months",
        "add_months(time, n[, pattern]) - the time n months later, as text; a month's end stays one",
        |call| call.or(2, string("yyyy-MM-dd")).takes(&[Time, Integer, Text])?.compiles_to(STRING),
        |expr, _| {
            prepared(expr, 2, DatePattern::legacy, |batch, pattern| {
                let utc = &mut Converter::new(&TimeZone::UTC);
                batch.try_write(&mut |row, out| {
                    pattern.get(row)?.write(out, add_months(row.wide(0), row.long(1) as i32), utc);
                    Ok(Some(()))
                })
            })
        },
    )
    .fallible_unless_constant(),
    Function::compiled(
        "from_utc_timestamp",
        "from_utc_timestamp(time, zone) - what clocks in the zone read when those in UTC read the time",
        zone_shift_type,
        |expr, _| prepared(expr, 1, find_zone, |batch, zone| shift(batch, zone, Converter::clock)),
    ),
    Function::compiled(
        "to_utc_timestamp",
        "to_utc_timestamp(time, zone) - what clocks in UTC read when those in the zone read the time",
        zone_shift_type,
        |expr, _| prepared(expr, 1, find_zone, |batch, zone| shift(batch, zone, Converter::instant)),
    ),
    Function::compiled(
        "cast_format",
        "CAST(x AS type FORMAT pattern) - a time to or from text, by an SQL:2016 pattern",
        cast_format_type,
        cast_format,
    ),
    Function::new(
        "datetime_legacy_hybrid_calendar",
        "datetime_legacy_hybrid_calendar(time) - the same day as the Julian calendar names it, if it is before 1582-10-15",
        |call| {
            let param = if *call.type_of(0) == Date { Any } else { Time };
            call.takes(&[param])?.returns_type_of(0)
        },
        |batch| match batch.data_type {
            Date => batch.map(|row| Some(java_time::proleptic_day(row.long(0)))),
            _ => batch.map(|row| Some(java_time::proleptic_nanos(row.wide(0)))),
        },
    ),
    Function::new(
        "tumbling_window",
        "tumbling_window(time, interval[, origin]) - the start of the window of that length which holds the time",
        |call| match call.type_of(1) {
            IntervalDayTime => {
                call.or(2, Expr::literal(Value::Wide(0), Timestamp)).typed(&[Time, Any, Time], Timestamp)
            }
            _ => Err(call.mismatch()),
        },
        |batch| {
            batch.map(|row| Some(row.wide(0) - (row.wide(0) - row.wide(2)).checked_rem_euclid(row.wide(1))?))
        },
    ),
];

/// Hive's clock counts milliseconds.
fn now(environment: &Environment) -> Expr {
    let instant = environment.now - environment.now.rem_euclid(1_000_000);
    Expr::literal(Value::Wide(zone::to_clock(instant, &environment.zone)), Timestamp)
}

fn to_instant(call: &mut Call) -> Result<()> {
    if *call.type_of(0) != TimestampLocalTz {
        call.accept(0, Time)?;
    }
    call.convert(0, &TimestampLocalTz)
}

fn unix_timestamp_type(call: Call) -> Result<Expr> {
    let mut call = call.arity(..=2)?;
    if call.args.is_empty() {
        return Ok(Expr::literal(Value::Long(call.environment.now.div_euclid(SECOND) as i64), BigInt));
    }
    if coercion::is_time(call.type_of(0)) {
        to_instant(&mut call)?;
        return Ok(node("epoch_seconds", vec![call.take(0)], BigInt));
    }
    if call.args.len() == 1 {
        return Ok(node("epoch_seconds", call.takes(&[Bytes])?.args, BigInt));
    }
    call.typed(&[Bytes, Text], BigInt)
}

fn add_months(clock: i128, months: i32) -> i128 {
    let (days, time_of_day) = calendar::split(clock);
    let date = Civil::from_days(days);
    let later =
        if date == date.month_end() { date.add_months(months).month_end() } else { date.add_months(months) };
    calendar::midnight(later.days()) + i128::from(time_of_day)
}

/// These two take numbers whatever the strict checks say.
fn zone_shift_type(call: Call) -> Result<Expr> {
    let mut call = call.arity(2..=2)?;
    if call.type_of(0).is_numeric() {
        let lenient = Environment { strict_timestamp_conversion: false, ..call.environment.clone() };
        call.args[0] = cast(call.take(0), &Timestamp, &lenient)?;
    }
    call.typed(&[Time, Text], Timestamp)
}

/// As `java.util.TimeZone`, which knows offsets only after `GMT` and takes an unknown name for UTC.
fn find_zone(name: &str) -> Result<TimeZone> {
    let is_other_offset = name.trim_start_matches("UTC").trim_start_matches("UT").starts_with(['+', '-']);
    Ok(zone::find(name).filter(|_| !is_other_offset).unwrap_or(TimeZone::UTC))
}

fn shift(
    batch: &Batch,
    zone: &mut Prepared<TimeZone>,
    convert: impl Fn(&mut Converter, i128) -> i128,
) -> Result<ArrayRef> {
    let mut converter = Converter::new(&TimeZone::UTC);
    let mut is_set = false;
    batch.try_map(|row| {
        if !is_set {
            converter.switch_to(zone.get(row)?);
            is_set = batch.args[1].is_constant;
        }
        Ok(Some(convert(&mut converter, row.wide(0))))
    })
}

/// Takes the value, a NULL of the type to cast to, and the pattern.
fn cast_format_type(call: Call) -> Result<Expr> {
    let mut call = call.arity(3..=3)?;
    let (environment, to) = (call.environment, call.args.remove(1).data_type);
    let pattern = SqlDatePattern::new(&call.constant_text(1)?)?;
    let converted = match to {
        _ if to.is_text() && coercion::is_time(call.type_of(0)) => call.typed(&[Time, Text], STRING)?,
        Date | Timestamp if !pattern.names_a_day() => {
            return Err(call.refuse("the pattern must have a year, a month and a day"));
        }
        Date | Timestamp if call.type_of(0).is_text() || *call.type_of(0) == DataType::Void => {
            call.typed(&[Text; 2], Timestamp)?
        }
        _ => {
            return Err(
                call.refuse(format!("FORMAT does not apply to a cast from {} to {to}", call.type_of(0)))
            );
        }
    };
    cast(converted, &to, environment)
}

fn cast_format(expr: &Expr, environment: &Environment) -> Result<Run> {
    let pattern = expr.args[1].as_literal().and_then(Value::as_bytes).unwrap_or_default();
    let pattern = SqlDatePattern::new(&String::from_utf8_lossy(pattern))?;
    let this_year = environment.year();
    Ok(Box::new(move |batch| match batch.data_type.layout() {
        Layout::Bytes => batch.write(|row, out| pattern.write(out, row.wide(0))),
        _ => batch.map(|row| pattern.parse(&row.text(0), this_year)),
    }))
}
