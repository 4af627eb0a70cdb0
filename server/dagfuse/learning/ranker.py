"""Ranks tools and capabilities for an intent, and suggests a path. Serving and the gate both use it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagfuse.learning.arrays import Floats, Indices, best_first, log_softmax
from dagfuse.learning.bm25 import Bm25
from dagfuse.learning.examples import Reading
from dagfuse.learning.model import Model
from dagfuse.learning.paths import PathChooser
from dagfuse.learning.steps import Path, Steps
from dagfuse.learning.tool_index import ToolIndex

# Nothing fits an intent that is this far from every tool and from every earlier intent.
_NEAR_A_TOOL = 0.2
_NEAR_AN_INTENT = 0.35

# Until a model has learned a new capability, its tools are lifted for intents that are much like its own.
_SIMILAR = 0.45
_UNLEARNED_LIFT = 30.0

_UNTRIED_SHARE = 0.25

_CAPABILITY_LIKENESS = 20.0
_CAPABILITY_WORDS = 10.0
_ENOUGH_WORDS = 0.5


@dataclass(frozen=True)
class Saved:
    """A capability, as ranking sees it."""

    path: Path
    keywords: list[str]
    vector: Floats


@dataclass(frozen=True)
class Ranking:
    tools: Indices
    """Places in the index, best first. BM25 alone leaves out the tools that share no word with the intent."""
    capabilities: Indices
    """Those that fit, best first."""
    path: list[str]


class Ranker:
    def __init__(
        self,
        index: ToolIndex,
        model: Model | None = None,
        capabilities: Sequence[Saved] = (),
        nested: Mapping[str, Path] | None = None,
        withdrawn: Collection[Path] = (),
    ) -> None:
        """`nested` has the path of each capability that may be called. Paths in `withdrawn` are never suggested."""
        steps = Steps(index.places, nested or {})
        self._model = model and model.over(list(index.places))
        self._no_vectors = np.zeros((0, index.vectors.shape[1]), np.float32)

        def is_open(path: Path) -> bool:
            tools = steps.tools_of(path)
            return bool(tools) and path not in withdrawn and all(tool in index.places for tool in tools)

        learned = {path: row for row, path in enumerate(model.paths.paths if model else ()) if is_open(path)}
        unlearned = [path for path in dict.fromkeys(saved.path for saved in capabilities) if path not in learned]
        paths = [*learned, *filter(is_open, unlearned)]
        self._learned_rows = np.array(list(learned.values()), np.intp)
        counts = np.ones(len(paths), np.float32)
        if model:
            counts[: len(learned)] = model.paths.counts[self._learned_rows]
        self._learned_vectors = model.paths.vectors[self._learned_rows] if model else self._no_vectors
        self._chooser = PathChooser(paths, counts, index, steps)
        self._is_untried = ~np.isin(np.arange(len(index.tools)), self._chooser.tools.members)

        # A capability whose path is not on offer has the place past the last.
        places = {path: place for place, path in enumerate(paths)}
        self._path_of = np.array([places.get(saved.path, len(paths)) for saved in capabilities], np.intp)
        self._saved_vectors = np.vstack([self._no_vectors, *(saved.vector for saved in capabilities)])
        self._saved_words = Bm25([saved.keywords for saved in capabilities])

    def rank(self, reading: Reading) -> Ranking:
        has_meaning = len(reading.vector) > 0
        shared_words = self._saved_words.overlap(reading.keywords)
        saved_likeness = self._saved_vectors @ reading.vector if has_meaning else shared_words
        likeness = self._path_likeness(reading, saved_likeness)

        tool_scores, path_residual = self._learned_scores(reading)
        tool_scores = tool_scores + self._lift(likeness, len(tool_scores))
        fit = self._chooser.fit(tool_scores) + path_residual
        tools = best_first(self._with_untried(tool_scores, reading))

        fits = reading.closeness >= _NEAR_A_TOOL or likeness.max(initial=0) >= _NEAR_AN_INTENT
        path = self._chooser.suggest(tool_scores, self._chooser.scores(fit, likeness), likeness) if fits else []

        worth = _CAPABILITY_LIKENESS * saved_likeness + _CAPABILITY_WORDS * shared_words
        worth += np.append(fit, fit.min(initial=0))[self._path_of] / 4
        fitting = np.flatnonzero((saved_likeness >= _NEAR_AN_INTENT) | (shared_words >= _ENOUGH_WORDS))
        return Ranking(
            tools if has_meaning else tools[tool_scores[tools] > 0], fitting[best_first(worth[fitting])], path
        )

    def _path_likeness(self, reading: Reading, saved_likeness: Floats) -> Floats:
        """For each path, how like this intent are those that it served."""
        likeness = np.zeros(len(self._chooser.tools) + 1, np.float32)
        likeness[: len(self._learned_rows)] = self._learned_vectors @ reading.vector
        np.maximum.at(likeness, self._path_of, saved_likeness)
        return likeness[:-1]

    def _learned_scores(self, reading: Reading) -> tuple[Floats, Floats]:
        path_residual = np.zeros(len(self._chooser.tools), np.float32)
        if self._model is None:
            return reading.text_scores, path_residual
        tool_scores = self._model.probe.scores(reading)
        if self._model.residual:
            to_tools, to_paths = self._model.residual.scores(reading.vector)
            tool_scores = tool_scores + to_tools
            path_residual[: len(self._learned_rows)] = to_paths[self._learned_rows]
        return tool_scores, path_residual

    def _with_untried(self, tool_scores: Floats, reading: Reading) -> Floats:
        """Traces say nothing against a tool that nobody has tried, so it keeps part of the chance its text gave it."""
        if self._model is None:
            return tool_scores
        own = np.where(self._is_untried, log_softmax(reading.text_scores) + np.log(_UNTRIED_SHARE), -np.inf)
        return np.logaddexp(log_softmax(tool_scores), own)

    def _lift(self, likeness: Floats, size: int) -> Floats:
        excess = np.maximum(likeness - _SIMILAR, 0)
        excess[: len(self._learned_rows)] = 0
        lift = np.zeros(size, np.float32)
        np.maximum.at(lift, self._chooser.tools.members, excess[self._chooser.tools.owners])
        return _UNLEARNED_LIFT * lift
