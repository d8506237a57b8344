//! A compiled loop: how it is made, called and freed.

use std::fmt::Display;
use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use llap_core::{Error, Result};
use memmap2::{Mmap, MmapMut};

use crate::emit::{self, INPUT_WORDS};
use crate::{Program, Step};

/// Any number of threads may run it at once. Dropping it unmaps the code.
pub struct MachineCode {
    memory: Mmap,
    forms: Vec<Form>,
    is_grouped: bool,
    updates: usize,
}

/// The kind of [`Input`] that a loop is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Codes { has_nulls: bool },
    Words { has_nulls: bool },
    Bits,
}

/// A column of a batch. Bitmaps start at the lowest bit of their first byte.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Code `c` stands for `base + c`. If the form has NULLs, code 0 stands for no value.
    Codes {
        codes: &'a [u32],
        base: i64,
    },
    /// `present` is read only if the form has NULLs.
    Words {
        words: &'a [i64],
        present: &'a [u8],
    },
    Bits(&'a [u8]),
}

/// How far a loop came: all updates are done for the rows before `row`, and the first few for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    pub row: usize,
    updates: usize,
}

/// Takes the table that [`emit`] describes, the groups, their count and the number of rows.
type Entry = unsafe extern "C" fn(*const u64, *const u32, usize, usize) -> usize;

static PLAIN: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(|| host("none"));
static OPTIMIZING: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(|| host("speed"));

fn host(opt_level: &str) -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [("opt_level", opt_level), ("enable_verifier", verifies), ("unwind_info", "false")] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    cranelift_native::builder()?.finish(Flags::new(flags)).map_err(|error| error.to_string())
}

fn failure(cause: impl Display) -> Error {
    Error::internal(format!("Cannot generate code: {cause}"))
}

impl MachineCode {
    /// Unless `is_grouped`, every row is in group 0. Fails where the system forbids generated code.
    pub fn compile(program: &Program, forms: Vec<Form>, is_grouped: bool) -> Result<Self> {
        // A program has no repeated steps, so the optimizer only pays where it can replace a division.
        let divides = program.steps().iter().any(|step| matches!(step, Step::Divide(..)));
        let isa = &**if divides { &OPTIMIZING } else { &PLAIN }.as_ref().map_err(failure)?;
        let mut context = Context::for_function(emit::function(program, &forms, is_grouped, isa));
        let code =
            context.compile(isa, &mut ControlPlane::default()).map_err(|error| failure(error.inner))?;
        if !code.buffer.relocs().is_empty() {
            return Err(failure("this processor needs library calls"));
        }
        let mut memory = MmapMut::map_anon(code.code_buffer().len()).map_err(failure)?;
        memory.copy_from_slice(code.code_buffer());
        Ok(Self {
            memory: memory.make_exec().map_err(failure)?,
            forms,
            is_grouped,
            updates: program.updates(),
        })
    }

    pub fn forms(&self) -> &[Form] {
        &self.forms
    }

    /// Panics if an input is too short or of another form than the loop was compiled for.
    ///
    /// # Safety
    ///
    /// Each of `states` points at `group_count` states that nothing else uses meanwhile, and that
    /// have the size and the fields which its update names.
    pub unsafe fn run(
        &self,
        rows: usize,
        inputs: &[Input],
        groups: &[u32],
        group_count: usize,
        states: &[*mut u8],
    ) -> Stop {
        assert!(inputs.len() == self.forms.len() && states.len() == self.updates);
        assert!(!self.is_grouped || groups.len() >= rows);
        if rows == 0 || group_count == 0 {
            return Stop::default();
        }
        let inputs = inputs.iter().zip(&self.forms).flat_map(|(input, form)| input.words(*form, rows));
        let table: Vec<u64> = inputs.chain(states.iter().map(|states| *states as u64)).collect();
        // SAFETY: the memory holds a whole function of this signature. It reads `rows` items of each
        // input, which were checked, and checks each group before it touches the caller's states.
        let position = unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.memory.as_ptr());
            entry(table.as_ptr(), groups.as_ptr(), group_count, rows)
        };
        Stop { row: position / (self.updates + 1), updates: position % (self.updates + 1) }
    }
}

impl Input<'_> {
    fn words(self, form: Form, rows: usize) -> [u64; INPUT_WORDS] {
        let bitmap = |bits: &[u8]| bits[..rows.div_ceil(8)].as_ptr() as u64;
        match (self, form) {
            (Self::Codes { codes, base }, Form::Codes { .. }) => [codes[..rows].as_ptr() as u64, base as u64],
            (Self::Words { words, present }, Form::Words { has_nulls }) => {
                [words[..rows].as_ptr() as u64, if has_nulls { bitmap(present) } else { 0 }]
            }
            (Self::Bits(bits), Form::Bits) => [bitmap(bits), 0],
            _ => panic!("the loop was compiled for {form:?}"),
        }
    }
}

impl Stop {
    /// The first row for which the nth update is still to be done.
    pub fn first_row_left(self, update: usize) -> usize {
        self.row + usize::from(update < self.updates)
    }
}
