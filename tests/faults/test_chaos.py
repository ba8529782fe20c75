"""Clients and back ends that misbehave under load."""

import json
import os
import random
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from demo import stack
from harness.mock import vector

CALL = json.dumps(
    {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "query", "arguments": {"query": "hang"}}}
)
HEAD = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
REQUEST = f"{HEAD}Content-Length: {len(CALL)}\r\n\r\n{CALL}".encode()


def misbehave(seen):
    how, wire = seen.params["query"], seen.handler.connection
    if how == "hang":
        seen.hang()
    elif how == "reset":
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    elif how in ("trickle", "cut"):
        wire.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n{")
        while how == "trickle":
            wire.sendall(b" ")
            time.sleep(0.05)
    else:
        return *vector(({}, 1)), {"Connection": "close"}


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def audited(server):
    return [
        json.loads(line)
        for line in server.logs().splitlines(keepends=True)
        if line.startswith("{") and line.endswith("\n")
    ]


def test_every_call_gets_one_answer_and_one_entry_and_nothing_leaks(start, upstream):
    upstream.answer = misbehave
    server = start(
        upstream.url, "--prometheus.timeout=2s", "--no-rate-limit.enabled", "--prometheus.max-concurrent-queries=99"
    )
    before, queries = descriptors(server), random.Random(1).choices(["hang", "reset", "trickle", "cut", "fine"], k=100)
    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(lambda query: server.result("query", query=query), queries))
    assert [result.get("isError", False) for result in results] == [query != "fine" for query in queries]
    assert stack.wait_for("the entries", lambda: len(audited(server)) == 100)
    assert stack.wait_for("the sockets to close", lambda: descriptors(server) <= before, 10)


def test_slow_and_vanishing_clients_hold_nobody_up_and_leave_nothing(start, upstream):
    upstream.answer = misbehave
    server = start(upstream.url, "--prometheus.max-concurrent-queries=11")
    before = descriptors(server)
    clients = [socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) for _ in range(30)]
    for client, length in zip(clients, [20, len(REQUEST) - 9, len(REQUEST)] * 10, strict=True):
        client.sendall(REQUEST[:length])
    stack.wait_for("the calls", lambda: len(upstream.seen) == 10)
    server.call("query", query="fine")
    for client in clients:
        client.close()
    assert stack.wait_for(
        "the entries", lambda: [entry["outcome"] for entry in audited(server)] == ["ok"] + ["error"] * 10
    )
    assert stack.wait_for("the sockets to close", lambda: descriptors(server) <= before, 10)


def test_a_real_prometheus_that_restarts_under_load(start, tmp_path):
    port, outcomes, done = stack.free_port(), [], []
    server = start(f"http://127.0.0.1:{port}", "--no-rate-limit.enabled")

    def load():
        while not done:
            outcomes.append(server.result("query", query="vector(1)").get("isError", False))
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            for _ in range(2):
                with stack.prometheus(tmp_path / "prometheus", {}, port=port):
                    stack.wait_for("successes", lambda: outcomes[-8:] == [False] * 8)
                stack.wait_for("failures", lambda: outcomes[-1])
        finally:
            done.append(True)
    assert not any(one.exception() for one in loads)
    assert stack.wait_for("the entries", lambda: len(audited(server)) == len(outcomes))
