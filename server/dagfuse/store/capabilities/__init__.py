"""Saved programs."""

from dagfuse.store.capabilities.sink import CapabilityUse
from dagfuse.store.capabilities.store import CapabilityStore

__all__ = ["CapabilityStore", "CapabilityUse"]
