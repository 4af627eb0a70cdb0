"""Chooses the weights of ranking by text, and cross-validates that choice.

uv run python benchmarks/ranking_weights.py FOLDER ROWS [FOLDER ROWS]...

It starts from the weights in the source, so its own recalls flatter them. Each FOLDER gives a catalogue,
and ROWS is a file of intents and paths in it: never rows that will be reported.
ranking_jobs.jsonl has model-written, model-labelled jobs for livemcpbench's catalogue.
"""

import dataclasses
import functools
from pathlib import Path

import click
import numpy as np
from ranking_data import TOP, read_data

from dagfuse.config.sections import LearningConfig
from dagfuse.learning.arrays import Floats
from dagfuse.learning.embedding.encoder import Encoder, load_encoder
from dagfuse.learning.ranking.intent import Intent, wording
from dagfuse.learning.ranking.tool_index import TextWeights, ToolIndex, passages

FOLDS = 5
FACTORS = (0, 0.5, 1, 1.5, 2)
LEAST_GAIN = 0.003
"""A weight stays as it is unless moving it gains this much."""


class TuningSet:
    def __init__(self, folder: Path, rows: Path, encoder: Encoder) -> None:
        data = read_data(folder, rows.resolve(), bare=False)
        self._index = ToolIndex(data.texts, {text: encoder.encode(text).whole for text in passages(data.texts)})
        self._intents = [Intent.of(row.text, encoder.encode(wording(row.text))) for row in data.test]
        self._wanted = [[self._index.places[tool] for tool in row.path] for row in data.test]
        self.name, self.folds = folder.name, np.arange(len(data.test)) % FOLDS
        self.marks = functools.cache(self._marks)

    def _marks(self, weights: TextWeights) -> Floats:
        """For each row: its recall with a soft edge, which is steadier to choose by, then its recall."""
        self._index.weights, marks = weights, []
        for scores, wanted in zip(map(self._index.scores, self._intents), self._wanted, strict=True):
            ranks = (scores >= scores[wanted, None]).sum(1)
            marks.append([np.mean(1 / (1 + (ranks / (TOP + 0.5)) ** 3)), np.mean(ranks <= TOP)])
        return np.array(marks)


def choose(sets: list[TuningSet], without_fold: int | None) -> TextWeights:
    """One weight at a time, from those in the source. A set counts by the root of its size."""

    def mark(weights: TextWeights) -> float:
        means = [one.marks(weights)[one.folds != without_fold, 0].mean() for one in sets]
        return np.average(means, weights=[len(one.folds) ** 0.5 for one in sets])

    chosen = TextWeights()
    for name, start in 2 * list(dataclasses.asdict(chosen).items()):
        values = [round(start * factor, 2) for factor in FACTORS if factor or name != "temperature"]
        best = max((dataclasses.replace(chosen, **{name: value}) for value in values), key=mark)
        chosen = best if mark(best) > mark(chosen) + LEAST_GAIN else chosen
    return chosen


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(paths: tuple[Path, ...]) -> None:
    if len(paths) % 2:
        raise click.UsageError("Each FOLDER needs its ROWS.")
    encoder = load_encoder(LearningConfig().model)
    sets = [TuningSet(folder, rows, encoder) for folder, rows in zip(paths[::2], paths[1::2], strict=True)]
    by_fold = [choose(sets, fold) for fold in range(FOLDS)]
    click.echo(
        "\n".join([*(f"without fold {n}: {one}" for n, one in enumerate(by_fold)), f"all: {choose(sets, None)}"])
    )
    for one in sets:
        held_out = np.hstack([one.marks(weights)[one.folds == fold, 1] for fold, weights in enumerate(by_fold)])
        click.echo(f"{one.name}: Recall@{TOP} of {held_out.mean():.3f} on held-out folds")


if __name__ == "__main__":
    main()
