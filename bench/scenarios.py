"""Seeded scenarios for find_anomalies: fleets of series with noise and a daily cycle, with a culprit or without."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

STEP = 60
FAULTS = ["shift", "drop", "spike", "vanish", "appear"]
NOISES = ["normal", "correlated", "lognormal", "counts"]


@dataclass
class Scenario:
    name: str
    about: str
    start: int
    end: int
    query: str
    rows: list[list[float | None]] = field(default_factory=list)
    culprit: int | None = None
    onset: int = 0

    def lines(self) -> Iterator[str]:
        for pod, row in enumerate(self.rows):
            times = range(self.end - STEP * (len(row) - 1), self.end + 1, STEP)
            yield from (
                f'{self.name}{{pod="{pod}"}} {x:.4f} {at}\n' for at, x in zip(times, row, strict=True) if x is not None
            )

    def judge(self, anomalies: list[dict[str, Any]]) -> dict[str, bool]:
        if self.culprit is None:
            return {"false alarm": bool(anomalies)}
        first = bool(anomalies) and anomalies[0]["labels"]["pod"] == str(self.culprit)
        late = datetime.fromisoformat(anomalies[0]["onset"]).timestamp() - self.onset if first else math.inf
        return {"culprit first": first, "onset within two steps": abs(late) <= 2 * STEP}


def noise(kind: str, chance: random.Random) -> Callable[[float], float]:
    """Each has a standard deviation of about 1, given a size."""
    state = 0.0

    def draw(size: float) -> float:
        nonlocal state
        if kind == "correlated":
            state = 0.7 * state + 0.714 * chance.gauss(0, 1)
            return size * state
        return size * ((chance.lognormvariate(0, 0.4) - 1.083) / 0.451 if kind == "lognormal" else chance.gauss(0, 1))

    return draw


def make(seed: int, end: int, faults: Sequence[str] = FAULTS) -> Scenario:
    """Even seeds are quiet. In a third of the fleets every series also steps at once; a quarter are counters."""
    chance = random.Random(seed)
    count, points = chance.choice([1, 3, 12, 12, 60]), chance.choice([120, 180, 360, 1440])
    kind, fault = chance.choice(NOISES), chance.choice(faults) if seed % 2 else "quiet"
    cycle, phase, size = chance.uniform(0, 0.4), chance.uniform(0, 7), chance.uniform(0.01, 0.05)
    common = chance.randrange(20, points - 20) if count > 1 and chance.random() < 1 / 3 else points
    form = chance.choice(["gauge"] * 6 + ["counter", "rate"])
    name, at, culprit = (
        f"s{seed}" + ("" if form == "gauge" else "_total"),
        chance.randrange(points // 5, points - 15),
        chance.randrange(count),
    )
    query = f"rate({name}[5m])" if form == "rate" else name
    about = f"{fault}, {count} series, {points} points, {kind}, {form}, common step {common < points}"
    made = Scenario(name, about, end - STEP * (points - 1), end, query)
    height, width = chance.uniform(8, 20) * size, chance.choice([1, 3, 8])
    for pod in range(count):
        level, draw, total = chance.uniform(50, 200), noise(kind, chance), 1e6
        reset = chance.randrange(points) if chance.random() < 0.3 else -99
        row: list[float | None] = []
        for point in range(-10, points):
            usual = level * (1 + cycle * math.sin(phase + point * 2 * math.pi / 1440)) * (1.5 if point >= common else 1)
            value, is_it = usual + draw(usual * size), pod == culprit and point >= at
            if is_it and (fault in ("shift", "drop") or fault == "spike" and point < at + width):
                value += usual * (-min(height, 0.9) if fault == "drop" else height * (2 if fault == "spike" else 1))
            if is_it and fault == "ramp":
                value += level * height * (point + 1 - at) / 20
            value = max(0, round(value) if kind == "counts" else value)
            total = value * STEP + (0 if point == reset and form == "counter" else total)
            absent = pod == culprit and fault == ("vanish" if is_it else "appear")
            row.append(None if absent else value if form == "gauge" else total)
        made.rows.append(row)
    if fault != "quiet":
        made.culprit, made.onset = culprit, made.start + STEP * at
    return made
