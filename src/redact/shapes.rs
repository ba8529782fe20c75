//! The secrets that give themselves away inside a label's value or an annotation.
//!
//! These are fewer than those that are masked in an error's text, since a wrong guess here changes data.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use super::{JWT, KEY_WITH_PREFIX, MASK, PRIVATE_KEY, WEBHOOK};

const AFTER_A_NAME: [&str; 3] = [
    r"((?i-u:authorization: ?(?:bearer|basic|token) +))[A-Za-z0-9._~+/=-]{6,}",
    r#"((?i-u:password|passwd)(?:" ?: ?"|: | = ))[^ \t\r\n"'{$<*][^ \t\r\n"',;]{3,}"#,
    r#"(--(?i-u:password|token|api-key) )[^ \t\r\n"'{$<*-][^ \t\r\n"']{3,}"#,
];

/// Every label of every series passes through here, so most must be let through without a search.
pub(super) fn may_have_one(text: &str) -> bool {
    const STARTS: [&str; 14] = [
        "eyJ",
        "AKIA",
        "ASIA",
        "gh",
        "github_pat_",
        "gl",
        "xox",
        "sk",
        "rk_",
        "AIza",
        "ya29.",
        "npm_",
        "https://hooks.",
        "https://discord",
    ];
    text.len() >= 14
        && (text.bytes().any(|c| c == b' ' || c == b'"')
            || text.len() >= 20 && STARTS.iter().any(|start| text.starts_with(start)))
}

pub fn mask(text: &str) -> Cow<'_, str> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let all = AFTER_A_NAME
            .into_iter()
            .chain([JWT, KEY_WITH_PREFIX, PRIVATE_KEY, WEBHOOK]);
        super::compile(
            &all.map(|pattern| format!("(?:{pattern})"))
                .collect::<Vec<_>>()
                .join("|"),
        )
    });
    if !may_have_one(text) {
        return text.into();
    }
    ANY.replace_all(text, |found: &Captures| {
        let kept = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |kept| kept.as_str());
        // A name such as `sk-ingress-controller-manager` is words, and so is what follows "password: " in a sentence.
        let is_words = found[0][kept.len()..]
            .split(['-', '_'])
            .all(|part| part.len() < 12 && part.bytes().all(|c| c.is_ascii_lowercase()));
        let is_a_name = kept.is_empty()
            && found[0].starts_with("sk-")
            && found[0].split('-').all(|part| part.len() < 16);
        if is_words || is_a_name {
            found[0].to_owned()
        } else {
            [kept, MASK].concat()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_in_an_annotation_goes_and_prose_stays() {
        for (text, masked) in [
            (
                "curl -H 'Authorization: Bearer Zq8xZq8x' x",
                "curl -H 'Authorization: Bearer ***' x",
            ),
            (r#"{"password":"Zq8xZq8x"}"#, r#"{"password":"***"}"#),
            (
                "log in with password: Zq8xZq8x now",
                "log in with password: *** now",
            ),
            (
                "https://hooks.slack.com/services/T0/B0/Zq8xZq8xZq8x",
                "https://hooks.slack.com/services/***",
            ),
        ] {
            assert_eq!(mask(text), masked);
        }
        for text in [
            "bad password: rejected by the server",
            "password: {{ $labels.a }}",
            "sk-ingress-controller-7d9f8b6c5-x2x4z",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
