from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.rig.rig import Rig

SIZE = (640, 480)
K = np.array([[330.0, 0, 319.5], [0, 330, 239.5], [0, 0, 1]])
P = np.array([[250.0, 0, 310, 0], [0, 250, 245, 0], [0, 0, 1, 0]])
WIDE = (-0.3, 0.08, 0.001, -0.002, 0.0)
RATIONAL = (0.5, 0.1, 0.001, 0.002, 0.01, 0.8, 0.2, 0.03, 1e-3, 1e-4, 2e-3, 1e-4, 0.01, -0.01)
RAYS = np.array([[0.5, -0.3, 1], [-0.8, 0.5, 1], [0, 0, 1]])
CORNER_BOXES = np.array([[0, 0, 40, 120], [600, 360, 640, 480], [0, 470, 10, 480]], float)


def make_camera_info(**overrides):
    fields = {"width": 640, "height": 480, "k": K.ravel(), "d": WIDE, "p": P.ravel()}
    fields |= {"distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0}
    fields["roi"] = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    return SimpleNamespace(**fields | overrides)


def project_rays(coefficients, project=cv2.projectPoints):
    """Return OpenCV's projection of RAYS, counted from the corner of the first pixel."""
    pixels = project(RAYS[:, None], np.zeros(3), np.zeros(3), K, np.array(coefficients))[0]
    return pixels.reshape(-1, 2) + 0.5


@pytest.mark.parametrize(
    "topic", ["/c/image_rect", "/c/image_rect_color/compressed", "c/rect/image"]
)
def test_rectified_topic_uses_the_projection_matrix(topic):
    model = CameraModel.from_camera_info(make_camera_info(), SIZE, "rgb", topic)
    assert model == CameraModel(fx=250, fy=250, cx=310, cy=245)


@pytest.mark.parametrize("topic", ["", "/c/image_raw", "/direct/color_corrected"])
def test_raw_topic_uses_the_camera_matrix_and_distortion(topic):
    model = CameraModel.from_camera_info(make_camera_info(), SIZE, "rgb", topic)
    assert model.compute_rays(project_rays(WIDE)) == pytest.approx(RAYS[:, :2], abs=1e-4)


def test_binning_and_roi_keep_the_rays():
    roi = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=300)
    info = make_camera_info(binning_x=2, binning_y=2, roi=roi)
    model = CameraModel.from_camera_info(info, (200, 150), "rgb")
    pixels = (project_rays(WIDE) - (100, 40)) / 2
    assert model.compute_rays(pixels) == pytest.approx(RAYS[:, :2], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "coefficients", "pixels"),
    [
        ("rational_polynomial", RATIONAL, project_rays(RATIONAL)),
        (
            "equidistant",
            (0.02, 0.01, -0.01, 0.002, 0.0),
            project_rays((0.02, 0.01, -0.01, 0.002), cv2.fisheye.projectPoints),
        ),
    ],
)
def test_long_coefficient_lists_are_used(name, coefficients, pixels):
    info = make_camera_info(distortion_model=name, d=coefficients)
    model = CameraModel.from_camera_info(info, SIZE, "rgb")
    assert model.compute_rays(pixels) == pytest.approx(RAYS[:, :2], abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"k": np.zeros(9)}, "K is zero"),
        ({"width": 1280, "height": 720}, "1280x720"),
        ({"k": [438.78, 0, 305, 0, 437, 243, 0, 0, 1], "d": [-0.362, 0.11, 0, 0, 0]}, "usb_cam"),
        ({"d": [0.1, 0.1, 0.1]}, "3 coefficients"),
        ({"d": [np.nan] * 5}, "finite"),
    ],
)
def test_invalid_camera_info_is_ignored_with_the_cause(overrides, expected, caplog):
    assert CameraModel.from_camera_info(make_camera_info(**overrides), SIZE, "rgb") is None
    assert expected in caplog.text


@given(
    focal_px=st.floats(200, 700),
    k1=st.floats(-0.45, 0.3),
    k2=st.floats(-0.1, 0.2),
    tangential=st.floats(-0.005, 0.005),
    is_fisheye=st.booleans(),
)
def test_equal_lenses_and_identity_homography_keep_corner_boxes(
    focal_px, k1, k2, tangential, is_fisheye
):
    lens = CameraModel(
        fx=focal_px,
        fy=focal_px,
        cx=319.5,
        cy=239.5,
        distortion=(k1, k2, tangential, -tangential),
        model="equidistant" if is_fisheye else "plumb_bob",
    )
    rig = Rig.aligned(SIZE, SIZE).with_overrides(rgb_lens=lens, thermal_lens=lens)
    assert rig.boxes_to_thermal(CORNER_BOXES) == pytest.approx(CORNER_BOXES, abs=0.1)
    assert rig.boxes_to_rgb(CORNER_BOXES) == pytest.approx(CORNER_BOXES, abs=0.1)
