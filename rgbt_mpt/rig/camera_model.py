"""A camera's intrinsics and lens distortion, as in sensor_msgs/CameraInfo."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import validate_fields
from rgbt_mpt.frames import Array, Size, format_size
from rgbt_mpt.rig.distortion import LensDistortion

log = logging.getLogger(__name__)

MAX_TELEMETRY_ROWS = 4
_USB_CAM_SAMPLE = (438.78, -0.3620)
"""The fx and k1 of the sample calibration that usb_cam publishes for any camera."""
_RECTIFIED_TOPIC = re.compile(r"(^|[/_])(rect|rectified|undistorted)($|[/_])")
_MODEL_ALIASES = {
    "": "plumb_bob",
    "radtan": "plumb_bob",
    "opencv_radial_tangential": "plumb_bob",
    "equi": "equidistant",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
}

_get_lens_distortion = lru_cache(maxsize=16)(LensDistortion)


class CameraModel(BaseModel):
    """`cx` and `cy` count from the center of the first pixel; points count from its corner."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    model: Literal["plumb_bob", "rational_polynomial", "equidistant"] = "plumb_bob"

    @model_validator(mode="after")
    def _validate_coefficient_count(self) -> CameraModel:
        allowed_counts = (4,) if self.model == "equidistant" else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in allowed_counts:
            raise ValueError(
                f"distortion has {len(self.distortion)} coefficients, but {self.model} takes "
                f"{' or '.join(map(str, allowed_counts))}"
            )
        return self

    @staticmethod
    def from_field_of_view(degrees: float, size: Size) -> CameraModel:
        """Create a distortion-free model from the horizontal field of view."""
        focal_px = size[0] / 2 / np.tan(np.radians(degrees) / 2)
        return CameraModel(fx=focal_px, fy=focal_px, cx=size[0] / 2 - 0.5, cy=size[1] / 2 - 0.5)

    @staticmethod
    def from_matrix(
        matrix: Array, coefficients: Sequence[float], model_name: str, origin: object
    ) -> CameraModel:
        """Create a model from a K or P `matrix`. A BadInputError starts with `origin`."""
        fields: dict[str, Any] = {"fx": matrix[0, 0], "fy": matrix[1, 1]}
        fields |= {"cx": matrix[0, 2], "cy": matrix[1, 2]}
        if any(coefficients):
            model_name = _MODEL_ALIASES.get(model_name.lower(), model_name.lower())
            # RealSense pads the 4 equidistant coefficients with a zero.
            is_padded = model_name == "equidistant" and not any(coefficients[4:])
            fields["distortion"] = tuple(map(float, coefficients[: 4 if is_padded else None]))
            fields["model"] = model_name
        return validate_fields(CameraModel, fields, origin)

    @staticmethod
    def from_camera_info(
        info: Any, size: Size, camera: str, image_topic: str = ""
    ) -> CameraModel | None:
        """Create the model of the `size` images on `image_topic`, from a ROS 1 or ROS 2 `info`.

        A rectified topic uses P. Return None, with a warning, if `info` cannot apply.
        """
        origin = f"the {camera} camera_info is ignored"
        k, d, p = (
            getattr(info, name if hasattr(info, "k") else name.upper(), []) for name in "kdp"
        )
        try:
            if not k[0] > 0:
                raise BadInputError(f"{origin}: K is zero, so the camera is uncalibrated")
            if len(d) and np.allclose((k[0], d[0]), _USB_CAM_SAMPLE, rtol=2e-3):
                raise BadInputError(f"{origin}: it is usb_cam's sample calibration")
            matrix = np.reshape(k, (3, 3))
            if _RECTIFIED_TOPIC.search(image_topic):
                matrix, d = np.reshape(p, (3, 4)) if any(p) else matrix, ()
            model = CameraModel.from_matrix(matrix, d, info.distortion_model, origin)
            return _apply_roi_and_binning(model, info, size, origin)
        except BadInputError as error:
            log.warning("%s", error)
            return None

    def crop_and_scale(self, offset_px: Sequence[float], scale: Sequence[float]) -> CameraModel:
        """Return the model of an image that is cropped at `offset_px` (x, y), and then resized."""
        cx, cy = ((self.matrix[:2, 2] - offset_px) * scale - 0.5).tolist()
        fx, fy = float(self.fx * scale[0]), float(self.fy * scale[1])
        return self.model_copy(update={"fx": fx, "fy": fy, "cx": cx, "cy": cy})

    @property
    def matrix(self) -> Array:
        """K for coordinates that count from the corner of the first pixel, as boxes do."""
        return np.array([[self.fx, 0, self.cx + 0.5], [0, self.fy, self.cy + 0.5], [0, 0, 1]])

    def compute_rays(self, points: Array) -> Array:
        """Convert pixels (N x 2) to x/z and y/z in the optical frame."""
        normalized = self._normalize(points)
        if not self.distortion or not len(points):
            return normalized
        return self._lens_distortion.undistort(normalized)

    def undistort_points(self, points: Array) -> Array:
        """Map pixels (N x 2) to those of a pinhole camera with the same matrix."""
        return self._denormalize(self.compute_rays(points)) if self.distortion else points

    def distort_points(self, points: Array) -> Array:
        """Invert `undistort_points`."""
        if not self.distortion or not len(points):
            return points
        return self._denormalize(self._lens_distortion.distort(self._normalize(points)))

    @property
    def _lens_distortion(self) -> LensDistortion:
        return _get_lens_distortion(self.distortion, self.model == "equidistant")

    def _normalize(self, points: Array) -> Array:
        return (points - self.matrix[:2, 2]) / (self.fx, self.fy)

    def _denormalize(self, normalized: Array) -> Array:
        return normalized * (self.fx, self.fy) + self.matrix[:2, 2]


def _apply_roi_and_binning(model: CameraModel, info: Any, size: Size, origin: str) -> CameraModel:
    def matches_image(width: int, height: int) -> bool:
        # Removing telemetry rows below the image does not change the intrinsics.
        return width == size[0] and 0 <= height - size[1] <= MAX_TELEMETRY_ROWS

    # Some drivers report binning beside a calibration that is already for the binned size.
    if matches_image(info.width, info.height):
        return model
    roi, binning = info.roi, (max(info.binning_x, 1), max(info.binning_y, 1))
    expected_size = (
        (roi.width or info.width) // binning[0],
        (roi.height or info.height) // binning[1],
    )
    if not matches_image(*expected_size):
        raise BadInputError(
            f"{origin}: it describes {format_size(expected_size)} images, "
            f"but the images are {format_size(size)}"
        )
    return model.crop_and_scale((roi.x_offset, roi.y_offset), (1 / binning[0], 1 / binning[1]))
