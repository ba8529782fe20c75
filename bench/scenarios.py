"""Seeded scenarios for find_anomalies: fleets of each kind of series in the test bed, with a culprit or without."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from random import Random
from typing import Any

from demo.signals import DAY, HOUR, MINUTE, Scrapes, Signal, constant, counted, daily, during, noise, product, sawtooth

GAUGE_FAULTS = ["shift", "drop", "spike", "leak", "vanish", "appear", "unlike"]
# The faults that make sense for each kind.
KINDS = {
    "integer gauge": ["one less", "one less", "dip", "vanish"],
    "smooth daily curve": GAUGE_FAULTS,
    "noisy gauge": GAUGE_FAULTS,
    "wandering gauge": GAUGE_FAULTS,
    "request counter": ["shift", "drop", "spike", "vanish", "unlike"],
    "hourly counter": ["runs wild"],
    "rare errors": ["burst", "unlike"],
    "sawtooth memory": ["shift", "vanish"],
    "churning pods": ["shift", "drop", "spike"],
}


@dataclass
class Scenario:
    kind: str
    name: str
    query: str
    about: str
    start: int
    end: int
    interval: int
    samples: list[Callable[[], Iterator[str]]] = field(default_factory=list)
    culprit: int | None = None
    onset: int | None = None

    def lines(self) -> Iterator[str]:
        return (line for series in self.samples for line in series())

    def judge(self, found: dict[str, Any]) -> dict[str, bool]:
        anomalies = found["anomalies"]
        if self.culprit is None:
            return {"false alarm": bool(anomalies)}
        is_right = {one["labels"]["pod"].split("-")[0] for one in anomalies} == {str(self.culprit)}
        measures = {"first and alone": is_right}
        if is_right and self.onset:
            late = min(abs(datetime.fromisoformat(one["onset"]).timestamp() - self.onset) for one in anomalies)
            measures["onset within two samples"] = late <= 2 * self.interval + 15
        return measures


def fault_factor(fault: str, chance: Random, at: int, interval: int, doubling: int) -> Signal:
    growth = chance.uniform(0.8, 2) / doubling
    return {
        "shift": during(at, math.inf, chance.uniform(1.6, 4)),
        "drop": during(at, math.inf, chance.uniform(0.1, 0.5)),
        "spike": during(at, at + interval * chance.choice([2, 3, 8]), chance.uniform(3, 8)),
        "dip": during(at, at + interval * chance.choice([2, 8]), 0),
        "leak": lambda time: 1 + growth * max(0, time - at),
        "unlike": constant(10),
        "burst": during(at, at + 15 * MINUTE, chance.uniform(60, 200)),
    }.get(fault, constant(1))


def signal(kind: str, chance: Random, shared: dict[str, Any], fault: str, at: int, interval: int) -> Signal:
    level = shared["level"] * chance.uniform(*shared["spread"])
    factor = fault_factor(fault, chance, at, interval, shared["doubling"])
    if kind == "integer gauge":
        count = chance.choice([1, 2, 3, 5, 12, 40])
        return product(factor, during(at, math.inf, count - (fault == "one less"), count))
    if kind == "hourly counter":
        phase, every = chance.uniform(0, HOUR), chance.choice([2, 3]) * MINUTE
        return lambda time: (time + phase) // HOUR % 1e5 + (fault == "runs wild") * max(0, (time - at) // every + 1)
    if kind == "rare errors":
        return counted(chance, product(constant(shared["errors"] * (5 if fault == "unlike" else 1)), factor))
    if kind == "sawtooth memory":
        teeth = sawtooth(shared["period"] * chance.uniform(0.9, 1.1), chance.uniform(0, DAY), shared["teeth"])
        return product(constant(level), teeth, noise(chance, 0.003), factor, factor)
    if kind == "smooth daily curve":
        return product(constant(level), shared["cycle"], noise(chance, shared["size"] / 20), factor)
    if kind == "wandering gauge":
        return product(constant(level), noise(chance, shared["size"], "wandering"), factor)
    usual = product(constant(level), shared["cycle"], noise(chance, shared["size"], shared["colour"]), factor)
    return counted(chance, product(usual, constant(0.1))) if kind == "request counter" else usual


def make(kind: str, seed: int, end: int, is_week: bool = False) -> Scenario:
    """Even seeds are quiet."""
    chance = Random(f"{kind} {seed}")
    count, length = chance.choice([1, 3, 6, 12, 24]), chance.choice([1, 3, 3, 6, 12]) * HOUR
    interval = chance.choice([15, 30, 60, 60, 120] if length <= 3 * HOUR else [60, 120])
    history = chance.choice([length * 2 // 3, length + 10 * MINUTE, length + DAY + HOUR, length + DAY + HOUR])
    if is_week:
        count, length, interval = min(count, 6), 7 * DAY, 120
        history = chance.choice([length * 2 // 3, length + 10 * MINUTE])
    seen = min(length, history)
    at, culprit = end - int(seen * chance.uniform(0.25, 0.7)), chance.randrange(count)
    fault = chance.choice([one for one in KINDS[kind] if count > 3 or one not in ("unlike", "appear", "vanish")])
    fault = fault if seed % 2 else "quiet"
    shared = {
        "level": 10 ** chance.uniform(1.7, 3),
        "spread": (0.9, 1.1) if fault == "unlike" else chance.choice([(0.9, 1.1), (0.5, 2)]),
        "cycle": daily(chance.uniform(0.1, 0.5), chance.uniform(0, 24), chance.uniform(0, 0.08)),
        "size": chance.uniform(0.01, 0.05),
        "colour": chance.choice(["normal", "correlated", "skewed"]),
        "errors": chance.uniform(2, 10) / HOUR,
        "doubling": 3 * DAY if is_week else HOUR,
        "period": chance.choice([7, 15, 25, 40]) * MINUTE,
        "teeth": chance.uniform(0.3, 1.5),
    }
    is_counter = kind in ("request counter", "hourly counter", "rare errors")
    name = f"{kind.split()[0]}_{seed}" + "_total" * is_counter
    query = chance.choice([name, f"rate({name}[5m])"]) if is_counter else name
    about = f"{fault}, {count} series, {length // HOUR}h of {history / HOUR:.1f}h, every {interval}s, {query}"
    made = Scenario(kind, name, query, about, end - length, end, interval)
    if fault != "quiet":
        made.culprit, made.onset = culprit, None if fault in ("unlike", "leak") else at

    def add(pod: str, values: Signal, born: float, gone: float) -> None:
        scrapes = Scrapes(Random(chance.random()), interval, end - length - 10 * MINUTE, MINUTE)
        made.samples.append(
            lambda: (
                f'{name}{{pod="{pod}"}} {values(read):.6f} {stamp}\n' for stamp, read in scrapes.between(born, gone)
            )
        )

    rollout = end - seen * chance.uniform(0.8, 0.85) if fault != "quiet" else end - seen * chance.uniform(0.2, 0.8)
    for pod in range(count):
        own = fault if pod == culprit else "quiet"
        born: float = at if own == "appear" else end - history
        gone = at if own == "vanish" else end + interval
        if kind == "churning pods":
            swap = rollout + pod * chance.uniform(0, 5)
            add(f"{pod}-old", signal(kind, chance, shared, "quiet", at, interval), born, swap)
            born = swap + chance.uniform(-30, 30)
        add(f"{pod}-new", signal(kind, chance, shared, own, at, interval), born, gone)
    return made
