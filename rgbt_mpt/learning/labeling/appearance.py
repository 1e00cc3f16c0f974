"""Handcrafted appearance descriptors, for clustering labels."""

from __future__ import annotations

import warnings

import cv2
import numpy as np
from scipy.cluster.vq import kmeans2

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.labels import crop_image

THUMBNAIL_SIZE = (6, 12)
DESCRIPTOR_LENGTH = THUMBNAIL_SIZE[0] * THUMBNAIL_SIZE[1] + 3


def compute_descriptor(image: Array, xyxy: Array) -> Array:
    """The normalized thumbnail of one box, then its log contrast, aspect ratio and height."""
    crop = crop_image(image, xyxy).astype(np.float32)
    thumbnail = cv2.resize(crop, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    centered = thumbnail.reshape(DESCRIPTOR_LENGTH - 3, -1).mean(axis=1) - thumbnail.mean()
    width, height = np.maximum(boxes.get_box_sizes(xyxy), 1)
    contrast = float(np.linalg.norm(centered)) + 20
    features = [0.3 * np.log(contrast), 1.2 * np.log(height / width), 0.4 * np.log(height)]
    return np.concatenate([centered / contrast, features])


def compute_group_means(group_indices: Array, values: Array) -> Array:
    """The mean row of `values` for each group; `group_indices` are contiguous from 0."""
    sums = np.zeros((group_indices.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(sums, group_indices, values)
    return (sums.T / np.bincount(group_indices)).T


def cluster_descriptors(descriptors: Array, cluster_count: int) -> Array:
    """The k-means cluster index of each row, contiguous from 0."""
    distinct, distinct_indices = np.unique(descriptors, axis=0, return_inverse=True)
    if len(distinct) <= cluster_count:
        return distinct_indices.ravel()
    seeds = distinct[np.random.default_rng(0).choice(len(distinct), cluster_count, replace=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster is harmless
        cluster_indices = kmeans2(descriptors, seeds, iter=15, minit="matrix")[1]
    return np.unique(cluster_indices, return_inverse=True)[1]
