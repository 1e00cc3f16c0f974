"""Learning beyond the first student.

python benchmarks/later_students.py DIRECTORY EXPERIMENT

DIRECTORY is that of `students.py`. EXPERIMENT is forgetting, paper or rgb [TEACHER ...].
"""

import os
import shutil
import sys
import time
from pathlib import Path

from rgbt_mpt.detection import yolo

# isort: split
import cv2
import numpy as np
from ablation import export_detector, train_student
from detection_ap import DATA, MIN_SCORE, MSRS_DAY, MSRS_NIGHT
from students import SITES, open_labels

import rgbt_mpt
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import Settings


def measure_forgetting(directory):
    """Train the `mid3k` student on `msrs`, with and without its replay buffer."""
    first_model, second_model = directory / "mid3k-0", directory / "mid3k-then-msrs"
    site, dataset = SITES["mid3k"], open_labels(directory, "msrs")
    settings = Settings(model=str(first_model), overwrite=True)
    print("first student:", site.score_model(first_model))
    result = rgbt_mpt.train(dataset.directory, second_model, settings)
    print(f"with replay ({result.name}):", site.score_model(second_model), flush=True)
    network = yolo.load_weights(first_model / "thermal.safetensors")
    network = train_student(dataset.load_samples(), settings, network)
    print("without replay:", site.test_stills.score_detector(export_detector(network), 320))


def reproduce_paper(directory):
    """The paper's method on `msrs/day`: RGB boxes as labels, and Ultralytics' trainer."""
    from ultralytics import YOLO

    source, base_detector = MSRS_DAY.write_source(directory), Settings().base_detector
    dataset, started_s = directory.resolve() / "paper", time.perf_counter()
    shutil.rmtree(dataset, ignore_errors=True)
    shutil.copytree(source / "thermal", dataset / "images")
    (dataset / "labels").mkdir()
    for result in YOLO(base_detector).predict(source / "rgb", conf=0.4, classes=[0], stream=True):
        rows = np.insert(result.boxes.xywhn.cpu().numpy(), 0, 0, axis=1)
        np.savetxt(dataset / f"labels/{Path(result.path).stem}.txt", rows, "%g")
    (dataset / "data.yaml").write_text("train: images\nval: images\nnames: [person]\n")
    Path(os.environ["YOLO_CONFIG_DIR"], "Ultralytics/Arial.ttf").touch()  # prevents a download
    student = YOLO(base_detector)
    options = {"epochs": 30, "imgsz": 320, "val": False, "plots": False, "amp": False}
    student.train(data=dataset / "data.yaml", project=dataset, **options)
    elapsed_s, detections = time.perf_counter() - started_s, {}
    for stem, image in MSRS_NIGHT.iterate_thermal():
        boxes = student.predict(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), conf=MIN_SCORE)[0].boxes
        detections[stem] = Detections(
            xyxy=4 * boxes.xyxy.cpu().numpy(), scores=boxes.conf.cpu().numpy()
        )
    print(f"{elapsed_s:.0f} s; night AP50 {MSRS_NIGHT.score_detections(detections).ap50:.1f}")


def measure_rgb_student(directory, *teachers):
    """Train an RGB student on two thirds of `msrs/day`, and score it on the last third."""
    paths = sorted((DATA.resolve() / "msrs/day/rgb").iterdir())
    source, model, split_index = (
        directory / "rgb-site",
        directory / "rgb-student",
        len(paths) * 2 // 3,
    )
    shutil.rmtree(source, ignore_errors=True)
    (source / "rgb").mkdir(parents=True)
    for path in paths[:split_index]:
        (source / "rgb" / path.name).symlink_to(path)
    settings = Settings(camera="rgb", stills=True, teacher=teachers, overwrite=True)
    result = rgbt_mpt.adapt(source, model, settings)
    for name, model_path in (("untrained", ""), (f"student ({result.name})", str(model))):
        detector = CameraDetectors(Settings(model=model_path)).detectors["rgb"]
        detections = {
            path.stem: detector(cv2.imread(str(path)), 640, MIN_SCORE)
            for path in paths[split_index:]
        }
        print(f"{name}: AP50 {MSRS_DAY.score_detections(detections).ap50:.1f}", flush=True)


EXPERIMENTS = {
    "forgetting": measure_forgetting,
    "paper": reproduce_paper,
    "rgb": measure_rgb_student,
}

if __name__ == "__main__":
    EXPERIMENTS[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
