//! Compiles a loop that computes numbers for each row and adds them to the states of its group.
//!
//! It knows no SQL types, plans or vectors: only a [`Program`] over 64-bit words.
//!
//! # Invariants
//!
//! - Generated code never traps, and touches only its inputs and the states of existing groups.
//! - Where a result would be wrong, it stops before the next update and says where. The caller
//!   does the rest by other means.

mod emit;
mod kept;
mod machine_code;
mod program;

pub use machine_code::{Form, Input, MachineCode, Stop};
pub use program::{Operator, Program, Step, Total, Update, Word};
