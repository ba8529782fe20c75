"""Metrics that stop during an incident, as when remote write breaks. That is no recovery."""

import time
from datetime import datetime

import pytest

from demo import stack
from demo.signals import MINUTE
from harness import servers

END = int(time.time()) // 3600 * 3600 - 3600
# By job: whether it is scraped, and the minutes before END in which its requests fail and in which it has samples.
JOBS = {
    "scraped": (True, (15, 0), 0),
    "pushed": (False, (15, 0), 0),
    "recovered": (True, (15, 5), 0),
    "outlives": (True, (0, 0), -30),
}


def samples():
    for job, (is_scraped, (fails_from, fails_until), last) in JOBS.items():
        times, labels = range(END - 90 * MINUTE, END - last * MINUTE, 15), f'job="{job}",instance="{job}:80"'
        yield from (f"up{{{labels}}} 1 {at}\n" for at in times if is_scraped)
        for code in (200, 500):
            total = 0
            for at in times:
                fails = END - fails_from * MINUTE <= at < END - fails_until * MINUTE
                total += 300 * (code == 200 or fails)
                yield f'http_requests_total{{{labels},code="{code}"}} {total} {at}\n'


@pytest.fixture(scope="module", params=["prometheus", "victoriametrics"])
def server(tmp_path_factory, request):
    folder, flags = tmp_path_factory.mktemp("data"), [f"--prometheus.backend={request.param}"]
    is_prometheus = request.param == "prometheus"
    with (
        stack.prometheus(folder, {}, samples()) if is_prometheus else stack.victoria_metrics(folder, samples()) as url,
        servers.container(tmp_path_factory.mktemp("server"), f"--prometheus.url={url}", *flags) as endpoint,
    ):
        yield endpoint


def minutes_from_end(time):
    return (datetime.fromisoformat(time).timestamp() - END) / MINUTE


def cause(server, jobs, minutes, **more):
    return server.call("find_cause", matches=[f'{{job=~"{jobs}"}}'], end_time=END + minutes * MINUTE, **more)


@pytest.mark.parametrize("minutes", [3, 6, 8, 20])
@pytest.mark.parametrize("jobs", ["scraped", "pushed", "scraped|outlives", "pushed|outlives"])
def test_trouble_is_not_called_over_when_its_metrics_stop(server, jobs, minutes):
    found = cause(server, jobs, minutes, time=END - 15 * MINUTE)
    episode = found["episodes"][0]
    assert episode["end"] is None and "is over" not in found["note"]
    assert "recovery" not in [event["kind"] for event in found["timeline"]]
    assert abs(minutes_from_end(episode["data_until"])) <= 2
    assert abs(minutes_from_end(episode["start"]) + 15) <= 1
    evidence = found["suspects"][0]["evidence"][0]
    assert "until" not in evidence and "may still be going on" in evidence["message"]


def test_a_recovery_before_the_metrics_stop_is_one(server):
    found = cause(server, "recovered", 3)
    assert "is over" in found["note"] and "data_until" not in found["episodes"][0]


@pytest.mark.parametrize("minutes", [3, 8])
@pytest.mark.parametrize("name", ["scraped", "pushed"])
def test_a_finding_that_lasted_until_then_has_not_ended(server, name, minutes):
    health = server.call("check_service", name=name, time=END + minutes * MINUTE)
    (finding,) = [one for one in health["findings"] if "requests failed" in one["message"]]
    assert "may still be going on" in finding["message"] and "until" not in finding
    assert (health["state"], health["ended"]) == ("unknown", [])


def test_health_says_that_scrapes_stopped_while_the_last_samples_still_answer_queries(server):
    first = server.call("health_overview", time=END + 33 * MINUTE)["problems"][0]
    assert (first["kind"], first["name"]) == ("no_recent_samples", "no scrapes")


def test_a_quiet_answer_says_when_its_data_ends(server):
    assert "so nothing is known after that" in cause(server, "outlives", 50)["note"]
