"""Gives a program its usual work, from which the compiler learns what to optimise.

Usage: python -m release.training PROGRAM FOLDER. The counts go into FOLDER.
Code that does not run here is built for size, so the heavy analyses run too.
"""

import http.client
import os
import signal
import sys
import tempfile
from pathlib import Path

from bench.measure import HEADERS, Running, call, message, serving
from lab.recording import Recording

RECORDING = Recording("tuning-1")
STARTS, SMALL_CALLS, LARGE_CALLS = 20, 30_000, 30
RATE = "rate(node_cpu_seconds_total[1m])"


def stop(server: Running) -> None:
    """The program writes its counts when it ends by itself."""
    os.kill(server.pid, signal.SIGTERM)
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)


def small_calls(server: Running, body: str) -> None:
    """On one connection, as a client sends them."""
    server.post(body)  # This fails if the answer is an error.
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    for _ in range(SMALL_CALLS):
        connection.request("POST", "/mcp", body.encode(), HEADERS)
        connection.getresponse().read()


def investigation(start: int, end: int) -> list[str]:
    whole = {"start_time": start, "end_time": end}
    return [
        message("tools/list", {}),
        call("docs_search", query="how do I alert on a missing metric"),
        call("health_overview", time=end),
        call("find_cause", **whole),
        call("suggest_alerts", end_time=end),
        call("range_query", query='{job="node"}', **whole),
        call("find_anomalies", query=RATE, **whole),
        call("compare", query=RATE, by=["mode"], **whole),
        call("forecast", query="process_resident_memory_bytes", **whole),
        call("plot", query=RATE, **whole),
    ]


def main() -> None:
    start, end = RECORDING.truth["start"], RECORDING.truth["end"]
    with tempfile.TemporaryDirectory() as work, RECORDING.replay(Path(work)) as url:
        flags = ["--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", f"--prometheus.url={url}"]
        command = [sys.argv[1], *flags, "--rate-limit.per-minute=100000000"]
        env = {"LLVM_PROFILE_FILE": f"{sys.argv[2]}/%m.profraw"}
        for _ in range(STARTS):
            with serving(command, env, Path(work)) as server:
                stop(server)
        with serving(command, env, Path(work)) as server:
            small_calls(server, call("query", query='up{job="checkout"}', timestamp=end))
            for body in [call("query", query='{job=~".+"}', timestamp=end)] * LARGE_CALLS + investigation(start, end):
                server.post(body)
            stop(server)


if __name__ == "__main__":
    main()
