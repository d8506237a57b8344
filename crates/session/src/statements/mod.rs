//! One module for each family of statements.
//!
//! Queries and listings do their checks when they are prepared. A change to a definition does them when
//! it runs, under the same lock as its commit.

mod alter_table;
mod analyze;
mod cache;
mod columns;
mod compact;
mod concatenate;
mod constraints;
mod conversion;
mod create_table;
mod database;
pub(crate) mod definition;
pub(crate) mod delta;
mod dependencies;
mod describe;
mod drop;
mod explain;
mod insert;
mod load;
mod load_rows;
mod macros;
mod materialized;
mod modify;
mod msck;
mod partition_columns;
mod partition_spec;
mod partitions;
mod set;
mod show;
mod show_create;
mod show_partitions;
mod show_transactions;
mod statistics;
mod table_status;
mod transactional;
mod update_statistics;
mod view;
mod view_text;
mod workload;
pub(crate) mod write;

use llap_core::Result;
use llap_parser::ast::Statement as Ast;

pub use self::definition::default_storage;
pub use self::partition_spec::{from_text as partition_value, to_text as partition_text};
pub use self::show_create::qualified;
pub use self::view_text::quoted;
pub use self::workload::table as typed_listing;
use crate::context::Context;
use crate::{Statement, query};

pub fn prepare(context: Context, statement: Ast) -> Result<Statement> {
    if delta::is_target(&context, &statement) {
        return delta::prepare_general(context, statement);
    }
    Ok(match statement {
        Ast::Query(body) => query::select(context, &body)?,
        Ast::Insert(inserts) => write::prepare(context, move |binder| insert::bind(binder, &inserts))?,
        Ast::Modify(statement) => modify::prepare(context, *statement)?,
        Ast::Load(load) => load::prepare(context, load),
        Ast::Explain { kind, is_json, statement } => explain::explain(context, &statement, kind, is_json)?,
        Ast::Analyze(analyze) => analyze::analyze(context, &analyze)?,
        Ast::CacheTable(statement) => cache::cache_table(context, *statement)?,
        Ast::ShowCache => cache::show(&context),

        Ast::Set(set) => set::set(context, set),
        Ast::Reset(keys) => set::reset(context, keys),
        Ast::Workload(statement) => workload::prepare(context, statement)?,
        Ast::Access(statement) => crate::access::prepare(context, statement)?,
        Ast::Use(name) => set::use_database(context, name)?,
        Ast::Code(statement) => crate::code::prepare(context, statement)?,
        Ast::CreateMacro { name, parameters, body } => macros::create(context, name, parameters, body)?,
        Ast::DropMacro { name, if_exists } => macros::drop(context, name, if_exists),

        Ast::Show(show) => context.engine().read(|| show::show(&context, show.clone()))?,
        Ast::Describe(subject) => context.engine().read(|| describe::describe(&context, subject.clone()))?,

        Ast::ShowActivity(activity) => show_transactions::show(&context, activity)?,
        Ast::AbortTransactions(ids) => {
            Statement::command(move |_| context.engine().catalog().transactions().abort(&ids))
        }
        Ast::Delta(statement) => delta::prepare(context, *statement)?,
        Ast::Compact(request) => compact::prepare(context, request)?,

        Ast::CreateDatabase(create) => {
            context.into_edit(|context, edit| database::create(context, create, edit))
        }
        Ast::AlterDatabase(name, action) => {
            context.into_edit(move |context, edit| database::alter(context, &name, action, edit))
        }
        Ast::DropDatabase { name, if_exists, cascade } => database::drop(context, name, if_exists, cascade),

        Ast::CreateTable(create) if create.query.is_some() => {
            write::prepare(context, move |binder| create_table::bind(binder, &create))?
        }
        Ast::CreateTable(create) => {
            context.into_edit(move |context, edit| create_table::create(context, &create, edit))
        }
        Ast::CreateView(create) => context.into_edit(|context, edit| view::create(context, *create, edit)),
        Ast::Materialized(statement) => materialized::prepare(context, statement)?,
        Ast::AlterTable(alter) => alter_table::prepare(context, *alter)?,
        Ast::DropTable { name, if_exists, purge } => context.into_edit(move |context, edit| {
            if purge {
                edit.files.purge_all();
            }
            drop::drop(context, &name, if_exists, false, edit)
        }),
        Ast::DropView { name, if_exists } => {
            context.into_edit(move |context, edit| drop::drop(context, &name, if_exists, true, edit))
        }
        Ast::Truncate { table, partition, force } => drop::truncate(context, table, partition, force),
        Ast::Msck { table, repair, add, drop } => msck::check(context, table, repair && add, repair && drop),
    })
}
