//! Users' code as a plan names it: a Java class, a Python function or a script.
//!
//! A routine holds or names by digest all that decides its results, so two plans are equal only if
//! they run the same code.

use std::collections::BTreeMap;

use llap_core::{DataType, Field, Value};
use serde::{Deserialize, Serialize};

/// The `function` of an `AggregateCall` or a `Generate` that runs a routine.
pub const ROUTINE: &str = "$routine";

/// Users' code, bound to the types of one call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub kind: RoutineKind,
    pub program: Program,
    /// The call's expressions stand for those that are not constant.
    pub arguments: Vec<Argument>,
    /// A struct of the columns, for a table function or a script.
    pub result: DataType,
    pub is_deterministic: bool,
    /// Whether it remembers earlier rows, so that one instance must see them all.
    pub is_stateful: bool,
    /// Whether an aggregate can take a group's rows in parts.
    pub has_partials: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RoutineKind {
    Scalar,
    Aggregate,
    Table,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Argument {
    pub data_type: DataType,
    pub constant: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    pub entry: Entry,
    pub sandbox: Sandbox,
}

/// What a process is started with. Programs share one only if this is equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sandbox {
    /// The files of its working directory. Their names are distinct.
    pub resources: Vec<Resource>,
    /// Whose rows it sees.
    pub user: String,
    /// Whose code it runs.
    pub owner: String,
}

/// A jar or another file. Its bytes travel apart from plans.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    pub name: String,
    /// SHA-256.
    pub digest: [u8; 32],
    pub is_jar: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Entry {
    Java {
        class: String,
    },
    /// `handler` names an object of `source`, or of a module if it has a dot.
    Python {
        source: String,
        handler: String,
        style: String,
    },
    Script(Script),
}

/// What `TRANSFORM` runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub command: String,
    pub input: LineFormat,
    pub output: LineFormat,
    /// Whether one process must see all rows, because the query has said how to distribute them.
    pub is_reducer: bool,
    /// `hive.exec.script.allow.partial.consumption`
    pub may_stop_reading: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LineFormat {
    pub serde: String,
    pub properties: BTreeMap<String, String>,
}

impl Routine {
    /// Those of a table function or a script.
    pub fn columns(&self) -> &[Field] {
        if let DataType::Struct(fields) = &self.result { fields } else { &[] }
    }

    /// The types of the arguments that are not constant.
    pub fn inputs(&self) -> impl Iterator<Item = &DataType> {
        self.arguments.iter().filter(|it| it.constant.is_none()).map(|it| &it.data_type)
    }

    pub fn script(&self) -> Option<&Script> {
        if let Entry::Script(script) = &self.program.entry { Some(script) } else { None }
    }
}

impl LineFormat {
    /// Delimited fields, of which the nested ones are JSON.
    pub const DELIMITED_JSON: &str = "org.apache.hadoop.hive.serde2.DelimitedJSONSerDe";
    pub const DELIMITED: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
}
