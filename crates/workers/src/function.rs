//! A user's function as it is defined, and the typing of a call, for which its worker is asked.

use std::sync::Arc;

use llap_core::{Code, DataType, Error, Field, Result};
use llap_plan::{Argument, Entry, Expr, Program, Routine, RoutineKind};
use serde::{Deserialize, Serialize};

use crate::instance::Instance;
use crate::pool::Lease;
use crate::wire::{Verb, malformed};
use crate::worker::Language;

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub program: Program,
    /// A Java class has none: it is asked about each call.
    pub signature: Option<Signature>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub kind: RoutineKind,
    pub parameters: Vec<Field>,
    /// A struct of the columns, for a table function.
    pub result: DataType,
    pub is_deterministic: bool,
}

pub struct Description {
    pub kind: RoutineKind,
    /// From the class's annotation, with `_FUNC_` for the name. Either may be empty.
    pub usage: String,
    pub extended_usage: String,
}

impl Function {
    pub fn describe(&self) -> Result<Description> {
        let class = match (&self.signature, &self.program.entry) {
            (Some(signature), _) => {
                return Ok(Description {
                    kind: signature.kind,
                    usage: String::new(),
                    extended_usage: String::new(),
                });
            }
            (None, Entry::Java { class }) => class,
            (None, _) => return Err(Error::internal(format!("{} has no signature", self.name))),
        };
        let mut request = Language::Java.request(Verb::Inspect);
        request.text(class);
        let name = format!("Loading the class {class} of the function {}", self.name);
        Lease::take(Language::Java, &self.program.sandbox, None)?.ask(&name, request, |reply| {
            let kind = KINDS.get(reply.number()? as usize).ok_or_else(|| malformed("an unknown kind"))?;
            Ok(Description { kind: *kind, usage: reply.text()?, extended_usage: reply.text()? })
        })
    }

    /// Fails unless its code loads.
    pub fn check(&self) -> Result<()> {
        let kind = self.describe()?.kind;
        let Some(signature) = &self.signature else { return Ok(()) };
        let args =
            signature.parameters.iter().map(|it| Expr::literal(llap_core::Value::Null, it.data_type.clone()));
        self.bind(kind, args.collect()).map(drop)
    }

    /// `args` have the types of the signature, if there is one. Gives back those that the plan must compute.
    pub fn bind(&self, kind: RoutineKind, mut args: Vec<Expr>) -> Result<(Arc<Routine>, Vec<Expr>)> {
        let signature = self.signature.as_ref();
        // A Java function may insist on constants, and choose its type by them.
        let constant = |arg: &Expr| arg.as_literal().filter(|_| signature.is_none()).cloned();
        let argument = |arg: &Expr| Argument { data_type: arg.data_type.clone(), constant: constant(arg) };
        let mut routine = Routine {
            name: self.name.clone(),
            kind,
            program: self.program.clone(),
            arguments: args.iter().map(argument).collect(),
            result: signature.map_or(DataType::Void, |signature| signature.result.clone()),
            is_deterministic: false,
            is_stateful: false,
            has_partials: false,
        };
        args.retain(|arg| constant(arg).is_none());
        let opened =
            Instance::new(Arc::new(routine.clone())).probe().map_err(|error| match error.code() {
                Code::Execution if signature.is_none() => Error::new(Code::WrongArguments, error.message()),
                _ => error,
            })?;
        routine.result = opened.result.unwrap_or(routine.result);
        routine.is_deterministic = signature.map_or(opened.is_deterministic, |it| it.is_deterministic);
        (routine.is_stateful, routine.has_partials) = (opened.is_stateful, opened.has_partials);
        if kind == RoutineKind::Table && routine.columns().is_empty() {
            return Err(Error::semantic(format!("The table function {} has no columns", self.name)));
        }
        Ok((Arc::new(routine), args))
    }
}

/// In the order of their numbers in messages.
pub(crate) const KINDS: [RoutineKind; 3] = [RoutineKind::Scalar, RoutineKind::Aggregate, RoutineKind::Table];
