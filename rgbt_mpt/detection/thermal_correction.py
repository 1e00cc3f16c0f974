"""Automatic correction of a black-hot or upside-down thermal camera."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.normalization import ThermalNormalizer
from rgbt_mpt.frames import Array, Frame
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import ThermalSettings

log = logging.getLogger(__name__)

MIN_EVIDENCE_SCORE = 0.5
MIN_CONTRAST_LEVELS = 3.0
PROBE_INTERVAL_S = 0.5
SWITCH_EVIDENCE = 1.0
"""The evidence that a correction must gain over the current one, on consecutive probes."""
MIN_PROBE_COUNT = 3
CONFIRMATION_EVIDENCE = 3.0


@dataclass(frozen=True)
class ThermalCorrection:
    is_inverted: bool = False
    quarter_turns: int = 0

    def __str__(self) -> str:
        faults = {"black-hot": self.is_inverted, "upside down": self.quarter_turns == 2}
        return " and ".join(name for name, applies in faults.items() if applies) or "as configured"

    def apply_polarity(self, frame: Frame) -> Frame:
        if not self.is_inverted:
            return frame
        return replace(frame, decode=lambda _: -frame.image.astype(np.float32))


class ThermalCorrector:
    """Finds the polarity and rotation in which the detector sees upright, warm persons.

    Probing costs one more detection pass each `PROBE_INTERVAL_S`, and ends once such persons were
    seen. An inversion stays under test, because a cold object can have the shape of a person.
    """

    def __init__(self, settings: ThermalSettings) -> None:
        is_explicit = "polarity" in settings.model_fields_set or settings.polarity != "white_hot"
        polarities = (False,) if is_explicit else (True, False)
        self._candidates = cycle([ThermalCorrection(p, t) for t in (0, 2) for p in polarities])
        self._initial_probe_count = 2 * len(polarities) - 1
        self.correction = ThermalCorrection()
        self._confirmation = 0.0
        self._last_probe_s = -math.inf
        self._candidate = self.correction
        self._gains: list[float] = []

    def detect(
        self,
        detectors: CameraDetectors,
        frame: Frame,
        min_score: float,
        quarter_turns: int = 0,
        stills: bool = False,
    ) -> tuple[Array, Detections]:
        """Return the detector's input image and the boxes, both in the pixels of `frame`.

        `quarter_turns` is the rotation that the rig requires. RGB frames are not corrected.
        """
        correction = self.correction if frame.camera == "thermal" else ThermalCorrection()
        image = detectors.prepare_image(correction.apply_polarity(frame), stills)
        total_turns = quarter_turns + correction.quarter_turns
        detections = detectors.detect(frame.camera, image, frame.size, min_score, total_turns)
        if frame.camera == "thermal" and self._confirmation < CONFIRMATION_EVIDENCE:
            evidence = _measure_evidence(image, detections)
            if evidence and not correction.is_inverted:
                self._confirmation += evidence
                self._gains = []
            elif stills or self._is_probe_due(frame.stamp_s, detections, evidence):
                self._probe(detectors, frame, quarter_turns, evidence)
        return image, detections

    def _is_probe_due(self, stamp_s: float, detections: Detections, evidence: float) -> bool:
        has_cold_persons = not evidence and len(detections.filter_by_score(MIN_EVIDENCE_SCORE)) > 0
        interval_s = PROBE_INTERVAL_S / 4 if has_cold_persons else PROBE_INTERVAL_S
        is_urgent = bool(self._gains) or self._initial_probe_count > 0
        return is_urgent or not 0 <= stamp_s - self._last_probe_s < interval_s

    def _probe(
        self, detectors: CameraDetectors, frame: Frame, quarter_turns: int, current_evidence: float
    ) -> None:
        """Run the detector with another correction, and adopt that if it is consistently better."""
        if not self._gains:
            self._candidate = next(c for c in self._candidates if c != self.correction)
        candidate = self._candidate
        self._initial_probe_count -= 1
        self._last_probe_s = frame.stamp_s
        image = ThermalNormalizer(detectors.normalization)(candidate.apply_polarity(frame).image)
        total_turns = quarter_turns + candidate.quarter_turns
        detections = detectors.detect("thermal", image, frame.size, MIN_EVIDENCE_SCORE, total_turns)
        gain = _measure_evidence(image, detections) - current_evidence
        self._gains = [*self._gains, gain] if gain > 0 else []
        if len(self._gains) >= MIN_PROBE_COUNT and sum(self._gains) >= SWITCH_EVIDENCE:
            self.correction, self._confirmation, self._gains = candidate, 0.0, []
            log.warning("detected that the thermal image is %s, and corrected for it", candidate)


def _measure_evidence(image: Array, detections: Detections) -> float:
    """Sum the cubed scores of high-confidence boxes that are warmer than their surroundings.

    `image` is normalized, so warm pixels are dark.
    """
    detections = detections.filter_by_score(MIN_EVIDENCE_SCORE)
    evidence = 0.0
    for xyxy, score in zip(detections.xyxy.astype(int).tolist(), detections.scores, strict=True):
        left, top, right, bottom = xyxy
        margin = min(right - left, bottom - top) // 2 + 1
        inside = image[top : bottom + 1, left : right + 1]
        around = image[
            max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin
        ]
        if inside.size and inside.mean() < around.mean() - MIN_CONTRAST_LEVELS:
            evidence += float(score) ** 3
    return evidence
