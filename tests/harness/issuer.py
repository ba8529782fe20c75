"""An OIDC issuer on loopback."""

import time
from contextlib import contextmanager

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from harness.certificates import rsa_key
from harness.mock import mock

PUBLIC_URL = "https://mcp.example.org"


class Issuer:
    def __init__(self, server):
        self.server, self.url = server, server.url
        self.keys = {"RS256": rsa_key(), "ES256": ec.generate_private_key(ec.SECP256R1())}
        self.published = {"RS256"}
        self.flags = ["--auth.mode=oidc", f"--auth.oidc.issuer={self.url}", f"--web.public-url={PUBLIC_URL}"]
        server.answer = self.answer

    def answer(self, seen):
        if seen.path != "/keys":
            return 200, {"jwks_uri": f"{self.url}/keys"}
        jwk = lambda alg: jwt.get_algorithm_by_name(alg).to_jwk(self.keys[alg].public_key(), as_dict=True)
        return 200, {"keys": [{"kty": "unheard-of"}, *(jwk(alg) | {"kid": alg} for alg in self.published)]}

    def header(self, alg="RS256", key=None, **claims):
        claims = {"iss": self.url, "aud": f"{PUBLIC_URL}/mcp", "sub": "ann", "exp": int(time.time()) + 600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return {"Authorization": "Bearer " + jwt.encode(claims, key or self.keys.get(alg), alg, {"kid": alg})}


@contextmanager
def issuer():
    with mock() as server:
        yield Issuer(server)
