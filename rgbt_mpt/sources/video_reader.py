"""Video files with their container timestamps, read past any corrupt packets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Array

VIDEO_SUFFIXES = {".mp4", ".m4v", ".avi", ".mkv", ".mov", ".webm"}
TIMESTAMP_RESOLUTION_S = 0.001
"""Matroska rounds timestamps to milliseconds."""
MAX_DECODER_DELAY_FRAME_COUNT = 4
MIN_RETRY_LIMIT, MAX_RETRY_LIMIT = 16, 10_000
_GRAY16_FOURCC = int.from_bytes(b"Y1\x00\x10", "little")


@dataclass(frozen=True)
class VideoFrame:
    index: int
    """The 0-based index in the file, counting the frames that failed to decode."""
    time_s: float
    pixels: Array


class VideoReader:
    def __init__(self, path: Path, default_fps: float) -> None:
        self.path = path
        capture = self._open_capture()
        fps = capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if fps > 0 else default_fps
        self.frame_count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        """As the container declares it, or 0. Matroska derives it from the duration."""

    def read_images(self, report_problem: Callable[[str], None]) -> Iterator[VideoFrame]:
        """Yield every decodable frame, then pass the count of the others to `report_problem`."""
        capture, period_s = self._open_capture(), 1 / self.fps
        index, time_s, origin_s = -1, -period_s, 0.0
        decoded_count = consecutive_failure_count = 0
        # OpenCV reports a corrupt packet like the end of the file, and continues if called again.
        while consecutive_failure_count < min(
            max(self.frame_count - index, MIN_RETRY_LIMIT), MAX_RETRY_LIMIT
        ):
            is_decoded, pixels = capture.read()
            if not is_decoded:
                consecutive_failure_count += 1
                continue
            container_time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3
            is_first_frame = not decoded_count and not consecutive_failure_count
            if is_first_frame and container_time_s <= MAX_DECODER_DELAY_FRAME_COUNT * period_s:
                origin_s = container_time_s  # B-frames shift the timestamps of an AVI file
            previous_time_s, time_s = time_s, container_time_s - origin_s
            if time_s <= previous_time_s:  # the container has no timestamp for this frame
                time_s = previous_time_s + period_s
            index += (
                max(1, round((time_s - previous_time_s) / period_s))
                if consecutive_failure_count
                else 1
            )
            nominal_time_s = round(time_s * self.fps) / self.fps
            if abs(time_s - nominal_time_s) < min(TIMESTAMP_RESOLUTION_S, period_s / 4):
                time_s = nominal_time_s
            decoded_count, consecutive_failure_count = decoded_count + 1, 0
            yield VideoFrame(index, time_s, pixels)
        expected_count = max(self.frame_count, index + 1)
        if decoded_count < expected_count:
            report_problem(
                f"{self.path}: decoded {decoded_count} of {expected_count} frames; the other "
                f"{expected_count - decoded_count} are corrupt, truncated or were never recorded"
            )

    def _open_capture(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise BadInputError(
                f"{self.path} cannot be opened as a video: its format is unsupported, or it is "
                "truncated and lacks its index"
            )
        if capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GRAY16_FOURCC:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # the conversion would keep only 8 bits
        return capture
