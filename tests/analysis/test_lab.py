"""The tools on recordings of the lab: real programs, real exporters and real faults."""

import re
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime

import pytest

from harness import servers
from harness.client import official
from harness.mock import relayed
from lab import score
from lab.recording import Recording

FAULTS = {fault["name"]: (one.name, fault) for one in Recording.all("tuning") for fault in one.truth["faults"]}
CALLS = {
    "traefik": "haproxy",
    "haproxy": "storefront catalog checkout payments nginx",
    "storefront": "catalog checkout",
    "catalog": "mysql redis",
    "checkout": "postgres pgbouncer payments",
    "pgbouncer": "postgres",
    "blackbox": "traefik nginx",
    "prometheus": "alertmanager",
}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture(scope="module")
def replays(tmp_path_factory, version):
    """By recording, the URL of its Prometheus and a server in front of that."""
    with ExitStack() as contexts:
        found = {}
        for recording in Recording.all("tuning"):
            url = contexts.enter_context(recording.replay(tmp_path_factory.mktemp("replay"), version))
            flags = [f"--prometheus.url={url}", "--no-rate-limit.enabled"]
            found[recording.name] = url, contexts.enter_context(servers.container(tmp_path_factory.mktemp("s"), *flags))
        yield found


@pytest.fixture
def during(replays):
    """For a fault: the server, a time 90 s into it, and its truth."""
    return lambda name: (replays[FAULTS[name][0]][1], FAULTS[name][1]["start"] + 90, FAULTS[name][1])


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_told_and_traced(during, name):
    server, _, fault = during(name)
    assert [result for result in score.of_fault(server.call, fault) if not result.is_right] == []


@pytest.mark.slow
@pytest.mark.parametrize("recording", Recording.all("held-out"), ids=lambda one: one.name)
def test_recordings_that_nothing_was_tuned_on(start, enter, tmp_path, version, recording):
    server = start(enter(recording.replay(tmp_path / "replay", version)), "--no-rate-limit.enabled")
    wrong = []
    for fault in recording.truth["faults"]:
        suspects = server.call("find_cause", end_time=fault["start"] + 90)["suspects"]
        wrong += [fault["name"]] * (suspects[0]["service"] != fault["service"])
        wrong += [f"after {fault['name']}"] * (
            set(server.call("list_services", time=fault["end"] + 120)["states"]) != {"ok"}
        )
    assert len(wrong) <= 1, wrong


@pytest.mark.parametrize("name", ["postgres-lock", "mysql-lock"], ids=["old exporters", "new exporters"])
def test_every_call_is_found_and_none_is_invented(during, name):
    server, _, fault = during(name)
    found, calls = server.call("list_services", time=fault["start"] - 10), defaultdict(set)
    for call in found["calls"]:
        calls[call["from"]].add(call["to"])
        assert server.call("query", query=call["query"], timestamp=fault["start"] - 10)["total"]
    assert calls == {caller: set(callees.split()) for caller, callees in CALLS.items()}
    assert found["states"] == {"ok": 17}
    (edge,) = [service for service in found["services"] if service["name"] == "traefik"]
    assert edge["requests_per_second"] == pytest.approx(12, rel=0.2) and edge["p99_seconds"] < 1


def test_findings_are_in_an_operators_figures(during):
    server, at, _ = during("postgres-connections")
    for name in ["postgres", "Postgress", "PostgreSQL", "db-1", "shop"]:
        assert "37 of 40 connections are in use" in server.call("check_service", name=name, time=at)["reason"]
    (finding,) = server.call("check_service", name="postgres", time=at)["findings"]
    assert server.call("query", query=finding["query"], timestamp=at)["series"][0]["value"] == "37"
    assert "list_services" in str(server.fail("check_service", name="oracle", time=at))


def test_health_says_which_services_no_alert_is_about(during):
    server, at, _ = during("redis-paused")
    health = server.call("health_overview", time=at)
    alerts = {problem["name"]: problem["alerts"] for problem in health["problems"] if problem["kind"] == "service"}
    assert (alerts["redis"], alerts["catalog"]) == (["RedisDown"], []) and '"catalog"' in health["note"]
    for name, kind in [("nginx-killed", "probe_failing"), ("remote-write-behind", "remote_write")]:
        server, at, _ = during(name)
        assert kind in [problem["kind"] for problem in server.call("health_overview", time=at)["problems"]]


def test_a_release_is_traced_from_the_edge_with_its_impact(during):
    server, at, fault = during("checkout-bad-release")
    with official(server) as client:
        found = client.call_tool("find_cause", {"end_time": str(at)}).structured_content
    first, (shop, *_) = found["suspects"][0], found["impact"]["services"]
    assert (first["confidence"], first["path"]) == ("high", ["traefik", "haproxy", "storefront", "checkout"])
    assert [route["name"] for route in shop["routes"]["affected"]] == ["/buy"] and "/" in shop["routes"]["spared"]
    assert shop["failed"] == pytest.approx(fault["failed"] * 90 / (fault["end"] - fault["start"]), rel=0.2)
    assert found["episodes"][-1]["end"] is None and "payments" in found["impact"]["spared"]
    assert found["hand_over"]["logs"]["labels"] == {"job": "checkout"}


def test_half_an_hour_is_one_call_with_each_episode_and_the_rollback(replays):
    truth = Recording("tuning-1").truth
    found = replays["tuning-1"][1].call("find_cause", start_time=truth["start"], end_time=truth["end"])
    assert [one["suspect"] for one in found["episodes"]] == [fault["service"] for fault in truth["faults"]]
    for episode, fault in zip(found["episodes"], truth["faults"], strict=True):
        assert 0 <= seconds(episode["start"]) - fault["start"] <= 45
        assert abs(seconds(episode["end"]) - fault["end"]) <= 45
    (rollback,) = [event for event in found["timeline"] if event["kind"] == "rollback"]
    assert abs(seconds(rollback["time"]) - FAULTS["checkout-bad-release"][1]["end"]) <= 30
    assert "is over" in found["note"]


def test_the_episode_that_is_asked_about_is_explained(replays, during):
    server, end = replays["tuning-3"][1], Recording("tuning-3").truth["end"]
    assert server.call("find_cause", alertname="RedisDown", end_time=end)["suspects"][0]["service"] == "redis"
    first = server.call("find_cause", time=during("catalog-bad-replica")[1], end_time=end)["suspects"][0]
    assert (first["service"], first["replica"]) == ("catalog", "cat-2:8080")
    assert "high" not in [one["confidence"] for one in server.call("find_cause", end_time=end)["suspects"]]


def test_a_lock_that_blocks_the_exporter_is_named_as_the_first_thing_to_check(start, enter, tmp_path, version):
    recording = Recording("held-out-1")
    (fault,) = [one for one in recording.truth["faults"] if one["name"] == "postgres-lock"]
    server = start(enter(recording.replay(tmp_path / "replay", version)))
    first = server.call("check_service", name="postgres", time=fault["start"] + 90)["findings"][0]
    assert first["check"] == "up" and "pg_locks" in first["next_step"]


def test_a_range_that_outlasts_the_data_gives_the_same_episodes(replays):
    truth, server = Recording("tuning-1").truth, replays["tuning-1"][1]
    found = server.call("find_cause", start_time=truth["start"] - 3600, end_time=min(truth["end"] + 86400, time.time()))
    assert [one["suspect"] for one in found["episodes"]] == [fault["service"] for fault in truth["faults"]]
    for fault in truth["faults"]:
        first = server.call("find_cause", time=fault["start"] + 70)["suspects"][0]
        assert first["service"] == fault["service"], fault["name"]
        assert ("was rolled back" in str(first["next_steps"])) == (fault["name"] == "checkout-bad-release")
    assert "last sample" in str(server.fail("check_service", name="checkout"))


@pytest.mark.parametrize("backend", ["azure", "gmp"])
def test_it_keeps_to_the_limits_of_managed_back_ends(start, upstream, replays, during, backend):
    def answer(seen):
        is_refused = "__name__=~" in str(seen.params) or "/label/" in seen.path and "__name__" not in seen.path
        return (
            (400, "refused") if is_refused or seen.path.endswith("/labels") else relayed(replays["tuning-1"][0], seen)
        )

    upstream.answer = answer
    server = start(upstream.url, f"--prometheus.backend={backend}", "--prometheus.authorization=unused")
    found = server.call("list_services", time=during("postgres-lock")[1])
    assert found["services"][0]["name"] == "postgres" and "failed_parts" not in found and len(upstream.seen) <= 40


def test_nothing_later_than_the_time_is_read(start, upstream, replays, during):
    upstream.answer = lambda seen: relayed(replays["tuning-1"][0], seen)
    server, at = start(upstream.url), during("postgres-lock")[1]
    for tool, arguments in [("health_overview", {}), ("describe_metric", {"metric": "pg_up"}), ("list_services", {})]:
        server.call(tool, time=at, **arguments)
    objective = {"errors": 'http_requests_total{status="502"}', "total": "http_requests_total", "objective": "99%"}
    server.call("slo_status", time=at, window="1h", **objective)
    assert max(float(seen.params.get(name, 0)) for seen in upstream.seen for name in ["time", "end"]) == at
    assert "after now" in server.fail("list_services", time="2999-01-01T00:00:00Z")["message"]


def test_a_replica_just_under_the_bound_is_not_called_spared(during):
    server, at, _ = during("postgres-lost-index")
    for end in range(int(at) - 30, int(at) + 31, 15):
        suspects = server.call("find_cause", end_time=end)["suspects"]
        assert not any(one.get("replica") for one in suspects if one["service"] == "storefront")


def test_the_step_that_confirms_a_past_suspect_asks_about_that_time(replays):
    recording, fault = FAULTS["checkout-bad-release"]
    server = replays[recording][1]
    step = server.call("find_cause", end_time=fault["start"] + 90)["suspects"][0]["next_steps"][0]
    name, when = re.fullmatch(r'Confirm the suspect with check_service name="(.+)" time=(\S+)\.', step).groups()
    assert (name, server.call("check_service", name=name, time=when)["state"]) == ("checkout", "degraded")


@pytest.fixture
def as_text(replays, tmp_path):
    """Runs `call --text` 90 s into a fault."""

    def call(name, tool, time, *arguments):
        recording, fault = FAULTS[name]
        flags = [f"{time}={fault['start'] + 90}", "--text", f"--prometheus.url={replays[recording][0]}"]
        return servers.run(tmp_path, "call", tool, *arguments, *flags).stdout

    return call


def test_a_person_gets_the_health_in_sentences(as_text):
    title, first, *_ = as_text("checkout-bad-release", "health_overview", "time").splitlines()
    assert "problems were found at" in title and first.startswith('- "checkout" is degraded. 39% of its requests')
    assert title.startswith("4 problems")  # The Watchdog alert is none.
    text = as_text("postgres-lock", "check_service", "time", "name=postgress")
    state, taken_for, finding, *_ = text.splitlines()
    assert 'the state of "postgres" is: degraded.' in state and "was taken to mean" in taken_for
    assert "has been open for 87 s" in finding and "Next: Find it in pg_stat_activity" in finding
    error, step, *_ = as_text("postgres-lock", "check_service", "time", "name=kafka").splitlines()
    assert error.startswith("Error: ") and "kafka" in error and step.startswith("Next: ")


def test_a_paused_process_is_in_the_summary_and_the_next_step(during):
    server, at, _ = during("payments-paused")
    found = server.call("find_cause", end_time=at)
    assert "seems to be paused" in found["episodes"][-1]["summary"]
    assert "kill -CONT" in found["suspects"][0]["next_steps"][-1]
    assert not found["episodes"][-1]["summary"].endswith("…")


def test_a_service_that_is_down_is_shown_with_the_reason_and_its_machine(during):
    server, at, _ = during("payments-paused")
    assert "seems to be paused" in server.call("health_overview", time=at)["problems"][0]["detail"]
    down, why, *others = server.call("check_service", name="payments", time=at)["findings"]
    assert (down["check"], why["check"]) == ("up", "processes_stopped") and '"app-1:9256"' in why["message"]
    steps = {one["next_step"] for one in others if one["check"] == "callers_see_failures"}
    assert steps == {"Start with the service's other findings, which probably explain this."}


def test_trouble_that_is_over_asks_for_no_repair(during):
    server, at, _ = during("payments-paused")
    assert server.call("find_cause", time=at)["suspects"][0]["next_steps"][-1].startswith("If it happens again: ")
    assert server.call("find_cause", end_time=at)["suspects"][0]["next_steps"][-1].startswith("Run ps")


def test_the_timeline_for_a_person_leaves_out_other_episodes(as_text):
    timeline = as_text("payments-paused", "find_cause", "end_time").split("Timeline")[1].split("Episodes")[0]
    assert '"payments" stopped answering' in timeline and "redis" not in timeline and "version" not in timeline


def test_a_service_that_only_loses_traffic_comes_after_those_that_fail(during):
    server, at, _ = during("payments-paused")
    names = [one["name"] for one in server.call("health_overview", time=at)["problems"] if one["kind"] == "service"]
    assert (names[0], names[1], names[-1]) == ("payments", "checkout", "etcd")


@pytest.mark.parametrize(
    "name, service, check",
    [("payments-paused", "payments", "processes_stopped"), ("postgres-lock", "postgres", "postgres_exclusive_lock")],
)
def test_a_cause_that_has_ended_is_not_crowded_out_by_its_symptoms(during, name, service, check):
    server, _, fault = during(name)
    ended = server.call("check_service", name=service, time=fault["end"] + 90)["ended"]
    assert check in [finding["check"] for finding in ended]


def test_the_current_rate_is_that_since_the_traffic_fell(during):
    server, at, _ = during("payments-paused")
    etcd = server.call("check_service", name="etcd", time=at)
    assert etcd["findings"][0]["check"] == "requests_drop" and etcd["requests_per_second"] < 0.1
