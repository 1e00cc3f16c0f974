"""Reports whether a recording gives positions, for the `check` command."""

from __future__ import annotations

from itertools import islice

import numpy as np

from rgbt_mpt.frames import CAMERAS, Camera, Frame
from rgbt_mpt.geometry.boxes import Tracks, get_image_bounds
from rgbt_mpt.position.bag_sensors import SensorTopics, find_sensor_topics
from rgbt_mpt.position.estimator import SENSOR_NAMES, PositionEstimator
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source

MAX_EVENT_COUNT = 20_000
CHECKED_FRAME_COUNT = 60


class _Probe:
    """A frame with one box, which makes the estimator decode and transform every sensor."""

    def __init__(self, frame: Frame) -> None:
        self.stamp_ns, self.time_s = frame.stamp_ns, frame.stamp_s
        self.quarter_turns = 0
        self.source = self.reference = frame.camera
        self.bounds = get_image_bounds(frame.size)
        self.tracks = Tracks(ids=np.ones(1, int), xyxy=self.bounds[None], seen=np.ones(1, bool))


def describe_sensors(source: Source, settings: Settings) -> tuple[list[str], list[str]]:
    """Return the facts and the problems of the position inputs at the start of `source`."""
    topics = find_sensor_topics(source, settings)
    if not topics.names:
        return [], []
    facts = [f"{SENSOR_NAMES[sensor]}: {topic}" for topic, sensor in topics.range_sensors.items()]
    if topics.transforms:
        facts.append(f"TF: {', '.join(sorted(topics.transforms))}")
    outcomes = _probe_cameras(source, topics, settings)
    # With a rig, the first camera that has intrinsics gives the positions for both.
    camera = next((c for c in CAMERAS if c in outcomes), None)
    if camera is None:
        return [*facts, "no positions without camera_info, rgb_fov_deg or thermal_fov_deg"], []
    outcome, problems = outcomes.pop(camera)
    facts.append(f"{camera} camera: {outcome}")
    for other, (outcome, errors) in outcomes.items():
        facts.append("; ".join([f"{other} camera without a rig: {outcome}", *errors]))
    return facts, problems


def _probe_cameras(
    source: Source, topics: SensorTopics, settings: Settings
) -> dict[Camera, tuple[str, list[str]]]:
    """Return the outcome and the errors at the last probed frame of each camera with intrinsics."""
    estimator = PositionEstimator(settings, settings.thermal_fov_deg)
    outcomes, frame_counts = {}, dict.fromkeys(source.counts, 0)
    for event in islice(source.read_events(topics=topics.names), MAX_EVENT_COUNT):
        if not isinstance(event, Frame):
            topics.forward_message(event, estimator.sensors)
            continue
        estimator.add_frame(event)
        positions, errors = estimator.estimate(_Probe(event), None), estimator.error_messages
        has_sensor = positions.frame_id and len(errors) < len(estimator.sensors.range_streams)
        if has_sensor or positions.has_position[0]:
            outcomes[event.camera] = (f"positions in {positions.frame_id}", errors)
        elif np.isfinite(positions.bearings[0]):
            outcomes[event.camera] = ("bearings only", errors)
        frame_counts[event.camera] += 1
        if frame_counts[event.camera] == CHECKED_FRAME_COUNT:
            break
    return outcomes
