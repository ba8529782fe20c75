"""The five figures that are compared with peers, each the median of several rounds in which all take turns."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median

from bench.measure import Running, call, serving, show, timed
from demo import stack

TOOLS = stack.ROOT / ".tools"
ROUNDS = 11
# Prometheus's own time for the wide query varies by more than we add to it.
LATENCY_PAIRS = 101
Start = Callable[[], AbstractContextManager[Running]]
Figures = dict[str, float]

START, IDLE = "start to first answer, ms", "idle memory, MiB"
BUSY, ALONE = "CPU per small query, ms", "CPU per small query from one client, ms"
ADDED = "latency added to 20,000 series, ms"


def npm(folder: Path, url: str) -> Start:
    # It would listen on every interface.
    (folder / "loopback.cjs").write_text(
        "const {Server} = require('net'), {listen} = Server.prototype;"
        "Server.prototype.listen = function (port, ...rest) {"
        " return listen.call(this, +port, '127.0.0.1', ...rest) };"
    )
    program = TOOLS / "peers/node_modules/.bin/prometheus-mcp"
    command = ["node", "-r", folder / "loopback.cjs", program, "http", "--port", "PORT"]
    return partial(serving, command, {"PROMETHEUS_URL": url}, folder)


def grafana(folder: Path) -> Start:
    # Its Python launcher would add a start-up that is not the server's.
    binary = Path(shutil.copy(next(TOOLS.glob("venv/**/mcp_grafana/bin/mcp-grafana")), folder))
    binary.chmod(0o755)
    command = [binary, "-t=streamable-http", "--address=127.0.0.1:PORT", "--usage-stats=disabled"]
    return partial(serving, command, {"GRAFANA_URL": "http://127.0.0.1:1"}, folder)


def relaying(folder: Path, url: str) -> Figures:
    port = stack.free_port()
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {''.join(f'{kind}_temp_path {folder};' for kind in kinds)}"
        f"upstream p {{ server {url[7:]}; keepalive 16; }} server {{ listen 127.0.0.1:{port};"
        'location / { proxy_pass http://p; proxy_http_version 1.1; proxy_set_header Connection ""; } } }'
    )
    with serving(["nginx", "-e", os.devnull, "-c", folder / "nginx.conf"], {}, folder, port, is_mcp=False) as nginx:
        return {BUSY: nginx.load(folder, "", 8, 3, "/api/v1/query?query=up")["cpu"]}


def starting(*starts: Start) -> list[Figures]:
    """They take turns, so that a busy moment of the machine does not cover all the starts of the quickest."""

    def once(start: Start) -> Figures:
        with start() as server:
            return {START: server.started_in, IDLE: server.memory()}

    turns = [[once(start) for start in starts] for _ in range(7)]
    return [{what: median(run[what] for run in runs) for what in (START, IDLE)} for runs in zip(*turns, strict=True)]


def querying(start: Start, tool: str, folder: Path, url: str) -> Figures:
    small, wide = call(tool, query="up"), call(tool, query="wide_bytes")
    direct = partial(stack.get, f"{url}/api/v1/query?query=wide_bytes")
    with start() as server:
        server.load(folder, small, 8, 2)
        return {
            BUSY: server.load(folder, small, 8, 3)["cpu"],
            ALONE: server.load(folder, small, 1, 3)["cpu"],
            ADDED: median(timed(partial(server.post, wide)) - timed(direct) for _ in range(LATENCY_PAIRS)),
        }


def compare(ours: Start, folder: Path, url: str) -> None:
    node, go = npm(folder, url), grafana(folder)
    all: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        us, peer, js = starting(ours, go, node)
        us |= querying(ours, "query", folder, url)
        js |= querying(node, "prometheus_query", folder, url)
        floor = relaying(folder, url)
        ratios = {
            "start: the best peer's over ours": min(js[START], peer[START]) / us[START],
            "idle memory: the best peer's over ours": min(js[IDLE], peer[IDLE]) / us[IDLE],
            "CPU per small query: ours over nginx's": us[BUSY] / floor[BUSY],
            "CPU from one client: npm's over ours": js[ALONE] / us[ALONE],
            "added latency: npm's over ours": js[ADDED] / us[ADDED],
        }
        for name, figures in {"ours": us, "npm": js, "mcp-grafana": peer, "nginx": floor, "ratio": ratios}.items():
            for what, value in figures.items():
                all[name, what].append(value)
    for (name, what), values in all.items():
        show(f"{name}: {what}", median(values), f"({min(values):.3g} to {max(values):.3g})")
