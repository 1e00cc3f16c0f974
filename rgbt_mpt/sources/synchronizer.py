"""Nearest-neighbor synchronization of two streams by timestamp."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from rgbt_mpt.frames import Frame
from rgbt_mpt.rig.rig import Rig

CLOCK_JUMP_S = 1.0
"""A stamp that precedes its stream's previous stamp by more than this is a clock reset."""

Primary = TypeVar("Primary")
Secondary = TypeVar("Secondary")


@dataclass(frozen=True)
class Pair(Generic[Primary, Secondary]):
    primary: Primary
    secondary: Secondary | None
    offset_s: float = 0.0
    """The secondary item's time minus the primary item's time."""


class NearestTimeSynchronizer(Generic[Primary, Secondary]):
    """Pair each primary item with the nearest secondary item within `tolerance_s`, or with None.

    Both streams use one clock. Either may lag by up to `max_wait_s`, or stop. Each method returns
    the pairs that it completes, in the order of their primary items.
    """

    def __init__(self, tolerance_s: float, max_wait_s: float = 1.5) -> None:
        self._tolerance_s = tolerance_s
        self._max_wait_s = max_wait_s
        self._primaries: deque[tuple[float, Primary]] = deque()
        self._secondaries: deque[tuple[float, Secondary]] = deque()

    def add_primary(self, time_s: float, item: Primary) -> list[Pair[Primary, Secondary]]:
        pairs = self._pop_all_pairs() if _is_clock_reset(self._primaries, time_s) else []
        self._primaries.append((time_s, item))
        return pairs + list(self._pop_complete_pairs())

    def add_secondary(self, time_s: float, item: Secondary) -> list[Pair[Primary, Secondary]]:
        pairs = []
        if _is_clock_reset(self._secondaries, time_s):
            while self._primaries and self._primaries[0][0] > time_s + self._max_wait_s:
                pairs.append(self._pop_pair())
            self._secondaries.clear()
        if not self._secondaries or time_s >= self._secondaries[-1][0]:
            self._secondaries.append((time_s, item))
        pairs += self._pop_complete_pairs()
        while self._secondaries[0][0] < time_s - self._max_wait_s:
            self._secondaries.popleft()
        return pairs

    def finish(self) -> list[Pair[Primary, Secondary]]:
        """Pair the pending primary items at the end of the streams."""
        pairs = self._pop_all_pairs()
        self._secondaries.clear()
        return pairs

    def _pop_all_pairs(self) -> list[Pair[Primary, Secondary]]:
        return [self._pop_pair() for _ in range(len(self._primaries))]

    def _pop_complete_pairs(self) -> Iterator[Pair[Primary, Secondary]]:
        while self._primaries:
            time_s = self._primaries[0][0]
            # A secondary item beyond `max_wait_s` precedes a clock reset that is still to arrive.
            has_later_secondary = (
                bool(self._secondaries)
                and 0 <= self._secondaries[-1][0] - time_s <= self._max_wait_s
            )
            if not has_later_secondary and self._primaries[-1][0] - time_s <= self._max_wait_s:
                return
            yield self._pop_pair()

    def _pop_pair(self) -> Pair[Primary, Secondary]:
        time_s, primary = self._primaries.popleft()
        nearest = min(self._secondaries, key=lambda entry: abs(entry[0] - time_s), default=None)
        if nearest is None or abs(nearest[0] - time_s) > self._tolerance_s:
            return Pair(primary, None)
        return Pair(primary, nearest[1], nearest[0] - time_s)


def synchronize_frames(
    frames: Iterable[Frame], rig: Rig | None, tolerance_s: float
) -> Iterator[Pair[Frame, Frame]]:
    """Pair each thermal frame (primary) with the nearest RGB frame within `tolerance_s`.

    `rig` supplies the thermal delay; without one the stamps are compared as they are.
    """
    synchronizer = NearestTimeSynchronizer[Frame, Frame](tolerance_s)
    for frame in frames:
        time_s = rig.get_reference_time_s(frame) if rig else frame.stamp_s
        if frame.camera == "thermal":
            yield from synchronizer.add_primary(time_s, frame)
        else:
            yield from synchronizer.add_secondary(time_s, frame)
    yield from synchronizer.finish()


def _is_clock_reset(queue: deque[tuple[float, Primary]], time_s: float) -> bool:
    return bool(queue) and time_s < queue[-1][0] - CLOCK_JUMP_S
