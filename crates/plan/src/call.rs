//! Calls of aggregate and window functions.

use std::sync::Arc;

use llap_core::{DataType, Value};
use serde::{Deserialize, Serialize};

use crate::{Expr, Routine};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    /// The canonical name. `count(*)` is `count` with no arguments.
    pub function: String,
    pub args: Vec<Expr>,
    /// The optimizer rewrites it away.
    pub distinct: bool,
    pub data_type: DataType,
    /// The code of a user's function.
    pub routine: Option<Arc<Routine>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    /// An aggregate, or a function that exists only over windows, such as `rank`.
    pub call: AggregateCall,
    pub frame: Frame,
    pub ignore_nulls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnits {
    Rows,
    Range,
}

/// An offset is a `Long`: a count of rows, or the distance from the order key as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    Unbounded,
    Preceding(Value),
    CurrentRow,
    Following(Value),
}
