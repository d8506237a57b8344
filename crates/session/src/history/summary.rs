//! What `hive.tez.exec.print.summary` adds to a statement's log, under Hive's headings.

use llap_vector::ScanCounters;

use super::Record;

const WIDTH: usize = 94;

impl Record {
    /// None if the statement ran no plan.
    pub(crate) fn summary_lines(&self) -> Vec<String> {
        if self.stages.is_empty() {
            return Vec::new();
        }
        let run_us = self.elapsed_us.saturating_sub(self.compile_us + self.queued_us);
        let phases = [("Compile Query", self.compile_us), ("Start DAG", self.queued_us), ("Run DAG", run_us)];
        let phases = phases.map(|(name, us)| vec![name.to_owned(), format!("{:.3}s", us as f64 / 1e6)]);

        let milliseconds = |us: u64| format!("{:.2}", us as f64 / 1e3);
        let tasks = self.stages.iter().map(|stage| {
            let duration_us = stage.end_us.unwrap_or(0).saturating_sub(stage.start_us.unwrap_or(0));
            vec![
                stage.name.clone(),
                milliseconds(duration_us),
                milliseconds(stage.time_us),
                stage.rows.to_string(),
            ]
        });

        let reads = |name: &str, scan: ScanCounters| {
            let counts = [scan.cache_hits, scan.cache_misses, scan.parts_skipped, scan.bytes_read];
            [name.to_owned()].into_iter().chain(counts.map(|count| count.to_string())).collect()
        };
        let scans =
            self.operators.iter().filter_map(|it| Some(reads(&self.stages.get(it.stage)?.name, it.scan?)));
        let scans = scans.chain([reads("Total", self.scan)]);
        [
            section("Query Execution Summary", "OPERATION DURATION", phases),
            section("Task Execution Summary", "VERTICES DURATION(ms) CPU_TIME(ms) OUTPUT_RECORDS", tasks),
            section("LLAP IO Summary", "VERTICES DATA_HIT DATA_MISS ROWGROUPS_SKIPPED BYTES_READ", scans),
        ]
        .concat()
    }
}

fn section(title: &str, columns: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let line = |cells: Vec<String>| {
        let figures: String = cells[1..].iter().map(|cell| format!("{cell:>18}")).collect();
        format!("{:<22}{figures}", cells[0])
    };
    let (rule, header) = ("-".repeat(WIDTH), line(columns.split(' ').map(str::to_owned).collect()));
    let top = [title.to_owned(), rule.clone(), header, rule.clone()];
    let lines = top.into_iter().chain(rows.into_iter().map(line)).chain([rule, String::new()]);
    lines.map(|line| format!("INFO  : {line}")).collect()
}
