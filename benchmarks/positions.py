"""Range error of each position source, on MID-3K's lidar frames and on the simulated rig.

python benchmarks/positions.py mid3k
python benchmarks/positions.py simulated [MODEL]

MID-3K's test frames come from two recordings. The constants were chosen on the first.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.frames import Frame
from rgbt_mpt.geometry import boxes
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.simulated_rig import FIELD_OF_VIEW_DEG, Scene, SimulatedRig

SIZE = (640, 512)
METERS_PER_UNIT = 0.004
MIN_BOX_HEIGHT_PX = 100
TOLERANCE = 0.1
SECOND_RECORDING_NS = 1_714_390_000 * 10**9
# From a plane fit to the floor returns of the first recording.
CAMERA = {"camera_height_m": 0.71, "camera_pitch_deg": 0.4}
# Each method's sensor, its row of the range image, and whether the camera height is known.
METHODS = {
    "floor": (None, None, True),
    "level scan": (PositionSource.LASER_SCAN, 139, True),
    "level scan, no camera height": (PositionSource.LASER_SCAN, 139, False),
    "scan 2 degrees down": (PositionSource.LASER_SCAN, 151, True),
    "point cloud": (PositionSource.POINT_CLOUD, None, True),
    "point cloud, no camera height": (PositionSource.POINT_CLOUD, None, False),
}
SIMULATED_RANGES_M = (0.8, 1.5, 3, 6)


def get_data_directory():
    return Path(os.environ["RGBT_MPT_DATA"]) / "mid3k"


@cache
def load_camera_info():
    path = get_data_directory() / "calibration/color_lidar.yaml"
    intrinsics = yaml.safe_load(path.read_text())["camera_intrinsics"]
    return SimpleNamespace(
        header=create_header("camera_optical"),
        **{"width": SIZE[0], "height": SIZE[1], "binning_x": 0, "binning_y": 0},
        **{"k": np.ravel(intrinsics["K"]), "d": intrinsics["D"], "r": [0] * 9, "p": [0] * 12},
        distortion_model="plumb_bob",
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False),
    )


@cache
def compute_directions():
    """Return the unit ray of each pixel of the half-size range image."""
    rows, columns = 2 * (np.mgrid[: SIZE[1] // 2, : SIZE[0] // 2] + 0.5)
    model = CameraModel.from_camera_info(load_camera_info(), SIZE, "rgb")
    rays = model.compute_rays(np.column_stack([columns.ravel(), rows.ravel()]))
    rays = np.column_stack([rays, np.ones(len(rays))]).reshape(*rows.shape, 3)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def create_header(frame_id):
    return SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0), frame_id=frame_id)


def create_cloud(range_m):
    points = (compute_directions() * range_m[..., None]).astype("<f4")
    return SimpleNamespace(
        header=create_header("camera_optical"),
        fields=[SimpleNamespace(name=n, offset=4 * i, datatype=7) for i, n in enumerate("xyz")],
        **{"height": points.shape[0], "width": points.shape[1], "point_step": 12, "row_step": 0},
        is_bigendian=False,
        data=points.tobytes(),
    )


def create_scan(range_m, row):
    """Return one row as a LaserScan with 0.25 degree steps, and the TFMessage of its plane."""
    directions = compute_directions()[row]
    forward = np.array([0, *directions[SIZE[0] // 4, 1:]])
    forward /= np.linalg.norm(forward)
    angles, increment = np.arctan2(-directions[:, 0], directions @ forward), np.radians(0.25)
    beam_angles = np.arange(angles.min(), angles.max(), increment)
    scan = SimpleNamespace(
        header=create_header("laser"),
        ranges=range_m[row, np.abs(angles - beam_angles[:, None]).argmin(axis=1)],
        **{"angle_min": beam_angles[0], "angle_increment": increment},
        **{"range_min": 0.1, "range_max": 100.0},
    )
    axes = np.column_stack([forward, (-1, 0, 0), np.cross(forward, (-1, 0, 0))])
    transform = SimpleNamespace(
        translation=SimpleNamespace(x=0, y=0, z=0),
        rotation=SimpleNamespace(
            **dict(zip("xyzw", Rotation.from_matrix(axes).as_quat(), strict=True))
        ),
    )
    stamped = SimpleNamespace(
        header=create_header("camera_optical"), child_frame_id="laser", transform=transform
    )
    return scan, SimpleNamespace(transforms=[stamped])


def estimate_ranges(method, range_m, xyxy):
    """Return the horizontal distance of each box, from this frame alone."""
    source, row, has_height = METHODS[method]
    estimator = PositionEstimator(Settings(**CAMERA) if has_height else Settings())
    estimator.sensors.add_camera_info("rgb", load_camera_info())
    if source is PositionSource.LASER_SCAN:
        scan, transforms = create_scan(range_m, row)
        estimator.sensors.transforms.add_transforms(transforms, is_static=True)
        estimator.sensors.add_range_message(source, scan, 10**9)
    elif source:
        estimator.sensors.add_range_message(source, create_cloud(range_m), 10**9)
    estimator.add_frame(Frame("rgb", 10**9, SIZE, None))
    result = SimpleNamespace(
        **{"stamp_ns": 10**9, "time_s": 1.0, "source": "rgb", "reference": "rgb"},
        bounds=boxes.get_image_bounds(SIZE),
        tracks=boxes.Tracks(ids=np.arange(len(xyxy)), xyxy=xyxy, seen=np.ones(len(xyxy), bool)),
        quarter_turns=0,
    )
    return np.hypot(*estimator.estimate(result, None).states[:, [0, 2]].T)


def measure_torso_range(range_m, xyxy):
    """Return the median return in the central 40% of the width, at 20% to 55% of the height."""
    margins = np.tile(boxes.get_box_sizes(xyxy), 2) * (0.3, 0.2, -0.3, -0.45)
    left, top, right, bottom = np.maximum((xyxy + margins) / 2, 0).astype(int)
    torso = range_m[top : bottom + 1, left : right + 1]
    return np.median(torso[torso > 0]) if torso.any() else np.nan


def load_frame(path):
    """Return the range image in meters, the labeled boxes, and the scored persons' true ranges."""
    range_m = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) * METERS_PER_UNIT
    labels = (get_data_directory() / f"test-truth/rgb/{path.stem}.txt").read_text().split()
    xyxy = boxes.cxcywh_to_xyxy(np.array(labels, float).reshape(-1, 5)[:, 1:] * (SIZE * 2))
    expected_m = np.array([measure_torso_range(range_m, box) for box in xyxy])
    is_tall = boxes.get_box_sizes(xyxy)[:, 1] > MIN_BOX_HEIGHT_PX
    return range_m, xyxy, np.where(is_tall, expected_m, np.nan)


def detect_persons(detectors, path):
    image_path = next((get_data_directory() / "test/rgb").glob(f"{path.stem}.*"))
    return detectors.detect("rgb", cv2.imread(str(image_path)), SIZE, Settings().rgb_score, 0).xyxy


def run_mid3k():
    detectors, errors = CameraDetectors(Settings()), {}
    for path in sorted((get_data_directory() / "test-range").glob("*.png")):
        range_m, labeled_xyxy, expected_m = load_frame(path)
        if np.isnan(expected_m).all():
            continue
        recording = "first" if int(path.stem) < SECOND_RECORDING_NS else "second"
        for kind, xyxy in (
            ("labeled", labeled_xyxy),
            ("detected", detect_persons(detectors, path)),
        ):
            labels, rows = boxes.solve_assignment(boxes.compute_iou(labeled_xyxy, xyxy), 0.5)
            for method in METHODS:
                ratios = estimate_ranges(method, range_m, xyxy)[rows] / expected_m[labels]
                scored_ratios = ratios[np.isfinite(expected_m[labels])]
                errors.setdefault((kind, recording, method), []).extend(abs(scored_ratios - 1))
    for (kind, recording, method), values in sorted(errors.items()):
        print(
            f"{kind} boxes, {recording} recording, {method}: "
            f"{np.mean(np.less(values, TOLERANCE)):.0%} of {len(values)} within {TOLERANCE:.0%}, "
            f"median error {np.nanmedian(values):.1%}, {np.isnan(values).sum()} without a position"
        )


def iterate_simulated_errors(settings, range_m, seed):
    scene = Scene(seconds=3, seed=seed, people=1, ranges_m=(range_m, range_m), furniture=False)
    scene = replace(scene, camera_height_m=settings.camera_height_m, rgb_hz=scene.thermal_hz)
    simulated, pipeline = SimulatedRig(scene), Pipeline(settings)
    for frame in simulated.read_frames([settings.mode]):
        result = pipeline.step(frame)
        ground_truth = simulated.get_ground_truth((frame.sequence_number - 1) / scene.thermal_hz)
        if result and result.positions.has_position.any():
            x, _, z = result.positions.states[result.tracks.scores.argmax(), :3]
            yield abs(np.hypot(x, z) / np.hypot(*ground_truth.positions_m[0]) - 1)


def run_simulated(model=""):
    fields_of_view = {f"{camera}_fov_deg": fov for camera, fov in FIELD_OF_VIEW_DEG.items()}
    for camera, height_m in product(("rgb", "thermal"), (0.3, 1.0)):
        settings = Settings(model=model, mode=camera, camera_height_m=height_m, **fields_of_view)
        errors = {
            range_m: [
                e for seed in range(2) for e in iterate_simulated_errors(settings, range_m, seed)
            ]
            for range_m in SIMULATED_RANGES_M
        }
        details = ", ".join(
            f"{range_m} m {np.median(values):.0%} ({len(values)} of 52 frames)"
            for range_m, values in errors.items()
        )
        median = np.median(np.concatenate(list(errors.values())))
        print(f"{camera}, {height_m} m high: median {median:.1%}; {details}", flush=True)


if __name__ == "__main__":
    {"mid3k": run_mid3k, "simulated": run_simulated}[sys.argv[1]](*sys.argv[2:])
