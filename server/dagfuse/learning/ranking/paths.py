"""The paths that have worked, how well each fits an intent, and the path to suggest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dagfuse.learning.arrays import Floats, Groups, Indices, best_first, softmax
from dagfuse.learning.ranking.steps import Path, Steps
from dagfuse.learning.ranking.tool_index import ToolIndex

# A path's logit, against 0 for "none of these".
_EACH_TOOL = 2.0
_COVERAGE = 4.0
_LIKENESS = 5.0
_ORDINARY_LIKENESS = 0.4
_POPULARITY = 1.0

_TEMPERATURE = 1.5
_STORED_SHARE = 0.7
_WORTH_SUGGESTING = 0.4
_MAX_COMPOSED = 3
_SAME_TASK = 0.45
"""Operations are suggested only where the intents are at least this alike: the same tools serve many computations."""
_REWORDED = 0.6
_CLEAR_LEAD = 0.3
_LEAST_LEAD = 0.02


@dataclass(frozen=True)
class Paths:
    """The distinct paths of the traces."""

    paths: list[Path]
    counts: Floats
    vectors: Floats
    """The mean direction of each one's intents."""


@dataclass(frozen=True)
class PathChooser:
    index: ToolIndex
    paths: Sequence[Path] = ()
    tools: Groups = field(default_factory=lambda: Groups([]))
    """For each path, its tools' places in the index."""
    popularity: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    def extended(self, paths: Sequence[Path], counts: Floats, steps: Steps) -> "PathChooser":
        """Each path calls at least one tool, and only tools of the index."""
        tools = Groups([[self.index.places[tool] for tool in steps.tools_of(path)] for path in paths], self.tools)
        popularity = np.append(self.popularity, _POPULARITY * np.log(counts))
        return PathChooser(self.index, [*self.paths, *paths], tools, popularity)

    def fit(self, tool_scores: Floats) -> Floats:
        """High where a path has the likely tools, and no others. Along the last axis."""
        chances = softmax(tool_scores / _TEMPERATURE) + 1e-4
        each = self.tools.sums(np.log(chances)) / self.tools.sizes + np.log(self.tools.sizes)
        fit: Floats = _EACH_TOOL * each + _COVERAGE * np.log(self.tools.sums(chances)) + self.popularity
        return fit

    def scores(self, fit: Floats, likeness: Floats) -> Floats:
        return fit + _LIKENESS * (likeness - _ORDINARY_LIKENESS)

    def asked_again(self, likeness: Floats) -> list[str]:
        """The path whose intents this one rewords, if no other comes near. The closer it is, the less lead it needs."""
        second, first = np.sort(np.append(likeness, [0, 0]))[-2:]
        if first < _REWORDED or first - second < np.clip(2 * (1 - first), _LEAST_LEAD, _CLEAR_LEAD):
            return []
        return list(self.paths[int(likeness.argmax())])

    def suggest(self, tool_scores: Floats, path_scores: Floats, likeness: Floats) -> list[str]:
        """Stored paths vote as far as they are believed; the rest of the say goes to the tools' own scores."""
        belief = _STORED_SHARE * softmax(np.append(path_scores, 0))[:-1]
        own = np.exp((tool_scores - tool_scores.max()) / _TEMPERATURE)
        votes = self.tools.spread(belief, len(own))
        chances = (1 - belief.sum()) * own + votes
        ranked = best_first(chances)
        likely = ranked[: max(1, int((chances >= _WORTH_SUGGESTING).sum()))]
        if same_tools := self.tools.equal_to(likely).tolist():
            best = max(reversed(same_tools), key=lambda number: path_scores[number])  # of equals, the newest
            return list(self.paths[best]) if likeness[best] >= _SAME_TASK else self._ids(self.tools[best])
        composed = likely[:_MAX_COMPOSED]
        return self._ids(composed[np.argsort(self._standing[composed], kind="stable")])

    @cached_property
    def _standing(self) -> Floats:
        """Where in a path each tool tends to stand, from 0 to 1, drawn towards the middle."""
        owners, size = self.tools.owners, len(self.index.tools)
        standing = (np.arange(len(owners)) - self.tools.starts[owners] + 0.5) / self.tools.sizes[owners]
        uses = np.bincount(self.tools.members, minlength=size)
        return (np.bincount(self.tools.members, standing, size) + 0.5) / (uses + 1)

    def _ids(self, places: Indices) -> list[str]:
        return [self.index.tools[place].id for place in places]
