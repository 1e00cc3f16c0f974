import json
import subprocess
from contextlib import suppress

import cv2
import numpy as np
import pytest
from builders import make_compressed_message, make_frame, make_raw_message
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.sources.image_decoding import create_frame_from_file_bytes, create_frame_from_message
from rgbt_mpt.sources.pixel_formats import PixelConverter

BGR = cv2.resize(np.random.default_rng(0).integers(40, 220, (3, 4, 3), np.uint8), (64, 48))


def convert_to_yuv(image):
    """Return the luma plane and the (2, 24, 32) chroma planes of a 64x48 BGR `image`."""
    planar = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    return planar[:48], planar[48:].reshape(2, 24, 32)


def encode_yuyv(image=BGR):
    luma, chroma = convert_to_yuv(image)
    return np.dstack([luma, np.stack(chroma.repeat(2, 1), 2).reshape(48, 64)])


def encode_semi_planar_420(chroma_order):
    luma, chroma = convert_to_yuv(BGR)
    return np.vstack([luma, np.stack(chroma[chroma_order], 2).reshape(24, 64)])


def make_nv24_message(padding):
    luma, chroma = convert_to_yuv(BGR)
    chroma_rows = np.stack(chroma.repeat(2, 1).repeat(2, 2), 2).reshape(48, 128)
    luma_rows = np.pad(luma, ((0, 0), (0, padding)))
    message = make_raw_message(luma, "nv24", padding=padding)
    message.data = luma_rows.tobytes() + np.pad(chroma_rows, ((0, 0), (0, 2 * padding))).tobytes()
    return message


def encode_bayer(pattern):
    mosaic = np.zeros((48, 64), np.uint8)
    for index, color in enumerate(pattern):
        cells = slice(index // 2, None, 2), slice(index % 2, None, 2)
        mosaic[cells] = BGR[cells][..., "bgr".index(color)]
    return mosaic


def measure_error(image, expected=BGR):
    return np.abs(image.astype(int) - expected).mean()


RAW_MESSAGES = {
    "bgr8": make_raw_message(BGR, "bgr8"),
    "padded rgb8": make_raw_message(BGR[..., ::-1], "rgb8", padding=5),
    "rgba8": make_raw_message(cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA), "rgba8"),
    "big-endian rgb16": make_raw_message(
        BGR[..., ::-1].astype(np.uint16) << 8, "rgb16", big_endian=True
    ),
    **{
        f"{bit_depth}-bit bayer": make_raw_message(
            encode_bayer("rggb").astype(np.uint16) << (bit_depth - 8), "bayer_rggb16"
        )
        for bit_depth in (10, 12, 14)
    },
    "yuv422": make_raw_message(encode_yuyv()[..., ::-1], "yuv422"),
    "yuv422_yuy2": make_raw_message(encode_yuyv(), "yuv422_yuy2"),
    "nv12": make_raw_message(encode_semi_planar_420([0, 1]), "nv12", height=48),
    "nv21": make_raw_message(encode_semi_planar_420([1, 0]), "nv21", height=48),
    "nv24": make_nv24_message(padding=0),
    "padded nv24": make_nv24_message(padding=8),
    **{
        pattern: make_raw_message(encode_bayer(pattern), f"bayer_{pattern}8")
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
    },
}
MESSAGES = RAW_MESSAGES | {
    "jpeg": make_compressed_message(BGR, ".jpg", "jpeg"),
    "rgb8 jpeg": make_compressed_message(BGR, ".jpg", "rgb8; jpeg compressed bgr8"),
    "12-bit png": make_compressed_message(BGR.astype(np.uint16) << 4, ".png", "png"),
    "bayer png": make_compressed_message(
        encode_bayer("rggb"), ".png", "bayer_rggb8; png compressed "
    ),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_each_rgb_encoding_decodes_to_the_same_image(name, caplog):
    assert measure_error(make_frame("rgb", MESSAGES[name]).image) < 4
    assert not caplog.text


@pytest.mark.parametrize("name", ["bgr8", "rgba8", "yuv422", "rggb", "grbg"])
def test_decoding_matches_cv_bridge(name):
    script = """
import json, sys, cv_bridge, sensor_msgs.msg
fields = json.load(sys.stdin)
message = sensor_msgs.msg.Image(**{**fields, "data": bytes(fields["data"])})
print(cv_bridge.CvBridge().imgmsg_to_cv2(message, "bgr8").tolist())
"""
    python = ["/usr/bin/python3", "-I", "-c"]
    if subprocess.run([*python, "import cv_bridge"], env={}, capture_output=True).returncode:
        pytest.skip("needs cv_bridge for the system's Python")
    message = RAW_MESSAGES[name]
    fields = {key: value for key, value in vars(message).items() if key != "header"}
    fields["data"] = list(message.data)
    output = subprocess.check_output([*python, script], input=json.dumps(fields).encode(), env={})
    assert np.abs(make_frame("rgb", message).image - np.array(json.loads(output))).max() <= 1


@pytest.mark.parametrize(
    "image", [BGR, BGR // 30, BGR[..., [1, 1, 1]]], ids=["lit", "dark", "gray"]
)
@pytest.mark.parametrize(("encoding", "byte_order"), [("yuv422", [0, 1]), ("yuyv", [1, 0])])
def test_mislabeled_yuv_byte_order_is_corrected(image, encoding, byte_order, caplog):
    message = make_raw_message(encode_yuyv(np.ascontiguousarray(image))[..., byte_order], encoding)
    assert measure_error(make_frame("rgb", message).image, image) < 4
    assert "pixel format" in caplog.text


@pytest.mark.parametrize("bit_depth", [12, 16])
def test_dark_frame_is_not_amplified_after_a_lit_frame(bit_depth):
    converter = PixelConverter("rgb")
    for expected in (BGR, BGR // 20):
        message = make_raw_message(expected.astype(np.uint16) << (bit_depth - 8), "bgr16")
        frame = create_frame_from_message("rgb", message, 0, converter=converter)
        assert np.array_equal(frame.image, expected)


def test_compressed_16_bit_thermal_image_keeps_its_values():
    image = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) + 29000
    message = make_compressed_message(image, ".png", "mono16; png compressed ")
    assert np.array_equal(make_frame("thermal", message).image, image)


def test_large_jpeg_is_decoded_at_reduced_size():
    message = make_compressed_message(cv2.resize(BGR, (1920, 1080)), ".jpg", "jpeg")
    frame = make_frame("rgb", message)
    assert (frame.size, frame.image.shape[1]) == ((1920, 1080), 960)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"encoding": "h264"}, "unknown encoding 'h264'"),
        ({"encoding": "rgba8"}, "pixel format"),
        ({"width": 10**6}, "limits"),
    ],
)
def test_invalid_message_error_names_the_cause(fields, expected):
    message = make_raw_message(BGR, "bgr8")
    vars(message).update(fields)
    with pytest.raises(BadFrameError, match=expected):
        make_frame("rgb", message)


def test_bayer_image_is_rejected_as_thermal():
    with pytest.raises(BadFrameError, match="Bayer"):
        _ = make_frame("thermal", RAW_MESSAGES["rggb"]).image


@given(
    st.sampled_from(sorted(RAW_MESSAGES)),
    st.sampled_from(["rgb", "thermal"]),
    st.integers(0, 70),
    st.integers(0, 70),
    st.integers(0, 400),
    st.integers(0, 20000),
)
def test_any_header_yields_its_size_or_bad_frame_error(
    name, camera, width, height, step, byte_count
):
    message = make_raw_message(BGR, RAW_MESSAGES[name].encoding)
    data = bytes(byte_count if byte_count % 2 else step * height)
    vars(message).update(width=width, height=height, step=step, data=data)
    with suppress(BadFrameError):
        assert make_frame(camera, message).image.shape[:2] == (height, width)


@given(
    st.sampled_from([".png", ".jpg", ".tif", ".ppm"]),
    st.integers(0, 400),
    st.binary(min_size=1, max_size=8),
)
def test_corrupt_file_yields_an_image_or_bad_frame_error(suffix, offset, replacement):
    data = bytearray(cv2.imencode(suffix, BGR)[1].tobytes())
    data[offset : offset + len(replacement)] = replacement
    with suppress(BadFrameError):
        assert create_frame_from_file_bytes("rgb", bytes(data), 0, 1).image.ndim == 3
