"""Which credential reaches Prometheus. A mock stands for it, to show the headers."""

import base64
from concurrent.futures import ThreadPoolExecutor

import bcrypt
import pytest

from harness import certificates
from harness.mock import mock, vector
from harness.servers import run


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.fixture
def http_config(tmp_path):
    def write(text):
        (tmp_path / "http.yml").write_text(text)
        return f"--http.config={tmp_path / 'http.yml'}"

    return write


@pytest.mark.parametrize("host", ["container", "lambda"])
def test_forwards_each_callers_authorization(start, upstream, host):
    upstream.answer = lambda seen: vector(({"who": seen.headers["Authorization"] or "nobody"}, 1))
    server = start(upstream.url, host=host)
    ask = lambda who: server.call("query", {"Authorization": who} if who != "nobody" else {}, query="up")
    callers = [f"Bearer caller-{n}" if n % 4 else "nobody" for n in range(60)]
    with ThreadPoolExecutor(12) as pool:
        assert [result["series"][0]["labels"]["who"] for result in pool.map(ask, callers)] == callers


def test_a_rejected_credential_is_neither_replaced_nor_echoed(start, upstream, http_config):
    upstream.answer = lambda seen: (401, f"bad token {seen.headers['Authorization']}")
    server = start(upstream.url, http_config("bearer_token: own-token"), "--log.level=debug")
    assert "plain-words" not in str(server.fail("query", {"Authorization": "Bearer plain-words"}, query="up"))
    assert "own-token" not in str(server.fail("query", query="up")) + server.logs()
    assert [seen.headers["Authorization"] for seen in upstream.seen] == ["Bearer plain-words", "Bearer own-token"]


def test_no_redirect_to_another_origin_is_followed(start, upstream, enter):
    other = enter(mock())
    upstream.answer = (307, "", {"Location": f"{other.url}/api/v1/query"})
    assert "redirect" in start(upstream.url).fail("query", {"Authorization": "Bearer x"}, query="up")["message"]
    assert not other.seen


@pytest.mark.parametrize(
    ("text", "header", "value"),
    [
        ("basic_auth: {username: u, password_file: secret}", "Authorization", lambda secret: basic(f"u:{secret}")),
        ("authorization: {type: Key, credentials_file: secret}", "Authorization", "Key {}".format),
        ("bearer_token_file: secret", "Authorization", "Bearer {}".format),
        ("http_headers: {X-Key: {files: [secret]}}", "X-Key", str),
    ],
)
def test_secret_files_are_read_again_when_they_change(start, upstream, http_config, tmp_path, text, header, value):
    (tmp_path / "secret").write_text("first\n")
    server = start(upstream.url, http_config(text))
    server.call("query", query="up")
    (tmp_path / "secret").write_text("second\r\n")
    server.call("query", query="up")
    assert [seen.headers[header] for seen in upstream.seen] == [value("first"), value("second")]


def test_a_password_in_the_url_is_basic_auth(start, upstream):
    start(upstream.url.replace("//", "//me:p%40ss@")).call("query", query="up")
    assert upstream.seen[0].headers["Authorization"] == basic("me:p@ss")


def test_an_oauth2_token_is_fetched_once(start, upstream, enter, http_config):
    issuer = enter(mock((200, {"access_token": "issued", "expires_in": 3600})))
    server = start(
        upstream.url, http_config(f"oauth2: {{client_id: me, client_secret: shh1, token_url: '{issuer.url}'}}")
    )
    for _ in range(3):
        server.call("query", query="up")
    assert [seen.headers["Authorization"] for seen in issuer.seen] == [basic("me:shh1")]
    assert upstream.seen[2].headers["Authorization"] == "Bearer issued"


def test_a_proxy_carries_the_request(start, upstream, http_config):
    start("http://prometheus.invalid", http_config(f"proxy_url: {upstream.url}")).call("query", query="up")
    assert upstream.seen[0].target.startswith("http://prometheus.invalid/api/v1/query")


def test_mutual_tls(start, enter, http_config, tmp_path):
    certificates.issue(tmp_path)
    upstream = enter(mock(tls=certificates.context(tmp_path, "server")))
    config = "tls_config: {ca_file: ca.crt, cert_file: client.crt, key_file: client.key, server_name: server.example}"
    assert start(upstream.url, http_config(config)).call("query", query="up")["total"] == 1
    assert start(upstream.url).fail("query", query="up")["error"]["code"] == "TLS_FAILURE"


def test_own_credentials_are_not_lent_to_strangers(tmp_path, http_config):
    done = run(
        tmp_path, "--mcp.transport=http", "--web.listen-address=0.0.0.0:0", http_config("bearer_token: own-token")
    )
    assert done.returncode == 2 and "--auth.allow-anonymous" in done.stderr


def test_the_web_config_serves_tls_and_consumes_its_basic_auth(start, upstream, tmp_path):
    certificates.issue(tmp_path)
    hashed = bcrypt.hashpw(b"open", bcrypt.gensalt(4)).decode()
    config = (
        f"tls_server_config: {{cert_file: server.crt, key_file: server.key}}\nbasic_auth_users: {{ann: '{hashed}'}}"
    )
    (tmp_path / "web.yml").write_text(config)
    server = start(upstream.url, f"--web.config.file={tmp_path / 'web.yml'}")
    server.tls, ann = certificates.context(tmp_path, None), {"Authorization": basic("ann:open")}
    assert server.rpc("tools/list", headers={"Authorization": basic("ann:shut")}).status == 401
    server.call("query", ann, query="up")
    server.call("query", ann | {"X-Prometheus-Authorization": "Bearer mine"}, query="up")
    assert [seen.headers["Authorization"] for seen in upstream.seen] == [None, "Bearer mine"]
