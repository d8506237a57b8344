//! What one query leaves for the next that is like it: its plan and its result.
//!
//! Both are found by the bound plan, so the statement has been authorized by then, and the plan holds
//! the user's row filters and masks, and the values of `current_user()` and `current_date()`.

mod plans;
mod results;

use std::sync::Arc;

use llap_core::Result;
use llap_plan::Query;

use crate::context::Context;
use crate::settings::{Settings, keys};
use plans::Plans;
use results::Results;

/// Results may keep one part of the memory in this many.
const RESULT_SHARE: usize = 32;
const PLAN_SHARE: usize = 256;

pub(crate) struct Reuse {
    pub plans: Plans,
    pub results: Results,
}

/// All that decides a query's rows, but for the contents of its tables.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape(Arc<[u8]>);

impl Reuse {
    pub fn new(memory_limit_bytes: usize, settings: &Settings) -> Self {
        let most_bytes = settings.number(keys::RESULTS_BYTES).unwrap_or(usize::MAX);
        Self {
            plans: Plans::new(memory_limit_bytes / PLAN_SHARE),
            results: Results::new(most_bytes.min(memory_limit_bytes / RESULT_SHARE)),
        }
    }

    pub fn purge(&self) -> u64 {
        self.plans.purge() + self.results.purge()
    }
}

impl Shape {
    /// `None` if the session reuses nothing.
    pub fn of(context: &Context, bound: &Query) -> Result<Option<Self>> {
        if !context.settings.flag(keys::RESULTS_CACHE) {
            return Ok(None);
        }
        let mut bytes = bound.to_bytes()?;
        // A list of those that matter could fall behind, so all count but two that clients vary.
        let varied = [keys::QUERY_TAG.key, keys::TIMEOUT.key];
        for (_, value) in context.settings.of_session().filter(|(key, _)| !varied.contains(key)) {
            bytes.extend(value.len().to_le_bytes());
            bytes.extend(value.as_bytes());
        }
        // `CAST ... FORMAT` completes a short year from the current one.
        bytes.extend(context.environment.year().to_le_bytes());
        Ok(Some(Self(bytes.into())))
    }
}
