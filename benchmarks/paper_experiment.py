"""The experiment of the Dynamic-Dark SLAM paper: its Tables 1 and 2, and its trajectory plots.

python benchmarks/paper_experiment.py OUTPUT_DIRECTORY [MODEL_FOR_CAMEL]

The paper's data is not public, so this runs on the simulated rig, and on `camel/` in thermal only.
A model in OUTPUT_DIRECTORY/model is reused; otherwise `adapt` trains it.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scoring import convert_rows_to_table, score_camel

import rgbt_mpt
from rgbt_mpt.api.track import iterate_tracked_rows
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.evaluation.plots import plot_trajectories
from rgbt_mpt.geometry.boxes import Detections, compute_iou, solve_assignment
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.export import write_bag, write_ground_truth
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.mot import BoxTable

DARK_FROM_S = 4
SCENE = Scene(distinct_clothing=True)
SAME_PERSON_IOU_THRESHOLD = 0.25
CONFIGURATIONS = [
    ("RGB in the light, student in the dark (our default)", "auto", "student"),
    ("RGB model on thermal throughout", "thermal", "rgb"),
    ("student on thermal throughout", "thermal", "student"),
    ("RGB in the light, equation 6 in the dark", "auto", "equation 6"),
    ("both cameras (our fused mode)", "fused", "student"),
]


def select_higher_score(rgb_model: Detections, student: Detections) -> Detections:
    """The paper's equation 6, for two models on one thermal image."""
    iou = compute_iou(rgb_model.xyxy, student.xyxy)
    rows, columns = solve_assignment(iou, SAME_PERSON_IOU_THRESHOLD)
    # The two models' embeddings are not comparable, so only the student's are kept.
    embeddings = np.zeros((len(rgb_model), student.embeddings.shape[1]), np.float32)
    embeddings[rows] = student.embeddings[columns]
    is_rgb_higher = rgb_model.scores[rows] > student.scores[columns]
    rgb_rows = np.delete(np.arange(len(rgb_model)), rows[~is_rgb_higher])
    student_rows = np.delete(np.arange(len(student)), columns[is_rgb_higher])
    return Detections.concatenate(
        replace(rgb_model, embeddings=embeddings)[rgb_rows], student[student_rows]
    )


def load_thermal_detectors(model):
    """Return the paper's three detectors for a thermal image."""
    rgb_model, student = (
        CameraDetectors(Settings(model=name)).detectors["thermal"] for name in ("", model)
    )

    def detect_with_both(*arguments):
        return select_higher_score(rgb_model(*arguments), student(*arguments))

    return {"rgb": rgb_model, "student": student, "equation 6": detect_with_both}


def track_dark_walk(seed, settings, detector, directory):
    """Return (tracks, ground truth) of the dark part of a 20 s walk."""
    walk = SimulatedRig(replace(SCENE, seconds=20, seed=seed, dark_s=(DARK_FROM_S, np.inf)))
    write_ground_truth(walk, directory / "gt.txt", from_s=DARK_FROM_S)
    ground_truth = BoxTable(directory / "gt.txt")
    pipeline = Pipeline(settings, walk.sizes)
    pipeline.detectors.detectors["thermal"] = detector
    rows = iterate_tracked_rows(walk, pipeline)
    tracks = convert_rows_to_table(r for r in rows if r.frame_number >= ground_truth.frames[0])
    return tracks, ground_truth


def main(output_directory, camel_model=None):
    directory = Path(output_directory)
    model = directory / "model"
    if not model.exists():
        write_bag(SimulatedRig(replace(SCENE, seconds=60, seed=1)), directory / "lit")
        print("adapt:", rgbt_mpt.adapt(directory / "lit", model).name)
    detectors, tables = load_thermal_detectors(str(model)), {}
    print("Simulated, in the dark:")
    for name, mode, detector_name in CONFIGURATIONS:
        settings, detector = Settings(model=str(model), mode=mode), detectors[detector_name]
        pairs = [track_dark_walk(seed, settings, detector, directory) for seed in range(2, 7)]
        tables[name], tables["ground truth"] = pairs[-1]
        by_walk = " ".join(f"{evaluate_sequences([pair]).IDF1:.0f}" for pair in pairs)
        print(f"  {name:52} {evaluate_sequences(pairs)}  IDF1 by walk: {by_walk}", flush=True)
    plot_trajectories(tables, directory / "trajectories.png")
    for name, detector in load_thermal_detectors(camel_model).items() if camel_model else ():
        print(f"camel, {name}: {score_camel(Settings(), detector)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
