"""Association on `mot17/`, with the same detections and no images for every tracker.

python benchmarks/association.py peers      our tracker beside the peers
python benchmarks/association.py constants  leave-one-sequence-out selection of constants
python benchmarks/association.py scaling    time and memory on synthetic detections
"""

import itertools
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import psutil
from detection_ap import DATA
from scoring import create_box_table

from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.geometry.boxes import Detections, get_image_bounds
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.sources.mot import BoxTable, SequenceInfo
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel

CONSTANT_GRID = {
    "kalman.ADAPTATION_RATE": (0, 0.3),
    "kalman.SHARED_MOTION_GAIN": (0, 0.8),
    "association.HEIGHT_EXPONENT": (1.0, 2.0),
}


def create_our_tracker(fps, size):
    settings = TrackingSettings()
    tracker = ByteTracker(settings)
    sensor = SensorModel("rgb", settings.rgb_score, get_image_bounds(size))

    def step(index, detections):
        tracks = tracker.update(index / fps, detections, sensor)
        return tracks.ids, tracks.xyxy

    return step


def create_ultralytics_tracker(name, fps, size):
    from rgbt_mpt.detection import yolo  # noqa: F401  (it turns Ultralytics' network access off)

    # isort: split
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML

    tracker = TRACKER_MAP[name](SimpleNamespace(**YAML.load(ROOT / f"cfg/trackers/{name}.yaml")))
    options = {"dt": 1 / fps} if name == "ultralytics-tracker" else {}

    def step(index, detections):
        rows = np.column_stack([detections.xyxy, detections.scores, np.zeros(len(detections))])
        tracks = np.reshape(tracker.update(Boxes(rows, size[::-1]), **options), (-1, 8))
        return tracks[:, 4].astype(int), tracks[:, :4]

    return step


def create_roboflow_tracker(name, fps, size):
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=fps)

    def step(index, detections):
        boxes = supervision.Detections(detections.xyxy, confidence=detections.scores)
        tracks = tracker.update(boxes)
        has_id = tracks.tracker_id >= 0
        return tracks.tracker_id[has_id], tracks.xyxy[has_id]

    return step


@cache
def load_ground_truth(sequence, frame_step):
    """Return the ground truth of frames 1, 1 + `frame_step`, ... of `sequence`."""
    table = BoxTable(sequence / "gt/gt.txt")
    rows = (table.frames - 1) % frame_step == 0
    for column in ("frames", "ids", "xyxy", "scores", "classes"):
        setattr(table, column, getattr(table, column)[rows])
    return table


def track_mot17(create_tracker, frame_step=1):
    """Return a (tracks, ground truth) pair for each sequence."""
    pairs = []
    for sequence in sorted((DATA / "mot17").glob("MOT*")):
        info, table = SequenceInfo.read(sequence), load_detection_table(sequence)
        step, frames = create_tracker(info.framerate / frame_step, info.size), []
        for index, number in enumerate(range(1, info.seqlength + 1, frame_step)):
            ids, xyxy = step(index, table.get_detections(number))
            frames.append((number, ids, xyxy, np.ones(len(ids))))
        pairs.append((create_box_table(frames), load_ground_truth(sequence, frame_step)))
    return pairs


@cache
def load_detection_table(sequence):
    return BoxTable(sequence / "det/det.txt")


def format_scores(pairs):
    by_sequence = " ".join(f"{evaluate_sequences([pair]).HOTA:.1f}" for pair in pairs)
    return f"HOTA by sequence {by_sequence}; combined {evaluate_sequences(pairs)}"


def compare_peers():
    factories = {"rgbt_mpt": create_our_tracker}
    for name in ("ultralytics-tracker", "tracktrack", "bytetrack"):
        factories[name] = partial(create_ultralytics_tracker, name)
    factories["trackers BoT-SORT"] = partial(create_roboflow_tracker, "BoTSORTTracker")
    for name, create_tracker in factories.items():
        sparse_hota = evaluate_sequences(track_mot17(create_tracker, 4)).HOTA
        scores = format_scores(track_mot17(create_tracker))
        print(f"{name:20} {scores}; every 4th frame HOTA {sparse_hota:.1f}", flush=True)


def select_constants():
    """For each sequence, choose the constants with the best mean HOTA on the other sequences."""
    candidates, results = list(itertools.product(*CONSTANT_GRID.values())), []
    for values in candidates:
        with ExitStack() as stack:
            for name, value in zip(CONSTANT_GRID, values, strict=True):
                stack.enter_context(patch(f"rgbt_mpt.tracking.{name}", value))
            results.append(track_mot17(create_our_tracker))
    hota = np.array([[evaluate_sequences([pair]).HOTA for pair in pairs] for pairs in results])
    selected = (hota.sum(axis=1, keepdims=True) - hota).argmax(axis=0)
    print(*CONSTANT_GRID)
    for index, values in enumerate(candidates):
        print(values, hota[index].round(1), f"selected in {np.sum(selected == index)} folds")
    print("held out:", format_scores([results[row][fold] for fold, row in enumerate(selected)]))


def measure_scaling():
    """People leave and enter all the time with new embeddings; 108,000 frames are one hour."""
    for person_count, frame_count in ((20, 2000), (200, 500), (5, 108_000)):
        random, step = np.random.default_rng(0), create_our_tracker(30, (3840, 2160))
        starts = random.uniform(0, 2000, (person_count, 2))
        velocities = random.normal(0, 2, (person_count, 2))
        appearances, noise = random.normal(size=(2, 1009, 768)).astype(np.float32)
        start_time_s = time.process_time()
        for index in range(frame_count):
            laps, corners = np.divmod(starts + velocities * index, (3700, 2000))
            people = np.arange(person_count) + 211 * laps.sum(axis=1).astype(int)
            detections = Detections(
                xyxy=np.hstack([corners, corners + (40, 110)]),
                scores=np.full(person_count, 0.9),
                embeddings=appearances[people % 1009] + noise[(people + index) % 1009],
            )
            step(index, detections)
            if index + 1 in (frame_count, 18_000):
                frame_ms = 1e3 * (time.process_time() - start_time_s) / (index + 1)
                memory_mb = psutil.Process().memory_info().rss / 1e6
                label = f"{person_count} people, {index + 1} frames"
                print(f"{label}: {frame_ms:.2f} ms, {memory_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    commands = {"peers": compare_peers, "constants": select_constants, "scaling": measure_scaling}
    commands[(sys.argv[1:] or ["peers"])[0]]()
