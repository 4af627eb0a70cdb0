"""The parts of one attempt at a run, shared by its root program and the capabilities that it calls."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from dagfuse.engine.approval import Approver
from dagfuse.engine.clock import RunClock
from dagfuse.engine.dispatcher import Dispatcher
from dagfuse.engine.history import History
from dagfuse.engine.journal import Journal
from dagfuse.engine.ledger import Ledger
from dagfuse.engine.prefetcher import Prefetcher
from dagfuse.engine.resolver import Resolver
from dagfuse.engine.services import Listener, Services
from dagfuse.store import CapabilityUse

_CAPABILITIES_AT_ONCE = 4


class RunContext:
    def __init__(
        self, services: Services, trace_id: str, history: History, journal: Journal, listener: Callable[[], Listener]
    ) -> None:
        limits = services.config.limits
        self.services = services
        self.trace_id = trace_id
        self.history = history
        self.journal = journal
        # A program may ask for less time than the user allows, never for more.
        self.clock = RunClock(min(history.begun.timeout_ms or limits.timeout_ms, limits.timeout_ms))
        self.ledger = Ledger(history, self.clock, limits.tool_calls)
        self.resolver = Resolver(services.upstreams, services.store)
        self.approver = Approver(trace_id, history, journal, self.clock, lambda: listener().approve)
        self.dispatcher = Dispatcher(services, journal, self.ledger, self.clock, lambda: listener().on_progress)
        self.prefetcher = Prefetcher(self.dispatcher, self.ledger, history)
        # One for each depth, so that a capability never waits for a turn that its caller holds.
        self.nesting_turns: defaultdict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CAPABILITIES_AT_ONCE)
        )
        self.capability_uses: list[CapabilityUse] = []
        self.capability_logs: list[str] = []

    @property
    def is_at_rest(self) -> bool:
        """No call is under way, no early answer is held, and no refusal waits to take effect."""
        return self.dispatcher.is_idle and self.prefetcher.is_empty and not self.approver.has_stopped
