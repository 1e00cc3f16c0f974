"""Fusion of both cameras' boxes into the pseudo-labels of a thermal image."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rgbt_mpt.frames import Array, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.labels import (
    HIGH_SCORE_THRESHOLD,
    IGNORE_SCORE,
    VETOED_SCORE,
    Labels,
    compute_contrasts,
    crop_image,
    suppress_duplicates,
)

MATCH_IOU_THRESHOLD = 0.3
RGB_SCORE_WEIGHT = 0.6
"""An RGB box shows that a person is there, but not that the thermal image shows them."""
RGB_SHAPE_WEIGHT = 0.35
"""No rig is exact, so a confident thermal box has more weight in the fused coordinates."""
MIN_VISIBLE_FRACTION = 0.25
MIN_SIDE_PX = 2.0
MIN_CONTRAST = 6.0
"""Gray levels. A person with less thermal contrast is behind glass."""
MIN_STATIC_SCORE = 0.55
"""A box from one camera that also lies on the static background needs this score."""


def combine_labels(
    rgb: Labels,
    thermal: Labels,
    image: Array,
    background: Array | None = None,
    is_visible_in_rgb: Array | None = None,
) -> Labels:
    """Return the labels of the thermal `image`, from both cameras' boxes in its pixels.

    `background` is the median image of the surrounding seconds. `is_visible_in_rgb` marks the
    `thermal` boxes that RGB could have confirmed: unconfirmed, they are reflections or objects.
    """
    rgb = _clip_rgb_labels(rgb, boxes.get_image_bounds(get_image_size(image)))
    iou = boxes.compute_iou(rgb.xyxy, thermal.xyxy)
    similarity = iou * np.sqrt(rgb.scores[:, None] * thermal.scores)
    rgb_rows, thermal_rows = boxes.solve_assignment((iou >= MATCH_IOU_THRESHOLD) * similarity, 0)
    matched = _fuse_matches(rgb[rgb_rows], thermal[thermal_rows])

    rgb_only = rgb[~np.isin(np.arange(len(rgb)), rgb_rows)]
    rgb_only = rgb_only[compute_contrasts(image, rgb_only.xyxy) >= MIN_CONTRAST]
    is_unmatched = ~np.isin(np.arange(len(thermal)), thermal_rows)
    is_vetoed = is_unmatched & (False if is_visible_in_rgb is None else is_visible_in_rgb)
    unmatched = Labels.concatenate(rgb_only, thermal[is_unmatched & ~is_vetoed])
    if background is not None:
        is_static = _get_static_mask(image, background, unmatched.xyxy)
        unmatched = unmatched.mark_ignored(is_static & (unmatched.scores < MIN_STATIC_SCORE))

    labels = Labels.concatenate(matched, unmatched)
    vetoed = thermal[is_vetoed & (thermal.scores >= HIGH_SCORE_THRESHOLD)]
    vetoed = replace(vetoed, scores=np.full(len(vetoed), VETOED_SCORE))
    return suppress_duplicates(Labels.concatenate(labels[labels.scores >= IGNORE_SCORE], vetoed))


def _clip_rgb_labels(rgb: Labels, bounds: Array) -> Labels:
    is_mostly_outside = boxes.compute_visible_fraction(rgb.xyxy, bounds) < MIN_VISIBLE_FRACTION
    rgb = replace(
        rgb, xyxy=boxes.clip_boxes(rgb.xyxy, bounds), scores=RGB_SCORE_WEIGHT * rgb.scores
    )
    # A small part at the border is ignored, but a near person who exceeds the view is labeled.
    is_small = boxes.get_box_areas(rgb.xyxy) < 0.1 * boxes.get_box_areas(bounds)
    is_valid = (boxes.get_box_sizes(rgb.xyxy) >= MIN_SIDE_PX).all(axis=1)
    return rgb.mark_ignored(is_mostly_outside & is_small)[is_valid]


def _fuse_matches(rgb: Labels, thermal: Labels) -> Labels:
    rgb_weights = RGB_SHAPE_WEIGHT * rgb.scores
    thermal_weights = (1 - RGB_SHAPE_WEIGHT) * thermal.scores**2
    rgb_fractions = (rgb_weights / (rgb_weights + thermal_weights))[:, None]
    return Labels(
        xyxy=rgb_fractions * rgb.xyxy + (1 - rgb_fractions) * thermal.xyxy,
        scores=1 - (1 - rgb.scores) * (1 - thermal.scores),
        ids=np.where(rgb.ids > 0, rgb.ids, thermal.ids),
        origins=np.full(len(rgb), "both", object),
    )


def _get_static_mask(image: Array, background: Array, xyxy: Array) -> Array:
    difference = np.abs(image.astype(np.float32) - background)
    changes = np.array([np.percentile(crop_image(difference, box), 85) for box in xyxy])
    return changes < 0.2 * compute_contrasts(image, xyxy)
