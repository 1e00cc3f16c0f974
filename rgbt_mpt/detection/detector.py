"""Person detection with an exported network."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.detection.runtime import Network, NetworkFile
from rgbt_mpt.frames import Array, Camera, Size, get_image_size
from rgbt_mpt.geometry.boxes import (
    Detections,
    apply_nms,
    clip_boxes,
    cxcywh_to_xyxy,
    get_box_sizes,
    get_image_bounds,
)
from rgbt_mpt.geometry.resize import resize_image, scale_size
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT, pool_embeddings
from rgbt_mpt.settings import DetectorSettings

EXPORT_VERSION = 2
"""Incremented when the outputs of an exported graph change, to invalidate cached exports."""
STRIDES = (8, 16, 32)
PADDING_VALUE = 114
NMS_IOU_THRESHOLD = 0.65
MAX_CANDIDATE_COUNT = 3000
MIN_EMBEDDING_SCORE = 0.2
"""Detections below this score are many and mostly partial, so their embeddings stay zero."""


def get_input_side(camera: Camera, size: Size, settings: DetectorSettings) -> int:
    """Return the longer side of the network input for images of `size`.

    Small thermal images are upscaled, because detectors miss people under about 20 pixels.
    """
    if camera == "rgb":
        return settings.rgb_input
    return settings.thermal_input or min(max(int(math.sqrt(max(size) * 640)) // 32 * 32, 320), 640)


def letterbox_image(image: Array, longer_side: int) -> tuple[Array, Size]:
    """Return the BGR network input, padded at the bottom and right, and the image's size in it."""
    width, height = scale_size(get_image_size(image), longer_side)
    padded = cv2.copyMakeBorder(
        resize_image(image, (width, height)),
        *(0, -height % STRIDES[-1], 0, -width % STRIDES[-1]),
        cv2.BORDER_CONSTANT,
        value=(PADDING_VALUE,) * 3,
    )
    return cv2.cvtColor(padded, cv2.COLOR_GRAY2BGR) if padded.ndim == 2 else padded, (width, height)


class Detector:
    """Accepts images of any size; the network is compiled once for each input size."""

    def __init__(self, compile_network: Callable[[Size], Network], device: str) -> None:
        self._get_network = lru_cache(maxsize=6)(compile_network)
        self.device = device

    @classmethod
    def from_file(cls, path: Path, settings: DetectorSettings) -> Detector:
        file = NetworkFile(path, settings)
        return cls(file.compile_network, file.device)

    def __call__(
        self, image: Array, longer_side: int, min_score: float, size: Size | None = None
    ) -> Detections:
        """Detect in an 8-bit image. Boxes are in the pixels of `size`, by default the image's."""
        size = size or get_image_size(image)
        padded, scaled_size = letterbox_image(image, longer_side)
        input_size = get_image_size(padded)
        outputs = self._get_network(input_size)(padded[None])
        candidates = _decode_outputs(outputs, input_size, min_score)
        scale = np.tile(np.divide(size, scaled_size), 2)
        xyxy = clip_boxes(candidates.xyxy * scale, get_image_bounds(size))
        candidates = replace(candidates, xyxy=xyxy)[(get_box_sizes(xyxy) > 0).all(axis=1)]
        detections = apply_nms(candidates, NMS_IOU_THRESHOLD)
        if "features" not in outputs:  # a transformer, or a model of format 1
            return detections
        features = outputs["features"][0]
        count = np.count_nonzero(detections.scores >= MIN_EMBEDDING_SCORE)  # sorted by score
        embeddings = np.zeros((len(detections), STRIP_COUNT * features.shape[2]), np.float32)
        embeddings[:count] = pool_embeddings(features, detections.xyxy[:count] / scale / STRIDES[0])
        return replace(detections, embeddings=embeddings)


def _decode_outputs(outputs: dict[str, Array], input_size: Size, min_score: float) -> Detections:
    """Decode boxes outside the graph: only above `min_score`, and in full precision."""
    logits = outputs["logits"].ravel()
    indices = np.flatnonzero(logits >= math.log(min_score / (1 - min_score)))
    if len(indices) > MAX_CANDIDATE_COUNT:
        indices = indices[np.argpartition(-logits[indices], MAX_CANDIDATE_COUNT)]
        indices = indices[:MAX_CANDIDATE_COUNT]
    scores = 1 / (1 + np.exp(-logits[indices].astype(float)))
    if "shares" in outputs:  # a transformer's cxcywh, as fractions of the input size
        xyxy = cxcywh_to_xyxy(outputs["shares"][0, indices]) * (input_size * 2)
        return Detections(xyxy=xyxy, scores=scores)
    raw_distances = outputs["distances"][0]
    bins = raw_distances[:, indices].T.reshape(len(indices), 4, len(raw_distances) // 4)
    if bins.shape[2] > 1:  # each distance is a distribution over integer multiples of the stride
        weights = np.exp(bins - bins.max(axis=2, keepdims=True))
        distances = weights @ np.arange(bins.shape[2]) / weights.sum(axis=2)
    else:
        distances = bins[..., 0]
    anchors = _get_anchors(input_size)[indices]
    xyxy = (anchors[:, [0, 1, 0, 1]] + distances * (-1, -1, 1, 1)) * anchors[:, 2:]
    return Detections(xyxy=xyxy, scores=scores)


@lru_cache(maxsize=16)
def _get_anchors(input_size: Size) -> Array:
    """Return (center x, center y, stride) for each output cell; the center is in strides."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.mgrid[: input_size[1] // stride, : input_size[0] // stride] + 0.5
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], -1).reshape(-1, 3))
    return np.concatenate(levels)
