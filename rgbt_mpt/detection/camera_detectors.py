"""Each camera's detector, with its preprocessing, input size and score threshold."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from rgbt_mpt.detection.detector import Detector, get_input_side
from rgbt_mpt.detection.export_cache import open_detector
from rgbt_mpt.detection.model_directory import Model
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.frames import CAMERAS, TRACKING_WIDTH, Array, Camera, Frame, Size
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.rotation import detect_upright
from rgbt_mpt.settings import DetectorSettings, TrackingSettings

log = logging.getLogger(__name__)


class CameraDetectors:
    """The model's two detectors; without a model, the base detector on both cameras."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self.model = Model.open(Path(settings.model).expanduser()) if settings.model else None
        self.normalization = (
            self.model.manifest.normalization if self.model else NormalizationConfig()
        )
        self._reported_format = ""
        self._normalizer = ThermalNormalizer(self.normalization)
        if self.model:
            paths = {camera: self.model.get_detector_path(camera) for camera in CAMERAS}
            self.detectors = {
                camera: Detector.from_file(path, settings) for camera, path in paths.items()
            }
        else:
            self.detectors = dict.fromkeys(CAMERAS, open_detector(settings.base_detector, settings))

    @property
    def device(self) -> str:
        return self.detectors["thermal"].device

    def get_input_side(self, camera: Camera, size: Size) -> int:
        """The longer side of the network input for frames of `size`."""
        if self.model:
            return self.model.get_input_side(camera, size, self._settings)
        return get_input_side(camera, size, self._settings)

    def get_start_score(self, camera: Camera, settings: TrackingSettings) -> float:
        """The score that starts a track: `thermal_score` has priority, then the model's value."""
        if camera == "thermal" and self.model and not settings.thermal_score:
            return self.model.manifest.thermal_score or settings.get_start_score(camera)
        return settings.get_start_score(camera)

    def prepare_image(self, frame: Frame, stills: bool = False) -> Array:
        """Return the 8-bit image for the detector. `stills` disables temporal smoothing."""
        if frame.camera == "thermal":
            self._warn_on_format_change(frame)
            return self._normalizer(frame.image, None if stills else frame.stamp_s)
        input_side = self._settings.rgb_input
        return frame.image if input_side <= TRACKING_WIDTH else frame.decode(input_side)

    def detect(
        self, camera: Camera, image: Array, size: Size, min_score: float, quarter_turns: int = 0
    ) -> Detections:
        """Return boxes in the pixels of `size`. `quarter_turns` sets `image` upright."""
        detector, input_side = self.detectors[camera], self.get_input_side(camera, size)
        return detect_upright(
            lambda upright, upright_size: detector(upright, input_side, min_score, upright_size),
            image,
            size,
            quarter_turns,
        )

    def prepare(self, camera: Camera, size: Size, quarter_turns: int = 0) -> None:
        """Compile the network for `size`, so that the first frame after a switch is not late."""
        self.detect(camera, np.zeros(size[::-1], np.uint8), size, 0.5, quarter_turns)

    def _warn_on_format_change(self, frame: Frame) -> None:
        expected = self.model.manifest.thermal_form if self.model else ""
        actual = frame.description
        if expected and frame.encoding and actual not in (expected, self._reported_format):
            self._reported_format = actual
            log.warning("the student was trained on %s frames, not %s", expected, actual)
