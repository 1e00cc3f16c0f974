"""Compensation of the camera's own motion, from odometry or else from optical flow."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from rgbt_mpt.frames import Array, Frame
from rgbt_mpt.geometry.homography import map_boxes, transform_points
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.reference_frame import ReferenceFrame
from rgbt_mpt.tracking.camera_motion import CameraMotion, create_rotation_mapping


class MotionCompensator:
    def __init__(self, reference: ReferenceFrame, position_estimator: PositionEstimator) -> None:
        self._reference = reference
        self._position_estimator = position_estimator
        self._optical_flow = CameraMotion()
        self._last_time_s = -math.inf

    def store_image(self, frame: Frame, image: Array) -> None:
        """Keep a standby camera's image, so that optical flow works at once after a switch."""
        self._optical_flow.store_image(frame.camera, self._reference.get_time_s(frame), image)

    def estimate_mapping(
        self, frame: Frame, image: Array, track_xyxy: Array
    ) -> Callable[[Array], Array] | None:
        """Return the motion of static boxes in the reference frame since the last call, if known.

        `image` is the detector's input for `frame`. Optical flow ignores the boxes `track_xyxy`.
        """
        reference, camera = self._reference, frame.camera
        time_s = reference.get_time_s(frame)
        start_time_s, self._last_time_s = self._last_time_s, time_s
        odometry = self._position_estimator.get_camera_rotation(
            reference.get_camera(camera), start_time_s, time_s
        )
        if odometry:
            self.store_image(frame, image)
            return create_rotation_mapping(odometry.rotation, odometry.camera_model)
        masked_xyxy = reference.map_boxes_to_camera(camera, track_xyxy)
        motion = self._optical_flow.estimate_homography(
            camera, time_s, image, frame.size, masked_xyxy
        )
        if motion is None:
            return None
        map_points = partial(transform_points, reference.map_motion(camera, motion))
        return partial(map_boxes, map_points=map_points)
