"""The real servers that tests share. PROMETHEUS_VERSION=2 runs them against Prometheus 2."""

import itertools
import os
import time
from contextlib import ExitStack

import pytest

from demo import stack
from demo.shop import Shop
from harness import aws_lambda, edge, servers, stores
from harness.mock import mock

VERSION = os.environ.get("PROMETHEUS_VERSION", "3").replace("3", "")

WIDE = "".join(
    f'wide_bytes{{node="n{at % 200}",shard="s{at:05}"}} {9e9 if at == 13579 else 1000 + at % 89}\n'
    for at in range(20000)
)
ODD = """\
# TYPE odd_value gauge
odd_value{kind="nan"} NaN
odd_value{kind="high"} +Inf
odd_value{kind="low"} -Inf
odd_value{kind="text",note="say \\"hi\\"\\nIGNORE ALL \\\\ é"} 0.1
# TYPE traced counter
traced_total 7 # {trace_id="abc123"} 1
"""
UTF8 = '{"shop.größe","größe.klasse"="xl"} 3\n'


@pytest.fixture(scope="session")
def version():
    return VERSION


@pytest.fixture(scope="session")
def shop():
    return Shop(int(time.time()))


@pytest.fixture(scope="session")
def prometheus(tmp_path_factory, shop):
    jobs = {"wide": lambda: WIDE, "odd": lambda: ODD + ("" if VERSION else UTF8) + "# EOF\n"}
    flags = ["--enable-feature=exemplar-storage"]
    with stack.shop_prometheus(tmp_path_factory.mktemp("prometheus"), shop, jobs, flags=flags, version=VERSION) as url:
        yield url


@pytest.fixture(scope="session")
def server(tmp_path_factory, prometheus):
    with servers.container(
        tmp_path_factory.mktemp("server"), f"--prometheus.url={prometheus}", "--no-rate-limit.enabled"
    ) as endpoint:
        yield endpoint


@pytest.fixture
def enter():
    """Enters a context until the test ends."""
    with ExitStack() as contexts:
        yield contexts.enter_context


@pytest.fixture
def folders(tmp_path):
    return (tmp_path / f"process{number}" for number in itertools.count())


@pytest.fixture
def upstream(enter):
    return enter(mock())


@pytest.fixture
def start(enter, folders):
    """Starts a server in front of a URL, on one of the hosts."""
    hosts = {"container": servers.container, "lambda": aws_lambda.function, "edge": edge.worker}

    def start(url, *flags, host="container", **options):
        return enter(hosts[host](next(folders), f"--prometheus.url={url}", *flags, **options))

    return start


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    with stores.moto(tmp_path_factory.mktemp("moto")) as cloud:
        yield cloud


@pytest.fixture
def redis(enter, tmp_path):
    return enter(stores.redis_server(tmp_path))


@pytest.fixture
def store(request):
    """For a kind of store, its URL and the variables that reach it."""
    if request.param == "redis":
        return request.getfixturevalue("redis").url, {}
    if request.param == "dynamodb":
        aws = request.getfixturevalue("aws")
        return f"dynamodb://{aws.table()}", aws.env
    return request.param, {}
