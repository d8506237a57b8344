//! Standard output for a result on a terminal: what outgrows the screen goes to a pager.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

/// Long lines scroll sideways, and the last screen stays when it quits.
const DEFAULT_PAGER: &str = "less -SX";

pub struct Pager {
    /// Rows and columns.
    screen: (usize, usize),
    state: State,
}

enum State {
    Holding(Vec<u8>),
    Paging(Child),
    Printing,
}

impl Pager {
    /// `None` if standard output is no terminal with a size.
    pub fn new() -> Option<Self> {
        let (rows, columns) = console::Term::stdout().size_checked()?;
        Some(Self { screen: (rows.into(), columns.into()), state: State::Holding(Vec::new()) })
    }

    fn fits(&self, held: &[u8]) -> bool {
        let (text, (rows, columns)) = (String::from_utf8_lossy(held), self.screen);
        text.lines().count() + 2 < rows
            && text.lines().all(|line| console::measure_text_width(line) <= columns)
    }

    fn start() -> State {
        let command = std::env::var("PAGER").unwrap_or_else(|_| DEFAULT_PAGER.to_owned());
        let mut words = command.split_whitespace();
        let child =
            words.next().map(|program| Command::new(program).args(words).stdin(Stdio::piped()).spawn());
        // With no pager to run, the rows are still wanted.
        child.and_then(Result::ok).map_or(State::Printing, State::Paging)
    }
}

impl Write for Pager {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.state {
            State::Printing => io::stdout().write(bytes),
            State::Paging(child) => child.stdin.as_mut().map_or(Ok(0), |input| input.write(bytes)),
            State::Holding(held) => {
                let held = [held, bytes].concat();
                self.state = if self.fits(&held) { State::Holding(Vec::new()) } else { Self::start() };
                match &mut self.state {
                    State::Holding(kept) => *kept = held,
                    _ => self.write_all(&held)?,
                }
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Also after an error, what was held is shown and the user ends the pager.
impl Drop for Pager {
    fn drop(&mut self) {
        let _ = match &mut self.state {
            State::Holding(held) => io::stdout().write_all(held),
            State::Paging(child) => child.wait().map(drop),
            State::Printing => Ok(()),
        };
    }
}
