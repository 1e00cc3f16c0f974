"""The outputs of `track`. Each file is written atomically, one row at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import Camera, Frame
from rgbt_mpt.message_builder import build_persons_message
from rgbt_mpt.pipeline import Result
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.sources.mot import format_mot_lines

BAG_SUFFIXES = (".mcap", ".db3")


@dataclass(frozen=True)
class TrackedRow:
    """A frame of the numbering camera, with the result that is nearest to it in time."""

    frame_number: int
    stamp_s: float
    result: Result | None
    elapsed_ms: float
    """The processing time of `result`."""
    frames: Mapping[Camera, Frame | None]

    @property
    def camera(self) -> str:
        return self.result.camera if self.result else "none"


RowWriter = Callable[[TrackedRow], object]


@contextmanager
def open_mot_writer(path: Path) -> Iterator[RowWriter]:
    def write_row(row: TrackedRow) -> None:
        if row.result:
            tracks = row.result.tracks
            file.writelines(
                format_mot_lines(row.frame_number, tracks.ids, tracks.xyxy, tracks.scores)
            )

    with write_atomically(path) as temporary_path, temporary_path.open("w") as file:
        yield write_row


@contextmanager
def open_log_writer(path: Path) -> Iterator[RowWriter]:
    with write_atomically(path) as temporary_path, temporary_path.open("w") as file:
        file.write("frame,stamp,camera,ms\n")
        yield lambda row: file.write(
            f"{row.frame_number},{row.stamp_s:.6f},{row.camera},{row.elapsed_ms:.2f}\n"
        )


@contextmanager
def open_persons_writer(path: Path, rig: Rig | None) -> Iterator[RowWriter]:
    """Write `TrackedPersons` messages to the topic /persons of a bag."""
    from rgbt_mpt.sources.bag_writer import open_bag_writer  # rosbags is slow to import

    def write_row(row: TrackedRow) -> None:
        if (result := row.result) and (positions := result.positions):
            message = build_persons_message(
                bag.create_message, result, rig, positions.image_frame_id, positions.ros_stamp_ns
            )
            bag.write("/persons", max(round(result.time_s * 1e9), 0), message)

    with open_bag_writer(path) as bag:
        yield write_row
