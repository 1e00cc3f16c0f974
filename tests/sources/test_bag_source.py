import shutil
import sqlite3
import struct
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Frame
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.factory import open_source

IMAGE_TYPE, STRING_TYPE = "sensor_msgs/msg/Image", "std_msgs/msg/String"
FRAME_COUNT = 80
ROS1_STORE, ROS2_STORE = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)


def serialize_image(is_ros1, index, stamp_s, encoding="mono16"):
    """Return a 160x120 Image of noise whose first pixel is `index`."""
    store = ROS1_STORE if is_ros1 else ROS2_STORE
    pixels = np.random.default_rng(index).integers(0, 65535, 120 * 160, np.uint16)
    pixels[0] = index
    stamp = store.types["builtin_interfaces/msg/Time"](stamp_s, 0)
    header = store.types["std_msgs/msg/Header"](*[index] * is_ros1, stamp, "")
    message = store.types[IMAGE_TYPE](header, 120, 160, encoding, 0, 320, pixels.view(np.uint8))
    return bytes((store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, IMAGE_TYPE))


def write_bag(
    path,
    storage="MCAP",
    compression=None,
    indices=range(FRAME_COUNT),
    get_stamp_s=lambda index: 100 + index,
    topic="/lepton/image_raw",
    encoding="mono16",
    trailer=b"",
):
    is_ros1 = path.suffix == ".bag"
    if is_ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        store = ROS1_STORE if is_ros1 else ROS2_STORE
        connection = writer.add_connection(topic, IMAGE_TYPE, typestore=store)
        for index in indices:
            data = serialize_image(is_ros1, index, get_stamp_s(index), encoding)
            writer.write(connection, (200 + index) * 10**9, data + trailer)
    return path


def read_indices(path):
    return [int(frame.image[0, 0]) for frame in open_source(path, Settings(), None).read_frames()]


def get_storage_file(path):
    return path if path.is_file() else next(p for p in path.iterdir() if p.name != "metadata.yaml")


BAG_FORMATS = [
    *[
        ("bag", storage, compression)
        for storage in ("MCAP", "SQLITE3")
        for compression in (None, "FILE", "MESSAGE")
    ],
    ("bag", "MCAP", "STORAGE"),
    *[("ros1.bag", None, compression) for compression in (None, "BZ2", "LZ4")],
]


@pytest.mark.parametrize(("name", "storage", "compression"), BAG_FORMATS)
def test_each_format_is_read_complete_and_truncated(tmp_path, caplog, name, storage, compression):
    bag = write_bag(tmp_path / name, storage, compression)
    file = get_storage_file(bag)
    assert read_indices(bag) == read_indices(file) == list(range(FRAME_COUNT))
    assert not caplog.text

    file.write_bytes(truncated := file.read_bytes()[: file.stat().st_size * 9 // 10])
    paths_before = sorted(tmp_path.rglob("*"))
    indices = read_indices(bag)
    assert indices == list(range(len(indices))) and FRAME_COUNT // 2 < len(indices) < FRAME_COUNT
    assert f"{len(indices)} messages" in caplog.text
    assert file.read_bytes() == truncated and sorted(tmp_path.rglob("*")) == paths_before


@pytest.mark.parametrize(
    ("name", "storage"), [("bag", "MCAP"), ("bag", "SQLITE3"), ("ros1.bag", None)]
)
def test_reading_resumes_after_a_corrupt_region(tmp_path, name, storage):
    file = get_storage_file(write_bag(tmp_path / name, storage))
    data = bytearray(file.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 50_000] = b"\xff" * 50_000
    file.write_bytes(data)
    source = open_source(file, Settings(), None)
    stamps_s = [frame.stamp_s for frame in source.read_frames()]
    assert stamps_s == sorted(set(stamps_s))
    assert (stamps_s[0], stamps_s[-1]) == (100, 100 + FRAME_COUNT - 1)
    assert any("corrupt" in problem and "messages" in problem for problem in source.problems)


def test_split_files_are_read_in_natural_order_without_metadata(tmp_path):
    (tmp_path / "split").mkdir()
    for index in range(12):
        file = get_storage_file(write_bag(tmp_path / f"part{index}", indices=[index]))
        shutil.move(file, tmp_path / f"split/bag_{index}.mcap")
    assert read_indices(tmp_path / "split") == list(range(12))


def test_humble_bag_without_type_definitions_is_read(tmp_path):
    file = get_storage_file(write_bag(tmp_path / "bag", "SQLITE3"))
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
        )
    assert read_indices(file) == list(range(FRAME_COUNT))


def test_realsense_sdk_images_with_a_trailing_float_are_read(tmp_path):
    bag = write_bag(tmp_path / "sdk.bag", indices=range(3), trailer=struct.pack("<f", 0.001))
    assert read_indices(bag) == [0, 1, 2]


@pytest.mark.parametrize("profile", ["ros1", ""])
def test_mcap_without_the_ros2_profile_is_read(tmp_path, caplog, profile):
    is_ros1 = profile == "ros1"
    with (tmp_path / "converted.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile)
        schema = ("sensor_msgs/Image", "ros1msg") if is_ros1 else (IMAGE_TYPE, "ros2msg")
        schema_id = writer.register_schema(*schema, b"")
        channel_id = writer.register_channel("/thermal", profile or "cdr", schema_id)
        for index in range(3):
            writer.add_message(channel_id, index, serialize_image(is_ros1, index, 1 + index), index)
        writer.finish()
    assert read_indices(tmp_path / "converted.mcap") == [0, 1, 2]
    assert not caplog.text


def test_bayer_images_on_a_flir_topic_are_rgb(tmp_path):
    bag = write_bag(tmp_path / "bag", indices=[0], topic="/flir/image", encoding="bayer_rggb16")
    assert open_source(bag, Settings(), None).counts == {"rgb": 1}


def test_other_topics_are_interleaved_with_the_frames(tmp_path):
    with rosbag2.Writer(tmp_path / "bag", version=8) as writer:
        images = writer.add_connection("/thermal", IMAGE_TYPE, typestore=ROS2_STORE)
        notes = writer.add_connection("/notes", STRING_TYPE, typestore=ROS2_STORE)
        for index in range(2):
            writer.write(images, 10 * index + 1, serialize_image(False, index, 1 + index))
            note = ROS2_STORE.types[STRING_TYPE](f"note {index}")
            writer.write(notes, 10 * index + 2, ROS2_STORE.serialize_cdr(note, STRING_TYPE))
    source = open_source(tmp_path / "bag", Settings(), None)
    assert source.topic_types == {"/thermal": IMAGE_TYPE, "/notes": STRING_TYPE}
    events = [
        (event.received_ns, "frame" if isinstance(event, Frame) else event.deserialize().data)
        for event in source.read_events(topics=["/notes"])
    ]
    assert events == [(1, "frame"), (2, "note 0"), (11, "frame"), (12, "note 1")]


@pytest.mark.parametrize(
    "get_stamp_s", [lambda _: 0, lambda _: 7, lambda index: (100 + index) * (index != 5)]
)
def test_zero_or_constant_stamps_are_replaced_by_the_receive_time(tmp_path, get_stamp_s):
    bag = write_bag(tmp_path / "bag", indices=range(12), get_stamp_s=get_stamp_s)
    stamps_s = [frame.stamp_s for frame in open_source(bag, Settings(), None).read_frames()]
    assert set(np.diff(stamps_s[3:])) == {1}


def test_real_ros1_bag_is_read(data):
    source = open_source(next((data / "ros1-bag").glob("*.bag")), Settings(), None)
    assert [frame.image.ndim for frame in source.read_frames()] == [3]


@pytest.fixture(scope="module", params=[("bag", "MCAP"), ("bag", "SQLITE3"), ("ros1.bag", None)])
def small_bag(request, tmp_path_factory):
    """A storage file with two frames, and its valid content."""
    name, storage = request.param
    bag = write_bag(tmp_path_factory.mktemp("fuzz") / name, storage, indices=range(2))
    return get_storage_file(bag), get_storage_file(bag).read_bytes()


@given(st.integers(-5000, 5000), st.binary(min_size=1, max_size=6))
def test_corrupt_bag_yields_frames_or_bad_input_error(small_bag, offset, replacement):
    file, content = small_bag
    file.write_bytes(content[:offset] + replacement + content[offset:][len(replacement) :])
    with suppress(BadInputError):
        assert len(read_indices(file)) <= 2
