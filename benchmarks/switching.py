"""Camera switching and motion compensation on real video. Darkness and motion are simulated.

python benchmarks/switching.py [smoke | lights_out | motion]
"""

import hashlib
import sys
from collections import Counter
from functools import cache
from itertools import pairwise

import cv2
import numpy as np
from detection_ap import DATA
from scoring import create_box_table, list_camel_sequences

from rgbt_mpt.detection.export_cache import open_detector
from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.frames import CAMERAS, Frame
from rgbt_mpt.geometry.boxes import compute_iou
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.mot import BoxTable

CLIPS = sorted(path for path in (DATA / "m3svd").iterdir() if path.is_dir())
DETECTOR = open_detector(Settings().base_detector, Settings())
DETECTION_CACHE = {}


def detect_with_cache(image, *arguments):
    key = hashlib.md5(image[::5, ::5].tobytes()).digest(), arguments
    if key not in DETECTION_CACHE:
        DETECTION_CACHE[key] = DETECTOR(image, *arguments)
    return DETECTION_CACHE[key]


def run_pipeline(frames, rig=None, **settings):
    pipeline = Pipeline(Settings(**settings))
    pipeline.detectors.detectors = dict.fromkeys(CAMERAS, detect_with_cache)
    if rig:
        pipeline.set_calibrated_rig(rig)
    return [result for result in map(pipeline.step, frames) if result]


@cache
def read_clip(clip):
    return list(open_source(clip, Settings(), None).read_frames())


def measure_smoke():
    for clip in CLIPS:
        for mode, aligned in (("rgb", True), ("thermal", True), ("auto", True), ("auto", False)):
            results = run_pipeline(read_clip(clip), aligned=aligned, mode=mode)
            results = {result.stamp_ns: result for result in results}.values()
            print(
                f"{clip.name} {mode}{'' if aligned else ' without a rig'}: "
                f"{sum(len(result.tracks) for result in results)} boxes; "
                f"frames by camera: {dict(Counter(result.camera for result in results))}"
            )


def measure_lights_out():
    """Thermal is 160x120 at 8.7 Hz, and the rig has an error of 1.4 thermal pixels."""
    rig = Rig.aligned((640, 480), (160, 120))
    rig = rig.with_overrides(rgb_to_thermal=rig.homography + [[0, 0, 1], [0, 0, 1], [0, 0, 0]])
    is_id_kept, switch_frame_counts, empty_result_count = [], [], 0
    for clip in CLIPS:
        frames = list(_reduce_thermal(read_clip(clip)))
        for off_s in np.arange(1, frames[-1].stamp_s - 3, 0.5):
            lit_frames = [f for f in frames if off_s - 1 <= f.stamp_s < off_s + 3.5]
            darkened_frames = [
                Frame.of("rgb", f.stamp_s, f.image // 32)
                if f.camera == "rgb" and 0 <= f.stamp_s - off_s < 1
                else f
                for f in lit_frames
            ]
            results = run_pipeline(darkened_frames, rig)
            baselines = {camera: run_pipeline(lit_frames, rig, mode=camera) for camera in CAMERAS}
            for before, after in pairwise(results):
                if {before.camera, after.camera} == set(CAMERAS):
                    is_id_kept += _compare_ids(before, after.camera, results, baselines)
            first_s = next(r.time_s for r in results if r.time_s >= off_s and r.camera == "thermal")
            thermal_stamps_s = [f.stamp_s for f in lit_frames if f.camera == "thermal"]
            switch_frame_counts.append(sum(off_s <= s <= first_s + 1e-6 for s in thermal_stamps_s))
            empty_result_count += sum(off_s <= r.time_s < first_s and not r.tracks for r in results)
    print(
        f"IDs kept: {sum(is_id_kept)} of {len(is_id_kept)}; thermal frames to the first result: "
        f"at most {max(switch_frame_counts)}; empty results before it: {empty_result_count}"
    )


def _reduce_thermal(frames):
    for frame in frames:
        if frame.camera == "rgb":
            yield frame
        elif int(frame.sequence_number * 0.29) != int((frame.sequence_number - 1) * 0.29):
            image = cv2.resize(frame.image, (160, 120), interpolation=cv2.INTER_AREA)
            yield Frame.of("thermal", frame.stamp_s, image)


def _compare_ids(before, next_camera, results, baselines):
    """For each person in both single-camera `baselines`, yield whether the ID holds for 0.4 s."""

    def get_tracks_at(run, time_s):
        return min(run, key=lambda result: abs(result.time_s - time_s)).tracks

    def find_id(box, tracks):
        iou = compute_iou(box[None], tracks.xyxy)[0] * ~tracks.missed
        return tracks.ids[iou.argmax()] if iou.max(initial=0) > 0.5 else None

    later_s = before.time_s + 0.4
    later = {camera: get_tracks_at(run, later_s) for camera, run in baselines.items()}
    for track_id, box in zip(before.tracks.ids, before.tracks.xyxy, strict=True):
        ids = {c: find_id(box, get_tracks_at(run, before.time_s)) for c, run in baselines.items()}
        if all(ids[c] in later[c].ids[~later[c].missed].tolist() for c in CAMERAS):
            later_box = later[next_camera].xyxy[later[next_camera].ids == ids[next_camera]][0]
            yield find_id(later_box, get_tracks_at(results, later_s)) == track_id


def measure_motion():
    """A window pans and shakes over `camel/` at 10 Hz; boxes are scored in the original pixels."""
    for compensate_motion in (False, True):
        tables = []
        for sequence in list_camel_sequences():
            random, frames, shifts = np.random.default_rng(0), [], []
            for frame in list(open_source(sequence, Settings(), "thermal").read_frames())[::3]:
                shifts.append([30 * np.sin(3 * frame.stamp_s), 0] + random.normal(0, 6, 2))
                matrix = np.column_stack([np.eye(2), shifts[-1]])
                image = cv2.warpAffine(
                    frame.image, matrix, frame.size, borderMode=cv2.BORDER_REPLICATE
                )
                frames.append(Frame.of("thermal", frame.stamp_s, image))
            results = run_pipeline(frames, mode="thermal", compensate_motion=compensate_motion)
            tracks = create_box_table(
                (3 * index + 1, r.tracks.ids, r.tracks.xyxy - np.tile(shift, 2), r.tracks.scores)
                for index, (r, shift) in enumerate(zip(results, shifts, strict=True))
            )
            ground_truth = BoxTable(sequence / "gt/gt.txt")
            ground_truth.scores = ground_truth.scores * (ground_truth.frames % 3 == 1)
            tables.append((tracks, ground_truth))
        print(f"compensate_motion={compensate_motion}", evaluate_sequences(tables), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["smoke", "lights_out", "motion"]:
        globals()[f"measure_{part}"]()
