"""How many frames of a data set show each condition that is difficult for thermal detectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import compute_contrasts, crop_image

MIN_FRAME_COUNT = 10


class Condition(Enum):
    """Each value is the text for reports."""

    FAR = "far and small people"
    NEAR = "near people"
    TRUNCATED = "people truncated by the frame"
    OCCLUSION = "occlusion"
    LOW_POSTURE = "people who sit, crouch or lie"
    LOW_CONTRAST = "low contrast"
    INVERTED_CONTRAST = "inverted contrast"
    REFLECTIONS = "reflections"
    CAMERA_MOTION = "camera motion and shake"
    EMPTY = "no people"
    DARKNESS = "darkness"


_ADVICE = {
    Condition.FAR: "Walk to the far end of the space.",
    Condition.NEAR: "Walk up to the robot.",
    Condition.TRUNCATED: "Stand close, and walk in and out of the view.",
    Condition.OCCLUSION: "Cross each other's paths.",
    Condition.LOW_POSTURE: "Sit, crouch and lie on the floor.",
    Condition.LOW_CONTRAST: "Record on a hot day, in rain or fog, and in thick coats.",
    Condition.INVERTED_CONTRAST: "Record in front of objects that are warmer than people.",
    Condition.REFLECTIONS: "Record on wet or polished floors, and beside glass and metal.",
    Condition.CAMERA_MOTION: "Record while the robot drives.",
    Condition.EMPTY: "Record the empty space, with its heaters and machines running.",
    Condition.DARKNESS: "Record with the lights out; those frames need no labels.",
}


@dataclass(frozen=True)
class ConditionCoverage:
    condition: Condition
    frame_count: int
    advice: str
    """Empty if `frame_count` reaches `MIN_FRAME_COUNT`."""


def measure_coverage(samples: Sequence[Sample]) -> list[ConditionCoverage]:
    frame_counts, previous = Counter[Condition](), None
    for sample in samples:
        conditions = _detect_conditions(sample)
        if previous and previous.segment_id == sample.segment_id and previous.size == sample.size:
            change = np.abs(sample.load_image().astype(int) - previous.load_image())
            conditions[Condition.CAMERA_MOTION] = np.percentile(change, 70) > 8
        frame_counts.update(condition for condition, is_shown in conditions.items() if is_shown)
        previous = sample
    return [
        ConditionCoverage(
            condition,
            frame_counts[condition],
            advice if frame_counts[condition] < MIN_FRAME_COUNT else "",
        )
        for condition, advice in _ADVICE.items()
    ]


def _detect_conditions(sample: Sample) -> dict[Condition, bool]:
    image, xyxy = sample.load_image(), sample.labels.people.xyxy
    sizes = boxes.get_box_sizes(xyxy)
    height_fractions = sizes[:, 1] / sample.size[1]
    is_truncated = boxes.find_truncated_edges(xyxy, boxes.get_image_bounds(sample.size)).any(axis=1)
    surroundings = xyxy + np.tile(sizes * (0.5, 0), 2) * (-1, -1, 1, 1)
    return {
        Condition.FAR: bool((height_fractions < 0.12).any()),
        Condition.NEAR: bool((height_fractions > 0.6).any()),
        Condition.TRUNCATED: bool(is_truncated.any()),
        Condition.OCCLUSION: bool(np.triu(boxes.compute_iou(xyxy, xyxy) > 0.15, 1).any()),
        Condition.LOW_POSTURE: bool(((sizes[:, 1] < 1.3 * sizes[:, 0]) & ~is_truncated).any()),
        Condition.LOW_CONTRAST: bool((compute_contrasts(image, xyxy) < 25).any()),
        # Images are black-hot, so a person who is lighter than the surroundings is cooler.
        Condition.INVERTED_CONTRAST: any(
            crop_image(image, box).mean() > crop_image(image, surrounding).mean() + 4
            for box, surrounding in zip(xyxy, surroundings, strict=True)
        ),
        Condition.REFLECTIONS: any(_has_floor_reflection(image, box) for box in xyxy),
        Condition.EMPTY: sample.has_rgb_labels and not len(xyxy),
        Condition.DARKNESS: not sample.has_rgb_labels,
    }


def _has_floor_reflection(image: Array, box: Array) -> bool:
    height = boxes.get_box_sizes(box)[1]
    legs = crop_image(image, box + (0, height / 2, 0, 0))[::-1]
    floor = crop_image(image, box + (0, height, 0, height / 2))
    row_count = min(len(legs), len(floor))
    legs, floor = legs[:row_count], floor[:row_count]
    if row_count < 8 or floor.std() < 4 or legs.std() < 4:
        return False
    return bool(np.corrcoef(legs.ravel(), floor.ravel())[0, 1] > 0.6)
