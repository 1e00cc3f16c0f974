"""Teachers: detectors with test-time augmentation, and the fusion of their boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rgbt_mpt.detection.detector import STRIDES, Detector
from rgbt_mpt.frames import Array, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections

MIN_SCORE = 0.05
FUSION_IOU_THRESHOLD = 0.55
SLICE_FRACTION = 0.58
"""Four slices of this fraction of each side overlap by more than the size of a small person."""
MIRRORED_ZOOM = 1.4
INVERTED_ZOOM = 1.2
MIN_SINGLE_PASS_SIDE = 640


@dataclass(frozen=True)
class Teacher:
    detector: Detector
    uses_augmentation: bool = True
    """False for a slow detector, which gets one pass per image."""

    def detect_rgb(self, image: Array, input_side: int) -> Detections:
        if not self.uses_augmentation:
            return self._detect(image, max(input_side, MIN_SINGLE_PASS_SIDE))
        mirrored = self._detect_mirrored(image, input_side)
        if max(get_image_size(image)) < input_side:
            return fuse_boxes_weighted([mirrored, self._detect(image, input_side)])
        return fuse_boxes_weighted([mirrored, self._detect_sliced(image, input_side, mirrored)])

    def detect_thermal(self, image: Array, input_side: int, has_rgb: bool) -> Detections:
        """Without an RGB frame, the inverted image serves as the independent view."""
        views = [self._detect(image, input_side)]
        if not self.uses_augmentation:
            return views[0]
        views.append(self._detect_mirrored(image, scale_input_side(input_side, MIRRORED_ZOOM)))
        if not has_rgb:
            views.append(self._detect(255 - image, scale_input_side(input_side, INVERTED_ZOOM)))
        return fuse_boxes_weighted(views)

    def _detect(self, image: Array, input_side: int) -> Detections:
        detections = self.detector(image, input_side, MIN_SCORE)
        # Embeddings of different teachers are not comparable, and labels store none.
        return Detections(xyxy=detections.xyxy, scores=detections.scores)

    def _detect_mirrored(self, image: Array, input_side: int) -> Detections:
        detections = self._detect(np.ascontiguousarray(image[:, ::-1]), input_side)
        width = image.shape[1]
        xyxy = detections.xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
        return replace(detections, xyxy=xyxy)

    def _detect_sliced(self, image: Array, input_side: int, full_frame: Detections) -> Detections:
        """Detect in four slices. `full_frame` supplies the people whom a slice truncates."""
        size = get_image_size(image)
        width, height = (round(SLICE_FRACTION * length) for length in size)
        slice_bounds, slices = boxes.get_image_bounds((width, height)), []
        for left, top in product((0, size[0] - width), (0, size[1] - height)):
            detections = self._detect(image[top : top + height, left : left + width], input_side)
            is_inner_edge = np.array([left > 0, top > 0, left == 0, top == 0])
            truncated_edges = boxes.find_truncated_edges(detections.xyxy, slice_bounds)
            detections = detections[~(truncated_edges & is_inner_edge).any(axis=1)]
            slices.append(replace(detections, xyxy=detections.xyxy + (left, top, left, top)))
        overlap_px = np.subtract((2 * width, 2 * height), size)
        large = full_frame[(boxes.get_box_sizes(full_frame.xyxy) > 0.8 * overlap_px).any(axis=1)]
        small = Detections.concatenate(*slices)
        iou = boxes.compute_iou(small.xyxy, large.filter_by_score(0.5).xyxy)
        small = small[iou.max(axis=1, initial=0) < FUSION_IOU_THRESHOLD]
        return boxes.apply_nms(Detections.concatenate(large, small), FUSION_IOU_THRESHOLD)


def scale_input_side(input_side: int, scale: float) -> int:
    """Scale `input_side` and round it to a multiple of the largest stride."""
    return round(input_side * scale / STRIDES[-1]) * STRIDES[-1]


def fuse_boxes_weighted(views: Sequence[Detections]) -> Detections:
    """Weighted box fusion: average each person's boxes; a view without the person scores 0."""
    clusters = boxes.apply_nms(Detections.concatenate(*views), FUSION_IOU_THRESHOLD)
    xyxy_sums, score_sums = np.zeros((len(clusters), 4)), np.zeros(len(clusters))
    for view in views:
        iou = boxes.compute_iou(clusters.xyxy, view.xyxy)
        rows, columns = boxes.solve_assignment(iou, FUSION_IOU_THRESHOLD - 0.05)
        xyxy_sums[rows] += view.xyxy[columns] * view.scores[columns, None]
        score_sums[rows] += view.scores[columns]
    is_matched = score_sums > 0
    return Detections(
        xyxy=xyxy_sums[is_matched] / score_sums[is_matched, None],
        scores=score_sums[is_matched] / len(views),
    )
