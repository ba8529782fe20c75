"""Queries and rules that can never give what their author meant, and the true reasons for empty results."""

import json
import re
import time

import pytest

from demo import stack
from harness.mock import error, relayed, success, vector

REQUESTS, BUCKETS = "http_requests_total", "http_request_duration_seconds_bucket"
ERRORS = f'sum(rate({REQUESTS}{{code="500"}}[5m])) / sum(rate({REQUESTS}[5m]))'


@pytest.mark.parametrize(
    ("query", "code", "corrected"),
    [
        (
            "container_memory_working_set_bytes / kube_pod_info > 1",
            "labels_never_match",
            "on (namespace, node, pod) group_left",
        ),
        (
            f'rate({REQUESTS}{{code="500"}}[5m]) / rate({REQUESTS}{{code="200"}}[5m]) > 0.1',
            "labels_never_match",
            "on (instance",
        ),
        ("node_load1 > 99 and on (instance) kube_pod_info", "labels_never_match", None),
        (f"{ERRORS} > 5", "ratio_out_of_range", "> 0.05"),
        (f"1 - {ERRORS} < 99.9", "ratio_out_of_range", "< 0.999"),
        (f"100 * {ERRORS} > 500", "ratio_out_of_range", None),
        ("avg_over_time(up[10m]) < 90", "ratio_out_of_range", "< 0.9"),
        ("service:http_errors:ratio5m > 5", "ratio_out_of_range", "> 0.05"),
        (
            f'rate({REQUESTS}{{code=~"5.."}}[5m]) / rate({REQUESTS}[5m]) > 0.05',
            "divides_by_itself",
            "sum without (code)",
        ),
        (f"sum by (servce) (rate({REQUESTS}[5m])) > 1", "by_missing_label", "by (service)"),
        (f"sum by (job, region) (rate({REQUESTS}[5m]))", "by_missing_label", None),
        (f'sum(rate({BUCKETS}{{le="5"}}[5m]))', "no_such_bucket", 'le="5.0"'),
        (f'sum(rate({BUCKETS}{{le="0.3"}}[5m]))', "no_such_bucket", None),
        (f'sum(rate({REQUESTS}{{code="5xx"}}[5m])) > 0', "no_such_value", None),
        (f'sum(rate({REQUESTS}{{code="5.."}}[5m])) > 0', "no_such_value", 'code=~"5.."'),
        ('up{job="billing|checkout"} == 0', "no_such_value", 'job=~"billing|checkout"'),
        (f'sum(rate({REQUESTS}{{status="500"}}[5m])) > 0', "no_such_label", 'code="500"'),
        (f'sum(rate({REQUESTS}{{servce="billing"}}[5m])) > 0', "no_such_label", 'service="billing"'),
        (f"histogram_quantile(0.99, sum by (le) (rate({BUCKETS}[5m]))) > 500", "above_top_bucket", None),
        ("count(up == 1) < 1", "count_never_zero", "or vector(0)"),
        ("count by (job) (up == 1) == 0", "count_never_zero", "or 0 * count by (job) (up)"),
        (f"rate({REQUESTS}[5m]) < 0", "never_true", None),
    ],
)
def test_a_rule_that_can_never_fire_is_caught(oncall, query, code, corrected):
    (finding,) = [one for one in oncall.call("check_query", query=query)["findings"] if one["severity"] != "hint"]
    assert finding["code"] == code and (corrected or "") in finding.get("corrected_query", "")
    if corrected:
        again = oncall.call("check_query", query=finding["corrected_query"])
        assert again["valid"] and all(one["severity"] == "hint" for one in again["findings"])


@pytest.mark.parametrize(
    "query",
    [
        f"{ERRORS} > 0.05",
        f"100 * {ERRORS} > 5",
        f'sum(rate({REQUESTS}{{code="503"}}[5m])) > 0',
        f'rate({REQUESTS}{{code="500"}}[5m]) / ignoring (code) group_left sum without (code) (rate({REQUESTS}[5m]))',
        f"sum by (cluster, service) (rate({REQUESTS}[5m]))",
        "up == 0 unless on (instance) node_load1",
        "container_memory_working_set_bytes * on (pod) group_left (node) kube_pod_info",
        'label_replace(node_load1, "node", "$1", "instance", "(.*)") * on (node) group_right kube_pod_info',
        "count(up == 0) > 0",
        "(count(up == 1) or vector(0)) < 1",
        "node_load1 / on () group_left count(node_load1) > 5",
    ],
)
def test_a_sound_rule_is_left_alone(oncall, query):
    assert [one for one in oncall.call("check_query", query=query)["findings"] if one["severity"] != "hint"] == []


@pytest.mark.parametrize(
    "query",
    [
        'rate(node_cpu_seconds_total{instance="$node",job="$job",mode="idle"}[$__rate_interval])',
        'node_memory_MemTotal_bytes{instance=~"${node:regex}"}',
        'topk($n, sum by (mode) (increase(node_cpu_seconds_total{job="[[job]]"}[$__range])))',
        "node.memory.MemTotal.bytes",
    ],
)
def test_a_dashboard_query_gets_a_correction_that_runs(machine, query):
    first = machine.call("check_query", query=query)["findings"][0]
    assert first["severity"] == "error" and first["corrected_series"] > 0
    assert machine.call("query", query=first["corrected_query"])["total"] > 0


QUESTIONS = {
    "how much memory is available": "node_memory_MemAvailable_bytes",
    "cpu usage of the node": "node_cpu_seconds_total",
    "load average": "node_load1",
    "free disk space": "node_filesystem_(avail|free)_bytes",
    "network bytes received": "node_network_receive_bytes_total",
    "open file descriptors": "process_open_fds|node_filefd_allocated",
    "is the node exporter up": "up",
    "prometheus version": "prometheus_build_info",
    "number of series in the head": "prometheus_tsdb_head_series",
    "did the config reload succeed": "prometheus_config_last_reload_successful",
    "context switches": "node_context_switches_total",
    "when did the machine boot": "node_boot_time_seconds",
}


def test_nine_in_ten_plain_questions_find_their_metric_first(machine):
    firsts = {question: machine.call("search_metrics", query=question)["items"][0]["name"] for question in QUESTIONS}
    wrong = {question: name for question, name in firsts.items() if not re.fullmatch(QUESTIONS[question], name)}
    assert len(wrong) <= len(QUESTIONS) / 10, wrong


def test_a_machine_at_rest_is_not_called_wrong(machine):
    assert machine.call("health_overview")["problems"] == []
    for query in ["node_memory_MemTotal_bytes", "node_filesystem_size_bytes", "up"]:
        found = machine.call("find_anomalies", query=query)
        assert found["anomalies"] == [] and found["data_since"]


@pytest.mark.parametrize(
    ("query", "cause", "advice"),
    [
        ("rate(backup_size_bytes[5m])", "written_seldom", "[2h]"),
        ("backup_size_bytes > 0", "written_seldom", "last_over_time(backup_size_bytes[1h]) > 0"),
        ("sum(cloud_lb_requests_average)", "written_late", "offset"),
    ],
)
def test_a_slow_or_late_series_has_not_ended(oncall, cluster, query, cause, advice):
    why = oncall.call("query", query=query, timestamp=cluster.made)["why_empty"]
    assert why["cause"] == cause and advice in why["corrected_query"]


@pytest.mark.parametrize("ahead", [330, 600, 7200])
def test_a_time_to_come_is_not_blamed_on_the_writer(oncall, ahead):
    assert oncall.call("query", query="up", timestamp=int(time.time()) + ahead)["why_empty"]["cause"] == "in_the_future"


def test_a_pairing_is_advised_only_on_labels_whose_values_agree(oncall):
    assert "cannot pair" in oncall.call("query", query="up / kube_pod_info")["why_empty"]["message"]
    sides = "container_memory_working_set_bytes / {} kube_pod_info".format
    advice = re.search(r"Pair them with (.*)\.$", oncall.call("query", query=sides(""))["why_empty"]["message"])
    assert oncall.call("query", query=sides(advice[1]))["total"] > 0


@pytest.mark.parametrize(
    "query", ["kube_pod_container_status_restarts_total > 3", 'up{job="node",instance="node-9"} == 0']
)
def test_no_correction_changes_what_is_asked(oncall, query):
    findings = oncall.call("check_query", query=query)["findings"]
    assert findings and not any("corrected_query" in one for one in findings)


def test_a_selector_is_checked_where_the_query_reads_it(oncall):
    found = oncall.call("check_query", query='sum_over_time(up{pod="billing-182-0"}[3h])')
    assert found["findings"] == [] and found["selectors"][0]["series"] == 1
    (finding,) = oncall.call("check_query", query="up offset 9d")["findings"]
    assert "where the query reads it" in finding["message"]


def test_a_replaced_pod_a_brief_series_and_a_bare_histogram_get_their_own_reasons(oncall, cluster):
    why = lambda tool, query, **more: oncall.call(tool, query=query, **more)["why_empty"]
    assert why("query", f'{REQUESTS}{{pod="billing-182-0"}}')["cause"] == "series_ended"
    around = {"start_time": cluster.rollout - 1800, "end_time": cluster.rollout + 1800, "step": "1h"}
    assert (
        why("range_query", 'kube_pod_info{pod="inventory-305-0",node="node-3"}', **around)["cause"] == "between_steps"
    )
    assert why("query", "histogram_quantile(0.9, rate(http_request_duration_seconds[5m]))")["candidates"][0] == BUCKETS


def test_the_nearest_bucket_is_the_same_number(oncall):
    assert oncall.call("query", query=f'{BUCKETS}{{le="30"}}')["why_empty"]["candidates"][0] == "30.0"


@pytest.fixture(scope="module")
def traps(tmp_path_factory, version):
    now, folder = int(time.time()), tmp_path_factory.mktemp("traps")
    ago = lambda line, minutes: [f"{line} {now - 60 * at}\n" for at in minutes]
    history = [
        *ago('renamed{job="push",exported_job="backup"} 1', range(60, -1, -1)),
        *ago("panics_total 1", range(3, -1, -1)),
        *(f'bare_bucket{{le="+Inf"}} {100 - at} {now - 60 * at}\n' for at in range(60, -1, -1)),
        *ago("holed 1", [*range(300, 200, -1), *range(20, -1, -1)]),
        *ago("slow_errors 9", range(360, -1, -10)),
        *ago('left{pod="a"} 1', range(90, -1, -1)),
        *ago('right{pod="a",node="x"} 1', range(90, -1, -1)),
        *ago('right{pod="a",node="y"} 1', range(20, 15, -1)),
    ]
    rules = [
        {"alert": "Typo", "expr": "slow_erors > 1"},
        {"alert": "Slow", "expr": "slow_errors > 1", "for": "15m"},
        {"alert": "Joined", "expr": "left * on (pod) group_left (node) right > 5"},
        {"alert": "Fine", "expr": "left > 5", "for": "5m"},
    ]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    dropped = {
        "job_name": "pods",
        "static_configs": [{"targets": ["127.0.0.1:1"], "labels": {"__meta_kubernetes_pod_name": "billing-7f"}}],
        "relabel_configs": [{"action": "drop"}],
    }
    config = {"rule_files": [str(folder / "rules.yml")], "scrape_configs": [dropped]}
    with stack.prometheus(folder, config, history, version=version) as url:
        yield url, now


@pytest.mark.xdist_group("traps")
@pytest.mark.parametrize(
    ("query", "ago", "cause", "words"),
    [
        ('renamed{job="backup"}', 0, "matcher_excludes_all", 'exported_job="backup"'),
        ("increase(panics_total[10m]) > 0", 0, "born_above_zero", "unless"),
        ("increase(panics_total[10m])", 0, "born_above_zero", "unless"),
        ("histogram_quantile(0.9, rate(bare_bucket[5m]))", 0, "not_a_number", "+Inf is its only bucket"),
        ("histogram_quantile(0.9, rate(bare_bucket[5m])) > 1", 0, "not_a_number", "+Inf is its only bucket"),
        ("holed", 6000, "gap_in_series", "again later"),
        # So late in the gap that its end is in the same part of the search, at nearly any time of day.
        ("holed", 1300, "gap_in_series", "again later"),
        ("left > 0 and on (pod) right > 5", 0, "comparison_false", "right is 1"),
    ],
)
def test_the_true_reason_is_named(start, traps, query, ago, cause, words):
    why = start(traps[0]).call("query", query=query, timestamp=traps[1] - ago)["why_empty"]
    assert why["cause"] == cause and words in why["message"]


@pytest.mark.xdist_group("traps")
def test_an_alert_that_cannot_fire_is_not_called_well(start, traps):
    server = start(traps[0])
    explain = lambda name: server.call("explain_alert", alertname=name)
    assert explain("Typo")["why_empty"]["candidates"][0] == "slow_errors"
    (restarts,) = explain("Slow")["obstacles"]
    assert restarts["kind"] == "for_restarts" and "every 10m" in restarts["message"]
    assert [one["kind"] for one in explain("Joined")["obstacles"]] == ["evaluations_failed"]
    assert not {"why_empty", "obstacles"} & set(explain("Fine"))


@pytest.mark.xdist_group("traps")
def test_a_dropped_target_is_found_by_any_discovered_label(start, traps):
    server = start(traps[0], "--no-rate-limit.enabled")
    stack.wait_for("the target", lambda: server.call("list_targets", state="dropped", name="billing-7")["total"])
    assert server.call("list_targets", state="dropped", name="checkout")["total"] == 0


def test_no_reason_is_made_up(start, upstream):
    upstream.answer = lambda seen: vector() if seen.params.get("query") == "up" else (403, "")
    assert start(upstream.url).call("query", query="up")["why_empty"]["cause"] == "unknown"


def test_no_count_comes_from_a_list_that_was_cut(start, upstream):
    alert = lambda at: {"alertname": f"A{at}", "alertstate": "firing", "severity": "critical" if at == 2999 else "info"}
    alerts = vector(*((alert(at), 1) for at in range(3000)))
    upstream.answer = lambda seen: alerts if seen.params.get("query") == "ALERTS" else vector()
    health = start(upstream.url, "--prometheus.backend=azure").call("health_overview")
    assert (health["firing_alerts"], health["problems"][0]["name"]) == (3000, "A2999")
    assert f'{3000 - len(health["problems"])} "info"' in health["note"]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (422, "expanding series: the query hit the max number of series limit (limit: 5 series)"),
        (400, "the query time range exceeds the limit (query length: 800h, limit: 768h)"),
        (422, "proxy Series(): rpc error: code = Aborted desc = exceeded series limit: limit 5 violated (got 9)"),
    ],
)
def test_a_limit_of_cortex_or_thanos_is_no_bad_query(start, upstream, status, message):
    upstream.answer = error(status, "execution", message)
    checked = start(upstream.url, "--prometheus.backend=thanos").call("check_query", query="1")
    assert checked["valid"] and checked["findings"][0]["code"] == "too_expensive"
    assert upstream.seen[0].params["max_source_resolution"] == "auto"


def test_an_endpoint_that_an_older_thanos_lacks_is_no_failure(start, upstream):
    answers = {"tsdb": (404, "404 page not found"), "query": vector(), "labels": success([]), "values": success([])}
    upstream.answer = lambda seen: answers.get(seen.path.split("/")[-1], success({}))
    health = start(upstream.url, "--prometheus.backend=thanos").call("health_overview")
    assert health["failed_parts"] == {} and "evaluated elsewhere" in health["note"]


def test_vmalerts_spelling_is_read(start, upstream):
    upstream.answer = success({"groups": [{"rules": [{"name": "A", "keep_firing_for": 300}]}]})
    assert start(upstream.url).call("list_rules")["items"][0]["keep_firing_for"] == "5m"


@pytest.mark.parametrize("backend", ["gmp", "azure"])
def test_a_back_end_that_wants_metric_names_gets_them(start, upstream, prometheus, backend):
    upstream.answer = lambda seen: relayed(prometheus, seen)
    server = start(upstream.url, f"--prometheus.backend={backend}", "--prometheus.authorization=unused")
    assert server.call("analyze_cardinality")["top_metrics"][0]["name"] == "wide_bytes"
    assert server.call("search_metrics", query="queue")["total"] and server.call("health_overview")["problems"]
    assert not [seen for seen in upstream.seen if "__name__=~" in str(seen.params)]
    has_metadata = backend != "azure"
    assert (
        "required" not in server.tools()["describe_metric"]["inputSchema"],
        any("metadata" in seen.path for seen in upstream.seen),
    ) == (has_metadata,) * 2
