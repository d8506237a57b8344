//! The precision that Hive reports for a decimal result, and the length for a text.
//!
//! Hive types a query twice. At first the `0` in `coalesce(price, 0)` counts as an `INT` of ten
//! digits, which decides every scale and so every value. The second time it has one digit, and that
//! shows in the precision of sums and differences, though not of products, quotients or averages.
//! Likewise a constant `CHAR` or `VARCHAR` result of a `CASE` is a `STRING` the second time.
//! Plans keep the first types, and the result is cast to the second.

use std::collections::HashMap;

use llap_core::{DataType, Result, Value};
use llap_functions::Environment;
use llap_plan::{
    AggregateCall, ArithmeticOp, Column, ColumnId, CompareOp, Expr, Node, Op, Plan, Query, build, walk,
};

const INT_DIGITS: u8 = 10;

/// The columns whose second type is narrower than their first.
struct Narrowed<'a> {
    types: HashMap<ColumnId, DataType>,
    env: &'a Environment,
}

pub fn narrow_result(mut query: Query, env: &Environment) -> Result<Query> {
    // Hive's planner leaves nothing of such a query to type again.
    if is_limited_to_nothing(&query.root) {
        return Ok(query);
    }
    let mut narrowed = Narrowed { types: HashMap::new(), env };
    query.plans().for_each(|plan| narrowed.visit(plan));
    if !query.output.iter().any(|column| narrowed.types.contains_key(&column.id)) {
        return Ok(query);
    }
    let mut exprs = Vec::with_capacity(query.output.len());
    for column in &mut query.output {
        let mut expr = column.expr();
        if let Some(data_type) = narrowed.types.get(&column.id) {
            expr = llap_functions::cast(expr, data_type, env)?;
            query.column_names.push(query.column_names[column.id.0 as usize].clone());
            *column =
                Column { id: ColumnId(query.column_names.len() as u32 - 1), data_type: data_type.clone() };
        }
        exprs.push((column.id, expr));
    }
    Ok(Query { root: build::project(query.root, build::once_each(exprs)), ..query })
}

fn is_limited_to_nothing(plan: &Plan) -> bool {
    match plan.node {
        Node::Limit { count, .. } => count == 0,
        Node::Project(_) => is_limited_to_nothing(&plan.inputs[0]),
        _ => false,
    }
}

impl Narrowed<'_> {
    fn visit(&mut self, plan: &Plan) {
        plan.inputs.iter().for_each(|input| self.visit(input));
        match &plan.node {
            Node::Project(exprs) => exprs.iter().for_each(|(id, expr)| self.note(*id, self.expr(expr))),
            Node::Aggregate(aggregate) => {
                aggregate.keys.iter().for_each(|(id, expr)| self.note(*id, self.expr(expr)));
                aggregate.calls.iter().for_each(|(id, call)| self.note(*id, self.call(call)));
            }
            Node::Window(window) => {
                window.calls.iter().for_each(|(id, call)| self.note(*id, self.call(&call.call)))
            }
            _ if self.types.is_empty() => {}
            Node::Shared { columns, .. } => {
                columns.iter().for_each(|(own, source)| self.note(own.id, self.types.get(source).cloned()));
            }
            Node::Union { columns, sources } => {
                for (index, column) in columns.iter().enumerate() {
                    let widest = sources.iter().try_fold(DataType::Void, |widest, input| {
                        llap_functions::common_type(&widest, self.types.get(&input[index])?)
                    });
                    self.note(column.id, widest);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, id: ColumnId, data_type: Option<DataType>) {
        self.types.extend(data_type.map(|data_type| (id, data_type)));
    }

    fn call(&self, call: &AggregateCall) -> Option<DataType> {
        let args = self.args(&call.args).filter(|_| call.function != "avg")?;
        let again = llap_aggregates::window::bind(&call.function, args, call.distinct, self.env);
        narrower(again.ok()?.data_type, &call.data_type)
    }

    fn expr(&self, expr: &Expr) -> Option<DataType> {
        if !matches!(expr.data_type, DataType::Decimal(..) | DataType::Char(_) | DataType::Varchar(_)) {
            return None;
        }
        let name = match (&expr.op, &expr.data_type) {
            (Op::Column(id), _) => return self.types.get(id).cloned(),
            (Op::Case | Op::Coalesce, &DataType::Decimal(precision, scale)) => {
                let narrowed: Vec<_> = expr.args.iter().map(|arg| self.expr(arg)).collect();
                if precision - scale != INT_DIGITS && narrowed.iter().all(Option::is_none) {
                    return None;
                }
                let digits = conditional_digits(expr, &self.possible_results(expr)?, &narrowed, scale)?;
                return narrower(DataType::Decimal(digits + scale, scale), &expr.data_type);
            }
            // Hive makes one `CASE` of a `COALESCE` and a `CASE` inside it.
            (Op::Case | Op::Coalesce, _) if expr.op == Op::Case || expr.args[0].op == Op::Case => {
                let is_string = |result: &Expr| {
                    result.as_literal().is_some_and(|value| !value.is_null()) || self.expr(result).is_some()
                };
                let mut results = self.possible_results(expr)?.into_iter();
                return results.any(|index| is_string(&expr.args[index])).then_some(DataType::String);
            }
            (Op::Arithmetic(ArithmeticOp::Add | ArithmeticOp::Subtract), _) => "+",
            (Op::Call(name), _) => name,
            _ => return None,
        };
        narrower(
            llap_functions::call(name, self.args(&expr.args)?, self.env).ok()?.data_type,
            &expr.data_type,
        )
    }

    /// The arguments of a conditional that it may give. Hive drops the branches that constants rule out
    /// before it types it again, and with a single one left there is no conditional.
    fn possible_results(&self, expr: &Expr) -> Option<Vec<usize>> {
        let is_constant = |part: &Expr| !walk::reads(part, &|_| true);
        if expr.op == Op::Coalesce {
            return (!is_constant(&expr.args[0])).then(|| (0..expr.args.len()).collect());
        }
        let (mut results, mut last) = (Vec::new(), expr.args.len() - 1);
        for (index, condition) in expr.args[..last].iter().enumerate().step_by(2) {
            if !is_constant(condition) {
                results.extend((!is_never_true(condition)).then_some(index + 1));
            } else if llap_functions::fold(condition.clone(), self.env) == Expr::boolean(true) {
                last = index + 1;
                break;
            }
        }
        results.push(last);
        (results.len() > 1).then_some(results)
    }

    /// Stand-ins for `args`, if any of them narrows.
    fn args(&self, args: &[Expr]) -> Option<Vec<Expr>> {
        let types: Vec<_> = args.iter().map(|arg| self.expr(arg)).collect();
        let stand_in = |(arg, narrowed): (&Expr, &Option<DataType>)| match narrowed {
            Some(data_type) => Column { id: ColumnId(0), data_type: data_type.clone() }.expr(),
            None => arg.clone(),
        };
        types.iter().any(Option::is_some).then(|| args.iter().zip(&types).map(stand_in).collect())
    }
}

/// The whole digits that the `results` of a conditional need, if it has a constant one and no NULL.
fn conditional_digits(
    expr: &Expr,
    results: &[usize],
    narrowed: &[Option<DataType>],
    scale: u8,
) -> Option<u8> {
    if results.iter().all(|index| expr.args[*index].as_literal().is_none()) {
        return None;
    }
    let digits = |index: usize| {
        let result = &expr.args[index];
        if let Op::Literal(value) = &result.op {
            let digits = value.as_wide()?.unsigned_abs().checked_ilog10().map_or(0, |log| log as u8 + 1);
            return Some(digits.saturating_sub(scale).max(1));
        }
        let before_cast = (result.op == Op::Cast).then(|| &result.args[0].data_type);
        match narrowed[index].as_ref().or(before_cast)? {
            DataType::Decimal(precision, own_scale) => Some(precision - own_scale),
            _ => None,
        }
    };
    results.iter().try_fold(0, |most, index| Some(digits(*index)?.max(most)))
}

fn is_never_true(condition: &Expr) -> bool {
    match (&condition.op, &condition.args[..]) {
        (Op::Compare(CompareOp::NullSafeEq), _) => false,
        (Op::Compare(_), sides) => sides.iter().any(|side| side.as_literal().is_some_and(Value::is_null)),
        (Op::Not, [Expr { op: Op::InList(values), .. }]) => values.contains(&Value::Null),
        _ => false,
    }
}

fn narrower(second: DataType, first: &DataType) -> Option<DataType> {
    let is_narrower = match (&second, first) {
        (DataType::Decimal(p, s), DataType::Decimal(q, t)) => p < q && s == t,
        (second, first) => *second == DataType::String && first.is_text(),
    };
    is_narrower.then_some(second)
}
