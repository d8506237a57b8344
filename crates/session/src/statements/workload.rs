//! Resource plans, `SHOW PROCESSLIST` and `KILL QUERY`.

use llap_core::array::{Rows, from_values};
use llap_core::{DataType, Field, Result, Value};
use llap_parser::ast::Workload;
use llap_workload::Running;

use crate::context::Context;
use crate::workload::plans;
use crate::{Outcome, Statement};

const TEXT: DataType = DataType::String;

pub fn prepare(context: Context, statement: Workload) -> Result<Statement> {
    let plans = || plans(context.engine().catalog());
    Ok(match statement {
        Workload::Change(change) => {
            Statement::command(move |_| context.engine().workload.change(context.engine().catalog(), change))
        }
        Workload::ShowPlan(name) => Statement::lines("line", plans()?.get(&name)?.show(&name)),
        Workload::Validate(name) => Statement::lines("error", plans()?.get(&name)?.problems()),
        Workload::ShowPlans => {
            let plans = plans()?;
            let rows = plans.iter().map(|(name, plan)| {
                let parallelism = plan.parallelism.map_or(Value::Null, |count| Value::Long(count.into()));
                vec![Value::text(name), Value::text(plan.status()), parallelism]
            });
            table(
                &[("rp_name", TEXT), ("status", TEXT), ("query_parallelism", DataType::Int)],
                rows.collect(),
            )
        }
        Workload::Enable => {
            let is_enabled = plans()?.active().is_some();
            Statement::command(move |client| {
                if !is_enabled {
                    (client.log)("WARN  : Activate a resource plan to enable workload management");
                }
                Ok(())
            })
        }
        Workload::ShowProcessList => process_list(&visible_statements(&context)),
        // As in Hive, it is no error if the query has ended.
        Workload::Kill(names) => Statement::command(move |client| {
            for name in &names {
                if crate::Monitor::of(&context).kill(name) == 0 {
                    (client.log)(&format!("WARN  : No running query has the id or tag {name}"));
                }
            }
            Ok(())
        }),
    })
}

/// Only an admin sees those of other users.
fn visible_statements(context: &Context) -> Vec<Running> {
    let mut statements = context.engine().workload().statements();
    statements.retain(|it| context.limited_user().is_none() || it.request.user == context.session.user());
    statements
}

fn process_list(statements: &[Running]) -> Statement {
    let row = |running: &Running| {
        let (request, number) = (&running.request, |number: u128| Value::Long(number as i64));
        vec![
            Value::text(&request.id),
            Value::text(&request.user),
            running.pool.as_deref().map_or(Value::Null, Value::text),
            Value::text(crate::State::of(running.phase).name()),
            number(running.elapsed.as_millis()),
            number(running.cpu.as_millis()),
            number(running.bytes_read.into()),
            Value::text(&llap_access::redact(&request.text)),
        ]
    };
    let columns = [
        ("query_id", TEXT),
        ("user_name", TEXT),
        ("pool", TEXT),
        ("state", TEXT),
        ("elapsed_ms", DataType::BigInt),
        ("cpu_ms", DataType::BigInt),
        ("bytes_read", DataType::BigInt),
        ("query", TEXT),
    ];
    table(&columns, statements.iter().map(row).collect())
}

/// A listing whose columns are not all text.
pub fn table(columns: &[(&str, DataType)], rows: Vec<Vec<Value>>) -> Statement {
    let fields = columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone())).collect();
    let cells = |index: usize| rows.iter().map(|row| row[index].clone()).collect::<Vec<_>>();
    let arrays =
        columns.iter().enumerate().map(|(index, (_, data_type))| from_values(data_type, &cells(index)));
    let rows = Rows { columns: arrays.collect(), len: rows.len() };
    Statement::new(Some(fields), move |client| {
        if rows.len > 0 {
            (client.consume)(rows)?;
        }
        Ok(Outcome::default())
    })
}
