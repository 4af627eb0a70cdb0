"""Rows on their way to PostgreSQL, kept on the local disk."""

from dagfuse.store.outbox.outbox import Outbox, Sink
from dagfuse.store.outbox.segments import Entry

__all__ = ["Entry", "Outbox", "Sink"]
