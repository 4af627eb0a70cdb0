"""What a training says of itself."""

from collections.abc import Callable
from typing import Literal

from dagfuse.models.base import Model, optional

OnProgress = Callable[[str, int, int | None], None]
"""A stage's label, how much of it is done, and its size if that is known."""


class Verdict(Model):
    """Marks on held-out traces, from 0 to 1: the mean of the tools' average precision and the path's F1."""

    held_out: int
    probe: float
    shgat: float
    uses_shgat: bool
    rival: Literal["model", "text"] = "text"
    """What the new model had to beat: the one in service, or the tools' text alone."""
    before: float = 0
    """With `after`: the rival's mark and the new model's, on those of the traces that are new to both."""
    after: float = 0
    accepted: bool = True


class LearnReport(Model):
    outcome: Literal["trained", "rejected", "up_to_date", "no_traces"]
    traces: int = 0
    paths: int = 0
    tools: int = 0
    version: int | None = optional()
    """Of the model that is now in service."""
    verdict: Verdict | None = optional()
    """None if there were too few traces to hold any out."""
    seconds: float = 0
