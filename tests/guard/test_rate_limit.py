"""One suite for every rate store."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from demo.stack import free_port, wait_for
from harness import certificates, rate_suite
from harness.rate_suite import admitted
from harness.stores import redis_server

EVERY = pytest.mark.parametrize("store", ["memory", "redis", "dynamodb"], indirect=True)
SHARED = pytest.mark.parametrize("store", ["redis", "dynamodb"], indirect=True)


@pytest.fixture
def limited(start, upstream, store):
    # A loaded test machine must not look like an outage.
    usual = [f"--rate-limit.store={store[0]}", "--rate-limit.store-timeout=20s"]
    return lambda *flags: start(upstream.url, *usual, *flags, env=store[1])


@EVERY
@pytest.mark.parametrize("check", rate_suite.ALL)
def test_the_store_suite(limited, upstream, check):
    check(limited, upstream)


@SHARED
def test_four_racing_processes_admit_the_limit_and_no_more(limited):
    servers = [limited("--rate-limit.per-minute=3") for _ in range(4)]
    with ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(lambda server: admitted(server, 2, "same"), servers * 3)) == 3


def test_keys_expire_and_hold_no_credential(start, upstream, redis, aws):
    table = aws.table()
    for store in [redis.url, f"dynamodb://{table}"]:
        admitted(
            start(
                upstream.url,
                f"--rate-limit.store={store}",
                "--rate-limit.per-minute=1",
                "--rate-limit.store-timeout=20s",
                env=aws.env,
            ),
            1,
            "planted",
        )
    items, keys = aws.client("dynamodb").scan(TableName=table)["Items"], redis.client.keys()
    assert (len(items), len(keys)) == (3, 4) and "planted" not in f"{items}{keys}"
    assert all("expires" in item for item in items) and all(redis.client.pttl(key) > 0 for key in keys)


def test_a_store_that_is_killed_and_restarted(start, upstream, tmp_path):
    with redis_server(tmp_path) as first:
        flags = [f"--rate-limit.store={first.url}", "--rate-limit.per-minute=3", "--rate-limit.store-timeout=5s"]
        # The calls that wait for the store below must not use up the limit that all callers share.
        flags.append("--rate-limit.unverified-factor=1000")
        server, strict = start(upstream.url, *flags), start(upstream.url, *flags, "--rate-limit.fail-closed")
        assert admitted(server, 1, "a") == 1
    assert admitted(server, 4, "a") == 2
    assert server.metric("prom_mcp_rate_store_failures_total") == 4 and server.logs().count("store is down") == 1
    assert strict.fail("query", query="up")["error"]["retry"]["safe"]
    with redis_server(tmp_path, first.port):
        wait_for(
            "the store to be used again", lambda: admitted(server, 1, time.time()) and "answers again" in server.logs()
        )
        assert admitted(start(upstream.url, *flags), 4, "a") == 1
        assert wait_for("the strict server to admit a call again", lambda: admitted(strict, 2, "c"), 20) == 1


@pytest.mark.parametrize("fault", ["restart", "pause", "flush", "down before the first call"])
def test_an_outage_does_not_multiply_the_limit(start, upstream, enter, tmp_path, fault):
    store = enter(redis_server(tmp_path))
    servers = [start(upstream.url, f"--rate-limit.store={store.url}") for _ in range(3)]
    counts, began = [], time.monotonic()

    def call_for(seconds):
        until = time.monotonic() + seconds

        def keep_calling(server):
            return sum(iter(lambda: admitted(server, 1, "a") if time.monotonic() < until else None, None))

        with ThreadPoolExecutor(3) as pool:
            counts.append(sum(pool.map(keep_calling, servers)))

    if fault != "down before the first call":
        wait_for("the limit", lambda: [call_for(0.5)] and sum(counts) >= 100)
    if fault == "flush":
        store.client.flushall()
    else:
        store.send_signal(signal.SIGSTOP if fault == "pause" else signal.SIGKILL)
    call_for(3)
    assert counts[-1] and all(admitted(server, 1, f"new-{at}") for at, server in enumerate(servers))
    if fault == "pause":
        store.send_signal(signal.SIGCONT)
    elif fault != "flush":
        (tmp_path / "again").mkdir()
        enter(redis_server(tmp_path / "again", store.port))
    call_for(2.5)
    assert sum(counts) <= 1.25 * (100 + 100 * (time.monotonic() - began) / 60), counts


def test_a_store_that_hangs_does_not_hang_calls(start, upstream, redis):
    server = start(upstream.url, f"--rate-limit.store={redis.url}", "--prometheus.timeout=2s")
    redis.send_signal(signal.SIGSTOP)
    assert admitted(server, 5) == 5


def test_redis_over_tls_with_a_password(start, upstream, enter, tmp_path):
    certificates.issue(tmp_path)
    port = free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        "server.crt",
        "--tls-key-file",
        "server.key",
        "--tls-auth-clients",
        "no",
    ]
    enter(redis_server(tmp_path, flags=[*tls, "--requirepass", "hunter22"]))
    flags = [
        f"--rate-limit.store=rediss://:hunter22@127.0.0.1:{port}",
        "--rate-limit.fail-closed",
        "--rate-limit.store-timeout=5s",
    ]
    assert admitted(start(upstream.url, *flags, env={"SSL_CERT_FILE": tmp_path / "ca.crt"})) == 1


def test_the_bracketed_variables_work_and_memory_warns_where_instances_are_many(start, upstream):
    server = start(upstream.url, env={"MCP_RATE_LIMIT_DEFAULT_PER_MINUTE": 1, "K_SERVICE": "s"})
    assert admitted(server, 2) == 1 and "each instance" in server.logs()
    outcomes = [json.loads(line)["outcome"] for line in server.logs().splitlines() if line.startswith("{")]
    assert outcomes == ["ok", "refused-rate-limit"]
