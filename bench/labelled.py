"""Measures find_anomalies on public labelled series, against the point furthest from the median.

python -m bench.labelled NAB_FOLDER MICROSOFT_FOLDER WSD_FOLDER

The folders are checkouts of numenta/NAB, microsoft/cloud-monitoring-dataset and alumik/AnoTransfer-data.
"""

import csv
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from bench.accuracy import Outcomes, call, show
from demo import stack

# Where single points are labelled, a guess may be this many samples from one.
NEAR = 5


@dataclass
class Labelled:
    name: str
    rows: list[tuple[int, float]]
    windows: list[tuple[float, float]]

    @property
    def interval(self) -> float:
        return median(later[0] - row[0] for row, later in pairwise(self.rows))

    def is_anomalous(self, at: int) -> bool:
        return any(start <= at <= end for start, end in self.windows)


def seconds(text: str) -> int:
    return int(text) if text.isdigit() else int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def read(path: Path) -> Labelled:
    """A table of times and values, perhaps with a third column that is 1 at each anomalous point."""
    table = [row for row in list(csv.reader(path.read_text().splitlines()))[1:] if row[1]]
    series = Labelled(path.stem, sorted({seconds(row[0]): float(row[1]) for row in table}.items()), [])
    near = NEAR * series.interval
    series.windows = [(seconds(row[0]) - near, seconds(row[0]) + near) for row in table if row[2:] and float(row[2])]
    return series


def numenta(folder: Path) -> Iterator[Labelled]:
    for name, windows in json.loads((folder / "labels/combined_windows.json").read_text()).items():
        if name.startswith("real"):
            rows = read(folder / "data" / name).rows
            yield Labelled(name, rows, [(seconds(start), seconds(end)) for start, end in windows])


def judge(url: str, one: Labelled) -> dict[str, bool]:
    times = {"start_time": one.rows[0][0], "end_time": one.rows[-1][0]}
    found = call(url, "find_anomalies", query=f'real{{name="{one.name}"}}', **times)["anomalies"]
    right = [one.is_anomalous(seconds(finding["onset"])) for finding in found]
    middle = median(row[1] for row in one.rows)
    furthest = max(one.rows, key=lambda row: abs(row[1] - middle))
    return {
        "first finding right": any(right[:1]),
        "some finding right": any(right),
        "no finding": not found,
        "furthest from the median right": one.is_anomalous(furthest[0]),
    }


def measure(all: Iterable[Labelled]) -> Outcomes:
    """Of the series that have a label. Those that are written seldom get a lookback that bridges their samples."""
    with_labels, results = [one for one in all if one.windows], defaultdict(list)
    for is_fine, lookback in [(True, "5m"), (False, "65m")]:
        series = [one for one in with_labels if (one.interval <= 300) == is_fine]
        lines = (f'real{{name="{one.name}"}} {value} {at}\n' for one in series for at, value in one.rows)
        with (
            tempfile.TemporaryDirectory() as work,
            stack.prometheus(Path(work), {}, lines, [f"--query.lookback-delta={lookback}"]) as url,
            ThreadPoolExecutor(2) as pool,
        ):
            for outcomes in pool.map(partial(judge, url), series):
                for name, outcome in outcomes.items():
                    results[name].append(outcome)
    return results


if __name__ == "__main__":
    nab, microsoft, wsd = map(Path, sys.argv[1:])
    cloud, web = sorted(microsoft.glob("data/*/*.csv")), [wsd / f"real-world/{at}.csv" for at in range(210)]
    show("Microsoft, held out", measure(map(read, cloud[1::2])))
    show("WSD, held out", measure(map(read, web[70:])))
    show("Microsoft, tuned on", measure(map(read, cloud[::2])))
    show("WSD, tuned on", measure(map(read, web[:70])))
    show("Numenta, tuned on", measure(numenta(nab)))
