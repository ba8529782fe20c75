//! MCP over plain request and reply, in both eras, on every HTTP host.

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{
    HeaderMap, StatusCode,
    header::{self, AsHeaderName},
    request::Parts,
};
use rmcp::model::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Endpoints, reply, reply::Response};
use crate::{
    caller::Caller,
    mcp::{Era, Interrupt, Server},
    text::clip,
};

const MODERN: &str = "2026-07-28";
const META: &str = "io.modelcontextprotocol/";

const HEADER_MISMATCH: ErrorCode = ErrorCode(-32020);

pub struct Rpc(pub std::sync::Arc<Server>);

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    jsonrpc: String,
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
}

/// An id of null is not the same as none.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[async_trait]
impl Endpoints for Rpc {
    async fn mcp(&self, parts: Parts, body: Bytes, caller: Caller) -> Response {
        self.reply(&parts, &body, caller, std::future::pending())
            .await
    }
}

#[derive(Serialize)]
struct Success<'a, T> {
    jsonrpc: &'static str,
    id: &'a Value,
    result: T,
}

impl Rpc {
    /// Answers one message. A tool call ends early at `interrupt`, and is cancelled if this is dropped.
    pub async fn reply(
        &self,
        parts: &Parts,
        body: &[u8],
        caller: Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
    ) -> Response {
        if !text(&parts.headers, header::CONTENT_TYPE)
            .is_some_and(|kind| kind.starts_with("application/json"))
        {
            return reply::text(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type must be application/json.",
            );
        }
        let refuse = |id: &Value, error| reply::rpc_error(StatusCode::BAD_REQUEST, id, error);
        let (id, method, params) = match serde_json::from_slice::<Message>(body) {
            Err(problem) if !problem.is_data() => {
                return refuse(
                    &Value::Null,
                    ErrorData::parse_error(format!("Parse error: {problem}"), None),
                );
            }
            Ok(Message {
                jsonrpc,
                id: Some(id),
                method: Some(method),
                params,
            }) if jsonrpc == "2.0" && (id.is_string() || id.is_i64()) => (id, method, params),
            // A notification, or an answer to a request that we never make.
            Ok(Message {
                jsonrpc,
                id,
                method,
                ..
            }) if jsonrpc == "2.0" && id.is_some() != method.is_some() => {
                return reply::empty(StatusCode::ACCEPTED);
            }
            other => {
                let id = other
                    .ok()
                    .and_then(|message| message.id)
                    .filter(|id| id.is_string() || id.is_i64());
                return refuse(
                    &id.unwrap_or_default(),
                    ErrorData::invalid_request("Not a JSON-RPC message of MCP", None),
                );
            }
        };
        let era = match era(&parts.headers, &method, &params) {
            Ok(era) => era,
            // The older revisions have no such error.
            Err(error) if error.code.0 == -32022 && params.get("_meta").is_none() => {
                return reply::text(StatusCode::BAD_REQUEST, error.message);
            }
            Err(error) => return refuse(&id, error),
        };
        match self
            .0
            .dispatch(&method, params, era, caller, interrupt)
            .await
        {
            Ok(result) => reply::json(
                StatusCode::OK,
                &Success {
                    jsonrpc: "2.0",
                    id: &id,
                    result,
                },
            ),
            Err(error) if era == Era::Modern && error.code == ErrorCode::METHOD_NOT_FOUND => {
                reply::rpc_error(StatusCode::NOT_FOUND, &id, error)
            }
            Err(error) => reply::rpc_error(StatusCode::OK, &id, error),
        }
    }
}

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default().trim())
}

/// In 2026-07-28 the headers must repeat what the body says.
fn era(headers: &HeaderMap, method: &str, params: &Value) -> Result<Era, ErrorData> {
    let meta = |key: &str| {
        params
            .get("_meta")
            .map_or(&Value::Null, |meta| &meta[format!("{META}{key}")])
    };
    let in_header = text(headers, "mcp-protocol-version");
    let in_body = meta("protocolVersion").as_str();
    let mismatch = |name: &str| {
        ErrorData::new(
            HEADER_MISMATCH,
            format!("The header {name} is missing, or differs from the body"),
            None,
        )
    };
    if in_body.is_some() && in_header != in_body {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    let supported = ProtocolVersion::KNOWN_VERSIONS;
    if let Some(version) =
        in_header.filter(|version| supported.iter().all(|known| known.as_str() != *version))
    {
        let data = json!({"supported": supported, "requested": clip(version, 100)});
        return Err(ErrorData::new(
            ErrorCode(-32022),
            "Unsupported protocol version",
            Some(data),
        ));
    }
    if in_header != Some(MODERN) && method != "server/discover" {
        return Ok(Era::Legacy);
    }
    if in_body.is_none() || !meta("clientCapabilities").is_object() {
        return match method {
            "initialize" => Ok(Era::Legacy),
            _ => Err(ErrorData::invalid_params(
                format!("_meta needs {META}protocolVersion and {META}clientCapabilities"),
                None,
            )),
        };
    }
    if text(headers, "mcp-method") != Some(method) {
        return Err(mismatch("Mcp-Method"));
    }
    let name = match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        _ => None,
    };
    let decode = |sent: &str| match sent
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => STANDARD.decode(encoded).ok(),
        None => Some(sent.as_bytes().to_vec()),
    };
    match name {
        Some(name)
            if text(headers, "mcp-name").and_then(decode).as_deref() != Some(name.as_bytes()) =>
        {
            Err(mismatch("Mcp-Name"))
        }
        _ => Ok(Era::Modern),
    }
}
