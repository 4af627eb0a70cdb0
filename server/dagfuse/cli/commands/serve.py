"""`dagfuse serve`."""

import asyncio
import contextlib
import functools
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

import dagfuse
from dagfuse.cli.opening import config_file, load, run_async
from dagfuse.cli.options import config_option

if TYPE_CHECKING:
    from dagfuse.config.sections import Config
    from dagfuse.mcp_server.endpoint import Endpoint

logger = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 10_000
"""At the usual 700, each run would be collected several times while it is still alive."""


@click.command()
@click.option("--http", "address", metavar="[HOST:]PORT", help="Serve streamable HTTP at /mcp, with the dashboard.")
@click.option(
    "--public-url",
    "public_urls",
    metavar="URL",
    multiple=True,
    envvar="DAGFUSE_PUBLIC_URL",
    help="With --http: a URL under which clients reach this server. May be repeated. Default: DAGFUSE_PUBLIC_URL.",
)
@config_option
def serve(address: str | None, public_urls: tuple[str, ...], config_path: str | None) -> None:
    """Serve MCP, on stdio or over HTTP.

    Over HTTP, clients must send the bearer token in DAGFUSE_TOKEN if it is set. It is required off loopback.
    """
    with _starting_up():
        config = load(config_path, log_level="info")
        importlib.import_module("dagfuse.app")
    if address is None:
        run_async(_on_stdio(config))
        return
    from dagfuse.mcp_server.endpoint import Endpoint

    endpoint = Endpoint.listen(address, os.environ.get("DAGFUSE_TOKEN"), public_urls)
    with endpoint.listener:
        run_async(_over_http(config, endpoint))


async def _on_stdio(config: "Config") -> None:
    from dagfuse.mcp_server.greeting import may_show_forms
    from dagfuse.mcp_server.pipes import standard_pipes
    from dagfuse.mcp_server.requests import max_request_bytes
    from dagfuse.mcp_server.shared_dashboard import shared_dashboard

    if sys.stdin.isatty():
        logger.info("Waiting for an MCP client on stdin. To try dagfuse by hand, use `dagfuse demo` or `dagfuse run`.")
    with contextlib.suppress(asyncio.CancelledError):  # a signal is how a server is meant to end
        async with (
            standard_pipes(max_request_bytes(config.limits)) as pipes,
            _serving(config, client_may_ask=await may_show_forms(pipes)) as fuse,
            shared_dashboard(fuse) as dashboard,
        ):
            await _import_sdk()
            from dagfuse.mcp_server.stdio import serve_stdio

            await serve_stdio(fuse, pipes, dashboard.url)


async def _over_http(config: "Config", endpoint: "Endpoint") -> None:
    from dagfuse.mcp_server.shared_dashboard import shared_dashboard

    with contextlib.suppress(asyncio.CancelledError):
        async with _serving(config, client_may_ask=True) as fuse, shared_dashboard(fuse):
            await _import_sdk()
            from dagfuse.mcp_server.http import serve_http
            from dagfuse.web import sign_in_link

            if sys.stderr.isatty():  # the link is a secret, and logs are kept
                click.echo(f"Dashboard: {sign_in_link(endpoint.url, endpoint.token)}", err=True)
            await serve_http(fuse, endpoint)


def _serving(config: "Config", *, client_may_ask: bool) -> contextlib.AbstractAsyncContextManager["dagfuse.Dagfuse"]:
    offers_forms = client_may_ask and config.policy.ask_in_client
    return dagfuse.open(
        config, serving=True, offers_forms=offers_forms, on_download=_log_download, read_from=config_file()
    )


async def _import_sdk() -> None:
    """The import holds the loop for a long time, so Deno and the upstreams are first given a moment to be launched."""
    await asyncio.sleep(0.01)
    with _starting_up(), _models_built_on_first_use():
        # By its top name: an HTTP upstream may be importing it on a thread, and this then waits for that to end.
        importlib.import_module("mcp")


@contextlib.contextmanager
def _starting_up() -> Iterator[None]:
    """What imports make lives for good. Collecting would only slow them, and every later full collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


@contextlib.contextmanager
def _models_built_on_first_use() -> Iterator[None]:
    """The SDK defines some 500 models, of which a session uses a dozen. A model inherits its config when defined."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]


def _log_download(label: str, _done: int, _total: int | None) -> None:
    _log_once(f"Downloading {label}")


@functools.cache
def _log_once(message: str) -> None:
    logger.info(message)
