"""Each limit, just under and just past it, with the server's memory and CPU time capped."""

import gzip
import json
import resource
import socket
from urllib.parse import urlsplit

import pytest

from demo.stack import wait_for
from harness.mock import success
from harness.servers import run


@pytest.fixture
def capped(start, upstream):
    def capped(*flags):
        server = start(upstream.url, *flags)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (300 << 20,) * 2)
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (30, 30))
        return server

    return capped


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port))


def test_request_body_and_json_depth(capped):
    server, ping = capped(), '{"jsonrpc":"2.0","id":1,"method":"ping"}'
    assert server.post(ping.ljust(4 << 20)).status == 200
    with connect(server) as client:
        client.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4194305\r\n\r\n")
        assert b" 413 " in client.recv(99)
    nested = lambda depth: server.post(ping.replace("}", ',"params":{"a":' + "[" * depth + "]" * depth + "}}"))
    assert [nested(depth).status for depth in [120, 130, 1_000_000]] == [200, 400, 400] and "recursion" in nested(
        130
    ).text


def test_argument_length_and_count(capped):
    server = capped()
    assert server.call("query", query="x" * (256 << 10))
    assert "262144" in server.fail("query", query="x" * ((256 << 10) + 1))["message"]
    assert "1000" in server.fail("series", matches=["x"] * 1001)["message"]


@pytest.mark.parametrize(
    "unit", ["(", "-", "a+", "abs(", "a or ", 'a{b=~"\\\\pL{999}"}*', "a != ", "sum by (a,b) (", "a[1m:]@1"]
)
def test_no_query_overflows_the_stack_or_the_memory(capped, upstream, unit):
    guarded, plain = capped("--policy.max-range=1y"), capped()
    for count in [60, 250, 4000]:
        query = unit * count + "a" + ")" * (unit.count("(") - unit.count(")")) * count
        assert plain.call("check_query", query=query)["valid"]
    assert guarded.fail("query", query=query)["reason"] == "unparseable_query"


@pytest.mark.parametrize("tool", ["query", "label_names"])
@pytest.mark.parametrize("start_of_it", [b'{"status":"success","data":{"result":[{"metric":{"a":"', b"["])
def test_an_upstream_reply_is_limited_after_decompression(capped, upstream, tool, start_of_it):
    upstream.answer = (200, gzip.compress(start_of_it + b"[" * (400 << 20), 1), {"Content-Encoding": "gzip"})
    failure = capped("--prometheus.max-response-bytes=16MiB").fail(tool, **({"query": "up"} if tool == "query" else {}))
    assert "--prometheus.max-response-bytes" in failure["message"]


def test_a_deeply_nested_reply_is_a_failure_like_another(capped, upstream):
    upstream.answer = (200, json.dumps(success(0)[1]).replace("0", '{"a":' * 100_000 + "0" + "}" * 100_000))
    assert "not the Prometheus API" in capped().fail("flags")["message"]


def test_connections_past_the_limit_wait_for_a_place(capped):
    server = capped("--web.max-connections=2")
    first, second, third = connect(server), connect(server), connect(server)
    with second, third:
        third.sendall(b"GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n\r\n")
        third.settimeout(0.3)
        with pytest.raises(TimeoutError):
            third.recv(1)
        first.close()
        assert b" 200 " in wait_for("the reply", lambda: third.recv(99))


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{','.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize("flag", ["--config.file", "--http.config", "--web.config.file", "rules test --file"])
@pytest.mark.parametrize(
    ("text", "words"),
    [("#" * (2**20 + 1), "1 MiB"), ("[" * 100_000, "line"), (BOMB, "line")],
    ids=["long", "deep", "aliases"],
)
def test_config_and_rule_files(tmp_path, flag, text, words):
    (tmp_path / "file").write_text(text)
    done = run(tmp_path, *flag.split(), "file")
    assert done.returncode in (1, 2) and words in done.stderr
