"""Measures find_anomalies through the real server and a real Prometheus.

python -m bench.accuracy [FIRST_SEED]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench import scenarios
from demo import stack

BUILD = Path(os.environ.get("BUILD_DIR", stack.ROOT / "target/debug"))
Outcomes = dict[str, list[bool]]


def call(url: str, tool: str, **arguments: object) -> dict[str, Any]:
    command = [str(BUILD / "prometheus-mcp"), f"--prometheus.url={url}", "--no-audit.enabled"]
    pairs = [f"{name}={value}" for name, value in arguments.items()]
    return dict(json.loads(subprocess.run([*command, "call", tool, *pairs], capture_output=True, check=True).stdout))


def judged(url: str, made: list[scenarios.Scenario]) -> Outcomes:
    def ask(one: scenarios.Scenario) -> dict[str, Any]:
        return call(url, "find_anomalies", query=one.query, start_time=one.start, end_time=one.end)

    results = defaultdict(list)
    with ThreadPoolExecutor(2) as pool:
        for one, found in zip(made, pool.map(ask, made), strict=True):
            for measure, outcome in one.judge(found).items():
                results[measure].append(outcome)
                if outcome == (measure == "false alarm"):
                    print(f"{one.about}: {measure} is {outcome}", file=sys.stderr)
    return results


def seeded(folder: Path, kinds: Iterable[str], seeds: range, version: str = "", is_week: bool = False) -> Outcomes:
    # Each seed has a time of day of its own in its cycle, so one fixed end serves, and repeats exactly.
    made = [scenarios.make(kind, seed, 1_750_000_020, is_week) for kind in kinds for seed in seeds]
    with stack.prometheus(folder, {}, (line for one in made for line in one.lines()), version=version) as url:
        return judged(url, made)


def show(title: str, outcomes: Outcomes) -> None:
    print(title, *(f"{measure}: {sum(all)} of {len(all)}" for measure, all in sorted(outcomes.items())), sep="; ")


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    for kind in scenarios.KINDS:
        with tempfile.TemporaryDirectory() as work:
            show(kind, seeded(Path(work), [kind], range(first, first + 600)))
    for kind in scenarios.KINDS:
        with tempfile.TemporaryDirectory() as work:
            show(f"{kind}, a week", seeded(Path(work), [kind], range(first, first + 40), is_week=True))
