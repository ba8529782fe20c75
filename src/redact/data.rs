//! Masks credentials in a back end's reply as it comes in, before a tool can copy, cut or draw them.
//!
//! Only the secret part of a value goes, so `redis://app:***@db` still tells one target from another.

use std::{borrow::Cow, collections::HashSet, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

use super::{MASK, USERINFO, compile, names, tag};
use crate::short_text::is_same;

/// Prometheus passes a label with this prefix to the target as a URL parameter.
pub(super) const PARAMETER: &str = "__param_";
/// A URL may be percent-encoded inside a parameter of another. Past this depth the whole parameter is masked.
const DEEPEST_ENCODING: usize = 3;
/// The secrets of a reply that are looked for inside its other strings.
const MOST_SOUGHT: usize = 8;

/// The value of one label, or of one field of a reply.
pub fn label<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    Masker::with_tags().field(name, value)
}

/// As [`label`], but quicker for the labels of a reply's series, which nearly all have the same few names.
#[derive(Default)]
pub struct LabelMasker {
    /// Names that do not say that their value is a secret.
    names: Vec<String>,
}

impl LabelMasker {
    const MOST_NAMES: usize = 64;

    pub fn mask<'a>(&mut self, name: &str, value: &'a str) -> Cow<'a, str> {
        match self.is_plain(name, value) {
            true => value.into(),
            false => label(name, value),
        }
    }

    /// True only where [`label`] would mask nothing.
    fn is_plain(&mut self, name: &str, value: &str) -> bool {
        if !self.names.iter().any(|known| is_same(known, name)) {
            if self.names.len() == Self::MOST_NAMES
                || name.len() > 200
                || parameter_of(name).is_some()
                || names::is_secret_name(name)
            {
                return false;
            }
            self.names.push(name.into());
        }
        !may_have_login_or_pair(value) && !super::shapes::may_have_one(value)
    }
}

/// The URL parameter that a label stands for.
fn parameter_of(name: &str) -> Option<&str> {
    name.strip_prefix(PARAMETER).or(name.strip_prefix("__tmp_"))
}

/// Whether the text may have `user:password@` or `name=value`.
fn may_have_login_or_pair(text: &str) -> bool {
    text.bytes().any(|c| matches!(c, b'@' | b'='))
}

/// Any text, such as an error that quotes a URL.
pub(super) fn addresses(text: &str) -> Cow<'_, str> {
    match text.contains(['?', '@']) {
        true => Masker::default().text(text, 0),
        false => text.into(),
    }
}

/// What the strings of a JSON text are.
#[derive(Clone, Copy)]
pub enum Strings<'a> {
    Fields,
    /// The values of this label, in a list.
    ValuesOf(&'a str),
    /// The field `yaml` holds Prometheus's configuration.
    PrometheusConfig,
    /// The field `original` holds Alertmanager's, whose matchers are compared with masked labels.
    AlertmanagerConfig,
}

/// A JSON text with each string masked. A secret that is found in one field is masked in the others too, since
/// relabelling may have copied it.
pub fn json<'a>(text: &'a str, strings: Strings) -> Cow<'a, str> {
    let mut masker = Masker::with_tags();
    let masked = masker.json(text, strings);
    if masker.found.is_empty() {
        return masked;
    }
    drop(masked);
    masker.json(text, strings)
}

/// Whether a label's value, or a pattern for it, has a mask where [`label`] puts one.
pub fn has_mask(name: &str, value: &str) -> bool {
    let value = tag::untagged(value).replace('\\', "");
    let places = ["***@", "***%40", "=***", "%3D***", "='***", " ***", "/***"];
    places.iter().any(|place| value.contains(place))
        || value == MASK && (name.starts_with("__") || names::is_secret_name(name))
}

/// The text without the masks of logins. The rest of an address says what it names, whatever its password is.
pub fn without_masked_logins(text: &str) -> String {
    text.replace("***@", "@").replace("***%40", "%40")
}

#[derive(Default)]
pub(super) struct Masker {
    /// The secrets that were masked so far.
    found: HashSet<String, foldhash::fast::FixedState>,
    /// Whether the masks of values tell one secret from another.
    has_tags: bool,
}

impl Masker {
    pub fn with_tags() -> Self {
        Self {
            has_tags: true,
            ..Self::default()
        }
    }

    fn mask_of(&self, secret: &str) -> Cow<'static, str> {
        if self.has_tags {
            tag::tagged_mask(secret).into()
        } else {
            MASK.into()
        }
    }

    fn remember(&mut self, secret: &str) {
        // A password such as `postgres` is also a job's name, and masking that would give the password away.
        let is_word = secret.len() < 12 && secret.bytes().all(|c| c.is_ascii_lowercase());
        if secret.len() >= 6 && !is_word && !secret.starts_with(MASK) {
            self.found.insert(secret.into());
        }
    }

    fn hide(&mut self, secret: &str) -> Cow<'static, str> {
        self.remember(secret);
        self.mask_of(secret)
    }

    /// The rest of an address tells it from others, so this mask needs no tag.
    fn hide_password(&mut self, secret: &str) -> &'static str {
        self.remember(secret);
        MASK
    }

    pub fn field<'a>(&mut self, name: &str, value: &'a str) -> Cow<'a, str> {
        if let Some(parameter) = parameter_of(name) {
            return self.parameter(parameter, value);
        }
        if !names::is_secret_name(name) {
            return self.value(false, value);
        }
        let is_sure = names::is_always_secret(name) || names::looks_generated(value);
        let is_object_name = value
            .bytes()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-./".contains(&c));
        if name.starts_with("__meta_") && !is_sure && is_object_name && !says_nothing(value) {
            // It probably names a Kubernetes Secret, and other labels may hold the same name.
            return self.mask_of(value);
        }
        let is_sentence = value.matches(' ').count() > 2 && !name.ends_with("phrase");
        self.value(name.starts_with("__") || is_sure && !is_sentence, value)
    }

    pub fn parameter<'a>(&mut self, name: &str, value: &'a str) -> Cow<'a, str> {
        let is_secret =
            names::is_secret_parameter(name) || name != "target" && names::looks_generated(value);
        self.value(is_secret && !names_a_profile(name, value), value)
    }

    pub fn value<'a>(&mut self, is_secret: bool, value: &'a str) -> Cow<'a, str> {
        if is_secret && !says_nothing(value) || self.found.contains(value) {
            return self.hide(value);
        }
        let mut masked = self.text(value, 0);
        // Relabelling may have joined a secret to other text. One target has only a few.
        for secret in self
            .found
            .iter()
            .take(MOST_SOUGHT)
            .filter(|secret| secret.len() >= 8)
        {
            if masked.contains(secret) {
                masked = masked.replace(secret, MASK).into();
            }
        }
        match super::shapes::mask(&masked) {
            Cow::Owned(without_shapes) => without_shapes.into(),
            Cow::Borrowed(_) => masked,
        }
    }

    fn text<'a>(&mut self, text: &'a str, depth: usize) -> Cow<'a, str> {
        if !may_have_login_or_pair(text) {
            return text.into();
        }
        let without_logins = self.logins(text);
        let masked = self.pairs(&without_logins, depth);
        if masked == text {
            text.into()
        } else {
            masked.into()
        }
    }

    /// `scheme://user:password@host`, and the same without a scheme, as MySQL and Oracle write it.
    fn logins<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        static IN_URL: LazyLock<Regex> = LazyLock::new(|| compile(USERINFO));
        static BARE: LazyLock<Regex> = LazyLock::new(|| {
            compile(
                r#"((?:^|[ ="'])[\w.-]+[:/])([^ "'/][^ "']*)@((?-u:\w*)\(|(?-u:[\w.-])+(?::[0-9]{2,5}(?:$|[/?&"' ])|\.[a-z]{2,}/))"#,
            )
        });
        if !text.contains('@') {
            return text.into();
        }
        let in_url = IN_URL.replace_all(text, |found: &Captures| {
            let before = &text[..found.get(0).map_or(0, |all| all.start())];
            let scheme = before
                .rsplit(|c: char| !c.is_ascii_alphabetic())
                .next()
                .unwrap_or_default();
            format!(
                "://{}@",
                self.login(scheme, &found[0]["://".len()..found[0].len() - 1])
            )
        });
        let bare = BARE.replace_all(&in_url, |found: &Captures| {
            let is_address = ["sip:", "sips:", "mailto:", "xmpp:"]
                .iter()
                .any(|scheme| found[1].ends_with(scheme));
            let password = if is_address {
                &found[2]
            } else {
                self.hide_password(&found[2])
            };
            format!("{}{password}@{}", &found[1], &found[3])
        });
        bare.into_owned().into()
    }

    /// The user stays, unless it is the key: some services take one there, with no password or a fixed one.
    fn login(&mut self, scheme: &str, login: &str) -> String {
        let takes_a_key =
            ["http", "https", "redis", "rediss", "nats", "ws", "wss"].contains(&scheme);
        match login.split_once(':') {
            Some((user, password))
                if !super::is_fixed_password(password) && !names::looks_generated(user) =>
            {
                format!("{user}:{}", self.hide_password(password))
            }
            None if !takes_a_key && !names::looks_generated(login) => login.into(),
            _ => self.hide_password(login).into(),
        }
    }

    /// `name=value`, in a URL's query or a connection string.
    fn pairs(&mut self, text: &str, depth: usize) -> String {
        let (mut masked, mut copied) = (String::new(), 0);
        // Where the value that was last looked at ends, so that no text is searched twice.
        let mut searched = 0;
        for (equals, _) in text.match_indices('=') {
            if equals < copied {
                continue;
            }
            let before = text[..equals]
                .trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
            let (name, start) = (&text[before.len()..equals], equals + 1);
            let mut replace = |range: Range<usize>, with: &str| {
                masked.extend([&text[copied..start + range.start], with]);
                copied = start + range.end;
            };
            let (rest, separator) = (&text[start..], before.chars().next_back());
            if let Some(range) = secret_after(separator, name, rest) {
                let mask = self.hide(&rest[range.clone()]);
                replace(range, &mask);
            } else if start > searched {
                let value = rest.split(ends_value).next().unwrap_or_default();
                searched = start + value.len();
                if let Some(inner) = self.encoded(value, depth) {
                    replace(0..value.len(), &inner);
                }
            }
        }
        masked + &text[copied..]
    }

    /// A parameter's value once masked, if it is a known secret or holds one under its percent-encoding.
    fn encoded(&mut self, value: &str, depth: usize) -> Option<String> {
        let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        if self.found.contains(&*decoded) || decoded != value && depth == DEEPEST_ENCODING {
            return Some(MASK.into());
        } else if decoded == value {
            return None;
        }
        let inner = self.text(&decoded, depth + 1);
        (inner != decoded).then(|| url::form_urlencoded::byte_serialize(inner.as_bytes()).collect())
    }

    fn json<'a>(&mut self, text: &'a str, strings: Strings) -> Cow<'a, str> {
        let (mut masked, mut copied, mut key) = (String::new(), 0, "");
        let mut next = 0;
        while let Some(place) = next_string(text, next) {
            next = place.end;
            let (literal, written) = (&text[place.clone()], &text[place.start + 1..place.end - 1]);
            if text[next..].trim_start().starts_with(':') {
                key = written;
                continue;
            }
            let value: Cow<str> = match written.contains('\\') {
                true => serde_json::from_str::<String>(literal).map_or(written.into(), Cow::from),
                false => written.into(),
            };
            let safe = match strings {
                Strings::ValuesOf(label) if matches!(key, "" | "data") => self.field(label, &value),
                Strings::PrometheusConfig if key == "yaml" => super::config::mask(&value),
                Strings::AlertmanagerConfig if key == "original" => {
                    super::config::mask_by(Self::with_tags(), &value)
                }
                _ => self.field(key, &value),
            };
            if safe != value {
                masked.extend([
                    &text[copied..place.start],
                    &serde_json::Value::from(safe).to_string(),
                ]);
                copied = next;
            }
        }
        if copied == 0 {
            text.into()
        } else {
            (masked + &text[copied..]).into()
        }
    }
}

fn says_nothing(value: &str) -> bool {
    [
        "", "<secret>", "true", "false", "yes", "no", "0", "1", "enabled", "disabled", "none",
    ]
    .iter()
    .any(|word| word.eq_ignore_ascii_case(value))
}

/// The SNMP exporter's `auth` is the name of a profile in its own file, such as `public_v2`.
fn names_a_profile(parameter: &str, value: &str) -> bool {
    parameter == "auth"
        && ["_v1", "_v2", "_v2c", "_v3"]
            .iter()
            .any(|version| value.ends_with(version))
}

fn ends_value(c: char) -> bool {
    c.is_whitespace() || matches!(c, '&' | '"' | '\'')
}

/// Where the secret is in the text after `name=`, if the name says that there is one.
fn secret_after(separator: Option<char>, name: &str, rest: &str) -> Option<Range<usize>> {
    let is_secret = match separator {
        Some('?' | '&') => names::is_secret_parameter(name),
        _ => names::is_secret_name(name) || name.eq_ignore_ascii_case("pwd"),
    };
    let is_secret_label = name
        .strip_prefix(PARAMETER)
        .is_some_and(names::is_secret_parameter);
    let range = match rest
        .chars()
        .next()
        .filter(|_| is_secret || is_secret_label)?
    {
        quote @ ('"' | '\'') if names::is_always_secret(name) || is_secret_label => {
            1..1 + rest[1..].find(quote)?
        }
        // ODBC's quotes.
        '{' if !rest.starts_with("{{") => 0..rest.find('}')? + 1,
        // PromQL's operators, and a template's field.
        '=' | '~' | '{' => return None,
        first => {
            // At the start of a connection string, no separator before it says that `;` ends it.
            let ends_at_semicolon = separator.is_none() && first != ';';
            let ends = |c| {
                ends_value(c)
                    || matches!(c, ',' | ';') && Some(c) == separator
                    || c == ';' && ends_at_semicolon
            };
            0..rest.find(ends).unwrap_or(rest.len())
        }
    };
    let value = &rest[range.clone()];
    (!says_nothing(value) && !names_a_profile(name, value)).then_some(range)
}

/// The next JSON string, with its quotes.
fn next_string(text: &str, from: usize) -> Option<Range<usize>> {
    let start = from + text[from..].find('"')?;
    let mut is_escaped = false;
    let length = text[start + 1..].bytes().position(|c| {
        let is_end = c == b'"' && !is_escaped;
        is_escaped = c == b'\\' && !is_escaped;
        is_end
    })?;
    Some(start..start + length + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_part_of_a_value_goes() {
        for (value, masked) in [
            ("redis://app:Zq8x@db:6379", "redis://app:***@db:6379"),
            ("redis://:Zq8x@db", "redis://:***@db"),
            ("https://Zq8x@git/x", "https://***@git/x"),
            ("https://Zq8x:x-oauth-basic@git/x", "https://***@git/x"),
            ("app:Zq/8x@tcp(db:3306)/shop", "app:***@tcp(db:3306)/shop"),
            ("app/Zq8x@db:1521/shop", "app/***@db:1521/shop"),
            (
                "host=db password='Zq 8x' user=a",
                "host=db password='***' user=a",
            ),
            (
                "Server=db;Uid=a;Pwd=Zq8x;Port=1",
                "Server=db;Uid=a;Pwd=***;Port=1",
            ),
            (",token=Zq8x,prod,", ",token=***,prod,"),
            ("Pwd={Zq;8x};Server=db", "Pwd=***;Server=db"),
            ("Pwd=Zq8x;Server=db", "Pwd=***;Server=db"),
            (
                "app:Zq8x@db.example.com/shop",
                "app:***@db.example.com/shop",
            ),
            ("run --password Zq8x -v", "run --password *** -v"),
            (
                "http://e/m?module=a&key=Zq8x&b=1",
                "http://e/m?module=a&key=***&b=1",
            ),
            (
                "http://e/m?target=redis%3A%2F%2Fa%3AZq8x%40db",
                "http://e/m?target=redis%3A%2F%2Fa%3A***%40db",
            ),
            (
                "http://e/m?target=http%3A%2F%2Fa%3Fsig%3DZq8x",
                "http://e/m?target=http%3A%2F%2Fa%3Fsig%3D***",
            ),
        ] {
            assert_eq!(tag::untagged(&label("instance", value)), masked);
            assert!(has_mask("instance", masked), "{masked}");
        }
    }

    #[test]
    fn ordinary_labels_queries_and_templates_stay() {
        for (name, value) in [
            ("image", "nginx:1.25@sha256:12345abc"),
            ("image", "ghcr.io/a/b@sha256:0123456789abcdef"),
            ("owner", "mailto:ann@example.org"),
            ("image_id", "docker-pullable://nginx@sha256:12345abc"),
            ("repo", "ssh://git@example.org/a"),
            ("peer", "sip:ann@pbx.example:5060"),
            ("has_password", "no"),
            ("reset_password", "Ask the team on call to do it."),
            ("__param_auth", "public_v2"),
            ("secret", "default-token-x7k2p"),
            ("token", "ETH"),
            (
                "query",
                r#"job:up{token="a",secret=~"b"} @ 1700000000 == 1"#,
            ),
            ("link", "https://g/d?token={{ $labels.a }}&q=100%25"),
            ("__param_module", "http_2xx"),
            ("__meta_annotation_uses_token", "true"),
        ] {
            assert_eq!(label(name, value), value);
        }
    }

    #[test]
    fn a_secret_that_relabelling_copied_goes_too() {
        let target = r#"{"labels":{"a":"Zq8x-Zq8x","job":"postgres"},"url":"/?x=1\u0026y=Zq8x-Zq8x","d":{"__param_pass":"Zq8x-Zq8x","password":"postgres"}}"#;
        assert_eq!(
            tag::untagged(&json(target, Strings::Fields)),
            r#"{"labels":{"a":"***","job":"postgres"},"url":"/?x=1&y=***","d":{"__param_pass":"***","password":"***"}}"#
        );
    }

    #[test]
    fn the_name_of_a_kubernetes_secret_masks_no_other_label() {
        let target = r#"{"job":"checkout-api","__meta_annotation_tls_secret":"checkout-api"}"#;
        assert!(
            json(target, Strings::Fields)
                .starts_with(r#"{"job":"checkout-api","__meta_annotation_tls_secret":"***"#)
        );
    }

    #[test]
    fn the_quick_test_lets_no_secret_through() {
        let names = [
            "job",
            "db_Pass-word",
            "token",
            "__param_key",
            "__tmp_sig",
            "__meta_secret",
            "pw",
            "",
        ];
        let parts = [
            "a://u:",
            "Zq8xZq8xZq8xZq8x",
            "@",
            "password",
            "=",
            ": ",
            "ghp_",
            "AKIA",
            "-",
            "1",
        ];
        let (mut chance, mut plain, mut passed) =
            (fastrand::Rng::with_seed(2), LabelMasker::default(), 0);
        for name in names.into_iter().cycle().take(4000) {
            let value: String = (0..chance.usize(..6))
                .flat_map(|_| chance.choice(parts))
                .collect();
            if plain.is_plain(name, &value) {
                assert_eq!(label(name, &value), value);
                passed += 1;
            }
        }
        assert!(passed > 500, "{passed}");
    }

    #[test]
    fn any_text_is_masked_into_valid_json() {
        let parts = [
            "://", "a", ":", "@", "=", "password", "%3D", "%", "&", "?", "'", "\"", "\\", "é", " ",
            ";",
        ];
        let mut chance = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..12).flat_map(|_| chance.choice(parts)).collect();
            let masked = json(&serde_json::json!([text]).to_string(), Strings::Fields).into_owned();
            assert_eq!(
                serde_json::from_str::<[String; 1]>(&masked).unwrap(),
                [label("", &text)]
            );
        }
    }
}
