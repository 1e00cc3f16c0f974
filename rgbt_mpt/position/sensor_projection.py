"""Transforms the points of each range sensor into a camera's level axes, at the image's time."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Camera, Size, get_image_size
from rgbt_mpt.position import range_decoding
from rgbt_mpt.position.camera_pose import CameraPose, find_odometry_frame, get_frame_from_optical
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.return_selection import SensorRangeSource
from rgbt_mpt.position.sensor_buffer import SensorBuffer
from rgbt_mpt.position.transform_buffer import TransformError
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import PositionSettings

MAX_MESSAGE_AGE_S = 0.25
MAX_ASPECT_RATIO_DIFFERENCE = 0.02


@dataclass(frozen=True, eq=False)
class SensorProjector:
    """Projects for one image, which the camera `frame_camera` stamped `stamp_ns`."""

    settings: PositionSettings
    sensors: SensorBuffer
    get_camera_model: Callable[[Camera, Size], CameraModel | None]
    pose: CameraPose
    frame_camera: Camera
    stamp_ns: int

    def create_range_source(self, source: PositionSource) -> SensorRangeSource:
        """Raise BadFrameError or TransformError if the sensor `source` has no usable message."""
        camera_offset_ns = self.sensors.cameras[self.frame_camera].clock_offset.offset_ns
        stream = self.sensors.range_streams[source]
        entry, delay_ns = stream.find_nearest(self.stamp_ns, camera_offset_ns)
        age_s = abs(delay_ns) / 1e9
        if age_s > MAX_MESSAGE_AGE_S:
            raise BadFrameError(f"no message within {MAX_MESSAGE_AGE_S} s of the image")
        frame_id = entry.message.header.frame_id
        if entry.points is None:
            entry.points = self._decode_points(source, entry.message)
        stamp_ns = self.sensors.get_transform_stamp_ns(self.frame_camera, self.stamp_ns)
        sensor_from_points = np.eye(3)
        if source is PositionSource.DEPTH_IMAGE:
            frame_id = frame_id or self.sensors.get_frame_id("rgb")
            if frame_id == self.pose.frame_id:
                sensor_from_points = self.pose.frame_from_level @ self.pose.level_from_optical
            else:
                sensor_from_points = get_frame_from_optical(
                    self.settings, self.sensors.transforms, frame_id, stamp_ns
                )
        transform = self._lookup_sensor_transform(frame_id, stamp_ns, delay_ns)
        level_from_sensor = self.pose.frame_from_level.T @ transform[:3]
        rotation, offset = level_from_sensor[:, :3] @ sensor_from_points, level_from_sensor[:, 3]
        points = rotation.astype(np.float32) @ entry.points.T + offset.astype(np.float32)[:, None]
        return SensorRangeSource(source, points, age_s, self.pose)

    def _decode_points(self, source: PositionSource, message: Any) -> Array:
        if source is PositionSource.LASER_SCAN:
            return range_decoding.decode_laser_scan(message)
        if source is PositionSource.POINT_CLOUD:
            return range_decoding.decode_point_cloud(message)
        depth_m = range_decoding.decode_depth_image(message)
        intrinsics = self._get_depth_intrinsics(message.header.frame_id, get_image_size(depth_m))
        return range_decoding.deproject_depth_image(depth_m, *intrinsics)

    def _get_depth_intrinsics(self, frame_id: str, size: Size) -> tuple[CameraModel, Size]:
        if model := self.sensors.depth_info.get_camera_model(size):
            return model, size
        for camera, state in self.sensors.cameras.items():
            if (
                state.size
                and (frame_id or self.sensors.get_frame_id("rgb"))
                == self.sensors.get_frame_id(camera)
                and abs(size[0] / size[1] - state.size[0] / state.size[1])
                < MAX_ASPECT_RATIO_DIFFERENCE
                and (model := self.get_camera_model(camera, state.size))
            ):
                return model, state.size
        raise BadFrameError(
            f"it has no camera_info, and its frame_id {frame_id!r} or aspect ratio shows that it "
            f"is not registered to {self.pose.frame_id}"
        )

    def _lookup_sensor_transform(self, frame_id: str, stamp_ns: int, delay_ns: int) -> Array:
        """Return camera from sensor (4 x 4), compensating the robot's motion over `delay_ns`."""
        transforms, camera_frame = self.sensors.transforms, self.pose.frame_id
        lookup = transforms.lookup_transform
        odometry_frame = find_odometry_frame(transforms, camera_frame, self.settings.fixed_frame)
        if odometry_frame and delay_ns:
            with suppress(TransformError):
                odometry_from_sensor = lookup(odometry_frame, frame_id, stamp_ns + delay_ns)
                return lookup(camera_frame, odometry_frame, stamp_ns) @ odometry_from_sensor
        return lookup(camera_frame, frame_id, stamp_ns)
