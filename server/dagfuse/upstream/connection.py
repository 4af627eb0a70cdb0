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
from dagfuse.models.discovery import ServerState, ServerStatus
from dagfuse.redaction import Redactor
from dagfuse.upstream.calls.results import error_text
from dagfuse.upstream.catalogue.saved import SavedListing
from dagfuse.upstream.catalogue.tools import Listing
from dagfuse.upstream.failures import (
    LoginNeededError,
    NotSentError,
    UpstreamError,
)
from dagfuse.upstream.session.client_features import ClientFeatures
from dagfuse.upstream.session.session import Session
from dagfuse.upstream.transport.peer import Handlers, Peer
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
    late_write: float = 30
    """For a write that has timed out, before it is cancelled and the next one goes."""
    shortest_ttl: float = 0.25
    """A listing is good for this long, whatever its server says, so that calls made together share one."""
    first_back_off: float = 0.5
    longest_back_off: float = 30

    def back_off(self, failures: int) -> float:
        return min(self.first_back_off * (1 << min(failures - 1, 16)), self.longest_back_off) if failures > 0 else 0


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What all connections share."""

    limit_mb: int
    home: Path
    waits: Waits
    redactor: Redactor
    offers_forms: bool
    tasks: TaskGroup
    changed: Callable[[], None]


class Connection:
    def __init__(self, name: str, config: ServerConfig, around: Surroundings) -> None:
        self.name = name
        self.config = config
        self.sessions_begun = 0
        self.is_closed = False
        self._around = around
        self._waits = around.waits
        is_usable = not (config.disabled or config.problem)
        self._saved = SavedListing(around.home, config) if config.lazy and is_usable else None
        entries = self._saved.load() if self._saved else None
        self.listing = Listing(name, config, entries or ())
        """The last one seen. It outlives a crash, so that short names keep their meaning."""
        self.is_first_attempt = is_usable and entries is None
        """Nothing is known of its tools yet."""
        self._is_listed = entries is not None
        self._state: ServerState = "connecting" if entries is None else "idle"
        if not is_usable:
            self._state = "disabled" if config.disabled else "failed"
        self._error = None if config.disabled else config.problem
        self._session: Session | None = None
        self._attempt: anyio.TaskHandle[None] | None = None
        self._attempt_began = 0.0
        self._failed_attempts = 0
        self._crashes_since_an_answer = 0
        self._retry_at = 0.0 if is_usable else math.inf
        self._relisting: anyio.TaskHandle[None] | None = None
        self._listing_is_stale = False
        self._is_deaf = False
        self._listing_expires_at = math.inf
        self._doubted_at = -math.inf
        self._futile_listings: deque[float] = deque([-math.inf] * 3, maxlen=3)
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
        return self.is_up and self._relisting is None and time.monotonic() < self._listing_expires_at

    @property
    def is_resting(self) -> bool:
        """Lazy, not running, and with tools that are known: only a program that needs it starts it."""
        return self.config.lazy and self._is_listed and not self.is_up and self._attempt is None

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
            self._attempt = self._around.tasks.create_task(self._connect())
            self._enter("connecting", self._error)

    async def settle(self, seconds: float) -> None:
        """Connects if need be, and waits for the catalogue until `seconds` after the attempt began."""
        self.start()
        if self._attempt:
            with anyio.move_on_after(self._attempt_began + seconds - time.monotonic()):
                await self._attempt.wait()
        if self._relisting is None and time.monotonic() >= self._listing_expires_at:
            self._relist()
        if self._relisting:
            with anyio.move_on_after(min(seconds, self._waits.recheck)):
                await self._relisting.wait()

    async def doubt_listing(self) -> None:
        """Lists again, now and then: not every server announces a new tool."""
        if time.monotonic() > max(self._doubted_at + self._waits.recheck, self._retry_at):
            self._doubted_at = time.monotonic()
            self._relist()
            await self.settle(self._waits.recheck)

    async def live_session(self) -> Session:
        """Raises NotSentError."""
        if self._session and self._session.peer.is_doubtful:
            # If the server has forgotten us, a ping is lost in place of the call, and the peer closes.
            await self._session.ping()
        if not self.is_up:
            await self.settle(self._waits.needed)
        if self._session is None or not self.is_up:
            raise NotSentError(self.why_down())
        return self._session

    def note_answer(self) -> None:
        self._crashes_since_an_answer = 0

    def close(self) -> None:
        self.is_closed = True
        self._retry_at = math.inf
        self._session = None
        self._close_peer()
        if self._state in ("connecting", "connected"):
            self._enter("failed", "dagfuse is shutting down")

    async def _connect(self) -> None:
        self._session = None
        self._close_peer()
        # A caller waits this out rather than being refused, so the call after a crash works.
        await asyncio.sleep(min(self._waits.back_off(self._crashes_since_an_answer - 2), self._waits.recheck))
        try:
            with anyio.fail_after(self._waits.connect):
                session = await self._begin_session()
                self._listing_is_stale = False
                self._adopt(*await session.list_tools())
                await session.let_roots_apply()
            if session.peer.lost_because:
                raise UpstreamError(session.peer.lost_because)
        except Exception as error:
            self._give_up(error)
        else:
            self._session, self._failed_attempts = session, 0
            self.sessions_begun += 1
            self._enter("connected", None)
            self._around.tasks.create_task(self._keep_listening(session))
            if self._listing_is_stale:
                self._relist()
        finally:
            self._attempt = None
            self.is_first_attempt = False

    async def _begin_session(self) -> Session:
        around = self._around
        features = ClientFeatures(self.name, self.config.roots, around.tasks, offers_forms=around.offers_forms)
        handlers = Handlers(features.handle_request, self._change_announced, self._peer_closed)

        async def begin(peer: Peer) -> Session:
            self._close_peer()
            self._peer = peer
            await self._around.tasks.start(peer.run)
            return await Session.begin(peer, features)

        if self.config.command and self.config.type in (None, "stdio"):
            return await begin(StdioPeer(self.config, around.limit_mb, handlers, around.redactor))
        # The SDK takes long enough to import that other servers' calls would notice.
        await asyncio.to_thread(importlib.import_module, "mcp")
        from dagfuse.upstream.transport.http import begin_over_http
        from dagfuse.upstream.transport.http_client import Endpoint

        endpoint = Endpoint(self.name, self.config, around.limit_mb, around.home, around.redactor)
        return await begin_over_http(endpoint, handlers, begin)

    def _give_up(self, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            reason = f"it did not answer within {self._waits.connect:g} s{self._last_words()}"
        else:
            reason = str(error) if isinstance(error, UpstreamError) else f"{type(error).__name__}: {error}"
        reason = self._around.redactor.without_known(reason)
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

    async def _keep_listening(self, session: Session) -> None:
        short_lived = 0
        while True:
            began = time.monotonic()
            if not await session.listen_for_changes():
                return
            short_lived = short_lived + 1 if time.monotonic() < began + self._waits.longest_back_off else 0
            # Until it listens again, nobody would hear of a change.
            self._is_deaf = True
            self._listing_expires_at = 0
            await asyncio.sleep(self._waits.back_off(short_lived - 1))
            self._is_deaf = False

    def _change_announced(self) -> None:
        # A server that announces a change whenever it is listed would keep both of us busy for ever.
        believed_from = self._futile_listings[0] + self._waits.recheck
        if time.monotonic() > believed_from:
            self._relist()
        else:
            self._listing_expires_at = min(self._listing_expires_at, believed_from)

    def _relist(self) -> None:
        self._listing_is_stale = True
        if self._relisting is None and self._session:
            self._relisting = self._around.tasks.create_task(self._list_until_fresh(self._session))

    async def _list_until_fresh(self, session: Session) -> None:
        try:
            while self._listing_is_stale:
                self._listing_is_stale = False
                with anyio.fail_after(self._waits.needed):
                    self._adopt(*await session.list_tools())
        except (UpstreamError, TimeoutError) as error:
            logger.info("%s keeps its old tools, since it gave no new list: %r", self.name, error)
            self._listing_expires_at = time.monotonic() + self._waits.recheck
        finally:
            self._relisting = None

    def _adopt(self, entries: list[Any], ttl_seconds: float) -> None:
        listing = Listing(self.name, self.config, entries)
        differs = listing.tools != self.listing.tools
        if self._saved and (differs or not self._is_listed):
            self._saved.save(entries)
        self.listing, self._is_listed = listing, True
        seconds = max(0 if self._is_deaf else ttl_seconds, self._waits.shortest_ttl)
        self._listing_expires_at = time.monotonic() + seconds
        if differs:
            self._around.changed()
        elif seconds > self._waits.recheck:  # Listings that merely expire say nothing about announcements.
            self._futile_listings.append(time.monotonic())

    def _enter(self, state: ServerState, error: str | None) -> None:
        if (state, error) != (self._state, self._error):
            self._state, self._error = state, error
            self._around.changed()
