"""The metrics of an imaginary shop, as functions of time, so that seeded history and live scrapes join up.

One checkout pod begins to fail 40 minutes before the shop is made.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

PODS = 100
CULPRIT = "checkout-042"
HISTORY = 3 * 3600
INCIDENT_AGO = 40 * 60
BUCKETS = {"0.05": 0.42, "0.1": 0.78, "0.25": 0.95, "0.5": 0.99, "1.0": 0.998, "+Inf": 1.0}

Sample = tuple[str, float]

FAMILIES = {
    "http_requests_total": ("counter", "HTTP requests handled, by status code."),
    "http_request_duration_seconds": ("histogram", "How long HTTP requests took."),
    "container_memory_working_set_bytes": ("gauge", "Memory in use by a container."),
    "queue_depth": ("gauge", "Messages waiting in a queue."),
}


@dataclass(frozen=True)
class Shop:
    made: int

    @property
    def incident(self) -> int:
        return self.made - INCIDENT_AGO

    def total(self, time: float, rate: float, phase: int) -> float:
        """The integral of a rate that wavers by a few percent, and so never falls."""
        age = time - self.made + HISTORY
        waves = sum(period * (math.sin(age / period + phase * period) + 1) for period in (23, 37, 61))
        return rate * (age + 0.02 * waves)

    def samples(self, family: str, time: float) -> Iterator[Sample]:
        if family == "http_requests_total":
            for pod in range(PODS):
                name = f"checkout-{pod:03}"
                for code, rate in (("200", 20 + pod % 7), ("404", 0.4), ("500", 0.1)):
                    failing = 6 * max(0, time - self.incident) if (name, code) == (CULPRIT, "500") else 0
                    labels = f'code="{code}",job="checkout",pod="{name}"'
                    yield f"{family}{{{labels}}}", round(self.total(time, rate, pod + int(code)) + failing, 2)
        elif family == "http_request_duration_seconds":
            for at, route in enumerate(("/cart", "/pay")):
                labels, count = f'job="checkout",route="{route}"', self.total(time, 900, at)
                for bound, share in BUCKETS.items():
                    yield f'{family}_bucket{{{labels},le="{bound}"}}', round(count * share)
                yield f"{family}_count{{{labels}}}", round(count)
                yield f"{family}_sum{{{labels}}}", round(count * 0.08, 2)
        elif family == "container_memory_working_set_bytes":
            for pod in range(10):
                used = 2**28 + 2**22 * (pod + math.sin(time / 70 + pod))
                yield f'{family}{{job="checkout",pod="checkout-{pod:03}"}}', round(used)
        else:
            yield f'{family}{{job="checkout",queue="orders"}}', round(40 + 5 * math.sin(time / 45))

    def scrape(self, time: float) -> str:
        lines = []
        for family, (kind, text) in FAMILIES.items():
            lines += [f"# HELP {family} {text}", f"# TYPE {family} {kind}"]
            lines += [f"{series} {value}" for series, value in self.samples(family, time)]
        return "\n".join(lines) + "\n"

    def history(self) -> Iterator[str]:
        """OpenMetrics lines, a sample every 30 seconds."""
        for time in range(self.made - HISTORY, self.made, 30):
            for family in FAMILIES:
                yield from (f"{series} {value} {time}\n" for series, value in self.samples(family, time))
