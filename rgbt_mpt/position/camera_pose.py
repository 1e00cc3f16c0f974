"""A camera's height and orientation, from the settings and from TF.

Level axes have their origin at the camera: x is right, y is along gravity and z is forward.
Upright axes are the optical axes after the image is rotated so that people stand upright.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.position.transform_buffer import TransformBuffer, TransformError
from rgbt_mpt.settings import PositionSettings

MIN_CAMERA_HEIGHT_M = 0.1
HEIGHT_STD_M = 0.01
BASE_LINK_HEIGHT_STD_M = 0.15
"""REP 105 does not put base_link on the floor; it is often at the wheel axle."""
MAX_PITCH_SINE = np.sin(np.radians(80))

_BODY_FROM_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_QUARTER_TURNS = [
    np.linalg.matrix_power(np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]), count)
    for count in range(4)
]
"""Upright from optical axes, for each count of counterclockwise quarter turns."""


@dataclass(frozen=True, eq=False)
class CameraPose:
    frame_id: str
    quarter_turns: int
    level_from_optical: Array
    """Rotates the rays of the unrotated image into level axes (3 x 3)."""
    frame_from_level: Array
    """Rotates level axes into the axes of `frame_id` (3 x 3)."""
    height_m: float
    """The height above the floor, or 0 if it is unknown."""
    height_std_m: float


def compute_camera_pose(
    settings: PositionSettings,
    transforms: TransformBuffer,
    frame_id: str,
    stamp_ns: int,
    quarter_turns: int = 0,
) -> CameraPose:
    """Combine `camera_height_m` and `camera_pitch_deg` with TF, which supplies what is not set."""
    floor_frame, level_from_frame = _lookup_level_transform(
        settings, transforms, frame_id, stamp_ns
    )
    frame_from_optical = get_frame_from_optical(settings, transforms, frame_id, stamp_ns)
    upright_from_optical = _QUARTER_TURNS[quarter_turns]
    frame_from_upright = frame_from_optical @ upright_from_optical.T
    pitch = np.radians(settings.camera_pitch_deg)
    down = np.array([0, np.cos(pitch), np.sin(pitch)])
    height_m, height_std_m = settings.camera_height_m, HEIGHT_STD_M
    if level_from_frame is not None:
        frame_down = -level_from_frame[2, :3]
        if abs(frame_down @ frame_from_optical[:, 2]) < MAX_PITCH_SINE:
            # A driver may rotate a rolled camera's image, so TF's roll counts modulo 90 degrees.
            frame_from_upright = max(
                (frame_from_optical @ turn.T for turn in _QUARTER_TURNS),
                key=lambda rotation: float(frame_down @ rotation[:, 1]),
            )
            down = down if pitch else frame_down @ frame_from_upright
        if floor_frame and not height_m and level_from_frame[2, 3] >= MIN_CAMERA_HEIGHT_M:
            height_m = float(level_from_frame[2, 3])
            if not settings.floor_frame and floor_frame.endswith("base_link"):
                height_std_m = BASE_LINK_HEIGHT_STD_M
    x, y, z = down.tolist()
    level_from_upright = np.array([[y, -x, 0], [x, y, z], [-z * x, -z * y, 1 - z * z]])
    level_from_upright[::2] /= math.hypot(x, y)
    return CameraPose(
        frame_id=frame_id,
        quarter_turns=quarter_turns,
        level_from_optical=level_from_upright @ upright_from_optical,
        frame_from_level=frame_from_upright @ level_from_upright.T,
        height_m=height_m,
        height_std_m=height_std_m,
    )


def get_frame_from_optical(
    settings: PositionSettings, transforms: TransformBuffer, frame_id: str, stamp_ns: int
) -> Array:
    """Return the rotation (3 x 3) from optical axes to the axes of an image's `frame_id`.

    An image should name an optical frame, but many drivers name a REP 103 body frame.
    """
    if settings.camera_axes != "auto":
        is_body_frame = settings.camera_axes == "body"
    elif "optical" in frame_id.lower():
        is_body_frame = False
    else:
        _, transform = _lookup_level_transform(settings, transforms, frame_id, stamp_ns)
        if transform is None:
            is_body_frame = frame_id.endswith(("_link", "base_footprint"))
        else:
            # At any pitch, a body frame's y is horizontal and an optical frame's y points down.
            _, y_up, z_up = transform[2, :3]
            is_body_frame = abs(y_up) < 0.5 * z_up
    return _BODY_FROM_OPTICAL if is_body_frame else np.eye(3)


def find_odometry_frame(transforms: TransformBuffer, frame_id: str, fixed_frame: str) -> str:
    """Return a world-fixed ancestor in which `frame_id` moves, or "" if there is none."""
    ancestors = transforms.list_ancestors(frame_id)
    for index, frame in enumerate(ancestors):
        is_fixed = "odom" in frame.rpartition("/")[2] or frame == fixed_frame.lstrip("/")
        if is_fixed and not frame.endswith(("_link", "base_footprint")):
            return frame if any(map(transforms.is_dynamic, ancestors[:index])) else ""
    return ""


def _lookup_level_transform(
    settings: PositionSettings, transforms: TransformBuffer, frame_id: str, stamp_ns: int
) -> tuple[str, Array | None]:
    """Return the floor frame or "", and the transform from `frame_id` to a frame whose z is up."""
    floor_frame = settings.floor_frame
    if not floor_frame:
        frames = transforms.list_connected_frames(frame_id)
        names = ("base_footprint", "base_link")
        floor_frame = next((f for name in names for f in frames if f.endswith(name)), "")
    level_frame = floor_frame or settings.fixed_frame
    if floor_frame or (level_frame not in ("", frame_id) and "optical" not in level_frame):
        with suppress(TransformError):
            return floor_frame, transforms.lookup_transform(level_frame, frame_id, stamp_ns)
    return "", None
