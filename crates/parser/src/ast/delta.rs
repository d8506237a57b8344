//! The statements and clauses of Delta Lake.

use super::{Expr, ObjectName};

/// The name of the format, which `STORED BY DELTA` and `USING DELTA` become.
pub const DELTA_FORMAT: &str = "delta";

/// A version of a table. The expression is a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AsOf {
    Version(Expr),
    Time(Expr),
}

/// What a query reads of a table's history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Past {
    Rows(AsOf),
    /// `table_changes`. Each end is a version or a time, and is included.
    Changes {
        first: Expr,
        last: Option<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delta {
    pub table: ObjectName,
    pub action: DeltaAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeltaAction {
    History {
        limit: Option<usize>,
    },
    /// The condition is over partition columns.
    Optimize {
        filter: Option<Expr>,
    },
    Restore(AsOf),
    Vacuum {
        retained_hours: Option<u32>,
        is_dry_run: bool,
    },
}

impl DeltaAction {
    pub fn changes_nothing(&self) -> bool {
        matches!(self, Self::History { .. } | Self::Vacuum { is_dry_run: true, .. })
    }
}
