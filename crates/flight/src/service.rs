//! Flight's calls, and which of Flight SQL's commands each takes.

use std::sync::Arc;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::Command;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use llap_core::{Error, Result};
use llap_http::Connection;
use tonic::{Request, Response, Status, Streaming};

use crate::pipe::{self, Messages};
use crate::relay::Desk;
use crate::server::Shared;
use crate::sessions::{Caller, key_of};
use crate::status::{check_no_transaction, command, status};
use crate::{actions, delivery, metadata, put};

/// It bounds one batch of an upload.
pub const MOST_REQUEST_BYTES: usize = 256 << 20;
/// A daemon takes only tickets, from callers whom it does not know.
const MOST_TICKET_BYTES: usize = 1 << 10;

pub enum Service {
    Statements(Arc<Shared>),
    /// On a cluster's daemon.
    Parts(Arc<Desk>),
}

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

impl Service {
    pub fn into_router(self) -> axum::Router {
        let most_bytes = if matches!(self, Self::Parts(_)) { MOST_TICKET_BYTES } else { MOST_REQUEST_BYTES };
        tonic::service::Routes::new(FlightServiceServer::new(self).max_decoding_message_size(most_bytes))
            .into_axum_router()
    }

    fn caller<T>(&self, request: &Request<T>) -> Result<(&Arc<Shared>, Arc<Caller>), Status> {
        match (self, request.extensions().get::<Arc<Caller>>()) {
            (Self::Statements(shared), Some(caller)) => Ok((shared, caller.clone())),
            _ => Err(Status::unimplemented(
                "A daemon only gives the rows of tickets: send this to a coordinator",
            )),
        }
    }
}

fn connection<T>(request: &Request<T>) -> Result<Connection, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::internal("The call has no connection"))
}

fn respond<T>(outcome: Result<T>) -> Reply<T> {
    outcome.map(Response::new).map_err(status)
}

fn all<T: Send + 'static>(items: impl IntoIterator<Item = T>) -> Replies<T> {
    stream::iter(items.into_iter().map(Ok).collect::<Vec<_>>()).boxed()
}

async fn flight_info(
    shared: &Arc<Shared>,
    caller: Arc<Caller>,
    descriptor: FlightDescriptor,
) -> Result<FlightInfo> {
    let info = match command(&descriptor.cmd)? {
        Command::CommandStatementQuery(query) => {
            check_no_transaction(query.transaction_id.as_ref())?;
            delivery::start(shared, caller, query.query.into(), vec![Vec::new()]).await?
        }
        Command::CommandPreparedStatementQuery(query) => {
            let prepared = actions::prepared(&caller, &query.prepared_statement_handle)?;
            delivery::start(shared, caller, prepared.sql, prepared.parameters).await?
        }
        // Its ticket is the command itself, which is answered with the rights of whoever shows it.
        other => {
            let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(descriptor.cmd.clone()));
            delivery::info(&*metadata::schema(&other)?)?.with_endpoint(endpoint)
        }
    };
    Ok(info.with_descriptor(descriptor))
}

async fn schema(
    shared: &Arc<Shared>,
    caller: Arc<Caller>,
    descriptor: &FlightDescriptor,
) -> Result<SchemaResult> {
    let sql = match command(&descriptor.cmd)? {
        Command::CommandStatementQuery(query) => query.query.into(),
        Command::CommandPreparedStatementQuery(query) => {
            actions::prepared(&caller, &query.prepared_statement_handle)?.sql
        }
        other => return Ok(SchemaResult { schema: delivery::info(&*metadata::schema(&other)?)?.schema }),
    };
    let described = shared.run(move || actions::describe(&caller, &sql)).await?;
    Ok(SchemaResult { schema: described.dataset_schema })
}

async fn rows(shared: &Arc<Shared>, caller: Arc<Caller>, ticket: &[u8]) -> Result<Messages> {
    match command(ticket)? {
        Command::TicketStatementQuery(_) => {
            delivery::read(shared, shared.redeem(ticket, caller.session.user())?).await
        }
        other => {
            let engine = shared.engine.clone();
            let batch = shared.run(move || metadata::answer(&engine, &caller.session, other)).await?;
            Ok(all([pipe::schema_message(&batch.schema()), pipe::encode(&batch)?]))
        }
    }
}

#[tonic::async_trait]
impl FlightService for Service {
    type DoActionStream = Replies<arrow_flight::Result>;
    type DoExchangeStream = Messages;
    type DoGetStream = Messages;
    type DoPutStream = Replies<PutResult>;
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListActionsStream = Replies<ActionType>;
    type ListFlightsStream = Replies<FlightInfo>;

    /// Its credentials and its token travel as headers.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        self.caller(&request)?;
        Ok(Response::new(all([HandshakeResponse::default()])))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let (shared, caller) = self.caller(&request)?;
        respond(flight_info(shared, caller, request.into_inner()).await)
    }

    /// All endpoints are known at once, so the first poll is the last.
    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Ok(self.get_flight_info(request).await?.map(|info| PollInfo::new().with_info(info)))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let (shared, caller) = self.caller(&request)?;
        respond(schema(shared, caller, request.get_ref()).await)
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Messages> {
        let ticket = &request.get_ref().ticket;
        if let Self::Parts(desk) = self {
            return respond(
                desk.read(ticket, key_of(request.metadata().as_ref()), connection(&request)?).await,
            );
        }
        let (shared, caller) = self.caller(&request)?;
        respond(rows(shared, caller, ticket).await)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let (shared, caller) = self.caller(&request)?;
        let reply = put::put(shared, caller, request.into_inner()).await;
        respond(reply.map(|metadata| all([PutResult { app_metadata: metadata.into() }])))
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let ((shared, caller), connection) = (self.caller(&request)?, connection(&request)?);
        let (action, server) = (request.into_inner(), shared.clone());
        let reply = shared.run(move || actions::act(&server, &caller, &connection, &action)).await;
        respond(reply.map(|body| all(body.map(arrow_flight::Result::new))))
    }

    async fn list_actions(&self, request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        self.caller(&request)?;
        let describe =
            |(name, purpose): (&str, &str)| ActionType { r#type: name.into(), description: purpose.into() };
        Ok(Response::new(all(actions::ACTIONS.map(describe))))
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        self.caller(&request)?;
        Ok(Response::new(all([])))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Messages> {
        respond(Err(Error::unsupported("DoExchange")))
    }
}
