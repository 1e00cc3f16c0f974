"""Scripted detections with synthetic embeddings, for the tracker's tests."""

from dataclasses import replace

import numpy as np
from builders import make_detections

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel

BOUNDS = np.array([0.0, 0, 1000, 480])
RGB, THERMAL = SensorModel("rgb", 0.4, BOUNDS), SensorModel("thermal", 0.5, BOUNDS)
DIMENSION = 256
NOBODY = Detections()


def make_person(identity, left, time_s, sensor=RGB, **box):
    """A detection whose embedding has a common, a personal and a per-frame part."""
    camera_index = int(sensor.name == "thermal")
    seeds = ([0], [1, identity], [2, identity, round(time_s * 1000)])
    parts = [np.random.default_rng([camera_index, *seed]).normal(size=DIMENSION) for seed in seeds]
    embedding = np.array([[0.7, 1, 0.7]]) @ parts
    detections = make_detections(left, **box)
    xyxy = detections.xyxy.clip(0, BOUNDS[2])
    return replace(detections, xyxy=xyxy, embeddings=embedding.astype(np.float32))


def run_tracker(rate_hz, duration_s, get_detections, **settings):
    tracker = ByteTracker(TrackingSettings(**settings))
    times_s = np.arange(0, duration_s, 1 / rate_hz)
    return [tracker.update(time_s, get_detections(time_s), RGB) for time_s in times_s]
