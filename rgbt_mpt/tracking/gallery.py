"""Each person's appearance in each camera, in constant memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT
from rgbt_mpt.tracking.appearance_metric import AppearanceMetric

MIN_SAMPLE_INTERVAL_S = 0.09
MAX_TEMPLATE_WEIGHT = 50
"""The template is a running mean that forgets beyond this sum of sample weights."""
MIN_CALIBRATION_SAMPLE_COUNT = 4
IMPOSTOR_INTERVAL_S = 1.0
MAX_OVERLAP_IOA = 0.4
"""A box that another person's box covers more than this shows both of them."""


@dataclass
class Gallery:
    """One person in one camera: `template` is the weighted mean of their embeddings."""

    metric: AppearanceMetric
    template: Array
    sample_count: int
    last_sample_time_s: float
    weight: float = 0.0

    def merge(self, template: Array, sample_count: int, weight: float) -> None:
        self.sample_count += sample_count
        self.weight = min(self.weight + weight, MAX_TEMPLATE_WEIGHT)
        self.template = self.template + weight / self.weight * (template - self.template)


PersonGalleries = dict[str, Gallery]
"""One person's gallery for each camera that has detected them."""


def merge_galleries(target: PersonGalleries, source: PersonGalleries) -> None:
    for camera, gallery in source.items():
        if camera in target and target[camera].metric is gallery.metric:
            target[camera].merge(gallery.template, gallery.sample_count, gallery.weight)
        else:
            target[camera] = gallery


class AppearanceModel:
    """Fills and compares galleries. Embeddings are comparable only within one camera.

    `people`, `a` and `b` are object arrays of `PersonGalleries`.
    """

    def __init__(self) -> None:
        self._metrics: dict[str, AppearanceMetric] = {}
        self._impostor_times_s: dict[str, float] = {}

    def clear(self) -> None:
        """Invalidate all galleries, because the detectors that filled them were replaced."""
        self._metrics.clear()

    def add_samples(self, camera: str, time_s: float, people: Array, matched: Detections) -> None:
        """Add row i of `matched`, all from one frame, to the gallery of `people[i]`."""
        dimension = matched.embeddings.shape[1]
        if not dimension or not len(matched):
            return
        if dimension % STRIP_COUNT:
            raise ValueError(f"embeddings has {dimension} columns, not a multiple of {STRIP_COUNT}")
        metric = self._metrics.get(camera)
        if metric is None or metric.dimension != dimension:
            metric = self._metrics[camera] = AppearanceMetric(dimension)
        is_usable = matched.embeddings.any(axis=1)
        is_usable &= boxes.compute_ioa(matched.xyxy, matched.xyxy).sum(axis=1) < 1 + MAX_OVERLAP_IOA
        templates = []
        for index in np.flatnonzero(is_usable):
            embedding, gallery = matched.embeddings[index], self._get_gallery(people[index], camera)
            if gallery is None:
                gallery = people[index][camera] = Gallery(metric, embedding, 0, -np.inf)
            is_established = gallery.sample_count >= MIN_CALIBRATION_SAMPLE_COUNT
            if is_established:
                templates.append(gallery.template)
            if abs(time_s - gallery.last_sample_time_s) >= MIN_SAMPLE_INTERVAL_S:
                if is_established:
                    metric.add_deviation(embedding - gallery.template)
                gallery.merge(embedding, 1, float(matched.scores[index]) ** 2)
                gallery.last_sample_time_s = time_s
        elapsed_s = abs(time_s - self._impostor_times_s.get(camera, -np.inf))
        if len(templates) > 1 and elapsed_s >= IMPOSTOR_INTERVAL_S:
            metric.add_impostors(np.array(templates))
            self._impostor_times_s[camera] = time_s

    def get_sample_counts(self, camera: str, people: Array) -> Array:
        galleries = (self._get_gallery(person, camera) for person in people)
        return np.array([gallery.sample_count if gallery else 0 for gallery in galleries], int)

    def compare_people(self, camera: str, a: Array, b: Array) -> Array:
        """Return len(a) x len(b) similarities; NaN where a person has no gallery in `camera`."""
        if camera not in self._metrics:
            return np.full((len(a), len(b)), np.nan)
        return self.compare_embeddings(camera, a, self._stack_templates(camera, b))

    def compare_embeddings(self, camera: str, people: Array, embeddings: Array) -> Array:
        """Return people x embeddings similarities; NaN where either is absent."""
        metric = self._metrics.get(camera)
        if metric is None or metric.dimension != embeddings.shape[1]:
            return np.full((len(people), len(embeddings)), np.nan)
        templates = self._stack_templates(camera, people)
        is_known = templates.any(axis=1)[:, None] & embeddings.any(axis=1)
        return np.where(is_known, metric.compute_similarity(templates, embeddings), np.nan)

    def _stack_templates(self, camera: str, people: Array) -> Array:
        templates = np.zeros((len(people), self._metrics[camera].dimension), np.float32)
        for index, person in enumerate(people):
            if gallery := self._get_gallery(person, camera):
                templates[index] = gallery.template
        return templates

    def _get_gallery(self, person: PersonGalleries, camera: str) -> Gallery | None:
        gallery = person.get(camera)
        return gallery if gallery and gallery.metric is self._metrics.get(camera) else None
