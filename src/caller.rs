//! Who makes a request, as far as the host could tell.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderValue};
use rmcp::model::{ClientCapabilities, RequestMetaObject};
use sha2::Sha256;

use crate::{redact, text::clip};

/// The key of all callers who bring no name and no credential.
pub const ANONYMOUS: &str = "anonymous";

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// What goes to Prometheus as `Authorization`, for this request alone.
    pub credential: Option<HeaderValue>,
    /// The name that we or the platform verified.
    pub subject: Option<String>,
    /// Their token lacks the scope for tools that change things.
    pub read_only: bool,
    /// They came over HTTP, and so may not name this machine's files.
    pub remote: bool,
    /// Those of their headers that some source takes.
    pub headers: HeaderMap,
    /// The program that calls, in its own words.
    pub client: Option<String>,
    /// W3C trace context, which goes on to the back end.
    pub trace_context: HeaderMap,
    /// Their client can put a question to them.
    pub can_be_asked: bool,
    /// Their answer to one: the state that we sent with it, and whether they agreed.
    pub answer: Option<(String, bool)>,
    /// A person reads the result, so a tool that can answer in sentences should.
    pub wants_sentences: bool,
    /// When the platform will end the request, as time since the epoch.
    pub deadline: Option<std::time::Duration>,
}

impl Caller {
    /// Takes the trace context from headers, or from `_meta`, if it is well formed.
    pub fn follow_trace(&mut self, parent: Option<&str>, state: Option<&str>) {
        let is_id = |part: &str| part.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        let is_valid = |text: &&str| {
            text.split('-').map(str::len).eq([2, 32, 16, 2]) && text.split('-').all(is_id)
        };
        if let Some(parent) = parent.filter(is_valid) {
            self.trace_context.clear();
            for (name, text) in [
                ("traceparent", Some(parent)),
                ("tracestate", state.filter(|state| state.len() <= 512)),
            ] {
                text.and_then(|text| text.parse().ok())
                    .map(|value| self.trace_context.insert(name, value));
            }
        }
    }

    /// Adds what the message itself says.
    pub fn read_meta(&mut self, meta: &RequestMetaObject) {
        self.follow_trace(meta.get_traceparent(), meta.get_tracestate());
        if let Some(capabilities) = meta.client_capabilities() {
            self.read_capabilities(&capabilities);
        }
        self.client = meta
            .client_info()
            .map(|client| client.name)
            .or(self.client.take());
    }

    pub fn read_capabilities(&mut self, capabilities: &ClientCapabilities) {
        // A client that names no mode of elicitation has forms.
        let modes = capabilities.elicitation.as_ref();
        self.can_be_asked = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
    }

    /// What tells them from other callers in a store. Only a credential is hashed with the key.
    pub fn key(&self, hash_key: &str) -> String {
        match (&self.subject, &self.credential) {
            (Some(subject), _) => format!("user-{}", digest("", subject.as_bytes())),
            (None, Some(credential)) => digest(hash_key, credential.as_bytes()),
            (None, None) => ANONYMOUS.into(),
        }
    }

    pub fn is_known_by_credential(&self) -> bool {
        self.subject.is_none() && self.credential.is_some()
    }

    /// The caller's name for the audit trail, and whether it was verified.
    pub fn user(&self) -> Option<(String, bool)> {
        let claimed = || {
            self.claimed_name()
                .map(|name| (clip(&redact::mask(&name), 200).into(), false))
        };
        self.subject
            .as_ref()
            .map(|subject| (subject.clone(), true))
            .or_else(claimed)
    }

    /// The user of basic auth, or the subject of a JWT, which only the back end checks.
    fn claimed_name(&self) -> Option<String> {
        let (scheme, token) = self.credential.as_ref()?.to_str().ok()?.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("basic") {
            let pair = String::from_utf8(STANDARD.decode(token).ok()?).ok()?;
            return pair
                .split_once(':')
                .filter(|(_, password)| !redact::is_fixed_password(password))
                .map(|(user, _)| user.into());
        }
        unchecked_claims(token)?["sub"].as_str().map(Into::into)
    }
}

/// A JWT's claims, whoever signed it.
pub fn unchecked_claims(token: &str) -> Option<serde_json::Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// A keyed hash, short enough for a store's key.
fn digest(key: &str, text: &[u8]) -> String {
    let hmac =
        Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    hex::encode(&hmac.chain_update(text).finalize().into_bytes()[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verified_name_outranks_a_credential_which_only_its_keyed_hash_stands_for() {
        let with = |subject: Option<&str>, credential: &'static str| Caller {
            subject: subject.map(Into::into),
            credential: Some(HeaderValue::from_static(credential)),
            ..Caller::default()
        };
        assert_eq!(
            with(Some("ann"), "a").key("k"),
            with(Some("ann"), "b").key("other")
        );
        assert_ne!(with(None, "a").key("k"), with(None, "b").key("k"));
        assert_ne!(with(None, "a").key("k"), with(None, "a").key("other"));
        assert_eq!(Caller::default().key("k"), ANONYMOUS);
    }
}
