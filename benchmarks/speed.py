"""Latency from frame to tracks, with the detector on every frame, beside Ultralytics in one run.

python benchmarks/speed.py [MODEL_160 [MODEL_640]]

The models are students for 160x120 and 640x480 thermal, from `students.py`. Each contender runs in
its own process. The peers are Ultralytics' ByteTrack on its own exports with a fixed input shape.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from detection_ap import DATA, MIN_SCORE, MSRS_NIGHT

from rgbt_mpt import Frame, Pipeline, Settings
from rgbt_mpt.geometry.boxes import Detections

CLIP = DATA / "m3svd/0111_1716"
FRAME_COUNT = 150
WARM_UP_FRAME_COUNT = 5
PEER_EXPORTS = {
    "Ultralytics, ONNX Runtime": {"format": "onnx", "simplify": False},
    "Ultralytics, OpenVINO FP32": {"format": "openvino"},
    "Ultralytics, OpenVINO INT8": {"format": "openvino", "quantize": 8},
}


@dataclass(frozen=True)
class Workload:
    camera: str
    size: tuple[int, int]
    peer_input_shape: tuple[int, int]

    def iterate_images(self):
        video = cv2.VideoCapture(str(CLIP / f"{self.camera}.mp4"))
        for _ in range(FRAME_COUNT):
            image = cv2.resize(video.read()[1], self.size, interpolation=cv2.INTER_AREA)
            yield image if self.camera == "rgb" else np.ascontiguousarray(image[..., 0])


WORKLOADS = {
    "160x120 thermal": Workload("thermal", (160, 120), (256, 320)),
    "640x480 thermal": Workload("thermal", (640, 480), (480, 640)),
    "640x480 RGB": Workload("rgb", (640, 480), (480, 640)),
}


class PipelineContender:
    def __init__(self, workload, model):
        self._camera = workload.camera
        self._pipeline = Pipeline(Settings(mode=workload.camera, model=model, max_detect_hz=1000))

    def track(self, index, image):
        self._pipeline.step(Frame.of(self._camera, index / 30, image))

    def detect(self, image):
        frame, detectors = Frame.of(self._camera, 0, image), self._pipeline.detectors
        image = detectors.prepare_image(frame, stills=True)
        return detectors.detect(self._camera, image, frame.size, MIN_SCORE)


class PeerContender:
    def __init__(self, workload, export_path):
        self._tracker, self._detector = (load_peer(export_path) for _ in range(2))
        self._options = {"classes": [0], "verbose": False, "imgsz": workload.peer_input_shape}

    def track(self, index, image):
        image = convert_to_peer_input(image)
        self._tracker.track(image, persist=True, tracker="bytetrack.yaml", **self._options)

    def detect(self, image):
        image = convert_to_peer_input(image)
        boxes = self._detector.predict(image, conf=MIN_SCORE, **self._options)[0].boxes
        return Detections(xyxy=boxes.xyxy.numpy(), scores=boxes.conf.numpy())


def load_peer(path):
    from rgbt_mpt.detection import yolo  # noqa: F401  (it turns Ultralytics' network access off)

    # isort: split
    from ultralytics import YOLO

    return YOLO(path, task="detect")


def convert_to_peer_input(image):
    """Thermal is inverted, as in our pipeline, so that the peer's accuracy is comparable."""
    return image if image.ndim == 3 else cv2.cvtColor(255 - image, cv2.COLOR_GRAY2BGR)


def export_peer(workload_name, export_name, directory):
    """Export the base detector, calibrating INT8 on the workload's frames. Print the path."""
    workload, options = WORKLOADS[workload_name], PEER_EXPORTS[export_name]
    Path(directory, "images").mkdir(parents=True)
    if "quantize" in options:
        for index, image in enumerate(islice(workload.iterate_images(), 0, None, 3)):
            cv2.imwrite(f"{directory}/images/{index}.png", convert_to_peer_input(image))
        dataset = {"path": directory, "train": "images", "val": "images", "nc": 80}
        Path(directory, "data.yaml").write_text(json.dumps(dataset))
        options = options | {"data": f"{directory}/data.yaml"}
    peer = load_peer(shutil.copy(os.environ["RGBT_MPT_DETECTOR"], directory))
    print(peer.export(imgsz=workload.peer_input_shape, **options))


def measure_contender(workload_name, kind, path):
    workload = WORKLOADS[workload_name]
    contender = {"pipeline": PipelineContender, "peer": PeerContender}[kind](workload, path)
    durations_s = []
    for index, image in enumerate(workload.iterate_images()):
        start_s = np.array([time.perf_counter(), time.process_time()])
        contender.track(index, image)
        durations_s.append([time.perf_counter(), time.process_time()] - start_s)
    wall_ms, cpu_ms = 1e3 * np.mean(durations_s[WARM_UP_FRAME_COUNT:], axis=0)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    report = f"{wall_ms:.1f} ms, {cpu_ms:.1f} ms of CPU, {peak_mb:.0f} MB"
    if workload.camera == "thermal":
        scale, detections_by_stem = MSRS_NIGHT.full_size[0] / workload.size[0], {}
        for stem, image in MSRS_NIGHT.iterate_thermal(workload.size[0]):
            detections = contender.detect(image)
            detections_by_stem[stem] = replace(detections, xyxy=detections.xyxy * scale)
        report += f", night AP50 {MSRS_NIGHT.score_detections(detections_by_stem).ap50:.1f}"
    print(report)


def run_in_subprocess(function, *arguments):
    """Return the last line that `function` prints."""
    command = [sys.executable, __file__, f"--{function.__name__}", *arguments]
    return subprocess.check_output(command, text=True).strip().rpartition("\n")[2]


def main(model_160="", model_640=""):
    for workload_name, workload in WORKLOADS.items():
        model = model_160 if workload.size[0] == 160 else model_640 or model_160
        with tempfile.TemporaryDirectory() as directory:
            contenders = {
                name: (
                    "peer",
                    run_in_subprocess(export_peer, workload_name, name, f"{directory}/{n}"),
                )
                for n, name in enumerate(PEER_EXPORTS)
            }
            contenders["rgbt_mpt, no student"] = ("pipeline", "")
            if model:
                contenders["rgbt_mpt, student"] = ("pipeline", model)
            for name, arguments in contenders.items():
                report = run_in_subprocess(measure_contender, workload_name, *arguments)
                print(f"{workload_name:16} {name:28} {report}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("--"):
        globals()[sys.argv[1].removeprefix("--")](*sys.argv[2:])
    else:
        main(*sys.argv[1:])
