"""Timing statistics and sample frames of one camera's stream, in bounded memory."""

from __future__ import annotations

import math
from collections import Counter

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Frame
from rgbt_mpt.sources.stream_monitor import StreamMonitor, TimestampOrder

MAX_SAMPLE_COUNT = 24
FREEZE_CHECK_INTERVAL_S = 0.1
MIN_GAP_S = 0.5


class StreamStatistics:
    """With `stills`, frames are counted and sampled, and their stamps are ignored."""

    def __init__(self, stills: bool) -> None:
        self.format_counts = Counter[str]()
        self.order_counts = Counter[TimestampOrder]()
        self.gap_count = 0
        self.longest_gap_s = 0.0
        self.decode_error: BadFrameError | None = None
        self._stills = stills
        self._monitor = StreamMonitor()
        self._period_count = 0
        self._total_period_s = 0.0
        self._freeze_check_count = 0
        self._frozen_count = 0
        self._last_freeze_check_s = -math.inf
        self._samples: list[Frame] = []
        self._sample_stride = 1

    @property
    def frame_count(self) -> int:
        return self.format_counts.total()

    @property
    def rate_hz(self) -> float:
        """The mean frame rate without the gaps, or 0 if it is unknown."""
        return self._period_count / self._total_period_s if self._total_period_s else 0.0

    @property
    def frozen_fraction(self) -> float:
        return self._frozen_count / max(self._freeze_check_count, 1)

    def add(self, frame: Frame) -> None:
        if self.frame_count % self._sample_stride == 0:
            self._samples.append(frame)
        if len(self._samples) > MAX_SAMPLE_COUNT:  # keeps them uniform over an unknown length
            self._samples, self._sample_stride = self._samples[::2], 2 * self._sample_stride
        self.format_counts[frame.description] += 1
        if not self._stills:
            self._update_timing(frame.stamp_s)
            self._check_freeze(frame)

    def decode_samples(self) -> list[Frame]:
        """Return the decodable ones of the frames that were sampled uniformly by index."""
        return [frame for frame in self._samples if self._try_decode(frame)]

    def _update_timing(self, stamp_s: float) -> None:
        previous_stamp_s = self._monitor.last_stamp_s
        order = self._monitor.classify_timestamp(stamp_s)
        self.order_counts[order] += 1
        if order is not TimestampOrder.NEXT or previous_stamp_s is None:
            return
        period_s = stamp_s - previous_stamp_s
        if period_s > max(MIN_GAP_S, self._monitor.timeout_s):
            self.gap_count += 1
            self.longest_gap_s = max(self.longest_gap_s, period_s)
        else:
            self._period_count += 1
            self._total_period_s += period_s

    def _check_freeze(self, frame: Frame) -> None:
        if abs(frame.stamp_s - self._last_freeze_check_s) < FREEZE_CHECK_INTERVAL_S:
            return
        self._last_freeze_check_s = frame.stamp_s
        if self._try_decode(frame):
            self._monitor.update_freeze_state(frame)
            self._freeze_check_count += 1
            self._frozen_count += self._monitor.frozen

    def _try_decode(self, frame: Frame) -> bool:
        try:
            _ = frame.image
        except BadFrameError as error:
            self.decode_error = error
            return False
        return True
