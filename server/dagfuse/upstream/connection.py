"""One server's life: connected when needed, connected again after it dies, and not hammered while it keeps failing."""

import asyncio
import importlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dagfuse.config.sections import ServerConfig
from dagfuse.jsontext import Object
from dagfuse.models.discovery import ServerState, ServerStatus
from dagfuse.upstream.arguments import blames_arguments, with_signature
from dagfuse.upstream.catalogue.tools import Listing, Target, Tool
from dagfuse.upstream.failures import (
    LoginNeededError,
    NeverLeftError,
    NotSentError,
    RefusedError,
    UnansweredError,
    UpstreamError,
)
from dagfuse.upstream.results import ToolAnswer, error_text, read_answer
from dagfuse.upstream.session import ClientFeatures, Session
from dagfuse.upstream.transport.peer import Handlers, OnProgress, Peer
from dagfuse.upstream.transport.protocol import INVALID_PARAMS
from dagfuse.upstream.transport.stdio import StdioPeer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Waits:
    """In seconds. Waits count from the start of an attempt, so a silent server does not delay each caller anew."""

    connect: float = 90
    """Until an attempt is given up. A first `npx` or `uvx` has to download its server."""
    needed: float = 30
    """For a server that a program needs."""
    survey: float = 10
    """For every server's catalogue."""
    recheck: float = 3
    """For a fresh listing, before a restart at most, and in a survey for a server that has failed before."""
    first_back_off: float = 0.5
    longest_back_off: float = 30

    def back_off(self, failures: int) -> float:
        return min(self.first_back_off * (1 << min(failures - 1, 16)), self.longest_back_off) if failures > 0 else 0


class Connection:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        limit_mb: int,
        home: Path,
        waits: Waits,
        tasks: TaskGroup,
        changed: Callable[[], None],
    ) -> None:
        self.name = name
        self.listing = Listing(name)
        """The last one seen. It outlives a crash, so that short names keep their meaning."""
        self.is_first_attempt = not (config.disabled or config.problem)
        self._config = config
        self._limit_mb = limit_mb
        self._home = home
        self._waits = waits
        self._changed = changed
        self._state: ServerState = "disabled" if config.disabled else "failed" if config.problem else "connecting"
        self._error = None if config.disabled else config.problem
        self._session: Session | None = None
        self._attempt: anyio.TaskHandle[None] | None = None
        self._attempt_began = 0.0
        self._failed_attempts = 0
        self._crashes_since_an_answer = 0
        self._retry_at = 0.0 if self.is_first_attempt else math.inf
        self._relisting: anyio.TaskHandle[None] | None = None
        self._listing_is_stale = False
        self._doubted_at = -math.inf
        self._futile_listings: deque[float] = deque([-math.inf] * 3, maxlen=3)
        self._tasks = tasks
        self._peer: Peer | None = None

    @property
    def status(self) -> ServerStatus:
        return ServerStatus(name=self.name, status=self._state, tool_count=len(self.listing.tools), error=self._error)

    @property
    def is_up(self) -> bool:
        return self._session is not None and self._session.peer.is_open

    @property
    def is_settled(self) -> bool:
        """Whether `listing` is current."""
        return self.is_up and self._relisting is None

    def why_down(self) -> str:
        if self._state == "disabled":
            return f"The server {self.name} is disabled in the config."
        if self._state == "connecting":
            return f"The server {self.name} is still starting, and has not answered yet{self._last_words() or '.'}"
        wait = self._retry_at - time.monotonic()
        retry = f", and is not tried again for {wait:.0f} s" if 1 < wait < math.inf else ""
        return f"The server {self.name} is not available{retry}: {self._error or 'it closed the connection'}"

    def start(self) -> None:
        if self._attempt is None and not self.is_up and time.monotonic() >= self._retry_at:
            self._attempt_began = time.monotonic()
            self._attempt = self._tasks.create_task(self._connect())
            self._enter("connecting", self._error)

    async def settle(self, seconds: float) -> None:
        """Connects if need be, and waits for the catalogue until `seconds` after the attempt began."""
        self.start()
        if self._attempt:
            with anyio.move_on_after(self._attempt_began + seconds - time.monotonic()):
                await self._attempt.wait()
        if self._relisting:
            with anyio.move_on_after(min(seconds, self._waits.recheck)):
                await self._relisting.wait()

    async def doubt_listing(self) -> None:
        """Lists again, now and then: not every server announces a new tool."""
        if time.monotonic() > max(self._doubted_at + self._waits.recheck, self._retry_at):
            self._doubted_at = time.monotonic()
            self._relist()
            await self.settle(self._waits.recheck)

    async def call(self, target: Target, args: Object, on_progress: OnProgress | None) -> ToolAnswer:
        tool = target.tool
        try:
            answer = read_answer(target, await self._deliver(target, args, on_progress))
        except NotSentError as error:
            return ToolAnswer("failed", error=error_text(f"{tool.id} was not called. {error}"), sent=False)
        except UnansweredError as error:
            return ToolAnswer("unknown", error=error_text(f"{tool.id} was sent, but {error}"))
        except RefusedError as error:
            return _refusal(tool, args, error_text(str(error)), error.code)
        except UpstreamError as error:
            return ToolAnswer("failed", error=error_text(f"{tool.id} failed: {error}"))
        self._crashes_since_an_answer = 0
        return _refusal(tool, args, answer.error) if answer.error else answer

    def close(self) -> None:
        self._retry_at = math.inf
        self._session = None
        self._close_peer()
        if self._state in ("connecting", "connected"):
            self._enter("failed", "dagfuse is shutting down")

    async def _deliver(self, target: Target, args: Object, on_progress: OnProgress | None) -> Object:
        if self._session and self._session.peer.is_doubtful:
            # If the server has forgotten us, a ping is lost in place of the call, and the peer closes.
            await self._session.ping()
        session = await self._live_session()
        try:
            return await session.call(target.tool, args, on_progress)
        except NeverLeftError:
            return await (await self._live_session()).call(target.tool, args, on_progress)

    async def _live_session(self) -> Session:
        if not self.is_up:
            await self.settle(self._waits.needed)
        if self._session is None or not self.is_up:
            raise NotSentError(self.why_down())
        return self._session

    async def _connect(self) -> None:
        self._session = None
        self._close_peer()
        # A caller waits this out rather than being refused, so the call after a crash works.
        await asyncio.sleep(min(self._waits.back_off(self._crashes_since_an_answer - 2), self._waits.recheck))
        try:
            with anyio.fail_after(self._waits.connect):
                session = await self._begin_session()
                self._listing_is_stale = False
                self._adopt(await session.list_tools())
                await session.let_roots_apply()
            if session.peer.lost_because:
                raise UpstreamError(session.peer.lost_because)
        except Exception as error:
            self._give_up(error)
        else:
            self._session, self._failed_attempts = session, 0
            self._enter("connected", None)
            self._tasks.create_task(session.watch_tools(self._relist))
            if self._listing_is_stale:
                self._relist()
        finally:
            self._attempt = None
            self.is_first_attempt = False

    async def _begin_session(self) -> Session:
        features = ClientFeatures(self._config.roots)
        handlers = Handlers(features.answer, self._change_announced, self._peer_closed)

        async def begin(peer: Peer) -> Session:
            self._close_peer()
            self._peer = peer
            await self._tasks.start(peer.run)
            return await Session.begin(peer, features)

        if self._config.command and self._config.type in (None, "stdio"):
            return await begin(StdioPeer(self._config, self._limit_mb, handlers))
        # The SDK takes long enough to import that other servers' calls would notice.
        await asyncio.to_thread(importlib.import_module, "mcp")
        from dagfuse.upstream.transport.http import begin_over_http

        return await begin_over_http(self.name, self._config, self._limit_mb, self._home, handlers, begin)

    def _give_up(self, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            reason = f"it did not answer within {self._waits.connect:g} s{self._last_words()}"
        else:
            reason = str(error) if isinstance(error, UpstreamError) else f"{type(error).__name__}: {error}"
        logger.info("%s is not available: %s", self.name, reason, exc_info=not isinstance(error, UpstreamError))
        self._close_peer()
        needs_login = isinstance(error, LoginNeededError)
        # A login takes effect at once, and asking costs the server next to nothing.
        self._failed_attempts = 0 if needs_login else self._failed_attempts + 1
        self._retry_at = max(self._retry_at, time.monotonic() + self._waits.back_off(self._failed_attempts))
        self._enter("needs_login" if needs_login else "failed", error_text(reason))

    def _last_words(self) -> str:
        return self._peer.last_words() if self._peer else ""

    def _peer_closed(self, peer: Peer, reason: str) -> None:
        if self._session and self._session.peer is peer:
            logger.info("%s was lost: %s", self.name, reason)
            self._session = None
            self._crashes_since_an_answer += 1
            self._enter("failed", error_text(reason))

    def _close_peer(self) -> None:
        if self._peer:
            self._peer.close()
            self._peer = None

    def _change_announced(self) -> None:
        # A server that announces a change whenever it is listed would keep both of us busy for ever.
        if time.monotonic() > self._futile_listings[0] + self._waits.recheck:
            self._relist()

    def _relist(self) -> None:
        self._listing_is_stale = True
        if self._relisting is None and self._session:
            self._relisting = self._tasks.create_task(self._list_until_fresh(self._session))

    async def _list_until_fresh(self, session: Session) -> None:
        try:
            while self._listing_is_stale:
                self._listing_is_stale = False
                with anyio.fail_after(self._waits.needed):
                    self._adopt(await session.list_tools())
        except (UpstreamError, TimeoutError) as error:
            logger.info("%s keeps its old tools, since it gave no new list: %r", self.name, error)
        finally:
            self._relisting = None

    def _adopt(self, entries: list[Any]) -> None:
        listing = Listing(self.name, entries, trust_hints=self._config.trust_hints)
        differs = listing.tools != self.listing.tools
        self.listing = listing
        if differs:
            self._changed()
        else:
            self._futile_listings.append(time.monotonic())

    def _enter(self, state: ServerState, error: str | None) -> None:
        if (state, error) != (self._state, self._error):
            self._state, self._error = state, error
            self._changed()


def _refusal(tool: Tool, args: Object, message: str, code: object = None) -> ToolAnswer:
    blamed = not tool.reads_resource and (code == INVALID_PARAMS or blames_arguments(message, tool, args))
    return ToolAnswer("failed", error=with_signature(message, tool) if blamed else message)
