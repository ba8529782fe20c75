//! Values that are kept elsewhere: `file://PATH`, `secretsmanager://NAME[#KEY]` and `ssm://NAME`.

use serde_json::{Value, json};

use super::{REFERENCE_SCHEMES, Settings, flags, flags::Arity};
use crate::{
    input::{ConfigError, Invalid, files, invalid},
    outbound::{aws, aws::JsonService},
};

/// Replaces a reference with what it names. One may follow a label, as in `Bearer …`, `NAME=…` or `Header: …`.
pub async fn resolve(text: &str) -> Result<String, Invalid> {
    let is_label = |before: &str| {
        before.is_empty() || before.ends_with(['=', ' ', ':']) && !before.contains("://")
    };
    let found = REFERENCE_SCHEMES.iter().find_map(|scheme| {
        Some((
            *scheme,
            text.split_once(scheme)
                .filter(|(before, _)| is_label(before))?,
        ))
    });
    let Some((scheme, (label, name))) = found else {
        return Ok(text.into());
    };
    let value = match scheme {
        "file://" => files::read(&files::beside("".as_ref(), name.as_ref())),
        "ssm://" => {
            fetch(
                aws::SSM,
                "GetParameter",
                name,
                json!({"Name": name, "WithDecryption": true}),
                "/Parameter/Value",
            )
            .await
        }
        _ => {
            let (name, key) = name
                .split_once('#')
                .map_or((name, None), |(name, key)| (name, Some(key)));
            let whole = fetch(
                aws::SECRETS_MANAGER,
                "GetSecretValue",
                name,
                json!({"SecretId": name}),
                "/SecretString",
            )
            .await;
            let field = |whole: &str, key: &str| {
                Some(
                    serde_json::from_str::<Value>(whole).ok()?[key]
                        .as_str()?
                        .to_owned(),
                )
            };
            whole.and_then(|whole| {
                key.map_or(Some(whole.clone()), |key| field(&whole, key))
                    .ok_or("its JSON lacks that key".into())
            })
        }
    };
    match value.as_deref().map(str::trim) {
        Ok("") => Err(invalid!("{scheme}{name} is empty")),
        Ok(value) => Ok(format!("{label}{value}")),
        Err(problem) => Err(invalid!("{scheme}{name}: {problem}")),
    }
}

async fn fetch(
    service: aws::Product,
    operation: &str,
    name: &str,
    input: Value,
    field: &str,
) -> Result<String, Invalid> {
    let reply = JsonService::new(service, name)
        .call(operation, &input)
        .await
        .map_err(|refused| invalid!("{refused}"))?;
    reply
        .pointer(field)
        .and_then(Value::as_str)
        .map(Into::into)
        .ok_or_else(|| "it is not text".into())
}

/// Resolves every setting that may hold a secret.
pub async fn resolve_settings(given: &mut Settings) -> Result<(), ConfigError> {
    for flag in flags::all()
        .filter(|flag| flag.secret && given.is_given(*flag))
        .collect::<Vec<_>>()
    {
        // A list may be kept elsewhere, and so may each of its entries.
        let levels = if matches!(flag.kind, Arity::Many(_)) {
            2
        } else {
            1
        };
        for _ in 0..levels {
            let values = given.list(flag, crate::input::value::text)?;
            let resolved =
                futures::future::try_join_all(values.iter().map(|value| resolve(value))).await;
            let resolved = resolved.map_err(|problem| given.error(flag, problem))?;
            given.replace(flag, resolved);
        }
    }
    Ok(())
}
