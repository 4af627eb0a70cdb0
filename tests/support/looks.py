"""Takes the machine's speed out of whether a run looks ahead."""

from dagfuse.engine.program import look_ahead


def look_at_once(monkeypatch):
    """A look begins as soon as a read is waited for, costs nothing, and has all the time that it needs."""
    monkeypatch.setattr(look_ahead, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(look_ahead, "_BUDGET_MS", 60_000)
    monkeypatch.setattr(look_ahead, "perf_counter", lambda: 0)
