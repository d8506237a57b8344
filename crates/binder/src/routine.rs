//! Users' functions and `TRANSFORM`.
//!
//! A temporary function hides a built-in one, which hides a permanent one. Views, row filters and masks
//! see no temporary functions.

use std::collections::BTreeMap;
use std::sync::Arc;

use llap_core::{Code, DataType, Error, Field, Result, TableName};
use llap_parser::ast;
use llap_plan::{
    AggregateCall, Argument, Entry, Expr, LineFormat, Op, Program, ROUTINE, Routine, RoutineKind, Script,
};
use llap_workers::{Function, Transform};

use crate::binder::Binder;

/// A user's function, with its kind.
pub type Found = (Arc<Function>, RoutineKind);

impl Binder<'_> {
    pub fn user_function(self, name: &str) -> Result<Option<Found>> {
        let reader = || self.definitions.guards.reader();
        let temporary = if self.view_name.is_none() { self.tables.temporary_function(name)? } else { None };
        let function = match temporary.filter(|_| !reader().is_policy) {
            Some(function) => self.tables.check_code(Some(name), &reader()).map(|()| function)?,
            None if is_built_in(name) => return Ok(None),
            None => {
                let (database, name) = name.split_once('.').unwrap_or((self.database, name));
                let name = TableName { database: database.to_owned(), name: name.to_owned() };
                let Some(function) = self.tables.permanent_function(&name, &reader())? else {
                    return Ok(None);
                };
                function
            }
        };
        let kind = function.describe()?.kind;
        Ok(Some((function, kind)))
    }

    pub fn is_table_function(self, name: &str) -> Result<bool> {
        Ok(match self.user_function(name)? {
            Some((_, kind)) => kind == RoutineKind::Table,
            None => llap_aggregates::generate::is_table_function(name),
        })
    }

    /// Of a scalar or a table function.
    pub fn routine_call(self, found: &Found, args: Vec<Expr>) -> Result<Expr> {
        let (routine, args) = self.routine(found, args)?;
        let data_type = routine.result.clone();
        Ok(Expr::new(Op::Routine(routine), args, data_type))
    }

    pub fn routine_aggregate(
        self,
        found: &Found,
        call: &ast::Function,
        args: Vec<Expr>,
    ) -> Result<AggregateCall> {
        let name = &call.name;
        if found.1 != RoutineKind::Aggregate || !call.within_group.is_empty() {
            return Err(Error::semantic(format!("The function {name} cannot be called in this way")));
        }
        let (routine, args) = self.routine(found, args)?;
        if call.distinct && args.is_empty() {
            return Err(Error::unsupported(format!("{name}(DISTINCT ...) of constants alone")));
        }
        let data_type = routine.result.clone();
        Ok(AggregateCall {
            function: ROUTINE.into(),
            args,
            distinct: call.distinct,
            data_type,
            routine: Some(routine),
        })
    }

    /// The function, the arguments and the columns of a `Generate`.
    pub fn generator(self, name: &str, args: Vec<Expr>) -> Result<(String, Vec<Expr>, Vec<Field>)> {
        match self.user_function(name)? {
            Some(found) if found.1 == RoutineKind::Table => Ok(generating(self.routine_call(&found, args)?)),
            Some(_) => Err(Error::semantic(format!("{name} is not a table function"))),
            None => llap_aggregates::generate::bind(name, args, self.env),
        }
    }

    /// The same for a script.
    pub fn script(
        self,
        transform: &ast::Transform,
        args: Vec<Expr>,
    ) -> Result<(String, Vec<Expr>, Vec<Field>)> {
        self.tables.check_code(None, &self.definitions.guards.reader())?;
        let mut columns = transform.columns.clone();
        let mut output = line_format(transform.output_format.as_ref(), LineFormat::DELIMITED);
        if columns.is_empty() {
            columns = ["key", "value"].map(|name| Field::new(name, DataType::String)).into();
            output.properties.insert("serialization.last.column.takes.rest".into(), "true".into());
        }
        let mut names = std::collections::HashSet::new();
        if let Some(twice) = columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(Error::new(
                Code::Numbered(10074),
                format!("Column alias already exists: {}", twice.name),
            ));
        }
        let script = Script {
            command: transform.command.clone(),
            input: line_format(transform.input_format.as_ref(), LineFormat::DELIMITED_JSON),
            output,
            // Its input has been bound by now. A `DISTRIBUTE BY` elsewhere only costs parallelism.
            is_reducer: self.definitions.has_distribution.get(),
            may_stop_reading: self.options.scripts_may_stop_reading,
        };
        let routine = Routine {
            name: format!("transform '{}'", transform.command),
            kind: RoutineKind::Table,
            program: Program { entry: Entry::Script(script.clone()), sandbox: self.tables.script_sandbox()? },
            arguments: args
                .iter()
                .map(|arg| Argument { data_type: arg.data_type.clone(), constant: None })
                .collect(),
            result: DataType::Struct(columns.into()),
            is_deterministic: false,
            is_stateful: true,
            has_partials: false,
        };
        Transform::check(&routine, &script, &self.env.zone)?;
        let data_type = routine.result.clone();
        Ok(generating(Expr::new(Op::Routine(Arc::new(routine)), args, data_type)))
    }

    fn routine(self, (function, kind): &Found, args: Vec<Expr>) -> Result<(Arc<Routine>, Vec<Expr>)> {
        let Some(signature) = &function.signature else {
            return function
                .bind(*kind, args.into_iter().map(|arg| llap_functions::fold(arg, self.env)).collect());
        };
        let (name, expected) = (&function.name, signature.parameters.len());
        if args.len() != expected {
            let message =
                format!("The function {name} takes {expected} arguments, and was given {}", args.len());
            return Err(Error::new(Code::WrongArguments, message));
        }
        let cast = |(arg, parameter): (Expr, &Field)| self.cast(arg, &parameter.data_type);
        function.bind(*kind, args.into_iter().zip(&signature.parameters).map(cast).collect::<Result<_>>()?)
    }
}

/// Marks the column of a call if another run might give other values. Only expressions can say so.
pub fn result_of(call: &AggregateCall) -> fn(Expr) -> Expr {
    let is_random = call.routine.as_ref().is_some_and(|routine| !routine.is_deterministic);
    if is_random { llap_functions::volatile } else { std::convert::identity }
}

pub fn is_built_in(name: &str) -> bool {
    llap_functions::exists(name)
        || llap_aggregates::describe(name).is_some()
        || name == "grouping"
        || crate::expr::CONVERSIONS.contains(&name)
}

fn generating(call: Expr) -> (String, Vec<Expr>, Vec<Field>) {
    let columns = if let DataType::Struct(fields) = &call.data_type { fields.to_vec() } else { Vec::new() };
    (ROUTINE.to_owned(), vec![call], columns)
}

/// Without a `ROW FORMAT` fields are between tabs, and with one between what it says, or else `\001`.
fn line_format(written: Option<&ast::RowFormat>, default_serde: &str) -> LineFormat {
    let Some(written) = written else {
        let properties = BTreeMap::from([("field.delim".to_owned(), "\t".to_owned())]);
        return LineFormat { serde: default_serde.to_owned(), properties };
    };
    let serde = written.serde.as_deref().unwrap_or(LineFormat::DELIMITED).to_owned();
    LineFormat { serde, properties: written.properties.iter().cloned().collect() }
}
