"""`dagfuse login`: OAuth for a remote server."""

from typing import TYPE_CHECKING

import click

from dagfuse.cli.opening import load, run_async
from dagfuse.cli.options import config_option
from dagfuse.cli.output import safe
from dagfuse.errors import DagfuseError
from dagfuse.resources import home

if TYPE_CHECKING:
    from dagfuse.config.sections import Config, ServerConfig


@click.command()
@click.argument("server")
@click.option("--scope", "scopes", multiple=True, help="Also ask for this scope. May be repeated.")
@click.option("--logout", is_flag=True, help="Revoke and forget the saved tokens instead.")
@config_option
def login(server: str, scopes: tuple[str, ...], logout: bool, config_path: str | None) -> None:
    """Sign in to a remote server with OAuth.

    Opens the server's sign-in page in a browser. The tokens are kept in a private file under DAGFUSE_HOME and
    refreshed as needed. A dagfuse that is already running uses them from its next call.
    """
    config = load(config_path)
    entry = _entry_with_a_login(config, server)
    click.echo(safe(run_async(_log_out(server, entry) if logout else _log_in(config, server, scopes))))


def _entry_with_a_login(config: "Config", name: str) -> "ServerConfig":
    entry = config.mcp_servers.get(name)
    if entry is None:
        remote = ", ".join(known for known, server in config.mcp_servers.items() if server.url) or "none"
        raise DagfuseError(f"The config has no server {name}. Its remote servers: {remote}.")
    if entry.problem:
        raise DagfuseError(f"The entry of {name} cannot be used: {entry.problem}")
    if not entry.url:
        raise DagfuseError(f'{name} runs as a local command, so it has no login. Give it credentials in its "env".')
    if any(header.lower() == "authorization" for header in entry.headers):
        raise DagfuseError(f"{name} has an Authorization header in the config. Remove it to use a login instead.")
    return entry


async def _log_in(config: "Config", name: str, scopes: tuple[str, ...]) -> str:
    from dagfuse.upstream import Upstreams
    from dagfuse.upstream.transport import oauth

    try:
        await oauth.log_in(config.mcp_servers[name], home(), scopes)
    except DagfuseError as error:
        raise DagfuseError(f"Could not sign in to {name}: {error}") from None
    async with Upstreams({name: config.mcp_servers[name]}, config.limits, home()) as upstreams:
        await upstreams.catalogue(name, even_if_lazy=True)
        (status,) = upstreams.statuses()
    if status.error:
        raise DagfuseError(f"Signed in, but {name} is still not available: {status.error}")
    return f"Signed in to {name}. Tools: {status.tool_count}."


async def _log_out(name: str, entry: "ServerConfig") -> str:
    from dagfuse.upstream.transport import oauth

    await oauth.log_out(entry, home())
    return f"Signed out of {name}."
