"""The detection protocol: pycocotools at 640 px width, with thermal images reduced to 160 px."""

import contextlib
import io
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.geometry.boxes import cxcywh_to_xyxy, get_box_sizes

DATA = Path(os.environ.get("RGBT_MPT_DATA", "RGBT_MPT_DATA-is-not-set"))
MIN_PERSON_HEIGHT = 40
MIN_DETECTION_HEIGHT = 32
MIN_SCORE = 0.005


@dataclass(frozen=True)
class Stills:
    """A directory of `DATA` with still images."""

    name: str
    ground_truth_name: str
    full_size: tuple[int, int]

    def iterate_thermal(self, width=160):
        """Yield (file stem, raw thermal image reduced to `width`)."""
        size = (width, width * self.full_size[1] // self.full_size[0])
        for path in sorted((DATA / self.name / "thermal").iterdir()):
            image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            yield path.stem, cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    def load_ground_truth(self, stem):
        """Return xyxy boxes at `full_size`."""
        rows = np.array((DATA / self.ground_truth_name / f"{stem}.txt").read_text().split(), float)
        return cxcywh_to_xyxy(rows.reshape(-1, 5)[:, 1:] * (self.full_size * 2))

    def write_source(self, directory, width=160):
        """Write, once, a source for the product's commands with thermal at `width`."""
        source = directory / f"sources{width}" / self.name.replace("/", "-")
        if not source.exists():
            (source / "thermal").mkdir(parents=True)
            for stem, image in self.iterate_thermal(width):
                cv2.imwrite(str(source / f"thermal/{stem}.png"), image)
            if (DATA / self.name / "rgb").exists():
                (source / "rgb").symlink_to(DATA.resolve() / self.name / "rgb")
        return source

    def score_detections(self, detections_by_stem, threshold=0.0):
        """Score `{stem: Detections at full_size}`. Small people are ignore regions."""
        images = []
        for stem, detections in detections_by_stem.items():
            xyxy = self.load_ground_truth(stem)
            is_large = get_box_sizes(detections.xyxy)[:, 1] >= MIN_DETECTION_HEIGHT
            is_ignored = get_box_sizes(xyxy)[:, 1] < MIN_PERSON_HEIGHT
            images.append((detections[is_large], xyxy, is_ignored))
        return compute_scores(images, threshold)

    def score_detector(self, detector, input_side, threshold=0.5, width=160):
        normalize = ThermalNormalizer(NormalizationConfig())
        detections_by_stem = {
            stem: detector(normalize(image), input_side, MIN_SCORE, self.full_size)
            for stem, image in self.iterate_thermal(width)
        }
        return self.score_detections(detections_by_stem, threshold)


MID3K_TRAIN = Stills("mid3k/train", "mid3k/train-truth/thermal", (640, 512))
MID3K_TEST = Stills("mid3k/test", "mid3k/test-truth/thermal", (640, 512))
MSRS_DAY = Stills("msrs/day", "msrs/day-truth", (640, 480))
MSRS_NIGHT = Stills("msrs/night", "msrs/night-truth", (640, 480))
MSRS_NIGHT_UNLABELED = Stills("msrs/night-unlabelled", "", (640, 480))


@dataclass(frozen=True)
class DetectionScores:
    ap50: float
    ap: float
    precision: float
    """At the score threshold and an IoU of 0.5, like `recall`."""
    recall: float

    def __str__(self):
        return (
            f"AP50 {self.ap50:.1f}, AP {self.ap:.1f}, "
            f"precision {self.precision:.2f}, recall {self.recall:.2f}"
        )


def compute_scores(images, threshold=0.0):
    """Score (detections, ground truth xyxy, mask of ground truth to ignore) for each image."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    image_entries, annotations, results = [], [], []
    for image_id, (detections, xyxy, ignore_mask) in enumerate(images):
        image_entries.append({"id": image_id})
        entry = {"image_id": image_id, "category_id": 1}
        for box, is_ignored in zip(xyxy, ignore_mask, strict=True):
            shape = {"bbox": [*box[:2], *get_box_sizes(box)], "area": get_box_sizes(box).prod()}
            annotations.append(
                entry | shape | {"id": len(annotations) + 1, "iscrowd": int(is_ignored)}
            )
        for box, score in zip(detections.xyxy, detections.scores, strict=True):
            results.append(entry | {"bbox": [*box[:2], *get_box_sizes(box)], "score": score})
    if not results:
        return DetectionScores(0, 0, 0, 0)
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = COCO()
        ground_truth.dataset = {
            "images": image_entries,
            "annotations": annotations,
            "categories": [{"id": 1}],
        }
        ground_truth.createIndex()
        evaluator = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    # The first entries cover all areas, and row 0 is the IoU of 0.5.
    is_match = np.concatenate(
        [
            match["dtMatches"][0][
                (np.array(match["dtScores"]) >= threshold) & ~match["dtIgnore"][0]
            ]
            > 0
            for match in evaluator.evalImgs[: len(image_entries)]
            if match and match["dtIds"]
        ]
    )
    person_count = sum(not annotation["iscrowd"] for annotation in annotations)
    return DetectionScores(
        ap50=100 * evaluator.stats[1],
        ap=100 * evaluator.stats[0],
        precision=is_match.sum() / max(len(is_match), 1),
        recall=is_match.sum() / person_count,
    )
