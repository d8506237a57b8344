//! Starts the Python worker, whose source is part of the binary.

use std::process::Command;

use llap_core::{Code, Error, Result};

use crate::Options;
use crate::process::{Group, find_program};

const PACKAGE: &str = "llap_worker";
const SOURCES: [(&str, &str); 3] = [
    ("__main__.py", include_str!("../python/llap_worker/__main__.py")),
    ("functions.py", include_str!("../python/llap_worker/functions.py")),
    ("wire.py", include_str!("../python/llap_worker/wire.py")),
];

pub(crate) fn command(group: &Group, options: &Options) -> Result<Command> {
    let python = find_program(&options.python).ok_or_else(|| {
        Error::new(
            Code::InvalidSetting,
            format!("Python functions need {}, which was not found", options.python),
        )
        .with_hint("Set llap.python.executable to a Python that has pyarrow".to_owned())
    })?;
    let package = group.directory().join(PACKAGE);
    let failed = |cause| Error::io("write the Python worker", cause);
    group.make_directory(&package).map_err(failed)?;
    for (name, source) in SOURCES {
        group.write(&package.join(name), source.as_bytes()).map_err(failed)?;
    }
    let mut command = group.command(&python, options.memory_bytes);
    command.args(["-B", "-u", "-m", PACKAGE]);
    // Arrow's own allocator takes a gigabyte of the memory limit at once. The system's then needs telling
    // to keep what a batch frees for the next.
    command.env("ARROW_DEFAULT_MEMORY_POOL", "system");
    command.envs([("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "67108864")]);
    Ok(command)
}
