"""Runs us, the peers and the floors side by side: python -m bench [PART]..., each a method of Bench."""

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
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median

from bench import analysis, history, memory, peers, services, storm
from bench.measure import BINARY, HELLO, Running, call, message, serving, show, timed
from demo import edge, stack
from harness import aws_lambda
from harness.mock import mock

LIMIT = "--rate-limit.per-minute=100000000"
SMALL, SEARCH = call("query", query="up"), call("docs_search", query="how do I alert on a missing metric")


class Bench:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self.url = folder, url
        # Copied as the peer is. How a file was written decides how much of it one page fault maps.
        self.binary = shutil.copy(BINARY, folder)

    def ours(self, *flags: str) -> AbstractContextManager[Running]:
        usual = ["--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", f"--prometheus.url={self.url}", LIMIT]
        return serving([self.binary, *usual, *flags], {}, self.folder)

    def peers(self) -> None:
        peers.compare(self.ours, self.folder, self.url)

    def analysis(self) -> None:
        analysis.main()

    def services(self) -> None:
        services.main()

    def history(self) -> None:
        history.main()

    def storm(self) -> None:
        storm.main()

    def memory(self) -> None:
        memory.main(memory.SIZES_MB)

    def start(self) -> None:
        runs = []
        for _ in range(11):
            with self.ours() as server:
                runs.append([timed(partial(server.post, first)) for first in (SEARCH, SMALL)] + [server.memory()])
        labels = [("first docs_search", "ms"), ("first query", "ms"), ("memory after those", "MiB")]
        for (label, unit), values in zip(labels, zip(*runs, strict=True), strict=True):
            show(label, median(values), unit)

    def function(self) -> None:
        bootstrap = shutil.copy(stack.ROOT / "dist/lambda/bootstrap", self.folder)
        show("Lambda: start to first answer", median(self.cold_start(bootstrap) for _ in range(11)), "ms")

    def cold_start(self, bootstrap: Path | str) -> float:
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
            with stack.running([bootstrap], Path(os.devnull), env=env), api.accept()[0] as line:
                line.settimeout(10)
                line.recv(65536)
                line.sendall(waiting)
                reply = line.recv(65536)
                took = (time.perf_counter() - started) * 1000
        if b'"statusCode":200' not in reply:
            raise RuntimeError(reply)
        return took

    def isolation(self) -> None:
        """The heavy calls are over 2,000 series whose values Prometheus computes, and which all change."""
        noise = "scalar(sin(vector(time() * time() % 1000)))"
        query = f'wide_bytes{{shard=~"s0[01].*"}} * (9 + {noise} + 9 * (time() % 3600 > bool 1800))'
        heavy = call("find_anomalies", query=query, start_time="4h")
        with self.ours() as server, ThreadPoolExecutor(4) as pool:
            small = {
                "a small query": partial(server.post, SMALL),
                "the same, straight to Prometheus,": partial(stack.get, f"{self.url}/api/v1/query?query=up"),
                "docs_search": partial(server.post, SEARCH),
                "a health check": partial(stack.get, f"http://127.0.0.1:{server.port}/-/healthy"),
            }
            calls, waits = [pool.submit(server.post, heavy) for _ in range(4)], []
            while not all(one.done() for one in calls):
                waits.append([timed(ask) for ask in small.values()])
                time.sleep(0.01)
            for one in calls:
                one.result()
            for name, all_waits in zip(small, zip(*waits, strict=True), strict=True):
                show(f"{name} beside four heavy calls: median of {len(waits)}", median(all_waits), "ms")
                show(f"{name} beside four heavy calls: longest", max(all_waits), "ms")
            show(f"four heavy calls: peak memory ({server.cpu():.0f} ms of CPU)", server.memory("VmHWM"), "MiB")
            with socket.create_connection(("127.0.0.1", server.port)) as client:
                head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(heavy)}"
                before = server.cpu()
                client.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n\r\n{heavy}".encode())
                stack.wait_for("its work", lambda: server.cpu() > before + 700)
            before = server.cpu()
            time.sleep(1)
            show("CPU spent on a heavy call after its client left", server.cpu() - before, "ms")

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
                    str(BINARY),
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
        samples = (f"{line} {now - 5 * 3600}\n" for line in series)
        with stack.prometheus(Path(work, "prometheus"), {}, samples, ["--query.lookback-delta=1d"]) as url:
            for part in sys.argv[1:] or [
                "peers",
                "start",
                "isolation",
                "large",
                "docs",
                "soak",
                "analysis",
                "services",
                "history",
                "storm",
                "memory",
            ]:
                getattr(Bench(Path(work), url), part)()


main()
