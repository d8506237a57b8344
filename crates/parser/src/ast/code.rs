//! Users' own code: functions, the files that they need, and scripts.

use llap_core::{DataType, Field};

use super::{ObjectName, RowFormat};

#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    Add(ResourceKind, Vec<String>),
    /// All of the kind, if none is named. So too for `Delete`.
    List(ResourceKind, Vec<String>),
    Delete(ResourceKind, Vec<String>),
    Create(Box<CreateFunction>),
    Drop {
        name: ObjectName,
        is_temporary: bool,
        if_exists: bool,
    },
    Reload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    Jar,
    File,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateFunction {
    pub name: ObjectName,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub body: FunctionBody,
    pub resources: Vec<(ResourceKind, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FunctionBody {
    /// A class.
    Java(String),
    Python(PythonFunction),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PythonFunction {
    pub parameters: Vec<Field>,
    /// A struct of the columns if `is_table`.
    pub result: DataType,
    pub is_table: bool,
    pub is_aggregate: bool,
    pub is_deterministic: bool,
    /// `row`, `pandas` or `arrow`.
    pub style: String,
    pub handler: Option<String>,
    pub comment: Option<String>,
    pub source: Option<String>,
}

/// What follows the expressions of `TRANSFORM`, `MAP` or `REDUCE`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    pub input_format: Option<RowFormat>,
    pub command: String,
    /// Empty without `AS`.
    pub columns: Vec<Field>,
    pub output_format: Option<RowFormat>,
}
