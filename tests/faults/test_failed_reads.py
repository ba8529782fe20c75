"""Each request of each tool is failed in turn, in four ways, and no answer may hide that.

The replies are a real Prometheus's and Alertmanager's. A relay records them, so that only the fault differs.
"""

import itertools
import json
import os
import random
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from demo import stack
from harness import servers
from harness.mock import mock, relayed, success, vector

TOOLS = {tool["name"]: tool for tool in json.loads((servers.ROOT / "tests/golden/tools.json").read_text())}
READERS = [
    name for name, tool in TOOLS.items() if tool["annotations"]["readOnlyHint"] and tool["annotations"]["openWorldHint"]
]
RATE = 'sum by (service) (rate(http_requests_total{code="500"}[5m]))'
# Every tool that reads a back end is called with these for the arguments that it requires, and then as in MORE.
ARGUMENTS = {
    "query": RATE,
    "expr": "up == 0",
    "alertname": "HighErrorRate",
    "metric": "http_requests_total",
    "matches": ["up"],
    "label": "job",
    "name": "billing",
    "labels": ["alertname=A", "severity=warning", "service=billing"],
}
RULES = """
- {alert: A, expr: 'rate(http_requests_total{service="biling"}[5m]) > 1'}
- {alert: B, expr: no_such_metric > 1}
- {record: c, expr: 'sum by (service) (http_requests_total)'}
"""
MORE = {
    "query": [{"query": 'up{job="clustr"}'}, {"query": "no_such_metric"}, {"query": "up", "detail": "raw"}],
    "explain_alert": [{"alertname": "DiskAlmostFull"}, {"alertname": "HighErrorRate", "time": "2m"}],
    "check_query": [{"query": 'rate(http_requests_total{service="biling"}[5s]) / no_such_metric'}, {"query": "sum(up"}],
    "audit_rules": [{"rules": RULES}],
    "find_anomalies": [{"query": "container_memory_working_set_bytes", "start_time": "1d", "baseline_offset": "1d"}],
    "plot": [{"query": RATE, "start_time": "6h", "marks": True, "baseline_offset": "1d"}],
    "compare": [{"query": "http_requests_total", "by": ["service"], "baseline_offset": "1d"}],
    "analyze_cardinality": [{"metric": "http_requests_total"}],
    "search_metrics": [{"query": "billing errors"}],
    "slo_status": [
        {
            "errors": 'http_requests_total{code="500"}',
            "total": "http_requests_total",
            "objective": "99%",
            "window": "1d",
        }
    ],
}
# In the place of defaults that would only make the same requests slower.
INSTEAD = {
    "suggest_alerts": {"start_time": "90m", "service": "billing"},
    "audit_dashboards": {"dashboard": json.dumps({"panels": [{"targets": [{"expr": RATE}, {"expr": "queue_dept"}]}]})},
}
CALLS = [
    (name, arguments)
    for name in READERS
    for arguments in [
        {key: ARGUMENTS[key] for key in TOOLS[name]["inputSchema"].get("required", [])} | INSTEAD.get(name, {}),
        *MORE.get(name, []),
    ]
]
ABSENCE = re.compile(
    "Nothing stands out|Nothing matched|No alert is active|No alerting rule|No alert called|There is no metric|"
    "has no rules|matches nothing|never gave a series|breaks no rule|No difference is beyond|"
    'No objective|no_traffic|"met"|Nobody is notified|no_recent_samples|No discovered target'
)


def identity(seen):
    """What tells a request from the call's others, whenever it is sent."""
    params = seen.params
    hours = (float(params["end"]) - float(params["start"])) / 3600 if {"start", "end"} <= set(params) else 0
    # A window may end at the time of the call.
    query = re.sub(r"\[[0-9a-z:]+\]", "[]", params.get("query", ""))
    return seen.path, query, params.get("match[]"), params.get("state"), params.get("filter"), hours > 4.5


def form(request):
    """Requests that differ only in their metrics and labels come from one place in the code."""
    path, query, *rest = request
    bare = re.sub(r'\{.*?\}|(by|without|on) \(.*?\)|".*?"', "", query)
    return path, *re.findall(r"\w+ *\(|\b(?:or|and|unless|offset)\b|[-+*/<>=!]", bare), bool(rest[0]), *rest[1:]


class Relay:
    """Stands before both servers. A call's Authorization says which of its requests has which fault."""

    def __init__(self, prometheus, alertmanager):
        self.urls, self.replies = {"v1": prometheus, "v2": alertmanager}, {}
        self.faults, self.requests = {}, defaultdict(dict)

    def real(self, seen):
        if "/api/" not in seen.path:
            return 200, b"Prometheus Server is Ready."
        params = seen.params | {"timeout": "", "time": float(seen.params.get("time", 0)) // 60}
        key = (seen.path, *sorted(params.items()))
        if key not in self.replies:
            self.replies[key] = relayed(self.urls[seen.path.split("/")[2]], seen)
        return self.replies[key]

    def __call__(self, seen):
        call, (status, body) = seen.headers["Authorization"], self.real(seen)
        can_warn = self.requests[call][identity(seen)] = body.startswith(b'{"status":"success"')
        match self.faults.get((call, identity(seen))):
            case "503":
                return 503, {"status": "error", "errorType": "unavailable", "error": "a planted fault"}
            case "half a body":
                seen.handler.close_connection = True
                return status, body[: len(body) // 2], {"content-length": len(body)}
            case "partial" if can_warn:
                # All is missing, as when the one store that has it is down.
                data = json.loads(body).get("data", [])
                lists = {key: [] for key in ["result", "alerts", "groups", "activeTargets"] if key in data}
                return success(data | lists if isinstance(data, dict) else [], warnings=["a planted fault"])
            case "no reply":
                return seen.hang()
        return status, body


@dataclass
class Outcome:
    request: tuple | None
    fault: str | None
    text: str
    # None for a call that failed.
    answer: dict | None


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, week):
    """For each of CALLS, its outcome without a fault and then with each. SWEEP=all fails every single request."""
    relay, numbers = Relay(*week), itertools.count()
    folder = tmp_path_factory.mktemp("sweep")

    def call(server, number, request=None, fault=None):
        name, arguments = CALLS[number]
        caller = f"Bearer call-{next(numbers)}"
        relay.faults[caller, request] = fault
        result = server.result(name, {"Authorization": caller}, **arguments)
        outcome = Outcome(request, fault, result["content"][0]["text"], result.get("structuredContent"))
        if fault is None or request in relay.requests[caller]:
            found[number].append(outcome)
        return relay.requests[caller]

    with mock(relay) as before, ExitStack() as running:
        flags = [
            f"--prometheus.url={before.url}",
            f"--alertmanager.url={before.url}",
            "--no-rate-limit.enabled",
            "--retry-attempts=0",
            "--mcp.tools=all",
            f"--dashboards.dir={servers.ROOT}/infra/grafana",
            "--prometheus.max-concurrent-queries=200",
            "--prometheus.max-large-calls=200",
        ]
        patient = running.enter_context(servers.container(folder / "patient", *flags))
        hasty = running.enter_context(servers.container(folder / "hasty", *flags, "--prometheus.timeout=24s"))
        found, cases = defaultdict(list), []
        for number in (number for number, (name, _) in enumerate(CALLS) if name in patient.tools()):
            key = (lambda request: request) if os.environ.get("SWEEP") == "all" else form
            for request, can_warn in {key(one[0]): one for one in call(patient, number).items()}.values():
                cases += [(number, request, fault) for fault in ["503", "half a body", *["partial"] * can_warn]]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda case: call(patient, *case), cases))
        # A read is optional if there is an answer without it.
        optional = [
            (number, one.request) for number, all in found.items() for one in all if one.fault == "503" and one.answer
        ]
        random.Random(1).shuffle(optional)
        with ThreadPoolExecutor(24) as pool:
            list(pool.map(lambda case: call(hasty, *case, "no reply"), optional))
    return found


def verdicts(answer):
    """Without what depends on the age of the kept list of rules."""
    findings = [one for one in answer.get("findings", []) if one["check"] != "missed_evaluations"]
    return findings, [one["alert"] for one in answer.get("suggestions", [])]


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(CALLS)), ids=[name for name, _ in CALLS])
def test_no_answer_hides_a_failed_read(outcomes, number):
    name = CALLS[number][0]
    if name == "list_stores":
        # Only Thanos has it.
        assert not outcomes[number]
        return
    sound, *faulty = outcomes[number]
    assert sound.answer and "incomplete" not in sound.answer and faulty, sound.text
    for one in faulty:
        case = f"{one.fault} on {one.request}: {one.text[:1500]}"
        assert set(ABSENCE.findall(one.text)) <= set(ABSENCE.findall(json.dumps(sound.answer) + sound.text)), case
        if one.answer is None:
            assert one.fault != "no reply" and json.loads(one.text)["error"]["retry"]["safe"], case
        elif "failed_parts" not in one.answer and "prometheus_mcp_query" in one.request[1]:
            # The queries that shared a request were sent again, each alone.
            assert verdicts(one.answer) == verdicts(sound.answer) and name.startswith(("audit", "suggest")), case
        elif name != "check_connection" or "code" not in one.answer:
            server = "Alertmanager at" if "/v2/" in one.request[0] else "Prometheus at"
            assert any(reason.startswith(server) for reason in one.answer["failed_parts"].values()), case
            assert one.answer["incomplete"] in one.text.splitlines()[0], case
            if one.text.startswith("{"):
                assert json.loads(one.text) == one.answer, case
            servers.output_validators()[name].validate(one.answer)


def test_a_silent_alertmanager_is_named_and_prometheus_is_not_blamed(start, enter, week):
    silent = enter(mock(lambda seen: seen.hang()))
    server = start(week[0], f"--alertmanager.url={silent.url}", "--prometheus.timeout=9s")
    explained = server.call("explain_alert", alertname="HighErrorRate")
    assert explained["failed_parts"]["routes"].startswith(f"Alertmanager at {silent.url} gave no answer")
    assert explained["total"] == 1 and "not known" in explained["verdict"]
    failure = server.fail("route_alert", labels=["alertname=A"])
    assert failure["code"] == "TIMEOUT" and "Alertmanager" in failure["message"] and "cheaper" not in str(failure)


@pytest.mark.parametrize("metric", ["up", "pushed"])
def test_a_prometheus_without_new_samples_is_not_healthy(start, enter, tmp_path, metric):
    last = int(time.time()) - 23 * 60
    history = [f'{metric}{{job="a"}} 1 {last - ago}\n' for ago in range(3600, -1, -15)]
    health = start(enter(stack.prometheus(tmp_path, {}, history))).call("health_overview")
    ((kind, detail),) = [(problem["kind"], problem["detail"]) for problem in health["problems"]]
    assert (
        kind == "no_recent_samples" and re.search("in the last 2[34] minutes", detail) and health["failed_parts"] == {}
    )


def test_an_objective_whose_window_could_not_be_read_has_no_verdict(start, upstream):
    def answer(seen):
        query = seen.params.get("query", "")
        if "slo:time_period:days" in query:
            return vector(warnings=["a store is down"])
        return vector(({"sloth_id": "a"}, 0.99)) if "slo:objective:ratio" in query else vector()

    upstream.answer = answer
    (objective,) = start(upstream.url, "--prometheus.backend=azure").call("slo_status")["objectives"]
    assert objective["status"] == "unknown"


def test_a_wrong_path_shows_no_count_of_alerts(start, upstream):
    upstream.answer = (404, "404 page not found")
    server = start(upstream.url)
    assert "404" in server.fail("list_alerts")["message"] and "firing_alerts" not in server.call("health_overview")


def test_no_suspect_is_sure_after_any_failed_read(start, upstream, week):
    upstream.answer = lambda seen: (500, "") if seen.path.endswith("/metadata") else relayed(week[0], seen)
    found = start(upstream.url, "--retry-attempts=0").call("find_cause", alertname="HighErrorRate")
    assert found["suspects"][0]["confidence"] == "medium" and list(found["failed_parts"]) == ["metadata"]


def test_a_check_that_needs_only_the_type_is_made_without_the_labels(start, upstream):
    metadata = success({"depth": [{"type": "gauge"}]})
    replies = lambda seen: metadata if seen.path.endswith("/metadata") else vector()
    upstream.answer = lambda seen: (500, "") if "topk" in seen.params.get("query", "") else replies(seen)
    checked = start(upstream.url).call("check_query", query="rate(depth[5m])")
    assert checked["findings"][0]["code"] == "rate_of_gauge" and "window_too_short" in checked["not_checked"]
