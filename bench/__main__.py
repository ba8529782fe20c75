"""Runs us, the peers and the floors side by side: python -m bench [start] [cost] [large] [docs] [soak] [edge]."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median

from bench.measure import HELLO, Running, call, message, serving, timed
from demo import edge, stack
from harness import aws_lambda
from harness.mock import mock

RELEASE, TOOLS = stack.ROOT / "target/release", stack.ROOT / ".tools"
LIMIT = "--rate-limit.per-minute=100000000"
SMALL, SEARCH = call("query", query="up"), call("docs_search", query="how do I alert on a missing metric")
Start = Callable[[], AbstractContextManager[Running]]


def show(what: str, value: float, unit: str) -> None:
    print(f"{what:<62}{value:>12.3f} {unit}", flush=True)


class Bench:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self.url = folder, url
        # The npm server would listen on every interface.
        (folder / "loopback.cjs").write_text(
            "const {Server} = require('net'), {listen} = Server.prototype;"
            "Server.prototype.listen = function (port, ...rest) {"
            " return listen.call(this, +port, '127.0.0.1', ...rest) };"
        )
        npm = [
            "node",
            "-r",
            folder / "loopback.cjs",
            TOOLS / "peers/node_modules/.bin/prometheus-mcp",
            "http",
            "--port",
            "PORT",
        ]
        # Its Python launcher would add a start-up that is not the server's.
        binary = Path(shutil.copy(next(TOOLS.glob("venv/**/mcp_grafana/bin/mcp-grafana")), folder))
        binary.chmod(0o755)
        # Ours are installed the same way. How a file was written decides how much of it one page fault maps.
        self.binary = shutil.copy(RELEASE / "prometheus-mcp", folder)
        self.bootstrap = shutil.copy(RELEASE / "prometheus-mcp-lambda", folder)
        go = [binary, "-t=streamable-http", "--address=127.0.0.1:PORT", "--usage-stats=disabled"]
        self.npm: Start = partial(serving, npm, {"PROMETHEUS_URL": url}, folder)
        self.grafana: Start = partial(serving, go, {"GRAFANA_URL": "http://127.0.0.1:1"}, folder)

    def ours(self, *flags: str) -> AbstractContextManager[Running]:
        usual = ["--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", f"--prometheus.url={self.url}", LIMIT]
        return serving([self.binary, *usual, *flags], {}, self.folder)

    def start(self) -> None:
        servers: dict[str, Start] = {
            "prometheus-mcp": self.ours,
            "npm prometheus-mcp": self.npm,
            "mcp-grafana": self.grafana,
        }
        for name, start in servers.items():
            runs = []
            for _ in range(11):
                with start() as server:
                    figures = [server.started_in, server.memory()]
                    runs.append(
                        figures
                        + [timed(partial(server.post, first)) for first in (SEARCH, SMALL) if name == "prometheus-mcp"]
                    )
            labels = [
                ("start to first answer", "ms"),
                ("idle memory", "MiB"),
                ("first docs_search", "ms"),
                ("first query", "ms"),
            ]
            for (label, unit), values in zip(labels, zip(*runs, strict=True), strict=False):
                show(f"{name}: {label}", median(values), unit)
        show("prometheus-mcp on Lambda: start to first answer", median(self.cold_start() for _ in range(11)), "ms")

    def cold_start(self) -> float:
        """From the start of the process to its reply to a waiting event. A bare socket is Lambda's runtime API."""
        event = json.dumps(
            {
                "version": "2.0",
                "rawPath": "/mcp",
                "headers": {"host": "h", "content-type": "application/json"},
                "body": message("initialize", HELLO),
                "requestContext": {"http": {"method": "POST", "path": "/mcp"}, "timeEpoch": 0},
            }
        )
        head = f"Lambda-Runtime-Aws-Request-Id: 1\r\nLambda-Runtime-Deadline-Ms: {int(time.time() + 30) * 1000}"
        waiting = f"HTTP/1.1 200 OK\r\n{head}\r\nContent-Length: {len(event)}\r\n\r\n{event}".encode()
        with socket.create_server(("127.0.0.1", 0)) as api:
            env = aws_lambda.variables(f"http://127.0.0.1:{api.getsockname()[1]}")
            env["PROMETHEUS_MCP_PROMETHEUS_URL"] = self.url
            api.settimeout(10)
            started = time.perf_counter()
            with stack.running([self.bootstrap], Path(os.devnull), env=env), api.accept()[0] as line:
                line.settimeout(10)
                line.recv(65536)
                line.sendall(waiting)
                reply = line.recv(65536)
                took = (time.perf_counter() - started) * 1000
        if b'"statusCode":200' not in reply:
            raise RuntimeError(reply)
        return took

    def cost(self) -> None:
        direct = partial(timed, partial(stack.get, f"{self.url}/api/v1/query?query=wide_bytes"))
        wide = median(direct() for _ in range(15))
        servers: list[tuple[str, Start, str]] = [
            ("prometheus-mcp", self.ours, "query"),
            ("npm prometheus-mcp", self.npm, "prometheus_query"),
        ]
        for name, start, tool in servers:
            with start() as server:
                server.load(self.folder, call(tool, query="up"), 8, 2)
                show(
                    f"{name}: CPU per small query", server.load(self.folder, call(tool, query="up"), 8, 8)["cpu"], "ms"
                )
                added = median(
                    timed(partial(server.post, call(tool, query="wide_bytes"))) - direct() for _ in range(31)
                )
                show(f"{name}: latency added to 20,000 series ({wide:.0f} ms direct)", added, "ms")
        port, temporary = (
            stack.free_port(),
            "".join(
                f"{kind}_temp_path {self.folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            ),
        )
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {self.folder}/nginx.pid; events {{}}"
            f"http {{ access_log off; {temporary}"
            f"upstream p {{ server {self.url[7:]}; keepalive 16; }} server {{ listen 127.0.0.1:{port};"
            'location / { proxy_pass http://p; proxy_http_version 1.1; proxy_set_header Connection ""; } } }'
        )
        with serving(
            ["nginx", "-e", os.devnull, "-c", self.folder / "nginx.conf"], {}, self.folder, port, is_mcp=False
        ) as nginx:
            show(
                "nginx: CPU per relayed query", nginx.load(self.folder, "", 8, 8, "/api/v1/query?query=up")["cpu"], "ms"
            )

    def large(self) -> None:
        """Real Prometheus computes the replies, each series from one sample, so its own time is given beside ours."""
        for count in (10, 100, 1000):
            query, times = (
                f'last_over_time(wide_bytes{{shard=~"s0{"0" * (4 - len(str(count - 1)))}.*"}}[1d]) / 7e3 + time()',
                (int(time.time()), 6000),
            )
            with self.ours("--prometheus.timeout=5m") as server:
                request = call("range_query", query=query, start_time=times[0], end_time=times[0] + times[1], step=1)
                took = timed(partial(server.post, request))
                size = len(
                    stack.get(
                        f"{self.url}/api/v1/query_range?"
                        + stack.encode({"query": query, "start": times[0], "end": sum(times), "step": 1})
                    )
                )
                show(f"range reply of {size / 1e6:.0f} MB: our CPU ({took:.0f} ms in all)", server.cpu(), "ms")
                show(f"range reply of {size / 1e6:.0f} MB: peak memory", server.memory("VmHWM"), "MiB")

    def docs(self) -> None:
        archives = {}
        for source in (stack.ROOT / "docs-index/sources").iterdir():
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
                for copy in range(10):
                    archive.add(source / "docs", f"top/docs/{copy}")
            archives[f"/{source.name}"] = (200, packed.getvalue())
        index = f"--docs.index={self.folder}/docs.index"
        with mock(lambda seen: archives[seen.path]) as site:
            subprocess.run(
                [
                    str(RELEASE / "prometheus-mcp"),
                    "docs",
                    "update",
                    index,
                    f"--docs.archive-url={site.url}/{{repository}}",
                ],
                check=True,
            )
        for name, flags in {"built-in index": [], "index ten times the size": [index]}.items():
            starts = []
            for _ in range(11):
                with self.ours(*flags) as server:
                    server.post(SEARCH)
                    starts.append((server.started_in, server.memory("RssAnon")))
            show(f"{name}: start to first answer", median(start[0] for start in starts), "ms")
            show(f"{name}: private memory after a search", median(start[1] for start in starts), "MiB")
            with self.ours(*flags) as server:
                show(f"{name}: CPU per docs_search", server.load(self.folder, SEARCH, 8, 4)["cpu"], "ms")

    def soak(self) -> None:
        with self.ours() as server:
            rounds: list[dict[str, float]] = []
            while sum(one["calls"] for one in rounds) < 1_000_000:
                rounds.append(server.load(self.folder, SMALL, 256, 20) | {"memory": server.memory()})
            show(
                f"256 clients, {sum(one['calls'] for one in rounds):.0f} calls: failures",
                sum(one["failures"] for one in rounds),
                "",
            )
            show("256 clients: memory after 20 s", rounds[0]["memory"], "MiB")
            show("256 clients: memory half way", rounds[len(rounds) // 2]["memory"], "MiB")
            show("256 clients: memory at the end", rounds[-1]["memory"], "MiB")
            show("small calls alone: 99th percentile", server.load(self.folder, SMALL, 2, 5)["p99"], "ms")
            until = time.monotonic() + 5
            large = threading.Thread(
                target=lambda: [
                    server.post(call("query", query="wide_bytes"))
                    for _ in iter(lambda: time.monotonic() < until, False)
                ]
            )
            large.start()
            show(
                "small calls beside 20,000-series ones: 99th percentile",
                server.load(self.folder, SMALL, 2, 5)["p99"],
                "ms",
            )
            large.join()

    def edge(self) -> None:
        """Needs `make edge`. The figures are workerd's whole process, with the Durable Object and its storage."""

        def worker(**more: str) -> AbstractContextManager[Running]:
            given = {"PROMETHEUS_URL": self.url, "AUTH_MODE": "forward", "RATE_LIMIT_PER_MINUTE": "100000000"} | more
            variables, port = {f"PROMETHEUS_MCP_{name}": value for name, value in given.items()}, stack.free_port()
            return serving(edge.command(self.folder, port, edge.DEPLOYMENT["vars"] | variables), {}, self.folder, port)

        starts = []
        for _ in range(11):
            with worker() as server:
                starts.append((server.started_in, timed(partial(server.post, SMALL))))
        show("workerd: start to first answer", median(start[0] for start in starts), "ms")
        show("workerd: first query", median(start[1] for start in starts), "ms")
        calls = {"small query": SMALL, "docs_search": SEARCH, "20,000 series": call("query", query="wide_bytes")}
        for limit in ("true", "false"):
            with worker(RATE_LIMIT_ENABLED=limit) as server:
                for name, body in calls.items():
                    server.load(self.folder, body, 4, 2)
                    cost = server.load(self.folder, body, 4, 5)
                    show(
                        f"workerd, rate limit {limit}: CPU per {name} ({cost['failures']:.0f} failed)",
                        cost["cpu"],
                        "ms",
                    )


def main() -> None:
    now = int(time.time())
    series = [
        'up{job="a"} 1',
        *(f'wide_bytes{{node="n{at % 200}",shard="s{at:05}"}} {1000 + at % 89}' for at in range(20000)),
    ]
    with tempfile.TemporaryDirectory() as work:
        history = (f"{line} {now - 60}\n" for line in series)
        with stack.prometheus(Path(work, "prometheus"), {}, history, ["--query.lookback-delta=1d"]) as url:
            for part in sys.argv[1:] or ["start", "cost", "large", "docs", "soak"]:
                getattr(Bench(Path(work), url), part)()


main()
