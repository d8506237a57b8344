//! Runs a query here and on another HiveServer2, and compares the rows and the times.

use std::time::{Duration, Instant};

use llap_core::Cancellation;
use llap_server::{Client, ClientError, TextRow};

use crate::Result;
use crate::daemon::Daemon;
use crate::shell::connect_both;

/// Sums of doubles depend on the order of their terms.
const RELATIVE_TOLERANCE: f64 = 1e-9;

pub struct Comparison {
    ours: Client,
    theirs: Client,
    _daemon: Daemon,
}

/// Either a summary, or what differs.
type Verdict<T> = Result<T, String>;

impl Comparison {
    pub fn open(daemon: Daemon, url: &str, variables: &[(String, String)]) -> Result<Self> {
        let (ours, theirs) = connect_both(&daemon, url, variables)?;
        Ok(Self { ours, theirs, _daemon: daemon })
    }

    pub fn set(&mut self, sql: &str) -> Result<Verdict<()>> {
        let ours = timed(&mut self.ours, "llap", sql)?;
        Ok(ours.and(timed(&mut self.theirs, "Hive", sql)?).map(drop))
    }

    pub fn query(&mut self, sql: &str) -> Result<Verdict<String>> {
        let ours = timed(&mut self.ours, "llap", sql)?;
        let theirs = timed(&mut self.theirs, "Hive", sql)?;
        Ok(ours.and_then(|(ours, our_time)| {
            let (theirs, their_time) = theirs?;
            let count = ours.len();
            difference(ours, theirs).map_or(Ok(()), Err)?;
            let (ours, theirs) = (our_time.as_secs_f64(), their_time.as_secs_f64());
            Ok(format!("{count} rows, {ours:.3} s in llap, {theirs:.3} s in Hive"))
        }))
    }
}

/// Fails only if the connection does.
fn timed(client: &mut Client, server: &str, sql: &str) -> Result<Verdict<(Vec<TextRow>, Duration)>> {
    let began = Instant::now();
    match rows_of(client, sql) {
        Ok(rows) => Ok(Ok((rows, began.elapsed()))),
        Err(error @ ClientError::Server(_)) => Ok(Err(format!("it fails in {server}: {error}"))),
        Err(error) => Err(format!("The connection to {server} is lost: {error}").into()),
    }
}

fn rows_of(client: &mut Client, sql: &str) -> Result<Vec<TextRow>, ClientError> {
    let mut operation = client.execute(sql, Cancellation::default())?;
    operation.wait()?;
    let mut rows = Vec::new();
    if operation.columns()?.is_some() {
        while let page @ [_, ..] = &mut operation.fetch()?[..] {
            rows.extend(page.iter_mut().map(std::mem::take));
        }
    }
    Ok(rows)
}

/// Order is not compared: rows that tie may come in any.
fn difference(mut ours: Vec<TextRow>, mut theirs: Vec<TextRow>) -> Option<String> {
    if ours.len() != theirs.len() {
        return Some(format!("llap gives {} rows, and Hive {}", ours.len(), theirs.len()));
    }
    ours.sort();
    theirs.sort();
    let is_same =
        |(a, b): &(&TextRow, &TextRow)| a.len() == b.len() && a.iter().zip(*b).all(|(a, b)| is_close(a, b));
    let (ours, theirs) = ours.iter().zip(&theirs).find(|pair| !is_same(pair))?;
    let text = |row: &TextRow| {
        row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join(", ")
    };
    Some(format!("llap gives the row ({}), and Hive ({})", text(ours), text(theirs)))
}

fn is_close(a: &Option<String>, b: &Option<String>) -> bool {
    // Only a rounded double fills its 15 to 17 digits. A whole number, or money, must be exact.
    let is_rounded =
        |text: &str| text.split_once('.').is_some_and(|(_, fraction)| fraction.len() > 4) && text.len() > 15;
    let number = |cell: &Option<String>| cell.as_ref()?.parse::<f64>().ok();
    a == b
        || ([a, b].into_iter().flatten().any(|text| is_rounded(text))
            && number(a)
                .zip(number(b))
                .is_some_and(|(a, b)| (a - b).abs() <= RELATIVE_TOLERANCE * a.abs().max(b.abs())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(cells: &[&str]) -> Vec<TextRow> {
        cells.iter().map(|cell| vec![(*cell != "NULL").then(|| (*cell).to_owned())]).collect()
    }

    #[test]
    fn only_order_and_rounding_may_differ() {
        assert_eq!(difference(rows(&["0.30000000000000004", "NULL"]), rows(&["NULL", "0.3"])), None);
        for (ours, theirs) in [
            ("1", "NULL"),
            ("9007199254740993", "9007199254740992"),
            ("12345678901234.56", "12345678901234.57"),
        ] {
            assert!(difference(rows(&[ours]), rows(&[theirs])).unwrap().contains(ours));
        }
        assert_eq!(difference(rows(&["1", "1"]), rows(&["1"])).unwrap(), "llap gives 2 rows, and Hive 1");
    }
}
