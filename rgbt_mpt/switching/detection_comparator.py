"""Comparison of the two cameras' detections, which reveals RGB failures such as smoke."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import CAMERAS, Array, Camera, get_other_camera
from rgbt_mpt.geometry.boxes import Detections, clip_boxes, compute_iou, compute_visible_fraction
from rgbt_mpt.settings import LightingSettings
from rgbt_mpt.switching.fusion import MATCH_IOU_THRESHOLD

HISTORY_LENGTH = 64
"""Detection passes kept for each camera; one camera may lag the other by a second."""
MIN_TIME_TOLERANCE_S = 0.05
HIGH_SCORE_THRESHOLD = 0.6
LOW_SCORE_THRESHOLD = 0.3
MIN_MISSED_FRACTION = 0.25
MIN_DARK_FRACTION = 0.15
"""With this fraction of the RGB image dark, a single missed person is a disagreement."""
SWITCH_DISAGREEMENT_COUNT = 3
RECOVERY_TIME_FACTOR = 2.0
"""Times `recover_s`: how long RGB must agree with thermal before it is used again."""
EMPTY_SCENE_RECOVERY_S = 10.0


@dataclass(frozen=True, eq=False)
class StampedDetections:
    """The result of one detection pass, in the reference frame."""

    camera: Camera
    time_s: float
    detections: Detections
    dark_fraction: float = 0.0
    """The fraction of an RGB image that is dark."""


class DetectionComparator:
    def __init__(self, settings: LightingSettings) -> None:
        self.settings = settings
        self.reset()

    def reset(self) -> None:
        self.disagreement_count = 0
        """Consecutive comparisons in which thermal detected persons that RGB did not."""
        self._last_miss_s: float | None = None
        self.clear_history()

    def clear_history(self) -> None:
        self._history = {c: deque[StampedDetections](maxlen=HISTORY_LENGTH) for c in CAMERAS}
        self._pending = deque[StampedDetections](maxlen=SWITCH_DISAGREEMENT_COUNT + 1)

    @property
    def rgb_misses_detections(self) -> bool:
        return self._last_miss_s is not None

    def get_last_time_s(self, camera: Camera) -> float:
        return self._history[camera][-1].time_s if self._history[camera] else -math.inf

    def find_nearest(
        self, camera: Camera, time_s: float, period_s: float
    ) -> StampedDetections | None:
        """Return the pass of `camera` nearest to `time_s`, if it is within 1.5 `period_s`."""
        nearest = min(self._history[camera], key=lambda s: abs(s.time_s - time_s), default=None)
        tolerance_s = max(1.5 * period_s, MIN_TIME_TOLERANCE_S)
        return nearest if nearest and abs(time_s - nearest.time_s) <= tolerance_s else None

    def add_detections(
        self,
        stamped: StampedDetections,
        is_standby: bool,
        periods_s: Mapping[Camera, float],
        shared_bounds: Array | None,
    ) -> None:
        """Store a pass. A standby pass is compared once the other camera has one for its time.

        `shared_bounds` is the region that both cameras observe. Without a rig it is None and the
        clocks are unrelated, so the passes are paired in the order of their arrival.
        """
        self._history[stamped.camera].append(stamped)
        if is_standby:
            self._pending.append(stamped)
        for standby in list(self._pending):
            other_camera = get_other_camera(standby.camera)
            if shared_bounds is not None:
                other = self.find_nearest(other_camera, standby.time_s, periods_s[other_camera])
            else:
                other = stamped if stamped.camera == other_camera else None
            if other:
                self._pending.remove(standby)
                rgb, thermal = (standby, other) if standby.camera == "rgb" else (other, standby)
                self._compare(rgb, thermal, shared_bounds)

    def _compare(
        self, rgb: StampedDetections, thermal: StampedDetections, shared_bounds: Array | None
    ) -> None:
        rgb_miss_count, thermal_count = _count_misses(thermal, rgb, shared_bounds)
        thermal_miss_count, rgb_count = _count_misses(rgb, thermal, shared_bounds)
        # Without a rig the fields of view may differ, which explains any count except zero.
        min_fraction = 1.0 if shared_bounds is None else MIN_MISSED_FRACTION
        min_count = 1 if rgb.dark_fraction >= MIN_DARK_FRACTION else min_fraction * thermal_count
        time_s = rgb.time_s
        if rgb_miss_count - thermal_miss_count >= max(1, min_count):
            self.disagreement_count += 1
            if self.disagreement_count >= SWITCH_DISAGREEMENT_COUNT or self.rgb_misses_detections:
                self._last_miss_s, self.disagreement_count = time_s, 0
            return
        self.disagreement_count = 0
        if self._last_miss_s is not None:
            recovery_s = RECOVERY_TIME_FACTOR * self.settings.recover_s
            recovery_s = recovery_s if rgb_count else EMPTY_SCENE_RECOVERY_S
            if not 0 <= time_s - self._last_miss_s < recovery_s:
                self._last_miss_s = None


def _count_misses(
    reference: StampedDetections, other: StampedDetections, shared_bounds: Array | None
) -> tuple[int, int]:
    """Count the high-confidence boxes in `reference`: those missing from `other`, and all."""
    expected = reference.detections.filter_by_score(HIGH_SCORE_THRESHOLD)
    actual = other.detections.filter_by_score(LOW_SCORE_THRESHOLD)
    if shared_bounds is None:
        return max(len(expected) - len(actual), 0), len(expected)
    expected = expected[compute_visible_fraction(expected.xyxy, shared_bounds) > 0.8]
    best_iou = compute_iou(expected.xyxy, clip_boxes(actual.xyxy, shared_bounds)).max(1, initial=0)
    return int(np.count_nonzero(best_iou < MATCH_IOU_THRESHOLD)), len(expected)
