//! Calls of a routine. Each place in a running query has an *instance* of its own in each worker that it
//! uses, so what a function's object remembers reaches neither another call nor a later query.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use llap_core::array::{self, AsLayout, Rows};
use llap_core::{DataType, Error, Field, Result};
use llap_plan::{Entry, Routine};
use parking_lot::Mutex;

use crate::pool::Lease;
use crate::wire::{Reply, Request, Verb, malformed};
use crate::worker::Language;

/// Calls a scalar or an aggregate function. Many threads may do so at once.
pub struct Calls {
    instance: Instance,
    /// The one worker of a stateful function.
    kept: Mutex<Option<Lease>>,
}

/// For each of some groups, what an aggregate has still to take in.
pub struct Gathered {
    /// Lists of structs of the arguments.
    pub rows: ArrayRef,
    /// Lists of earlier partial results.
    pub partials: ArrayRef,
}

/// One thread's calls of a table function, which may hold rows back until it is finished.
pub struct TableCall {
    instance: Instance,
    worker: Lease,
    /// Of the request that is being answered.
    rows: usize,
}

pub(crate) struct Instance {
    routine: Arc<Routine>,
    id: u64,
    language: Language,
    /// Begins the message of an error.
    title: String,
    /// Workers close the instance once this is gone.
    sign: Arc<()>,
}

/// What a worker says of a function once it knows the arguments.
pub(crate) struct Opened {
    /// Unless it is declared.
    pub result: Option<DataType>,
    pub is_deterministic: bool,
    pub is_stateful: bool,
    pub has_partials: bool,
}

impl Calls {
    pub fn new(routine: Arc<Routine>) -> Self {
        Self { instance: Instance::new(routine), kept: Mutex::default() }
    }

    pub fn scalar(&self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        self.ask(self.instance.request_with(Verb::Call, args, rows)?, &self.instance.routine.result, rows)
    }

    /// Each group's result, or unless `is_final` its partial result, as opaque bytes.
    pub fn aggregate(&self, groups: &Gathered, is_final: bool) -> Result<ArrayRef> {
        let routine = &self.instance.routine;
        let mut request = self.instance.request(Verb::Aggregate);
        request.number(is_final.into());
        request.array(&groups.rows, &DataType::Array(Gathered::row_type(routine).into()))?;
        request.array(&groups.partials, &DataType::Array(DataType::Binary.into()))?;
        self.ask(request, if is_final { &routine.result } else { &DataType::Binary }, groups.rows.len())
    }

    fn ask(&self, request: Request, result: &DataType, len: usize) -> Result<ArrayRef> {
        let Self { instance, kept } = self;
        let read = |reply: &mut Reply| reply.array(result, Some(len));
        if !instance.routine.is_stateful {
            return instance.lease()?.ask(&instance.title, request, read);
        }
        let mut kept = kept.try_lock().unwrap_or_else(|| llap_core::waiting(|| kept.lock()));
        let mut worker = kept.take().map_or_else(|| instance.lease(), Ok)?;
        let values = worker.ask(&instance.title, request, read)?;
        *kept = Some(worker);
        Ok(values)
    }
}

impl Gathered {
    pub fn row_type(routine: &Routine) -> DataType {
        let field = |(index, input): (usize, &DataType)| Field::new(format!("_{index}"), input.clone());
        DataType::Struct(routine.inputs().enumerate().map(field).collect())
    }
}

impl TableCall {
    pub fn new(routine: Arc<Routine>) -> Result<Self> {
        let instance = Instance::new(routine);
        Ok(Self { worker: instance.lease()?, instance, rows: 0 })
    }

    /// Call [`Self::next_rows`] until it gives nothing, after this and after [`Self::finish`].
    pub fn process(&mut self, args: &[ArrayRef], rows: usize) -> Result<()> {
        self.rows = rows;
        self.worker.send(&self.instance.title, self.instance.request_with(Verb::Generate, args, rows)?)
    }

    /// The rows that follow all have the source 0.
    pub fn finish(&mut self) -> Result<()> {
        self.rows = 1;
        self.worker.send(&self.instance.title, self.instance.request(Verb::Finish))
    }

    /// Some rows, and for each the input row that it came from. Those ascend.
    pub fn next_rows(&mut self) -> Result<Option<(Vec<u32>, Rows)>> {
        let (result, rows) = (&self.instance.routine.result, self.rows as i64);
        self.worker.next(&self.instance.title, |reply| {
            let sources = reply.array(&DataType::Int, None)?;
            let values = sources.longs().values();
            if sources.null_count() > 0
                || !values.is_sorted()
                || values.iter().any(|row| !(0..rows).contains(row))
            {
                return Err(malformed("a row comes from no input row"));
            }
            let made = rows_of(&reply.array(result, Some(values.len()))?);
            Ok((values.iter().map(|&row| row as u32).collect(), made))
        })
    }
}

/// The members of an array of structs.
pub(crate) fn rows_of(structs: &ArrayRef) -> Rows {
    Rows { columns: structs.as_struct().columns().to_vec(), len: structs.len() }
}

impl Instance {
    pub fn new(routine: Arc<Routine>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let is_java = matches!(routine.program.entry, Entry::Java { .. });
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            language: if is_java { Language::Java } else { Language::Python },
            title: format!("The function {}", routine.name),
            sign: Arc::default(),
            routine,
        }
    }

    pub fn probe(&self) -> Result<Opened> {
        self.open(&mut Lease::take(self.language, &self.routine.program.sandbox, None)?)
    }

    /// A worker in which it is open.
    fn lease(&self) -> Result<Lease> {
        let mut worker = Lease::take(self.language, &self.routine.program.sandbox, Some(self.id))?;
        if !worker.instances.contains_key(&self.id) {
            let result = self.open(&mut worker)?.result;
            if let Some(other) = result.filter(|result| *result != self.routine.result) {
                let (title, first) = (&self.title, &self.routine.result);
                return Err(Error::semantic(format!("{title} changed its type from {first} to {other}")));
            }
        }
        Ok(worker)
    }

    fn open(&self, worker: &mut Lease) -> Result<Opened> {
        let (routine, mut request) = (&self.routine, self.request(Verb::Open));
        request.number(routine.kind as u64).text(&routine.name);
        match &routine.program.entry {
            Entry::Java { class } => request.text(class),
            Entry::Python { source, handler, style } => request.text(source).text(handler).text(style),
            Entry::Script(_) => return Err(Error::internal("Internal error: a script has no worker")),
        };
        request.number(routine.arguments.len() as u64);
        for argument in &routine.arguments {
            request.data_type(&argument.data_type).number(argument.constant.is_some().into());
            if let Some(value) = &argument.constant {
                request.array(&array::from_values(&argument.data_type, [value]), &argument.data_type)?;
            }
        }
        request.data_type(&routine.result);
        worker.instances.insert(self.id, Arc::downgrade(&self.sign));
        worker.ask(&self.title, request, |reply| {
            Ok(Opened {
                result: (self.language == Language::Java).then(|| reply.data_type()).transpose()?,
                is_deterministic: reply.number()? != 0,
                is_stateful: reply.number()? != 0,
                has_partials: reply.number()? != 0,
            })
        })
    }

    fn request(&self, verb: Verb) -> Request {
        let mut request = self.language.request(verb);
        request.number(self.id);
        request
    }

    fn request_with(&self, verb: Verb, args: &[ArrayRef], rows: usize) -> Result<Request> {
        let mut request = self.request(verb);
        request.number(rows as u64);
        for (array, data_type) in args.iter().zip(self.routine.inputs()) {
            request.array(array, data_type)?;
        }
        Ok(request)
    }
}
