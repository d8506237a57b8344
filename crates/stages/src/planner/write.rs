//! Ends a write's query with a stage whose tasks write its rows, and give one receipt each.
//!
//! Rows are written where they are. If a file's rows must be together, they are first hashed by what
//! chooses the file, and sorted only after that.

use llap_core::{DataType, Result};
use llap_plan::{Column, ColumnId, Expr, Node, Op, Plan};

use super::{Placed, Planner, Spread, is_hashable, whole};
use crate::stage::Input;

impl Planner<'_> {
    /// Gives the coordinator's plan, with its output if that is the receipts rather than the rows.
    /// `file_keys` are places in the query's output.
    pub(super) fn write(&mut self, file_keys: &[usize]) -> Result<(Plan, Option<Column>)> {
        let output = &self.query.output;
        let keys = file_keys.iter().map(|place| output[*place].expr()).collect();
        let placed = self.place_by_file(&self.query.root, keys)?;
        // What one task would merge is too little to be worth a file on each daemon.
        if placed.spread == Spread::Whole || self.reducers(&placed.plan) == 1 && self.daemons > 1 {
            return Ok((self.gather(placed), None));
        }
        let (tasks, stage) = (placed.spread.tasks(), self.add_stage(placed, output, None));
        (self.stages[stage].writes, self.stages[stage].types) = (true, vec![DataType::Binary]);
        let receipt = Column { id: self.new_column("receipt"), data_type: DataType::Binary };
        let plan = self.read(Input { stage, is_whole: true }, vec![(receipt.clone(), 0)], tasks.into());
        Ok((plan, Some(receipt)))
    }

    fn place_by_file(&mut self, plan: &Plan, mut keys: Vec<Expr>) -> Result<Placed> {
        if keys.is_empty() || !is_sorted(plan) {
            let placed = self.place(plan, true)?;
            if keys.is_empty() || placed.spread == Spread::Whole {
                return Ok(placed);
            }
            let places: Vec<_> = (0..keys.len()).filter(|place| is_hashable(&keys[*place])).collect();
            return Ok(self.bring_together(placed, &Vec::from_iter(&keys), &places));
        }
        if let Node::Project(exprs) = &plan.node {
            keys.iter_mut().for_each(|key| substitute(key, exprs));
        }
        if !keys.iter().all(is_hashable) {
            let placed = self.place(plan, true)?;
            return Ok(whole(self.gather(placed)));
        }
        let above = self.need_reads_of(plan);
        let placed = self.place_by_file(&plan.inputs[0], keys)?.under(plan);
        self.needed.truncate(above);
        Ok(placed)
    }
}

/// Whether a sort of all the rows is the last thing that happens to them.
fn is_sorted(plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort(sort) => sort.limit.is_none(),
        Node::Project(_) => is_sorted(&plan.inputs[0]),
        _ => false,
    }
}

/// Makes an expression over a projection into one over its input.
fn substitute(expr: &mut Expr, projection: &[(ColumnId, Expr)]) {
    match projection.iter().find(|(id, _)| expr.op == Op::Column(*id)) {
        Some((_, value)) => expr.clone_from(value),
        None => expr.args.iter_mut().for_each(|arg| substitute(arg, projection)),
    }
}
