//! Callers' names and tokens. An entry that could be read in two ways is refused: a wrong guess lets someone in.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    input::{Invalid, invalid},
    redact::Secret,
};

/// Nobody names a caller at this length, and generated tokens reach it.
const LONGER_THAN_A_NAME: usize = 32;

/// Reads `NAME=TOKEN` entries. No error repeats an entry, since any part of it may be the secret.
pub fn read(entries: &[String]) -> Result<Vec<(String, Secret)>, Invalid> {
    let has_names = entries.iter().any(|entry| split(entry).0.is_some());
    let read_one = |(at, entry): (usize, &String)| {
        let (name, token) = split(entry);
        match doubt(name, token, has_names) {
            Some(doubt) => Err(invalid!("entry {} {doubt}", at + 1)),
            None => Ok((
                name.unwrap_or("default").to_owned(),
                Secret::from(token.to_owned()),
            )),
        }
    };
    entries.iter().enumerate().map(read_one).collect()
}

/// A token without a name may end in base64's padding.
fn split(entry: &str) -> (Option<&str>, &str) {
    match entry.split_once('=') {
        Some((_, "=")) if STANDARD.decode(entry.replace(['-', '_'], "+")).is_ok() => (None, entry),
        Some((_, "")) if is_random_base64(entry) => (None, entry),
        Some((name, token)) => (Some(name.trim()), token.trim()),
        None => (None, entry),
    }
}

/// Random base64 changes between capitals, small letters and digits at two characters in three. Words do so at under
/// two in five, even in camel case.
fn is_random_base64(text: &str) -> bool {
    let class = |c: u8| {
        (
            c.is_ascii_uppercase(),
            c.is_ascii_lowercase(),
            c.is_ascii_digit(),
        )
    };
    let changes = text
        .as_bytes()
        .windows(2)
        .filter(|pair| class(pair[0]) != class(pair[1]))
        .count();
    let is_base64 = STANDARD.decode(text.replace(['-', '_'], "+")).is_ok();
    is_base64 && text.len() > LONGER_THAN_A_NAME && changes * 5 > text.len() * 2
}

fn doubt(name: Option<&str>, token: &str, has_names: bool) -> Option<&'static str> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_alphanumeric() || c == '_') && !name.contains('#')
    };
    if token.trim_matches(['=', '"', '\'']).is_empty() {
        Some(
            "has a name and an empty token. Is its variable set? If the whole entry is a token, write default=TOKEN",
        )
    } else if name.is_some_and(|name| !is_name(name)) {
        Some(
            "does not start with a name. A comment is a line that starts with #, and entries take no quotes",
        )
    } else if token.split_whitespace().any(|word| word.starts_with('#')) {
        Some("has a # that may start a comment; put comments on lines of their own")
    } else if token.starts_with("${") || token.starts_with("$(") || token.starts_with("{{") {
        Some("has a placeholder for a token, which nothing has filled in")
    } else if token.contains("://") {
        Some(
            "has an address for a token. A list and its entries may name file://, ssm:// or secretsmanager://, and no more is followed",
        )
    } else if name.is_none() && token.contains(char::is_whitespace) {
        Some("is not NAME=TOKEN")
    } else if name.is_none() && has_names && token.len() < LONGER_THAN_A_NAME {
        Some("may be a name without its token, or a token without a name; write NAME=TOKEN")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(entries: &[&str]) -> Result<Vec<String>, Invalid> {
        let entries: Vec<String> = entries.iter().map(|entry| entry.to_string()).collect();
        let tokens = read(&entries)?;
        Ok(tokens
            .iter()
            .map(|(name, token)| format!("{name}|{}", token.expose()))
            .collect())
    }

    #[test]
    fn padding_is_part_of_a_token() {
        for token in [
            "q3Zr8Lk0Vb7XyN2mP5sTfA9wHcE1uJ4dGi6oRaKxBeY=",
            "q3Zr8Lk0Vb7XyN2mP5sTfA==",
            "plain-token",
        ] {
            assert_eq!(pairs(&[token]).unwrap(), [format!("default|{token}")]);
            assert_eq!(
                pairs(&[&format!("ann = {token}")]).unwrap(),
                [format!("ann|{token}")]
            );
        }
    }

    #[test]
    fn what_might_make_a_token_of_something_else_is_refused_without_repeating_it() {
        for entry in [
            "incident-response-bot=",
            "IncidentResponseBotProd=",
            "IncidentResponderForProductionClusters20240=",
            "bot=\"\"",
            "=hunter2",
            "// retired=hunter2",
            "; retired=hunter2",
            "\"bob=hunter2\"",
            "bob=hunter2 # until May",
            "bob=#hunter2",
            "bob=${hunter2}",
            "bob=vault://hunter2",
            "bob=file:///run/hunter2",
            "bob: hunter2",
            "hunter2",
        ] {
            let problem = pairs(&["ann=anns-token", entry])
                .expect_err(entry)
                .to_string();
            assert!(
                problem.starts_with("entry 2 ") && !problem.contains("hunter2"),
                "{problem}"
            );
        }
    }
}
