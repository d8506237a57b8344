//! The loops that the process compiled last. A loop holds no data, so any query may run any of them.

use std::sync::{Arc, LazyLock};

use llap_cache::{Cache, Label, Lrfu, Priority};
use llap_core::Result;

use crate::{Form, MachineCode, Program, Step};

/// Most take one page.
const MOST_LOOPS: usize = 256;

type Key = (Vec<Step>, Vec<Form>, bool);

static KEPT: LazyLock<Cache<Key, Arc<MachineCode>>> =
    LazyLock::new(|| Cache::new(MOST_LOOPS, Box::new(Lrfu::new(1.0))));

impl MachineCode {
    /// What [`MachineCode::compile`] gave for the same arguments before, or gives now.
    pub fn reuse(program: &Program, forms: Vec<Form>, is_grouped: bool) -> Result<Arc<Self>> {
        KEPT.get_or_load((program.steps().to_vec(), forms.clone(), is_grouped), || {
            let label = Label { bytes: 1, owner: 0, priority: Priority::Normal };
            Ok((Arc::new(Self::compile(program, forms, is_grouped)?), label))
        })
    }
}
