"""Everything that dagfuse keeps, in PostgreSQL and on the way there."""

from dagfuse.store.capability_sink import CapabilityUse
from dagfuse.store.cluster import OnDownload, PrivateCluster
from dagfuse.store.database import Database
from dagfuse.store.outbox import Outbox
from dagfuse.store.store import Store
from dagfuse.store.trace_rows import run_lock_key
from dagfuse.store.trace_search import TraceFilter
from dagfuse.store.traces import ToolStats, TraceStore

__all__ = [
    "CapabilityUse",
    "Database",
    "OnDownload",
    "Outbox",
    "PrivateCluster",
    "Store",
    "ToolStats",
    "TraceFilter",
    "TraceStore",
    "run_lock_key",
]
