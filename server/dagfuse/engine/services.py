"""What every run shares, and who is listening to one."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from dagfuse.config import Config
from dagfuse.deno import SandboxPool
from dagfuse.engine.planner import Planner
from dagfuse.engine.result_shapes import ResultShapes
from dagfuse.models.approval import Asker
from dagfuse.models.reply import Reply
from dagfuse.policy import Policy
from dagfuse.store import Store
from dagfuse.upstream import Upstreams


@dataclass(frozen=True, slots=True)
class Services:
    config: Config
    policy: Policy
    pool: SandboxPool
    planner: Planner
    upstreams: Upstreams
    store: Store
    shapes: ResultShapes
    config_file: str | None
    write_turns: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    """By server. Shared by all runs, since a server that loses parallel writes loses them from any two."""


@dataclass(frozen=True, slots=True, eq=False)
class Listener:
    """Whoever waits for a run's reply."""

    approve: Asker | None = None
    on_progress: Callable[[str], None] | None = None
    reply_within_ms: int | None = None
    on_cancelled: Callable[[Reply], None] | None = None
