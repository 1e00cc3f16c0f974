import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from position.room import (
    create_cloud_message,
    create_depth_message,
    create_header,
    create_scan_message,
)

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.position import range_decoding
from rgbt_mpt.position.range_decoding import NO_RETURN_RANGE_M

DEPTH_M = np.linspace(0.5, 8, 32 * 24, dtype=np.float32).reshape(24, 32)


def create_compressed_message(image, image_format, prefix=b""):
    data = prefix + cv2.imencode(".png", image)[1].tobytes()
    return SimpleNamespace(header=create_header(0, "camera"), format=image_format, data=data)


def test_every_depth_format_decodes_to_meters():
    depth_mm, scale = np.round(DEPTH_M * 1000).astype(np.uint16), 100 * 101
    offset = 1 - scale / 10
    inverse_depth = (scale / DEPTH_M + offset).astype(np.uint16)
    for message in (
        create_depth_message(DEPTH_M),
        create_depth_message(depth_mm),
        create_compressed_message(depth_mm, "16UC1; png compressed "),
        create_compressed_message(depth_mm, "16UC1; compressedDepth png", bytes(12)),
        create_compressed_message(
            inverse_depth, "32FC1; compressedDepth", struct.pack("<iff", 0, scale, offset)
        ),
    ):
        assert range_decoding.decode_depth_image(message) == pytest.approx(DEPTH_M, abs=0.01)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (create_depth_message(DEPTH_M.astype(np.uint8)), "'mono8'; expected 16UC1 or 32FC1"),
        (SimpleNamespace(format="16UC1; compressedDepth rvl", data=b""), "format to png"),
        (SimpleNamespace(format="32FC1; compressedDepth", data=b"short"), "PNG"),
    ],
)
def test_unusable_depth_names_the_cause(message, expected):
    with pytest.raises(BadFrameError, match=expected):
        range_decoding.decode_depth_image(message)


def test_scan_keeps_invalid_beams_as_rays_without_a_return():
    message = create_scan_message([2, np.nan, np.inf, 0, 0.01, 30, 3], np.pi / 2, -np.pi / 12)
    points = range_decoding.decode_laser_scan(message)
    assert points[[0, -1]] == pytest.approx(np.array([[0, 2, 0], [3, 0, 0]]))
    assert np.linalg.norm(points[1:-1], axis=1) == pytest.approx(NO_RETURN_RANGE_M)


def test_cloud_honors_field_offsets_byte_order_and_row_padding():
    layout = {"names": list("zxy"), "formats": [">f8"] * 3, "offsets": [2, 10, 18], "itemsize": 30}
    table = np.zeros((2, 3), np.dtype(layout))
    table["x"][:, :2], table["y"][:, :2] = [[1, np.nan], [0, 4]], [[2, 2], [0, 5]]
    message = create_cloud_message([])
    vars(message).update(height=2, width=2, point_step=30, row_step=90, is_bigendian=True)
    message.data = table.tobytes()
    message.fields = [
        SimpleNamespace(name=name, offset=offset, datatype=8)
        for name, offset in zip(layout["names"], layout["offsets"], strict=True)
    ]
    assert range_decoding.decode_point_cloud(message).tolist() == [[1, 2, 0], [4, 5, 0]]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"fields": []}, "expected x, y and z"),
        ({"width": 10**9}, "120 bytes do not hold"),
        ({"point_step": 0, "width": 10**9}, "point_step 0"),
        ({"data": bytes(100)}, "100 bytes do not hold"),
    ],
)
def test_damaged_cloud_names_the_cause(overrides, expected):
    message = SimpleNamespace(**vars(create_cloud_message(np.ones((10, 3)))) | overrides)
    with pytest.raises(BadFrameError, match=expected):
        range_decoding.decode_point_cloud(message)


def test_large_cloud_is_subsampled():
    points = range_decoding.decode_point_cloud(create_cloud_message(np.ones((300_000, 3))))
    assert 40_000 < len(points) <= range_decoding.MAX_CLOUD_POINT_COUNT
