"""A storm of alerts in a real Prometheus and Alertmanager. STORM sets how many; the benchmark has 100,000."""

import json
import os

import pytest

from harness import servers
from harness.storm import storm

ALERTS = int(os.environ.get("STORM", "16000"))
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("storm")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storm")
    with storm(folder, ALERTS) as (prometheus, manager):
        flags = [f"--prometheus.url={prometheus}", f"--alertmanager.url={manager}", "--prometheus.timeout=10m"]
        with servers.container(folder / "server", *flags, "--no-rate-limit.enabled") as endpoint:
            yield endpoint


def test_the_lists_count_every_alert(server):
    alerts = server.call("list_alerts", offset=1)
    assert (alerts["total"], alerts["by_name"]) == (ALERTS + 1, {"PodDown": ALERTS, "NodeDown": 1})
    assert alerts["items"][0]["labels"]["job"] == "last" and "incomplete" not in alerts
    rules = {rule["name"]: rule.get("active_alerts") for rule in server.call("list_rules")["items"]}
    assert rules == {"PodDown": ALERTS, "NodeDown": 1, "Quiet": None}
    assert [rule["name"] for rule in server.call("list_rules", job="last")["items"]] == ["PodDown"]
    health = server.call("health_overview")
    assert [(one["name"], one["count"]) for one in health["problems"]] == [("NodeDown", 1), ("PodDown", ALERTS)]


def test_an_alert_is_explained_down_to_what_inhibits_it(server):
    explained = server.call("explain_alert", alertname="PodDown")
    assert (explained["total"], explained["history"]["firings"]) == (ALERTS, ALERTS) and "incomplete" not in explained
    fates = {one["labels"]["node"]: one["delivery"] for one in explained["instances"]}
    assert all(one["received"] and one["notifies"] == (node != "n0") for node, one in fates.items())
    assert fates["n0"]["inhibited_by"]["alertname"] == "NodeDown"
    other = server.call("explain_alert", alertname="NodeDown")
    assert other["instances"][0]["delivery"]["notifies"] and "incomplete" not in other


def test_the_rules_are_audited_and_the_cause_is_sought(server):
    audit = server.call("audit_rules")
    assert audit["rules_checked"] == 3 and "incomplete" not in audit
    result = server.result("find_cause", alertname="PodDown")
    assert 'alert "PodDown" became true' in result["content"][0]["text"], json.dumps(result)
