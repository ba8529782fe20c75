"""Conventions that the lab cannot run, as generated series with the names and labels of their documentation.

The history has no stale markers, as after remote write. Each system goes wrong in its last three minutes.
"""

import time

import pytest
import yaml

from demo import stack
from harness.servers import run

END = int(time.time()) // 60 * 60 - 600
STEP, STEPS, BAD = 15, 100, 12


def lines(name, labels, good, bad=None, counts=False):
    """A gauge, or with `counts` a counter with these rates. None is no sample."""
    total, pairs = 0, ",".join(f'{label}="{value}"' for label, value in labels.items())
    for ago in range(STEPS, -1, -1):
        value = good if ago > BAD or bad is None else None if bad == "gone" else bad
        if value is not None:
            total += value * STEP
            yield f"{name}{{{pairs}}} {total if counts else value} {END - STEP * ago}\n"


def requests(name, labels, success, failure, share=0.5):
    yield from lines(name, labels | success, 10, 10 * (1 - share), counts=True)
    yield from lines(name, labels | failure, None, 10 * share, counts=True)


def timed(name, labels, good, bad):
    yield from lines(f"{name}_count", labels, 10, counts=True)
    yield from lines(f"{name}_sum", labels, 10 * good, 10 * bad, counts=True)


def istio():
    state = {"job": "kube-state-metrics", "pod": "ksm-6d5f7c9b8-x2k2p", "service": "ksm", "namespace": "shop"}
    for app in ["web", "cart", "mail"]:
        yield from lines("kube_deployment_spec_replicas", state | {"deployment": app}, 2)
        yield from lines("kube_deployment_status_replicas_available", state | {"deployment": app}, 2)
    yield from lines("kube_pod_labels", state | {f"l{at}_app": "x" for at in range(30)}, 1)
    for caller, callee, share in [("unknown", "web", 0.2), ("web", "cart", 0.6), ("web", "mail", 0)]:
        for reporter, own in [("destination", callee), ("source", caller)][: 1 if caller == "unknown" else 2]:
            labels = {"job": "istio-system/envoy-stats-monitor", "namespace": "shop", "pod": f"{own}-6d5f7c9b8-x2k2p"}
            labels |= {"reporter": reporter, "source_workload": caller, "destination_workload": callee}
            labels |= {"source_workload_namespace": "shop", "destination_workload_namespace": "shop"}
            labels |= {"response_code": "200"}
            codes = [{"grpc_response_status": code} for code in ["0", "14"]]
            yield from requests("istio_requests_total", labels, *codes, share)


def linkerd():
    kinds = [{"classification": kind, "status_code": "200"} for kind in ["success", "failure"]]
    own = lambda app: {"job": "linkerd-proxy", "namespace": "shop", "deployment": app, "pod": f"{app}-6d5f7c9b8-x2k2p"}
    for app in ["web", "cart"]:
        yield from requests("response_total", own(app) | {"direction": "inbound"}, *kinds)
    to_cart = {"direction": "outbound", "dst_deployment": "cart", "dst_namespace": "shop"}
    yield from requests("response_total", own("web") | to_cart, *kinds)


def opentelemetry():
    web, cart = ({"job": f"shop/{app}", "instance": f"{app}-1"} for app in ["web", "cart"])
    codes = [{"rpc_grpc_status_code": code} for code in ["0", "13"]]
    yield from requests("http_server_request_duration_seconds_count", web, {}, {"error_type": "Timeout"})
    yield from requests("rpc_client_duration_milliseconds_count", web | {"rpc_service": "shop.CartService"}, *codes)
    yield from requests("rpc_server_duration_milliseconds_count", cart, *codes)
    yield from lines("target_info", cart | {"service_version": "1"}, 1, "gone")
    yield from lines("target_info", cart | {"service_version": "2"}, None, 1)


def service_graph():
    codes = [{"status_code": f"STATUS_CODE_{code}"} for code in ["UNSET", "ERROR"]]
    for app in ["web", "cart"]:
        labels = {"job": "collector", "service_name": app, "span_kind": "SPAN_KIND_SERVER"}
        yield from requests("traces_span_metrics_calls_total", labels, *codes)
    edge = {"job": "collector", "client": "web", "server": "cart"}
    yield from lines("traces_service_graph_request_total", edge, 10, counts=True)
    yield from lines("traces_service_graph_request_failed_total", edge, 0, 5, counts=True)


def micrometer():
    for app in ["web", "cart"]:
        own = {"job": app, "instance": f"{app}:8080", "status": "200"}
        yield from timed("http_server_requests_seconds", own | {"uri": "/a"}, 0.02, 0.9)
    own = {"job": "web", "instance": "web:8080", "status": "200", "client_name": "cart.shop.svc.cluster.local"}
    yield from timed("http_client_requests_seconds", own, 0.02, 0.9)


def unknown():
    for app in ["web", "cart"]:
        yield from requests(f"{app}_api_calls_total", {"job": app}, {"result": "ok"}, {"result": "failed"})
    calls = {"job": "web", "upstream": "cart-service"}
    yield from requests("web_upstream_calls_total", calls, {"result": "ok"}, {"result": "failed"})


@pytest.fixture
def seeded(start, enter, tmp_path, version):
    def seeded(history, *flags):
        return start(
            enter(stack.prometheus(tmp_path / "data", {}, sorted(history, key=by_time), version=version)), *flags
        )

    by_time = lambda line: int(line.split()[-1])
    return seeded


def test_a_replica_that_has_always_failed_is_compared_with_the_others(seeded):
    history = []
    for replica in range(40):
        own, failing = {"job": "web", "instance": f"web-{replica}:80"}, 2.5 * (replica == 7)
        history += lines("http_requests_total", own | {"code": "200"}, 10 - failing, counts=True)
        history += lines("http_requests_total", own | {"code": "500"}, failing, counts=True)
    (problem,) = [one for one in seeded(history).call("health_overview", time=END)["problems"] if "state" in one]
    assert '"web-7:80" (25% of its requests failed)' in problem["detail"] and "begun earlier" in problem["detail"]


@pytest.mark.parametrize("system", [istio, linkerd, opentelemetry, service_graph, micrometer, unknown])
def test_the_callee_is_found_and_blamed(seeded, system):
    server = seeded(system())
    found = server.call("list_services", time=END)
    states = {service["name"]: service["state"] for service in found["services"]}
    assert {name for name, state in states.items() if state == "degraded"} == {"web", "cart"}, states
    calls = {(call["from"], call["to"]) for call in found["calls"]}
    assert calls == {("web", "cart")} | ({("web", "mail")} if system is istio else set())
    assert "degraded" not in server.call("list_services", time=END - 300)["states"]
    cause = server.call("find_cause", end_time=END)
    assert cause["suspects"][0]["path"] == ["web", "cart"]
    assert ("new_version" in [event["kind"] for event in cause["timeline"]]) == (system is opentelemetry)


KUBERNETES = {"job": "kube-state-metrics", "instance": "ksm:8080", "namespace": "shop"}
ELASTIC, RABBIT = {"job": "logs", "instance": "e:9114", "cluster": "main"}, {"job": "mq", "instance": "r:15692"}
CONTAINER = {"namespace": "shop", "pod": "cart-6d5f7c9b8-x2k2p", "container": "cart"}


@pytest.mark.parametrize(
    ("service", "state", "check", "series"),
    [
        (
            "db",
            "down",
            "statefulset_replicas",
            [
                ("kube_statefulset_replicas", KUBERNETES | {"statefulset": "db"}, 3),
                ("kube_statefulset_status_replicas_ready", KUBERNETES | {"statefulset": "db"}, 3, 0),
            ],
        ),
        (
            "cart",
            "degraded",
            "container_memory",
            [
                ("container_memory_working_set_bytes", CONTAINER | {"job": "kubelet"}, 1e8, 9.9e8),
                ("kube_pod_container_resource_limits", KUBERNETES | CONTAINER | {"resource": "memory"}, 1e9),
            ],
        ),
        (
            "logs",
            "degraded",
            "elasticsearch_red",
            [("elasticsearch_cluster_health_status", ELASTIC | {"color": "red"}, 0, 1)],
        ),
        (
            "mq",
            "degraded",
            "rabbitmq_no_consumers",
            [("rabbitmq_identity_info", RABBIT, 1), ("rabbitmq_queue_consumers", RABBIT | {"queue": "q"}, 2, 0)],
        ),
        ("kafka", "degraded", "kafka_brokers", [("kafka_brokers", {"job": "kafka", "instance": "k:9308"}, 3, 2)]),
        ("widget", "degraded", "widget_up", [("widget_up", {"job": "widget", "instance": "w:1"}, 1, 0)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_check_from_the_documentation(seeded, service, state, check, series):
    found = seeded(line for one in series for line in lines(*one)).call("check_service", name=service, time=END)
    assert (found["state"], found["findings"][0]["check"]) == (state, check)


def test_a_kill_for_lack_of_memory_is_seen_at_any_minute_in_a_large_cluster(seeded):
    """Without kube_pod_info, the cluster is taken to be large, and is first read at long steps."""
    history, killed = [], {f"app{number}": END - 3600 - 660 * number for number in range(5)}
    for app, at in killed.items():
        own = 'job="kube-state-metrics",namespace="shop"'
        pod = f'{own},pod="{app}-6d5f7c9b8-x2k2p",container="{app}"'
        for now in range(END - 3 * 3600, END + 1, 30):
            history += [
                f"kube_pod_container_status_restarts_total{{{pod}}} {int(now >= at)} {now}\n",
                f'kube_pod_container_status_last_terminated_reason{{{pod},reason="OOMKilled"}} 1 {now}\n',
                f'kube_deployment_spec_replicas{{{own},deployment="{app}"}} 1 {now}\n',
            ]
    found = seeded(history).call("find_cause", start_time=END - 3 * 3600, end_time=END)
    assert sorted(episode["suspect"] for episode in found["episodes"]) == list(killed)


def test_a_crash_loop_that_is_over_is_seen_among_many_instances(seeded):
    """With 1,500 instances over three hours, the checks are first read at steps of several minutes."""
    history, began = [], END - 3 * 3600
    loops = {f"app{number}": END - 3600 - 1020 * number for number in range(4)}
    for now in range(began, END + 1, 30):
        for job, at in loops.items():
            starts = [start for start in (began - 600, at, at + 30, at + 60) if start <= now]
            history.append(f'up{{job="{job}",instance="{job}:80"}} 1 {now}\n')
            history.append(f'process_start_time_seconds{{job="{job}",instance="{job}:80"}} {starts[-1]} {now}\n')
    for now in range(began, END + 1, 240):
        history += (f'up{{job="fleet",instance="f{number}:80"}} 1 {now}\n' for number in range(1500))
    server = seeded(history)
    found = server.call("find_cause", start_time=began, end_time=END)
    assert sorted(episode["suspect"] for episode in found["episodes"]) == list(loops)


def test_two_failures_of_seven_are_no_outage_and_an_ended_series_is_no_finding(seeded):
    own, database = {"job": "web", "instance": "w:1"}, {"job": "postgres", "instance": "d:9187"}
    idle = database | {"state": "idle in transaction", "datname": "shop"}
    history = [
        *lines("http_requests_total", own | {"code": "200"}, 7 / 180, 5 / 180, counts=True),
        *lines("http_requests_total", own | {"code": "500"}, 0, 2 / 180, counts=True),
        *lines("pg_up", database, 1),
        *lines("up", database, 1),
        *lines("pg_stat_activity_max_tx_duration", idle, 500, "gone"),
    ]
    assert seeded(history).call("list_services", time=END)["states"] == {"ok": 2}


def test_every_query_of_the_catalog_is_taken_by_prometheus(prometheus):
    files = [yaml.safe_load(path.read_text()) for path in (stack.ROOT / "catalog").iterdir()]
    entries = [entry for file in files for entry in file.get("checks", []) + file.get("questions", [])]
    queries = [entry[key] for entry in entries for key in ["value", "limit", "query"] if key in entry]
    assert len(queries) > 100 and all(isinstance(stack.query(prometheus, query), list) for query in queries)


def example():
    return (stack.ROOT / "docs/catalog.md").read_text().split("```yaml\n")[1].split("```")[0]


def test_the_manuals_own_file_describes_an_exporter(seeded, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/mailer.yml").write_text(example())
    own = {"job": "mail", "instance": "m:1"}
    history = [*lines("mailer_workers_busy", own, 3, 20), *lines("mailer_workers", own, 20)]
    history += requests("mailer_sent_total", own, {"verdict": "delivered"}, {"verdict": "bounced"})
    found = seeded(history, f"--catalog.dir={tmp_path}/own").call("check_service", name="mail", time=END)
    messages = [finding["message"] for finding in found["findings"]]
    assert found["kind"] == "mailer" and messages[0] == "20 of 20 workers are busy, usually 3."
    assert "of its requests failed" in messages[1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("above:", "abov:", "abov"),
        ("max(mailer_workers)", "max(mailer_workers", "PromQL"),
        ("bounced|", "(", "regular"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, old, new, cause):
    text = example().replace(old, new)
    (tmp_path / "mailer.yml").write_text(text)
    line = text[: example().index(old)].count("\n") + 1
    said = run(tmp_path, "call", "list_services", f"--catalog.dir={tmp_path}").stderr
    assert "mailer.yml" in said and f"line {line}" in said and cause in said, said
