"""Time series of one camera's images and boxes, sampled at arbitrary times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rgbt_mpt.frames import Array, Size, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.columns import Columns

MAX_INTERPOLATION_GAP_S = 1.1
SAME_INSTANT_S = 0.03
LOW_RATE_PERIOD_S = 0.1
"""With a longer frame period, the nearest frame is no substitute for the requested instant."""
STILL_INTERVAL_S = 10.0
"""Stills get stamps this far apart, so that nothing is interpolated between them."""
MAX_BOXES_PER_FRAME = 16
MAX_SPEED_HEIGHTS_PER_S = 1.5


def get_median_period_s(times_s: Array) -> float:
    return float(np.median(np.diff(times_s))) if len(times_s) > 1 else np.inf


def find_nearest_indices(times_s: Array, query_times_s: Array) -> Array:
    """Return the index of the nearest of the sorted `times_s` for each query."""
    return np.searchsorted((times_s[1:] + times_s[:-1]) / 2, query_times_s)


def is_rgb_sparser(rgb_times_s: Array, thermal_times_s: Array) -> bool:
    return get_median_period_s(rgb_times_s) > 1.5 * get_median_period_s(thermal_times_s)


def select_common_times(rgb_times_s: Array, thermal_times_s: Array, delay_s: float) -> Array:
    """Return the frame times of the slower camera, on the thermal clock."""
    return (
        rgb_times_s + delay_s if is_rgb_sparser(rgb_times_s, thermal_times_s) else thermal_times_s
    )


def spread_indices(count: int, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


@dataclass(frozen=True, eq=False)
class ImageSequence:
    """8-bit grayscale `images` of one size, at the increasing `times_s`."""

    times_s: Array
    images: list[Array]

    @property
    def size(self) -> Size:
        return get_image_size(self.images[0])

    @property
    def period_s(self) -> float:
        return get_median_period_s(self.times_s)

    def compute_time_offsets(self, times_s: Array) -> Array:
        """Return `times_s` minus the times of their nearest frames."""
        return times_s - self.times_s[find_nearest_indices(self.times_s, times_s)]

    def sample_image(self, time_s: float) -> Array:
        """Return the nearest image. At a low frame rate, shift it by the camera's motion."""
        index = int(find_nearest_indices(self.times_s, np.array(time_s)))
        image, offset_s = self.images[index], time_s - self.times_s[index]
        neighbor = int(np.clip(index + np.sign(offset_s), 0, len(self.images) - 1))
        gap_s = abs(self.times_s[neighbor] - self.times_s[index])
        if abs(offset_s) < 1e-3 or not LOW_RATE_PERIOD_S < gap_s <= MAX_INTERPOLATION_GAP_S:
            return image
        shift_px, _ = cv2.phaseCorrelate(
            image.astype(np.float32),
            self.images[neighbor].astype(np.float32),
            cv2.createHanningWindow(self.size, cv2.CV_32F),
        )
        matrix = np.column_stack([np.eye(2), np.multiply(shift_px, abs(offset_s) / gap_s)])
        return cv2.warpAffine(image, matrix, self.size, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class BoxSamples(Columns):
    """Boxes at T instants. Each instant has K slots; an empty slot is NaN."""

    xyxy: Array
    """T x K x 4."""
    scores: Array
    velocities: Array
    """T x K x 4, of `xyxy` in pixels per second. NaN if the next frame has no such box."""


class BoxSequence:
    """The `detections` at the increasing `times_s`, in an image of `size`."""

    def __init__(self, times_s: Array, detections: Sequence[Detections], size: Size) -> None:
        self.times_s, self.size = times_s, size
        detections = [d[np.argsort(-d.scores)[:MAX_BOXES_PER_FRAME]] for d in detections]
        shape = len(detections), max(1, *map(len, detections))
        self._samples = BoxSamples(
            xyxy=np.full((*shape, 4), np.nan),
            scores=np.full(shape, np.nan),
            velocities=np.full((*shape, 4), np.nan),
        )
        for index, current in enumerate(detections):
            self._samples.xyxy[index, : len(current)] = current.xyxy
            self._samples.scores[index, : len(current)] = current.scores
        for index, gap_s in enumerate(np.diff(times_s)):
            if gap_s <= MAX_INTERPOLATION_GAP_S:
                start, end = detections[index].xyxy, detections[index + 1].xyxy
                rows, columns = _associate_boxes(start, end, gap_s)
                self._samples.velocities[index, rows] = (end[columns] - start[rows]) / gap_s

    def sample_boxes(self, times_s: Array) -> BoxSamples:
        """Interpolate linearly. A box with no successor counts only at its own instant."""
        indices = np.maximum(np.searchsorted(self.times_s, times_s + SAME_INSTANT_S) - 1, 0)
        samples, elapsed_s = self._samples[indices], (times_s - self.times_s[indices])[:, None]
        has_velocity = np.isfinite(samples.velocities[..., 0]) & (elapsed_s > 0)
        is_valid = has_velocity | (np.abs(elapsed_s) <= SAME_INSTANT_S)
        samples.xyxy[...] += np.nan_to_num(samples.velocities) * elapsed_s[..., None]
        samples.xyxy[~is_valid] = samples.scores[~is_valid] = np.nan
        return samples


def _associate_boxes(start: Array, end: Array, gap_s: float) -> tuple[Array, Array]:
    """Match the boxes of consecutive frames by distance and height; return both index arrays."""
    start_heights = boxes.get_box_sizes(start)[:, 1:] + 1e-6
    end_heights = boxes.get_box_sizes(end)[:, 1] + 1e-6
    shifts = boxes.get_box_centers(end) - boxes.get_box_centers(start)[:, None]
    gate_radii = start_heights * (0.2 + MAX_SPEED_HEIGHTS_PER_S * gap_s)
    costs = np.linalg.norm(shifts, axis=2) / gate_radii + 2 * np.abs(
        np.log(end_heights / start_heights)
    )
    return boxes.solve_assignment(1 - costs, 0)
