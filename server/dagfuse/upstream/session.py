"""MCP on top of a peer: both generations of the protocol behind one set of methods."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dagfuse.jsontext import Object, object_at
from dagfuse.upstream.catalogue.tools import Tool
from dagfuse.upstream.failures import NoCommonProtocolError, RefusedError, UpstreamError
from dagfuse.upstream.transport.peer import OnProgress, Peer, Routing
from dagfuse.upstream.transport.protocol import (
    HANDSHAKE_VERSION,
    METHOD_NOT_FOUND,
    OLDER_VERSIONS,
    OWN_VERSION,
    STATELESS_VERSION,
)

logger = logging.getLogger(__name__)

_CLIENT = {"name": "dagfuse", "version": OWN_VERSION}
_RESUBSCRIBE_SECONDS = 2
_PING_SECONDS = 3
_MAX_PAGES = 1_000
_MAX_INPUT_ROUNDS = 10


class ClientFeatures:
    """What dagfuse gives a server that asks: its configured roots, and a refusal of everything else."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = [_as_root(root) for root in roots]
        # Declared only when there are some: the filesystem server swaps its own folders for a client's roots.
        self.capabilities: Object = {"roots": {}} if roots else {}

    def answer(self, method: str) -> Object | None:
        answers: dict[str, Object] = {
            "ping": {},
            "roots/list": {"roots": self._roots},
            "elicitation/create": {"action": "decline"},
        }
        return answers.get(method)


def _as_root(root: str) -> Object:
    return {"uri": root if "://" in root else Path(root).absolute().as_uri()}


class Session:
    def __init__(self, peer: Peer, features: ClientFeatures, version: str) -> None:
        self.peer = peer
        self.version = version
        self._features = features
        self._meta: Object = {}
        if version == STATELESS_VERSION:
            self._meta = {
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": _CLIENT,
                "io.modelcontextprotocol/clientCapabilities": features.capabilities,
            }

    @classmethod
    async def begin(cls, peer: Peer, features: ClientFeatures) -> "Session":
        """Tries the handshake first. A new server refuses it at once, while an old one may hang or exit on a probe."""
        try:
            return await cls._shake_hands(peer, features, HANDSHAKE_VERSION)
        except RefusedError as refusal:
            # An old server should answer with its own version, but a strict one refuses ours and names those it takes.
            if older := next((version for version in OLDER_VERSIONS if version in str(refusal)), None):
                with contextlib.suppress(RefusedError):
                    return await cls._shake_hands(peer, features, older)
            return await cls._begin_stateless(peer, features, refusal)

    @classmethod
    async def _shake_hands(cls, peer: Peer, features: ClientFeatures, proposed: str) -> "Session":
        hello = {"protocolVersion": proposed, "capabilities": features.capabilities, "clientInfo": _CLIENT}
        welcome = await peer.request("initialize", hello, Routing())
        version = str(welcome.get("protocolVersion") or proposed)
        peer.notify("notifications/initialized", {}, Routing(version))
        return cls(peer, features, version)

    @classmethod
    async def _begin_stateless(cls, peer: Peer, features: ClientFeatures, refusal: RefusedError) -> "Session":
        session = cls(peer, features, STATELESS_VERSION)
        try:
            versions = (await session._request("server/discover", {})).get("supportedVersions")
        except UpstreamError:
            versions = None
        if not isinstance(versions, list) or STATELESS_VERSION not in versions:
            raise NoCommonProtocolError(f"it refused protocol {STATELESS_VERSION}, and {HANDSHAKE_VERSION}: {refusal}")
        return session

    async def watch_tools(self, may_have_changed: Callable[[], None]) -> None:
        """Runs until cancelled. A stateless server announces changes only while a request for them is open."""
        while self.version == STATELESS_VERSION and self.peer.is_open:
            try:
                await self._request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
                return
            except RefusedError:
                return
            except UpstreamError as error:
                logger.debug("the subscription to tool changes was lost: %s", error)
                await asyncio.sleep(_RESUBSCRIBE_SECONDS)
                may_have_changed()

    async def ping(self) -> bool:
        try:
            async with asyncio.timeout(_PING_SECONDS):
                await self._request("ping", {})
        except (UpstreamError, TimeoutError):
            return False
        return True

    async def let_roots_apply(self) -> None:
        """A server fetches its roots on the side and never says when they apply, so a first call can overtake them."""
        if self._features.capabilities and self.version != STATELESS_VERSION:
            # Round trips as well as time, so that a busy machine gets longer.
            for _ in range(5):
                await asyncio.sleep(0.02)
                if not await self.ping():
                    return

    async def list_tools(self) -> list[Any]:
        entries: list[Any] = []
        cursors: list[Any] = []
        while len(cursors) < _MAX_PAGES:
            try:
                page = await self._request("tools/list", {"cursor": cursors[-1]} if cursors else {})
            except RefusedError as refusal:
                if refusal.code == METHOD_NOT_FOUND:  # It has only resources or prompts.
                    break
                if not entries:
                    raise
                logger.warning("A server refused the next page of its tools, so some may be missing: %s", refusal)
                break
            if isinstance(tools := page.get("tools"), list):
                entries += tools
            if (cursor := page.get("nextCursor")) in (None, "", *cursors):
                break
            cursors.append(cursor)
        return entries

    async def call(self, tool: Tool, args: Object, on_progress: OnProgress | None) -> Object:
        method = "resources/read" if tool.reads_resource else "tools/call"
        params = args if tool.reads_resource else {"name": tool.name, "arguments": args}
        supplied: Object = {}
        for _ in range(_MAX_INPUT_ROUNDS):
            result = await self._request(method, params | supplied, tool.input_schema, on_progress)
            if result.get("resultType") != "input_required":
                return result
            # The stateless protocol's way to ask: the server has stopped, and goes on when it is given the answers.
            supplied = self._supply(result)
        raise UpstreamError(f"it still asked for input after {_MAX_INPUT_ROUNDS} answers")

    def _supply(self, result: Object) -> Object:
        questions = object_at(result, "inputRequests")
        answers = {}
        for key in questions:
            method = str(object_at(questions, key).get("method"))
            answers[key] = self._features.answer(method)
            if answers[key] is None:
                raise UpstreamError(f"it asked for {method}, which dagfuse does not offer")
        state = result.get("requestState")
        return {"inputResponses": answers} | ({} if state is None else {"requestState": state})

    async def _request(
        self, method: str, params: Object, input_schema: Object | None = None, on_progress: OnProgress | None = None
    ) -> Object:
        if self._meta:
            params = params | {"_meta": self._meta}
        return await self.peer.request(method, params, Routing(self.version, input_schema), on_progress)
