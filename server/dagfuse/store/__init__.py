"""Everything that dagfuse keeps, in PostgreSQL and on the way there."""

from dagfuse.store.capabilities import CapabilityUse
from dagfuse.store.cluster import OnDownload, PrivateCluster
from dagfuse.store.database import Database
from dagfuse.store.health import probe_database, probe_disk
from dagfuse.store.outbox import Outbox
from dagfuse.store.store import Store
from dagfuse.store.traces import ToolStats, TraceFilter, TraceStore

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
    "probe_database",
    "probe_disk",
]
