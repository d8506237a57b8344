//! The token that stands for credentials over HTTP: a user and a time of expiry, signed.
//!
//! The key is made at each start, so a restart voids all tokens. Clients then log in again by themselves.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::HeaderValue;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use llap_core::{Error, Result};
use parking_lot::Mutex;
use ring::hmac;

use crate::{Identity, Settings, invalid};

pub const NAME: &str = "hive.server2.auth";
const PREFIX: &str = "hive.server2.thrift.http.cookie.";

pub struct Cookies {
    key: hmac::Key,
    started: Instant,
    lifetime: Duration,
    /// What follows the value in `Set-Cookie`. `None` if tokens are not to travel in cookies.
    attributes: Option<String>,
    /// Each user's at the last login. They could outgrow a cookie.
    groups: Mutex<HashMap<String, Vec<String>>>,
}

impl Cookies {
    pub fn new(settings: &Settings, uses_tls: bool) -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new());
        let key = key.map_err(|cause| Error::io("make a key for cookies", cause))?;
        let setting = |name: &str| settings.get(&format!("{PREFIX}{name}"));
        let is_on = |name| !setting(name).is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let lifetime = setting("max.age").and_then(|seconds| seconds.parse().ok());
        let lifetime = lifetime.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let lifetime =
            lifetime.ok_or_else(|| invalid(format!("{PREFIX}max.age must be a second or more")))?;
        let mut attributes = format!("; Max-Age={}; SameSite=Strict", lifetime.as_secs());
        for (name, value) in [("domain", setting("domain")), ("path", setting("path").or(Some("/")))] {
            let Some(value) = value else { continue };
            if !value.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';') {
                return Err(invalid(format!("{PREFIX}{name}={value} cannot be part of a cookie")));
            }
            attributes += &format!("; {name}={value}");
        }
        attributes += if uses_tls { "; Secure" } else { "" };
        attributes += if is_on("is.httponly") { "; HttpOnly" } else { "" };
        let attributes = is_on("auth.enabled").then_some(attributes);
        Ok(Self { key, started: Instant::now(), lifetime, attributes, groups: Mutex::default() })
    }

    pub fn are_enabled(&self) -> bool {
        self.attributes.is_some()
    }

    /// The value of `Set-Cookie`.
    pub fn header(&self, token: &str) -> Option<HeaderValue> {
        format!("{NAME}={token}{}", self.attributes.as_ref()?).try_into().ok()
    }

    /// The token holds only as long as [`Cookies::check`] finds the same `epoch` for the user.
    pub fn issue(&self, identity: &Identity, epoch: &str, now: Instant) -> String {
        self.groups.lock().insert(identity.user.clone(), identity.groups.clone());
        let expiry = (now - self.started + self.lifetime).as_millis();
        let claim = format!("{expiry}.{}", BASE64.encode(&identity.user));
        let signature = hmac::sign(&self.key, format!("{claim} {epoch}").as_bytes());
        format!("{claim}.{}", BASE64.encode(signature))
    }

    pub fn check(
        &self,
        token: &str,
        epoch_of: impl FnOnce(&str) -> String,
        now: Instant,
    ) -> Option<Identity> {
        let (claim, signature) = token.rsplit_once('.')?;
        let (expiry, user) = claim.split_once('.')?;
        let user = String::from_utf8(BASE64.decode(user).ok()?).ok()?;
        let signed = format!("{claim} {}", epoch_of(&user));
        hmac::verify(&self.key, signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        Duration::from_millis(expiry.parse().ok()?).checked_sub(now - self.started)?;
        let groups = self.groups.lock().get(&user)?.clone();
        Some(Identity { user, groups })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_until_it_expires_or_changes() {
        let settings = Settings([(format!("{PREFIX}max.age"), "60".into())].into());
        let [cookies, other] = [(); 2].map(|()| Cookies::new(&settings, false).unwrap());
        let (ann, now) = (Identity { user: "a.n;n".into(), groups: vec!["sales".into()] }, Instant::now());
        let token = cookies.issue(&ann, "1", now);
        assert_eq!(cookies.check(&token, |_| "1".into(), now + Duration::from_secs(59)).as_ref(), Some(&ann));
        assert_eq!(cookies.check(&token, |_| "1".into(), now + Duration::from_secs(61)), None);
        assert_eq!(cookies.check(&token, |_| "2".into(), now), None);
        assert_eq!(cookies.check(&other.issue(&ann, "1", now), |_| "1".into(), now), None);
        for position in 0..token.len() {
            let mut changed = token.clone();
            changed.replace_range(
                position..=position,
                if token[position..].starts_with('7') { "8" } else { "7" },
            );
            assert_eq!(cookies.check(&changed, |_| "1".into(), now), None);
            assert_eq!(cookies.check(&token[..position], |_| "1".into(), now), None);
        }
    }
}
