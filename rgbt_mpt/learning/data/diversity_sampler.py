"""A bounded sample of frames that maximizes the distance between nearest neighbors."""

from __future__ import annotations

from typing import Generic, TypeVar

import cv2
import numpy as np

from rgbt_mpt.frames import Array, get_image_size
from rgbt_mpt.learning.data.labels import Labels

GRID_SIZE = (16, 12)
DUPLICATE_DISTANCE = 0.012

Key = TypeVar("Key")


def compute_frame_descriptor(image: Array, labels: Labels) -> Array:
    """Concatenate a thumbnail of the 8-bit `image` and one of the mask of its people."""
    mask = np.zeros((GRID_SIZE[1] * 8, GRID_SIZE[0] * 8), np.float32)
    scale = np.tile(np.divide(get_image_size(mask), get_image_size(image)), 2)
    for left, top, right, bottom in np.maximum(labels.people.xyxy * scale, 0).astype(int):
        mask[top : bottom + 1, left : right + 1] = 1
    scene, people = (
        cv2.resize(layer, GRID_SIZE, interpolation=cv2.INTER_AREA)
        for layer in (image.astype(np.float32) / 255, mask)
    )
    return np.concatenate([scene.reshape(*GRID_SIZE[::-1], -1).mean(2), people], axis=None)


class DiversitySampler(Generic[Key]):
    """At `capacity`, a new item replaces one of the closest pair if that increases diversity."""

    def __init__(self, capacity: int, min_distance: float = DUPLICATE_DISTANCE) -> None:
        self.keys: list[Key] = []
        self._capacity = capacity
        self._min_distance = min_distance
        self._descriptors = np.zeros((0, 2 * GRID_SIZE[0] * GRID_SIZE[1]), np.float32)
        self._nearest_distances = np.zeros(0)

    def try_add(self, key: Key, descriptor: Array) -> tuple[bool, Key | None]:
        """Return whether `key` was added, and the key that it evicted."""
        distances = self._compute_distances(descriptor)
        nearest_distance = distances.min(initial=np.inf)
        is_full = len(self.keys) >= self._capacity
        if nearest_distance < self._min_distance or (
            is_full and nearest_distance <= self._nearest_distances.min()
        ):
            return False, None
        evicted_key = None
        if is_full:
            evicted_key = self.evict_most_redundant()
            distances = self._compute_distances(descriptor)
        self.keys.append(key)
        self._descriptors = np.vstack([self._descriptors, descriptor])
        self._nearest_distances = np.append(
            np.minimum(self._nearest_distances, distances), distances.min(initial=np.inf)
        )
        return True, evicted_key

    def evict_most_redundant(self) -> Key:
        key = self.keys[int(np.argmin(self._nearest_distances))]
        self.remove(key)
        return key

    def remove(self, key: Key) -> None:
        index = self.keys.index(key)
        distances = self._compute_distances(self._descriptors[index])
        was_nearest = np.delete(distances <= self._nearest_distances + 1e-6, index)
        del self.keys[index]
        self._descriptors = np.delete(self._descriptors, index, 0)
        self._nearest_distances = np.delete(self._nearest_distances, index)
        for neighbor in np.flatnonzero(was_nearest):
            distances = np.delete(self._compute_distances(self._descriptors[neighbor]), neighbor)
            self._nearest_distances[neighbor] = distances.min(initial=np.inf)

    def _compute_distances(self, descriptor: Array) -> Array:
        return np.sqrt(((self._descriptors - descriptor) ** 2).mean(axis=1))
