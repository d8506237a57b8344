//! Who has sent an HTTP request, by its `Authorization` header or its cookie.
//!
//! Whether a page of another origin may have made a browser send it is for each port to judge.

use std::net::IpAddr;
use std::time::Instant;

use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use llap_http::Connection;

use crate::{Gate, Identity, cookies, peer};

pub struct Visitor {
    /// Without authentication it is only the name that Basic claims, if any.
    pub identity: Option<Identity>,
    /// For the response: a new cookie, and Kerberos's proof of who we are.
    pub headers: HeaderMap,
    /// After a login, what the client may send as `Authorization: Bearer TOKEN` from then on.
    pub token: Option<String>,
}

/// As a response, it is plain text.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
    /// The values of `WWW-Authenticate`.
    pub challenges: Vec<&'static str>,
}

#[derive(Debug, PartialEq)]
enum Credentials<'a> {
    Basic { user: String, password: String },
    Negotiate(Vec<u8>),
    Bearer(&'a str),
}

/// Remembered for a connection.
#[derive(Clone)]
struct IsOwnUser(bool);

impl Gate {
    /// Takes Basic, Negotiate, our cookie, or a [`Visitor::token`]. Without authentication, it takes only
    /// the daemon's own operating-system user. It may block for seconds.
    pub fn check_http(&self, headers: &HeaderMap, connection: &Connection) -> Result<Visitor, Refusal> {
        let credentials =
            headers.get(AUTHORIZATION).and_then(|value| Credentials::parse(value.to_str().ok()?));
        let known = |identity| Visitor { identity, headers: HeaderMap::new(), token: None };
        let Some(cookies) = self.cookies() else {
            if !connection.remember(|| IsOwnUser(peer::is_own_user(connection.client, connection.server))).0 {
                return Err(Refusal::new(StatusCode::FORBIDDEN, peer::REFUSAL));
            }
            return Ok(known(match credentials {
                Some(Credentials::Basic { user, .. }) => Some(Identity::named(&user)),
                _ => None,
            }));
        };
        let check = |token| cookies.check(token, |user| self.epoch_of(user), Instant::now());
        let of_cookie = || cookie_values(headers).filter(|_| cookies.are_enabled()).find_map(check);
        // A gateway may keep one user's cookie while it sends another's credentials.
        let remembered = match &credentials {
            None => of_cookie(),
            Some(Credentials::Basic { user, .. }) => {
                of_cookie().filter(|it| it.user == self.spelling_of(user))
            }
            Some(Credentials::Bearer(token)) => check(token),
            Some(Credentials::Negotiate(_)) => None,
        };
        if remembered.is_some() {
            return Ok(known(remembered));
        }
        // Read before the password is checked, so that a change in between voids the new token.
        let epoch = match &credentials {
            Some(Credentials::Basic { user, .. }) => Some(self.epoch_of(user)),
            _ => None,
        };
        let (identity, mut headers) = self.log_in(credentials, connection.from())?;
        let epoch = epoch.unwrap_or_else(|| self.epoch_of(&identity.user));
        let token = cookies.issue(&identity, &epoch, Instant::now());
        headers.extend(cookies.header(&token).map(|cookie| (SET_COOKIE, cookie)));
        Ok(Visitor { identity: Some(identity), headers, token: Some(token) })
    }

    fn log_in(
        &self,
        credentials: Option<Credentials>,
        from: IpAddr,
    ) -> Result<(Identity, HeaderMap), Refusal> {
        let unauthorized = |reason: &str| {
            let negotiate = self.kerberos().map(|_| "Negotiate");
            let basic = self.takes_passwords().then_some(r#"Basic realm="llap", charset="UTF-8""#);
            let challenges = negotiate.into_iter().chain(basic).collect();
            Refusal { challenges, ..Refusal::new(StatusCode::UNAUTHORIZED, reason) }
        };
        let crowded = || Refusal::new(StatusCode::TOO_MANY_REQUESTS, "Too many logins at once");
        let _stranger = self.admit(from).ok_or_else(crowded)?;
        let (identity, proof) = match credentials {
            Some(Credentials::Basic { user, password }) if self.takes_passwords() => {
                self.check_password(&user, &password, from).map(|identity| (identity, Vec::new()))
            }
            Some(Credentials::Negotiate(token)) if self.kerberos().is_some() => {
                self.check_token(&token, from)
            }
            _ => return Err(unauthorized(self.demand())),
        }
        .map_err(|error| unauthorized(error.message()))?;
        let proof = (!proof.is_empty()).then(|| format!("Negotiate {}", BASE64_STANDARD.encode(proof)));
        let proof = proof.and_then(|proof| HeaderValue::try_from(proof).ok());
        Ok((identity, proof.into_iter().map(|proof| (WWW_AUTHENTICATE, proof)).collect()))
    }
}

impl Refusal {
    pub fn new(status: StatusCode, reason: &str) -> Self {
        Self { status, reason: reason.to_owned(), challenges: Vec::new() }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenges =
            self.challenges.into_iter().map(|it| (WWW_AUTHENTICATE, HeaderValue::from_static(it)));
        (self.status, HeaderMap::from_iter(challenges), self.reason + "\n").into_response()
    }
}

impl<'a> Credentials<'a> {
    fn parse(header: &'a str) -> Option<Self> {
        let (scheme, value) = header.split_once(' ')?;
        // Hive's JDBC driver writes `Negotiate : TOKEN`.
        let value = value.trim_start_matches([' ', ':']);
        // Go's Flight clients leave the padding out.
        let decode =
            || base64::prelude::BASE64_STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok();
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => {
                let pair = String::from_utf8(decode()?).ok()?;
                let (user, password) = pair.split_once(':')?;
                Some(Self::Basic { user: user.to_owned(), password: password.to_owned() })
            }
            "negotiate" => decode().map(Self::Negotiate),
            "bearer" => Some(Self::Bearer(value.trim())),
            _ => None,
        }
    }
}

fn cookie_values(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(COOKIE).into_iter().filter_map(|list| list.to_str().ok());
    let values = lists.flat_map(|list| list.split(';')).filter_map(|pair| pair.trim().split_once('='));
    values.filter(|(name, _)| *name == cookies::NAME).map(|(_, value)| value.trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_example_of_rfc_7617() {
        let expected = Credentials::Basic { user: "Aladdin".into(), password: "open sesame".into() };
        for header in ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "basic  QWxhZGRpbjpvcGVuIHNlc2FtZQ"] {
            assert_eq!(Credentials::parse(header).as_ref(), Some(&expected));
        }
        assert_eq!(Credentials::parse("Negotiate : YQ=="), Some(Credentials::Negotiate(b"a".into())));
        for header in ["Basic", "Basic !", "Basic QWxhZGRpbg==", "Digest x", ""] {
            assert_eq!(Credentials::parse(header), None);
        }
    }

    #[test]
    fn finds_our_cookie_among_others() {
        let lists = ["a=1; hive.server2.auth=\"x\"", "my.hive.server2.auth=y;hive.server2.auth=z"];
        let headers = HeaderMap::from_iter(lists.map(|list| (COOKIE, HeaderValue::from_static(list))));
        assert_eq!(cookie_values(&headers).collect::<Vec<_>>(), ["x", "z"]);
    }
}
