//! Runs every script in `tests/sql` under every configuration. The answers must agree.
//!
//! `tests/sql/README.md` describes the scripts.

mod answer;
mod cluster;
mod script;

use std::path::Path;
use std::thread;

use sqllogictest::harness::{Arguments, Failed, Trial, run};

/// A way to run the engine that must not change any answer.
struct Configuration {
    name: &'static str,
    settings: &'static [(&'static str, &'static str)],
    /// How often each query runs.
    runs: usize,
}

/// The configuration that has real daemons. The simulated ones divide even a table of one file.
const ON_DAEMONS: &str = "on_daemons";
const DAEMONS: (&str, &str) = ("llap.cluster.simulated.daemons", "3");
const NOT_LOCAL: (&str, &str) = ("hive.exec.mode.local.auto", "false");
const ALL_DIVIDED: (&str, &str) = ("hive.auto.convert.join.noconditionaltask.size", "100");
const ALL_REDUCERS: (&str, &str) = ("hive.tez.auto.reducer.parallelism", "false");

const CONFIGURATIONS: &[Configuration] = &[
    Configuration { name: "default", settings: &[], runs: 1 },
    Configuration { name: "cache_off", settings: &[("hive.llap.io.enabled", "false")], runs: 1 },
    Configuration { name: "warm", settings: &[], runs: 2 },
    Configuration { name: "tiny_cache", settings: &[("hive.llap.io.memory.size", "16k")], runs: 1 },
    Configuration { name: "spilling", settings: &[("llap.spill.threshold", "1k")], runs: 1 },
    Configuration { name: "fusion_off", settings: &[("llap.execution.fusion", "false")], runs: 1 },
    Configuration { name: "compiled", settings: &[("llap.execution.codegen", "always")], runs: 1 },
    Configuration { name: "rules_off", settings: &[("hive.cbo.enable", "false")], runs: 1 },
    Configuration { name: "gathered", settings: &[DAEMONS, NOT_LOCAL, ALL_DIVIDED], runs: 1 },
    Configuration { name: "shuffled", settings: &[DAEMONS, NOT_LOCAL, ALL_DIVIDED, ALL_REDUCERS], runs: 1 },
    Configuration { name: ON_DAEMONS, settings: &[NOT_LOCAL, ALL_DIVIDED, ALL_REDUCERS], runs: 1 },
    Configuration { name: "serialized", settings: &[("llap.plan.round.trip", "true")], runs: 1 },
];

fn main() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/sql");
    let entries = directory.read_dir().expect("tests/sql is readable");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("tests/sql is readable").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths.sort();
    assert!(!paths.is_empty(), "no scripts in {}", directory.display());

    let mut trials = Vec::new();
    for configuration in CONFIGURATIONS {
        for path in paths.clone() {
            let name = format!("{}::{}", configuration.name, path.file_stem().unwrap_or_default().display());
            trials.push(Trial::test(name, move || {
                let builder = thread::Builder::new().stack_size(llap_exec::STACK_BYTES);
                let runner = builder.spawn(move || script::run(&path, configuration))?;
                runner.join().map_err(|_| Failed::from("the script panicked"))?
            }));
        }
    }
    run(&Arguments::from_args(), trials).exit();
}
