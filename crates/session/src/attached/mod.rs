//! Statements that come with more than their text: parameters, rows to write, or an outlet that can
//! take a result in parts. They pass the same checks as any other.

mod parts;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use llap_core::{Code, DataType, Field, Result, Table, Value};
use llap_parser::ast::Statement as Ast;
use llap_parser::{Parameter, parameter_types, parse_with};
use llap_workload::Request;

pub use self::parts::{Outlet, Parts, offer};
use self::upload::Uploaded;
pub use self::upload::{IfExists, Upload};
use crate::context::Context;
use crate::query::Binder;
use crate::statement::catch_panic;
use crate::{Effect, Session, Statement, access};

#[derive(Default)]
pub struct Attached {
    parameters: Vec<Vec<Parameter>>,
    outlet: Option<Arc<dyn Outlet>>,
    /// Other statements run queries too, whose rows are not for the client.
    is_query: AtomicBool,
    uploaded: Option<Arc<Uploaded>>,
    /// The table that a `CREATE TABLE` drops as it commits.
    replaced: Option<Arc<Table>>,
}

/// What a statement takes and gives.
pub struct Signature {
    /// As far as the statement names them.
    pub parameters: Vec<Option<DataType>>,
    /// `None` if it gives no result set. They may depend on the types of the parameters.
    pub columns: Option<Vec<Field>>,
}

impl Session {
    /// As [`Session::prepare`]. `parameters` are sets of values for the statement's `?`, of which it takes
    /// one unless [`Session::takes_many`].
    pub fn prepare_with(
        &self,
        sql: &str,
        parameters: Vec<Vec<Parameter>>,
        outlet: Option<Arc<dyn Outlet>>,
    ) -> Result<Statement> {
        self.prepare_attached(
            sql,
            &[],
            Some(Arc::new(Attached { parameters, outlet, ..Attached::default() })),
        )
    }

    pub fn takes_many(&self, sql: &str, set: &[Parameter]) -> Result<bool> {
        let sql = self.context().settings.substitute(sql)?;
        Ok(llap_parser::takes_many(&mut parse_with(&sql, &[set.to_vec()])?))
    }

    /// It takes no snapshot and no lock, and only a failure is audited.
    pub fn signature(&self, sql: &str) -> Result<Signature> {
        let context = self.context();
        let signature = catch_panic(|| signature(&context, sql));
        if let (Err(error), Some(grantee)) = (&signature, &context.grantee) {
            access::audited(grantee.clone(), sql, Err(error.clone()))?;
        }
        signature
    }

    /// Each setting that acts or has been set, as `SET -v` lists them.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let settings = self.update(|state| state.settings.clone());
        settings.list(true).into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// What `SET key` shows.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.update(|state| state.settings.lookup(key))
    }

    /// What `RESET key` does.
    pub fn reset(&self, key: &str) {
        self.update(|state| Arc::make_mut(&mut state.settings).reset(key, &self.engine().settings));
    }
}

impl Statement {
    /// What admits it to its pool.
    pub fn request(&self) -> Option<&Request> {
        self.admission.as_ref().map(|(_, request)| request)
    }
}

fn signature(context: &Context, sql: &str) -> Result<Signature> {
    let substituted = context.settings.substitute(sql)?;
    let parameters = parameter_types(&substituted)?;
    let stand_in = |named: &Option<DataType>| match named {
        // LIMIT takes no NULL.
        Some(DataType::BigInt) => (Value::Long(1), DataType::BigInt),
        _ => (Value::Null, DataType::Void),
    };
    let set: Vec<_> = parameters.iter().map(stand_in).collect();
    let statement = parse_with(&substituted, std::slice::from_ref(&set))?;
    let columns = || match &statement {
        Ast::Query(query) => {
            let bound = Binder::new(context).bind_unguarded(query)?;
            let columns = bound.names.into_iter().zip(bound.query.output);
            Ok(Some(columns.map(|(name, column)| Field::new(name, column.data_type)).collect()))
        }
        _ if matches!(Effect::of(&statement), Effect::Change(_)) => Ok(None),
        _ => {
            let attached = Attached { parameters: vec![set.clone()], ..Attached::default() };
            let mut context = context.clone();
            context.attached = Some(Arc::new(attached));
            context.session.clone().compile(context, sql).map(|it| it.columns().map(<[_]>::to_vec))
        }
    };
    let columns = match columns() {
        // Real values may mend it. Clients tell a query from an update by whether it has any column.
        Err(error)
            if !set.is_empty() && !matches!(error.code(), Code::PermissionDenied | Code::TableNotFound) =>
        {
            Some(vec![Field::new("_c0", DataType::Void)])
        }
        columns => columns?,
    };
    Ok(Signature { parameters, columns })
}

impl Context {
    /// Parses the statement's own text, with its parameters.
    pub fn parse(&self, sql: &str) -> Result<Ast> {
        let Some(attached) = &self.attached else { return llap_parser::parse(sql) };
        let statement = parse_with(sql, &attached.parameters)?;
        attached.is_query.store(matches!(statement, Ast::Query(_)), Ordering::Relaxed);
        Ok(statement)
    }

    pub fn uploaded(&self) -> Option<&Arc<Uploaded>> {
        self.attached.as_ref()?.uploaded.as_ref()
    }

    /// Whether it stands for the rows that the client sends, which are in no catalog and no file.
    pub fn is_uploaded(&self, table: &Table) -> bool {
        self.uploaded().is_some_and(|uploaded| uploaded.table.id == table.id)
    }

    pub fn replaces(&self, table: &Table) -> bool {
        self.replaced().is_some_and(|replaced| replaced.id == table.id)
    }

    pub fn replaced(&self) -> Option<&Arc<Table>> {
        self.attached.as_ref()?.replaced.as_ref()
    }
}
