"""Backtests forecast against predict_linear: python -m bench.forecasts [NAB_FOLDER]."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import median

from bench.accuracy import call
from bench.labelled import numenta
from demo import stack
from demo.signals import DAY, HOUR, MINUTE, daily, noise

Rows = list[tuple[int, float]]


def disks() -> Iterator[tuple[str, Rows]]:
    """Three weeks of filling, with a daily cycle, wandering, and for half of them an early clean-up."""
    for seed in range(100):
        chance = Random(seed)
        pace, cycle, clean_up = chance.uniform(0.5, 3), daily(chance.uniform(0, 4), seed), chance.uniform(2, 12) * DAY
        wander = noise(chance, chance.uniform(0.05, 1), "wandering")
        times = range(0, 21 * DAY, 4 * MINUTE)
        used = (pace * (at - clean_up * (seed % 2 and at > clean_up)) / DAY + cycle(at) + wander(at) for at in times)
        yield f"disk{seed}", [(1_750_000_000 + at, 20 + value) for at, value in zip(times, used, strict=True)]


def backtest(title: str, series: list[tuple[str, Rows]]) -> None:
    """From two thirds of each series to its end, where the truth is the median of the last hour."""
    lines = (f'm{{name="{name}"}} {value} {at}\n' for name, rows in series for at, value in rows)
    wins, held, ratios = {"6h": 0, "4w": 0}, [], []
    with tempfile.TemporaryDirectory() as work, stack.prometheus(Path(work), {}, lines) as url:
        for name, rows in series:
            now, ahead = rows[2 * len(rows) // 3][0], rows[-1][0] - HOUR // 2 - rows[2 * len(rows) // 3][0]
            truth, selector = median(value for at, value in rows if at > rows[-1][0] - HOUR), f'm{{name="{name}"}}'
            (found,) = call(url, "forecast", query=selector, end_time=now, horizon=ahead)["forecasts"]
            if ours := found.get("at_horizon"):
                held.append(ours["low"] <= truth <= ours["high"])
                for window in wins:
                    params = stack.encode({"query": f"predict_linear({selector}[{window}], {ahead})", "time": now})
                    theirs = float(
                        json.loads(stack.get(f"{url}/api/v1/query?{params}"))["data"]["result"][0]["value"][1]
                    )
                    wins[window] += abs(ours["value"] - truth) < abs(theirs - truth)
                ratios.append(abs(ours["value"] - truth) / (abs(theirs - truth) or 1))
    print(
        f"{title}: {len(held)} of {len(series)} forecast; interval held {sum(held)}; nearer than predict_linear {wins}"
    )
    print(f"  median error against predict_linear over all the history: {median(ratios):.2f}")


if __name__ == "__main__":
    backtest("seeded disks", list(disks()))
    for folder in sys.argv[1:]:
        backtest("real series", [(one.name, one.rows) for one in numenta(Path(folder)) if one.interval <= 300])
