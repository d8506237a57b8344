//! The session, chance, and assertions.

use std::sync::{Mutex, PoisonError};

use llap_core::DataType::{Array, BigInt, Double, Void};
use llap_core::array::{self, AsLayout};
use llap_core::{Code, DataType, Error, Result, Value};
use llap_plan::{Expr, Op};

use crate::Environment;
use crate::kernels::Run;
use crate::registry::Function;
use crate::typing::Param::{Any, Bool, Bytes, Integer, Text};
use crate::typing::{Call, int, null, string};

const STRING: DataType = DataType::String;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::internal("volatile", |batch| batch.args[0].clone().into_array(batch.rows)).volatile(),
    Function::rewritten("current_user logged_in_user", "current_user() - the session's user", |call| {
        let user = string(&call.environment.user);
        call.is(user)
    }),
    Function::rewritten(
        "current_groups",
        "current_groups() - the user's groups, of which none are known",
        |call| call.is(Expr::literal(Value::Nested(Vec::new()), Array(STRING.into()))),
    ),
    Function::rewritten(
        "current_database current_schema",
        "current_database() - the database in use",
        |call| {
            let database = string(&call.environment.database);
            call.is(database)
        },
    ),
    Function::rewritten("current_catalog", "current_catalog() - the catalog, which is always hive", |call| {
        call.is(string("hive"))
    }),
    Function::rewritten(
        "current_authorizer",
        "current_authorizer() - the authorizer's class, which is NULL",
        |call| call.is(null(STRING)),
    ),
    Function::rewritten(
        "version buildversion",
        "version() - the Hive version whose answers we give, and our own",
        |call| call.is(string(concat!("4.0.1 rllap-", env!("CARGO_PKG_VERSION")))),
    ),
    Function::rewritten("typeof", "typeof(x) - the name of x's type", |call| {
        Ok(string(&call.takes(&[Any])?.type_of(0).to_string()))
    }),
    Function::compiled("rand", "rand([seed]) - a random number from 0 up to 1", rand_type, |_, _| Ok(rand()))
        .volatile(),
    Function::new(
        "uuid",
        "uuid() - a random UUID",
        |call| call.typed(&[], STRING),
        |batch| batch.write(|_, out| out.extend(uuid::Uuid::new_v4().to_string().bytes())),
    )
    .volatile(),
    Function::compiled(
        "surrogate_key",
        "surrogate_key([write_id_bits, task_bits]) - a number that no other row of the transactional table being written has",
        surrogate_key_type,
        |_, environment| Ok(surrogate_key(environment)),
    )
    .volatile()
    .fallible(),
    Function::rewritten(
        "in_file",
        "in_file(text, location) - whether the text is a line of a file, which has at most 64 MiB",
        in_file,
    ),
    Function::new(
        "assert_true",
        "assert_true(condition) - NULL, or an error unless the condition is true",
        |call| call.typed(&[Bool], Void),
        |batch| {
            if batch.args[0].rows_that_are(true, batch.rows).count_set_bits() < batch.rows {
                return Err(Error::new(Code::Execution, "ASSERT_TRUE(): assertion failed"));
            }
            Ok(array::nulls(&Void, batch.rows))
        },
    )
    .fallible(),
];

/// The kernel takes how many bits the write id has. Tasks need none, since they share one count.
fn surrogate_key_type(call: Call) -> Result<Expr> {
    let call = if call.args.is_empty() { call.or(0, int(24)).or(1, int(16)) } else { call };
    let mut call = call.takes(&[Integer; 2])?;
    match (call.constant(0)?.as_long(), call.constant(1)?.as_long()) {
        (Some(write_bits @ 1..=62), Some(task_bits @ 1..=62)) if write_bits + task_bits <= 63 => {
            call.args.truncate(1);
            call.returns(BigInt)
        }
        _ => Err(call.refuse("each number of bits must be from 1 to 62, and their sum at most 63")),
    }
}

/// As in Hive, the write id has the high bits, so the keys of both can share a table.
fn surrogate_key(environment: &Environment) -> Run {
    let keys = environment.surrogate_keys.clone();
    Box::new(move |batch| {
        let fail = |reason| Error::new(Code::Execution, format!("surrogate_key {reason}"));
        let (write_bits, rows) = (batch.first().longs().value(0), batch.rows as u64);
        let (write_id, first) =
            keys.take(rows).ok_or_else(|| fail("needs a write to a transactional table"))?;
        if write_id >> write_bits != 0 || first + rows > 1 << (64 - write_bits) {
            return Err(fail("has too few bits for this write's id or its rows"));
        }
        let keys = (first..first + rows).map(|number| (write_id << (64 - write_bits) | number) as i64);
        Ok(array::longs(keys.collect(), None))
    })
}

/// Becomes an `IN` list of the lines, so that only typing reads the file.
fn in_file(call: Call) -> Result<Expr> {
    let mut call = call.takes(&[Bytes, Text])?;
    let files = call.environment.files.as_ref().ok_or_else(|| call.refuse("no file can be read here"))?;
    let bytes = files.read(&call.constant_text(1)?)?;
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    let mut lines: Vec<_> = text.split_terminator(['\n', '\r']).map(Value::text).collect();
    lines.sort_unstable();
    lines.dedup();
    call.convert(0, &STRING)?;
    if lines.is_empty() {
        let length = crate::call("length", vec![call.take(0)], call.environment)?;
        return crate::call("<", vec![length, int(0)], call.environment);
    }
    Ok(Expr::predicate(Op::InList(lines.into()), vec![call.take(0)]))
}

fn rand_type(call: Call) -> Result<Expr> {
    if call.args.is_empty() { call.returns(Double) } else { call.typed(&[Integer], Double) }
}

/// With a seed, the sequence of `java.util.Random`, seeded by the first row.
fn rand() -> Run {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    let state = Mutex::new(None);
    Box::new(move |batch| {
        if batch.args.is_empty() {
            return batch.map(|_| Some(fastrand::f64()));
        }
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        batch.nullable_from(0).map(|row| {
            let state = state.get_or_insert_with(|| row.value(0).as_long().unwrap_or(0) as u64 ^ MULTIPLIER);
            let mut next = |bits: u32| {
                *state = state.wrapping_mul(MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
                *state >> (48 - bits)
            };
            Some(((next(26) << 27) + next(27)) as f64 / (1_u64 << 53) as f64)
        })
    })
}
