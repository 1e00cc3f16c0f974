"""The detection loss with soft labels and ignore regions, and the distillation loss."""

from __future__ import annotations

from collections.abc import Sequence

from rgbt_mpt.detection import yolo  # first: it sets the environment that torch starts with

# isort: split
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torchvision.ops import box_iou

from rgbt_mpt.learning.data.labels import Labels

DUPLICATE_IOU_THRESHOLD = 0.4
MIN_DISTILLATION_NORMALIZER = 10.0


def compute_detection_loss(
    assigner: yolo.TargetAssigner, outputs: yolo.NetworkOutputs, labels: Sequence[Labels]
) -> torch.Tensor:
    """Ultralytics' loss for one `labels` entry per image, weighted by each label's score.

    Background anchors inside an ignore region contribute nothing.
    """
    logits = outputs.logits[:, 0].float()
    people = _pad_labels([entry.people for entry in labels]).to(logits.device)
    regions = _pad_labels([entry.ignore_regions for entry in labels]).to(logits.device)[:, None]
    assignment = assigner.assign_targets(outputs, people[..., :4], people[..., 4].sqrt())
    points = assignment.anchor_points[:, None]
    is_in_region = ((points > regions[..., :2]) & (points < regions[..., 2:4])).all(-1).any(-1)
    # An ignore region around a labeled person must not excuse duplicates of that person.
    pairs = zip(assignment.predicted_xyxy, people[..., :4], strict=True)
    best_iou = torch.stack([box_iou(predicted, target).amax(1) for predicted, target in pairs])
    is_counted = ~is_in_region | assignment.is_positive | (best_iou > DUPLICATE_IOU_THRESHOLD)
    targets = assignment.target_scores
    score_loss = cross_entropy(logits, targets, is_counted.float(), reduction="sum")
    return assignment.box_loss + yolo.SCORE_GAIN * score_loss / targets.sum().clamp(min=1)


def compute_distillation_loss(
    student: yolo.NetworkOutputs, teacher: yolo.NetworkOutputs
) -> torch.Tensor:
    """The KL divergence of scores and of person boxes, on the images that `teacher` covers.

    Those are the first images of the student's batch.
    """
    image_count = len(teacher.logits)
    teacher_logits = teacher.logits.float()
    targets = teacher_logits.sigmoid()
    score_loss = cross_entropy(student.logits[:image_count].float(), targets, reduction="sum")
    score_loss = score_loss - cross_entropy(teacher_logits, targets, reduction="sum")
    student_bins, teacher_bins = (
        outputs.distances[:image_count].float().unflatten(1, (4, -1))
        for outputs in (student, teacher)
    )
    if teacher_bins.shape[2] > 1:
        student_bins, teacher_bins = student_bins.log_softmax(2), teacher_bins.log_softmax(2)
        box_loss = (teacher_bins.exp() * (teacher_bins - student_bins)).sum(2)
    else:  # the head regresses distances directly
        box_loss = (student_bins - teacher_bins).abs().sum(2)
    normalizer = targets.sum().clamp(min=MIN_DISTILLATION_NORMALIZER)
    return (score_loss + (box_loss * targets).sum()) / normalizer


def _pad_labels(labels: Sequence[Labels]) -> torch.Tensor:
    """Return batch x boxes x (xyxy, score), padded with zeros."""
    table = np.zeros((len(labels), max(1, *map(len, labels)), 5), np.float32)
    for rows, entry in zip(table, labels, strict=True):
        rows[: len(entry)] = np.column_stack([entry.xyxy, entry.scores])
    return torch.from_numpy(table)
