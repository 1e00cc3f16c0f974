"""Ranges from depth images, laser scans and point clouds."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from position.room import (
    CAMERA_MODEL,
    START_S,
    Panel,
    Person,
    Room,
    create_depth_message,
    create_header,
    create_transforms,
    get_rotation,
)

from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.range_measurements import RangeMeasurement, fuse_ranges
from rgbt_mpt.settings import Settings

DEPTH, SCAN, CLOUD = SENSORS = (
    PositionSource.DEPTH_IMAGE,
    PositionSource.LASER_SCAN,
    PositionSource.POINT_CLOUD,
)
each_sensor = pytest.mark.parametrize("source", SENSORS, ids=lambda source: source.name)


def create_room(**settings):
    """TF connects the sensors but has no floor frame, so only a sensor can give a range."""
    return Room(fixed_frame="mast", **settings).add_mount("mast")


@each_sensor
@hypothesis_settings(max_examples=15)
@given(range_m=st.floats(1, 7), slope=st.floats(-0.3, 0.3), wall_gap_m=st.floats(0.6, 4))
def test_person_is_selected_instead_of_the_wall_behind(source, range_m, slope, wall_gap_m):
    room, person = create_room(), Person(range_m, slope * range_m)
    room.add_range_message(source, [*person.panels, Panel(range_m + wall_gap_m)])
    positions = room.estimate(person)
    assert positions.states[0, :2] == pytest.approx([person.x, person.y], abs=0.08)
    assert positions.sources[0] == source


@each_sensor
def test_person_is_selected_instead_of_the_table_in_front(source):
    room, person = create_room(), Person(4)
    table = [Panel(2.5, (-1, 1), (0.68, 0.75)), Panel(2.5, (0.0, 0.06), (0, 0.7))]
    room.add_range_message(source, [*person.panels, *table, Panel(6)])
    assert room.estimate(person).states[0, 0] == pytest.approx(4, abs=0.05)


def test_scan_that_is_blocked_by_a_counter_falls_back_to_the_floor():
    room, person = Room(fixed_frame="base_footprint").add_mount(), Person(5)
    room.add_range_message(SCAN, [*person.panels, Panel(2, (-2, 2), (0, 0.4))])
    positions = room.estimate(person)
    assert positions.states[0, 0] == pytest.approx(5, abs=0.2)
    assert not positions.sources[0] & SCAN


def test_scan_range_is_between_the_two_legs():
    room, person = create_room(), Person(3, stride=0.6)
    room.add_range_message(SCAN, [*person.panels, Panel(5)])
    assert room.estimate(person).states[0, 0] == pytest.approx(3, abs=0.1)


@each_sensor
def test_partly_occluded_person_does_not_get_the_range_of_the_occluder(source):
    room, persons = create_room(), (Person(3), Person(5, 0.45))
    room.add_range_message(source, [*persons[0].panels, *persons[1].panels, Panel(8)])
    assert room.estimate(*persons).states[:, 0] == pytest.approx([3, 5], abs=0.05)


@each_sensor
@pytest.mark.parametrize("camera_height_m", [0, 0.6])
def test_sensor_range_of_a_child_overrides_the_adult_size(source, camera_height_m):
    room, child = create_room(height_m=0.6, camera_height_m=camera_height_m), Person(1, height=1.0)
    for time_s in START_S + np.arange(3) / 10:
        room.add_range_message(source, [*child.panels, Panel(1.75)], time_s)
        assert room.estimate(child, time_s=time_s).states[0, 0] == pytest.approx(1, rel=0.05)


def test_uniform_depth_without_tf_gives_a_position():
    room = Room()
    message = create_depth_message(np.full((240, 320), 3000, np.uint16))
    room.sensors.add_range_message(DEPTH, message, round(START_S * 1e9))
    assert room.estimate(Person(3)).states[0, 2] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("camera_height_m", [0, 1])
def test_position_expires_or_uses_the_floor_when_depth_turns_to_zeros(camera_height_m):
    room, history = Room(camera_height_m=camera_height_m), []
    for index in range(25):
        person, time_s = Person(3 + min(index, 10) / 10), START_S + index / 10
        room.add_range_message(DEPTH, person.panels if index <= 10 else [], time_s)
        history.append(room.estimate(person, time_s=time_s))
    assert history[10].sources[0] & DEPTH and history[15].has_position[0]
    assert "pixels are 0" in room.estimator.error_messages[0]
    if camera_height_m:
        assert history[-1].states[0, 2] == pytest.approx(4, abs=0.1)
        assert history[-1].sources[0] == PositionSource.FLOOR | PositionSource.BODY_SIZE
    else:
        assert not any(positions.has_position[0] for positions in history[21:])


@each_sensor
@pytest.mark.parametrize("clock_offset_s", [-0.4, 0.4, -500])
def test_sensor_with_a_clock_offset_gives_the_current_range(source, clock_offset_s):
    room = create_room()
    for elapsed_s in np.arange(8) / 10:
        person = Person(3 + elapsed_s)
        room.add_range_message(source, person.panels, START_S + elapsed_s, clock_offset_s)
        positions = room.estimate(person, time_s=START_S + elapsed_s)
    assert positions.states[0, 0] == pytest.approx(person.x, abs=0.05)


def test_positions_keep_the_camera_rate_with_a_slow_lidar():
    room, ranges_m = create_room(), []
    for index in range(60):
        person, time_s = Person(5 - index / 30), START_S + index / 30
        if index % 6 == 0:
            room.add_range_message(SCAN, [*person.panels, Panel(8)], time_s)
        positions = room.estimate(person, time_s=time_s)
        ranges_m.append(positions.states[0, 0] - person.x)
    assert np.abs(ranges_m).max() < 0.2
    assert positions.states[0, 3] == pytest.approx(-1, abs=0.3)


def test_stopped_sensor_is_reported():
    room = create_room()
    room.add_range_message(SCAN, Person(3).panels)
    assert not room.estimate(Person(3), time_s=START_S + 0.3).has_position[0]
    assert room.estimator.error_messages == [
        "the laser scan is not used: no message within 0.25 s of the image"
    ]


def test_lidar_without_tf_is_reported():
    room = Room()
    room.add_range_message(CLOUD, Person(3).panels)
    assert not room.estimate(Person(3)).has_position[0]
    assert "no transform from lidar to camera" in room.estimator.error_messages[0]


def test_single_range_outlier_is_ignored_and_a_lasting_change_is_accepted():
    room, person, ranges_m = create_room(), Person(3), []
    for index, range_m in enumerate([3, 3, 3, 2, 3, 2, 2, 2]):
        depth = np.full((120, 160), range_m, np.float32)
        time_s = START_S + index / 10
        room.sensors.add_range_message(
            DEPTH, create_depth_message(depth, time_s), int(time_s * 1e9)
        )
        ranges_m.append(room.estimate(person, time_s=time_s).states[0, 0])
    assert ranges_m == pytest.approx([3] * 7 + [2], abs=0.01)


def test_scan_is_compensated_for_the_rotation_of_the_robot():
    room = Room().add_mount("mast")
    for elapsed_s, yaw_deg in ((0, 0), (0.2, 15)):
        rotation, time_s = get_rotation("z", yaw_deg), START_S + elapsed_s
        message = create_transforms("odom", "mast", (0, 0, 0), rotation, time_s)
        room.sensors.transforms.add_transforms(message, False)
    room.add_range_message(SCAN, Person(4).panels)
    x, y, _ = get_rotation("z", -15) @ (4, 0, 0)
    positions = room.estimate(Person(x, y), time_s=START_S + 0.2)
    assert positions.states[0, 2] == pytest.approx(x, abs=0.05)


@each_sensor
def test_thermal_camera_without_a_rig_gets_ranges_through_tf(source):
    room, person = Room(), Person(3, 0.5)
    room.estimator = PositionEstimator(Settings(rgb_fov_deg=60), thermal_fov_deg=60)
    room.sensors = room.estimator.sensors
    room.add_mount("mast").add_static_transform("camera", "thermal_optical", (0.3, 0, 0))
    room.add_frame(START_S)
    room.add_range_message(source, [*person.panels, Panel(5)])
    xyxy = room.project_person(Person(3, 0.8)) / 4
    positions = room.estimate_boxes([xyxy], camera="thermal", size=(160, 120))
    assert positions.frame_id == "thermal_optical"
    assert positions.states[0, [0, 2]] == pytest.approx([-0.8, 3], abs=0.05)


def test_unregistered_depth_needs_its_camera_info():
    room, person = create_room(), Person(3)
    room.add_static_transform("camera", "depth_optical", (0.4, 0, 0))
    depth = room.render_depth([*Person(3, 0.4).panels, Panel(3.6)])
    message = create_depth_message(depth, frame_id="depth_optical")
    room.sensors.add_range_message(DEPTH, message, round(START_S * 1e9))
    assert not room.estimate(person).has_position[0]
    assert "not registered to camera" in room.estimator.error_messages[0]
    focal = CAMERA_MODEL.fx / 4
    info = SimpleNamespace(
        header=create_header(START_S, "depth_optical"),
        **{"width": 160, "height": 120, "binning_x": 0, "binning_y": 0},
        **{"K": [focal, 0, 79.5, 0, focal, 59.5, 0, 0, 1], "D": [], "R": [0] * 9, "P": [0] * 12},
        distortion_model="plumb_bob",
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False),
    )
    room.sensors.add_camera_info("depth", info, "/depth/image")
    assert room.estimate(person).states[0, 0] == pytest.approx(3, abs=0.05)


def test_fusion_weights_by_variance_and_rejects_contradictions():
    fused = fuse_ranges(
        [
            RangeMeasurement(4.0, 0.02, DEPTH),
            RangeMeasurement(2.0, 0.01, SCAN),
            RangeMeasurement(4.2, 0.04, PositionSource.FLOOR),
        ]
    )
    assert (fused.range_m, fused.relative_std) == pytest.approx((4.04, 0.0179), abs=1e-3)
    assert fused.source == DEPTH | PositionSource.FLOOR
