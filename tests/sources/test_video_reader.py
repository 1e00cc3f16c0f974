import struct

import cv2
import numpy as np
import pytest
from builders import write_images

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.factory import open_source

FRAME_COUNT, FPS = 150, 30


def write_video(path, fourcc, fps=FPS, frame_count=FRAME_COUNT):
    """Write a panning texture."""
    noise = np.random.default_rng(0).integers(0, 255, (16, 60, 3), np.uint8)
    texture = cv2.resize(noise, (64 + FRAME_COUNT, 48))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*fourcc), fps, (64, 48))
    for index in range(frame_count):
        writer.write(np.ascontiguousarray(texture[:, index : index + 64]))
    writer.release()
    return path


def set_mp4_durations(path, runs):
    """Replace the sample table with `runs` of (frame count, duration in nominal periods)."""
    data = bytearray(path.read_bytes())
    table_start = data.rindex(b"stts") - 4
    table_size, period = struct.unpack_from(">I16xI", data, table_start)
    entries = b"".join(struct.pack(">II", count, period * factor) for count, factor in runs)
    table = struct.pack(">I4sII", 16 + len(entries), b"stts", 0, len(runs)) + entries
    data[table_start : table_start + table_size] = table
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        size_offset = data.rindex(parent, 0, table_start) - 4
        (size,) = struct.unpack_from(">I", data, size_offset)
        struct.pack_into(">I", data, size_offset, size + len(table) - table_size)
    path.write_bytes(data.replace(b"edts", b"free"))  # the edit list has the old duration


def read_video(path):
    source = open_source(path.parent, Settings(), None)
    return list(source.read_frames()), source.problems


@pytest.mark.parametrize(("name", "fourcc"), [("rgb.mp4", "mp4v"), ("rgb.mkv", "mp4v")])
def test_constant_rate_video_has_exact_stamps(tmp_path, name, fourcc):
    frames, problems = read_video(write_video(tmp_path / name, fourcc))
    assert [frame.stamp_ns for frame in frames] == [
        round(index / FPS * 1e9) for index in range(FRAME_COUNT)
    ]
    assert not problems


def test_variable_rate_video_has_the_container_timestamps(tmp_path):
    path = write_video(tmp_path / "rgb.mp4", "mp4v")
    set_mp4_durations(path, [(75, 1), (75, 3)])
    frames, problems = read_video(path)
    expected_s = np.cumsum([0] + [1] * 75 + [3] * 74) / FPS
    assert [frame.stamp_s for frame in frames] == pytest.approx(expected_s, abs=1e-3)
    assert [frame.sequence_number for frame in frames] == list(range(1, FRAME_COUNT + 1))
    assert not problems


def test_reading_continues_after_corrupt_packets(tmp_path):
    path = write_video(tmp_path / "rgb.mp4", "mp4v")
    last_image = read_video(path)[0][-1].image
    data = bytearray(path.read_bytes())
    data[len(data) // 5 : len(data) // 5 + 8192] = bytes(8192)
    path.write_bytes(data)
    frames, problems = read_video(path)
    assert FRAME_COUNT // 2 < len(frames) < FRAME_COUNT
    assert np.array_equal(frames[-1].image, last_image)
    assert frames[-1].sequence_number == FRAME_COUNT
    assert [frame.stamp_s for frame in frames] == pytest.approx(
        [(frame.sequence_number - 1) / FPS for frame in frames]
    )
    assert f"decoded {len(frames)} of {FRAME_COUNT} frames" in problems[0]


@pytest.mark.parametrize(("name", "fourcc"), [("rgb.avi", "MJPG"), ("rgb.mkv", "mp4v")])
def test_truncated_video_reports_the_missing_frame_count(tmp_path, caplog, name, fourcc):
    path = write_video(tmp_path / name, fourcc)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, _ = read_video(path)
    assert FRAME_COUNT // 3 < len(frames) < FRAME_COUNT
    assert f"the other {FRAME_COUNT - len(frames)} are" in caplog.text


def test_mp4_without_its_index_is_rejected(tmp_path):
    path = write_video(tmp_path / "rgb.mp4", "mp4v")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInputError, match="truncated"):
        read_video(path)


@pytest.mark.skipif(not hasattr(cv2, "VIDEOWRITER_PROP_DEPTH"), reason="needs OpenCV 4.7")
def test_16_bit_video_keeps_its_values(tmp_path):
    image = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) + 29000
    path, fourcc = tmp_path / "thermal.mkv", cv2.VideoWriter.fourcc(*"FFV1")
    options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, fourcc, FPS, (64, 48), options)
    writer.write(image)
    writer.release()
    assert np.array_equal(read_video(path)[0][0].image, image)


def test_images_beside_a_video_need_a_matching_frame_rate(tmp_path):
    write_images(tmp_path / "thermal", [np.zeros((16, 16), np.uint8)] * 10)
    write_video(tmp_path / "rgb.mp4", "mp4v", frame_count=30)
    with pytest.raises(BadInputError, match=r"1\.0 s.*10 thermal images.*--fps"):
        open_source(tmp_path, Settings(), None)
    assert open_source(tmp_path, Settings(fps=10), None).counts == {"rgb": 30, "thermal": 10}
