"""The dashboard, on a Prometheus that scrapes a server."""

import json

from demo import stack


def test_every_query_returns_data(start, upstream, enter, tmp_path):
    server = start(upstream.url, "--auth.mode=token", "--auth.token=a=the-token", "--web.telemetry-open")
    server.call("query", {"Authorization": "Bearer the-token"}, query="up")
    job = {"job_name": "mcp", "scrape_interval": "1s", "static_configs": [{"targets": [server.url[7:]]}]}
    url = enter(stack.prometheus(tmp_path / "prometheus", {"scrape_configs": [job]}))
    panels = json.loads((stack.ROOT / "infra/grafana/dashboard.json").read_text())["panels"]
    for target in [target for panel in panels for target in panel["targets"]]:
        query = target["expr"].replace("$job", "mcp").replace("$__rate_interval", "1m")
        assert stack.wait_for(query, lambda query=query: stack.query(url, query))
