"""Rate, latency and dropped messages of a stream, for diagnostics."""

from __future__ import annotations

from collections import deque
from statistics import median

WINDOW_S = 3.0
MAX_GAP_S = 1.0
"""A longer gap between two stamps is a pause of the publisher, not a run of dropped messages."""


class StreamStatistics:
    """Statistics over the last `WINDOW_S` seconds. Times are seconds on a steady clock."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque(maxlen=1000)

    def add_sample(self, now_s: float, latency_s: float) -> None:
        self._samples.append((now_s, latency_s))

    def get_values(self, now_s: float) -> dict[str, float]:
        """`rate_hz` and, if the window has samples, `latency_ms` (median) and `max_latency_ms`."""
        samples = [sample for sample in self._samples if now_s - sample[0] <= WINDOW_S]
        if len(samples) < 2 or samples[-1][0] == samples[0][0]:
            return {"rate_hz": 0.0}
        times_s, latencies_s = zip(*samples, strict=True)
        period_s = (times_s[-1] - times_s[0]) / (len(samples) - 1)
        # The time since the last sample counts once it exceeds a period, so a stall shows.
        duration_s = max(times_s[-1], now_s - period_s) - times_s[0]
        return {
            "rate_hz": (len(samples) - 1) / duration_s,
            "latency_ms": 1e3 * median(latencies_s),
            "max_latency_ms": 1e3 * max(latencies_s),
        }


class DropCounter:
    """Counts the messages that a subscription missed."""

    def __init__(self) -> None:
        self.dropped_count = 0
        self._previous: tuple[float, int | None] | None = None
        self._intervals_s: deque[float] = deque(maxlen=60)
        self._recent_counts: deque[int] = deque(maxlen=60)
        """`dropped_count` at each of the last messages."""

    @property
    def recent_drop_fraction(self) -> float:
        """The fraction that was dropped while the last 60 messages arrived; 0 before as many."""
        counts = self._recent_counts
        drop_count = self.dropped_count - counts[0] if len(counts) == counts.maxlen else 0
        return drop_count / (drop_count + max(len(counts), 1))

    def add_message(self, stamp_s: float, sequence_number: int | None) -> None:
        """`sequence_number` is the publisher's count. Without it, gaps in `stamp_s` are counted."""
        previous, self._previous = self._previous, (stamp_s, sequence_number)
        self._recent_counts.append(self.dropped_count)
        if previous is None:
            return
        interval_s = stamp_s - previous[0]
        if sequence_number is not None and previous[1] is not None:
            self.dropped_count += max(sequence_number - previous[1] - 1, 0)
        elif 0 < interval_s <= MAX_GAP_S:
            self._intervals_s.append(interval_s)
            period_s = sorted(self._intervals_s)[len(self._intervals_s) // 4]
            self.dropped_count += max(round(interval_s / period_s) - 1, 0)
