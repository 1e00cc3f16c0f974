"""Burst selection: which frames of a stream are labeled together, offline and on a robot."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rgbt_mpt.frames import Size

BURST_S = 3.0
MIN_INTERVAL_S = 0.11
"""Frames closer in time than this are redundant."""
MAX_GAP_S = 1.0
"""A longer gap, or a step back in time, starts a new burst."""
MAX_PAIR_OFFSET_S = 0.17


@dataclass(frozen=True)
class BurstPosition:
    is_first: bool
    is_last: bool
    """A burst that a gap or a size change interrupts has no frame with `is_last`."""


class BurstSelector:
    """Groups one camera's frames into bursts of `BURST_S` at up to 1 / `MIN_INTERVAL_S` Hz."""

    def __init__(self) -> None:
        self._start_s: float | None = None
        self._last_stamp_s = -math.inf
        self._last_size: Size | None = None

    def is_due(self, stamp_s: float, pause_s: float = 0.0) -> bool:
        """Whether a frame at `stamp_s` may be accepted; `pause_s` follows each complete burst."""
        interval_s = max(MIN_INTERVAL_S, pause_s if self._start_s is None else 0.0)
        return not -MAX_GAP_S < stamp_s - self._last_stamp_s < interval_s

    def continues_burst(self, stamp_s: float, size: Size) -> bool:
        is_contiguous = 0 < stamp_s - self._last_stamp_s < MAX_GAP_S
        return self._start_s is not None and is_contiguous and size == self._last_size

    def accept(self, stamp_s: float, size: Size) -> BurstPosition:
        """Add a frame for which `is_due` was true."""
        is_first = not self.continues_burst(stamp_s, size)
        start_s = stamp_s if is_first or self._start_s is None else self._start_s
        is_last = stamp_s - start_s >= BURST_S
        self._start_s = None if is_last else start_s
        self._last_stamp_s, self._last_size = stamp_s, size
        return BurstPosition(is_first, is_last)
