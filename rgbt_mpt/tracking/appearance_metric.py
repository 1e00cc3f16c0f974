"""The similarity of one camera's embeddings, calibrated online from the tracker's own tracks."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT

PRIOR_SAMPLE_COUNT = 30
"""The weight of the diagonal prior in the within-track covariance."""
MIN_SHRINKAGE = 0.1
MAX_SAMPLE_COUNT = 2000
"""The covariance forgets with this time constant, in samples."""
REFRESH_GROWTH = 0.2
"""The whitening is recomputed when the new samples reach this fraction of all samples."""
PRIOR_IMPOSTOR_SIMILARITY = 0.4
PRIOR_IMPOSTOR_COUNT = 4
MAX_IMPOSTOR_COUNT = 100


def compute_whitening(covariance: Array, shrinkage: float) -> Array:
    """Return W (C x C) that decorrelates `x @ W`, with `covariance` shrunk toward its diagonal."""
    variances = np.diag(covariance) + 0.05 * np.diag(covariance).mean() + 1e-12
    shrunk = (1 - shrinkage) * covariance + shrinkage * np.diag(variances)
    return np.linalg.inv(np.linalg.cholesky(shrunk)).T.astype(np.float32)


def normalize_rows(vectors: Array) -> Array:
    """Scale each row to unit length; zero rows stay zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


class AppearanceMetric:
    """Cosine similarity after whitening by the within-track covariance.

    Whitening suppresses what varies within one person's track, such as pose and background.
    """

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        channel_count = dimension // STRIP_COUNT
        self._covariance = np.zeros((channel_count, channel_count))
        self._whitening = np.eye(channel_count, dtype=np.float32)
        self._sample_count = 0
        self._pending: list[Array] = []
        self._impostor_similarity = PRIOR_IMPOSTOR_SIMILARITY
        self._impostor_count = PRIOR_IMPOSTOR_COUNT

    def add_deviation(self, deviation: Array) -> None:
        """Add the difference (D) between an embedding and the mean of its own track."""
        self._pending.append(deviation)
        if len(self._pending) < max(5, REFRESH_GROWTH * self._sample_count):
            return
        strips = np.reshape(self._pending, (-1, len(self._covariance))).astype(float)
        self._sample_count = min(self._sample_count + len(self._pending), MAX_SAMPLE_COUNT)
        weight = len(self._pending) / self._sample_count
        self._covariance += weight * (strips.T @ strips / len(strips) - self._covariance)
        self._pending = []
        shrinkage = PRIOR_SAMPLE_COUNT / (PRIOR_SAMPLE_COUNT + self._sample_count)
        self._whitening = compute_whitening(self._covariance, max(shrinkage, MIN_SHRINKAGE))

    def add_impostors(self, templates: Array) -> None:
        """Calibrate on `templates` (N x D, N > 1) of people who are visible at the same time."""
        unit_vectors, count = self._project(templates), len(templates)
        similarity = ((unit_vectors.sum(axis=0) ** 2).sum() - count) / (count * (count - 1))
        self._impostor_count = min(self._impostor_count + count - 1, MAX_IMPOSTOR_COUNT)
        weight = min((count - 1) / self._impostor_count, 1)
        self._impostor_similarity += weight * (float(similarity) - self._impostor_similarity)

    def compute_similarity(self, a: Array, b: Array) -> Array:
        """Return N x M similarities: 1 if identical, and 0 on average for different people."""
        baseline = min(self._impostor_similarity, 0.9)
        return np.asarray((self._project(a) @ self._project(b).T - baseline) / (1 - baseline))

    def _project(self, embeddings: Array) -> Array:
        strips = embeddings.reshape(-1, len(self._whitening))
        return normalize_rows((strips @ self._whitening).reshape(embeddings.shape))
