"""Huge replies under a memory cap. `python -m bench.memory` puts every tool through every shape."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from demo.stack import ROOT, wait_for
from harness import pasted, shapes
from harness.mock import success, vector

pytestmark = pytest.mark.slow


@pytest.fixture
def capped(start, enter):
    def capped(shape, megabytes):
        server = start(enter(shapes.back_end(shape, int(megabytes * 1e6))).url)
        # The data limit counts stacks and untouched pages too.
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (200 << 20,) * 2)
        return server

    yield capped
    shapes.reply.cache_clear()


def test_the_benchmark_calls_every_tool_that_reads_a_back_end():
    tools = json.loads((ROOT / "tests/golden/tools.json").read_text())
    hints = {tool["name"]: tool["annotations"] for tool in tools}
    readers = {name for name, hint in hints.items() if hint["readOnlyHint"] and hint["openWorldHint"]}
    # Two read 64 KiB at most, and the third exists only on Thanos.
    assert readers - {tool for tool, _ in shapes.CALLS} == {"healthy", "ready", "list_stores"}


@pytest.mark.parametrize(
    ("shape", "megabytes", "tool", "arguments", "words"),
    [
        ("sixty labels", 40, "backtest_alert", {"expr": "wide > 0", "start_time": "1h"}, "Add matchers"),
        ("sixty labels", 12, "range_query", shapes.QUERY | shapes.WHOLE, "max-raw-bytes"),
        ("many series", 12, "query", shapes.QUERY | shapes.WHOLE, "memory"),
        ("many series", 12, "find_anomalies", shapes.QUERY, "Add matchers"),
        ("distinct names", 40, "tsdb_stats", {}, "memory"),
        ("native histograms", 12, "range_query", shapes.QUERY | shapes.WHOLE, "max-raw-bytes"),
    ],
)
def test_what_cannot_be_held_is_refused_with_the_reason(capped, shape, megabytes, tool, arguments, words):
    failure = capped(shape, megabytes).fail(tool, **arguments)
    assert failure["error"]["code"] == "INPUT_TOO_LARGE" and words in failure["message"]


@pytest.mark.parametrize(
    ("shape", "megabytes", "tool", "arguments", "route"),
    [
        ("many series", 4, "label_values", {"label": "pod"}, "values"),
        ("many series", 6, "list_rules", {}, "rules"),
        ("many series", 6, "targets_metadata", {}, "targets/metadata"),
        ("many series", 7, "list_targets", {}, "active"),
        ("long labels", 20, "query", shapes.QUERY | {"truncation_limit": 500}, "query"),
        ("native histograms", 12, "range_query", shapes.QUERY, "query_range"),
    ],
)
def test_long_lists_are_counted_whole(capped, shape, megabytes, tool, arguments, route):
    found = capped(shape, megabytes).call(tool, **arguments)
    data = json.loads(shapes.reply(shape, int(megabytes * 1e6), route))["data"]
    assert found["total"] == len(data if isinstance(data, list) else list(data.values())[-1]) and found["truncated"]


@pytest.mark.parametrize(
    "name", [name for name, case in pasted.CASES.items() if case.at_once == 1 and case.tool != "plot"]
)
def test_large_arguments_and_configurations_are_answered_or_refused_by_their_limit(start, enter, name):
    case = pasted.CASES[name]
    url = enter(pasted.back_end(**case.back_end)).url
    server = start(url, f"--alertmanager.url={url}")
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (200 << 20,) * 2)
    if case.refusal:
        assert case.refusal in server.fail(case.tool, **case.arguments)["message"]
    elif case.tool == "route_alert":
        assert server.call(case.tool, **case.arguments)["routes"][0]["path"][0].startswith("5000: ")
    else:
        assert "letter case" in server.call(case.tool, **case.arguments)["targets"][0]["dropped_by"]["near_miss"]


def test_a_configuration_of_very_many_static_targets_stays_within_the_memory(capped):
    server = capped("many series", 12)
    server.fail("explain_target")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak, program = (int(status.split(f"{name}:")[1].split()[0]) for name in ["VmHWM", "RssFile"])
    assert peak - program < 110 << 10


def test_one_series_with_too_many_labels_is_refused(start, upstream):
    upstream.answer = vector(({f"l{at}": "" for at in range(100_000)}, 1))
    assert "labels" in start(upstream.url).fail("query", query="up")["message"]


def test_large_calls_take_turns_and_small_ones_pass(start, upstream):
    values = json.dumps(success(["v"] * 200_000)[1]).encode()

    def answer(seen):
        if seen.path.endswith("/query"):
            return vector(({}, 1))
        if "first" in seen.params.get("match[]", ""):
            seen.handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n" + values[:-9])
            wait_for("the release", lambda: released)
            return None
        return 200, values

    upstream.answer, released = answer, []
    server = start(upstream.url, "--prometheus.max-large-calls=1", "--retry-attempts=0")
    ask = lambda name: server.result("label_values", label="a", matches=[name], detail="raw")
    with ThreadPoolExecutor(2) as pool:
        pool.submit(ask, "first")

        def one_waits():
            nonlocal second
            second = pool.submit(ask, "second")
            try:
                return not second.result(2)
            except TimeoutError:
                return True

        second = None
        wait_for("a call that waits", one_waits)
        assert server.call("query", query="up") and not second.done()
        released.append(True)
        assert len(second.result()["structuredContent"]["data"]) == 200_000


def test_a_batch_leaves_out_what_it_cannot_carry_and_says_so(start, upstream):
    upstream.answer = success(["v" * 1000] * 1000)
    params = {"name": "label_values", "arguments": {"label": "a", "detail": "raw"}}
    batch = [{"jsonrpc": "2.0", "id": at, "method": "tools/call", "params": params} for at in range(8)]
    answers = start(upstream.url).post([*batch, {"jsonrpc": "2.0", "id": 8, "method": "ping"}]).json
    assert [answer["id"] for answer in answers] == list(range(9))
    assert ["result" in answer for answer in answers] == [True] * 2 + [False] * 6 + [True]
    assert "Send it alone" in answers[2]["error"]["message"]
