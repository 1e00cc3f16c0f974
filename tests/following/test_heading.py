import math
from dataclasses import replace

import numpy as np
import pytest

from rgbt_mpt.following.heading import HeadingEstimator
from rgbt_mpt.following.nearest_person import find_nearest_person
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.position.person_positions import PersonPositions
from rgbt_mpt.settings import Settings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel


def create_positions(xy_m, sigma_m=0.05, **fields):
    positions = PersonPositions.create_unknown(len(xy_m))
    positions.states[:] = np.pad(xy_m, ((0, 0), (0, 4)))
    positions.covariances[:] = np.eye(6) * sigma_m**2
    return replace(positions, **{"frame_id": "odom"} | fields)


def estimate_yaws(path_m, **fields):
    estimator = HeadingEstimator()
    return [estimator.update(np.array([1]), create_positions([xy], **fields))[0] for xy in path_m]


@pytest.mark.parametrize("sigma_m", [0.02, 0.1, 0.6])
@pytest.mark.parametrize("seed", range(5))
def test_the_yaw_of_a_standing_person_is_the_constant_line_of_sight(seed, sigma_m):
    path_m = np.random.default_rng(seed).normal((0, 8), sigma_m, (300, 2))
    yaws_rad = estimate_yaws(path_m, sigma_m=sigma_m)
    assert np.ptp(yaws_rad) == 0 and yaws_rad[0] == pytest.approx(math.pi / 2, abs=0.3)


def test_the_yaw_follows_a_walk_and_holds_after_it():
    walk_m = [(5, -0.1 * index) for index in range(30)]
    sway_m = [(5, -2.9 + 0.1 * (index % 2)) for index in range(30)]
    assert estimate_yaws(walk_m + sway_m)[10:] == pytest.approx([-math.pi / 2] * 50)


def test_the_yaw_is_zero_in_an_optical_frame():
    assert estimate_yaws([(1, 1), (3, 4)], up=np.array([0.0, -1, 0])) == [0, 0]


def test_the_nearest_person_is_chosen_by_distance_or_else_by_box_height():
    tracker = ByteTracker(Settings())
    detections = Detections(np.array([[0.0, 0, 50, 200], [300, 0, 330, 100]]), np.array([0.9, 0.9]))
    for index in range(10):
        tracks = tracker.update(index / 10, detections, SensorModel("rgb", 0.4))
    tall_id, short_id = tracks.ids[np.argsort(tracks.xyxy[:, 0])]
    xy_m = np.where(tracks.xyxy[:, :1] < 100, (6.0, 0), (9.0, 0))
    positions = create_positions(xy_m, camera_origin=np.array([10.0, 0, 0]))
    assert find_nearest_person(tracks, positions) == short_id
    assert find_nearest_person(tracks, PersonPositions.create_unknown(2)) == tall_id
    assert find_nearest_person(tracks[:0], PersonPositions.create_unknown(0)) is None
