"""Appearance embeddings: a feature map, averaged over horizontal strips of each box."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.frames import Array

STRIP_COUNT = 4
WIDTH_FRACTION = 0.5
"""Only the center of a box is pooled, because its sides are mostly background."""


def pool_embeddings(features: Array, xyxy: Array) -> Array:
    """Pool `features` (rows x columns x C) over `xyxy` (N x 4, in cells) into N x (strips * C).

    The mean of a box's strips is subtracted. It is similar for all people, and would dominate the
    cosine similarity; removing it needs no statistics of other people.
    """
    row_count, column_count, channel_count = features.shape
    margins = (xyxy[:, 2] - xyxy[:, 0]) * (1 - WIDTH_FRACTION) / 2
    x_edges = np.column_stack([xyxy[:, 0] + margins, xyxy[:, 2] - margins])
    y_edges = np.linspace(xyxy[:, 1], xyxy[:, 3], STRIP_COUNT + 1, axis=1)
    x_weights = _compute_cell_weights(x_edges, column_count)
    y_weights = _compute_cell_weights(y_edges, row_count)
    y_weights -= y_weights.mean(axis=1, keepdims=True)
    embeddings = np.zeros((len(xyxy), STRIP_COUNT, channel_count), np.float32)
    cells = np.column_stack([x_edges, y_edges[:, [0, -1]]]).clip(0).astype(int) + (0, 1, 0, 1)
    for index, (left, right, top, bottom) in enumerate(cells.tolist()):
        row_means = x_weights[index, 0, left:right] @ features[top:bottom, left:right]
        embeddings[index] = y_weights[index, :, top:bottom] @ row_means
    return embeddings.reshape(len(xyxy), STRIP_COUNT * channel_count)


def _compute_cell_weights(edges: Array, cell_count: int) -> Array:
    """Return each cell's fraction of each interval between `edges`: N x intervals x cells."""
    covered = np.clip(edges[..., None] - np.arange(cell_count), 0, 1).astype(np.float32)
    overlaps = covered[:, 1:] - covered[:, :-1]
    return np.asarray(overlaps / np.maximum(overlaps.sum(axis=2, keepdims=True), 1e-6))
