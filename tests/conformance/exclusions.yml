# Scenarios or checks of the official suite that do not apply, by the start of their name, each with the reason.
logging-set-level: Logging is declared on stdio only.
tools-call-with-logging: Logging is declared on stdio only.
tools-call-with-progress: Progress is optional, and would need an event stream, which buffered Lambda cannot send.
tools-call-sampling: No tool samples, and a stateless server cannot send requests to a client.
tools-call-elicitation: No tool asks the user anything, and a stateless server cannot send requests to a client.
elicitation-: As above.
input-required-result-: No tool, prompt or resource needs a second round.
resources-subscribe: Subscriptions to resources are not declared.
resources-unsubscribe: Subscriptions to resources are not declared.
server-sse-polling: Replies are plain JSON, so there is no stream to resume.
http-custom-header-server-validation: No argument has x-mcp-header.
sep-2575-server-rejects-undeclared-capability: No tool needs a capability of the client.
sep-2575-missing-capability-http-400: As above.
