"""A ray-cast room for position tests. The camera is at the origin of the floor plane.

Coordinates are those of REP 103: x is forward, y is left and z is up.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from rgbt_mpt.frames import Frame
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import Settings

SIZE = (640, 480)
FOV_DEG = 60
CAMERA_MODEL = CameraModel.from_field_of_view(FOV_DEG, SIZE)
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
START_S = 1000.0


@dataclass(frozen=True)
class Panel:
    """A rectangle that faces the camera."""

    x: float
    y_range: tuple[float, float] = (-50, 50)
    z_range: tuple[float, float] = (0, 3)


@dataclass(frozen=True)
class Person:
    x: float
    y: float = 0.0
    height: float = 1.75
    stride: float = 0.0

    @property
    def panels(self):
        scale, y = self.height / 1.75, self.y
        return [
            Panel(self.x, (y - 0.25 * scale, y + 0.25 * scale), (0.85 * scale, 1.5 * scale)),
            Panel(self.x, (y - 0.1 * scale, y + 0.1 * scale), (1.5 * scale, self.height)),
            Panel(self.x - self.stride / 2, (y - 0.2 * scale, y - 0.07 * scale), (0, 0.85 * scale)),
            Panel(self.x + self.stride / 2, (y + 0.07 * scale, y + 0.2 * scale), (0, 0.85 * scale)),
        ]


def cast_rays(origin, directions, panels):
    """Return the multiple of each direction at which it hits a panel, or infinity."""
    distances = np.full(len(directions), np.inf)
    for panel in panels:
        scale = (panel.x - origin[0]) / directions[:, 0]
        _, y, z = (origin + directions * scale[:, None]).T
        is_hit = (scale > 0) & (y > panel.y_range[0]) & (y < panel.y_range[1])
        is_hit &= (z > panel.z_range[0]) & (z < panel.z_range[1])
        distances = np.where(is_hit, np.minimum(distances, scale), distances)
    return distances


def create_header(time_s, frame_id):
    sec, nanosec = divmod(round(time_s * 1e9), 10**9)
    return SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=frame_id)


def create_transforms(parent, child, xyz=(0, 0, 0), rotation=None, time_s=START_S):
    quaternion = Rotation.from_matrix(np.eye(3) if rotation is None else rotation).as_quat()
    transform = SimpleNamespace(
        translation=SimpleNamespace(**dict(zip("xyz", xyz, strict=True))),
        rotation=SimpleNamespace(**dict(zip("xyzw", quaternion, strict=True))),
    )
    header = create_header(time_s, parent)
    stamped = SimpleNamespace(header=header, child_frame_id=child, transform=transform)
    return SimpleNamespace(transforms=[stamped])


def get_rotation(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


def create_depth_message(depth, time_s=START_S, frame_id="camera"):
    return SimpleNamespace(
        header=create_header(time_s, frame_id),
        encoding={"uint16": "16UC1", "float32": "32FC1", "uint8": "mono8"}[depth.dtype.name],
        height=depth.shape[0],
        width=depth.shape[1],
        step=depth.strides[0],
        is_bigendian=0,
        data=depth.tobytes(),
    )


def create_cloud_message(points, time_s=START_S, frame_id="lidar"):
    return SimpleNamespace(
        header=create_header(time_s, frame_id),
        fields=[SimpleNamespace(name=n, offset=4 * i, datatype=7) for i, n in enumerate("xyz")],
        height=1,
        width=len(points),
        point_step=12,
        row_step=12 * len(points),
        is_bigendian=False,
        data=np.asarray(points, "<f4").tobytes(),
    )


def create_scan_message(ranges, angle_min, angle_increment, time_s=START_S, frame_id="lidar"):
    return SimpleNamespace(
        header=create_header(time_s, frame_id),
        ranges=ranges,
        angle_min=angle_min,
        angle_increment=angle_increment,
        range_min=0.05,
        range_max=30.0,
    )


class Room:
    """An estimator with a camera and a lidar. Nothing about them is in TF until `add_mount`."""

    LIDAR_ORIGIN = np.array([0.1, 0.05, 0.25])

    def __init__(self, height_m=1.0, pitch_deg=0.0, frame_id="camera", **settings):
        self.estimator = PositionEstimator(Settings(**{"rgb_fov_deg": FOV_DEG} | settings))
        self.sensors, self.frame_id = self.estimator.sensors, frame_id
        self.origin = np.array([0, 0, height_m])
        self.world_from_body = get_rotation("y", pitch_deg)
        self.world_from_optical = self.world_from_body @ BODY_FROM_OPTICAL

    def add_static_transform(self, *arguments):
        self.sensors.transforms.add_transforms(create_transforms(*arguments), is_static=True)

    def add_mount(self, parent="base_footprint", is_optical=True):
        rotation = self.world_from_optical if is_optical else self.world_from_body
        self.add_static_transform(parent, self.frame_id, self.origin, rotation)
        self.add_static_transform(parent, "lidar", self.LIDAR_ORIGIN)
        return self

    def project_person(self, person):
        half_width, middle = 0.155 * person.height, person.height / 2
        offsets = [(half_width, middle), (0, person.height), (-half_width, middle), (0, 0)]
        world = np.array([(person.x, person.y + y, z) for y, z in offsets])
        pixels = (world - self.origin) @ self.world_from_optical @ CAMERA_MODEL.matrix.T
        xyxy = (pixels[:, :2] / pixels[:, 2:])[range(4), [0, 1, 0, 1]]
        return boxes.clip_boxes(xyxy, boxes.get_image_bounds(SIZE))

    def render_depth(self, panels):
        rows, columns = (np.mgrid[:120, :160] + 0.5) * 4
        rays = CAMERA_MODEL.compute_rays(np.column_stack([columns.ravel(), rows.ravel()]))
        directions = np.column_stack([rays, np.ones(len(rays))]) @ self.world_from_optical.T
        return cast_rays(self.origin, directions, panels).reshape(120, 160).astype(np.float32)

    def add_range_message(self, source, panels, time_s=START_S, clock_offset_s=0.0):
        stamp_s, azimuths = time_s + clock_offset_s, np.radians(np.arange(-80, 80, 0.25))
        is_scan = source is PositionSource.LASER_SCAN
        grid = np.meshgrid(azimuths, [0] if is_scan else np.radians(np.arange(-15, 46, 2)))
        azimuth, elevation = (angles.ravel() for angles in grid)
        directions = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
        distances = cast_rays(self.LIDAR_ORIGIN, directions, panels)
        if source is PositionSource.DEPTH_IMAGE:
            message = create_depth_message(self.render_depth(panels), stamp_s, self.frame_id)
        elif is_scan:
            message = create_scan_message(distances, azimuths[0], np.radians(0.25), stamp_s)
        else:
            distances[np.isinf(distances)] = np.nan
            message = create_cloud_message(directions * distances[:, None], stamp_s)
        self.sensors.add_range_message(source, message, round(time_s * 1e9))

    def add_frame(self, time_s, camera="rgb", size=SIZE, clock_offset_s=0.0):
        stamp_ns, received_ns = round((time_s + clock_offset_s) * 1e9), round(time_s * 1e9)
        frame_id = self.frame_id if camera == "rgb" else "thermal_optical"
        frame = Frame(camera, stamp_ns, size, None, frame_id=frame_id, received_ns=received_ns)
        self.estimator.add_frame(frame)
        return frame

    def estimate_boxes(self, xyxy, time_s=START_S, rig=None, quarter_turns=0, **frame_options):
        frame, count = self.add_frame(time_s, **frame_options), len(xyxy)
        result = SimpleNamespace(
            stamp_ns=frame.stamp_ns,
            time_s=frame.stamp_s,
            source=frame.camera,
            reference="rgb" if rig else frame.camera,
            bounds=boxes.get_image_bounds(rig.rgb_size if rig else frame.size),
            tracks=Tracks(ids=np.arange(count), xyxy=np.array(xyxy), seen=np.ones(count, bool)),
            quarter_turns=quarter_turns,
        )
        return self.estimator.estimate(result, rig)

    def estimate(self, *persons, time_s=START_S, **options):
        return self.estimate_boxes([self.project_person(p) for p in persons], time_s, **options)
