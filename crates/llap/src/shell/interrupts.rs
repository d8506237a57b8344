//! Ctrl-C cancels the running statement. With none running, or a second time, it ends the process.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{process, thread};

use llap_core::Cancellation;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(Default)]
pub struct Interrupts {
    running: Mutex<Option<Running>>,
}

struct Running {
    cancellation: Cancellation,
    /// A pager takes Ctrl-C as a key of its own, so then no number of them ends the process.
    has_pager: bool,
}

impl Interrupts {
    /// `clean_up` runs before a signal ends the process.
    pub fn install(clean_up: impl FnOnce() + Send + 'static) -> io::Result<Arc<Self>> {
        let interrupts = Arc::new(Self::default());
        // Handling SIGHUP under `nohup`, which takes the terminal away, would undo it.
        let hang_up = io::stdin().is_terminal().then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))?;
        let shared = interrupts.clone();
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            if let Some(signal) = signals.forever().find(|signal| *signal != SIGINT || !shared.cancel()) {
                clean_up();
                process::exit(128 + signal);
            }
        })?;
        Ok(interrupts)
    }

    /// Marks a statement as running until the result is dropped.
    pub fn watch(&self) -> Watch<'_> {
        let cancellation = Cancellation::default();
        *self.running() = Some(Running { cancellation: cancellation.clone(), has_pager: false });
        Watch { interrupts: self, cancellation }
    }

    /// Whether there was a statement to cancel.
    fn cancel(&self) -> bool {
        let mut running = self.running();
        let was_running = running.as_ref().inspect(|running| running.cancellation.cancel()).is_some();
        running.take_if(|running| !running.has_pager);
        was_running
    }

    fn running(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Watch<'a> {
    interrupts: &'a Interrupts,
    cancellation: Cancellation,
}

impl Watch<'_> {
    pub fn cancellation(&self) -> Cancellation {
        self.cancellation.clone()
    }

    pub fn share_with_pager(&self) {
        self.interrupts.running().iter_mut().for_each(|running| running.has_pager = true);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        *self.interrupts.running() = None;
    }
}
