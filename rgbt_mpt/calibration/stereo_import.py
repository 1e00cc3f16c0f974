"""Conversion of a stereo calibration to a rig, and its comparison with a rig from the images."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np

from rgbt_mpt.calibration.homography_fit import REFERENCE_SIDE_PX, create_point_grid
from rgbt_mpt.calibration.manual import create_rig
from rgbt_mpt.calibration.stereo_files import CalibratedCamera, read_stereo_calibration
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Camera, Size, format_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.rig.camera_model import MAX_TELEMETRY_ROWS, CameraModel
from rgbt_mpt.rig.rig import PERSON_ASPECT_RATIO, Rig

PERSON_HEIGHT_M = 1.7
MAX_OFFSET_PX = 1.5
TEST_HEIGHT_FRACTION = 0.25
"""The height of the boxes on which two rigs are compared, relative to the shared field of view."""
_THERMAL_NAME = re.compile(r"therm|lwir|boson|lepton|tau2|(?<![a-z])t?ir(?![a-z])", re.IGNORECASE)


def load_stereo_rigs(paths: Sequence[Path], sizes: Mapping[Camera, Size]) -> list[Rig]:
    """Return a rig for each plausible assignment of the calibrated cameras to RGB and thermal."""
    cameras, origin = read_stereo_calibration(paths), ", ".join(map(str, paths))
    assignments = list(permutations(cameras, 2))
    named = [
        (rgb, thermal)
        for rgb, thermal in assignments
        if _THERMAL_NAME.search(thermal.name) and not _THERMAL_NAME.search(rgb.name)
    ]
    rigs, errors = [], []
    for rgb, thermal in named or assignments:
        try:
            rigs.append(_convert_to_rig(rgb, thermal, sizes, origin))
        except BadInputError as error:
            errors.append(error)
    if not rigs:
        raise errors[0]
    return rigs


def measure_rig_offset_px(rig: Rig, reference: Rig) -> float:
    """Return the mean distance in thermal pixels between the rigs' mappings of person boxes."""
    bounds = reference.shared_bounds
    extent = boxes.get_box_sizes(bounds)
    centers = bounds[:2] + create_point_grid((extent[0], extent[1]))
    half_size = TEST_HEIGHT_FRACTION * extent.min() / 2 * np.array([1 / PERSON_ASPECT_RATIO, 1])
    half_size = half_size[::-1] if reference.rgb_turns % 2 else half_size
    xyxy = np.hstack([centers - half_size, centers + half_size])
    offsets = boxes.get_box_centers(rig.boxes_to_thermal(xyxy) - reference.boxes_to_thermal(xyxy))
    return float(np.linalg.norm(offsets, axis=1).mean())


def get_max_offset_px(thermal_size: Size) -> float:
    """Return the offset from the images up to which an imported calibration is kept."""
    return MAX_OFFSET_PX * max(thermal_size) / REFERENCE_SIDE_PX


def _convert_to_rig(
    rgb: CalibratedCamera, thermal: CalibratedCamera, sizes: Mapping[Camera, Size], origin: str
) -> Rig:
    rgb_model = _scale_to_image(rgb, sizes["rgb"], origin)
    thermal_model = _scale_to_image(thermal, sizes["thermal"], origin)
    pose = thermal.pose @ np.linalg.inv(rgb.pose)
    homography = thermal_model.matrix @ pose[:3, :3] @ np.linalg.inv(rgb_model.matrix)
    # A person of h RGB pixels is at the depth fy * PERSON_HEIGHT_M / h.
    parallax = pose[:2, 3] * (thermal_model.fx, thermal_model.fy) / (rgb_model.fy * PERSON_HEIGHT_M)
    return create_rig(
        origin,
        sizes,
        rgb_to_thermal=homography / homography[2, 2],
        parallax=np.round(parallax, 6).tolist(),
        rgb_lens=rgb_model if rgb_model.distortion else None,
        thermal_lens=thermal_model if thermal_model.distortion else None,
    )


def _scale_to_image(camera: CalibratedCamera, size: Size, origin: str) -> CameraModel:
    """Return the camera's model for images of `size`, which may be uniformly resized."""
    model = camera.model
    if camera.size is None:
        if not (0 < model.cx < size[0] and 0 < model.cy < size[1]):
            raise BadInputError(
                f"{origin}: the principal point ({model.cx:.0f}, {model.cy:.0f}) of {camera.name} "
                f"lies outside the {format_size(size)} images; calibrate at the recorded size"
            )
        return model
    scale = size[0] / max(camera.size[0], 1)
    if not -1 < camera.size[1] * scale - size[1] <= MAX_TELEMETRY_ROWS:
        raise BadInputError(
            f"{origin}: {camera.name} was calibrated at {format_size(camera.size)}, "
            f"whose aspect ratio differs from that of the {format_size(size)} images"
        )
    return model.crop_and_scale((0, 0), (scale, scale))
