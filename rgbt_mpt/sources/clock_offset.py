"""A camera's offset from ROS time."""

from __future__ import annotations

from collections import deque

WINDOW_NS = 10**9
MAX_TRANSPORT_LATENCY_NS = 80_000_000
MAX_CLOCK_SKEW_NS = 10_000_000


class ClockOffset:
    """Estimates the offset as the least recent frame age, because latency is never negative."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, int]] = deque(maxlen=120)
        """(receive time, age) in nanoseconds, for the last `WINDOW_NS`."""

    def add(self, stamp_ns: int, received_ns: int) -> None:
        # A pause, such as a driver restart, empties the window.
        while self._samples and not 0 <= received_ns - self._samples[0][0] < WINDOW_NS:
            self._samples.popleft()
        self._samples.append((received_ns, received_ns - stamp_ns))

    @property
    def offset_ns(self) -> int:
        """ROS time minus camera time; 0 if transport latency explains the age of the frames."""
        min_age_ns = min((age_ns for _, age_ns in self._samples), default=0)
        is_synchronized = -MAX_CLOCK_SKEW_NS <= min_age_ns <= MAX_TRANSPORT_LATENCY_NS
        return 0 if is_synchronized else min_age_ns
