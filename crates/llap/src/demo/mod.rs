//! `llap demo`: TPC-DS in a temporary data directory, one query run three times, then a prompt.

mod generate;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use llap_core::array::Rows;
use llap_core::{Cancellation, Field, text};
use llap_server::{ResultColumn, TextRow};
use llap_session::{EngineOptions, Outcome, Session};

use crate::Result;
use crate::daemon::Daemon;
use crate::serve::{DEFAULT_PORT, announce};
use crate::shell::{Interrupts, Printer, Shell, Style, connect_to};

/// The benchmark reads this file too.
const SCHEMA: &str = include_str!("tpcds.sql");
const DATABASE: &str = "tpcds";

const QUERY: &str = "\
SELECT i_category AS category,
       count(DISTINCT ss_customer_sk) AS shoppers,
       sum(ss_net_paid) AS revenue,
       round(100 * sum(if(d_moy = 12, ss_net_paid, 0)) / sum(ss_net_paid), 1) AS percent_in_december
FROM store_sales
JOIN date_dim ON ss_sold_date_sk = d_date_sk
JOIN item ON ss_item_sk = i_item_sk
WHERE d_year = 2001 AND i_category IS NOT NULL
GROUP BY i_category
ORDER BY revenue DESC
LIMIT 5";

#[derive(clap::Args)]
pub struct Arguments {
    /// The TPC-DS scale factor; 1 is about a gigabyte of text
    #[arg(long, value_name = "N", default_value_t = 0.1)]
    scale: f64,
    /// The HiveServer2 port [default: 10000 if it is free]
    #[arg(long)]
    port: Option<u16>,
    /// The port of the console [default: 15002 if it is free]
    #[arg(long, value_name = "PORT")]
    web_port: Option<u16>,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let directory = tempfile::Builder::new().prefix("llap-demo-").tempdir()?;
    let root = directory.path().to_owned();
    let (data_dir, text_dir) = (root.join("data"), root.join("text"));
    let interrupts = Interrupts::install(move || drop(fs::remove_dir_all(root)))?;
    let options = EngineOptions { data_dir: data_dir.clone(), memory_bytes: None, settings: Vec::new() };
    let engine = Daemon::open_engine(options)?;
    let start = |port| Daemon::start(engine.clone(), &data_dir, port);
    let daemon = arguments.port.map_or_else(|| start(DEFAULT_PORT).or_else(|_| start(0)), start)?;

    let started = Instant::now();
    let session = engine.session("demo");
    generate::write_tables(arguments.scale, &text_dir, &progress_bar("Generating")?)?;
    load(&session, &text_dir, &progress_bar("Loading")?)?;
    fs::remove_dir_all(&text_dir)?;
    let seconds = started.elapsed().as_secs_f64();
    println!("Loaded TPC-DS at scale {} into ORC tables in {seconds:.1} s.\n", arguments.scale);

    engine.purge_cache();
    show_query(&session)?;
    let _web = announce(&daemon, arguments.web_port)?;
    println!("The tables are in the database {DATABASE}, and go away when you leave with Ctrl-D.");
    Shell::new(connect_to(&daemon, DATABASE)?, interrupts).run_standard_input()
}

fn progress_bar(stage: &'static str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix:>10} [{bar:30}] {pos}/{len} {msg}")?;
    let bar =
        ProgressBar::new(tables().count() as u64).with_style(style.progress_chars("=> ")).with_prefix(stage);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar)
}

/// The name of each table, and its columns in parentheses.
fn tables() -> impl Iterator<Item = (&'static str, &'static str)> {
    let definitions = SCHEMA.split("CREATE TABLE ").skip(1);
    definitions.filter_map(|definition| definition.trim_end().trim_end_matches(';').split_once(' '))
}

fn load(session: &Session, text_dir: &Path, progress: &ProgressBar) -> Result<()> {
    execute(session, &format!("CREATE DATABASE {DATABASE}"), &mut drop)?;
    session.use_database(DATABASE)?;
    for (table, columns) in tables() {
        progress.set_message(table);
        let location = text_dir.join(table).to_string_lossy().replace('\\', r"\\").replace('\'', r"\'");
        let layout = "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' NULL DEFINED AS ''";
        for sql in [
            format!("CREATE EXTERNAL TABLE generated {columns} {layout} LOCATION '{location}'"),
            format!("CREATE TABLE {table} STORED AS ORC AS SELECT * FROM generated"),
            "DROP TABLE generated".to_owned(),
        ] {
            execute(session, &sql, &mut drop)?;
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(())
}

fn show_query(session: &Session) -> Result<()> {
    println!("{QUERY};\n");
    // The runs are to show the cache of columns, which a kept result would hide.
    session.set("hive.query.results.cache.enabled", "false")?;
    let mut report = Vec::new();
    for run in 1..=3 {
        let started = Instant::now();
        let mut batches = Vec::new();
        let (columns, Outcome { scan, .. }) = execute(session, QUERY, &mut |rows| batches.push(rows))?;
        let millis = started.elapsed().as_secs_f64() * 1e3;
        let (hits, chunks) = (scan.cache_hits, scan.cache_hits + scan.cache_misses);
        let kilobytes = scan.bytes_read.div_ceil(1024);
        report.push(format!(
            "Run {run}: {millis:6.1} ms, {hits} of {chunks} chunks from the cache, {kilobytes} KiB from files"
        ));
        if run == 1 {
            let described = columns.iter().map(ResultColumn::of).collect();
            let mut printer = Printer::begin(io::stdout(), Style::default(), described, true)?;
            printer.print(batches.iter().flat_map(|rows| to_text(&columns, rows)).collect())?;
            printer.finish()?;
        }
    }
    println!("\n{}\n", report.join("\n"));
    Ok(())
}

/// Runs in place, because the protocol does not carry a scan's counters.
fn execute(session: &Session, sql: &str, consume: &mut dyn FnMut(Rows)) -> Result<(Vec<Field>, Outcome)> {
    let statement = session.prepare(sql, &[])?;
    let columns = statement.columns().unwrap_or_default().to_vec();
    let outcome = statement.run(&Cancellation::default(), &|_| {}, &mut |rows| {
        consume(rows);
        Ok(())
    })?;
    Ok((columns, outcome))
}

fn to_text(columns: &[Field], rows: &Rows) -> Vec<TextRow> {
    let cell = |index: usize, row: usize| {
        let array = rows.columns[index].as_ref();
        array.is_valid(row).then(|| {
            let mut bytes = Vec::new();
            text::write_value(&mut bytes, &columns[index].data_type, array, row, &TimeZone::UTC);
            String::from_utf8_lossy(&bytes).trim_end().to_owned()
        })
    };
    (0..rows.len).map(|row| (0..columns.len()).map(|index| cell(index, row)).collect()).collect()
}
