//! The web port: the console, Hive's pages, Prometheus metrics and probes.
//!
//! It keeps no numbers of its own but the samples for its charts. All else comes from
//! [`llap_session::Monitor`], which also decides what each user sees.
//!
//! # Invariants
//!
//! - Only the two probes answer a request that has not passed the [`guard`].
//! - No `GET` changes anything.

mod api;
mod assets;
mod guard;
mod hive;
mod jmx;
mod metrics;
mod samples;
mod sql;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router, middleware};
use llap_auth::Gate;
use llap_core::{Code, Error, Result};
use llap_http::{Limits, Listener};
use llap_session::{Engine, Session};

use crate::guard::Caller;
use crate::samples::Samples;

pub const DEFAULT_PORT: u16 = 15002;
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long answers that are ready get to reach their clients.
const LAST_ANSWERS: Duration = Duration::from_millis(200);

const _: () = assert!(llap_http::STACK_BYTES >= llap_exec::STACK_BYTES);

/// Dropping it closes the port, and cancels the statements that came through it.
pub struct Web {
    listener: Listener,
    site: Arc<Site>,
    url: String,
}

pub struct Options {
    pub address: IpAddr,
    /// What others call this machine.
    pub host: String,
    /// For the port's URL, if `host` does not lead to `address`.
    pub url_host: Option<String>,
    /// 0 picks a free one. `None` is [`DEFAULT_PORT`] if that is free.
    pub port: Option<u16>,
    /// For a daemon.
    pub membership: Option<Membership>,
}

pub struct Membership {
    /// That of its tasks.
    pub port: u16,
    /// The host and port of each daemon of its cluster. It may block.
    pub peers: Box<dyn Fn() -> Vec<(String, u16)> + Send + Sync>,
}

struct Site {
    engine: Arc<Engine>,
    gate: Arc<Gate>,
    options: Options,
    samples: Samples,
    /// Each script that runs holds a clone.
    scripts: Arc<()>,
}

/// What a page is given.
struct Request {
    site: Arc<Site>,
    caller: Caller,
    parameters: HashMap<String, String>,
}

/// As a response, it is JSON.
struct Failure(StatusCode, String);

type Answer = Result<Response, Failure>;

impl Web {
    pub fn start(engine: Arc<Engine>, gate: Arc<Gate>, options: Options) -> Result<Self> {
        let bind = |port| {
            let address = SocketAddr::new(options.address, port);
            TcpListener::bind(address).map_err(|cause| Error::listen(address, "--web-port", cause))
        };
        let socket = options.port.map_or_else(|| bind(DEFAULT_PORT).or_else(|_| bind(0)), bind)?;
        let (tls, host) = (gate.tls(), options.url_host.as_ref().unwrap_or(&options.host).clone());
        let scheme = if tls.is_some() { "https" } else { "http" };
        let site =
            Arc::new(Site { engine, gate, options, samples: Samples::default(), scripts: Arc::default() });
        llap_http::runtime()?.spawn(samples::keep_taking(Arc::downgrade(&site)));
        let listener = Listener::start(socket, tls, routes(site.clone()), Limits::default())?;
        site.engine.set_web_port(listener.port());
        Ok(Self { url: format!("{scheme}://{host}:{}/", listener.port()), listener, site })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits until the scripts of the SQL page have been answered, or until `should_stop`.
    pub fn drain(&self, mut should_stop: impl FnMut() -> bool) {
        while Arc::strong_count(&self.site.scripts) > 1 && !should_stop() {
            std::thread::sleep(DRAIN_POLL);
        }
        self.listener.stop(LAST_ANSWERS);
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.listener.stop(Duration::ZERO);
    }
}

fn routes(site: Arc<Site>) -> Router {
    let is_ready = async |State(site): State<Arc<Site>>| match site.engine.workload().is_draining() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    };
    Router::new()
        .route("/", get(assets::front_page))
        .route("/console/{name}", get(assets::file))
        .route("/status", page(|request| Ok(hive::status(&request.site))))
        .route("/peers", page(hive::peers))
        .route("/conf", page(hive::conf))
        .route("/iomem", page(hive::iomem))
        .route("/jmx", page(jmx::beans))
        .route("/metrics", page(metrics::scrape))
        .route("/api/session", page(api::session))
        .route("/api/queries", page(api::queries))
        .route("/api/query", page(api::query))
        .route("/api/daemons", page(api::daemons))
        .route("/api/cache", page(api::cache))
        .route("/api/samples", page(|request| json(request.site.samples.all())))
        .route("/api/pools", page(|request| json(request.session().monitor().pools())))
        .route("/api/settings", page(|request| json(request.session().monitor().settings())))
        .route("/api/databases", page(api::databases))
        .route("/api/tables", page(api::tables))
        .route("/api/kill", post(api::kill))
        .route("/api/sql", post(sql::run))
        .fallback(async || Failure::not_found())
        .layer(middleware::from_fn_with_state(site.clone(), guard::admit))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(is_ready))
        .layer(middleware::map_response(guard::confine))
        .with_state(site)
}

/// A `GET` whose answer may block.
fn page(answer: fn(&Request) -> Answer) -> MethodRouter<Arc<Site>> {
    get(async move |State(site), Extension(caller), Query(parameters)| {
        llap_http::blocking(move || answer(&Request { site, caller, parameters })).await?
    })
}

fn json(value: impl serde::Serialize) -> Answer {
    Ok(Json(value).into_response())
}

impl Request {
    fn session(&self) -> Session {
        self.caller.session(&self.site.engine)
    }

    /// Empty if it is missing.
    fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }
}

impl Failure {
    fn not_found() -> Self {
        Self(StatusCode::NOT_FOUND, "Not found".to_owned())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::DatabaseNotFound => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
