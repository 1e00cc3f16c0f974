"""The precision and recall of pseudo-labels. Nothing is trained.

python benchmarks/labels.py DIRECTORY SITE

SITE is mid3k or msrs; DIRECTORY is that of `students.py`.
"""

import sys
from pathlib import Path

import cv2
from detection_ap import DATA
from students import SITES, open_labels

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.geometry.boxes import Detections


def format_quality(stills, detections_by_stem):
    scores = stills.score_detections(detections_by_stem)
    return f"precision {scores.precision:.2f}, recall {scores.recall:.2f}"


def main(directory, site_name):
    site, dataset = SITES[site_name], open_labels(Path(directory), site_name)
    stills = site.training_stills[0]
    scale = stills.full_size[0] / site.width
    people_by_stem = {
        sample.path.stem.partition("_")[2]: sample.labels.people
        for sample in dataset.load_samples()
        if sample.has_rgb_labels
    }
    labels = {
        stem: Detections(xyxy=people.xyxy * scale, scores=people.scores)
        for stem, people in people_by_stem.items()
    }
    print(f"the default, on {len(labels)} frames:", format_quality(stills, labels), flush=True)

    detector, rig = CameraDetectors(site.settings).detectors["rgb"], dataset.rig
    for path in (DATA / stills.name / "rgb").iterdir():
        detections = detector(cv2.imread(str(path)), 640, 0.4)
        xyxy = rig.boxes_to_thermal(detections.xyxy) * scale
        labels[path.stem] = Detections(xyxy=xyxy, scores=detections.scores)
    print("RGB boxes over 0.4, as in the paper:", format_quality(stills, labels))


if __name__ == "__main__":
    main(*sys.argv[1:])
