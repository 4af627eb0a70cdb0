"""Examples and tools, embedded and indexed for the trainer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagfuse.learning.arrays import Floats
from dagfuse.learning.embedding.cache import Encode, embed
from dagfuse.learning.ranking.intent import Intent, wording
from dagfuse.learning.ranking.steps import Path, Steps
from dagfuse.learning.ranking.tool_index import ToolIndex, passages
from dagfuse.learning.ranking.tool_text import ToolText
from dagfuse.learning.ranking.words import spoken
from dagfuse.learning.report import OnProgress
from dagfuse.learning.training.examples import Example, Sample
from dagfuse.store.learning import LearningStore

_INTENTS_AT_ONCE = 1024
"""Enough for the encoder to find batches of one length."""


@dataclass(frozen=True)
class Corpus:
    index: ToolIndex
    steps: Steps
    operations: dict[str, Floats]
    samples: list[Sample]
    texts: list[str]
    """Every text that was embedded."""


async def read_corpus(
    examples: Sequence[Example],
    tools: Sequence[ToolText],
    capabilities: Mapping[str, Path],
    encode: Encode,
    store: LearningStore | None,
    on_progress: OnProgress,
) -> Corpus:
    """An example that calls no tool is left out. A tool that only a trace names is known by its name."""
    listed = {tool.id: tool for tool in tools}
    steps = Steps(listed, capabilities)
    tools_by_path = {path: steps.tools_of(path) for path in dict.fromkeys(example.path for example in examples)}
    unlisted = sorted({tool for called in tools_by_path.values() for tool in called} - listed.keys())
    tools = [*tools, *map(ToolText, unlisted)]
    operations = {name: spoken(name) for name in steps.operations_of(tools_by_path)}
    by_wording: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if tools_by_path[example.path]:
            by_wording[wording(example.text)].append(example)

    names = list(dict.fromkeys([*passages(tools), *operations.values()]))
    total = len(names) + len(by_wording)
    vectors: dict[str, Floats] = {}
    async for text, embedding in embed(names, encode, store):
        vectors[text] = embedding.whole
        on_progress("Embedding", len(vectors), total)
    index = ToolIndex(tools, vectors)

    samples, done = [], len(names)
    async for text, embedding in embed(by_wording, encode, store, phrases=True, at_once=_INTENTS_AT_ONCE):
        for example in by_wording[text]:
            places = np.array([index.places[tool] for tool in tools_by_path[example.path]], np.intp)
            samples.append(Sample(example, index.query(Intent.of(example.text, embedding)), places))
        done += 1
        on_progress("Embedding", done, total)
    return Corpus(
        index, steps, {name: vectors[text] for name, text in operations.items()}, samples, [*names, *by_wording]
    )
