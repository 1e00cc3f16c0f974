import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.calibration.stereo_import import load_stereo_rigs
from rgbt_mpt.errors import BadInputError

SIZES = {"rgb": (640, 480), "thermal": (160, 120)}
RGB_K = np.array([[500.0, 0, 322], [0, 505, 238], [0, 0, 1]])
THERMAL_K = np.array([[150.0, 0, 81], [0, 151, 58], [0, 0, 1]])
RGB_D, THERMAL_D = np.array([0.05, -0.02, 1e-5, 0.002]), np.array([-0.2, 0.05, 0.001, 0])
ROTATION_VECTOR, TRANSLATION_M = np.array([0.02, -0.04, 0.03]), np.array([-0.06, 0.01, 0])
ROTATION = cv2.Rodrigues(ROTATION_VECTOR)[0]
POSE = np.vstack([np.column_stack([ROTATION, TRANSLATION_M]), [0, 0, 0, 1]])


def project_points(points_m):
    """Return OpenCV's projections into both cameras, counted from the corner of the first pixel."""
    rgb = cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), RGB_K, RGB_D)[0]
    thermal = cv2.projectPoints(points_m, ROTATION_VECTOR, TRANSLATION_M, THERMAL_K, THERMAL_D)[0]
    return rgb.reshape(-1, 2) + 0.5, thermal.reshape(-1, 2) + 0.5


def write_kalibr(directory, is_thermal_first=False):
    cameras = [
        {
            "camera_model": "pinhole",
            "intrinsics": matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "distortion_model": "radtan",
            "distortion_coeffs": distortion.tolist(),
            "resolution": list(SIZES[camera]),
            "rostopic": f"/{camera}/image_raw",
        }
        for camera, matrix, distortion in (("rgb", RGB_K, RGB_D), ("thermal", THERMAL_K, THERMAL_D))
    ][:: -1 if is_thermal_first else 1]
    cameras[1]["T_cn_cnm1"] = (np.linalg.inv(POSE) if is_thermal_first else POSE).tolist()
    (directory / "camchain.yaml").write_text(
        yaml.safe_dump({"cam0": cameras[0], "cam1": cameras[1]})
    )
    return [directory / "camchain.yaml"]


def write_reversed_kalibr(directory):
    return write_kalibr(directory, is_thermal_first=True)


def write_ros(directory):
    rectification = cv2.stereoRectify(
        RGB_K, RGB_D, THERMAL_K, THERMAL_D, (640, 480), ROTATION, TRANSLATION_M[:, None]
    )
    paths = [directory / "left.yaml", directory / "right.yaml"]
    for index, (size, matrix, distortion) in enumerate(
        zip(SIZES.values(), (RGB_K, THERMAL_K), (RGB_D, THERMAL_D), strict=True)
    ):
        matrices = {"camera_matrix": matrix, "distortion_coefficients": distortion}
        matrices["rectification_matrix"] = rectification[index]
        matrices["projection_matrix"] = rectification[2 + index]
        content = {name: {"data": value.ravel().tolist()} for name, value in matrices.items()}
        content |= {
            "image_width": size[0],
            "image_height": size[1],
            "distortion_model": "plumb_bob",
        }
        paths[index].write_text(yaml.safe_dump(content))
    return paths


def write_opencv(directory, suffix=".yml"):
    files = {
        directory / f"intrinsics{suffix}": {
            "M1": RGB_K,
            "D1": RGB_D,
            "M2": THERMAL_K,
            "D2": THERMAL_D,
        },
        directory / f"extrinsics{suffix}": {"R": ROTATION, "T": TRANSLATION_M},
    }
    for path, matrices in files.items():
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for name, matrix in matrices.items():
            storage.write(name, matrix)
        storage.release()
    return list(files)


def write_opencv_xml(directory):
    return write_opencv(directory, ".xml")


@pytest.mark.parametrize(
    "write", [write_kalibr, write_reversed_kalibr, write_ros, write_opencv, write_opencv_xml]
)
def test_distant_points_map_as_opencv_projects_them(write, tmp_path):
    rig = load_stereo_rigs(write(tmp_path), SIZES)[0]
    rgb, thermal = project_points(np.array([[-4, -3, 10], [4, 2, 10], [0, 0, 10]]) * 1e4)
    assert rig.points_to_thermal(rgb) == pytest.approx(thermal, abs=0.01)


@pytest.mark.parametrize("write", [write_kalibr, write_reversed_kalibr, write_ros])
def test_metric_baseline_gives_the_parallax_of_a_person(write, tmp_path):
    rig = load_stereo_rigs(write(tmp_path), SIZES)[0]
    edge_midpoints_m = np.array([[-0.3, 0, 3], [0.3, 0, 3], [0, -0.85, 3], [0, 0.85, 3]])
    rgb, thermal = (
        np.hstack([p.min(axis=0), p.max(axis=0)]) for p in project_points(edge_midpoints_m)
    )
    assert rig.boxes_to_thermal(rgb[None])[0] == pytest.approx(thermal, abs=0.3)


def test_intrinsics_scale_with_the_images(tmp_path):
    rig = load_stereo_rigs(write_kalibr(tmp_path), {"rgb": (320, 240), "thermal": (640, 480)})[0]
    rgb, thermal = project_points(np.array([[-4e4, -3e4, 1e5]]))
    assert rig.points_to_thermal(rgb / 2) == pytest.approx(thermal * 4, abs=0.04)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("pinhole", "omni", "camera_model omni"),
        ("radtan", "fov", "fov"),
        ("T_cn_cnm1", "T", "T_cn_cnm1 is missing"),
        ("- 120", "- 160", "aspect ratio"),
        ("- 500.0", "- .nan", "intrinsics: expected 4 finite numbers"),
        ("cam1", "imu", "describes 1 camera"),
        ("cam0", "left", "stereo calibration"),
    ],
)
def test_invalid_file_names_the_cause(old, new, expected, tmp_path):
    (path,) = write_kalibr(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInputError, match=expected):
        load_stereo_rigs([path], SIZES)


@pytest.mark.parametrize("write", [write_kalibr, write_ros, write_opencv, write_opencv_xml])
@given(fraction=st.floats(0, 1), edit=st.sampled_from(["", "x", "[", ": ", "\n", "0", "e999", "~"]))
def test_edited_file_gives_a_rig_or_an_input_error(write, tmp_path_factory, fraction, edit):
    paths = write(tmp_path_factory.mktemp("calibration"))
    text = paths[0].read_text()
    index = int(fraction * len(text))
    paths[0].write_text(text[:index] + edit + text[index + 2 :])
    try:
        assert load_stereo_rigs(paths, SIZES)[0].sizes == SIZES
    except BadInputError as error:
        assert paths[0].name in str(error)
