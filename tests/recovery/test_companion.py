"""The recovery tools, the trace stores, and our own failures."""

import json
import subprocess
import tomllib

import pytest

from demo import stack
from harness.client import official, stdio
from harness.mock import error
from harness.servers import BUILD, lines, run

TOOLS = {
    "classify_error",
    "recommend_recovery",
    "replay_trace",
    "summarize_failures",
    "generate_adapter_rule",
    "rules_test",
}


def test_a_wait_is_read_however_it_is_written(tmp_path):
    ours = '{"error":"Rate limit exceeded; retry after retryAfterMs","code":"RATE_LIMITED","retryAfterMs":45000}'
    waits = {
        ours: 45000,
        "429, try again in 1.5s": 1500,
        "429 retry_after_seconds=7": 7000,
        "429. Retry after 2 min.": 120000,
    }
    with official(stdio(tmp_path, "companion")) as client:
        for text, wait in waits.items():
            found = client.call_tool("classify_error", {"raw_error": text}).structured_content
            assert found["structured_error"]["error"]["retry"]["after_ms"] == wait


def test_the_companion_alone_with_the_official_client(tmp_path):
    with official(stdio(tmp_path, "companion")) as client:
        call = lambda tool, **arguments: client.call_tool(tool, arguments).structured_content
        tools = client.list_tools().tools
        assert {tool.name for tool in tools} == TOOLS and not any(tool.annotations.open_world_hint for tool in tools)
        found = call(
            "classify_error",
            tool_name="create_issue",
            timed_out=True,
            tool_side_effect_type="write",
            raw_error={"a": 1},
        )
        assert (
            found["structured_error"]["error"]["retry"]["after_ms"] is None and not found["recovery"]["safe_to_retry"]
        )
        others = ["get_user", "delete_issue", "list_issues"]
        advice = call(
            "recommend_recovery", structured_error=found["structured_error"], available_alternative_tools=others
        )
        assert advice["suggested_alternative_tools"] == ["list_issues", "get_user"]
        read = call(
            "classify_error", http_status=503, tool_side_effect_type="read", tool_arguments_summary="rate limit 429"
        )
        assert (read["structured_error"]["error"]["code"], read["recovery"]["safe_to_retry"]) == ("UPSTREAM_503", True)
        rule = call(
            "generate_adapter_rule", server_name="s", sample_message="Quota (v2) exceeded for 123", http_status=403
        )
        assert call("rules_test", yaml=json.dumps(rule)) == {"ok": True, "count": 1}
        assert client.call_tool("rules_test", {"yaml": json.dumps(rule).replace("Quota", "(?=x)")}).is_error
        assert call("replay_trace", trace_id="err_0") == {"found": False, "replay": None}


def test_recovery_adds_to_what_is_loaded(start, upstream):
    names = lambda *flags: set(start(upstream.url, *flags).tools())
    assert names("--mcp.tools=recovery") == names() | TOOLS and not names() & TOOLS
    assert names("--mcp.tools=recovery,core") == names("--mcp.tools=core") | TOOLS


@pytest.mark.parametrize("store", ["file", "redis", "dynamodb"], indirect=True)
def test_one_instance_replays_anothers_failure_to_its_owner_alone(start, upstream, store, tmp_path):
    flags = [f"--traces.store={store[0]}", "--mcp.tools=recovery"]
    flags += [f"--traces.path={tmp_path}/traces", "--auth.hash-key=key"] if store[0] == "file" else []
    first, second = (start(upstream.url, *flags, env=store[1]) for _ in range(2))
    upstream.answer = error(400, "bad_data", 'parse error: unknown function "private_name"')
    ann, bob = ({"Authorization": f"Bearer {who}-key"} for who in ["ann", "bob"])
    anns, nobodys = (first.fail("query", who, query="private_name()")["trace_id"] for who in [ann, {}])
    replay = lambda who, trace: second.call("replay_trace", who, trace_id=trace)["replay"]
    text = stack.wait_for("the traces", lambda: replay({}, nobodys) and replay(ann, anns))
    assert "SCHEMA_CONTRACT_VIOLATION" in text and "private_name" not in text
    assert replay(bob, anns) is replay({}, anns) is None
    assert [second.call("summarize_failures", who)["failures"] for who in [ann, bob]] == [1, 0]
    assert (
        second.fail("summarize_failures")["code"]
        == second.fail("summarize_failures", ann, trace_path="/etc/passwd")["code"]
        == "AUTHORIZATION"
    )


def test_the_temporary_folder_goes_at_exit_and_stdio_may_name_a_file(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    run(tmp_path, stdin=lines(("query", {})), env={"TMPDIR": temporary})
    run(tmp_path, "--traces.path=kept", stdin=lines(("query", {})))
    summary = run(tmp_path, "companion", stdin=lines(("summarize_failures", {"trace_path": "kept"})))
    assert (
        list(temporary.iterdir()) == [] and json.loads(summary.stdout)["result"]["structuredContent"]["failures"] == 1
    )


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (error(400, "bad_data", "1:5: parse error: unknown function"), "SCHEMA_CONTRACT_VIOLATION", "column 5"),
        (error(422, "execution", "query processing would load too many samples"), "INPUT_TOO_LARGE", "sum by"),
        (error(503, "timeout", "query timed out"), "NETWORK_TIMEOUT", "cheaper"),
        ((401, ""), "AUTH_MISSING", "Authorization"),
        ((403, ""), "PERMISSION_DENIED", "access"),
        ((429, "", {"Retry-After": "99"}), "RATE_LIMITED", "99000"),
        ((503, "Service Unavailable"), "UPSTREAM_503", "wal_replay_status"),
        ((404, ""), "RESOURCE_NOT_FOUND", "prefix"),
        ((200, "<html>Sign in"), "AUTH_MISSING", "login page"),
        ((200, '{"status":"success","data":{"resultType":"vector","result":[{"metr'), "TRANSPORT_CLOSED", "Call again"),
    ],
)
def test_our_own_failures_say_what_to_do(start, upstream, answer, code, words):
    upstream.answer = answer
    diagnosis = start(upstream.url, "--retry-attempts=0").fail("query", query="up")["error"]
    assert diagnosis["code"] == code and words in str(diagnosis)


def test_a_write_that_left_is_in_doubt_and_one_that_did_not_is_safe(start, upstream):
    upstream.answer = lambda seen: seen.hang()
    sent = start(upstream.url, "--prometheus.timeout=1s").fail("reload")["error"]
    assert (sent["code"], sent["retry"]["safe"]) == ("SIDE_EFFECT_UNKNOWN", False) and "runtime_info" in sent[
        "agent_next_steps"
    ][0]
    unsent = start("http://localhost:1").fail("reload")["error"]
    assert (unsent["retry"]["safe"], unsent["state_impact"]) == (True, "none") and "container" in str(unsent)


def test_init_then_doctor_which_prints_no_variables_value(tmp_path, prometheus, redis):
    assert run(tmp_path, "init").returncode == run(tmp_path, "init").returncode == 0
    env = {"PROMETHEUS_MCP_PROMETHEUS_URL": prometheus, "PROMETHEUS_MCP_RATE_LIMIT_STORE": redis.url}
    done = run(tmp_path, "doctor", env=env)
    assert done.returncode == 0 and all(
        part in done.stdout for part in ["rate store: answers", "docs index", "2026-07-28"]
    )
    (tmp_path / ".errorlens/config.yaml").write_text("servers: {gone: {command: /no/such}}")
    done = run(tmp_path, "doctor", env={"PROMETHEUS_MCP_PROMETHEUS_URL": "http://127.0.0.1:1"})
    assert done.returncode == 1 and "FAIL server gone" in done.stdout and "127.0.0.1:1" not in done.stdout


@pytest.mark.parametrize(
    "client", ["claude-desktop", "claude-code", "cursor", "vscode", "windsurf", "codex", "gemini-cli", "zed", "cline"]
)
def test_client_config_gives_a_command_that_runs_or_a_url(tmp_path, client):
    def entry(*flags):
        (servers,) = (tomllib.loads if client == "codex" else json.loads)(
            run(tmp_path, "client-config", client, *flags).stdout
        ).values()
        return next(iter(servers.values()))

    local = entry("--mode=companion", "--no-audit.enabled")
    done = subprocess.run(
        [local["command"], *local["args"]], input=lines(("classify_error", {})), capture_output=True, text=True
    )
    assert "UNKNOWN_FAILURE" in done.stdout and str(tmp_path) in entry("--mode=proxy")["args"][1]
    assert "planted" not in str(entry("--prometheus.url=http://u:planted@h", "--prometheus.authorization=planted"))
    remote = str(entry("--url=https://h/mcp", "--auth.mode=token"))
    assert "https://h/mcp" in remote and "TOKEN" in remote


def test_another_path_completions_and_the_example(start, upstream, tmp_path):
    server = start(upstream.url, "--web.mcp-path=/v1/mcp")
    assert server.rpc("tools/list").status == 404
    server.url += "/v1"
    assert server.tools() and "--prometheus.url" in run(tmp_path, "completions", "bash").stdout
    assert (
        "SideEffectUnknown"
        in subprocess.run([BUILD / "examples/embed"], capture_output=True, text=True, check=True).stdout
    )
