"""A bag of the simulated rig on a robot with a depth camera, a lidar and odometry."""

import cv2
import numpy as np
from position.room import BODY_FROM_OPTICAL, Panel, Person, cast_rays, create_transforms
from rosbags.highlevel import AnyReader

from rgbt_mpt.simulation.export import write_bag
from rgbt_mpt.simulation.simulated_rig import START_NS, Scene, SimulatedRig
from rgbt_mpt.sources.bag_writer import open_bag_writer

SCENE = Scene(
    seconds=3,
    seed=2,
    people=2,
    ranges_m=(3, 6),
    furniture=False,
    dark_s=(1.5, 99),
    thermal_delay_s=0,
    rgb_hz=8,
    thermal_hz=8,
)
SIMULATED = SimulatedRig(SCENE)
ODOMETRY_X_M = 10.0
CAMERA_ORIGIN, LIDAR_ORIGIN = np.array([0, 0, 1.0]), np.array([0.2, 0, 0.25])
DEPTH_TOPIC = "/rgb/aligned_depth/image/compressedDepth"
DEPTH_CLOCK_OFFSET_NS = 400_000_000


def get_true_positions(stamp_ns):
    """Return each person's x and y in base_footprint."""
    right_m, forward_m = SIMULATED.get_ground_truth((stamp_ns - START_NS) / 1e9).positions_m.T
    return np.column_stack([forward_m, -right_m])


def write_sensor_bag(path):
    """Write the bag `path`, and the rig beside it."""
    write_bag(SIMULATED, camera_path := path.with_name("cameras"))
    SIMULATED.rig.save(path.with_name("rig.yaml"))
    with AnyReader([camera_path]) as reader, open_bag_writer(path) as bag:
        for child, origin, rotation in (
            ("rgb", CAMERA_ORIGIN, BODY_FROM_OPTICAL),
            ("laser", LIDAR_ORIGIN, None),
        ):
            _write_transform(bag, "/tf_static", START_NS, "base_footprint", child, origin, rotation)
        for connection, stamp_ns, data in reader.messages():
            if connection.topic.startswith("/rgb/image"):
                offset = (ODOMETRY_X_M, 0, 0)
                _write_transform(bag, "/tf", stamp_ns, "odom", "base_footprint", offset)
                _write_ranges(bag, stamp_ns)
            # The images arrive after the other messages of the same instant.
            bag.write(
                connection.topic, stamp_ns + 10**7, reader.deserialize(data, connection.msgtype)
            )
    return path


def read_persons_messages(path):
    with AnyReader([path]) as reader:
        return [reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()]


def _write_transform(bag, topic, stamp_ns, parent, child, xyz, rotation=None):
    create, values = bag.create_message, create_transforms(parent, child, xyz, rotation)
    values = values.transforms[0].transform
    transform = create(
        "geometry_msgs/msg/Transform",
        create("geometry_msgs/msg/Vector3", **vars(values.translation)),
        create("geometry_msgs/msg/Quaternion", **vars(values.rotation)),
    )
    header = bag.create_header(stamp_ns, parent)
    stamped = create("geometry_msgs/msg/TransformStamped", header, child, transform)
    bag.write(topic, stamp_ns, create("tf2_msgs/msg/TFMessage", [stamped]))


def _write_ranges(bag, stamp_ns):
    persons = [Person(*position) for position in get_true_positions(stamp_ns)]
    panels = [Panel(9), *(panel for person in persons for panel in person.panels)]

    angles = np.arange(-1, 1, 0.005)
    directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    ranges = cast_rays(LIDAR_ORIGIN, directions, panels).astype(np.float32)
    header, limits = bag.create_header(stamp_ns, "laser"), (-1, 1, 0.005, 0, 0.1, 0.1, 30)
    scan = bag.create_message("sensor_msgs/msg/LaserScan", header, *limits, ranges, ranges[:0])
    bag.write("/base_scan", stamp_ns, scan)

    rows, columns = (np.mgrid[:120, :160] + 0.5) * 4
    pixels = np.column_stack([columns.ravel(), rows.ravel()])
    rays = np.column_stack(
        [SIMULATED.get_camera_model("rgb").compute_rays(pixels), pixels[:, 0] * 0 + 1]
    )
    depth_m = np.nan_to_num(cast_rays(CAMERA_ORIGIN, rays @ BODY_FROM_OPTICAL.T, panels), posinf=0)
    png = cv2.imencode(".png", (depth_m * 1000).astype(np.uint16).reshape(120, 160))[1]
    depth = bag.create_message(
        "sensor_msgs/msg/CompressedImage",
        bag.create_header(stamp_ns - DEPTH_CLOCK_OFFSET_NS, "rgb"),
        "16UC1; compressedDepth png",
        np.concatenate([np.zeros(12, np.uint8), png.ravel()]),
    )
    bag.write(DEPTH_TOPIC, stamp_ns, depth)
