"""The position stage: tracked boxes in; bearings, positions and velocities out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Camera, Frame, Size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.position.camera_pose import (
    CameraPose,
    compute_camera_pose,
    find_odometry_frame,
    get_frame_from_optical,
)
from rgbt_mpt.position.person_filter import PersonFilter
from rgbt_mpt.position.person_positions import PersonPositions, PositionSource
from rgbt_mpt.position.range_measurements import (
    FloorRangeSource,
    PersonObservation,
    RangeSource,
    fuse_ranges,
    measure_ranges_by_size,
)
from rgbt_mpt.position.sensor_buffer import SensorBuffer
from rgbt_mpt.position.sensor_projection import SensorProjector
from rgbt_mpt.position.transform_buffer import TransformError
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import PositionSettings

BORDER_MARGIN = 0.04
"""A fraction of the image size. Detectors end a truncated box slightly inside the border."""
FILTER_RETENTION_S = 30.0
"""How long the measured body size of a lost track is kept."""
SENSOR_NAMES = {
    PositionSource.DEPTH_IMAGE: "depth image",
    PositionSource.POINT_CLOUD: "point cloud",
    PositionSource.LASER_SCAN: "laser scan",
}
"""In order of precedence where they disagree: a scan is the most likely to hit furniture."""
_SENSOR_SOURCES = PositionSource(sum(SENSOR_NAMES))


class TrackedFrame(Protocol):
    """The fields of `pipeline.Result` that this stage reads."""

    @property
    def stamp_ns(self) -> int: ...
    @property
    def time_s(self) -> float: ...
    @property
    def source(self) -> Camera: ...
    @property
    def reference(self) -> Camera: ...
    @property
    def bounds(self) -> Array: ...
    @property
    def tracks(self) -> Tracks: ...
    @property
    def quarter_turns(self) -> int: ...


@dataclass(frozen=True, eq=False)
class CameraRotation:
    rotation: Array
    """Maps a ray at the start time to the same ray at the end time, in optical axes (3 x 3)."""
    camera_model: CameraModel


def find_truncated_track_edges(result: TrackedFrame) -> Array:
    """Return an N x 4 mask of the box edges that are the border of `result.bounds`."""
    return boxes.find_truncated_edges(result.tracks.xyxy, result.bounds, BORDER_MARGIN)


class PositionEstimator:
    def __init__(self, settings: PositionSettings, thermal_fov_deg: float = 0.0) -> None:
        self.sensors = SensorBuffer()
        self.frame_id = ""
        """The TF frame of the latest positions, or "" if they could not be estimated."""
        self._settings, self._thermal_fov_deg = settings, thermal_fov_deg
        self._filters: dict[int, PersonFilter] = {}
        self._filter_frame_id = ""
        self._latest_frame: tuple[Camera, int] = ("rgb", 0)
        self._transform_error = ""
        self._sensor_errors: dict[PositionSource, str] = {}

    @property
    def error_messages(self) -> list[str]:
        """Why `fixed_frame` or a range sensor could not be used, the last time it was needed."""
        return [error for error in (self._transform_error, *self._sensor_errors.values()) if error]

    def configure(self, settings: PositionSettings) -> None:
        self._settings = settings

    def add_frame(self, frame: Frame) -> None:
        """Record the size, frame_id and clock offset of a camera. No pixels are read."""
        self.sensors.add_frame(frame)
        self._latest_frame = (frame.camera, frame.stamp_ns)

    def get_camera_model(self, camera: Camera, size: Size) -> CameraModel | None:
        """Return the intrinsics from `camera_info`, or else from the field of view setting."""
        fov_deg = self._settings.rgb_fov_deg if camera == "rgb" else self._thermal_fov_deg
        model = self.sensors.cameras[camera].info.get_camera_model(size)
        return model or (CameraModel.from_field_of_view(fov_deg, size) if fov_deg else None)

    def get_camera_rotation(
        self, camera: Camera, start_time_s: float, end_time_s: float
    ) -> CameraRotation | None:
        """Return the rotation of `camera` from odometry, or None without it or the intrinsics.

        `end_time_s` is the time of the frame last given to `add_frame`.
        """
        transforms, frame_id = self.sensors.transforms, self.sensors.get_frame_id(camera)
        odometry_frame = find_odometry_frame(transforms, frame_id, self._settings.fixed_frame)
        size = self.sensors.cameras[camera].size
        model = self.get_camera_model(camera, size) if odometry_frame and size else None
        if model is None or not np.isfinite(end_time_s - start_time_s):
            return None
        end_ns = self.sensors.get_transform_stamp_ns(*self._latest_frame)
        try:
            start, end = (
                transforms.lookup_transform(odometry_frame, frame_id, stamp_ns)[:3, :3]
                for stamp_ns in (end_ns - round((end_time_s - start_time_s) * 1e9), end_ns)
            )
        except TransformError:
            return None
        axes = get_frame_from_optical(self._settings, transforms, frame_id, end_ns)
        return CameraRotation((end @ axes).T @ start @ axes, model)

    def estimate(self, result: TrackedFrame, rig: Rig | None) -> PersonPositions:
        """Return a row for each of `result.tracks`. Call it once for each result, in order."""
        sensors, tracks, self.frame_id = self.sensors, result.tracks, ""
        ros_stamp_ns = result.stamp_ns + sensors.cameras[result.source].clock_offset.offset_ns
        positions = PersonPositions.create_unknown(
            len(tracks), max(ros_stamp_ns, 0), sensors.get_frame_id(result.reference)
        )
        camera, model = self._select_camera(result.reference, rig)
        if model is None:
            return positions
        stamp_ns = sensors.get_transform_stamp_ns(result.source, result.stamp_ns)
        xyxy, quarter_turns = tracks.xyxy, result.quarter_turns
        if rig and camera != result.reference:
            xyxy, quarter_turns = rig.boxes_to_thermal(xyxy), rig.quarter_turns[camera]
        pose = compute_camera_pose(
            self._settings,
            sensors.transforms,
            sensors.get_frame_id(camera),
            stamp_ns,
            quarter_turns,
        )
        edges = _compute_level_edges(xyxy, model, pose)
        positions.bearings[:] = -np.arctan((edges[:, 0] + edges[:, 2]) / 2)

        output_from_level = self._lookup_output_transform(pose, stamp_ns)
        if output_from_level is None or not (pose.height_m or sensors.range_streams):
            self._sensor_errors = {}
            return positions
        self.frame_id = self._settings.fixed_frame or pose.frame_id
        filters = self._predict_filters(result.time_s, tracks.ids.tolist())
        is_truncated = np.roll(find_truncated_track_edges(result), -result.quarter_turns, axis=1)
        observations = {
            row: PersonObservation(
                edges[row],
                is_truncated[row],
                filters[row].body_size,
                filters[row].get_range_m(output_from_level),
            )
            for row in np.flatnonzero(tracks.seen & np.isfinite(edges).all(axis=1)).tolist()
        }
        if observations:
            range_sources = self._create_range_sources(result, pose)
            _update_filters(filters, observations, range_sources, pose, output_from_level)
        for row, person in enumerate(filters):
            if person.estimate:
                positions.states[row] = person.estimate.state
                positions.covariances[row] = person.estimate.covariance
                positions.sources[row] = person.source
        origin, up = output_from_level[:, 3], -output_from_level[:, 1]
        return replace(positions, frame_id=self.frame_id, camera_origin=origin, up=up)

    def _select_camera(
        self, reference: Camera, rig: Rig | None
    ) -> tuple[Camera, CameraModel | None]:
        """Return the reference camera, or with a rig the thermal one if only it has intrinsics."""
        candidates: tuple[Camera, ...] = (reference, "thermal") if rig else (reference,)
        for camera in candidates:
            size = rig.sizes[camera] if rig else self.sensors.cameras[camera].size
            if size and (model := self.get_camera_model(camera, size)):
                return camera, model
        return reference, None

    def _lookup_output_transform(self, pose: CameraPose, stamp_ns: int) -> Array | None:
        """Return the 3 x 4 transform from level axes to the frame of the positions."""
        frame_id, self._transform_error = self._settings.fixed_frame or pose.frame_id, ""
        try:
            transform = self.sensors.transforms.lookup_transform(frame_id, pose.frame_id, stamp_ns)
        except TransformError as error:
            self._transform_error = f"fixed_frame is {frame_id}: {error}"
            return None
        return np.column_stack([transform[:3, :3] @ pose.frame_from_level, transform[:3, 3]])

    def _predict_filters(self, time_s: float, track_ids: list[int]) -> list[PersonFilter]:
        self._filters = {
            track_id: person
            for track_id, person in self._filters.items()
            if abs(time_s - person.time_s) < FILTER_RETENTION_S
            and self._filter_frame_id == self.frame_id
        }
        self._filter_frame_id = self.frame_id
        for track_id in track_ids:
            if track_id not in self._filters:
                self._filters[track_id] = PersonFilter(time_s)
            self._filters[track_id].predict(time_s, self._settings.position_timeout_s)
        return [self._filters[track_id] for track_id in track_ids]

    def _create_range_sources(self, result: TrackedFrame, pose: CameraPose) -> list[RangeSource]:
        projector = SensorProjector(
            self._settings,
            self.sensors,
            self.get_camera_model,
            pose,
            result.source,
            result.stamp_ns,
        )
        range_sources: list[RangeSource] = []
        self._sensor_errors = {}
        for source, name in SENSOR_NAMES.items():
            if source in self.sensors.range_streams:
                try:
                    range_sources.append(projector.create_range_source(source))
                except (BadFrameError, TransformError) as error:
                    self._sensor_errors[source] = f"the {name} is not used: {error}"
        return [*range_sources, FloorRangeSource(pose)] if pose.height_m else range_sources


def _compute_level_edges(xyxy: Array, model: CameraModel, pose: CameraPose) -> Array:
    """Return the upright left, top, right and bottom of each box as x/z and y/z (N x 4)."""
    if not len(xyxy):
        return np.zeros((0, 4))
    midpoints = np.repeat(boxes.get_box_centers(xyxy)[:, None], 4, axis=1).astype(float)
    midpoints[:, range(4), [0, 1, 0, 1]] = xyxy
    pixels = np.roll(midpoints, -pose.quarter_turns, axis=1).reshape(-1, 2)
    rays = np.column_stack([model.compute_rays(pixels), np.ones(len(pixels))])
    rays = (rays @ pose.level_from_optical.T).reshape(-1, 4, 3)
    return rays[:, range(4), [0, 1, 0, 1]] / np.maximum(rays[:, :, 2], 0.05)


def _update_filters(
    filters: list[PersonFilter],
    observations: dict[int, PersonObservation],
    range_sources: list[RangeSource],
    pose: CameraPose,
    output_from_level: Array,
) -> None:
    ranges_by_source = [source.measure_ranges([*observations.values()]) for source in range_sources]
    for index, (row, observation) in enumerate(observations.items()):
        measurements = [m for ranges in ranges_by_source if (m := ranges[index])]
        # Body size is an assumption that fails for children, so any sensor replaces it.
        if pose.height_m and not any(m.source & _SENSOR_SOURCES for m in measurements):
            measurements += measure_ranges_by_size(observation, pose.height_m)
        if measurements:
            filters[row].update(fuse_ranges(measurements), observation, pose, output_from_level)
