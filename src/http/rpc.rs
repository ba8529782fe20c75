//! MCP over plain request and reply, in both eras, on every HTTP host.

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header, request::Parts};
use rmcp::model::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Endpoints,
    reply::{self, Response},
};
use crate::{
    mcp::{Caller, Interrupt, Server},
    render::clip,
};

const MODERN: &str = "2026-07-28";
const META: &str = "io.modelcontextprotocol/";
const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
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
        self.reply(&parts, &body, caller, std::future::pending()).await
    }
}

#[derive(Serialize)]
struct Answer<'a, T> {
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
        mut caller: Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
    ) -> Response {
        if !text(&parts.headers, header::CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("application/json"))
        {
            return reply::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Content-Type must be application/json.");
        }
        let refuse = |id: &Value, error| reply::rpc_error(StatusCode::BAD_REQUEST, id, error);
        let (id, method, params) = match serde_json::from_slice::<Message>(body) {
            Err(problem) if !problem.is_data() => {
                return refuse(&Value::Null, ErrorData::parse_error(format!("Parse error: {problem}"), None));
            }
            Ok(Message { jsonrpc, id: Some(id), method: Some(method), params })
                if jsonrpc == "2.0" && (id.is_string() || id.is_i64()) =>
            {
                (id, method, params)
            }
            // A notification, or an answer to a request that we never make.
            Ok(Message { jsonrpc, id, method, .. }) if jsonrpc == "2.0" && id.is_some() != method.is_some() => {
                return reply::empty(StatusCode::ACCEPTED);
            }
            other => {
                let id = other.ok().and_then(|message| message.id).filter(|id| id.is_string() || id.is_i64());
                return refuse(
                    &id.unwrap_or_default(),
                    ErrorData::invalid_request("Not a JSON-RPC message of MCP", None),
                );
            }
        };
        let is_modern = match era(&parts.headers, &method, &params) {
            Ok(is_modern) => is_modern,
            // The older revisions have no such error.
            Err(error) if error.code.0 == -32022 && params.get("_meta").is_none() => {
                return reply::text(StatusCode::BAD_REQUEST, error.message);
            }
            Err(error) => return refuse(&id, error),
        };
        params
            .get("_meta")
            .and_then(|meta| RequestMetaObject::deserialize(meta).ok())
            .inspect(|meta| caller.read_meta(meta));
        let answer = match method.as_str() {
            "tools/call" => self.call(params, caller, interrupt, is_modern).await.map(|result| success(&id, result)),
            _ => Box::pin(self.answer(&method, params, caller, is_modern)).await.map(|mut result| {
                if is_modern {
                    result["resultType"] = "complete".into();
                    result["_meta"][SERVER_INFO] = json!(Server::implementation());
                } else if let Some(fields) = result.as_object_mut() {
                    fields.retain(|name, _| !matches!(name.as_str(), "resultType" | "ttlMs" | "cacheScope"));
                }
                success(&id, result)
            }),
        };
        match answer {
            Ok(response) => response,
            Err(mut error) => {
                if is_modern && error.code == ErrorCode::RESOURCE_NOT_FOUND {
                    error.code = ErrorCode::INVALID_PARAMS;
                }
                let status = match error.code {
                    ErrorCode::METHOD_NOT_FOUND if is_modern => StatusCode::NOT_FOUND,
                    _ => StatusCode::OK,
                };
                reply::rpc_error(status, &id, error)
            }
        }
    }
}

fn success(id: &Value, result: impl Serialize) -> Response {
    reply::json(StatusCode::OK, &Answer { jsonrpc: "2.0", id, result })
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

/// Whether the request is of 2026-07-28, whose headers must repeat what its body says.
fn era(headers: &HeaderMap, method: &str, params: &Value) -> Result<bool, ErrorData> {
    let meta = |key: &str| params.get("_meta").map_or(&Value::Null, |meta| &meta[format!("{META}{key}")]);
    let (in_header, in_body) = (text(headers, "mcp-protocol-version"), meta("protocolVersion").as_str());
    let mismatch = |name: &str| {
        ErrorData::new(HEADER_MISMATCH, format!("The header {name} is missing, or differs from the body"), None)
    };
    if in_body.is_some() && in_header != in_body {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    let supported = ProtocolVersion::KNOWN_VERSIONS;
    if let Some(version) = in_header.filter(|version| supported.iter().all(|known| known.as_str() != *version)) {
        let data = json!({"supported": supported, "requested": clip(version, 100)});
        return Err(ErrorData::new(ErrorCode(-32022), "Unsupported protocol version", Some(data)));
    }
    if in_header != Some(MODERN) && method != "server/discover" {
        return Ok(false);
    }
    if in_body.is_none() || !meta("clientCapabilities").is_object() {
        return match method {
            "initialize" => Ok(false),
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
    let decode = |sent: &str| match sent.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => STANDARD.decode(encoded).ok(),
        None => Some(sent.as_bytes().to_vec()),
    };
    match name {
        Some(name) if text(headers, "mcp-name").and_then(decode).as_deref() != Some(name.as_bytes()) => {
            Err(mismatch("Mcp-Name"))
        }
        _ => Ok(true),
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, ErrorData> {
    serde_json::from_value(params).map_err(|problem| {
        ErrorData::invalid_params(format!("Invalid params: {}", clip(&problem.to_string(), 300)), None)
    })
}

fn written(result: impl Serialize) -> Result<Value, ErrorData> {
    Ok(json!(result))
}

impl Rpc {
    /// Apart from the other methods, since its result is large and is written without a copy.
    async fn call(
        &self,
        params: Value,
        caller: Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
        is_modern: bool,
    ) -> Result<CallToolResult, ErrorData> {
        let call: CallToolRequestParams = read(params)?;
        let mut result = self.0.call_tool(&call.name, call.arguments.unwrap_or_default(), caller, interrupt).await?;
        result.result_type = is_modern.then_some(ResultType::COMPLETE);
        if is_modern {
            result.meta.get_or_insert_default().insert(SERVER_INFO.into(), json!(Server::implementation()));
        }
        Ok(result)
    }

    async fn answer(&self, method: &str, params: Value, caller: Caller, is_modern: bool) -> Result<Value, ErrorData> {
        let server = &self.0;
        match (method, is_modern) {
            ("tools/list", _) => written(server.list_tools(&caller).await),
            ("resources/list", _) => written(server.list_resources()),
            ("resources/templates/list", _) => written(server.list_resource_templates()),
            ("resources/read", _) => written(server.read_resource(&read::<ReadResourceRequestParams>(params)?.uri)?),
            ("prompts/list", _) => written(server.list_prompts()?),
            ("prompts/get", _) => {
                let get: GetPromptRequestParams = read(params)?;
                written(server.get_prompt(&get.name, &get.arguments.unwrap_or_default())?)
            }
            ("completion/complete", _) => written(server.complete(read(params)?, &caller).await?),
            ("server/discover", true) => written(server.discover()),
            ("initialize", false) => {
                let asked = read::<InitializeRequestParams>(params)?.protocol_version;
                let is_older = ProtocolVersion::KNOWN_VERSIONS.contains(&asked) && asked.as_str() != MODERN;
                written(server.info().with_protocol_version(if is_older {
                    asked
                } else {
                    ProtocolVersion::V_2025_11_25
                }))
            }
            ("ping", false) => Ok(json!({})),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, clip(method, 100).into_owned(), None)),
        }
    }
}
