"""What one program's probes and console have reported. It outlives the sandbox, so a killed run is traced too."""

from dataclasses import dataclass, field
from typing import Any

from dagfuse.deno import Probe, Step


@dataclass(slots=True)
class ProbeLog:
    start_ms: float = 0
    """When the sandbox's stopwatch started, on the run's clock."""
    spoken_ms: float = 0
    """When the host last let the program go on."""
    rounds: int = 0
    probes: dict[int, Probe] = field(default_factory=dict)
    unfinished_layer: int | None = None
    """The layer that was opened last, until the sandbox is heard from again."""
    last_value: Any = None
    logs: list[str] = field(default_factory=list)

    def take_in(self, step: Step, node_count: int) -> None:
        self.rounds += 1
        self.unfinished_layer = None
        for probe in step.probes:
            if probe.node < node_count:
                if probe.node not in self.probes and probe.start_ms is not None:
                    self.start_ms = max(self.start_ms, self.spoken_ms - probe.start_ms)  # it cannot have begun sooner
                self.probes[probe.node] = probe
                if probe.value is not None:
                    self.last_value = probe.value
