import asyncio
import base64
import hashlib
import json
import secrets
import stat
import sys
import webbrowser
from urllib.parse import parse_qsl, urlencode

import httpx2
import pytest
from click.testing import CliRunner
from starlette.responses import JSONResponse, RedirectResponse

from dagfuse.cli.login import login
from dagfuse.errors import DagfuseError
from dagfuse.upstream.transport import oauth
from tests.upstream.calling import call, refusal, states, value_of


class AuthorizationServer:
    """Registration, the code flow with PKCE and rotating refresh tokens, in front of a Remote."""

    def __init__(self):
        self.consents = True
        self.grants = []
        self.challenges = {}
        self.access_tokens = set()
        self.refresh_tokens = set()

    def __call__(self, request, message):
        origin, path = str(request.base_url).rstrip("/"), request.url.path
        if path.startswith("/.well-known/oauth-protected-resource"):
            return JSONResponse({"resource": origin, "authorization_servers": [origin]})
        if path == "/.well-known/oauth-authorization-server":
            endpoints = {"authorization": "authorize", "token": "token", "registration": "register"}
            metadata = {f"{name}_endpoint": f"{origin}/{path}" for name, path in endpoints.items()}
            methods = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return JSONResponse({"issuer": origin} | metadata | methods)
        if path == "/register":
            return JSONResponse(message | {"client_id": "dagfuse", "token_endpoint_auth_method": "none"}, 201)
        if path == "/authorize":
            return self.authorize(request.query_params)
        if path == "/token":
            return self.token(dict(parse_qsl(request._body.decode())))
        if request.headers.get("authorization", "").removeprefix("Bearer ") in self.access_tokens:
            return None
        challenge = f'Bearer resource_metadata="{origin}/.well-known/oauth-protected-resource"'
        return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})

    def authorize(self, query):
        code = secrets.token_hex()
        self.challenges[code] = query["code_challenge"]
        verdict = {"code": code} if self.consents else {"error": "access_denied"}
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode(verdict | {'state': query['state']})}")

    def token(self, form):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
        proven = self.challenges.pop(form.get("code"), None) == proof.decode().rstrip("=")
        if not proven and form.get("refresh_token") not in self.refresh_tokens:
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.grants.append(form["grant_type"])
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access_tokens, self.refresh_tokens = {access}, {refresh}
        return JSONResponse(
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 900}
        )


def browse(url):
    httpx2.get(url, follow_redirects=True, trust_env=False)


async def log_in(remote, home):
    await oauth.log_in(remote.url, home, open_url=lambda url: asyncio.to_thread(browse, url))


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_login_refresh_and_expiry(serve, connect, tmp_path, transport):
    authority = AuthorizationServer()
    remote = await serve(transport, authority)
    upstreams = await connect({"far": {"url": remote.url}})
    assert "Run: dagfuse login far" in (await refusal(upstreams, "far.double")).message
    assert states(upstreams) == {"far": "needs_login"}

    await log_in(remote, tmp_path)
    assert await value_of(upstreams, "far.double", [1]) == [2]

    authority.access_tokens.clear()
    assert await asyncio.gather(*(value_of(upstreams, "far.double", [n]) for n in (1, 2))) == [[2], [4]]
    assert await value_of(await connect({"far": {"url": remote.url}}), "far.double", [3]) == [6]
    assert authority.grants == ["authorization_code", "refresh_token"]

    authority.access_tokens.clear()
    authority.refresh_tokens.clear()
    answer = await call(upstreams, "far.double", [1])
    assert not answer.sent and "dagfuse login far" in answer.error
    await upstreams.catalogue()
    assert states(upstreams) == {"far": "needs_login"}


async def test_a_declined_login_is_a_plain_error(serve, tmp_path):
    authority = AuthorizationServer()
    authority.consents = False
    with pytest.raises(DagfuseError, match="access_denied"):
        await log_in(await serve(intercept=authority), tmp_path)


@pytest.fixture
def run_login(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGFUSE_HOME", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", browse)
    monkeypatch.setattr("dagfuse.cli.logs.start_logging", lambda *_, **__: None)

    async def run_login(entry, *argv):
        (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"far": entry}}))
        argv = [*argv, "--config", str(tmp_path / "servers.json")]
        return await asyncio.to_thread(CliRunner().invoke, login, argv)

    return run_login


async def test_the_command_signs_in_and_out(serve, connect, run_login, tmp_path):
    entry = {"url": (await serve(intercept=AuthorizationServer())).url}
    assert "Signed in to far. Tools: 6." in (await run_login(entry, "far")).output
    if sys.platform != "win32":
        paths = [tmp_path / "oauth", *(tmp_path / "oauth").iterdir()]
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]
    assert "Signed out of far." in (await run_login(entry, "far", "--logout")).output
    assert "needs a login" in (await refusal(await connect({"far": entry}), "far.double")).message


async def test_the_command_explains_what_has_no_login(serve, run_login):
    url = (await serve()).url
    for entry, name, said in [
        ({"url": url}, "near", "Its remote servers: far"),
        ({"command": "python"}, "far", "runs as a local command"),
        ({"url": url, "headers": {"Authorization": "Bearer x"}}, "far", "has an Authorization header"),
        ({"url": url}, "far", "Could not sign in to far"),
    ]:
        error = (await run_login(entry, name)).exception
        assert isinstance(error, DagfuseError) and said in str(error)
