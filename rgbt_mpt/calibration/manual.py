"""Rigs from a user's point correspondences or homography matrix."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.calibration.homography_fit import REFERENCE_SIDE_PX
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.tables import read_table
from rgbt_mpt.file_io.text_formats import validate_fields
from rgbt_mpt.frames import CAMERAS, Array, Camera, Size, format_size
from rgbt_mpt.geometry.homography import transform_points
from rgbt_mpt.rig.rig import Rig

MAX_POINT_ERROR_PX = 3.0
_COLUMN_PATTERNS = [
    (camera, axis) for camera in ("rgb|colou?r|vis", "therm|ir") for axis in ("x|u", "y|v")
]


def load_rig_from_matrix(path: Path, sizes: Mapping[Camera, Size], delay_s: float) -> Rig:
    """Read a 3x3 homography from RGB to thermal pixels."""
    _, values = read_table(path, min_column_count=3)
    if values.size != 9:
        raise BadInputError(f"{path} has {values.size} numbers, expected the 9 of a 3x3 matrix")
    return create_rig(path, sizes, rgb_to_thermal=values.reshape(3, 3), thermal_delay=delay_s)


def load_rig_from_points(path: Path, sizes: Mapping[Camera, Size], delay_s: float) -> Rig:
    """Fit a homography to rows of rgb_x, rgb_y, thermal_x, thermal_y."""
    header, rows = read_table(path, min_column_count=4)
    if len(rows) < 4:
        raise BadInputError(f"{path} has {len(rows)} point pairs, expected at least 4")
    rgb, thermal = np.hsplit(rows[:, _find_column_indices(path, header, rows.shape[1])], 2)
    for camera, points in zip(CAMERAS, (rgb, thermal), strict=True):
        _validate_points(path, points, camera, sizes[camera])
    homography = cv2.findHomography(rgb, thermal)[0]
    if homography is None:
        raise BadInputError(f"{path}: no homography fits these points")
    errors_px = np.linalg.norm(transform_points(homography, rgb) - thermal, axis=1)
    limit_px = MAX_POINT_ERROR_PX * max(sizes["thermal"]) / REFERENCE_SIDE_PX
    if errors_px.max() > limit_px:
        raise BadInputError(
            f"{path}: pair {errors_px.argmax() + 1} has a reprojection error of "
            f"{errors_px.max():.1f} px, above the limit of {limit_px:.1f} px"
        )
    return create_rig(path, sizes, rgb_to_thermal=homography, thermal_delay=delay_s)


def create_rig(origin: object, sizes: Mapping[Camera, Size], **fields: object) -> Rig:
    """Validate a rig's `fields`. A BadInputError starts with `origin`."""
    size_fields = {f"{camera}_size": size for camera, size in sizes.items()}
    return validate_fields(Rig, {**size_fields, **fields}, origin)


def _validate_points(path: Path, points: Array, camera: Camera, size: Size) -> None:
    is_inside = ((points >= -1) & (points <= np.add(size, 1))).all(axis=1)
    if not is_inside.all():
        raise BadInputError(
            f"{path}: pair {is_inside.argmin() + 1} lies outside the "
            f"{format_size(size)} {camera} image"
        )
    major, minor = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    if minor <= 0.02 * major:
        raise BadInputError(
            f"{path}: the {camera} points are collinear; spread them over the image"
        )


def _find_column_indices(path: Path, header: list[str], column_count: int) -> list[int]:
    def matches_name(name: str, camera: str, axis: str) -> bool:
        remainder, replacement_count = re.subn(rf"({camera})(al|ible)?", "", name)
        return bool(replacement_count and re.search(axis, remainder))

    candidates = [
        [index for index, name in enumerate(header) if matches_name(name, *patterns)]
        for patterns in _COLUMN_PATTERNS
    ]
    if len(header) == column_count and all(len(indices) == 1 for indices in candidates):
        return [indices[0] for indices in candidates]
    if column_count != 4:
        raise BadInputError(
            f"{path} has {column_count} columns; "
            "name rgb_x, rgb_y, thermal_x and thermal_y in a header"
        )
    return [0, 1, 2, 3]
