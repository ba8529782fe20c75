"""Measures find_anomalies through the real server and a real Prometheus.

python -m bench.accuracy [FIRST_SEED] [NAB_FOLDER]
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from bench import scenarios
from demo import stack


def anomalies(url: str, query: str, start: int, end: int) -> list[dict[str, Any]]:
    binary = stack.ROOT / "target/debug/prometheus-mcp"
    call = ["call", "find_anomalies", f"query={query}", f"start_time={start}", f"end_time={end}"]
    done = subprocess.run(
        [str(binary), f"--prometheus.url={url}", "--no-audit.enabled", *call], capture_output=True, check=True
    )
    return list(json.loads(done.stdout)["anomalies"])


def seeded(
    folder: Path, seeds: range, version: str = "", faults: Sequence[str] = scenarios.FAULTS
) -> dict[str, list[bool]]:
    made = [scenarios.make(seed, int(time.time()) // 60 * 60 - 3600, faults) for seed in seeds]
    results = defaultdict(list)
    with stack.prometheus(folder, {}, chain.from_iterable(one.lines() for one in made), version=version) as url:
        for one in made:
            found = anomalies(url, one.query, one.start, one.end)
            for measure, outcome in one.judge(found).items():
                results[measure].append(outcome)
                if outcome == (measure == "false alarm"):
                    print(f"{one.name} ({one.about}): {measure} is {outcome}", file=sys.stderr)
    return results


def seconds(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def labelled(folder: Path, nab: Path) -> dict[str, list[bool]]:
    """The real series of the Numenta Anomaly Benchmark that have a labelled window and a sample every five minutes."""
    series, results = [], defaultdict(list)
    for name, windows in json.loads((nab / "labels/combined_windows.json").read_text()).items():
        rows = sorted(
            {seconds(row[0]): float(row[1]) for row in list(csv.reader((nab / "data" / name).open()))[1:]}.items()
        )
        if name.startswith("real") and windows and (rows[-1][0] - rows[0][0]) / len(rows) < 330:
            series.append((name, rows, [(seconds(start), seconds(end)) for start, end in windows]))

    def lines() -> Iterator[str]:
        for name, rows, _ in series:
            yield from (f'nab{{name="{name}"}} {value} {at}\n' for at, value in rows)

    with stack.prometheus(folder, {}, lines()) as url:
        for name, rows, windows in series:
            found, middle = (
                anomalies(url, f'nab{{name="{name}"}}', rows[0][0], rows[-1][0]),
                median(row[1] for row in rows),
            )
            guesses = {"first finding right": seconds(found[0]["onset"]) if found else 0}
            guesses["furthest from the median right"] = max(rows, key=lambda row: abs(row[1] - middle))[0]
            for measure, at in guesses.items():
                results[measure].append(any(start <= at <= end for start, end in windows))
            print(
                name,
                [results[measure][-1] for measure in guesses],
                len(found),
                found and found[0]["kind"],
                file=sys.stderr,
            )
    return results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        first = int(sys.argv[1]) if sys.argv[1:] else 0
        figures = seeded(Path(work, "seeded"), range(first, first + 1200))
        ramps = seeded(Path(work, "ramps"), range(first | 1, first + 400, 2), faults=["ramp"])
        figures |= {f"ramps: {measure}": outcomes for measure, outcomes in ramps.items()}
        figures |= labelled(Path(work, "nab"), Path(sys.argv[2])) if sys.argv[2:] else {}
    for measure, outcomes in figures.items():
        print(f"{measure}: {sum(outcomes)} of {len(outcomes)}")
