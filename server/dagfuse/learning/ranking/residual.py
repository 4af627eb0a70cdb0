"""A trained SHGAT as it is served: each node's state after message passing, and the heads that score against it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dagfuse.learning.arrays import Floats

HEADS = 4


def head_mix(intents: Any, gates: Any, numerics: Any = np) -> Any:
    """Scales each head's part of the projected intents by how far the intent trusts that head.

    Training passes autograd's numpy as `numerics`, so that it and serving share this one formula.
    """
    trust = numerics.exp(numerics.tanh(numerics.dot(intents, gates)))
    trust = HEADS * trust / numerics.sum(trust, axis=1, keepdims=True)
    heads = numerics.reshape(intents, (len(intents), HEADS, -1)) * trust[:, :, None]
    return numerics.reshape(heads, (len(intents), -1))


@dataclass(frozen=True)
class Residual:
    centre: Floats
    projection: Floats
    head_gates: Floats
    tool_states: Floats
    path_states: Floats

    def scores(self, vector: Floats) -> tuple[Floats, Floats]:
        """What to add to each tool's score, and to each path's."""
        heads = head_mix((vector - self.centre)[None] @ self.projection, self.head_gates)[0]
        return self.tool_states @ heads, self.path_states @ heads
