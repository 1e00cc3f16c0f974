"""The interface and the error handling that all recordings share."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.frames import CAMERAS, Camera, Frame, Size
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import ThermalSettings
from rgbt_mpt.sources.thermal_decoding import ThermalDecoder

log = logging.getLogger(__name__)

MAX_LEADING_BAD_FRAME_COUNT = 100

FrameFactory = Callable[[int], Frame]
"""Creates a frame from its 1-based sequence number, or raises `BadFrameError`."""
Entry = tuple[Camera, FrameFactory]


@dataclass(frozen=True)
class TopicMessage:
    """A serialized message of a bag."""

    topic: str
    type_name: str
    """Such as "sensor_msgs/msg/LaserScan", in ROS 1 bags too."""
    received_ns: int
    deserialize: Callable[[], Any] = field(repr=False)
    """Returns the `rosbags` message, or raises `BadFrameError` if it is corrupt."""


class Source(ABC):
    """A recording that can be read any number of times, in bounded memory."""

    def __init__(self, path: Path, counts: dict[Camera, int], settings: ThermalSettings) -> None:
        self.path = path
        self.counts = counts
        """The frame count of each camera that is present, or 0 if the count is unknown."""
        self.input_paths = [path]
        """The files and directories that are read, which no output may replace."""
        self.topics: dict[Camera, str] = {}
        self.topic_types: dict[str, str] = {}
        """The type name of every topic that has messages. Empty unless the source is a bag."""
        self.problems: list[str] = []
        """The data loss that reading has found so far."""
        self.thermal_decoder = ThermalDecoder(settings)

    @abstractmethod
    def _iterate_entries(self, cameras: Collection[Camera]) -> Iterator[Entry]:
        """Yield the stored images of `cameras` in arrival order."""

    def _iterate_records(
        self, cameras: Collection[Camera], topics: Collection[str]
    ) -> Iterator[Entry | TopicMessage]:
        """Like `_iterate_entries`, interleaved with the messages of `topics`."""
        return self._iterate_entries(cameras)

    @property
    def numbering_camera(self) -> Camera:
        """The camera whose sequence numbers are the frame numbers of output files."""
        return "thermal" if "thermal" in self.counts else "rgb"

    @cached_property
    def sizes(self) -> dict[Camera, Size]:
        """The size of each camera's first decodable frame."""
        return {camera: self._read_first_valid_frame(camera).size for camera in self.counts}

    def get_camera_model(self, camera: Camera) -> CameraModel | None:
        """Return the intrinsic calibration of `camera`, if the recording has one."""
        return None

    def require_camera(self, camera: Camera) -> None:
        if camera not in self.counts:
            raise BadInputError(f"{self.path} has no {camera} camera")

    def report_problem(self, problem: str) -> None:
        """Log `problem` and add it to `problems`, once however often the source is read."""
        if problem not in self.problems:
            self.problems.append(problem)
            log.warning("%s", problem)

    def log_skipped_frame(self, frame: Frame, error: BadFrameError) -> None:
        log.warning(
            "%s: skipped %s frame %d: %s", self.path, frame.camera, frame.sequence_number, error
        )

    def read_frames(
        self, cameras: Collection[Camera] = CAMERAS, task: str = "", as_recorded: bool = False
    ) -> Iterator[Frame]:
        """Yield the frames of `cameras` in arrival order. See `read_events` for the parameters."""
        events = self.read_events(cameras, task, as_recorded=as_recorded)
        return (event for event in events if isinstance(event, Frame))

    def read_messages(self, topics: Collection[str]) -> Iterator[TopicMessage]:
        """Yield the messages of `topics` in bag order."""
        return iter(())

    def read_events(
        self,
        cameras: Collection[Camera] = CAMERAS,
        task: str = "",
        *,
        topics: Collection[str] = (),
        as_recorded: bool = False,
    ) -> Iterator[Frame | TopicMessage]:
        """Yield the frames of `cameras` and the messages of `topics` in arrival order.

        A non-empty `task` labels a progress bar. `as_recorded` omits thermal decoding. Corrupt
        frames are skipped and reported; a camera without any valid frame raises `BadInputError`.
        """
        selected = [camera for camera in self.counts if camera in cameras]
        read_counts, skipped_counts = Counter[Camera](), Counter[Camera]()
        errors: dict[Camera, BadFrameError] = {}
        total = sum(self.counts[camera] for camera in selected) or None
        with tqdm(desc=task, total=total, unit="frame", disable=None if task else True) as progress:
            for record in self._iterate_records(selected, topics):
                if isinstance(record, TopicMessage):
                    yield record
                    continue
                camera, create_frame = record
                read_counts[camera] += 1
                progress.update()
                try:
                    frame = create_frame(read_counts[camera])
                except BadFrameError as error:
                    skipped_counts[camera] += 1
                    errors[camera] = error
                    if skipped_counts[camera] == read_counts[camera] == MAX_LEADING_BAD_FRAME_COUNT:
                        break
                else:
                    yield frame if as_recorded else self.thermal_decoder.decode(frame)
        for camera in sorted(selected, key=lambda camera: -skipped_counts[camera]):
            if skipped_counts[camera] == read_counts[camera]:
                reason = errors.get(camera, "the stream contains no frames")
                raise BadInputError(f"{self.path}, {camera} camera: {reason}")
            if skipped_counts[camera]:
                self.report_problem(
                    f"skipped {skipped_counts[camera]} {camera} frames: {errors[camera]}"
                )

    def _read_first_valid_frame(self, camera: Camera) -> Frame:
        for frame in islice(self.read_frames([camera]), MAX_LEADING_BAD_FRAME_COUNT):
            try:
                _ = frame.image
                return frame
            except BadFrameError as error:
                reason = str(error)
        raise BadInputError(f"{self.path}, {camera} camera: {reason}")


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a key that orders digit runs by value, so that `_2` precedes `_10`."""
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
