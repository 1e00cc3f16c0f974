"""The camera's motion between frames: from sparse optical flow, or from a known rotation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from rgbt_mpt.frames import Array, Camera, Size, get_image_size
from rgbt_mpt.geometry.homography import map_boxes
from rgbt_mpt.geometry.resize import resize_image, scale_size
from rgbt_mpt.rig.camera_model import CameraModel

THUMBNAIL_SIDE = 160
MAX_CORNER_COUNT = 40
MIN_INLIER_COUNT = 8
MIN_INLIER_FRACTION = 0.4
MAX_GAP_S = 4.0
LONG_GAP_S = 0.4
MAX_ZOOM = 1.25
MIN_RAY_DEPTH = 0.05
"""Rays with a smaller z component are beside or behind the camera, and have no pixel."""


def create_rotation_mapping(rotation: Array, camera_model: CameraModel) -> Callable[[Array], Array]:
    """Return the mapping of boxes (N x 4, xyxy) for a rotation of the camera.

    `rotation` is 3x3 in the optical frame, with ray_after = rotation @ ray_before. A box that
    ends up behind the camera maps to NaN.
    """

    def rotate_points(points: Array) -> Array:
        rays = camera_model.compute_rays(points) @ rotation[:, :2].T + rotation[:, 2]
        is_visible = rays[:, 2] > MIN_RAY_DEPTH
        pixels = (rays[is_visible] / rays[is_visible, 2:]) @ camera_model.matrix[:2].T
        rotated = np.full(points.shape, np.nan)
        rotated[is_visible] = camera_model.distort_points(pixels)
        return rotated

    return partial(map_boxes, map_points=rotate_points)


@dataclass(frozen=True)
class _Thumbnail:
    time_s: float
    image: Array


class CameraMotion:
    def __init__(self) -> None:
        self._thumbnails: dict[Camera, _Thumbnail] = {}
        self._compensated_until_s = -np.inf

    def store_image(self, camera: Camera, time_s: float, image: Array) -> None:
        """Keep `image` as the start of the next `estimate_homography` for `camera`."""
        thumbnail = resize_image(image, scale_size(get_image_size(image), THUMBNAIL_SIDE))
        if thumbnail.ndim == 3:
            thumbnail = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY)
        self._thumbnails[camera] = _Thumbnail(time_s, thumbnail)

    def estimate_homography(
        self, camera: Camera, time_s: float, image: Array, size: Size, track_xyxy: Array
    ) -> Array | None:
        """Return the background's 3x3 motion since the last image, or None if it is unknown.

        The homography and `track_xyxy`, which is masked out, are in the pixels of `size`.
        """
        previous = self._thumbnails.get(camera)
        self.store_image(camera, time_s, image)
        thumbnail = self._thumbnails[camera].image
        compensated_until_s, self._compensated_until_s = self._compensated_until_s, time_s
        if previous is None or previous.image.shape != thumbnail.shape or not len(track_xyxy):
            return None
        gap_s = time_s - previous.time_s
        if not 0 < gap_s <= MAX_GAP_S:
            return None
        scale = thumbnail.shape[1] / size[0]
        affine = _estimate_affine(previous.image, thumbnail, track_xyxy * scale, gap_s)
        if affine is None:
            return None
        affine[:, 2] /= scale
        # After a camera switch, the other camera has already compensated part of the gap.
        fraction = min(max((time_s - compensated_until_s) / gap_s, 0.0), 1.0)
        return np.eye(3) + fraction * (np.vstack([affine, [0, 0, 1]]) - np.eye(3))


def _estimate_affine(before: Array, after: Array, masked_xyxy: Array, gap_s: float) -> Array | None:
    """Return the 2x3 similarity transform of the background from `before` to `after`."""
    background = np.full(before.shape, 255, np.uint8)
    padded_xyxy = np.clip(masked_xyxy + (-2, -2, 3, 3), 0, 1e4).astype(int)
    for left, top, right, bottom in padded_xyxy.tolist():
        background[top:bottom, left:right] = 0
    # Corner detection at half size costs a quarter, and is accurate enough to initialize the flow.
    mask = np.ascontiguousarray(background[::2, ::2])
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(before), MAX_CORNER_COUNT, 0.01, 5, mask=mask)
    if corners is None or len(corners) < MIN_INLIER_COUNT:
        return None
    start_points = corners * 2
    initial_points = start_points.copy()
    if gap_s > LONG_GAP_S:  # a turn during a flat-field correction exceeds the range of the flow
        shift, _ = cv2.phaseCorrelate(before.astype(np.float32), after.astype(np.float32))
        initial_points += np.array(shift, np.float32)
    end_points, status, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start_points,
        initial_points,
        winSize=(12, 12),
        maxLevel=3,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    has_flow = status.ravel() == 1
    if np.count_nonzero(has_flow) < MIN_INLIER_COUNT:
        return None
    affine, inliers = cv2.estimateAffinePartial2D(
        start_points[has_flow], end_points[has_flow], ransacReprojThreshold=1.0, maxIters=100
    )
    min_inlier_count = max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * has_flow.sum())
    if affine is None or inliers.sum() < min_inlier_count:
        return None
    return affine if 1 / MAX_ZOOM < np.hypot(*affine[:, 0]) < MAX_ZOOM else None
