"""A window of both cameras' frames, reduced to what calibration needs."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event

import cv2
import numpy as np

from rgbt_mpt.calibration.delay import MAX_DELAY_S
from rgbt_mpt.calibration.sequences import BoxSequence, ImageSequence, spread_indices
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, Size, get_image_size
from rgbt_mpt.geometry.boxes import Detections, get_box_sizes
from rgbt_mpt.geometry.homography import map_boxes, transform_points
from rgbt_mpt.geometry.resize import resize_image, scale_size
from rgbt_mpt.geometry.rotation import get_rotation_matrix, rotate_image, rotate_size
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import LightingSettings
from rgbt_mpt.sources.camera_offset import CameraOffsetEstimator
from rgbt_mpt.sources.stream_monitor import StreamMonitor, TimestampOrder
from rgbt_mpt.switching.lighting_classifier import measure_lighting

WINDOW_S = 30.0
MIN_RATE_HZ = 3.0
"""For a slower camera the window grows until it has as many frames as at this rate."""
MAX_IMAGE_COUNT = 1100
WORKING_SIDE_PX = {"rgb": 400, "thermal": 240}
IMAGE_INTERVAL_S = {"rgb": 0.03, "thermal": 0.06}
DETECTION_SIDE_PX = 640
DETECTION_INTERVAL_S = 0.11
ORIENTATION_SAMPLE_COUNT = 8
UNROTATED_PRIOR = 1.3
MIN_SCORE = 0.25

CameraModels = Mapping[Camera, CameraModel | None]


@dataclass(frozen=True, eq=False)
class CameraSequence:
    """One camera's images and boxes in working coordinates: undistorted, downscaled and upright."""

    images: ImageSequence
    boxes: BoxSequence
    quarter_turns: int
    from_camera: Array
    """The 3x3 matrix from the camera's undistorted pixels to working coordinates."""
    camera_size: Size
    lens: CameraModel | None


@dataclass
class _CameraBuffer:
    size: Size
    frame_count: int = 0
    monitor: StreamMonitor = field(default_factory=StreamMonitor)
    images: dict[float, Array] = field(default_factory=dict)
    """Grayscale images by stamp, for edge alignment."""
    jpegs: dict[float, Array] = field(default_factory=dict)
    """Encoded detector inputs by stamp."""


class CalibrationBuffer:
    """Accepts frames until `is_full`. Detection is deferred until its results are read."""

    def __init__(
        self,
        detectors: CameraDetectors,
        settings: LightingSettings,
        camera_models: CameraModels,
        window_s: float = WINDOW_S,
        stop_event: Event | None = None,
    ) -> None:
        self._detectors, self._settings, self._camera_models = detectors, settings, camera_models
        self._window_s, self._stop_event = window_s, stop_event
        self._buffers: dict[Camera, _CameraBuffer] = {}
        self._offset_estimator = CameraOffsetEstimator()
        self.dark_frame_count = 0
        self.is_full = False

    def add_frame(self, frame: Frame) -> None:
        camera, stamp_s = frame.camera, frame.stamp_s
        buffer = self._buffers.setdefault(camera, _CameraBuffer(frame.size))
        order = buffer.monitor.classify_timestamp(stamp_s)
        is_discontinuous = order == TimestampOrder.RESTART or frame.size != buffer.size
        self.is_full |= is_discontinuous or self._is_window_complete(buffer, stamp_s)
        if self.is_full or order == TimestampOrder.LATE:
            return
        buffer.frame_count += 1
        self._offset_estimator.add(frame)
        if stamp_s - next(reversed(buffer.images), -np.inf) < IMAGE_INTERVAL_S[camera]:
            return
        buffer.monitor.update_freeze_state(frame)
        is_dark = camera == "rgb" and not measure_lighting(frame, self._settings).usable
        self.dark_frame_count += is_dark
        if is_dark or buffer.monitor.frozen:
            return
        image = self._detectors.prepare_image(frame)
        if stamp_s - next(reversed(buffer.jpegs), -np.inf) >= DETECTION_INTERVAL_S:
            small = resize_image(image, _limit_size(frame.size, DETECTION_SIDE_PX))
            buffer.jpegs[stamp_s] = cv2.imencode(".jpg", small)[1]
        gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
        size = _limit_size(frame.size, WORKING_SIDE_PX[camera])
        buffer.images[stamp_s] = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)

    def raise_if_cancelled(self) -> None:
        """Raise CancelledError if `stop_event` is set. Long computations poll this."""
        if self._stop_event and self._stop_event.is_set():
            raise CancelledError

    @property
    def duration_s(self) -> float:
        """The time span of the usable images, for the camera with the shorter one."""
        return min(
            max(stamps, default=0) - min(stamps, default=0) for stamps in self._list_stamps()
        )

    @property
    def image_count(self) -> int:
        """The number of usable images, for the camera with fewer."""
        return min(map(len, self._list_stamps()))

    @property
    def clock_offset_s(self) -> float:
        """The center of the delay search: 0, unless the arrival order shows unrelated clocks."""
        offset_s = self._offset_estimator.offset_s or 0.0
        return offset_s if abs(offset_s) > MAX_DELAY_S else 0.0

    @property
    def has_people(self) -> bool:
        return max(self._orientation_scores["rgb"]) > 0

    @cached_property
    def sequences(self) -> dict[Camera, CameraSequence]:
        return {camera: self._create_sequence(camera) for camera in CAMERAS}

    def _list_stamps(self) -> list[list[float]]:
        return [list(self._buffers[c].images) if c in self._buffers else [] for c in CAMERAS]

    def _is_window_complete(self, buffer: _CameraBuffer, stamp_s: float) -> bool:
        frame_count = min(other.frame_count for other in self._buffers.values())
        has_enough_frames = frame_count >= MIN_RATE_HZ * self._window_s
        is_elapsed = stamp_s - next(iter(buffer.images), stamp_s) > self._window_s
        return (is_elapsed and has_enough_frames) or len(buffer.images) >= MAX_IMAGE_COUNT

    @cached_property
    def _orientation_scores(self) -> dict[Camera, list[float]]:
        """The detector's confidence in standing people after 0, 1, 2 and 3 quarter turns."""

        def compute_score(camera: Camera, quarter_turns: int) -> float:
            jpegs = list(self._buffers[camera].jpegs.values())
            indices = spread_indices(len(jpegs), ORIENTATION_SAMPLE_COUNT)
            detections = Detections.concatenate(
                *(self._detect_people(camera, jpegs[index], quarter_turns) for index in indices)
            )
            is_standing = get_box_sizes(detections.xyxy).argmax(axis=1) != quarter_turns % 2
            prior = UNROTATED_PRIOR if quarter_turns == 0 else 1.0
            return prior * float((detections.scores[is_standing] ** 3).sum())

        return {camera: [compute_score(camera, turns) for turns in range(4)] for camera in CAMERAS}

    def _detect_people(self, camera: Camera, jpeg: Array, quarter_turns: int) -> Detections:
        self.raise_if_cancelled()
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))
        return self._detectors.detect(
            camera, image, self._buffers[camera].size, MIN_SCORE, quarter_turns
        )

    def _create_sequence(self, camera: Camera) -> CameraSequence:
        buffer, lens = self._buffers[camera], self._camera_models.get(camera)
        lens = lens if lens and lens.distortion else None
        quarter_turns = int(np.argmax(self._orientation_scores[camera]))
        images = list(buffer.images.values())
        size = get_image_size(images[0])
        scale = np.divide(size, buffer.size)
        if lens:
            images = _undistort_images(images, lens.crop_and_scale((0, 0), scale.tolist()))
        from_camera = get_rotation_matrix(size, quarter_turns) @ np.diag([*scale, 1])

        def to_working(points: Array) -> Array:
            return transform_points(from_camera, lens.undistort_points(points) if lens else points)

        detections = [
            self._detect_people(camera, jpeg, quarter_turns) for jpeg in buffer.jpegs.values()
        ]
        return CameraSequence(
            images=ImageSequence(
                np.array(list(buffer.images)),
                [rotate_image(image, quarter_turns) for image in images],
            ),
            boxes=BoxSequence(
                np.array(list(buffer.jpegs)),
                [replace(d, xyxy=map_boxes(d.xyxy, to_working)) for d in detections],
                rotate_size(size, quarter_turns),
            ),
            quarter_turns=quarter_turns,
            from_camera=from_camera,
            camera_size=buffer.size,
            lens=lens,
        )


def _limit_size(size: Size, max_side_px: int) -> Size:
    return scale_size(size, min(max(size), max_side_px))


def _undistort_images(images: list[Array], lens: CameraModel) -> list[Array]:
    height, width = images[0].shape
    pixel_centers = np.mgrid[:height, :width][::-1].reshape(2, -1).T + 0.5
    lookup = (lens.distort_points(pixel_centers) - 0.5).astype(np.float32)
    map_x, map_y = lookup.T.reshape(2, height, width)
    return [
        cv2.remap(i, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for i in images
    ]
