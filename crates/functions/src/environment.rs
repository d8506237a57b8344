//! What functions may know of the statement that calls them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use llap_core::Result;
use llap_core::text::calendar::{self, Civil};
use llap_core::text::{TimeZone, zone};

#[derive(Clone, Debug)]
pub struct Environment {
    /// `hive.local.time.zone`.
    pub zone: TimeZone,
    /// When the statement began, in nanoseconds since 1970 in UTC.
    pub now: i128,
    pub user: String,
    pub database: String,
    /// `hive.strict.checks.type.safety`: refuse comparisons that can lose precision.
    pub strict_type_safety: bool,
    /// `hive.strict.timestamp.conversion`: refuse casts between numbers and times.
    pub strict_timestamp_conversion: bool,
    /// Whether an expression outside a query, such as a constraint, may call `reflect`.
    pub may_reflect: bool,
    /// Absent where a statement may read no files.
    pub files: Option<Arc<dyn Files>>,
    pub surrogate_keys: Arc<SurrogateKeys>,
}

impl Environment {
    /// The year in which the statement began, in its zone.
    pub fn year(&self) -> i64 {
        Civil::from_days(calendar::split(zone::to_clock(self.now, &self.zone)).0).year
    }
}

/// Reads the file that `in_file` names, while the call is typed.
pub trait Files: Send + Sync {
    fn read(&self, location: &str) -> Result<Vec<u8>>;
}

impl fmt::Debug for dyn Files {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Files")
    }
}

/// What makes the results of `surrogate_key` unique: the write's id, and a count that all calls share.
#[derive(Debug, Default)]
pub struct SurrogateKeys {
    /// Write ids start at 1.
    write_id: AtomicI64,
    next: AtomicU64,
}

impl SurrogateKeys {
    /// Call it before the query of each write runs. A plain table's write has no id.
    pub fn begin_write(&self, write_id: Option<i64>) {
        self.write_id.store(write_id.unwrap_or(0), Ordering::Relaxed);
    }

    /// The write id, and the first of `count` numbers that no other call gets.
    pub(crate) fn take(&self, count: u64) -> Option<(u64, u64)> {
        let write_id = self.write_id.load(Ordering::Relaxed);
        (write_id > 0).then(|| (write_id as u64, self.next.fetch_add(count, Ordering::Relaxed)))
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            zone: TimeZone::UTC,
            now: jiff::Timestamp::now().as_nanosecond(),
            user: "anonymous".to_owned(),
            database: "default".to_owned(),
            strict_type_safety: true,
            strict_timestamp_conversion: true,
            may_reflect: false,
            files: None,
            surrogate_keys: Arc::default(),
        }
    }
}
