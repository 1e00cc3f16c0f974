import io
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.image_decoding import load_npy_image
from rgbt_mpt.sources.image_sequences import parse_timestamps

PNG_BYTES = cv2.imencode(".png", np.zeros((16, 16), np.uint8))[1].tobytes()


def write_files(directory, stems):
    directory.mkdir()
    for stem in stems:
        (directory / f"{stem}.png").write_bytes(PNG_BYTES)


def read_frames(path, *cameras, **settings):
    source = open_source(path, Settings(**settings), None)
    return list(source.read_frames(cameras or source.counts))


def read_stamps(path, camera, **settings):
    return {frame.name: frame.stamp_ns for frame in read_frames(path, camera, **settings)}


@pytest.mark.parametrize(
    ("stems", "expected_ms"),
    [
        (["9.75", "12", "12.25", "12.5"], [9750, 12000, 12250, 12500]),
        (["frame_0.05", "frame_0.1"], [50, 100]),
        (["1714385383414000000", "1714385383514000000"], [1714385383414, 1714385383514]),
        (["cam0_1714385383414000", "cam0_1714385383514000"], [1714385383414, 1714385383514]),
        (["1714385383414", "1714385383514"], [1714385383414, 1714385383514]),
        (["1714385383_414000000", "1714385384_014000000"], [1714385383414, 1714385384014]),
        (["0", "900000000", "1800000000"], [0, 900, 1800]),
        (["2000000000", "2100000000"], [2000, 2100]),
    ],
)
def test_timestamp_names_are_the_stamps(tmp_path, stems, expected_ms):
    write_files(tmp_path / "thermal", stems)
    frames = read_frames(tmp_path)
    assert [frame.name for frame in frames] == stems
    assert [frame.stamp_ns for frame in frames] == [ms * 10**6 for ms in expected_ms]


@pytest.mark.parametrize(
    "stems",
    [
        ["0000000001", "0000000002"],
        ["0", "30", "60"],
        ["clip1.0001", "clip1.0002"],
        ["20240429100943", "20240429100944"],
        ["20240429100943.4", "20240429100943.5"],
        ["10-09-59.9", "10-10-00.0"],
        ["00055D", "00081D"],
        ["1.5", "preview"],
    ],
)
def test_frame_numbers_and_dates_are_not_timestamps(stems):
    assert parse_timestamps(stems) is None


@given(st.lists(st.integers(5, 2000), min_size=1, max_size=9), st.sampled_from([1, 10**3, 10**6]))
def test_unix_time_is_parsed_in_any_unit(periods_ms, unit_ns):
    stamps_ns = [(1714385383414 + ms) * 10**6 for ms in np.cumsum([0, *periods_ms]).tolist()]
    assert parse_timestamps([str(stamp_ns // unit_ns) for stamp_ns in stamps_ns]) == stamps_ns


def test_cameras_with_different_rates_are_merged_by_timestamp(tmp_path):
    write_files(tmp_path / "rgb", ["1.0", "1.1", "1.2", "1.3", "1.4"])
    write_files(tmp_path / "thermal", ["1.05", "1.35"])
    names = [frame.name for frame in read_frames(tmp_path)]
    assert names == ["1.0", "1.05", "1.1", "1.2", "1.3", "1.35", "1.4"]


def test_explicit_fps_overrides_timestamp_names(tmp_path):
    write_files(tmp_path / "rgb", ["12.25", "12.5"])
    assert read_stamps(tmp_path, "rgb", fps=10) == {"12.25": 0, "12.5": 10**8}


@pytest.mark.parametrize(("thermal_prefix", "thermal_start"), [("", 0), ("", 1), ("ir_", 0)])
def test_numbered_sequences_of_different_lengths_are_rejected(
    tmp_path, thermal_prefix, thermal_start
):
    write_files(tmp_path / "rgb", range(150))
    write_files(tmp_path / "thermal", [f"{thermal_prefix}{n + thermal_start}" for n in range(50)])
    with pytest.raises(BadInputError, match=r"150 RGB and 50 thermal.*frame rates differ"):
        read_frames(tmp_path)


@pytest.mark.parametrize("prefix", ["", "ir_"])
@pytest.mark.parametrize("numbers", [[0, 1, 2, 7, 8], [0, 3, 6, 9], [6, 7, 8, 9]])
def test_missing_files_do_not_shift_the_other_camera(tmp_path, prefix, numbers):
    write_files(tmp_path / "rgb", range(10))
    write_files(tmp_path / "thermal", [f"{prefix}{number}" for number in numbers])
    expected = {f"{prefix}{number}": number * 10**8 for number in numbers}
    assert read_stamps(tmp_path, "thermal", fps=10) == expected


def test_stills_are_paired_by_name_or_rejected(tmp_path):
    write_files(tmp_path / "rgb", ["door", "hall", "stairs"])
    write_files(tmp_path / "thermal", ["stairs"])
    rgb_stamps = read_stamps(tmp_path, "rgb", stills=True)
    assert read_stamps(tmp_path, "thermal", stills=True) == {"stairs": rgb_stamps["stairs"]}
    (tmp_path / "thermal/stairs.png").rename(tmp_path / "thermal/yard.png")
    with pytest.raises(BadInputError, match="same name"):
        read_frames(tmp_path, stills=True)


def test_one_frame_in_two_file_formats_is_rejected(tmp_path):
    write_files(tmp_path / "thermal", [1, 2])
    np.save(tmp_path / "thermal/1.npy", np.zeros((16, 16)))
    with pytest.raises(BadInputError, match="2 images named 1"):
        read_frames(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["visible", "infrared"], {"rgb": "visible", "thermal": "infrared"}),
        (["Visible", "LWIR"], {"rgb": "Visible", "thermal": "LWIR"}),
        (["rgb", "visible", "ir", "thermal"], {"rgb": "rgb", "thermal": "thermal"}),
        (["color", "depth", "ir"], {"rgb": "color"}),
    ],
)
def test_cameras_are_found_by_directory_name(tmp_path, names, expected):
    for name in names:
        write_files(tmp_path / name, [name])
    assert {frame.camera: frame.name for frame in read_frames(tmp_path)} == expected


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i8", "f2", "f8"])
def test_npy_frames_keep_their_values(tmp_path, dtype):
    thermal = np.arange(20 * 24).reshape(20, 24, 1).astype(dtype)
    rgb = np.full((20, 24, 3), (200, 100, 0), np.uint8)
    for camera, pixels in {"rgb": rgb, "thermal": thermal}.items():
        (tmp_path / camera).mkdir()
        np.save(tmp_path / camera / "0.npy", pixels)
    rgb_frame, thermal_frame = read_frames(tmp_path)
    assert rgb_frame.image[0, 0].tolist() == [0, 100, 200]
    assert np.array_equal(thermal_frame.image, thermal[..., 0])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.zeros((16, 16), object), "invalid NumPy array"),
        (np.zeros((16, 16), complex), "complex128"),
        (np.zeros((20, 16, 16)), r"shape \(20, 16, 16\)"),
        (np.zeros(()), r"shape \(\)"),
    ],
)
def test_invalid_npy_error_names_the_cause(tmp_path, array, expected):
    np.save(tmp_path / "0.npy", array)
    with pytest.raises(BadFrameError, match=expected):
        load_npy_image(tmp_path / "0.npy")


@given(st.integers(0, 128), st.binary(max_size=4), st.integers(0, 700))
def test_corrupt_npy_yields_an_image_or_bad_frame_error(
    tmp_path_factory, offset, replacement, byte_count
):
    np.save(stream := io.BytesIO(), np.zeros((16, 16), np.uint16))
    data = bytearray(stream.getvalue())
    data[offset : offset + len(replacement)] = replacement
    path = tmp_path_factory.getbasetemp() / "corrupt.npy"
    path.write_bytes(data if byte_count % 2 else data[:byte_count])
    with suppress(BadFrameError):
        assert load_npy_image(path).ndim == 2


def test_corrupt_file_is_skipped_and_counted(tmp_path):
    write_files(tmp_path / "rgb", range(3))
    (tmp_path / "rgb/1.png").write_bytes(b"")
    source = open_source(tmp_path, Settings(), None)
    assert [frame.sequence_number for frame in source.read_frames()] == [1, 3]
    assert len(source.problems) == 1 and "skipped 1 rgb frames: 1.png" in source.problems[0]
