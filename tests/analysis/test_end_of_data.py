"""Metrics that stop during an incident, as when remote write breaks. That is no recovery."""

import time
from datetime import datetime
from itertools import accumulate

import pytest

from demo import stack
from demo.signals import MINUTE
from harness import servers

END = int(time.time()) // 3600 * 3600 - 3600
# By job: whether it is scraped, and the minutes before END in which its requests fail and in which it has samples.
# A job has a sample every 15 seconds, or every 60 if its name says so.
JOBS = {
    "scraped": (True, (15, 0), 0),
    "pushed": (False, (15, 0), 0),
    "scraped60": (True, (15, 0), 0),
    "pushed60": (False, (15, 0), 0),
    "recovered": (True, (15, 5), 0),
    "outlives": (True, (0, 0), -30),
}


def samples():
    for job, (is_scraped, (fails_from, fails_until), last) in JOBS.items():
        interval = 60 if "60" in job else 15
        times, labels = range(END - 90 * MINUTE, END - last * MINUTE, interval), f'job="{job}",instance="{job}:80"'
        yield from (f"up{{{labels}}} 1 {at}\n" for at in times if is_scraped)
        for code in (200, 500):
            total = 0
            for at in times:
                fails = END - fails_from * MINUTE <= at < END - fails_until * MINUTE
                total += 300 * (code == 200 or fails)
                yield f'http_requests_total{{{labels},code="{code}"}} {total} {at}\n'
    yield from calls()


def calls():
    """Two callers see `api` fail until END. One is removed then, and the other sees it recover."""
    for job, last in [("api", 30), ("removed", 0), ("kept", 30)]:
        times, labels = range(END - 90 * MINUTE, END + last * MINUTE, 15), f'job="{job}",instance="{job}:80"'
        yield from (f"up{{{labels}}} 1 {at}\n" for at in times)
        for code in [200, 500] if job != "api" else []:
            series = f'{labels},server_address="api",http_response_status_code="{code}"'
            totals = accumulate(300 * (code == 200 or END - 10 * MINUTE <= at < END) for at in times)
            for at, total in zip(times, totals, strict=True):
                yield f"http_client_request_duration_seconds_count{{{series}}} {total} {at}\n"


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


@pytest.mark.parametrize("minutes", [4, 6, 8, 20])
@pytest.mark.parametrize("others", ["", "|outlives"])
@pytest.mark.parametrize("job", ["scraped", "pushed", "scraped60", "pushed60"])
def test_trouble_is_not_called_over_when_its_metrics_stop(server, job, others, minutes):
    found = cause(server, job + others, minutes, time=END - 15 * MINUTE)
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


@pytest.mark.parametrize("minutes", [4, 6, 8, 15])
@pytest.mark.parametrize("name", ["scraped", "pushed", "scraped60", "pushed60"])
def test_a_finding_that_lasted_until_then_has_not_ended(server, name, minutes):
    health = server.call("check_service", name=name, time=END + minutes * MINUTE)
    (finding,) = [one for one in health["findings"] if "requests failed" in one["message"]]
    assert "may still be going on" in finding["message"] and "until" not in finding
    assert (health["state"], health["ended"]) == ("unknown", [])
    problems = server.call("health_overview", time=END + minutes * MINUTE)["problems"]
    (detail,) = [one["detail"] for one in problems if one["name"] == name]
    assert "requests failed" in detail and "may still be going on" in detail


def test_a_recovery_that_another_caller_sees_is_one(server):
    during = server.call("check_service", name="api", time=END - MINUTE)
    assert [one["check"] for one in during["findings"]] == ["callers_see_failures"] * 2
    after = server.call("check_service", name="api", time=END + 15 * MINUTE)
    assert (after["state"], after["findings"]) == ("ok", [])


def test_health_says_that_scrapes_stopped_while_the_last_samples_still_answer_queries(server):
    first = server.call("health_overview", time=END + 33 * MINUTE)["problems"][0]
    assert (first["kind"], first["name"]) == ("no_recent_samples", "no scrapes")


def test_a_quiet_answer_says_when_its_data_ends(server):
    assert "so nothing is known after that" in cause(server, "outlives", 50)["note"]
