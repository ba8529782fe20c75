"""Our own binaries as real processes, and a plain HTTP client for them."""

import http.client
import json
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema

from demo.stack import ROOT, running, wait_for

BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "target" / "debug"))
BINARY = BUILD / "prometheus-mcp"
MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def environment(home, **variables):
    """Nothing of the developer's own, and no way for a cloud SDK to leave this machine."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing-secret",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "GCE_METADATA_HOST": "127.0.0.1:1",
        **{name: str(value) for name, value in variables.items()},
    }


def as_variables(*flags):
    pairs = (flag.removeprefix("--").partition("=") for flag in flags)
    variables = {}
    for name, _, value in pairs:
        name = "PROMETHEUS_MCP_" + re.sub("[.-]", "_", name).upper()
        variables[name] = ",".join(filter(None, [variables.get(name), value or "true"]))
    return variables


@cache
def output_validators():
    tools = json.loads((ROOT / "tests/golden/tools.json").read_text())
    return {tool["name"]: jsonschema.Draft202012Validator(tool["outputSchema"]) for tool in tools}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Endpoint:
    """Any host's HTTP endpoint."""

    url: str
    log: Path = None
    process: subprocess.Popen = None
    tls: object = None

    def http(self, method, path, body=None, headers=None):
        url = urlsplit(self.url)
        if self.tls:
            connection = http.client.HTTPSConnection(url.netloc, timeout=60, context=self.tls)
        else:
            connection = http.client.HTTPConnection(url.netloc, timeout=60)
        try:
            connection.request(method, url.path + path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def post(self, message, headers=None):
        body = message if isinstance(message, str | bytes) else json.dumps(message)
        usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return self.http("POST", "/mcp", body, usual | (headers or {}))

    def rpc(self, method, params=None, headers=None, meta=None):
        params = (params or {}) | {"_meta": META | (meta or {})}
        required = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
        if name := params.get("name", params.get("uri")):
            required["Mcp-Name"] = name
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, required | (headers or {}))

    def result(self, tool, headers=None, meta=None, /, **arguments):
        reply = self.rpc("tools/call", {"name": tool, "arguments": arguments}, headers, meta)
        assert reply.status == 200 and "result" in reply.json, reply.text
        return reply.json["result"]

    def call(self, tool, headers=None, /, **arguments):
        """The structured content of a call that must succeed, within the budget and true to its schema."""
        result = self.result(tool, headers, **arguments)
        assert not result.get("isError"), result["content"][0]["text"]
        content = result["structuredContent"]
        if tool in output_validators():
            output_validators()[tool].validate(content)
        if arguments.get("detail") != "raw" and arguments.get("truncation_limit") != -1:
            assert len(result["content"][0]["text"].encode()) <= 16384
            assert len(json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode()) <= 16384
        return content

    def fail(self, tool, headers=None, /, **arguments):
        """The structured error of a call that must fail."""
        result = self.result(tool, headers, **arguments)
        assert result.get("isError") and "structuredContent" not in result, result
        return json.loads(result["content"][0]["text"])

    def tools(self, headers=None):
        return {tool["name"]: tool for tool in self.rpc("tools/list", headers=headers).json["result"]["tools"]}

    def metric(self, series):
        lines = self.http("GET", "/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))

    def logs(self):
        return self.log.read_text()


@contextmanager
def container(folder, *flags, env=None, listen="127.0.0.1:0", command=(BINARY, "--mcp.transport=http")):
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "server.log"
    address = [f"--web.listen-address={listen}"] if listen else []
    with running([*command, *address, *flags], log, env=environment(folder, **(env or {}))) as process:

        def port():
            assert process.poll() is None, log.read_text()
            return re.search(r'listening"?[ ,]"?address"?[=:]\S*?:(\d+)["\s]', log.read_text())

        yield Endpoint(f"http://127.0.0.1:{wait_for('the server', port)[1]}", log, process)


def run(folder, *arguments, env=None, stdin=""):
    """Runs the program to its end."""
    command = [BINARY, *map(str, arguments)]
    env = environment(folder, **(env or {}))
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=env, cwd=folder, timeout=60)


def lines(*calls):
    """What a stdio client writes to make these (tool, arguments) calls."""
    params = ({"name": tool, "arguments": arguments, "_meta": META} for tool, arguments in calls)
    messages = ({"jsonrpc": "2.0", "id": at, "method": "tools/call", "params": one} for at, one in enumerate(params))
    return "".join(json.dumps(message) + "\n" for message in messages)
