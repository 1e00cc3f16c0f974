"""The health of one camera's stream: timestamp order, frame rate and frozen images."""

from __future__ import annotations

from collections import deque
from enum import Enum
from statistics import median

import numpy as np

from rgbt_mpt.frames import Array, Frame
from rgbt_mpt.sources.synchronizer import CLOCK_JUMP_S

FREEZE_TIMEOUT_S = 0.2
"""Some drivers repeat images to reach their nominal frame rate, so a shorter repeat is normal."""
SAMPLE_WIDTH = 80
MIN_NOISY_PIXEL_FRACTION = 0.2
MIN_NOISY_FRAME_COUNT = 3
MAX_NOISY_FRAME_COUNT = 30
MIN_TIMEOUT_S = 0.15
TIMEOUT_PERIOD_COUNT = 3.0
DEFAULT_PERIOD_S = 1 / 3
"""The period of the slowest supported camera, assumed until one is measured."""


class TimestampOrder(str, Enum):
    """The relation of a stamp to the previous stamp of its stream."""

    NEXT = "next"
    LATE = "late"
    """Repeated or out of order: skip the frame."""
    RESTART = "restart"
    """More than `CLOCK_JUMP_S` earlier: the clock was reset."""


class StreamMonitor:
    def __init__(self) -> None:
        self.last_stamp_s: float | None = None
        self.frozen = False
        self._periods_s: deque[float] = deque(maxlen=9)
        self._last_sample: Array | None = None
        self._last_change_s = 0.0
        self._noisy_frame_count = 0

    @property
    def period_s(self) -> float:
        return median(self._periods_s) if self._periods_s else DEFAULT_PERIOD_S

    @property
    def timeout_s(self) -> float:
        """The time without frames after which the camera counts as stopped."""
        return max(TIMEOUT_PERIOD_COUNT * self.period_s, MIN_TIMEOUT_S)

    def classify_timestamp(self, stamp_s: float) -> TimestampOrder:
        """Classify the next frame's `stamp_s`, and record it unless it is late."""
        step_s = None if self.last_stamp_s is None else stamp_s - self.last_stamp_s
        if step_s is not None and -CLOCK_JUMP_S <= step_s <= 0:
            return TimestampOrder.LATE
        self.last_stamp_s = stamp_s
        if step_s is not None and step_s < 0:
            self._last_change_s = stamp_s
            return TimestampOrder.RESTART
        if step_s is not None:
            self._periods_s.append(step_s)
        return TimestampOrder.NEXT

    def update_freeze_state(self, frame: Frame) -> None:
        """Set `frozen` if a sensor that has shown noise repeats its image.

        A simulated sensor has no noise and repeats a static scene exactly, which is not a fault.
        """
        stride = max(1, frame.image.shape[1] // SAMPLE_WIDTH)
        sample = frame.image[::stride, ::stride].copy()
        previous, self._last_sample = self._last_sample, sample
        changed_fraction = 1.0
        if previous is not None and previous.shape == sample.shape:
            is_changed = (sample != previous) & (sample == sample)  # the second term excludes NaN
            changed_fraction = np.count_nonzero(is_changed) / sample.size
            if changed_fraction:
                # A saturating counter, because video compression yields short noise-free runs.
                increment = 1 if changed_fraction > MIN_NOISY_PIXEL_FRACTION else -1
                count = self._noisy_frame_count + increment
                self._noisy_frame_count = min(max(count, 0), MAX_NOISY_FRAME_COUNT)
        if changed_fraction:
            self._last_change_s = frame.stamp_s
        self.frozen = (
            self._noisy_frame_count >= MIN_NOISY_FRAME_COUNT
            and frame.stamp_s - self._last_change_s > FREEZE_TIMEOUT_S
        )
