//! Runs one statement, and shows its progress, its rows and its closing line.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use llap_server::{CACHE_LINE_PREFIX, ClientOperation, Polled, ResultColumn, STARTED_LINE_PREFIX};

use super::pager::Pager;
use super::{Printer, Shell};
use crate::Result;

/// A shorter statement shows no progress, which would only flicker.
const QUIET_TIME: Duration = Duration::from_secs(1);
const BAR_STEPS: u64 = 1000;

impl Shell {
    pub(super) fn run_statement(&self, sql: &str) -> Result<()> {
        let (started, watch, mut client) =
            (Instant::now(), self.interrupts.watch(), self.client.borrow_mut());
        let mut operation = client.execute(sql, watch.cancellation())?;
        let modified_rows = self.wait(&mut operation, started)?;
        let ready = started.elapsed();
        let pager = self.is_at_prompt.then(Pager::new).flatten();
        let (summary, time) = match (operation.columns()?, pager) {
            (None, _) => (format!("{} affected", count_rows(modified_rows.unwrap_or(0))), ready),
            (Some(columns), None) => {
                (self.print(&mut operation, columns, io::stdout().lock())?, started.elapsed())
            }
            (Some(columns), Some(pager)) => {
                watch.share_with_pager();
                match self.print(&mut operation, columns, pager) {
                    Err(error) if is_broken_pipe(&*error) => return Ok(()),
                    // The time that the user spends reading is not the statement's.
                    printed => (printed?, ready),
                }
            }
        };
        if self.behavior.silent {
            return Ok(());
        }
        let mut closing = summary;
        if self.behavior.shows_time {
            closing += &format!(" ({:.3} seconds)", time.as_secs_f64());
        }
        for line in operation.log()? {
            match line.strip_prefix(CACHE_LINE_PREFIX) {
                Some(hits) => closing += &format!(", {hits}"),
                None if line.starts_with(STARTED_LINE_PREFIX) => {}
                None => eprintln!("{line}"),
            }
        }
        eprintln!("{closing}");
        Ok(())
    }

    fn wait(&self, operation: &mut ClientOperation, started: Instant) -> Result<Option<u64>> {
        let style = ProgressStyle::with_template("{percent:>3}% [{bar:30}] {elapsed} {wide_msg}")?;
        let mut bar = None;
        loop {
            let progress = match operation.poll()? {
                Polled::Finished { modified_rows } => return Ok(modified_rows),
                Polled::Running(progress) => progress,
            };
            if started.elapsed() >= QUIET_TIME && !self.behavior.silent {
                // It is drawn only on a terminal, and goes when it is dropped.
                let bar = bar.get_or_insert_with(|| {
                    let bar = ProgressBar::new(BAR_STEPS).with_style(style.clone().progress_chars("=> "));
                    bar.with_elapsed(started.elapsed())
                });
                bar.set_position((progress.share * BAR_STEPS as f64) as u64);
                bar.set_message(progress.summary);
            }
        }
    }

    fn print(
        &self,
        operation: &mut ClientOperation,
        columns: Vec<ResultColumn>,
        out: impl Write,
    ) -> Result<String> {
        let mut printer =
            Printer::begin(BufWriter::new(out), self.style, columns, io::stdout().is_terminal())?;
        let mut count = 0;
        loop {
            let rows = operation.fetch()?;
            if rows.is_empty() {
                printer.finish()?;
                return Ok(format!("{} selected", count_rows(count)));
            }
            count += rows.len() as u64;
            printer.print(rows)?;
        }
    }
}

/// The reader has seen enough, as in `llap sql ... | head`.
pub fn is_broken_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn count_rows(count: u64) -> String {
    match count {
        0 => "No rows".to_owned(),
        1 => "1 row".to_owned(),
        _ => format!("{count} rows"),
    }
}
