"""What training leaves, and its form in the database: arrays and JSON in a zip file, never a pickle."""

import dataclasses
import io
import json
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from dagfuse.learning.arrays import Floats
from dagfuse.learning.ranking.paths import Paths
from dagfuse.learning.ranking.probe import LinearProbe, Vocabulary
from dagfuse.learning.ranking.residual import Residual

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    tools: list[str]
    """The id for each column of the probe's offsets, and each row of the residual's tool states."""
    probe: LinearProbe
    paths: Paths
    residual: Residual | None = None

    def over(self, tools: list[str]) -> "Model":
        """The same model for another catalogue. Of a tool that it has not met, it has nothing to say."""
        places = {tool: place for place, tool in enumerate(self.tools)}
        chosen = [places.get(tool, len(places)) for tool in tools]

        def rows(table: Floats) -> Floats:
            return np.pad(table, ((0, 1), (0, 0)))[chosen]

        probe = LinearProbe(self.probe.vocabulary, np.ascontiguousarray(rows(self.probe.offsets.T).T))
        residual = self.residual and dataclasses.replace(self.residual, tool_states=rows(self.residual.tool_states))
        return Model(tools, probe, self.paths, residual)

    def to_bytes(self) -> bytes:
        names = {"tools": self.tools, "words": self.probe.vocabulary.words, "paths": self.paths.paths}
        arrays: dict[str, Any] = {
            "names": np.frombuffer(json.dumps(names).encode(), np.uint8),
            "rarity": self.probe.vocabulary.rarity,
            "offsets": self.probe.offsets.astype(np.float16),
            "path_counts": self.paths.counts,
            "path_vectors": self.paths.vectors.astype(np.float16),
            **(vars(self.residual) if self.residual else {}),
        }
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def read(cls, data: bytes) -> "Model | None":
        """None for anything that `to_bytes` did not write. The next training replaces it."""
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                names = json.loads(file["names"].tobytes())
                arrays = {name: file[name].astype(np.float32) for name in file.files if name != "names"}
            probe = LinearProbe(Vocabulary(names["words"], arrays.pop("rarity")), arrays.pop("offsets"))
            paths = Paths(list(map(tuple, names["paths"])), arrays.pop("path_counts"), arrays.pop("path_vectors"))
            return cls(names["tools"], probe, paths, Residual(**arrays) if arrays else None)
        except Exception as error:  # zipfile, numpy and json each have their own
            logger.warning("A stored model cannot be read, and is ignored: %r", error)
            return None
