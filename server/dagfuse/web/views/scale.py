"""Where a moment of a run lies on its time axis."""

import bisect
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

_WAITS_SHARE = 0.2
_THINNEST_BAR = 0.4


@dataclass(frozen=True)
class Bar:
    """In percent of the axis."""

    x: float
    width: float


class TimeScale:
    """Linear, except that waits for a person are squeezed: minutes of waiting must not flatten milliseconds of work."""

    def __init__(self, total_ms: float, waits: Iterable[tuple[float, float]] = ()) -> None:
        waits = sorted(waits)
        edges = [min(0.0, waits[0][0]) if waits else 0.0]
        for start, end in waits:
            edges += [max(start, edges[-1]), max(start, end, edges[-1])]
        edges.append(max(total_ms, edges[-1], 1e-3))

        # Stretches alternate: work, wait, work.
        lengths = [end - start for start, end in itertools.pairwise(edges)]
        worked, waited = sum(lengths[::2]), sum(lengths[1::2])
        allowance = worked * _WAITS_SHARE / (1 - _WAITS_SHARE)
        self.squeezed = 0 < allowance < waited
        if self.squeezed:
            lengths[1::2] = [length * allowance / waited for length in lengths[1::2]]

        whole = sum(lengths)
        self._times = edges
        self._places = [100 * length / whole for length in itertools.accumulate(lengths, initial=0.0)]

    def bar(self, start_ms: float, duration_ms: float) -> Bar:
        left, right = (_interpolate(ms, self._times, self._places) for ms in (start_ms, start_ms + duration_ms))
        width = max(right - left, _THINNEST_BAR)
        return Bar(round(min(left, 100 - width), 2), round(width, 2))

    @property
    def ticks(self) -> list[float]:
        """The time at each quarter of the axis."""
        return [_interpolate(place, self._places, self._times) for place in (0, 25, 50, 75, 100)]


def _interpolate(value: float, sources: list[float], targets: list[float]) -> float:
    if value <= sources[0]:
        return targets[0]
    right = bisect.bisect_left(sources, value)
    if right == len(sources):
        return targets[-1]
    share = (value - sources[right - 1]) / (sources[right] - sources[right - 1])
    return targets[right - 1] + share * (targets[right] - targets[right - 1])
