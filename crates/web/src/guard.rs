//! What every request must pass: its host, its origin, then its user.
//!
//! A browser sends its credentials whichever page asks it to. So the origin is checked even for a
//! user who has logged in, and the host even on loopback, where another site's name may point.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use llap_auth::Identity;
use llap_http::Connection;
use llap_session::{Engine, Origin, Session};

use crate::{Answer, Failure, Site};

/// Scripts and styles come only from this port, and no text can become either.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const CONFINEMENT: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

#[derive(Clone)]
pub struct Caller {
    /// `None` is the operating-system user of this process.
    identity: Option<Identity>,
    address: String,
}

impl Caller {
    pub fn session(&self, engine: &Arc<Engine>) -> Session {
        let Identity { user, groups } =
            self.identity.clone().unwrap_or_else(|| Identity::named(&whoami::username()));
        let session = engine.session(&user);
        session.set_origin(Origin { address: self.address.clone(), groups, ..Origin::default() });
        session
    }
}

pub async fn admit(
    State(site): State<Arc<Site>>,
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Answer {
    let (mut head, body) = request.into_parts();
    let is_called = |host: &str| site.gate.is_called(host) || host.eq_ignore_ascii_case(&site.options.host);
    check_source(&head, is_called).map_err(|reason| Failure(StatusCode::FORBIDDEN, reason.to_owned()))?;
    let (headers, address) = (head.headers.clone(), connection.from().to_string());
    let visitor = match llap_http::blocking(move || site.gate.check_http(&headers, &connection)).await? {
        Ok(visitor) => visitor,
        Err(refusal) => {
            let mut response = Failure(refusal.status, refusal.reason).into_response();
            for challenge in refusal.challenges {
                response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            }
            return Ok(response);
        }
    };
    head.extensions.insert(Caller { identity: visitor.identity, address });
    Ok((visitor.headers, next.run(Request::from_parts(head, body)).await).into_response())
}

pub async fn confine(mut response: Response) -> Response {
    for (name, value) in CONFINEMENT {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

fn check_source(head: &Parts, is_called: impl Fn(&str) -> bool) -> Result<(), &'static str> {
    let header = |name: &str| head.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // HTTP/2 has it in the address. Only a program, such as a health check, can leave it out.
    let authority =
        head.uri.authority().map(|it| it.as_str()).or(header(HOST.as_str())).unwrap_or("localhost");
    let host = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |it| it.0);
    if !is_called(host) {
        return Err("Unknown host: add it to llap.web.hosts");
    }
    // A link may open the console, which does nothing until it is told to.
    let is_link =
        (&head.method, head.uri.path(), header("sec-fetch-dest")) == (&Method::GET, "/", Some("document"));
    let is_foreign = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
    let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest == authority);
    if !header(ORIGIN.as_str()).is_none_or(is_ours) || is_foreign && !is_link {
        return Err("Requests from other origins are refused");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(method: &str, address: &str, headers: &[(&str, &str)]) -> bool {
        let request = Request::builder().method(method).uri(address);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        check_source(&request.body(()).unwrap().into_parts().0, |host| ["localhost", "[::1]"].contains(&host))
            .is_ok()
    }

    #[test]
    fn the_host_must_be_ours_in_either_protocol() {
        assert!(passes("GET", "/", &[]));
        assert!(passes("GET", "/", &[("host", "[::1]")]));
        assert!(passes("GET", "https://localhost:15002/", &[]));
        assert!(!passes("GET", "/", &[("host", "localhost.other.test:15002")]));
        assert!(!passes("GET", "https://other.test:15002/", &[("host", "localhost")]));
    }

    #[test]
    fn another_origin_may_only_link_to_the_console() {
        let (host, foreign) = (("host", "localhost:15002"), ("sec-fetch-site", "same-site"));
        assert!(passes("POST", "/api/sql", &[host, ("origin", "http://localhost:15002")]));
        for origin in ["http://localhost:3000", "http://localhost", "null"] {
            assert!(!passes("POST", "/api/sql", &[host, ("origin", origin)]));
        }
        assert!(passes("GET", "/", &[host, foreign, ("sec-fetch-dest", "document")]));
        assert!(!passes("GET", "/", &[host, foreign, ("sec-fetch-dest", "iframe")]));
        assert!(!passes("GET", "/conf", &[host, foreign, ("sec-fetch-dest", "document")]));
    }
}
