"""Runs programs: plans them, opens their layers, and decides, journals and traces every call."""

from dagfuse.engine.engine import Engine
from dagfuse.engine.services import Listener, Services

__all__ = ["Engine", "Listener", "Services"]
