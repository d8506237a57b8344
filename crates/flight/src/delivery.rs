//! Runs a statement for `GetFlightInfo`, and gives its endpoints as soon as it is known how its rows will come.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow_flight::{FlightEndpoint, FlightInfo, Ticket};
use arrow_schema::Schema;
use llap_arrow::Timestamps;
use llap_core::{Cancellation, Error, Field, Result};
use llap_parser::Parameter;
use llap_session::{Outlet, Parts, Session, Statement, parse_duration};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::daemons::Daemons;
use crate::pipe::{Format, Messages, Tap, pipe};
use crate::port::CancelOnDrop;
use crate::results::{OpenResult, Read, Source, Terms};
use crate::server::Shared;
use crate::sessions::Caller;

const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The location that stands for the server that gave the ticket.
const SAME_SERVER: &str = "arrow-flight-reuse-connection://?";

struct Delivery {
    shared: Arc<Shared>,
    cancellation: Cancellation,
    terms: OnceLock<Terms>,
    /// Until the client has been told how the rows will come.
    tap: Mutex<Option<Tap>>,
    reply: Mutex<Option<oneshot::Sender<Result<FlightInfo>>>>,
}

/// A statement without a result set has ended when this returns, and has no endpoint.
pub async fn start(
    shared: &Arc<Shared>,
    caller: Arc<Caller>,
    sql: Arc<str>,
    parameters: Vec<Vec<Parameter>>,
) -> Result<FlightInfo> {
    let ((reply, replied), cancellation) = (oneshot::channel(), Cancellation::default());
    let guard = CancelOnDrop::new(&cancellation);
    let delivery = Arc::new(Delivery {
        shared: shared.clone(),
        cancellation,
        terms: OnceLock::new(),
        tap: Mutex::default(),
        reply: Mutex::new(Some(reply)),
    });
    let outlet = delivery.clone();
    let prepared = shared.run(move || {
        let statement = caller.session.prepare_with(&sql, parameters, Some(outlet.clone()))?;
        if statement.columns().is_some() {
            let shared = outlet.shared.clone();
            return shared.spawn(move || outlet.run(&caller, statement)).map(|()| None);
        }
        let outcome = statement.run(&outlet.cancellation, &|_| {}, &mut |_| Ok(()))?;
        Ok(Some(
            info(&Schema::empty())?.with_total_records(outcome.modified_rows.map_or(-1, |rows| rows as i64)),
        ))
    });
    drop(delivery);
    let info = match prepared.await? {
        Some(info) => info,
        None => {
            replied.await.map_err(|_| Error::internal("Internal error: a statement gave no endpoints"))??
        }
    };
    guard.disarm();
    Ok(info)
}

/// Gives the rows of an endpoint from this process.
pub async fn read(shared: &Arc<Shared>, read: Read) -> Result<Messages> {
    let parts = match &read.result.source {
        // Its other endpoints are to report the same failure, so the result stays.
        Source::Stream(tap) => return tap.clone().into_messages(|_| read.finish()).await,
        Source::Parts(parts) => parts.clone(),
    };
    let Terms { format, request, .. } = &read.result.terms;
    let ((mut sink, tap), request) = (pipe(&shared.engine, format), request.clone());
    let (workload, cancellation, part) =
        (shared.engine.workload().clone(), read.cancellation.clone(), read.part);
    shared.spawn(move || {
        let work = || parts.read(part, &cancellation, &mut |rows| sink.push(&rows, &cancellation));
        let made = workload.run(request, &cancellation, work);
        drop(parts);
        let _ = sink.finish(made, &cancellation);
    })?;
    tap.into_messages(|is_whole| {
        if is_whole {
            read.finish()
        }
    })
    .await
}

pub fn format(session: &Session, columns: &[Field]) -> Format {
    let timestamps =
        match session.setting("llap.flight.timestamps").unwrap_or_default().to_lowercase().as_str() {
            "nanoseconds" => Timestamps::Nanoseconds,
            "truncated" => Timestamps::Truncated,
            _ => Timestamps::Microseconds,
        };
    Format { columns: columns.to_vec(), timestamps }
}

pub fn info(schema: &Schema) -> Result<FlightInfo> {
    Ok(FlightInfo::new().try_with_schema(schema)?)
}

impl Delivery {
    fn run(&self, caller: &Caller, statement: Statement) {
        let terms = self.terms.get_or_init(|| terms(caller, &statement));
        let (mut sink, tap) = pipe(&self.shared.engine, &terms.format);
        *self.tap.lock() = Some(tap);
        let outcome = statement.run(&self.cancellation, &|_| {}, &mut |rows| {
            self.expect(1);
            sink.push(&rows, &self.cancellation)
        });
        match &outcome {
            Ok(_) => self.expect(1),
            Err(error) => self.reply(Err(error.clone())),
        }
        let _ = sink.finish(outcome.map(drop), &self.cancellation);
    }

    /// `locations` has an entry for each endpoint: where it is best read, if not here.
    fn open(&self, source: Source, locations: &[Option<String>]) -> Result<(Arc<OpenResult>, FlightInfo)> {
        let terms =
            self.terms.get().ok_or_else(|| Error::internal("Internal error: a result has no columns"))?;
        let mut info = info(&terms.format.schema())?.with_ordered(locations.len() == 1);
        let result = self.shared.results.open(terms.clone(), source, locations.len(), &self.cancellation)?;
        for (part, location) in locations.iter().enumerate() {
            let ticket = Ticket::new(self.shared.sign(result.id, part, terms.lifetime, &terms.user));
            let locations = location.iter().flat_map(|location| [location, SAME_SERVER]);
            info.endpoint.push(
                locations.fold(FlightEndpoint::new().with_ticket(ticket), FlightEndpoint::with_location),
            );
        }
        Ok((result, info))
    }

    /// Only the first counts.
    fn reply(&self, info: Result<FlightInfo>) {
        let Some(reply) = self.reply.lock().take() else { return };
        let has_failed = info.is_err();
        if reply.send(info).is_err() || has_failed {
            self.cancellation.cancel();
        }
    }
}

impl Outlet for Delivery {
    fn expect(&self, readers: usize) {
        let Some(tap) = self.tap.lock().take() else { return };
        self.reply(self.open(Source::Stream(tap), &vec![None; readers]).map(|(_, info)| info));
    }

    fn serve(&self, parts: Parts, cancellation: &Cancellation) -> Result<bool> {
        let daemons = match &parts.courier {
            None => None,
            Some(courier) => match Daemons::find(&self.shared, courier, &parts, cancellation) {
                None => return Ok(false),
                found => found,
            },
        };
        let locations = daemons.as_ref().map_or_else(|| vec![None; parts.count()], Daemons::locations);
        let parts = Arc::new(parts);
        let (result, info) = self.open(Source::Parts(parts.clone()), &locations)?;
        self.tap.lock().take();
        let attended = daemons.map_or(Ok(()), |daemons| daemons.attend(&result, &parts, cancellation));
        self.reply(attended.map(|()| info));
        let end = llap_workload::stand_aside(llap_workload::Phase::WaitingForClient, || result.wait());
        self.shared.results.close(result.id);
        end.map(|()| true)
    }
}

fn terms(caller: &Caller, statement: &Statement) -> Terms {
    let session = &caller.session;
    let lifetime = session.setting("llap.flight.ticket.lifetime").as_deref().and_then(parse_duration);
    Terms {
        user: session.user().to_owned(),
        session: caller.key,
        format: format(session, statement.columns().unwrap_or_default()),
        request: statement.request().cloned().unwrap_or_default(),
        lifetime: lifetime.filter(|time| !time.is_zero()).unwrap_or(LONGEST_LIFETIME).min(LONGEST_LIFETIME),
        is_reusable: session
            .setting("llap.flight.ticket.reuse")
            .is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
    }
}
