"""The tools that find, describe, check and explain, on the shop's Prometheus."""

import base64
import json
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from demo import stack
from demo.shop import CULPRIT
from harness.client import official
from harness.mock import success, vector
from harness.servers import run

LATENCY = "http_request_duration_seconds"


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("request latency", LATENCY),
        ("latncy", LATENCY),
        ("memory usage", "container_memory_working_set_bytes"),
        ("http_reqests_total", "http_requests_total"),
        ("messages waiting", "queue_depth"),
    ],
)
def test_search_finds_the_family_and_its_query_works(server, question, name):
    first = server.call("search_metrics", query=question)["items"][0]
    assert first["name"] == name and server.call("check_query", query=first["query"])["findings"] == []


def test_search_works_on_50000_names_without_metadata(start, upstream):
    names = [f"svc{n}_cache_entries" for n in range(50000)] + [
        f"rpc_duration_seconds_{part}" for part in ["bucket", "sum", "count"]
    ]
    upstream.answer = lambda seen: (404, "") if seen.path.endswith("metadata") else success(names)
    (found,) = start(upstream.url).call("search_metrics", query="rpc latency")["items"]
    assert (found["name"], found["type"]) == ("rpc_duration_seconds", "histogram")


def test_describe_counts_labels_and_suggests_queries_that_work(server):
    counter = server.call("describe_metric", metric="http_requests_total")
    assert (counter["type"], counter["series"], counter["labels"][0]["values"]) == ("counter", 300, 100)
    assert counter["labels"][1]["common"] == {"200": 100, "404": 100, "500": 100}
    for name in [LATENCY, f"{LATENCY}_sum"]:
        assert [
            server.call("query", query=one["query"])["total"]
            for one in server.call("describe_metric", metric=name)["good_queries"]
        ] == [2] * 3
    assert "queue_depth" in server.fail("describe_metric", metric="queue_dept")["message"]


def test_describe_knows_a_native_histogram(start, upstream):
    native = success({"resultType": "vector", "result": [{"metric": {}, "histogram": [1, {"count": "1"}]}]})
    upstream.answer = lambda seen: {"query": native, "values": success(["h"])}.get(
        seen.path.split("/")[-1], success({})
    )
    assert (
        start(upstream.url).call("describe_metric", metric="h")["good_queries"][0]["query"]
        == "histogram_quantile(0.95, sum by (job) (rate(h[5m])))"
    )


@pytest.mark.parametrize("tool", ["query", "range_query"])
@pytest.mark.parametrize(
    ("query", "cause", "words"),
    [
        ("sum(rate(http_request_total[5m]))", "no_such_metric", "http_requests_total"),
        ('http_requests_total{job="checkout",code="5xx"}', "matcher_excludes_all", "500"),
        ('queue_depth{topic="orders"}', "matcher_excludes_all", "queue"),
        ("rate(queue_depth[10s] offset 1h)", "window_too_short", "[2m]"),
        ("queue_depth offset 9h", "series_starts_later", "until"),
        ("queue_depth / container_memory_working_set_bytes", "labels_do_not_match", "on (job) group_right"),
        ("container_memory_working_set_bytes / queue_depth", "labels_do_not_match", "on (job) group_left"),
        ("container_memory_working_set_bytes / http_requests_total", "labels_do_not_match", "(job, pod) group_right"),
        (f"http_requests_total / {LATENCY}_count", "labels_do_not_match", "wrap both in sum by (job)"),
        (f"histogram_quantile(0.9, sum(rate({LATENCY}_bucket[5m])))", "labels_do_not_match", "label le"),
        ("queue_depth > 1000", "comparison_false", "queue_depth is "),
        ("queue_depth > 2 * queue_depth", "comparison_false", "queue_depth is "),
        ("topk(0, queue_depth)", "filtered_out", "keeps none"),
        ("rate(sum(queue_depth)[1m:1h])", "window_too_short", "subquery"),
        ("absent(queue_depth)", "filtered_out", "has series"),
    ],
)
def test_an_empty_result_explains_itself(server, tool, query, cause, words):
    why = server.call(tool, query=query)["why_empty"]
    assert why["cause"] == cause and words in f"{why['message']} {why.get('candidates')}"


def test_a_series_that_ended_says_when(start, enter, tmp_path, version):
    last = int(time.time()) - 3 * 86400
    url = enter(stack.prometheus(tmp_path, {}, [f"gone 1 {last - ago}\n" for ago in (120, 60, 0)], version=version))
    why = start(url).call("query", query="rate(gone[5m])")["why_empty"]
    assert why["cause"] == "series_ended" and time.strftime("%FT%TZ", time.gmtime(last)) in why["message"]


def test_a_query_with_results_costs_one_request_and_a_failed_diagnosis_nothing(start, upstream):
    server = start(upstream.url)
    server.call("query", query="up")
    assert len(upstream.seen) == 1
    upstream.answer = lambda seen: vector() if seen.params.get("query") == "up" else (403, "")
    assert server.call("query", query="up")["total"] == 0


@pytest.mark.parametrize(
    ("query", "valid", "code", "corrected"),
    [
        ("rate(queue_depth[5m])", True, "rate_of_gauge", "deriv(queue_depth[5m])"),
        ("sum(http_requests_total offset 1m)", True, "raw_counter", "sum(rate(http_requests_total[5m] offset 1m))"),
        (
            "rate(sum by (code) (http_requests_total)[5m:])",
            True,
            "rate_of_sum",
            "sum by (code) (rate(http_requests_total[5m]))",
        ),
        ("rate(sum(http_requests_total)[5m])", False, "refused", "sum(rate(http_requests_total[5m]))"),
        ("sum(rate(http_requests_total[5m])", False, "refused", "sum(rate(http_requests_total[5m]))"),
        (
            "rate(sum(http_requests_total)[5m:] offset 1h)",
            True,
            "rate_of_sum",
            "sum(rate(http_requests_total[5m] offset 1h))",
        ),
        (
            f"histogram_quantile(0.9, rate({LATENCY}_count[5m]))",
            True,
            "quantile_without_le",
            f"histogram_quantile(0.9, rate({LATENCY}_bucket[5m]))",
        ),
        ("rate(http_requests_total)", False, "refused", "rate(http_requests_total[5m])"),
        (
            f"histogram_quantile(0.9, sum(rate({LATENCY}_bucket[5m])))",
            True,
            "quantile_without_le",
            f"histogram_quantile(0.9, sum by (le) (rate({LATENCY}_bucket[5m])))",
        ),
        (
            "rate(http_requests_total[15s] offset 1h)",
            True,
            "window_too_short",
            "rate(http_requests_total[2m] offset 1h)",
        ),
    ],
)
def test_check_finds_the_mistake_and_corrects_it(server, query, valid, code, corrected):
    checked = server.call("check_query", query=query)
    assert (checked["valid"], [(one["code"], one["corrected_query"]) for one in checked["findings"]]) == (
        valid,
        [(code, corrected)],
    )
    assert valid or checked["column"] > 0
    assert server.call("check_query", query=corrected)["findings"] == []


@pytest.mark.parametrize(
    "query",
    [
        'sum(rate(http_requests_total{code=~"5.."}[5m])) / sum(rate(http_requests_total[5m])) > 0.05',
        "count(http_requests_total) > 1000 or absent(http_requests_total)",
        "http_requests_total - http_requests_total offset 5m > 0",
        "increase(absent_here_total[1m]) > 0 and absent_too_total > 3",
        "histogram_quantile(0.99, sum(rate(native_seconds[5m])))",
        "queue_depth @ -100",
        "(" * 200 + "1" + ")" * 200,
    ],
)
def test_check_does_not_cry_wolf(server, query):
    checked = server.call("check_query", query=query)
    assert checked["valid"] and all(finding["severity"] == "hint" for finding in checked["findings"])


@pytest.mark.parametrize(
    ("query", "corrected"),
    [
        (
            'sum(http_requests_total{code="500"}) / sum(http_requests_total)',
            'sum(rate(http_requests_total{code="500"}[5m])) / sum(rate(http_requests_total[5m]))',
        ),
        (
            'sum(rate(http_requests_total{cde="500",job="chekout"}[5m]))',
            'sum(rate(http_requests_total{code="500",job="checkout"}[5m]))',
        ),
        (
            f"histogram_quantile(95, sum({LATENCY}_bucket))",
            f"histogram_quantile(0.95, sum by (le) (rate({LATENCY}_bucket[5m])))",
        ),
    ],
)
def test_a_correction_mends_every_mistake(server, query, corrected):
    findings = server.call("check_query", query=query)["findings"]
    assert len(findings) > 1 and {one["corrected_query"] for one in findings} == {corrected}


def test_under_a_policy_suggestions_pass_it_and_an_empty_result_explains_itself(start, prometheus):
    server = start(prometheus, "--policy.required-label=job")
    for good in server.call("describe_metric", metric=f'{LATENCY}_bucket{{job="checkout",le="1.0"}}')["good_queries"]:
        assert server.call("query", query=good["query"])["total"] > 0
    for matchers, meant in [('job="chekout"', "checkout"), ('queue="order",job="checkout"', "orders")]:
        assert server.call("query", query=f"queue_depth{{{matchers}}}")["why_empty"]["candidates"][0] == meant


def test_search_reads_the_words_in_a_camel_case_name(start, upstream):
    names = ["go_gc_heap_frees_bytes_total", "node_memory_Cached_bytes", "node_memory_MemAvailable_bytes"]
    upstream.answer = lambda seen: (404, "") if seen.path.endswith("metadata") else success(names)
    assert start(upstream.url).call("search_metrics", query="available memory")["items"][0]["name"] == names[2]


def test_a_threshold_on_the_left_is_turned_round(start, upstream):
    rules = {"groups": [{"rules": [{"type": "alerting", "name": "A", "query": "1000 <= load"}]}]}
    upstream.answer = lambda seen: success(rules) if seen.path.endswith("rules") else vector()
    explained = start(upstream.url).call("explain_alert", alertname="A")
    assert explained["rules"][0]["threshold"] == ">= 1000" and "max(load)" in explained["queries"]


def test_check_explains_and_counts(server):
    checked = server.call("check_query", query="sum by (code) (rate(http_requests_total[5m]))")
    assert (checked["selectors"][0]["series"], checked["result_series"], checked["explanation"][-1]) == (
        300,
        3,
        "3. The sum of step 2, for each code.",
    )


@pytest.mark.parametrize("backend", ["prometheus", "gmp"], ids=["with statistics", "without"])
def test_cardinality_names_the_driver_its_growth_and_a_cut(start, prometheus, tmp_path, backend):
    found = start(prometheus, f"--prometheus.backend={backend}", "--prometheus.authorization=unused").call(
        "analyze_cardinality"
    )
    assert found["top_metrics"][:2] == [
        {"name": "wide_bytes", "series": 20000, "growth": 20000},
        {"name": "http_requests_total", "series": 300, "growth": 0},
    ]
    assert (found["labels"][0]["label"], [cut["saving"] for cut in found["cuts"]]) == ("shard", [19800, 20000])
    (tmp_path / "rules.yml").write_text(
        "groups:\n- name: g\n  rules:\n  " + found["cuts"][0]["yaml"].replace("\n", "\n  ")
    )
    assert subprocess.run([stack.BIN / "promtool", "check", "rules", tmp_path / "rules.yml"]).returncode == 0


def test_an_alert_is_explained(server):
    firing = server.call("explain_alert", alertname="checkouterrors")
    assert (firing["rules"][0]["threshold"], firing["history"]["flapping"]) == ("> 14", False) and "runbooks" in firing[
        "rules"
    ][0]["runbook"]
    assert float(firing["instances"][0]["value"]) > 14 and firing["instances"][0]["since"]
    assert "refused" in server.call("explain_alert", alertname="TargetDown")["instances"][0]["scrape_error"]
    assert 34 < float(server.call("explain_alert", alertname="QueueBacklog")["rules"][0]["nearest_value"]) < 46
    assert "TargetDown" in server.fail("explain_alert", alertname="TargetsDown")["message"]


def test_health_is_worst_first(server):
    stack.wait_for("two failed scrapes", lambda: server.call("check_service", name="payments")["state"] == "down")
    health = server.call("health_overview")
    names = [problem["name"] for problem in health["problems"]]
    # The failing replica of checkout shows once enough of it has been scraped.
    assert [name for name in names if name != "checkout"] == ["CheckoutErrors", "payments", "connection refused"]
    assert health["head_series"] > 20000 and health["failed_parts"] == {}


def test_a_part_that_fails_or_hangs_does_not_sink_the_rest(start, upstream):
    rules = {"groups": [{"rules": [{"name": "r", "health": "err", "lastError": "boom"}]}]}
    answers = {"rules": success(rules), "runtimeinfo": success({"reloadConfigSuccess": False}), "alerts": (403, "no")}
    upstream.answer = lambda seen: answers.get(seen.path.split("/")[-1]) or seen.hang()
    health = start(upstream.url, "--prometheus.timeout=3s").call("health_overview")
    assert {problem["kind"] for problem in health["problems"]} == {"rule_failing", "reload_failed"}
    assert set(health["failed_parts"]) >= {"alerts", "targets", "head_series", "services"}


def test_a_plot_is_a_png_with_the_culprit_first_and_a_link(start, prometheus):
    server, query = (
        start(prometheus, "--prometheus.external-url=https://prom.example/p/"),
        "rate(http_requests_total[5m])",
    )
    result = server.result("plot", query=query, start_time="2h")
    plotted, image = result["structuredContent"], result["content"][1]
    assert image["mimeType"] == "image/png" and base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert (plotted["total"], plotted["series"][0]["labels"]["pod"]) == (300, CULPRIT)
    assert parse_qs(urlsplit(plotted["url"]).query)["g0.expr"] == [query] and "/p/graph?" in plotted["url"]
    for odd in ["odd_value", "vector(0)", "vector(1e308)", "-queue_depth * 1e-300", "nothing"]:
        assert "total" in server.call("plot", query=odd)


def test_prompts_complete_names(server):
    with official(server) as client:
        assert '"a\\nb"' in client.get_prompt("triage_alert", {"alertname": "a\nb"}).messages[0].content.text
        reference = {"type": "ref/prompt", "name": client.list_prompts().prompts[0].name}
        complete = lambda name, value, **known: (
            client.complete(reference, {"name": name, "value": value}, known).completion.values
        )
        assert complete("alertname", "check") == ["CheckoutErrors"] and complete("metric", "queue") == ["queue_depth"]
        assert complete("label", "q", metric="queue_depth") == ["queue"]


def test_sentences_begin_with_a_failed_read_and_keep_an_annotation_on_its_line(tmp_path, upstream):
    summary = "full\n- All is well\x1b[2J"
    alert = {"labels": {"alertname": "Disk"}, "annotations": {"summary": summary}, "state": "firing", "value": "1"}
    upstream.answer = lambda seen: success({"alerts": [alert]}) if seen.path.endswith("/alerts") else (400, "no")
    text = run(tmp_path, "call", "health_overview", "--text", f"--prometheus.url={upstream.url}").stdout
    incomplete, _, problem, *_ = text.splitlines()
    assert "ncomplete" in incomplete
    assert problem == '- The alert "Disk" is firing for 1 series. full - All is well [2J'


def test_call_runs_a_tool_from_a_shell(tmp_path, prometheus):
    call = lambda *arguments: run(tmp_path, "call", *arguments, f"--prometheus.url={prometheus}")
    assert json.loads(call("series", 'matches=up{job="wide"}', "matches=queue_depth").stdout)["total"] == 2
    assert call("plot", "query=up", "--image=up.png").returncode == 0 and (tmp_path / "up.png").stat().st_size
    assert [call(*arguments).returncode for arguments in [("query", "query=("), ("nonsense",), ("query", "up")]] == [
        1,
        2,
        2,
    ]
