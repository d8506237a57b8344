//! A running statement's progress, as Beeline and our shell draw it.

use llap_thrift::{Struct, Value};

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// From 0 to 1.
    pub share: f64,
    pub summary: String,
}

impl Progress {
    /// Of a `TProgressUpdateResp`.
    pub(crate) fn decode(update: &Struct) -> Self {
        let share = if let Some(Value::Double(share)) = update.get(3) { *share } else { 0.0 };
        Self { share, summary: update.text(5).unwrap_or_default().to_owned() }
    }
}
