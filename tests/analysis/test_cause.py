"""find_cause, on the cluster's week and on faults of other kinds in systems with other names."""

import random
import time
from datetime import datetime

import pytest

from demo import stack
from demo.signals import HOUR, MINUTE
from harness.client import official
from harness.mock import relayed

END = int(time.time()) // 3600 * 3600 - 3600


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("arguments", [{}, {"alertname": "HighErrorRate"}, {"time": 25}, {"time": 1}], ids=str)
def test_the_page_leads_to_the_release(anywhere, cluster, arguments):
    arguments = {name: cluster.made - value * MINUTE if name == "time" else value for name, value in arguments.items()}
    found = anywhere.call("find_cause", **arguments)
    first, *others = found["suspects"]
    assert (first["labels"]["service"], first["confidence"]) == ("billing", "high")
    assert abs(seconds(first["onset"]) - cluster.incident) <= 3 * MINUTE
    assert all(other["confidence"] != "high" for other in others)
    # Every new replica fails, and the old ones are gone.
    assert "only the instance" not in str(first["evidence"])
    (release,) = [event for event in found["timeline"] if event["kind"] == "new_version"]
    assert '"1.8.2" to "1.9.0"' in release["message"] and abs(seconds(release["time"]) - cluster.release) <= 2 * MINUTE


def test_each_figure_comes_with_the_query_that_gives_it(oncall, cluster):
    with official(oncall) as client:
        result = client.call_tool("find_cause", {})
    text = result.content[0].text
    assert len(text.encode()) <= 8192 and "Main suspect" in text and "probably only a symptom" in text
    for evidence in result.structured_content["suspects"][0]["evidence"]:
        for figure, at in [("before", cluster.incident - 20 * MINUTE), ("after", cluster.incident + 10 * MINUTE)]:
            (series,) = oncall.call("query", query=evidence["query"], timestamp=at)["series"]
            assert float(series["value"]) == pytest.approx(evidence[figure], rel=0.5)


@pytest.mark.parametrize("ago", [2.6, 5, 26, 100])
def test_a_quiet_time_has_no_suspect_whatever_is_rolled_out(oncall, cluster, ago):
    found = oncall.call("find_cause", time=cluster.made - ago * HOUR)
    assert "Nothing stands out" in found["note"] and {one["confidence"] for one in found["suspects"]} <= {"low"}


def test_every_kill_for_lack_of_memory_is_an_episode(oncall, cluster):
    found = oncall.call("find_cause", time=cluster.made - 3 * HOUR)
    assert found["suspects"][0]["replica"] == "search-241-2"
    assert [(cluster.made - seconds(one["start"])) / MINUTE for one in found["episodes"]] == pytest.approx(
        [230, 180, 130], abs=2
    )


def test_matches_and_the_policy_bound_the_search(start, week, oncall):
    assert "Nothing stands out" in oncall.call("find_cause", matches=['service="search"'])["note"]
    strict = start(
        week[0], "--policy.required-label=namespace=shop", "--policy.max-series=150", "--policy.max-range=3h"
    )
    assert strict.call("find_cause", time="40m")["suspects"][0]["labels"]["service"] == "billing"
    assert "selector" in oncall.fail("find_cause", matches=["sum(up)"])["message"]
    assert "Nope" in oncall.fail("find_cause", alertname="Nope")["message"]


def test_it_answers_with_what_it_has_when_time_runs_out(start, upstream, week):
    upstream.answer = lambda seen: seen.hang() if "app_build_info" in str(seen.params) else relayed(week[0], seen)
    found = start(upstream.url, "--prometheus.timeout=8s").call("find_cause")
    assert found["suspects"][0]["labels"]["service"] == "billing" and "no answer" in str(found["failed_parts"])


def system(fault):
    """Six apps on three nodes, scraped every minute, with a fault in the last 20 of 120 minutes."""
    apps = ["web", "cart", "pay", "mail", "auth", "feed"]
    for number, app in enumerate(apps):
        pod, node = f"{app}-6d5f7c9b8-x{number}k2p", f"n{number % 3}"
        own, infra = f'app="{app}",job="pods",pod="{pod}"', f'service="kubelet",job="kubelet",pod="{pod}"'
        slow = {"node": 4 * (node == "n1"), "callee": 6 * (app in ("web", "cart")), "reload": 3 * (app == "auth")}
        yield f"rpc_latency_ms{{{own}}}", 40, 40 * (slow.get(fault) or 1 + (fault != "node") * 2 * (app == "web"))
        yield f"up{{{own}}}", 1, int((fault, app) != ("down", "mail"))
        yield f'kube_pod_info{{{infra},node="{node}"}}', 1, 1
        yield f"kube_pod_container_status_restarts_total{{{infra}}}", 2, 2 + ((fault, app) == ("oom", "pay"))
        yield (
            f'kube_pod_container_status_last_terminated_reason{{{infra},reason="OOMKilled"}}',
            None,
            1 if (fault, app) == ("oom", "pay") else None,
        )
        yield (
            f'kube_deployment_status_replicas_available{{deployment="{app}"}}',
            3,
            3 - 2 * ((fault, app) == ("down", "mail")),
        )
        yield f"app_config_last_reload_timestamp_seconds{{{own}}}", 5, 5 + 99 * ((fault, app) == ("reload", "auth"))
        yield f"container_cpu_throttled_ratio{{{infra}}}", 0.02, 0.9 if (fault, app) == ("cpu", "feed") else 0.02
    for caller in ["web", "cart"]:
        yield (
            f'client_latency_ms{{app="{caller}",job="pods",peer_service="ledger-db"}}',
            5,
            150 if fault == "callee" else 5,
        )
    for node in ["n0", "n1", "n2"]:
        yield (
            f'node_cpu_usage_percent{{job="node",instance="{node}:9100"}}',
            30,
            97 if (fault, node) == ("node", "n1") else 30,
        )
    for extra in range(80 * (fault == "cpu")):
        yield f'widget_{extra}_latency_ms{{app="web",job="pods"}}', 7, 7


@pytest.mark.parametrize(
    ("fault", "culprit", "events"),
    [
        ("node", "n1", set()),
        ("callee", "ledger-db", set()),
        ("cpu", "feed", set()),
        ("oom", "pay", {"oom_kill"}),
        ("down", "mail", {"target_down", "replicas_lost"}),
        ("reload", "auth", {"config_reload"}),
    ],
)
def test_causes_are_told_from_symptoms(start, enter, tmp_path, version, fault, culprit, events):
    chance, lines = random.Random(fault), []
    for series, before, after in system(fault):
        noise = 0.05 * any(word in series for word in ["latency", "cpu"])
        values = ((ago, after if ago <= 20 else before) for ago in range(120, -1, -1))
        lines += [
            f"{series} {x * (1 + chance.gauss(0, noise))} {END - 60 * ago}\n" for ago, x in values if x is not None
        ]
    found = start(enter(stack.prometheus(tmp_path, {}, lines, version=version))).call(
        "find_cause", time=END - 15 * MINUTE
    )
    assert culprit in found["suspects"][0]["labels"].values(), found["suspects"][:2]
    kinds = {event["kind"] for event in found["timeline"]} - {"symptom", "recovery"}
    assert seconds(found["onset"]) == END - 20 * MINUTE and kinds == events
    assert ("screened" in found["searched"]) == (fault == "cpu")


def test_unknown_labels_a_coarse_step_and_little_history_are_enough(start, enter, tmp_path, version):
    chance = random.Random(1)
    lines = [
        f'{name}{{part="p{part}"}} {(bad if part == 3 and ago < 3 else good) - chance.random() / 20} '
        f"{END - 300 * ago}\n"
        for name, good, bad in [("Availability", 100, 93), ("Invocations", 50, 50)]
        for part in range(8)
        for ago in range(7, -1, -1)
    ]
    server = start(enter(stack.prometheus(tmp_path, {}, lines, version=version)))
    found = server.call("find_cause", time=END - 540, start_time=END - 2100, end_time=END)
    assert (found["suspects"][0]["labels"], seconds(found["onset"])) == ({"part": "p3"}, END - 600)
    assert "nothing is known" in server.call("find_cause", time=END - 9 * HOUR)["note"]
