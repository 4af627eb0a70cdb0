"""Serves the dashboard on loopback, inside a loop that has other work."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Generator
from typing import TYPE_CHECKING, Self

import uvicorn
from starlette.types import ASGIApp

from dagfuse.errors import DagfuseError
from dagfuse.web.application import create_app
from dagfuse.web.credentials import sign_in_link

if TYPE_CHECKING:
    from dagfuse.app import Dagfuse

_ADDRESS = "127.0.0.1"


class EmbeddedServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, *, grace_seconds: int) -> None:
        settings = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # a sign-in link's ticket is in its query string
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=grace_seconds,
        )
        super().__init__(settings)

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        """Signals belong to whoever owns the loop."""
        yield


class DashboardServer:
    """An async context manager. Port 0 takes any free port."""

    def __init__(self, fuse: "Dagfuse", port: int = 0) -> None:
        self._port = port
        self._server = EmbeddedServer(create_app(fuse), grace_seconds=2)

    @property
    def url(self) -> str:
        return f"http://{_ADDRESS}:{self._port}"

    @property
    def sign_in_link(self) -> str:
        """A secret: show it to a person, never to a model."""
        return sign_in_link(self.url)

    async def __aenter__(self) -> Self:
        try:
            # It listens from here on, so a visitor who comes before the server has started only waits.
            listener = socket.create_server((_ADDRESS, self._port))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise DagfuseError(f"Cannot serve the dashboard on port {self._port}: {reason}.") from error
        # Connections inherit it. Without it a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._server.should_exit = True
        await self._serving
