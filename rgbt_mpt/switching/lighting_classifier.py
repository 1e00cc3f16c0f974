"""Classification of an RGB frame as usable or unusable for person detection."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from rgbt_mpt.frames import Array, Frame
from rgbt_mpt.settings import LightingSettings
from rgbt_mpt.switching.faults import CameraFault

SAMPLE_WIDTH = 160
GLARE_LEVEL = 250
MAX_GLARE_FRACTION = 0.7
MIN_CONTRAST = 24.0
MAX_NOISE_TO_CONTRAST_RATIO = 0.07
USABLE_SCORE = 0.5
RECOVERY_SCORE = 0.55


@dataclass(frozen=True)
class Lighting:
    stamp_ns: int
    usable: bool
    score: float
    """0 to 1: 0.5 if the worst measurement is at its threshold, and 1 at twice that margin."""
    reason: str
    """"lit", or the value of a `CameraFault`."""

    @property
    def fault(self) -> CameraFault | None:
        if self.usable:
            return None
        # Another publisher on the `lighting` topic may use its own reason text.
        return next((fault for fault in CameraFault if fault == self.reason), CameraFault.DARK)


def measure_lighting(frame: Frame, settings: LightingSettings) -> Lighting:
    """Classify one RGB frame, without hysteresis."""
    image = frame.image
    stride = max(2, image.shape[1] // SAMPLE_WIDTH)
    brightness = _sample_brightness(image, image.shape[1] // stride * 2, image.shape[0] // stride)
    low, median, high = _compute_quantiles(cv2.blur(brightness, (7, 3)), (0.01, 0.5, 0.99))
    contrast = high - low
    glare_fraction = np.count_nonzero(brightness >= GLARE_LEVEL) / brightness.size
    noise = max(_estimate_noise(brightness), 1e-6)
    margins = {
        # The median, because a lamp or headlights raise the mean of a dark scene.
        CameraFault.DARK: median / settings.dark_level if settings.dark_level else 2.0,
        CameraFault.GLARE: (1 - glare_fraction) / (1 - MAX_GLARE_FRACTION),
        CameraFault.LOW_CONTRAST: contrast / MIN_CONTRAST,
        CameraFault.NOISY: MAX_NOISE_TO_CONTRAST_RATIO * contrast / noise,
    }
    score = float(min(*margins.values(), 2.0)) * USABLE_SCORE
    reason = next((fault.value for fault, margin in margins.items() if margin < 1), "lit")
    return Lighting(frame.stamp_ns, score >= USABLE_SCORE, score, reason)


def measure_dark_fraction(image: Array, settings: LightingSettings) -> float:
    """Return the fraction of a BGR `image` that lies in regions below `dark_level`."""
    brightness = cv2.blur(_sample_brightness(image, 64, 48), (5, 5))
    return np.count_nonzero(brightness < settings.dark_level) / brightness.size


class LightingClassifier:
    """`measure_lighting` with hysteresis: unusable at once, and usable after `recover_s`."""

    def __init__(self, settings: LightingSettings) -> None:
        self.settings = settings
        self._last_unusable: Lighting | None = None

    def classify(self, frame: Frame) -> Lighting:
        lighting, last_unusable = measure_lighting(frame, self.settings), self._last_unusable
        if not lighting.usable:
            self._last_unusable = lighting
        elif last_unusable is not None:
            elapsed_s = (lighting.stamp_ns - last_unusable.stamp_ns) / 1e9
            recovering = replace(lighting, usable=False, reason=last_unusable.reason)
            if lighting.score < RECOVERY_SCORE or elapsed_s < 0:
                self._last_unusable = recovering
                return recovering
            if elapsed_s < self.settings.recover_s:
                return recovering
            self._last_unusable = None
        return lighting


def _sample_brightness(image: Array, width: int, height: int) -> Array:
    """Return the maximum over the color channels. Nearest-neighbor sampling keeps the noise."""
    sample = cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST)
    blue, green, red = cv2.split(sample)
    return cv2.max(cv2.max(blue, green), red)


def _compute_quantiles(image: Array, quantiles: tuple[float, ...]) -> list[int]:
    cumulative_counts = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel().cumsum()
    return list(np.searchsorted(cumulative_counts, np.multiply(quantiles, image.size)).tolist())


def _estimate_noise(brightness: Array) -> float:
    """Return the mean gradient of the flattest cells: noise is in all cells, and texture is not."""
    gradients = cv2.absdiff(brightness[:, 1:], brightness[:, :-1]).astype(np.float32)
    cell_means = np.sort(cv2.resize(gradients, (8, 6), interpolation=cv2.INTER_AREA), axis=None)
    return float(cell_means[len(cell_means) // 8])
