"""OAuth, through the SDK. Only `login` opens a browser; a connection uses and refreshes the tokens that it saved."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from dagfuse.config.sections import OAuthConfig, ServerConfig
from dagfuse.upstream.failures import UpstreamError

OpenUrl = Callable[[str], Awaitable[object]]

# A client that is known beforehand has its address on record, so the port cannot be left to chance.
_CALLBACK_ORIGIN = "http://127.0.0.1:28417"
_FOLDER = "oauth"


def has_logins(home: Path) -> bool:
    return os.path.isdir(home / _FOLDER)  # noqa: PTH112  Path.is_dir raises where the home cannot be read


def saved_login(server: ServerConfig, home: Path) -> UserAuth:
    async def settings(_: object) -> ServerSettings:
        return _settings(server.oauth, await _known_issuer(server, without_client))

    with _explained():
        without_client = _login(server, home, ServerSettings())
        _settings(server.oauth, server.oauth.issuer)  # Mistakes show now, and by name.
        return _login(server, home, settings)


async def log_in(server: ServerConfig, home: Path, scopes: Sequence[str] = (), open_url: OpenUrl | None = None) -> None:
    """`scopes` are asked for beside those of the present login. `open_url` stands in for the browser."""
    with _explained():
        without_client = _login(server, home, ServerSettings())
        issuer = await _known_issuer(server, without_client)
        if server.oauth.client_id and not issuer:
            issuer = (await without_client.discover()).authorization_server.issuer
        step_up = Challenge(
            server_url=server.url or "", params={"error": "insufficient_scope", "scope": " ".join(scopes)}
        )
        login = _login(server, home, _settings(server.oauth, issuer))
        await authorize_in_browser(login, step_up if scopes else None, open_url=open_url)


async def log_out(server: ServerConfig, home: Path) -> None:
    with _explained():
        await saved_login(server, home).delete_tokens()


async def _known_issuer(server: ServerConfig, login: UserAuth) -> str | None:
    """A client's secret goes only where the first login went, even if the server later names another place."""
    if server.oauth.issuer or not server.oauth.client_id:
        return server.oauth.issuer
    tokens = await login.get_tokens()
    return tokens.authorization_server.issuer if tokens else None


def _settings(oauth: OAuthConfig, issuer: str | None) -> ServerSettings:
    client, redirect_uri = None, oauth.redirect_uri
    if oauth.client_id and issuer:
        client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
        redirect_uri = redirect_uri or f"{_CALLBACK_ORIGIN}/callback"
    elif oauth.client_metadata_url:
        redirect_uri = redirect_uri or _CALLBACK_ORIGIN + "/{issuer_hash}/callback"
    return ServerSettings(
        client=client,
        issuer=oauth.issuer,
        scopes=oauth.scopes or None,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=bool(client or oauth.redirect_uri),
    )


def _login(
    server: ServerConfig, home: Path, settings: ServerSettings | Callable[[object], Awaitable[ServerSettings]]
) -> UserAuth:
    url = server.url or ""
    app = OAuthApp(
        "dagfuse",
        store=FileOAuthStore(home / _FOLDER, encryption_key=None),
        client_metadata_url=server.oauth.client_metadata_url,
        server_settings=settings if callable(settings) else {url: settings},
    )
    return app.auth(url, user_id="local")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise UpstreamError(
            f"{error.issuer} does not register new clients. Register one there, with the redirect URI "
            f'{_CALLBACK_ORIGIN}/callback, and give its "clientId" and any "clientSecret" in the entry\'s "oauth"'
        ) from None
    except OAuthError as error:
        raise UpstreamError(str(error)) from None
    except ValueError as error:
        raise UpstreamError(f'its "oauth" cannot be used: {error}') from None
