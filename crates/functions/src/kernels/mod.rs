//! The kernels of the operators, which most rows of most queries pass through.

mod arithmetic;
pub(crate) mod cast;
mod choose;
mod compare;
mod in_list;
mod logic;
pub(crate) mod simd;
pub(crate) mod tuple_set;

use arrow_array::ArrayRef;
use llap_core::text::TimeZone;

use llap_core::{DataType, Error, Result, array};
use llap_plan::{Expr, Op, RoutineKind};

use crate::batch::Batch;

use crate::registry::{self, Body};
use crate::{Datum, Environment};

pub(crate) use arithmetic::{wrap, wrapped};

/// Computes the top node of an expression from the values of its arguments.
pub struct Kernel {
    run: Run,
    arg_types: Vec<DataType>,
    data_type: DataType,
    zone: TimeZone,
    is_volatile: bool,
}

pub(crate) type Run = Box<dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync>;

impl Kernel {
    /// Takes any node but a column or a literal. Literal arguments such as patterns are compiled here.
    pub fn new(expr: &Expr, environment: &Environment) -> Result<Self> {
        let mut is_volatile = false;
        let run: Run = match expr.op {
            Op::Cast => Box::new(|batch| {
                cast::cast(&batch.args[0].array, &batch.arg_types[0], batch.data_type, batch.zone)
            }),
            Op::Compare(op) => Box::new(move |batch| compare::compare(op, batch)),
            Op::Arithmetic(op) => Box::new(move |batch| arithmetic::arithmetic(op, batch)),
            Op::And => Box::new(|batch| Ok(logic::connect(false, batch))),
            Op::Or => Box::new(|batch| Ok(logic::connect(true, batch))),
            Op::Not => Box::new(|batch| Ok(logic::not(batch))),
            Op::IsNull => Box::new(|batch| Ok(logic::is_null(batch))),
            Op::InList(ref values) => in_list::compile(values, &expr.args[0].data_type),
            Op::Case => Box::new(choose::case),
            Op::Coalesce => Box::new(choose::coalesce),
            Op::Call(ref name) => {
                let no_kernel = || Error::internal(format!("Internal error: {name} has no kernel"));
                let function = registry::find(name).ok_or_else(no_kernel)?;
                is_volatile = function.is_volatile;
                match function.body {
                    Body::Plain(kernel) => Box::new(kernel),
                    Body::Compiled(compile) => compile(expr, environment)?,
                    Body::Rewritten => return Err(no_kernel()),
                }
            }
            Op::Routine(ref routine) if routine.kind == RoutineKind::Scalar => {
                is_volatile = !routine.is_deterministic;
                let calls = llap_workers::Calls::new(routine.clone());
                Box::new(move |batch| {
                    let args = batch.args.iter().map(|arg| arg.clone().into_array(batch.rows));
                    calls.scalar(&args.collect::<Result<Vec<_>>>()?, batch.rows)
                })
            }
            Op::Routine(ref routine) => {
                return Err(Error::internal(format!("Internal error: {} is not scalar", routine.name)));
            }
            Op::Column(_) | Op::Literal(_) => {
                return Err(Error::internal("Internal error: a leaf has no kernel"));
            }
        };
        let arg_types = expr.args.iter().map(|arg| arg.data_type.clone()).collect();
        Ok(Self {
            run,
            arg_types,
            data_type: expr.data_type.clone(),
            zone: environment.zone.clone(),
            is_volatile,
        })
    }

    /// The result is `rows` long, even when every argument is constant.
    pub fn evaluate(&self, args: &[Datum], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(array::nulls(&self.data_type, 0));
        }
        if self.is_volatile || args.iter().any(|arg| !arg.is_constant) {
            return self.run(args, rows);
        }
        let one_row: Vec<_> = args.iter().map(|arg| Datum::from(arg.array.clone())).collect();
        Datum { array: self.run(&one_row, 1)?, is_constant: true }.into_array(rows)
    }

    fn run(&self, args: &[Datum], rows: usize) -> Result<ArrayRef> {
        let Self { run, arg_types, data_type, zone, .. } = self;
        run(&Batch { args, rows, arg_types, data_type, zone, strict_args: args.len() })
    }
}
