"""OAuth, through the SDK. Only `login` opens a browser; a connection uses and refreshes the tokens that it saved."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationHandler,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    UserAuth,
    authorize_in_browser,
)

from dagfuse.upstream.failures import UpstreamError

OpenUrl = Callable[[str], Awaitable[object]]


_FOLDER = "oauth"


def has_logins(home: Path) -> bool:
    return os.path.isdir(home / _FOLDER)  # noqa: PTH112  Path.is_dir raises where the home cannot be read


def saved_login(url: str, home: Path, authorize: AuthorizationHandler | None = None) -> UserAuth:
    store = FileOAuthStore(home / _FOLDER, encryption_key=None)
    return OAuthApp("dagfuse", store=store, authorization_handler=authorize).auth(url, user_id="local")


async def log_in(url: str, home: Path, open_url: OpenUrl | None = None) -> None:
    """`open_url` stands in for the browser."""
    try:
        await saved_login(url, home, partial(authorize_in_browser, open_url=open_url)).authorize()
    except PreRegistrationRequiredError:
        advice = 'Make a token there, and give it in the entry\'s "headers"'
        raise UpstreamError(f"its authorization server does not register new clients. {advice}") from None
    except OAuthError as error:
        raise UpstreamError(str(error)) from None


async def log_out(url: str, home: Path) -> None:
    try:
        await saved_login(url, home).delete_tokens()
    except OAuthError as error:
        raise UpstreamError(str(error)) from None
