//! Writes our own crates' log to standard error, from the level in `LLAP_LOG` (default `warn`).
//!
//! With `LLAP_LOG_FORMAT=json`, each entry is one line of JSON. Either form names the statement that the
//! thread works for.

use std::io::Write;

use llap_exec::QueryId;
use log::{LevelFilter, Log, Metadata, Record};

struct Logger {
    is_json: bool,
}

pub fn install() {
    let level = std::env::var("LLAP_LOG").ok().and_then(|level| level.parse().ok());
    let is_json = std::env::var("LLAP_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"));
    if log::set_boxed_logger(Box::new(Logger { is_json })).is_ok() {
        log::set_max_level(level.unwrap_or(LevelFilter::Warn));
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("llap")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (time, query_id) = (format!("{:.3}", jiff::Timestamp::now()), QueryId::current());
        let (level, message) = (record.level().as_str(), record.args().to_string());
        let line = match query_id {
            _ if self.is_json => {
                let (module, query_id) = (record.target(), query_id.as_deref());
                serde_json::json!({"time": time, "level": level, "module": module, "query_id": query_id, "message": message})
                    .to_string()
            }
            Some(id) => format!("{time} {level} [{id}] {message}"),
            None => format!("{time} {level} {message}"),
        };
        // In one write, since local daemons share the stream. A daemon outlives its terminal.
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }

    fn flush(&self) {}
}
