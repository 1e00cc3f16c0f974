"""Following: the target leaves at the border, a stranger enters there, and the target returns.

python benchmarks/reid_following.py [TRIAL_COUNT]

The people are cut-outs of RGB ground-truth boxes, scaled to one height and moved over a plain
background. The stranger is from the target's sequence. The target returns with cut-outs from at
least 2 s after those that it left with. Each trial starts a new tracker, which has seen only the
target: there are no negatives, and the whitening is from one track.
"""

import sys
from collections import Counter, defaultdict

import cv2
import numpy as np
from association import load_ground_truth
from detection_ap import DATA
from reid import Clip

from rgbt_mpt import Settings
from rgbt_mpt.detection.export_cache import open_detector
from rgbt_mpt.geometry.boxes import Detections, compute_ioa, get_box_sizes, get_image_bounds
from rgbt_mpt.tracking.bytetrack import MIN_SCORE, ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel
from rgbt_mpt.tracking.target_selector import TargetSelector, TargetState

SEQUENCES = {
    "mot-video/PETS09-S2L1": 1,
    "mot-video/MOT16-02": 4,
    "mot-video/MOT16-10": 4,
    "mot-video/MOT16-11": 4,
    "mot-video/ETH-Bahnhof": 2,
}
"""Each sequence's frame step, for about 7 Hz."""
RATE_HZ = 7
SIZE = (224, 160)
PERSON_HEIGHT = 112
MIN_SOURCE_HEIGHT = 45
WALK_FRAME_COUNT = 14
MIN_CUTOUT_COUNT = 3 * WALK_FRAME_COUNT


def load_cutouts(clip):
    """Return lists of consecutive unoccluded cut-outs, one for each person who has enough."""
    table, cutouts = load_ground_truth(clip.directory, clip.frame_step), defaultdict(list)
    for index, image in enumerate(clip.iterate_images()):
        rows = table.get_rows(1 + index * clip.frame_step)
        xyxy = table.xyxy[rows]
        is_usable = (table.classes[rows] == 1) & (compute_ioa(xyxy, xyxy).sum(axis=1) < 1.3)
        is_usable &= (xyxy >= 0).all(axis=1) & (xyxy[:, 2:] <= image.shape[1::-1]).all(axis=1)
        is_usable &= get_box_sizes(xyxy)[:, 1] >= MIN_SOURCE_HEIGHT
        for person_id, box in zip(table.ids[rows][is_usable], xyxy[is_usable], strict=True):
            left, top, right, bottom = box.astype(int)
            width = round((right - left) * PERSON_HEIGHT / (bottom - top))
            cutout = cv2.resize(image[top:bottom, left:right], (width, PERSON_HEIGHT))
            cutouts[person_id].append(cutout)
    return [images for images in cutouts.values() if len(images) >= MIN_CUTOUT_COUNT]


def render_walk(cutouts):
    """Yield images of a walk from the center to the right border."""
    for index, cutout in enumerate(cutouts):
        canvas = np.full((SIZE[1], 2 * SIZE[0], 3), 140, np.uint8)
        left, top = 70 + 10 * index, (SIZE[1] - PERSON_HEIGHT) // 2
        canvas[top : top + PERSON_HEIGHT, left : left + cutout.shape[1]] = cutout
        yield np.ascontiguousarray(canvas[:, : SIZE[0]])


def detect_trials(trial_count):
    """Yield the camera, and the detections of the departure, the stranger and the return."""
    settings, random = Settings(), np.random.default_rng(0)
    detector, pairs = open_detector(settings.base_detector, settings), []
    for name, frame_step in SEQUENCES.items():
        people = load_cutouts(clip := Clip(DATA / name, frame_step))
        for index, target in enumerate(people if len(people) > 1 else []):
            pairs.append((clip.camera, target, people[:index] + people[index + 1 :]))
    print(f"{len(pairs)} different targets")
    for trial_index in range(trial_count):
        camera, target, others = pairs[trial_index % len(pairs)]
        stranger = others[random.integers(len(others))]
        start = random.integers(len(target) - MIN_CUTOUT_COUNT + 1)
        stranger_start = random.integers(len(stranger) - WALK_FRAME_COUNT + 1)
        return_start = random.integers(
            start + 2 * WALK_FRAME_COUNT, len(target) - WALK_FRAME_COUNT + 1
        )
        walks = [target[start:], stranger[stranger_start:], target[return_start:]]
        yield (
            camera,
            [
                [
                    detector(image, max(SIZE), MIN_SCORE)
                    for image in render_walk(walk[:WALK_FRAME_COUNT])
                ]
                for walk in walks
            ],
        )


def run_trial(camera, departure, stranger, comeback):
    """Return the name of the outcome."""
    settings = Settings()
    tracker, times_s = ByteTracker(settings), iter(np.arange(1000) / RATE_HZ)
    selector = TargetSelector(tracker)
    sensor = SensorModel(camera, settings.get_start_score(camera), get_image_bounds(SIZE))

    def is_target_seen(frames):
        states = []
        for detections in frames:
            tracks = tracker.update(time_s := next(times_s), detections, sensor)
            selector.update(time_s, tracks)
            if not selector.target_id and len(tracks):
                selector.select_target(int(tracks.ids[0]))
            states.append(selector.state)
        return TargetState.SEEN in states

    if not is_target_seen(departure):
        return "undetected"
    is_target_seen([Detections()] * RATE_HZ)
    if is_target_seen(stranger[::-1] + stranger):
        return "stranger followed"
    is_target_seen([Detections()] * 6 * RATE_HZ)
    return "reacquired" if is_target_seen(comeback[::-1]) else "not reacquired"


def main(trial_count="100"):
    outcomes = defaultdict(Counter)
    for camera, walks in detect_trials(int(trial_count)):
        outcomes[camera][run_trial(camera, *walks)] += 1
    for camera, counts in outcomes.items():
        print(camera, dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
