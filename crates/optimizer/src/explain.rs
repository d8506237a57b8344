//! Plans as indented text.

use foldhash::HashMap;
use llap_core::text::{TimeZone, write_scalar};
use llap_core::{DataType, Layout, Value};
use llap_plan::{
    Aggregate, AggregateCall, ArithmeticOp, ColumnId, CompareOp, Expr, Join, JoinKind, Node, Op, Plan, Query,
    SortKey, Window, walk,
};

/// An `IN` list shows this many values.
const LISTED_VALUES: usize = 10;

/// One line a node, with its inputs below it: a join's streaming input first, then the one that is
/// built. Shared plans follow the root. What `annotate` gives for a node ends its line.
pub fn explain(query: &Query, annotate: &dyn Fn(&Plan) -> Option<String>) -> Vec<String> {
    let printer = Printer { names: unique_names(query), annotate };
    let mut lines = Vec::new();
    printer.plan(&query.root, 0, &mut lines);
    for (index, plan) in query.shared.iter().enumerate() {
        lines.push(format!("Shared plan {index}:"));
        printer.plan(plan, 1, &mut lines);
    }
    lines
}

/// Each node's own text, parents first, of the root and then of the shared plans.
pub fn describe_nodes(query: &Query) -> Vec<String> {
    let (printer, mut texts) = (Printer { names: unique_names(query), annotate: &|_| None }, Vec::new());
    for plan in [&query.root].into_iter().chain(&query.shared) {
        walk::nodes(plan, &mut |plan| texts.push(printer.node(&plan.node)));
    }
    texts
}

/// The second column that is called `x` shows as `x#2`.
fn unique_names(query: &Query) -> HashMap<ColumnId, String> {
    fn name(plan: &Plan, visit: &mut dyn FnMut(ColumnId)) {
        plan.inputs.iter().for_each(|input| name(input, visit));
        walk::listed_columns(&plan.node, visit);
    }
    let (mut names, mut counts) = (HashMap::default(), HashMap::<&str, usize>::default());
    for plan in [&query.root].into_iter().chain(&query.shared) {
        name(plan, &mut |id| {
            names.entry(id).or_insert_with(|| {
                let name = query.column_names.get(id.0 as usize).map_or("", |name| name);
                let count = counts.entry(name).or_default();
                *count += 1;
                if *count == 1 && !name.is_empty() { name.to_owned() } else { format!("{name}#{count}") }
            });
        });
    }
    names
}

struct Printer<'a> {
    names: HashMap<ColumnId, String>,
    annotate: &'a dyn Fn(&Plan) -> Option<String>,
}

impl Printer<'_> {
    fn plan(&self, plan: &Plan, depth: usize, lines: &mut Vec<String>) {
        let note = (self.annotate)(plan).map(|note| format!(", {note}")).unwrap_or_default();
        lines.push(format!(
            "{}{}  (rows={:.0}{note})",
            "  ".repeat(depth),
            self.node(&plan.node),
            plan.estimated_rows
        ));
        plan.inputs.iter().for_each(|input| self.plan(input, depth + 1, lines));
    }

    fn node(&self, node: &Node) -> String {
        let columns = || {
            let mut names = Vec::new();
            walk::listed_columns(node, &mut |id| names.push(self.name(id)));
            names.join(", ")
        };
        match node {
            Node::Scan(scan) => {
                format!(
                    "Scan: {} [{}]{}",
                    scan.table.name,
                    columns(),
                    clause(" where ", self.conditions(&scan.filters))
                )
            }
            Node::Values { rows, .. } => format!("Values: {} x [{}]", rows.len(), columns()),
            Node::Shared { index, .. } => format!("Shared: {index} [{}]", columns()),
            Node::Filter(conditions) => format!("Filter: {}", self.conditions(conditions)),
            Node::Project(exprs) => format!("Project: [{}]", self.definitions(exprs)),
            Node::Join(join) => self.join(join),
            Node::Aggregate(aggregate) => self.aggregate(aggregate),
            Node::Window(window) => self.window(window),
            Node::Generate(generate) => {
                let outer = if generate.outer { "outer " } else { "" };
                let args = self.expressions(&generate.args);
                let call = if generate.routine().is_some() {
                    args
                } else {
                    format!("{}({args})", generate.function)
                };
                format!("Generate: {outer}{call} as [{}]", columns())
            }
            Node::Sort(sort) => {
                let limit = sort.limit.map(|limit| format!(" limit {limit}")).unwrap_or_default();
                format!("Sort: {}{limit}", self.order(&sort.keys))
            }
            Node::Limit { offset: 0, count } => format!("Limit: {count}"),
            Node::Limit { offset, count } => format!("Limit: {count} offset {offset}"),
            Node::Union { .. } => format!("Union: [{}]", columns()),
        }
    }

    fn join(&self, join: &Join) -> String {
        let kind = match join.kind {
            JoinKind::Mark(id) => format!("Mark as {}", self.name(id)),
            kind => format!("{kind:?}"),
        };
        let keys = list(&join.keys, " and ", |key| {
            let op = if key.null_safe { "<=>" } else { "=" };
            format!("{} {op} {}", self.operand(&key.left), self.operand(&key.right))
        });
        format!(
            "Join: {kind}{}{}",
            clause(" on ", keys),
            clause(" where ", self.conditions(&join.conditions))
        )
    }

    fn aggregate(&self, aggregate: &Aggregate) -> String {
        let calls = list(&aggregate.calls, ", ", |(id, call)| self.call(*id, call));
        let sets =
            aggregate.grouping_sets.as_ref().map(|sets| format!(" sets {:?}", sets.sets)).unwrap_or_default();
        format!("Aggregate: [{calls}]{}{sets}", clause(" by ", self.definitions(&aggregate.keys)))
    }

    fn window(&self, window: &Window) -> String {
        format!(
            "Window: [{}]{}{}{}",
            list(&window.calls, ", ", |(id, call)| self.call(*id, &call.call)),
            clause(" partition by ", self.expressions(&window.partition_by)),
            clause(" order by ", self.order(&window.order_by)),
            window.rank_limit.map(|limit| format!(" rank limit {limit}")).unwrap_or_default(),
        )
    }

    fn call(&self, id: ColumnId, call: &AggregateCall) -> String {
        let distinct = if call.distinct { "distinct " } else { "" };
        let (name, args) = match &call.routine {
            Some(routine) => (&routine.name, self.arguments(routine, &call.args)),
            None => (&call.function, self.expressions(&call.args)),
        };
        format!("{name}({distinct}{args}) as {}", self.name(id))
    }

    fn order(&self, keys: &[SortKey]) -> String {
        list(keys, ", ", |key| {
            let direction = match (key.descending, key.nulls_first) {
                (false, false) => "",
                (false, true) => " nulls first",
                (true, true) => " desc",
                (true, false) => " desc nulls last",
            };
            format!("{}{direction}", self.expression(&key.expr))
        })
    }

    fn definitions(&self, exprs: &[(ColumnId, Expr)]) -> String {
        list(exprs, ", ", |(id, expr)| match expr.as_column() {
            Some(source) if source == *id => self.name(*id).to_owned(),
            _ => format!("{} as {}", self.expression(expr), self.name(*id)),
        })
    }

    fn conditions(&self, conditions: &[Expr]) -> String {
        self.connected(conditions, " and ")
    }

    fn connected(&self, terms: &[Expr], word: &str) -> String {
        list(terms, word, |term| match term.op {
            Op::And | Op::Or if terms.len() > 1 => self.operand(term),
            _ => self.expression(term),
        })
    }

    fn expressions(&self, exprs: &[Expr]) -> String {
        list(exprs, ", ", |expr| self.expression(expr))
    }

    /// `args` stand for the arguments that are not constant.
    fn arguments(&self, routine: &llap_plan::Routine, args: &[Expr]) -> String {
        let mut args = args.iter();
        let texts = routine.arguments.iter().filter_map(|argument| match &argument.constant {
            Some(value) => Some(literal(value, &argument.data_type)),
            None => args.next().map(|arg| self.expression(arg)),
        });
        texts.collect::<Vec<_>>().join(", ")
    }

    fn operand(&self, expr: &Expr) -> String {
        match expr.op {
            Op::Column(_)
            | Op::Literal(_)
            | Op::Cast
            | Op::Case
            | Op::Coalesce
            | Op::Call(_)
            | Op::Routine(_) => self.expression(expr),
            _ => format!("({})", self.expression(expr)),
        }
    }

    fn expression(&self, expr: &Expr) -> String {
        let args = &expr.args;
        let infix = |symbol: &str| list(args, symbol, |arg| self.operand(arg));
        match &expr.op {
            Op::Column(id) => self.name(*id).to_owned(),
            Op::Literal(value) => literal(value, &expr.data_type),
            Op::Cast => format!("cast({} as {})", self.expression(&args[0]), expr.data_type),
            Op::Compare(op) => infix(comparison_symbol(*op)),
            Op::Arithmetic(op) => infix(arithmetic_symbol(*op)),
            Op::And => self.connected(args, " and "),
            Op::Or => self.connected(args, " or "),
            Op::Not if args[0].op == Op::IsNull => format!("{} is not null", self.operand(&args[0].args[0])),
            Op::Not => format!("not {}", self.operand(&args[0])),
            Op::IsNull => format!("{} is null", self.operand(&args[0])),
            Op::InList(values) => {
                let (shown, hidden) = values.split_at(values.len().min(LISTED_VALUES));
                let more =
                    if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
                let shown = list(shown, ", ", |value| literal(value, &args[0].data_type));
                format!("{} in ({shown}{more})", self.operand(&args[0]))
            }
            Op::Case => {
                let branches = args.chunks(2).map(|branch| match branch {
                    [condition, result] => {
                        format!("when {} then {}", self.expression(condition), self.expression(result))
                    }
                    otherwise => format!("else {}", self.expressions(otherwise)),
                });
                format!("case {} end", branches.collect::<Vec<_>>().join(" "))
            }
            Op::Coalesce => format!("coalesce({})", self.expressions(args)),
            Op::Call(name) => format!("{name}({})", self.expressions(args)),
            Op::Routine(routine) => format!("{}({})", routine.name, self.arguments(routine, args)),
        }
    }

    fn name(&self, id: ColumnId) -> &str {
        self.names.get(&id).map_or("?", String::as_str)
    }
}

fn list<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

/// Nothing, if there is no `text`.
fn clause(introduction: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{introduction}{text}") }
}

fn literal(value: &Value, data_type: &DataType) -> String {
    match (value, data_type.layout()) {
        (Value::Null, _) => return "null".into(),
        (Value::Bytes(text), _) => return format!("'{}'", String::from_utf8_lossy(text).escape_debug()),
        (_, Layout::Nested) => return format!("<{data_type}>"),
        _ => {}
    }
    let mut text = Vec::new();
    write_scalar(&mut text, data_type, value, &TimeZone::UTC);
    let text = String::from_utf8_lossy(&text);
    if data_type.is_numeric() || *data_type == DataType::Boolean {
        text.into()
    } else {
        format!("{data_type} '{text}'")
    }
}

fn comparison_symbol(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Eq => " = ",
        CompareOp::NotEq => " <> ",
        CompareOp::Lt => " < ",
        CompareOp::LtEq => " <= ",
        CompareOp::Gt => " > ",
        CompareOp::GtEq => " >= ",
        CompareOp::NullSafeEq => " <=> ",
    }
}

fn arithmetic_symbol(op: ArithmeticOp) -> &'static str {
    match op {
        ArithmeticOp::Add => " + ",
        ArithmeticOp::Subtract => " - ",
        ArithmeticOp::Multiply => " * ",
        ArithmeticOp::Divide => " / ",
        ArithmeticOp::IntegerDivide => " div ",
        ArithmeticOp::Remainder => " % ",
    }
}
