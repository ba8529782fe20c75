"""The official MCP conformance suite, on builds that have its fixtures."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from demo.stack import ROOT

EXCLUDED = tuple(yaml.safe_load(Path(__file__).with_name("exclusions.yml").read_text()))


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("host", ["container", "lambda", "edge"])
def test_every_scenario_that_applies_passes(start, upstream, tmp_path, host, revision):
    # The suite expects a loopback server to refuse a foreign Host and to serve its own origin.
    options = {"container": {}, "lambda": {"keep_host": True}, "edge": {"build": "build-conformance"}}[host]
    server = start(upstream.url, "--web.allowed-host=localhost", host=host, **options)
    suite = [
        ROOT / ".tools/conformance/node_modules/.bin/conformance",
        "server",
        f"--url={server.url}/mcp",
        "--suite=all",
    ]
    env = {"PATH": f"{ROOT}/.tools/node/bin:{os.environ['PATH']}"}
    subprocess.run(
        [*suite, f"--spec-version={revision}", "--timeout=8000", "-o", tmp_path / "out"], env=env, capture_output=True
    )
    checks = [
        (file.parent.name.removeprefix("server-"), check)
        for file in tmp_path.glob("out/**/checks.json")
        for check in json.loads(file.read_text())
    ]
    applying = [
        (name, check)
        for name, check in checks
        if not name.startswith(EXCLUDED) and not check["id"].startswith(EXCLUDED)
    ]
    failed = [
        f"{name} {check['id']}: {check.get('errorMessage')}" for name, check in applying if check["status"] == "FAILURE"
    ]
    passed = sum(check["status"] == "SUCCESS" for _, check in applying)
    print(f"{host} {revision}: {passed} checks passed", *failed, sep="\n")
    assert not failed and passed >= 20
