"""Tracking end to end on video, beside Ultralytics' default tracker with the same detector.

python benchmarks/reid.py video | occluder | speedup [rgbt_mpt | ultralytics]
python benchmarks/reid.py cost

video: `mot-video/`. occluder: IDs of people who return from behind a band over 30% of the width.
speedup: every third frame of `camel/`, with its true stamps and with stamps three times as close.
cost: CPU time for each frame, with and without the feature output.
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from association import format_scores, load_ground_truth
from detection_ap import DATA
from scoring import create_box_table, list_camel_sequences

from rgbt_mpt import Frame, Pipeline, Settings
from rgbt_mpt.detection.detector import get_input_side
from rgbt_mpt.detection.export_cache import get_checkpoint_path, get_or_export_onnx
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.geometry.boxes import compute_iou, solve_assignment
from rgbt_mpt.sources.mot import SequenceInfo

BAND = (0.35, 0.65)
RETURN_WINDOW_S = 1.0
RETURN_IOU_THRESHOLD = 0.4


@dataclass(frozen=True)
class Clip:
    directory: Path
    frame_step: int = 1
    has_occluder: bool = False
    speed: float = 1

    @property
    def camera(self):
        return "rgb" if (self.directory / "rgb.mp4").exists() else "thermal"

    @property
    def info(self):
        return SequenceInfo.read(self.directory / ("gt" if self.camera == "rgb" else ""))

    @property
    def fps(self):
        return self.info.framerate * self.speed / self.frame_step

    def iterate_images(self):
        left, right = (round(fraction * self.info.imwidth) for fraction in BAND)
        color = None
        for image in islice(self._read_images(), 0, None, self.frame_step):
            if self.has_occluder:
                color = np.median(image[:, :left], axis=(0, 1)) if color is None else color
                image[:, left:right] = color
            yield image

    def _read_images(self):
        if self.camera == "thermal":
            for path in sorted((self.directory / "img1").iterdir()):
                yield cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            return
        video = cv2.VideoCapture(str(self.directory / "rgb.mp4"))
        while (image := video.read()[1]) is not None:
            yield image


def track_with_pipeline(clip):
    """Yield the IDs and boxes of each frame."""
    pipeline, fps = Pipeline(Settings(mode=clip.camera)), clip.fps
    for index, image in enumerate(clip.iterate_images()):
        result = pipeline.step(Frame.of(clip.camera, index / fps, image))
        yield (result.tracks.ids, result.tracks.xyxy) if result else (np.zeros(0), np.zeros((0, 4)))


def track_with_ultralytics(clip):
    """The peer reads a lossless video, from which it takes the frame rate."""
    from rgbt_mpt.detection import yolo  # noqa: F401  (it turns Ultralytics' network access off)

    # isort: split
    from ultralytics import YOLO

    settings, size, fps = Settings(), clip.info.size, clip.fps
    normalize = ThermalNormalizer(NormalizationConfig())
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/clip.avi"
        writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"FFV1"), fps, size)
        for index, image in enumerate(clip.iterate_images()):
            if clip.camera == "thermal":
                image = cv2.cvtColor(normalize(image, index / fps), cv2.COLOR_GRAY2BGR)
            writer.write(image)
        writer.release()
        input_side = get_input_side(clip.camera, size, settings)
        model = YOLO(get_checkpoint_path(settings.base_detector))
        for result in model.track(path, stream=True, classes=[0], imgsz=input_side, verbose=False):
            boxes = result.boxes.cpu().numpy()
            yield (
                (boxes.id.astype(int), boxes.xyxy)
                if boxes.is_track
                else (np.zeros(0), np.zeros((0, 4)))
            )


def track_clip(track, clip):
    """Return (tracks, ground truth)."""
    frames = [
        (1 + index * clip.frame_step, ids.astype(int), xyxy, np.ones(len(ids)))
        for index, (ids, xyxy) in enumerate(track(clip))
    ]
    return create_box_table(frames), load_ground_truth(clip.directory, clip.frame_step)


def classify_returns(clip, tracks, ground_truth):
    """Count the gaps of over 1 s in a person's visible boxes as kept, new, wrong or untracked."""
    left, right = np.multiply(BAND, clip.info.imwidth)
    is_visible = (ground_truth.xyxy[:, 2] <= left) | (ground_truth.xyxy[:, 0] >= right)
    is_visible &= (ground_truth.scores != 0) & (ground_truth.classes == 1)
    matches = []
    for number in np.unique(ground_truth.frames):
        rows, track_rows = is_visible & (ground_truth.frames == number), tracks.get_rows(number)
        iou = compute_iou(ground_truth.xyxy[rows], tracks.xyxy[track_rows])
        for row, column in zip(*solve_assignment(iou, RETURN_IOU_THRESHOLD), strict=True):
            matches.append((number, ground_truth.ids[rows][row], tracks.ids[track_rows][column]))
    numbers, person_ids, track_ids = np.reshape(matches, (-1, 3)).T
    window, outcomes = RETURN_WINDOW_S * clip.info.framerate, Counter()
    for person_id in np.unique(ground_truth.ids[is_visible]):
        frames = ground_truth.frames[is_visible & (ground_truth.ids == person_id)]
        is_gap = np.diff(frames) > window
        for start, end in zip(frames[:-1][is_gap], frames[1:][is_gap], strict=True):
            before, after = (
                find_mode(
                    track_ids[(person_ids == person_id) & (abs(numbers - center) <= window / 2)]
                )
                for center in (start - window / 2, end + window / 2)
            )
            owner = find_mode(person_ids[(track_ids == after) & (numbers < end)])
            if before is None or after is None:
                outcomes["untracked"] += 1
            elif before == after:
                outcomes["kept"] += 1
            else:
                outcomes["new" if owner in (None, person_id) else "wrong"] += 1
    return outcomes


def find_mode(values):
    return Counter(values.tolist()).most_common(1)[0][0] if len(values) else None


def measure_video(track):
    clips = [Clip(path) for path in sorted((DATA / "mot-video").iterdir())]
    pairs = [track_clip(track, clip) for clip in clips]
    print(f"all: {format_scores(pairs)}\n{clips[0].directory.name}: {format_scores(pairs[:1])}")


def measure_occluder(track):
    names = [
        "mot-video/MOT16-02",
        *(f"camel/camel-{number}" for number in ("05", "06", "18", "21")),
    ]
    clips = [Clip(DATA / name, frame_step=3, has_occluder=True) for name in names]
    total = Counter()
    for clip in [Clip(DATA / "mot-video/PETS09-S2L1", has_occluder=True), *clips]:
        total += (outcomes := classify_returns(clip, *track_clip(track, clip)))
        print(clip.directory.name, dict(outcomes), flush=True)
    print("all", dict(total))


def measure_speedup(track):
    clips = [Clip(path, frame_step=3) for path in list_camel_sequences()]
    for speed in (1, 3):
        pairs = [track_clip(track, replace(clip, speed=speed)) for clip in clips]
        print(f"speed {speed}: {format_scores(pairs)}", flush=True)


def measure_cost():
    """The two pipelines alternate frame by frame, so that other load affects both equally."""
    import onnx.utils

    with tempfile.TemporaryDirectory() as directory:
        paths = [str(get_or_export_onnx(Settings().base_detector)), f"{directory}/plain.onnx"]
        onnx.utils.extract_model(*paths, ["image"], ["logits", "distances"], check_model=False)
        for name, size in (("camel/camel-18", (160, 120)), ("mot-video/ETH-Bahnhof", (640, 480))):
            clip, times_ms = Clip(DATA / name), []
            settings = Settings(mode=clip.camera, threads=1)
            pipelines = [Pipeline(settings.with_overrides(detector=path)) for path in paths]
            for index, image in enumerate(islice(clip.iterate_images(), 200, 350)):
                image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
                for pipeline in pipelines:
                    start_time_s = time.process_time()
                    pipeline.step(Frame.of(clip.camera, index / 15, image))
                    times_ms.append(1e3 * (time.process_time() - start_time_s))
            with_ms, without_ms = np.reshape(times_ms, (-1, 2))[10:].mean(axis=0)
            print(f"{name} at {size}: {with_ms:.1f} ms with embeddings, {without_ms:.1f} without")


def main(command, *tracker_names):
    if command == "cost":
        return measure_cost()
    measure = {"video": measure_video, "occluder": measure_occluder, "speedup": measure_speedup}
    trackers = {"rgbt_mpt": track_with_pipeline, "ultralytics": track_with_ultralytics}
    for name in tracker_names or trackers:
        print(name)
        measure[command](trackers[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
