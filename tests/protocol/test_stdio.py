"""The stdio host, line by line."""

import json
import subprocess

import pytest

from demo.stack import wait_for
from harness.servers import BINARY, environment, lines, run

UP = ("query", {"query": "up"})


def test_requests_read_before_the_input_closed_are_answered(tmp_path, upstream):
    done = run(tmp_path, f"--prometheus.url={upstream.url}", "--log.level=debug", stdin=lines(*[UP] * 20))
    assert done.returncode == 0 and "listening" not in done.stderr
    assert sorted(json.loads(line)["id"] for line in done.stdout.splitlines()) == list(range(20))


def test_a_call_that_hangs_past_the_end_of_input_is_still_answered(tmp_path, upstream):
    upstream.answer = lambda seen: seen.hang()
    done = run(tmp_path, f"--prometheus.url={upstream.url}", stdin=lines(UP))
    assert done.returncode == 0 and json.loads(done.stdout)["result"]["isError"]


def test_a_cancellation_stops_the_request_and_gets_no_answer(tmp_path, upstream):
    upstream.answer = lambda seen: seen.hang()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([BINARY, f"--prometheus.url={upstream.url}"], env=environment(tmp_path), **pipes) as server:
        server.stdin.write(lines(("docs_list", {}), UP))
        wait_for("the request", lambda: upstream.seen)
        server.stdin.write('{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}\n')
        wait_for("the connection to close", lambda: upstream.seen[0].closed, 10)
        assert [json.loads(line)["id"] for line in server.communicate()[0].splitlines()] == [0]


@pytest.mark.parametrize(
    ("text", "words"), [("{broken\n", "not JSON"), ("x" * (2**22 + 1), "limit")], ids=["damaged", "long"]
)
def test_a_bad_line_exits_1(tmp_path, text, words):
    done = run(tmp_path, stdin=text)
    assert done.returncode == 1 and words in done.stderr


def test_a_closed_output_exits_1(tmp_path):
    with subprocess.Popen([BINARY], env=environment(tmp_path), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.close()
        server.stdin.write(lines(("docs_list", {})).encode())
        server.stdin.flush()
        assert server.wait(20) == 1
