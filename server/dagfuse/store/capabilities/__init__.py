"""Saved programs."""

from dagfuse.store.capabilities.names import split_name
from dagfuse.store.capabilities.sink import CapabilityUse
from dagfuse.store.capabilities.store import CapabilityStore

__all__ = ["CapabilityStore", "CapabilityUse", "split_name"]
