"""The rig: the RGB-thermal calibration, as a homography, a delay and optional lens models."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_text
from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, Size, format_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.homography import map_boxes, transform_points
from rgbt_mpt.rig.camera_model import CameraModel

PositiveInt = Annotated[int, Field(gt=0)]
Row = tuple[float, float, float]

PERSON_ASPECT_RATIO = 3.0
"""The height of a standing person's box divided by its width."""
MAX_ABSOLUTE_DELAY_S = 1e10
"""One clock may count from boot and the other from 1970."""
MAX_CONDITION_NUMBER = 1e5
MIN_SHARED_FRACTION = 0.01
_DOWN_DIRECTIONS = np.array([[0, 1], [-1, 0], [0, -1], [1, 0]])
"""The direction of gravity in an image that needs 0, 1, 2 or 3 quarter turns to be upright."""


class Rig(BaseModel):
    """Pixel coordinates have their origin at the top left corner of the first pixel."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    rgb_size: tuple[PositiveInt, PositiveInt]
    thermal_size: tuple[PositiveInt, PositiveInt]
    rgb_to_thermal: tuple[Row, Row, Row]
    thermal_delay: float = Field(default=0.0, ge=-MAX_ABSOLUTE_DELAY_S, le=MAX_ABSOLUTE_DELAY_S)
    """Seconds: the thermal stamp minus the RGB stamp of the same instant."""
    parallax: tuple[float, float] = (0.0, 0.0)
    """The shift of a person in thermal pixels, per RGB pixel of their height."""
    rgb_turns: int = Field(default=0, ge=0, le=3)
    """Counterclockwise quarter turns that make the RGB image upright."""
    rgb_lens: CameraModel | None = None
    thermal_lens: CameraModel | None = None
    error_px: float | None = None
    """The median error in thermal pixels on correspondences that were held out of the fit."""
    covered: tuple[float, float, float, float] | None = None
    """The bounds of the fit's inliers, as xyxy in RGB pixels."""

    @field_validator("rgb_to_thermal", mode="before")
    @classmethod
    def _convert_to_rows(cls, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.tolist()
        is_flat = isinstance(value, list) and len(value) == 9
        return [value[:3], value[3:6], value[6:]] if is_flat else value

    @model_validator(mode="after")
    def _validate_homography(self) -> Rig:
        to_fractions = np.diag([*np.divide(1, self.thermal_size), 1])
        condition = np.linalg.cond(to_fractions @ self.homography @ np.diag([*self.rgb_size, 1]))
        if condition > MAX_CONDITION_NUMBER:
            raise ValueError(
                f"rgb_to_thermal is singular: its condition number is {condition:.1g}, "
                f"above the limit of {MAX_CONDITION_NUMBER:.0e}"
            )
        corners = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) * (*self.thermal_size, 1)
        depths = corners @ self.inverse[2]
        if depths.min() * depths.max() <= 0:
            raise ValueError("rgb_to_thermal maps a line of the thermal image to infinity")
        smaller_area = min(boxes.get_box_areas(self.get_camera_bounds(c)) for c in CAMERAS)
        if boxes.get_box_areas(self.shared_bounds) < MIN_SHARED_FRACTION * smaller_area:
            raise ValueError(
                f"with rgb_to_thermal, the fields of view overlap by less than "
                f"{MIN_SHARED_FRACTION:.0%}; the matrix may be inverted"
            )
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rig) and self.model_dump() == other.model_dump()

    @staticmethod
    def aligned(rgb_size: Size, thermal_size: Size) -> Rig:
        """Create the rig of cameras with the same field of view and no delay."""
        scaling = np.diag([*np.divide(thermal_size, rgb_size), 1.0])
        return Rig(rgb_size=rgb_size, thermal_size=thermal_size, rgb_to_thermal=scaling.tolist())

    @staticmethod
    def load(path: Path) -> Rig:
        return validate_fields(Rig, read_yaml(path), path)

    def save(self, path: Path) -> None:
        content = self.model_dump(mode="json", exclude_none=True)
        write_text(path, yaml.safe_dump(content, default_flow_style=None, sort_keys=False))

    def with_overrides(self, **values: Any) -> Rig:
        return Rig.model_validate({**self.model_dump(), **values})

    @property
    def sizes(self) -> dict[Camera, Size]:
        return {"rgb": self.rgb_size, "thermal": self.thermal_size}

    def validate_sizes(self, sizes: Mapping[Camera, Size], origin: object) -> None:
        """Raise BadInputError, starting with `origin`, if the rig is for other image `sizes`."""
        for camera, size in sizes.items():
            if size != self.sizes[camera]:
                raise BadInputError(
                    f"{origin}: {camera}_size is {format_size(self.sizes[camera])}, "
                    f"but the {camera} camera gives {format_size(size)}"
                )

    def get_reference_time_s(self, frame: Frame) -> float:
        """Return the time of `frame` on the RGB camera's clock."""
        return frame.stamp_s - (self.thermal_delay if frame.camera == "thermal" else 0.0)

    @cached_property
    def homography(self) -> Array:
        return np.array(self.rgb_to_thermal)

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.homography)

    @cached_property
    def _thermal_bounds(self) -> Array:
        return map_boxes(boxes.get_image_bounds(self.thermal_size)[None], self.points_to_rgb)[0]

    def get_camera_bounds(self, camera: Camera) -> Array:
        """Return the field of view of `camera` as xyxy in RGB pixels."""
        return boxes.get_image_bounds(self.rgb_size) if camera == "rgb" else self._thermal_bounds

    @property
    def shared_bounds(self) -> Array:
        return boxes.clip_boxes(self.get_camera_bounds("thermal"), self.get_camera_bounds("rgb"))

    @cached_property
    def quarter_turns(self) -> dict[Camera, int]:
        """Counterclockwise quarter turns that make each camera's image upright."""
        center = boxes.get_box_centers(self.shared_bounds)
        endpoints = self.points_to_thermal(center + [[0, 0], _DOWN_DIRECTIONS[self.rgb_turns]])
        thermal_turns = int(np.argmax(_DOWN_DIRECTIONS @ (endpoints[1] - endpoints[0])))
        return {"rgb": self.rgb_turns, "thermal": thermal_turns}

    def points_to_thermal(self, points: Array) -> Array:
        """Map RGB pixels (N x 2) of distant points, which have no parallax."""
        return _map_points(points, self.rgb_lens, self.homography, self.thermal_lens)

    def points_to_rgb(self, points: Array) -> Array:
        return _map_points(points, self.thermal_lens, self.inverse, self.rgb_lens)

    def boxes_to_thermal(self, xyxy: Array) -> Array:
        """Map RGB boxes of people (N x 4), with the parallax that their heights imply."""
        heights = estimate_person_heights(xyxy, self.get_camera_bounds("rgb"), self.rgb_turns)
        return map_boxes(xyxy, self.points_to_thermal) + heights[:, None] * (self.parallax * 2)

    def boxes_to_rgb(self, xyxy: Array) -> Array:
        mapped = map_boxes(xyxy, self.points_to_rgb)
        if not any(self.parallax):
            return mapped
        heights = estimate_person_heights(mapped, self._thermal_bounds, self.rgb_turns)
        return map_boxes(xyxy - heights[:, None] * (self.parallax * 2), self.points_to_rgb)

    def warp_thermal_to_rgb(self, image: Array, size: Size) -> Array:
        """Warp a thermal `image` into the RGB field of view, rendered at `size`."""
        rows, columns = np.mgrid[: size[1], : size[0]] + 0.5
        points = np.stack([columns, rows], -1).reshape(-1, 2) * np.divide(self.rgb_size, size)
        lookup = (self.points_to_thermal(points) - 0.5).reshape(size[1], size[0], 2)
        return cv2.remap(image, lookup.astype(np.float32), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


def estimate_person_heights(xyxy: Array, bounds: Array, quarter_turns: int = 0) -> Array:
    """Return full-body heights in pixels, from the width where `bounds` truncates the height."""
    vertical_axis = 1 - quarter_turns % 2
    sizes = boxes.get_box_sizes(xyxy)
    is_truncated = boxes.find_truncated_edges(xyxy, bounds)[:, vertical_axis::2].any(axis=1)
    from_width = PERSON_ASPECT_RATIO * sizes[:, 1 - vertical_axis]
    return np.maximum(sizes[:, vertical_axis], is_truncated * from_width)


def _map_points(
    points: Array, source: CameraModel | None, homography: Array, target: CameraModel | None
) -> Array:
    mapped = transform_points(homography, source.undistort_points(points) if source else points)
    return target.distort_points(mapped) if target else mapped
