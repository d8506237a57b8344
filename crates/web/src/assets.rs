//! The console's files, which are part of the binary.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};

use crate::{Answer, Failure, Site, hive};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../console/", $name)))),*] };
}

const FILES: [(&str, &str); 16] = files![
    "cache.js",
    "charts.js",
    "daemons.js",
    "dom.js",
    "format.js",
    "grafana.json",
    "highlight.js",
    "icon.svg",
    "main.js",
    "plan.js",
    "pools.js",
    "queries.js",
    "query.js",
    "settings.js",
    "sql.js",
    "style.css"
];

/// A program that does not ask for HTML gets the status.
pub async fn front_page(State(site): State<Arc<Site>>, headers: HeaderMap) -> Answer {
    if headers.get(ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("text/html")) {
        return Ok(Html(include_str!("../console/index.html")).into_response());
    }
    Ok(llap_http::blocking(move || hive::status(&site)).await?)
}

pub async fn file(Path(wanted): Path<String>) -> Answer {
    let (name, text) = FILES.into_iter().find(|(name, _)| *name == wanted).ok_or_else(Failure::not_found)?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/json",
    };
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
