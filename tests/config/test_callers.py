"""Inbound auth, and tenants."""

import jwt
import pytest

from demo.stack import wait_for
from harness.certificates import rsa_key
from harness.issuer import PUBLIC_URL, issuer
from harness.servers import run

ANN = {"Authorization": "Bearer anns-token"}
TOKENS = ["--auth.mode=token", "--auth.token=ann=anns-token", "--auth.token=bob=bobs-token"]


@pytest.fixture(params=["token", "oidc", "cloud-run", "jwt-authorizer", "iam-authorizer", "rest-authorizer"])
def guarded(request, start, upstream, enter):
    """A server in one mode, and the headers of a caller whom it knows as ann."""
    gateway = lambda authorizer, **more: start(
        upstream.url, "--auth.mode=gateway", host="lambda", authorizer=authorizer, **more
    )
    match request.param:
        case "token":
            return start(upstream.url, *TOKENS), ANN
        case "oidc":
            made = enter(issuer())
            return start(upstream.url, *made.flags), made.header()
        case "cloud-run":
            token = jwt.encode({"email": "ann"}, None, "none") + "SIGNATURE_REMOVED_BY_GOOGLE"
            return start(upstream.url, "--auth.mode=gateway", env={"K_SERVICE": "s"}), {
                "Authorization": f"Bearer {token}"
            }
        case "jwt-authorizer":
            return gateway({"jwt": {"claims": {"sub": "ann"}}}), ANN
        case "iam-authorizer":
            return gateway({"iam": {"userArn": "ann"}}), ANN
    return gateway({"principalId": "ann"}, kind="rest", stage="prod"), ANN


def test_an_inbound_token_never_arrives_upstream_and_its_name_is_audited(guarded, upstream):
    server, headers = guarded
    server.call("query", headers, query="up")
    server.call("query", headers | {"X-Prometheus-Authorization": "Bearer mine", "Cookie": "a=b"}, query="up")
    assert [seen.headers["Authorization"] for seen in upstream.seen] == [None, "Bearer mine"]
    assert set(map(str.lower, upstream.seen[1].headers)) == {
        "authorization",
        "host",
        "user-agent",
        "accept",
        "accept-encoding",
    }
    assert wait_for("the audit line", lambda: '"user":"ann","userVerified":true' in server.logs())


def test_an_entry_of_a_token_file_may_name_a_file_whose_name_is_then_no_token(start, upstream, tmp_path):
    (tmp_path / "bot").write_text("bots-token\n")
    (tmp_path / "tokens").write_text(f"# Callers\nann=anns-token\nbot=file://{tmp_path}/bot\n")
    server = start(upstream.url, "--auth.mode=token", f"--auth.token=file://{tmp_path}/tokens")
    tried = ["anns-token", "bots-token", f"file://{tmp_path}/bot"]
    statuses = [server.rpc("tools/list", headers={"Authorization": f"Bearer {token}"}).status for token in tried]
    assert statuses == [200, 200, 401]


def test_strangers_get_only_the_probes(start, upstream):
    server = start(upstream.url, *TOKENS)
    for headers in [{}, {"Authorization": "Bearer anns-toke"}, {"Authorization": "Bearer "}]:
        assert server.rpc("tools/list", headers=headers).status == 401
    assert [server.http("GET", path).status for path in ["/-/healthy", "/metrics", "/docs/"]] == [200, 401, 401]
    assert start(upstream.url, "--auth.mode=gateway", host="lambda").rpc("tools/list", headers=ANN).status == 403


@pytest.mark.parametrize(
    "flags",
    [["--auth.token=a=b"], ["--auth.mode=token"], ["--auth.mode=token", "--auth.token=ann="], ["--auth.mode=gateway"]],
)
def test_settings_that_would_check_nobody_exit_2(tmp_path, flags):
    assert run(tmp_path, "--mcp.transport=http", "--check", *flags).returncode == 2


def test_verified_callers_are_limited_by_name_and_apart_from_the_shared_cap(start, upstream):
    server = start(upstream.url, *TOKENS, "--rate-limit.per-minute=1", "--rate-limit.unverified-factor=1")
    server.call("query", ANN, query="up")
    server.fail("query", ANN | {"X-Prometheus-Authorization": "Bearer new"}, query="up")
    assert server.call("query", {"Authorization": "Bearer bobs-token"}, query="up")


def test_oidc_refuses_every_kind_of_bad_token(start, upstream, enter):
    made = enter(issuer())
    server = start(upstream.url, *made.flags)
    bad = [{"iss": "https://other"}, {"aud": "other"}, {"aud": None}, {"exp": 1}, {"exp": None}, {"nbf": 2**33}]
    bad += [{"key": rsa_key()}, {"alg": "none"}, {"alg": "HS256", "key": "k" * 32}, {"alg": "ES256"}]
    for change in bad:
        reply = server.rpc("tools/list", headers=made.header(**change))
        assert reply.status == 401 and "invalid_token" in reply.headers["WWW-Authenticate"], change
    made.published = {"ES256"}
    wait_for("the new key", lambda: server.rpc("tools/list", headers=made.header("ES256")).status == 200)
    assert server.rpc("tools/list", headers=made.header()).status == 401 and len(made.server.seen) <= 8


def test_oidc_leads_clients_to_the_issuer_and_asks_for_the_write_scope(start, upstream, enter):
    made = enter(issuer())
    server, path = start(upstream.url, *made.flags), "/.well-known/oauth-protected-resource"
    assert server.rpc("tools/list").headers["WWW-Authenticate"] == f'Bearer resource_metadata="{PUBLIC_URL}{path}/mcp"'
    for suffix in ["", "/mcp"]:
        metadata = server.http("GET", path + suffix).json
        assert (metadata["resource"], metadata["authorization_servers"]) == (f"{PUBLIC_URL}/mcp", [made.url])
    refused = server.rpc("tools/call", {"name": "reload"}, made.header())
    assert (
        refused.status == 403
        and 'error="insufficient_scope", scope="prometheus:write"' in refused.headers["WWW-Authenticate"]
    )
    batch = [{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "reload"}}]
    assert server.post(batch, made.header()).json[0]["result"]["isError"] and not upstream.seen
    assert server.call("reload", made.header(scope="openid prometheus:write"))


FORWARD = "--prometheus.forward-header=X-Scope-OrgID"
OWN = {"X-Prometheus-Authorization": "Bearer mine"}
LIST = ["--auth.tenant=ann=a", "--auth.tenant=ann=b", "--auth.tenant=bob=c"]


@pytest.mark.parametrize(
    ("flags", "headers", "asked", "sent"),
    [
        ([], OWN, "x", None),
        ([FORWARD], OWN, "x", "x"),
        ([FORWARD], {}, "x", "refused"),
        ([FORWARD, "--prometheus.header=X-Key: ours"], OWN, "x", "refused"),
        ([FORWARD, "--prometheus.tenant=fixed", *LIST], OWN, "a", "fixed"),
        ([FORWARD, *LIST], {}, "b|a", "b|a"),
        ([FORWARD, *LIST], {}, "a|c", "refused"),
        (LIST, {}, "c", "a"),
    ],
)
def test_who_may_choose_a_tenant(start, upstream, flags, headers, asked, sent):
    result = start(upstream.url, *TOKENS, *flags).result("query", ANN | headers | {"X-Scope-OrgID": asked}, query="up")
    assert (
        "refused" if result.get("isError") and not upstream.seen else upstream.seen[0].headers["X-Scope-OrgID"]
    ) == sent
