//! Typed expressions and query plans: what the binder makes, the optimizer rewrites and the
//! executor runs.

pub mod build;
mod call;
mod expr;
mod plan;
mod routine;
pub mod walk;

pub use call::{AggregateCall, Frame, FrameBound, FrameUnits, WindowCall};
pub use expr::{ArithmeticOp, Column, ColumnId, CompareOp, Expr, Op, are_identical};
pub use plan::{
    Aggregate, Generate, GroupingSets, Join, JoinKey, JoinKind, Node, Plan, Query, Scan, Sort, SortKey,
    Window,
};
pub use routine::{
    Argument, Entry, LineFormat, Program, ROUTINE, Resource, Routine, RoutineKind, Sandbox, Script,
};
