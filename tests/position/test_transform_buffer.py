import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from position.room import START_S, create_transforms, get_rotation
from scipy.spatial.transform import Rotation

from rgbt_mpt.position.transform_buffer import MAX_SAMPLE_COUNT, TransformBuffer, TransformError

vectors = st.tuples(*[st.floats(-3, 3)] * 3)


def create_buffer(*messages, is_static=False):
    buffer = TransformBuffer()
    for message in messages:
        buffer.add_transforms(message, is_static)
    return buffer


def create_odometry(elapsed_s):
    """1 m/s along x, and 20 degrees a second from a yaw of 175 degrees."""
    rotation = get_rotation("z", 175 + 20 * elapsed_s)
    return create_transforms("/odom", "base", (elapsed_s, 0, 0), rotation, START_S + elapsed_s)


def lookup(buffer, elapsed_s):
    return buffer.lookup_transform("odom", "base", round((START_S + elapsed_s) * 1e9))


@given(st.lists(st.tuples(vectors, vectors), min_size=3, max_size=3))
def test_lookup_composes_across_branches(poses):
    messages, matrices = [], []
    for (parent, child), (xyz, rotation_vector) in zip(("ab", "bc", "ad"), poses, strict=True):
        rotation = Rotation.from_rotvec(rotation_vector).as_matrix()
        messages.append(create_transforms(parent, child, xyz, rotation))
        matrices.append(np.vstack([np.column_stack([rotation, xyz]), [0, 0, 0, 1]]))
    expected = np.linalg.inv(matrices[2]) @ matrices[0] @ matrices[1]
    transform = create_buffer(*messages, is_static=True).lookup_transform("d", "c", 0)
    assert transform == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("elapsed_s", [0, 0.13, 0.27, 0.4, 0.6])
def test_lookup_interpolates_unordered_samples_and_extrapolates_briefly(elapsed_s):
    transform = lookup(create_buffer(*map(create_odometry, (0, 0.2, 0.1, 0.4, 0.3))), elapsed_s)
    assert transform[:3, 3] == pytest.approx([elapsed_s, 0, 0], abs=1e-6)
    assert transform[:3, :3] == pytest.approx(get_rotation("z", 175 + 20 * elapsed_s), abs=1e-3)


def test_history_restarts_when_the_clock_jumps_back():
    buffer = create_buffer(*map(create_odometry, (20, 21, 0)))
    assert lookup(buffer, 0)[0, 3] == 0
    with pytest.raises(TransformError, match=r"21\.00 s"):
        lookup(buffer, 21)


def test_history_is_bounded():
    message, buffer = create_odometry(0), TransformBuffer()
    for nanosec in range(0, (MAX_SAMPLE_COUNT + 1000) * 10**6, 10**6):
        message.transforms[0].header.stamp.nanosec = nanosec
        buffer.add_transforms(message, False)
    with pytest.raises(TransformError, match=r"1\.00 s"):
        lookup(buffer, 0)


def test_invalid_transforms_and_cycles_are_harmless():
    zero_quaternion = create_transforms("a", "d")
    zero_quaternion.transforms[0].transform.rotation.w = 0
    not_finite = create_transforms("a", "c", (np.nan, 0, 0))
    cycle = (create_transforms("a", "b"), create_transforms("b", "a"))
    buffer = create_buffer(zero_quaternion, not_finite, *cycle, is_static=True)
    for child in "cd":
        with pytest.raises(TransformError, match=f"no transform from {child} to a"):
            buffer.lookup_transform("a", child, 0)


def test_lookup_agrees_with_tf2():
    tf2_ros = pytest.importorskip("tf2_ros")
    from rclpy.time import Time

    buffer, reference, random = TransformBuffer(), tf2_ros.Buffer(), np.random.default_rng(0)
    for parent, child in ("ab", "bc", "ad"):
        orientation = random.normal(size=3)
        for time_s in START_S + np.arange(3) / 10:
            rotation = Rotation.from_rotvec(orientation + random.normal(0, 0.05, 3)).as_matrix()
            message = create_transforms(parent, child, random.normal(size=3), rotation, time_s)
            buffer.add_transforms(message, False)
            reference.set_transform(convert_to_ros(message.transforms[0]), "test")
    stamp_ns = round((START_S + 0.13) * 1e9)
    expected = reference.lookup_transform("d", "c", Time(nanoseconds=stamp_ns)).transform
    actual = buffer.lookup_transform("d", "c", stamp_ns)
    quaternion = [getattr(expected.rotation, axis) for axis in "xyzw"]
    assert actual[:3, :3] == pytest.approx(Rotation.from_quat(quaternion).as_matrix(), abs=1e-3)
    assert actual[:3, 3] == pytest.approx(
        [getattr(expected.translation, a) for a in "xyz"], abs=1e-3
    )


def convert_to_ros(stamped):
    from geometry_msgs.msg import Quaternion, TransformStamped, Vector3

    message = TransformStamped(child_frame_id=stamped.child_frame_id)
    message.header.frame_id = stamped.header.frame_id
    message.header.stamp.sec = stamped.header.stamp.sec
    message.header.stamp.nanosec = stamped.header.stamp.nanosec
    message.transform.translation = Vector3(**vars(stamped.transform.translation))
    message.transform.rotation = Quaternion(**vars(stamped.transform.rotation))
    return message
