"""Lambda on loopback: the runtime API for real function processes, and a stand-in for the gateway before them."""

import base64
import itertools
import json
import os
import queue
import signal
import time
import uuid
from contextlib import ExitStack, contextmanager

from demo.stack import running
from harness.mock import mock
from harness.servers import BUILD, Endpoint, as_variables, environment

FUNCTION = BUILD / "prometheus-mcp-lambda"
REPLY_LIMIT = 6 * 2**20


class Instance:
    """One execution environment. As on Lambda, it is frozen from its reply until its next event."""

    def __init__(self, timeout):
        self.events, self.replies, self.timeout, self.process = queue.Queue(), queue.Queue(), timeout, None

    def runtime_api(self, seen):
        if seen.path.endswith("/next"):
            deadline = lambda: str(int((time.time() + self.timeout) * 1000))
            event = self.events.get()
            return event and (
                200,
                event,
                {"Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()), "Lambda-Runtime-Deadline-Ms": deadline()},
            )
        os.kill(self.process.pid, signal.SIGSTOP)
        self.replies.put(seen)
        return 202, ""

    def invoke(self, event):
        os.kill(self.process.pid, signal.SIGCONT)
        self.events.put(event)
        reply = self.replies.get(timeout=self.timeout)
        assert reply.path.endswith("/response") and len(reply.body) <= REPLY_LIMIT, reply.body[:500]
        return json.loads(reply.body)


def variables(api_url):
    about = {"NAME": "prometheus-mcp", "MEMORY_SIZE": "128", "VERSION": "$LATEST"}
    return {f"AWS_LAMBDA_FUNCTION_{name}": value for name, value in about.items()} | {
        "AWS_LAMBDA_RUNTIME_API": api_url[7:]
    }


def event(kind, stage, seen, encode, authorizer, keep_host):
    headers = {name.lower(): value for name, value in seen.headers.items()}
    headers |= {} if keep_host else {"host": "abc.execute-api.example"}
    body = (base64.b64encode(seen.body) if encode else seen.body).decode()
    context = {"accountId": "1", "apiId": "abc", "requestId": "r", "stage": stage, "authorizer": authorizer}
    common = {"headers": headers, "body": body, "isBase64Encoded": encode}
    if kind == "rest":
        context |= {"httpMethod": seen.method, "path": f"/{stage}{seen.path}", "identity": {}, "requestTimeEpoch": 0}
        every = {name: [value] for name, value in headers.items()}
        return common | {
            "httpMethod": seen.method,
            "path": seen.path,
            "multiValueHeaders": every,
            "requestContext": context,
        }
    path = seen.path if stage == "$default" else f"/{stage}{seen.path}"
    http = {"method": seen.method, "path": path, "protocol": "HTTP/1.1", "sourceIp": "192.0.2.1"}
    context |= {"http": http, "routeKey": "$default", "timeEpoch": 0}
    if kind == "url":
        context["domainName"] = headers["host"] = "abc.lambda-url.us-east-1.on.aws"
    return common | {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": "",
        "requestContext": context,
    }


@contextmanager
def function(
    folder,
    *flags,
    env=None,
    kind="http",
    stage="$default",
    encode=False,
    instances=1,
    timeout=29,
    authorizer=None,
    keep_host=False,
    binary=FUNCTION,
):
    """Requests go to the instances in turn."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        idle, log = queue.Queue(), folder / "function.log"
        for instance in itertools.starmap(Instance, [(timeout,)] * instances):
            api = stack.enter_context(mock(instance.runtime_api))
            stack.callback(instance.events.put, None)
            platform = variables(api.url)
            given = environment(folder, **platform | as_variables(*flags) | (env or {}))
            instance.process = stack.enter_context(running([binary], log, env=given, cwd=binary.parent))
            idle.put(instance)

        def gateway(seen):
            instance = idle.get()
            reply = instance.invoke(event(kind, stage, seen, encode, authorizer, keep_host))
            idle.put(instance)
            headers = reply.get("headers", {}) | {
                k: ", ".join(v) for k, v in reply.get("multiValueHeaders", {}).items()
            }
            assert not reply.get("isBase64Encoded")
            return reply["statusCode"], reply.get("body") or "", headers

        yield Endpoint(stack.enter_context(mock(gateway)).url, log)
