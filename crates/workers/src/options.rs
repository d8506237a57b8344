//! The daemon's settings for the processes that run users' code.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use llap_core::text::TimeZone;
use llap_core::{Error, Field, Result};
use llap_plan::LineFormat;
use parking_lot::Mutex;

use crate::Lines;

static OPTIONS: Mutex<Option<Arc<Options>>> = Mutex::new(None);

pub struct Options {
    /// The interpreter, as a path or a name on `PATH`.
    pub python: String,
    /// What [`crate::java::set_up`] has filled, if not its default.
    pub java_directory: Option<PathBuf>,
    /// The operating-system user to run as, if not the daemon's.
    pub user: Option<String>,
    pub memory_bytes: usize,
    /// How long a process may be silent while it is waited for.
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub most_idle: usize,
    /// Makes the row formats of scripts, which this crate does not know.
    pub lines: MakeLines,
}

type MakeLines = fn(&LineFormat, &[Field], &TimeZone) -> Result<Box<dyn Lines>>;

/// Call it before any code is run. It applies to the processes that start afterwards.
pub fn configure(options: Options) {
    *OPTIONS.lock() = Some(Arc::new(options));
}

pub(crate) fn current() -> Result<Arc<Options>> {
    OPTIONS.lock().clone().ok_or_else(|| Error::unsupported("Running users' code in this process"))
}
