"""What one call may cost the back end."""

import json
import threading
import time

import pytest

from harness.mock import error, relayed, success, vector


def rules(count):
    each = lambda at: {
        "alert": f"A{at}",
        "expr": f'rate(http_request_duration_seconds_count{{job!="{at}"}}[5m]) > 1000000',
    }
    return json.dumps({"groups": [{"name": "g", "rules": [each(at) for at in range(count)]}]})


def test_the_look_ups_of_many_rules_share_requests_and_a_bad_rule_is_still_named(start, upstream, prometheus):
    upstream.answer = lambda seen: relayed(prometheus, seen)
    text = rules(600).replace('rate(http_request_duration_seconds_count{job!=\\"77\\"}[5m])', "up * on () up")
    audit = start(upstream.url).call("audit_rules", rules=text)
    assert audit["rules_checked"] == 600 and "failed_parts" not in audit and len(upstream.seen) < 300
    assert [one["rule"] for one in audit["findings"] if one["check"] == "fails"] == ["A77"]


def test_a_call_stops_at_its_budget_and_says_so(start, upstream, prometheus):
    upstream.answer = lambda seen: relayed(prometheus, seen)
    audit = start(upstream.url, "--prometheus.max-call-requests=8").call("audit_rules", rules=rules(200))
    assert len(upstream.seen) == 8 and "budget of 8 requests" in str(audit["failed_parts"])
    audit = start(prometheus, "--prometheus.max-call-samples=100").call("audit_rules", rules=rules(200))
    assert "budget of 100 samples" in str(audit["failed_parts"]) and audit["not_checked"]


def test_a_back_end_that_is_overloaded_gets_fewer_requests_at_a_time(start, upstream, prometheus):
    running, most = threading.Semaphore(4), []

    def answer(seen):
        most.append(running.acquire(blocking=False))
        time.sleep(0.005)
        running.release()
        return error(503, "unavailable", "overloaded") if "query" in seen.params else relayed(prometheus, seen)

    upstream.answer = answer
    start(upstream.url, "--prometheus.timeout=4s", "--retry-attempts=0").result("audit_rules", rules=rules(600))
    # Without pauses it would send its whole budget of 1,500.
    assert all(most) and len(upstream.seen) < 300


@pytest.mark.parametrize(("alerts", "reads_history"), [(10, True), (6000, False)])
def test_the_history_of_a_storm_of_active_alerts_is_not_read(start, upstream, alerts, reads_history):
    since = time.strftime("%FT%TZ", time.gmtime(time.time() - 600))
    labels = ({"alertname": "PodDown", "pod": f"p{at}"} for at in range(alerts))
    active = [{"labels": one, "annotations": {}, "state": "firing", "activeAt": since, "value": "1"} for one in labels]

    def answer(seen):
        if seen.path.endswith("/alerts"):
            return success({"alerts": active})
        return vector() if "query" in seen.path else success({} if "metadata" in seen.path else [])

    upstream.answer = answer
    assert since in start(upstream.url).result("find_cause", alertname="PodDown")["content"][0]["text"]
    queries = [seen.params.get("query", "") for seen in upstream.seen if seen.path.endswith("/query_range")]
    assert any("ALERTS" in query for query in queries) == reads_history
