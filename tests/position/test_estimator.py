"""Bearings, the floor plane, coordinate frames and camera rotation."""

from types import SimpleNamespace

import numpy as np
import pytest
from position.room import (
    BODY_FROM_OPTICAL,
    CAMERA_MODEL,
    SIZE,
    START_S,
    Person,
    Room,
    create_header,
    create_transforms,
    get_rotation,
)

from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.geometry.rotation import rotate_boxes, rotate_size
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings


@pytest.mark.parametrize("range_m", [0.8, 1.5, 3, 6])
@pytest.mark.parametrize(("height_m", "pitch_deg"), [(0.3, 0), (1, 0), (1, 12), (0.3, -15)])
def test_floor_range_holds_for_truncated_boxes(range_m, height_m, pitch_deg):
    room = Room(height_m, pitch_deg, camera_height_m=height_m, camera_pitch_deg=pitch_deg)
    position = room.estimate(Person(range_m, 0.05 * range_m)).states[0, :3]
    assert np.linalg.norm(position) == pytest.approx(np.hypot(range_m, height_m), rel=0.15)


def test_box_that_ends_within_the_border_margin_counts_as_truncated():
    room = Room(camera_height_m=1)
    positions = room.estimate_boxes([room.project_person(Person(0.8)) - (0, 0, 0, 12)])
    assert positions.states[0, 2] == pytest.approx(0.8, rel=0.15)
    assert positions.sources[0] == PositionSource.BODY_SIZE


def test_floor_range_of_a_child_is_not_biased_by_the_adult_size():
    positions = Room(camera_height_m=1).estimate(Person(3, height=1.0))
    assert positions.states[0, 2] == pytest.approx(3, rel=0.05)


def test_velocity_converges_and_bearing_is_positive_to_the_left():
    room = Room(camera_height_m=1)
    history = [room.estimate(Person(4, 1 - t), time_s=START_S + t) for t in np.arange(0, 2, 0.1)]
    assert history[0].bearings[0] == pytest.approx(np.arctan(1 / 4), abs=0.01)
    assert history[-1].states[0, 3:] == pytest.approx([1, 0, 0], abs=0.1)
    assert history[-1].covariances[0, 3, 3] < history[0].covariances[0, 3, 3]


def test_without_a_range_source_only_the_bearing_is_known():
    positions = Room().estimate(Person(3))
    assert positions.bearings[0] == pytest.approx(0, abs=1e-6)
    assert (positions.frame_id, positions.has_position[0], positions.sources[0]) == ("", False, 0)


def test_result_before_the_first_frame_has_no_positions():
    result = SimpleNamespace(
        stamp_ns=5, time_s=0, source="rgb", reference="rgb", bounds=np.zeros(4), tracks=Tracks()
    )
    positions = PositionEstimator(Settings(rgb_fov_deg=50, camera_height_m=1)).estimate(
        result, None
    )
    assert (positions.frame_id, positions.states.shape) == ("", (0, 6))


def test_rectified_topic_takes_the_bearing_from_the_projection_matrix():
    info = SimpleNamespace(
        header=create_header(START_S, "camera"),
        width=640,
        height=480,
        distortion_model="plumb_bob",
        k=[500, 0, 319.5, 0, 500, 239.5, 0, 0, 1],
        d=[-0.3, 0.1, 0, 0, 0],
        r=np.eye(3).ravel(),
        p=[320, 0, 319.5, 0, 0, 320, 239.5, 0, 0, 0, 1, 0],
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False),
    )
    room = Room()
    room.sensors.add_camera_info("rgb", info, "/camera/image_rect")
    bearing = room.estimate_boxes([[84, 140, 124, 340]]).bearings[0]
    assert np.degrees(bearing) == pytest.approx(34, abs=0.1)


@pytest.mark.parametrize("is_optical", [True, False])
@pytest.mark.parametrize("pitch_deg", [-15, 0, 25, 55])
def test_height_pitch_and_axes_come_from_tf(is_optical, pitch_deg):
    person = Person(1.2 if pitch_deg > 50 else 4, 0.3)
    room = Room(1.4, pitch_deg, fixed_frame="odom").add_mount(is_optical=is_optical)
    room.add_static_transform("odom", "base_footprint", (10, 0, 0), get_rotation("z", 90))
    positions = room.estimate(person)
    assert positions.states[0, :3] == pytest.approx([9.7, person.x, 0], abs=0.2)
    assert positions.camera_origin == pytest.approx([10, 0, 1.4])
    assert positions.up == pytest.approx([0, 0, 1])


@pytest.mark.parametrize(
    ("frame_id", "has_tf", "camera_axes", "expected"),
    [
        ("camera", True, "auto", [4, 1, -1]),
        ("camera_link", False, "auto", [4, 1, -1]),
        ("camera", False, "body", [4, 1, -1]),
        ("camera", False, "auto", [-1, 1, 4]),
        ("camera_optical_link", False, "auto", [-1, 1, 4]),
        ("camera_link", False, "optical", [-1, 1, 4]),
    ],
)
def test_position_has_the_axes_of_the_frame_id(frame_id, has_tf, camera_axes, expected):
    room = Room(frame_id=frame_id, camera_height_m=1, camera_axes=camera_axes)
    if has_tf:
        room.add_mount(is_optical=False)
    positions = room.estimate(Person(4, 1))
    assert positions.frame_id == frame_id
    assert positions.states[0, :3] == pytest.approx(expected, abs=0.1)


def test_camera_height_setting_overrides_tf():
    room = Room(0.5, camera_height_m=1, fixed_frame="base_footprint").add_mount()
    assert room.estimate(Person(4)).states[0, 2] == pytest.approx(-0.5)


def test_height_above_base_link_is_less_certain_than_above_base_footprint():
    footprint, link = (
        Room().add_mount(parent).estimate(Person(4)) for parent in ("base_footprint", "base_link")
    )
    assert link.covariances[0, 1, 1] > 10 * footprint.covariances[0, 1, 1]


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rolled_camera_gives_the_same_position(quarter_turns):
    size = rotate_size(SIZE, quarter_turns)
    fov_deg = 2 * np.degrees(np.arctan(size[0] / 2 / CAMERA_MODEL.fx))
    room = Room(rgb_fov_deg=fov_deg, fixed_frame="base_footprint")
    rotation = BODY_FROM_OPTICAL @ get_rotation("z", -90 * quarter_turns)
    room.add_static_transform("base_footprint", "camera", room.origin, rotation)
    xyxy = rotate_boxes(room.project_person(Person(4, 1))[None], SIZE, -quarter_turns)
    positions = room.estimate_boxes(xyxy, size=size, quarter_turns=quarter_turns)
    assert positions.states[0, :3] == pytest.approx([4, 1, 0], abs=0.1)


def test_thermal_intrinsics_are_used_if_rgb_has_none():
    room = Room()
    room.estimator = PositionEstimator(Settings(camera_height_m=1), thermal_fov_deg=60)
    rig = Rig.aligned(SIZE, (160, 120))
    positions = room.estimate(Person(4, 1), rig=rig, camera="thermal", size=(160, 120))
    assert positions.frame_id == "thermal_optical"
    assert positions.states[0, :3] == pytest.approx([-1, 1, 4], abs=0.1)


def test_missing_or_stale_fixed_frame_gives_no_position_and_names_the_cause():
    room = Room(fixed_frame="odom").add_mount()
    assert not room.estimate(Person(4)).has_position[0]
    assert "no transform from camera to odom" in room.estimator.error_messages[0]
    room.sensors.transforms.add_transforms(create_transforms("odom", "base_footprint"), False)
    assert room.estimate(Person(4), time_s=START_S + 0.1).has_position[0]
    assert not room.estimator.error_messages
    assert not room.estimate(Person(4), time_s=START_S + 0.5).has_position[0]
    assert "base_footprint to odom is 0.50 s" in room.estimator.error_messages[0]


@pytest.mark.parametrize("tf_offset_s", [0, -50])
def test_tf_may_be_on_the_receive_clock_or_on_the_camera_clock(tf_offset_s):
    room = Room(fixed_frame="odom").add_mount()
    message = create_transforms("odom", "base_footprint", time_s=START_S + tf_offset_s)
    room.sensors.transforms.add_transforms(message, False)
    positions = room.estimate(Person(4), clock_offset_s=-50)
    assert positions.has_position[0] and positions.ros_stamp_ns == START_S * 1e9


@pytest.mark.parametrize("is_optical", [True, False])
def test_camera_rotation_follows_odometry(is_optical):
    room = Room().add_mount(is_optical=is_optical)
    room.add_frame(START_S + 0.2)
    room.add_static_transform("odom", "base_footprint")
    assert room.estimator.get_camera_rotation("rgb", 0.0, 0.1) is None
    for elapsed_s in (0, 0.05, 0.1, 0.15):  # 50 degrees a second to the left
        yaw = get_rotation("z", 50 * elapsed_s)
        message = create_transforms("odom", "base_footprint", (0, 0, 0), yaw, START_S + elapsed_s)
        room.sensors.transforms.add_transforms(message, False)
    x, y, z = room.estimator.get_camera_rotation("rgb", 0.0, 0.1).rotation @ (0, 0, 1)
    assert (np.degrees(np.arctan2(x, z)), y) == pytest.approx((5, 0), abs=0.05)
    assert room.estimator.get_camera_rotation("rgb", -5.0, 0.1) is None
