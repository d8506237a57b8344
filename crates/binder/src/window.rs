//! Window functions. Calls with one partitioning and order share a node.

use llap_core::{Error, Result, Value};
use llap_parser::ast;
use llap_plan::{Column, Expr, Frame, FrameBound, FrameUnits, SortKey, Window, WindowCall};

use crate::block::{Block, Stage};
use crate::row_number::WHOLE_PARTITION;

/// A window, with the parts that it takes from named ones filled in.
struct Parts<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::OrderItem],
    frame: Option<ast::Frame>,
}

impl Block<'_> {
    pub fn window_function(&mut self, function: &ast::Function, spec: &ast::WindowSpec) -> Result<Expr> {
        if self.stage != Stage::Windows {
            return Err(Error::semantic(format!("The window function {} cannot stand here", function.name))
                .with_hint("Use QUALIFY or a subquery".to_owned()));
        }
        let parts = inherit(spec, self.named_windows)?;
        let (window, call) =
            self.at(Stage::Groups, self.aliases, |block| block.window_call(function, &parts))?;
        let is_same =
            |other: &Window| other.partition_by == window.partition_by && other.order_by == window.order_by;
        let index = self.windows.iter().position(is_same).unwrap_or(self.windows.len());
        if index == self.windows.len() {
            self.windows.push(window);
        }
        let calls = &mut self.windows[index].calls;
        let (data_type, marked) = (call.call.data_type.clone(), crate::routine::result_of(&call.call));
        let known = calls.iter().find(|(_, known)| *known == call).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| {
            let id = self.binder.column(function.name.as_str(), data_type.clone()).id;
            calls.push((id, call));
            id
        });
        Ok(marked(Column { id, data_type }.expr()))
    }

    fn window_call(&mut self, function: &ast::Function, parts: &Parts) -> Result<(Window, WindowCall)> {
        let name = function.name.as_str();
        let mut partition_by = self.args(parts.partition_by)?;
        partition_by.retain(|key| key.as_literal().is_none());
        let order_by = self.plain_sort_keys(parts.order_by)?;
        let ignore_nulls = function.ignore_nulls;
        if ignore_nulls && !matches!(name, "first_value" | "last_value") {
            return Err(Error::semantic(format!("Function {name} does not support IGNORE NULLS")));
        }
        if !function.within_group.is_empty() && llap_aggregates::window::is_window_function(name) {
            return Err(Error::unsupported(format!("{name}() with both WITHIN GROUP and OVER")));
        }
        let frame = frame(parts.frame, &order_by)?;
        let window = Window { partition_by, order_by, calls: Vec::new(), rank_limit: None };
        self.enclosing_window = Some(window.clone());
        let call = self.aggregate_call(function);
        self.enclosing_window = None;
        Ok((window, WindowCall { call: call?, frame, ignore_nulls }))
    }

    /// A window function without `OVER`. A `lag` or a `lead` takes the window of the function around it.
    pub fn bare_window_function(&mut self, function: &ast::Function) -> Result<Expr> {
        let name = function.name.as_str();
        let window = self
            .enclosing_window
            .clone()
            .filter(|_| self.stage == Stage::Groups && matches!(name, "lag" | "lead"));
        let window =
            window.ok_or_else(|| Error::semantic(format!("Missing over clause for function : {name}")))?;
        let call = self.aggregate_call(function)?;
        let column = self.binder.column(name, call.data_type.clone());
        let calls = vec![(column.id, WindowCall { call, frame: WHOLE_PARTITION, ignore_nulls: false })];
        self.inner_windows.push(Window { calls, ..window });
        Ok(column.expr())
    }
}

fn inherit<'a>(mut spec: &'a ast::WindowSpec, named: &'a [(String, ast::WindowSpec)]) -> Result<Parts<'a>> {
    let mut parts = Parts { partition_by: &[], order_by: &[], frame: None };
    for _ in 0..=named.len() {
        if parts.partition_by.is_empty() {
            parts.partition_by = &spec.partition_by;
        }
        if parts.order_by.is_empty() {
            parts.order_by = &spec.order_by;
        }
        parts.frame = parts.frame.or(spec.frame);
        let Some(base) = &spec.base else { return Ok(parts) };
        let mut found = named.iter().filter(|(name, _)| name == base);
        spec = &found.next().ok_or_else(|| Error::semantic(format!("Window {base} is not defined")))?.1;
        if found.next().is_some() {
            return Err(Error::semantic(format!("Window {base} is defined twice")));
        }
    }
    Err(Error::semantic("Named windows refer to each other in a cycle"))
}

fn frame(written: Option<ast::Frame>, order_by: &[SortKey]) -> Result<Frame> {
    let bound = |bound| match bound {
        ast::FrameBound::UnboundedPreceding | ast::FrameBound::UnboundedFollowing => FrameBound::Unbounded,
        ast::FrameBound::Preceding(offset) => FrameBound::Preceding(Value::Long(offset)),
        ast::FrameBound::CurrentRow => FrameBound::CurrentRow,
        ast::FrameBound::Following(offset) => FrameBound::Following(Value::Long(offset)),
    };
    let frame = match written {
        Some(ast::Frame { is_range, start, end }) => {
            let units = if is_range { FrameUnits::Range } else { FrameUnits::Rows };
            Frame { units, start: bound(start), end: bound(end) }
        }
        None => Frame { units: FrameUnits::Range, start: FrameBound::Unbounded, end: FrameBound::CurrentRow },
    };
    let is_offset = |bound: &FrameBound| matches!(bound, FrameBound::Preceding(_) | FrameBound::Following(_));
    match frame.units {
        FrameUnits::Range if (is_offset(&frame.start) || is_offset(&frame.end)) && order_by.len() != 1 => {
            Err(Error::semantic("Range value based Window Frame can have only 1 Sort Key"))
        }
        // Without an order, all the rows of a partition are peers.
        FrameUnits::Range if order_by.is_empty() => Ok(WHOLE_PARTITION),
        _ if frame.start == FrameBound::Unbounded && frame.end == FrameBound::Unbounded => {
            Ok(WHOLE_PARTITION)
        }
        _ => Ok(frame),
    }
}
