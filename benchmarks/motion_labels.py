"""Labels from motion (the modified YOLOv4 paper), and what they add to ours on `camel/`.

python benchmarks/motion_labels.py DIRECTORY

On a fixed camera, every difference from a low-rank background is an object. Objects are tracked
and clustered by appearance, and a cluster is a person if the detector agrees. The product does not
use this method.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from scoring import list_camel_sequences
from thermal_only import label_sequence

from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.labeling.appearance import (
    cluster_descriptors,
    compute_descriptor,
    compute_group_means,
)
from rgbt_mpt.sources.mot import BoxTable
from rgbt_mpt.tracking.bidirectional import track_bidirectionally

BACKGROUND_RANK = 2
FOREGROUND_THRESHOLD = 22
MIN_HEIGHT_PX = 8
MIN_TRACK_LENGTH = 4
TRACKS_PER_CLUSTER = 3
MIN_DETECTED_FRACTION = 0.5
FRAME_RATE_HZ = 30


def subtract_background(images):
    """The background is the median plus the few components in which the camera's gain varies."""
    differences = (images - np.median(images, axis=0)).reshape(len(images), -1)
    gain = np.zeros_like(differences)
    for _ in range(3):
        inliers = np.where(np.abs(differences - gain) < FOREGROUND_THRESHOLD, differences, gain)
        components = np.linalg.eigh(inliers @ inliers.T)[1][:, -BACKGROUND_RANK:]
        gain = components @ (components.T @ inliers)
    return (differences - gain).reshape(images.shape)


def detect_blobs(foreground):
    mask = np.abs(cv2.GaussianBlur(foreground, (0, 0), 0.8)) > FOREGROUND_THRESHOLD
    mask = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 3), np.uint8))
    left, top, width, height, area = cv2.connectedComponentsWithStats(mask)[2][1:].T
    xyxy = np.column_stack([left, top, left + width, top + height]).astype(float)
    is_solid = (height >= MIN_HEIGHT_PX) & (width >= 3) & (area > 0.25 * width * height)
    return Detections(xyxy=xyxy, scores=np.full(len(xyxy), 0.9))[is_solid]


def compute_best_iou(box, xyxy):
    return boxes.compute_iou(box[None], xyxy).max(initial=0)


def find_new_people(samples):
    """Return (sample, xyxy) for each moving person who overlaps no label of the sample."""
    images = np.array([sample.load_image() for sample in samples], np.float32)
    frames = [detect_blobs(foreground) for foreground in subtract_background(images)]
    ids = track_bidirectionally(np.array([sample.stamp_s for sample in samples]), frames)
    is_tracked = (ids > 0) & (np.bincount(ids, minlength=1)[ids] >= MIN_TRACK_LENGTH)
    if not is_tracked.any():
        return []
    frame_indices = np.repeat(np.arange(len(frames)), list(map(len, frames)))[is_tracked]
    blobs = list(zip(frame_indices, Detections.concatenate(*frames).xyxy[is_tracked], strict=True))
    descriptors = np.array([compute_descriptor(images[index], box) for index, box in blobs])
    ious = np.array([compute_best_iou(box, samples[i].labels.people.xyxy) for i, box in blobs])
    tracks = np.unique(ids[is_tracked], return_inverse=True)[1]
    cluster_count = max(2, (tracks.max() + 1) // TRACKS_PER_CLUSTER)
    clusters = cluster_descriptors(compute_group_means(tracks, descriptors), cluster_count)[tracks]
    is_person = compute_group_means(clusters, 1.0 * (ious > 0.5))[clusters] >= MIN_DETECTED_FRACTION
    return [
        (samples[blobs[row][0]], blobs[row][1]) for row in np.flatnonzero(is_person & (ious < 0.1))
    ]


def main(directory):
    for sequence in list_camel_sequences():
        samples = Dataset(label_sequence(Path(directory), sequence)).load_samples()
        samples.sort(key=lambda sample: sample.stamp_s)
        ground_truth, is_true = BoxTable(sequence / "gt/gt.txt"), []
        for sample, box in find_new_people(samples):
            xyxy = ground_truth.get_detections(round(sample.stamp_s * FRAME_RATE_HZ) + 1).xyxy
            is_true.append(compute_best_iou(box, xyxy) >= 0.5)
        label_count = sum(len(sample.labels.people) for sample in samples)
        print(f"{sequence.name}: {label_count} labels; {len(is_true)} new, {sum(is_true)} true")


if __name__ == "__main__":
    main(*sys.argv[1:])
