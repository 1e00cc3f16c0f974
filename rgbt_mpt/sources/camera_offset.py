"""The offset between the two cameras' clocks, estimated from the arrival order of their frames."""

from __future__ import annotations

from collections import deque
from statistics import median

from rgbt_mpt.frames import Frame
from rgbt_mpt.sources.stream_monitor import StreamMonitor

MAX_SAMPLE_COUNT = 200


class CameraOffsetEstimator:
    """Compares each thermal stamp with the latest RGB stamp. Transport latency is included."""

    def __init__(self) -> None:
        self._rgb_monitor = StreamMonitor()
        self._differences_s: deque[float] = deque(maxlen=MAX_SAMPLE_COUNT)

    def add(self, frame: Frame) -> None:
        """Add the next `frame` of either camera, in arrival order."""
        if frame.camera == "rgb":
            self._rgb_monitor.classify_timestamp(frame.stamp_s)
        elif self._rgb_monitor.last_stamp_s is not None:
            self._differences_s.append(frame.stamp_s - self._rgb_monitor.last_stamp_s)

    @property
    def offset_s(self) -> float | None:
        """The thermal clock minus the RGB clock, or None until both cameras have sent a frame."""
        if not self._differences_s:
            return None
        difference_s = median(self._differences_s)
        # The latest RGB frame is half a period old on average, unless the stamps are shared.
        return difference_s and difference_s - self._rgb_monitor.period_s / 2
