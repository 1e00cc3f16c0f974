"""A video of the tracks, with the cameras side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt import drawing
from rgbt_mpt.api.track_writers import RowWriter, TrackedRow
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import Array, Camera, Frame, Size
from rgbt_mpt.pipeline import Result
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.sources.base import Source

PANEL_HEIGHT = 480
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
DEFAULT_FPS = 30.0
MAX_FPS = 120


def validate_video_path(path: Path) -> None:
    if path.suffix.lower() not in CODECS:
        raise BadInputError(f"video is {path}; its suffix must be one of {', '.join(CODECS)}")


@contextmanager
def open_video_writer(path: Path, source: Source, rig: Rig | None) -> Iterator[RowWriter]:
    renderer, codec = _RowRenderer(source.sizes, rig), CODECS[path.suffix.lower()]
    with write_atomically(path) as temporary_path:
        writer = cv2.VideoWriter(
            str(temporary_path), cv2.VideoWriter.fourcc(*codec), _measure_fps(source), renderer.size
        )
        if not writer.isOpened():
            raise BadInputError(f"video is {path}, but this OpenCV build cannot encode {codec}")
        try:
            yield lambda row: writer.write(renderer.render_row(row))
        finally:
            writer.release()


def _measure_fps(source: Source) -> float:
    frames = islice(source.read_frames([source.numbering_camera]), 16)
    stamps_s = [frame.stamp_s for frame in frames]
    period_s = float(np.median(np.diff(stamps_s))) if len(stamps_s) > 1 else 0.0
    return round(min(max(1 / period_s, 1), MAX_FPS), 2) if period_s > 0 else DEFAULT_FPS


def format_caption(camera: Camera, result: Result | None) -> str:
    if result and result.camera in (camera, "fused"):
        return f"{camera}: tracking"
    fault = result.faults.get(camera) if result else None
    return f"{camera}: {fault.value}" if fault else camera


class _RowRenderer:
    def __init__(self, sizes: Mapping[Camera, Size], rig: Rig | None) -> None:
        self._rig = rig
        self._normalize = ThermalNormalizer(NormalizationConfig())
        # Codecs need an even width.
        self._panel_sizes = {
            camera: (round(width * PANEL_HEIGHT / height / 2) * 2, PANEL_HEIGHT)
            for camera, (width, height) in sizes.items()
        }
        self.size = (sum(width for width, _ in self._panel_sizes.values()), PANEL_HEIGHT)

    def render_row(self, row: TrackedRow) -> Array:
        return np.hstack(
            [
                self._render_panel(row.frames.get(camera), size, row.result)
                for camera, size in self._panel_sizes.items()
            ]
        )

    def _render_panel(self, frame: Frame | None, size: Size, result: Result | None) -> Array:
        canvas = np.zeros((size[1], size[0], 3), np.uint8)
        if frame is None:
            return canvas
        try:
            is_rgb = frame.camera == "rgb"
            image = frame.image if is_rgb else self._normalize(frame.image, frame.stamp_s)
        except BadFrameError:
            return canvas
        canvas = drawing.convert_to_bgr(cv2.resize(image, size))
        if result and (result.reference == frame.camera or self._rig):
            tracks, xyxy = result.tracks, result.tracks.xyxy
            if self._rig and result.reference != frame.camera:
                xyxy = self._rig.boxes_to_thermal(xyxy)
            scale = np.tile(np.divide(size, frame.size), 2)
            drawing.draw_tracks(canvas, tracks.ids, xyxy * scale, tracks.missed)
        drawing.draw_text(canvas, format_caption(frame.camera, result))
        return canvas
