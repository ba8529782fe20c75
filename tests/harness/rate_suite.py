"""What every rate store must do. Each check takes a function that starts a server with more flags."""


def admitted(server, count=1, who=None, tool="query"):
    headers = {"Authorization": f"Bearer {who}"} if who else {}
    return sum(not server.result(tool, headers, query="up").get("isError") for _ in range(count))


def a_refusal_has_its_fixed_shape_and_does_not_run_the_tool(limited, upstream):
    server = limited("--rate-limit.per-minute=2")
    server.fail("query", nonsense=1)
    assert admitted(server, 2) == 2
    refusal = server.fail("query", query="up")
    assert 20_000 < refusal.pop("retryAfterMs") <= 30_000
    assert refusal == {"error": "Rate limit exceeded; retry after retryAfterMs", "code": "RATE_LIMITED"}
    assert len(upstream.seen) == 2


def each_tool_and_caller_has_a_bucket(limited, _):
    server = limited("--rate-limit.per-minute=1", "--rate-limit.tool=range_query=3")
    assert [admitted(server, 4, who) for who in ["a", "b", None]] == [1, 1, 1]
    assert admitted(server, 5, "a", "range_query") == 3


def changing_the_header_buys_little_and_refusals_cost_others_nothing(limited, _):
    server = limited("--rate-limit.per-minute=1", "--rate-limit.unverified-factor=3")
    assert admitted(server, 6, "looping") == 1
    assert sum(admitted(server, 1, f"caller-{n}") for n in range(6)) == 2


ALL = [
    a_refusal_has_its_fixed_shape_and_does_not_run_the_tool,
    each_tool_and_caller_has_a_bucket,
    changing_the_header_buys_little_and_refusals_cost_others_nothing,
]
