"""Processes, and what they cost. It reads /proc, so it runs on Linux."""

import http.client
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demo import stack

BINARY = Path(os.environ.get("BUILD_DIR", stack.ROOT / "target/pgo"), "prometheus-mcp")
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-06-18",
}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def show(what: str, value: float, unit: str) -> None:
    print(f"{what:<72}{value:>12.3f} {unit}", flush=True)


def message(method: str, params: Mapping[str, Any]) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def call(tool: str, **arguments: Any) -> str:
    return message("tools/call", {"name": tool, "arguments": arguments})


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


@dataclass
class Running:
    pid: int
    port: int
    started_in: float = 0
    headers: dict[str, str] = field(default_factory=lambda: dict(HEADERS))

    def post(self, body: str, path: str = "/mcp") -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("POST", path, body, self.headers)
        reply = connection.getresponse()
        if session := reply.headers["Mcp-Session-Id"]:
            self.headers["Mcp-Session-Id"] = session
        text = reply.read()
        connection.close()
        if reply.status != 200 or b'"isError":true' in text:
            raise RuntimeError(text[:500])
        return text

    def memory(self, kind: str = "VmRSS") -> float:
        """In MiB."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024

    def cpu(self) -> float:
        """In milliseconds, over all its threads."""
        clock_of_process = ~self.pid << 3 | 2  # As clock_getcpuclockid makes it.
        return time.clock_gettime(clock_of_process) * 1000

    def load(self, folder: Path, body: str, clients: int, seconds: int, path: str = "/mcp") -> dict[str, float]:
        """Runs wrk. A call that is refused or fails counts as a failure."""
        script = [f"wrk.headers['{name}'] = '{value}'" for name, value in self.headers.items()]
        script += [f"wrk.method, wrk.body = 'POST', [==[{body}]==]"]
        script += [
            "function response(status, _, body)",
            "if status ~= 200 or body:find('\"isError\":true') then print('FAILED') end end",
        ]
        script += [
            "function done(s, l) local e = s.errors",
            "print('=', s.requests, e.connect + e.read + e.write + e.timeout, l:percentile(99)) end",
        ]
        (folder / "load.lua").write_text("\n".join(script))
        before, options = self.cpu(), ["-t1", f"-c{clients}", f"-d{seconds}", "--timeout=30", f"-s{folder}/load.lua"]
        report = subprocess.run(
            ["wrk", *options, f"http://127.0.0.1:{self.port}{path}"], capture_output=True, text=True, check=True
        ).stdout
        calls, errors, slowest = map(float, re.split(r"\s+", report.rpartition("=")[2].strip()))
        return {
            "calls": calls,
            "failures": errors + report.count("FAILED"),
            "cpu": (self.cpu() - before) / calls,
            "p99": slowest / 1000,
        }


@contextmanager
def serving(
    command: Sequence[object], env: Mapping[str, str], folder: Path, port: int = 0, is_mcp: bool = True
) -> Iterator[Running]:
    """Starts a server, with PORT in its arguments replaced, and times its first answer."""
    port = port or stack.free_port()
    command = [str(part).replace("PORT", str(port)) for part in command]
    started = time.perf_counter()
    with stack.running(
        command, Path(os.devnull), env={"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    ) as process:
        server = Running(process.pid, port)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.0003)
        if is_mcp:
            server.post(message("initialize", HELLO))
        server.started_in = (time.perf_counter() - started) * 1000
        yield server
