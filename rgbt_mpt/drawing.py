"""Draws tracks on images, for `--video`, contact sheets and the visualizer."""

from __future__ import annotations

import colorsys

import cv2
import numpy as np

from rgbt_mpt.frames import Array

_GOLDEN_RATIO = 0.618034
_MAX_COORDINATE = 10_000


def get_track_color(track_id: int) -> tuple[float, float, float]:
    """Return red, green and blue from 0 to 1. Consecutive IDs get distant hues."""
    return colorsys.hsv_to_rgb(track_id * _GOLDEN_RATIO % 1, 0.85, 1.0)


def convert_to_bgr(image: Array) -> Array:
    """Return a BGR copy. A normalized thermal image is black-hot, and is shown white-hot."""
    return image.copy() if image.ndim == 3 else cv2.cvtColor(255 - image, cv2.COLOR_GRAY2BGR)


def draw_tracks(canvas: Array, ids: Array, xyxy: Array, missed: Array) -> None:
    """Draw each box with its ID. A missed track has a thin box and a question mark."""
    thickness = max(2, canvas.shape[1] // 400)
    corners = np.clip(np.round(xyxy), -_MAX_COORDINATE, _MAX_COORDINATE).astype(int).tolist()
    for track_id, (left, top, right, bottom), is_missed in zip(ids, corners, missed, strict=True):
        color = tuple(round(255 * channel) for channel in reversed(get_track_color(track_id)))
        cv2.rectangle(canvas, (left, top), (right, bottom), color, 1 if is_missed else thickness)
        draw_text(canvas, f"{track_id}{'?' if is_missed else ''}", (left, top), color, (0, 0, 0))


def draw_text(
    canvas: Array,
    text: str,
    bottom_left: tuple[int, int] = (0, 0),
    background_color: tuple[int, ...] = (0, 0, 0),
    text_color: tuple[int, ...] = (255, 255, 255),
) -> None:
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.45, canvas.shape[1] / 1400)
    (width, height), _ = cv2.getTextSize(text, font, scale, 1)
    left, bottom = max(bottom_left[0], 0), max(bottom_left[1], height + 7)
    top_left, bottom_right = (left, bottom - height - 7), (left + width + 5, bottom)
    cv2.rectangle(canvas, top_left, bottom_right, background_color, cv2.FILLED)
    cv2.putText(canvas, text, (left + 2, bottom - 4), font, scale, text_color, 1, cv2.LINE_AA)


def tile_images(images: list[Array], columns: int) -> Array:
    """Arrange BGR `images` in a grid whose cells have the size of the largest."""
    height, width = np.max([image.shape[:2] for image in images], axis=0)
    columns = min(columns, len(images))
    canvas = np.zeros((-(-len(images) // columns) * height, columns * width, 3), np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * height, index % columns * width
        canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return canvas
