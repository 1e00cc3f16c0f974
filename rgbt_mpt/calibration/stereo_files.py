"""Readers for stereo calibrations: Kalibr camchains, ROS camera_calibration and OpenCV files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import MAX_YAML_BYTES, normalize_name, read_text, read_yaml
from rgbt_mpt.frames import Array, Size
from rgbt_mpt.rig.camera_model import CameraModel

_OPENCV_SIDES = ("1|l|left|rgb|colou?r", "2|r|right|thermal|ir")
_OPENCV_MATRIX, _OPENCV_DISTORTION = "m|k|mtx|cameramatrix", "d|dist|distcoeffs"
_METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}

Document = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class CalibratedCamera:
    name: str
    model: CameraModel
    size: Size | None
    """None if the file does not state it."""
    pose: Array
    """The 4x4 transform from the first camera's frame to this camera's, in meters."""


def read_stereo_calibration(paths: Sequence[Path]) -> list[CalibratedCamera]:
    """Read two or more cameras from the files of one calibration."""
    documents = [_read_document(path) for path in paths]
    origin = ", ".join(map(str, paths))
    merged = {key: value for document in documents for key, value in document.items()}
    try:
        if "cam0" in merged:
            cameras = _parse_kalibr(merged, origin)
        elif "projection_matrix" in merged:
            cameras = [_parse_ros(d, str(path)) for d, path in zip(documents, paths, strict=True)]
        elif "source_camera_intrinsics" in merged:
            cameras = _parse_source_and_target(merged, origin)
        else:
            cameras = _parse_opencv(merged, origin)
    except ValueError as error:
        raise BadInputError(f"{origin}: {error}") from None
    if len(cameras) < 2:
        raise BadInputError(
            f"{origin} describes 1 camera, expected 2; repeat --calibration for each file"
        )
    return cameras


def _read_document(path: Path) -> Document:
    text = read_text(path, MAX_YAML_BYTES).lstrip().expandtabs(3)
    if not text:
        raise BadInputError(f"{path} is empty")
    if not re.search(r"^%YAML:|opencv-matrix", text):
        return read_yaml(path)
    # OpenCV's dialects of YAML, XML and JSON need its own parser.
    storage = cv2.FileStorage()
    try:
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _convert_node(storage.root()) or {}
    except (cv2.error, RecursionError) as error:
        reason = " ".join(str(error).split()).rpartition("error: ")[2]
        raise BadInputError(f"{path} is not a valid OpenCV FileStorage file: {reason}") from None


def _convert_node(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {normalize_name(key): _convert_node(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_convert_node(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else None if node.isNone() else node.real()


def _get_value(document: Any, key_pattern: str, label: str = "") -> Any:
    """Return the value whose key matches `key_pattern`, ignoring case and underscores."""
    for key, value in document.items() if isinstance(document, dict) else ():
        if re.fullmatch(key_pattern.replace("_", ""), normalize_name(key).replace("_", "")):
            return value
    raise ValueError(f"{label or key_pattern} is missing")


def _get_array(document: Any, key_pattern: str, shape: tuple[int, ...], label: str = "") -> Array:
    """Return a finite array of `shape`, from nested lists or a mapping with `data`."""
    value = _get_value(document, key_pattern, label)
    try:
        array = np.array(value.get("data") if isinstance(value, dict) else value, float).reshape(
            shape
        )
        if np.isfinite(array).all():
            return array
    except (TypeError, ValueError):
        pass
    expected = "a list of" if shape == (-1,) else "x".join(map(str, shape))
    raise ValueError(
        f"{label or key_pattern}: expected {expected} finite numbers, got {value!r:.60}"
    )


def _get_size(document: Any, key: str) -> Size:
    width, height = _get_array(document, key, (2,))
    return int(width), int(height)


def _create_pose(rotation: Array, translation_m: Array) -> Array:
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise ValueError(f"{np.round(rotation, 3).tolist()} is not a rotation matrix")
    return np.vstack([np.column_stack([rotation, translation_m]), [0, 0, 0, 1]])


def _parse_kalibr(document: Document, origin: str) -> list[CalibratedCamera]:
    cameras: list[CalibratedCamera] = []
    while (key := f"cam{len(cameras)}") in document:
        entry, pose = document[key], np.eye(4)
        if (projection := normalize_name(_get_value(entry, "camera_model"))) != "pinhole":
            raise ValueError(f"{key} has the camera_model {projection}, expected pinhole")
        if cameras:
            transform = _get_array(entry, "t_cn_cnm1", (4, 4), f"{key}.T_cn_cnm1")
            pose = _create_pose(transform[:3, :3], transform[:3, 3]) @ cameras[-1].pose
        fx, fy, cx, cy = _get_array(entry, "intrinsics", (4,))
        model = CameraModel.from_matrix(
            np.array([[fx, 0, cx], [0, fy, cy]]),
            _get_array(entry, "distortion_coeffs", (-1,)).tolist(),
            str(_get_value(entry, "distortion_model")),
            f"{origin}: {key}",
        )
        name = str(entry.get("rostopic", key))
        cameras.append(CalibratedCamera(name, model, _get_size(entry, "resolution"), pose))
    return cameras


def _parse_ros(document: Document, origin: str) -> CalibratedCamera:
    """Parse left.yaml or right.yaml. The pose is relative to the rectified left camera."""
    model = CameraModel.from_matrix(
        _get_array(document, "camera_matrix", (3, 3)),
        _get_array(document, "distortion_coefficients", (-1,)).tolist(),
        str(document.get("distortion_model", "")),
        origin,
    )
    to_unrectified = _get_array(document, "rectification_matrix", (3, 3)).T
    projection = _get_array(document, "projection_matrix", (3, 4))
    translation_m = to_unrectified @ np.linalg.solve(projection[:, :3], projection[:, 3])
    width, height = (
        int(_get_array(document, f"image_{side}", (1,))[0]) for side in ("width", "height")
    )
    name = f"{Path(origin).stem} {document.get('camera_name', '')}"
    return CalibratedCamera(
        name, model, (width, height), _create_pose(to_unrectified, translation_m)
    )


def _parse_source_and_target(document: Document, origin: str) -> list[CalibratedCamera]:
    """Parse stereoCalibrate's results as the MID-3K data set publishes them."""
    extrinsics = _get_value(document, "extrinsics")
    transform = _get_array(extrinsics, "t_.+_from_.+", (4, 4), "extrinsics.T_target_from_source")
    meters_per_unit = _METERS_PER_UNIT.get(str(extrinsics.get("translation_unit")).lower(), 0.0)
    poses = np.eye(4), _create_pose(transform[:3, :3], transform[:3, 3] * meters_per_unit)
    cameras = []
    for role, pose in zip(("source", "target"), poses, strict=True):
        entry = _get_value(document, f"{role}_camera_intrinsics")
        matrix, coefficients = (
            _get_array(entry, "k", (3, 3)),
            _get_array(entry, "d", (-1,)).tolist(),
        )
        model_name = str(entry.get("distortion_model", ""))
        model = CameraModel.from_matrix(matrix, coefficients, model_name, f"{origin}: {role}")
        name = str(document.get(f"{role}_frame", role))
        cameras.append(CalibratedCamera(name, model, _get_size(entry, "image_size_px"), pose))
    return cameras


def _parse_opencv(document: Document, origin: str) -> list[CalibratedCamera]:
    """Parse M1, D1, M2, D2 and R. T is ignored, because the file does not state its unit."""
    label = "the rotation R of an OpenCV stereo calibration (or cam0, or projection_matrix)"
    rotation = _get_array(document, "r|rotation(matrix)?", (-1,), label)
    if rotation.size not in (3, 9):
        raise ValueError(
            f"R has {rotation.size} numbers, expected 9, or the 3 of a rotation vector"
        )
    rotation = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    poses = np.eye(4), _create_pose(rotation, np.zeros(3))
    cameras = []
    for number, (side, pose) in enumerate(zip(_OPENCV_SIDES, poses, strict=True), 1):
        matrix = _get_array(document, f"({_OPENCV_MATRIX})({side})", (3, 3), f"M{number}")
        coefficients = _get_array(document, f"({_OPENCV_DISTORTION})({side})", (-1,), f"D{number}")
        model_name = str(document.get("distortion_model", ""))
        model = CameraModel.from_matrix(
            matrix, coefficients.tolist(), model_name, f"{origin}: M{number}"
        )
        cameras.append(CalibratedCamera(f"camera {number}", model, None, pose))
    return cameras
