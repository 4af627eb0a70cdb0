"""Ranks tools and capabilities for an intent, and suggests a path. Serving and the gate both use it."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagfuse.learning.arrays import Floats, Indices, best_first, log_softmax
from dagfuse.learning.ranking.capability_index import CapabilityIndex, IndexedCapability
from dagfuse.learning.ranking.model import Model
from dagfuse.learning.ranking.paths import PathChooser, Paths
from dagfuse.learning.ranking.steps import Path, Steps
from dagfuse.learning.ranking.tool_index import Query, ToolIndex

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

_NOT_ON_OFFER = -1
"""In place of a path's number. Arrays that it indexes have a spare last entry."""


@dataclass(frozen=True)
class Ranking:
    tools: Indices
    """Places in the index, best first. BM25 alone leaves out the tools that share no word with the intent."""
    capabilities: Indices
    """Those that fit, best first."""
    capability_scores: Floats
    """Of every one, by place."""
    path: list[str]


class Ranker:
    def __init__(
        self,
        index: ToolIndex,
        model: Model | None = None,
        capabilities: Sequence[IndexedCapability] = (),
        nested: Mapping[str, Path] | None = None,
        withdrawn: Collection[Path] = (),
    ) -> None:
        """`nested` has the path of each capability that may be called. Paths in `withdrawn` are never suggested."""
        steps = Steps(index.places, nested or {})
        self._index = index
        self._model = model and model.over(list(index.places))
        self._withdrawn = frozenset(withdrawn)
        no_vectors = np.zeros((0, index.vectors.shape[1]), np.float32)
        known = model.paths if model else Paths([], np.zeros(0, np.float32), no_vectors)
        learned = {path: row for row, path in enumerate(known.paths) if self._is_open(path, steps)}
        self._learned_rows = np.array(list(learned.values()), np.intp)
        self._learned_vectors = known.vectors[self._learned_rows]
        self._chooser = PathChooser(index).extended(list(learned), known.counts[self._learned_rows], steps)
        self._places = {path: place for place, path in enumerate(learned)}
        self._saved = CapabilityIndex(no_vectors)
        self._path_of = np.zeros(0, np.intp)
        self._add(capabilities, steps)

    def extended(self, capabilities: Sequence[IndexedCapability], nested: Mapping[str, Path]) -> "Ranker":
        """A copy with these after its own, for little more than the cost of these."""
        grown = copy.copy(self)
        grown._add(capabilities, Steps(self._index.places, nested))
        return grown

    def _add(self, capabilities: Sequence[IndexedCapability], steps: Steps) -> None:
        paths = dict.fromkeys(saved.path for saved in capabilities)
        new = [path for path in paths if path not in self._places and self._is_open(path, steps)]
        self._places = self._places | {path: place for place, path in enumerate(new, len(self._places))}
        self._chooser = self._chooser.extended(new, np.ones(len(new), np.float32), steps)
        self._is_untried = np.bincount(self._chooser.tools.members, minlength=len(self._index.tools)) == 0
        places = np.array([self._places.get(saved.path, _NOT_ON_OFFER) for saved in capabilities], np.intp)
        self._path_of = np.append(self._path_of, places)
        self._saved = self._saved.extended(capabilities)

    def _is_open(self, path: Path, steps: Steps) -> bool:
        tools = steps.tools_of(path)
        return bool(tools) and path not in self._withdrawn and all(tool in self._index.places for tool in tools)

    def rank(self, query: Query) -> Ranking:
        has_meaning = len(query.vector) > 0
        shared_words = self._saved.overlap(query.keywords)
        saved_likeness = self._saved.vectors @ query.vector if has_meaning else shared_words
        likeness = self._path_likeness(query, saved_likeness)

        tool_scores, path_residual = self._learned_scores(query)
        tool_scores = tool_scores + self._lift(likeness, len(tool_scores))
        fit = self._chooser.fit(tool_scores) + path_residual
        tools = best_first(self._with_untried(tool_scores, query))

        path = self._chooser.asked_again(likeness) if has_meaning else []
        if not path and (query.closeness >= _NEAR_A_TOOL or likeness.max(initial=0) >= _NEAR_AN_INTENT):
            path = self._chooser.suggest(tool_scores, self._chooser.scores(fit, likeness), likeness)

        saved_likeness = self._with_later_intents(saved_likeness, likeness)
        worth = _CAPABILITY_LIKENESS * saved_likeness + _CAPABILITY_WORDS * shared_words
        worth += np.append(fit, fit.min(initial=0))[self._path_of] / 4
        fitting = np.flatnonzero((saved_likeness >= _NEAR_AN_INTENT) | (shared_words >= _ENOUGH_WORDS))
        fitting = fitting[::-1]  # of equals, the newest first
        tools = tools if has_meaning else tools[tool_scores[tools] > 0]
        return Ranking(tools, fitting[best_first(worth[fitting])], worth, path)

    def _path_likeness(self, query: Query, saved_likeness: Floats) -> Floats:
        """For each path, how like this intent are those that it served."""
        likeness = np.zeros(len(self._chooser.tools) + 1, np.float32)
        likeness[: len(self._learned_rows)] = self._learned_vectors @ query.vector
        np.maximum.at(likeness, self._path_of, saved_likeness)
        return likeness[:-1]

    def _with_later_intents(self, saved_likeness: Floats, likeness: Floats) -> Floats:
        """A capability keeps only its first intent. If its path has served ones more like this, it gets the credit."""
        own = np.zeros(len(likeness) + 1, np.float32)
        np.maximum.at(own, self._path_of, saved_likeness)
        credit = np.where(likeness >= _SIMILAR, likeness - own[:-1], 0)
        credited: Floats = saved_likeness + np.append(credit, 0)[self._path_of]
        return credited

    def _learned_scores(self, query: Query) -> tuple[Floats, Floats]:
        path_residual = np.zeros(len(self._chooser.tools), np.float32)
        if self._model is None:
            return query.text_scores, path_residual
        tool_scores = self._model.probe.scores(query)
        if self._model.residual:
            to_tools, to_paths = self._model.residual.scores(query.vector)
            tool_scores = tool_scores + to_tools
            path_residual[: len(self._learned_rows)] = to_paths[self._learned_rows]
        return tool_scores, path_residual

    def _with_untried(self, tool_scores: Floats, query: Query) -> Floats:
        """Traces say nothing against a tool that nobody has tried, so it keeps part of the chance its text gave it."""
        if self._model is None:
            return tool_scores
        own = np.where(self._is_untried, log_softmax(query.text_scores) + np.log(_UNTRIED_SHARE), -np.inf)
        return np.logaddexp(log_softmax(tool_scores), own)

    def _lift(self, likeness: Floats, size: int) -> Floats:
        excess = np.maximum(likeness - _SIMILAR, 0)
        excess[: len(self._learned_rows)] = 0
        lift = np.zeros(size, np.float32)
        np.maximum.at(lift, self._chooser.tools.members, excess[self._chooser.tools.owners])
        return _UNLEARNED_LIFT * lift
