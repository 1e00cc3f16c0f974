"""Training images: mosaics of crops, with the degradations of real thermal video."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from rgbt_mpt.frames import Array, Size, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.rotation import rotate_boxes, rotate_image
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import Labels, crop_image

CANVAS_SIZE = (320, 256)
PADDING_COLOR = (114, 114, 114)
MOSAIC_PROBABILITY = 0.7
ZOOM_RANGE = (0.65, 1.6)
CLOSE_UP_PROBABILITY = 0.15
CLOSE_UP_HEIGHT_RANGE_PX = (120, 420)
"""Beyond the canvas height, so that near people are truncated as by a low camera."""
LYING_PROBABILITY = 0.1
"""Of rotating a crop by 90 degrees."""
CROUCHING_PROBABILITY = 0.1
"""Of compressing a crop vertically to the proportions of a seated or crouching person."""
INVERSION_PROBABILITY = 0.1
MIN_VISIBLE_FRACTION = 0.3
MIN_LENGTH_PX = 8


def create_training_image(
    samples: Sequence[Sample],
    get_input_side: Callable[[Sample], int],
    generator: Generator,
    augment_appearance: bool = True,
) -> tuple[Array, Labels]:
    """Return a BGR image of `CANVAS_SIZE` and its labels.

    Zoom is relative to `get_input_side`, the size at which a sample is tracked.
    """
    width, height = CANVAS_SIZE
    cells = [(0, 0, width, height)]
    if generator.random() < MOSAIC_PROBABILITY:
        x, y = (generator.uniform(0.3, 0.7, 2) * CANVAS_SIZE).astype(int)
        cells = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        if generator.random() < 0.4:
            cells = [(0, 0, x, height), (x, 0, width, height)]
    canvas, cell_labels = np.zeros((height, width, 3), np.uint8), []
    for left, top, right, bottom in cells:
        sample = samples[int(generator.integers(len(samples)))]
        cell_size = (right - left, bottom - top)
        image, labels = _crop_randomly(sample, get_input_side(sample), cell_size, generator)
        if augment_appearance:
            _add_occluders_and_reflections(image, labels, generator)
            image = _degrade_image(image, generator)
        canvas[top:bottom, left:right] = image.reshape(*cell_size[::-1], -1)
        cell_labels.append(replace(labels, xyxy=labels.xyxy + (left, top, left, top)))
    return canvas, Labels.concatenate(*cell_labels)


@lru_cache(maxsize=256)
def _load_image(sample: Sample) -> Array:
    return sample.load_image()


def _crop_randomly(
    sample: Sample, input_side: int, size: Size, generator: Generator
) -> tuple[Array, Labels]:
    """Rotate, scale, shift and mirror `sample` into an image of `size`, usually around a person."""
    image, labels = _load_image(sample), sample.labels
    if generator.random() < LYING_PROBABILITY:
        quarter_turns = int(generator.choice([1, 3]))
        image = rotate_image(image, quarter_turns)
        labels = replace(labels, xyxy=rotate_boxes(labels.xyxy, sample.size, quarter_turns))
    source_size, people = get_image_size(image), labels.people
    scale = input_side / max(source_size) * np.exp(generator.uniform(*np.log(ZOOM_RANGE)))
    center = generator.uniform(0, 1, 2) * source_size
    if len(people) and generator.random() < 0.8:
        box = people.xyxy[generator.integers(len(people))]
        if generator.random() < CLOSE_UP_PROBABILITY:
            length_px = generator.uniform(*CLOSE_UP_HEIGHT_RANGE_PX)
            scale = float(np.clip(length_px / boxes.get_box_sizes(box).max(), scale, 3 * scale))
        center = boxes.get_box_centers(box) + generator.uniform(-0.4, 0.4, 2) * size / scale
    scales = scale * np.array([np.exp(generator.uniform(-0.15, 0.15)), 1])
    if generator.random() < CROUCHING_PROBABILITY:
        scales *= (1.15, generator.uniform(0.55, 0.8))
    margin = np.subtract(size, scales * source_size)
    shift = np.divide(size, 2) - scales * center
    shift = np.clip(shift, np.minimum(margin, 0), np.maximum(margin, 0))
    # OpenCV maps pixel centers, and boxes are measured from pixel corners.
    matrix = np.column_stack([np.diag(scales), shift + (scales - 1) / 2])
    image = cv2.warpAffine(image, matrix, size, borderValue=PADDING_COLOR)
    xyxy, bounds = (
        labels.xyxy * np.tile(scales, 2) + np.tile(shift, 2),
        boxes.get_image_bounds(size),
    )
    if generator.random() < 0.5:
        image = cv2.flip(image, 1)
        xyxy = xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (size[0], 0, size[0], 0)
    visible_fraction = boxes.compute_visible_fraction(xyxy, bounds)
    xyxy = boxes.clip_boxes(xyxy, bounds)
    is_too_small = boxes.get_box_sizes(xyxy).max(axis=1) < MIN_LENGTH_PX
    is_ignored = is_too_small | (visible_fraction < MIN_VISIBLE_FRACTION)
    return image, replace(labels, xyxy=xyxy).mark_ignored(is_ignored)[visible_fraction > 0]


def _add_occluders_and_reflections(image: Array, labels: Labels, generator: Generator) -> None:
    """Draw, in place, objects in front of some people and floor reflections below others."""
    for box in labels.people.xyxy:
        draw, box_size = generator.random(), boxes.get_box_sizes(box)
        if draw < 0.1:
            corner = box[:2] + box_size * generator.uniform((-0.2, 0.3), (0.6, 0.7))
            occluder = np.concatenate([corner, corner + box_size * generator.uniform(0.2, 0.5, 2)])
            crop_image(image, occluder)[:] = np.median(image[::8, ::8])
        elif draw < 0.16:
            person = crop_image(image, box)
            floor = crop_image(image, box + (0, box_size[1], 0, box_size[1]))
            row_count = min(len(person), len(floor))
            alpha = np.linspace(0.35, 0.05, row_count).reshape(-1, *[1] * (image.ndim - 1))
            floor[:row_count] = floor[:row_count] * (1 - alpha) + person[::-1][:row_count] * alpha


def _degrade_image(image: Array, generator: Generator) -> Array:
    size = get_image_size(image)
    if generator.random() < 0.15:  # a lower sensor resolution
        low_size = np.maximum(np.multiply(size, generator.uniform(0.35, 0.7)), 2).astype(int)
        image = cv2.resize(cv2.resize(image, low_size.tolist(), interpolation=cv2.INTER_AREA), size)
    if generator.random() < 0.1:  # motion blur
        image = cv2.blur(image, generator.permutation([1, int(generator.choice([3, 5]))]).tolist())
    if generator.random() < 0.25:  # another camera's detail enhancement
        image = cv2.addWeighted(image, 2.5, cv2.blur(image, (7, 7)), -1.5, 0)
    # Other gain curves, and the low contrast of rain, fog or a hot day.
    levels = np.linspace(1, 0, 256) ** np.exp(generator.uniform(-0.8, 0.4))
    contrast = generator.uniform(0.5, 1.3)
    levels = 1 - levels * contrast - generator.uniform(0, 1) * max(1 - contrast, 0)
    if image.ndim == 2 and generator.random() < INVERSION_PROBABILITY:  # a warmer background
        levels = 1 - levels
    image = cv2.LUT(image, np.clip(levels * 255, 0, 255).astype(np.uint8))
    if generator.random() < 0.25:
        noise = generator.standard_normal(image.shape, np.float32) * generator.uniform(1, 7)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    return image
