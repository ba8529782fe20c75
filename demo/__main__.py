"""Asks about a recorded fault of the lab with real calls, then keeps the servers up for a client of your own."""

import base64
import json
import subprocess
import sys
import tempfile
import textwrap
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from demo import stack
from lab.recording import Recording

RECORDING, FAULT = Recording("tuning-1"), "checkout-bad-release"
ERRORS = (
    'sum by (route) (rate(http_requests_total{status=~"5.."}[20s]) or 0 * rate(http_requests_total[20s]))'
    " / sum by (route) (rate(http_requests_total[20s]))"
)
RULES = stack.ROOT / "target" / "demo-alerts"
CHART = stack.ROOT / "target" / "demo.png"


def call(url: str, question: str, tool: str, **arguments: object) -> Any:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    request = urllib.request.Request(url, json.dumps(message).encode(), {"Content-Type": "application/json"})
    print(f"\n{question}\n> {tool}", *(f"{name}='{value}'" for name, value in arguments.items()))
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["result"]


def show(lines: list[str]) -> None:
    for line in lines:
        print(textwrap.fill(line, 110, initial_indent="  ", subsequent_indent="    ", break_long_words=False))


def clock(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def show_missing_alert(url: str, end: str) -> None:
    found = call(url, "Are we missing an alert?", "suggest_alerts", end_time=end)["structuredContent"]
    show([f"{one['start'][11:19]} {one['service']}: no alert fired. {one['summary']}" for one in found["uncovered"]])
    best = found["suggestions"][0]
    delay = best["backtest"]["caught"][-1]["after_seconds"]
    false_alerts = best["backtest"]["fired_outside"]
    show([f"Suggested new rule: {best['alert']}. It fires when this is true: {best['why'].split('. ')[0]}."])
    show(["All requests enter the shop through traefik, so this one rule also covers checkout."])
    show([f"It would have fired {delay} s after the errors began. False alerts in the recording: {false_alerts}."])
    RULES.mkdir(exist_ok=True)
    (RULES / "rules.yml").write_text(found["rules"])
    (RULES / "tests.yml").write_text(found["tests"])
    print(f"  This rule and other suggestions are in {RULES / 'rules.yml'}")
    print(f"> promtool test rules {RULES / 'tests.yml'}")
    show(subprocess.check_output([stack.BIN / "promtool", "test", "rules", RULES / "tests.yml"], text=True).split())


def walk_through(url: str) -> str:
    """Returns the time of the incident."""
    truth = RECORDING.truth
    faults = {fault["name"]: fault for fault in truth["faults"]}
    now, earlier = (clock(faults[name]["start"] + 90) for name in [FAULT, "postgres-lock"])
    problems = call(url, "What is wrong?", "health_overview", time=now)["structuredContent"]["problems"]
    show([f"{one['name']} is {one['state']}. {one['detail']}" for one in problems if "state" in one])
    show(call(url, "Why?", "find_cause", end_time=now)["content"][0]["text"].split("\n\nOther suspect")[0].splitlines())
    health = call(url, "Was postgres healthy earlier?", "check_service", name="postgres", time=earlier)
    show([f"{one['message']} {one['next_step']}" for one in health["structuredContent"]["findings"][:2]])
    whole = {"start_time": clock(truth["start"]), "end_time": clock(truth["end"])}
    history = call(url, "What happened during the whole recording?", "find_cause", **whole)["structuredContent"]
    for one in history["episodes"]:
        service = f'"{one["suspect"]}"'
        summary = one["summary"].removeprefix(f"{service}: ")
        show([f"From {one['start'][11:19]} to {one['end'][11:19]}, main suspect {service}. {summary}"])
    end = clock(faults[FAULT]["end"] + 120)
    chart = call(
        url,
        "Can I see the errors on a chart?",
        "plot",
        query=ERRORS,
        start_time=whole["start_time"],
        end_time=end,
        marks=True,
    )
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_bytes(base64.b64decode(chart["content"][1]["data"]))
    print(f"  The chart is in {CHART}")
    show_missing_alert(url, clock(faults[FAULT]["end"] + 120))
    print("\nThese were the main sentences of each answer. The whole answers are JSON, for an assistant to read.")
    print("Each question covers a different time range, so the numbers for one incident can differ between answers.")
    print(f"The recording runs from {whole['start_time']} to {whole['end_time']}.")
    print(f"In each question, give a date and time in this range, such as {now}.")
    print("For health_overview and check_service, write time=TIME. For find_cause, write end_time=TIME.")
    print("With --text, these three tools answer in sentences instead of JSON. docs/tools.md lists all the tools.")
    return now


def main() -> None:
    print("Starting Prometheus with the recorded metrics of a small shop, which had eight incidents...")
    with tempfile.TemporaryDirectory() as work, RECORDING.replay(Path(work)) as prometheus:
        address = f"127.0.0.1:{stack.free_port()}"
        flags = ["--mcp.transport=http", f"--web.listen-address={address}", f"--prometheus.url={prometheus}"]
        with stack.running([sys.argv[1], *flags], Path(work, "server.log")):
            stack.wait_for("the server", lambda: stack.get(f"http://{address}/-/ready"))
            time = walk_through(f"http://{address}/mcp")
            print("While the demo runs, you can ask from another terminal, or connect your assistant:\n")
            print(f"  {sys.argv[1]} call find_cause end_time={time} --text --prometheus.url={prometheus}")
            print(f"  claude mcp add --transport http prometheus http://{address}/mcp\n")
            with suppress(KeyboardInterrupt, EOFError):
                input("Press Enter to stop.\n")


main()
