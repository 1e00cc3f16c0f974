"""MOTChallenge files: box tables and `seqinfo.ini`."""

from __future__ import annotations

import configparser
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.tables import read_table
from rgbt_mpt.file_io.text_formats import MAX_YAML_BYTES, read_text, validate_fields
from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry.boxes import Detections, get_box_sizes

log = logging.getLogger(__name__)

SEQUENCE_FILE = "seqinfo.ini"
MAX_FRAME_NUMBER = 10_000_000
MIN_COLUMN_COUNT = 6
UNSET_SCORE = -1
MAX_LOGIT = 10.0
MAX_ROUNDING_ERROR = 0.01

# The header names of the columns, in MOTChallenge's order.
_COLUMN_PATTERNS = (
    r"frame.*",
    r"(track_?|object_?)?id",
    r"(bb_?)?left|x",
    r"(bb_?)?top|y",
    r"(bb_?)?width|w",
    r"(bb_?)?height|h",
    r"conf.*|score|flag|mark",
    r"class.*",
)


class SequenceInfo(BaseModel):
    """The keys of `seqinfo.ini`, in lowercase."""

    framerate: float = Field(gt=0, le=1000)
    imdir: str = "img1"
    seqlength: int = Field(default=0, ge=0, le=MAX_FRAME_NUMBER)
    imwidth: int = Field(default=0, ge=0)
    imheight: int = Field(default=0, ge=0)

    @property
    def size(self) -> Size:
        return self.imwidth, self.imheight

    @staticmethod
    def read(sequence_directory: Path) -> SequenceInfo:
        path = sequence_directory / SEQUENCE_FILE
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        lines = [line.strip() for line in read_text(path, MAX_YAML_BYTES).splitlines()]
        try:
            parser.read_file(["[DEFAULT]", *(line for line in lines if re.search("[=:]", line))])
        except configparser.Error as error:
            raise BadInputError(f"{path}: {' '.join(str(error).split())}") from None
        values = {name: value.strip("\"'") for name, value in parser.defaults().items()}
        if "framerate" in values:
            values["framerate"] = values["framerate"].replace(",", ".")
        return validate_fields(SequenceInfo, values, path)


class BoxTable:
    """The columns of a MOTChallenge file, sorted by frame number."""

    def __init__(self, path: Path) -> None:
        table = _reorder_columns(*read_table(path, MIN_COLUMN_COUNT))
        frames = table[:, 0]
        is_valid = (frames >= 1) & (frames <= MAX_FRAME_NUMBER) & (frames == np.round(frames))
        if not is_valid.all():
            raise BadInputError(
                f"{path}: invalid frame number {frames[~is_valid][0]:g}, expected an integer "
                f"from 1 to {MAX_FRAME_NUMBER}"
            )
        table = table[np.argsort(frames, kind="stable")]
        self.path = path
        self.frames = table[:, 0].astype(int)
        self.ids = np.nan_to_num(table[:, 1], nan=-1).astype(np.int64)
        self.xyxy = np.concatenate([table[:, 2:4], table[:, 2:4] + table[:, 4:6]], axis=1)
        self.scores = table[:, 6] if table.shape[1] > 6 else np.ones(len(table))
        # In the 10-column format, the eighth column is a world coordinate and not a class.
        self.classes = table[:, 7] if table.shape[1] in (8, 9) else np.ones(len(table))
        self.last_frame = int(self.frames.max(initial=0))

    def get_rows(self, frame_number: int) -> slice:
        start, stop = np.searchsorted(self.frames, [frame_number, frame_number + 1])
        return slice(start, stop)

    def get_detections(self, frame_number: int) -> Detections:
        rows = self.get_rows(frame_number)
        return Detections(xyxy=self.xyxy[rows], scores=self.scores[rows])


def load_detections(path: Path) -> BoxTable:
    """Read a detection file, and map its scores to [0, 1] if they have another scale."""
    table = BoxTable(path)
    scores = table.scores[np.isfinite(table.scores)]
    low, high = (scores.min(), scores.max()) if scores.size else (0, 1)
    if low == high == UNSET_SCORE:
        table.scores = np.ones_like(table.scores)
    elif low >= -MAX_ROUNDING_ERROR and high <= 1 + MAX_ROUNDING_ERROR:
        table.scores = np.clip(table.scores, 0, 1)
    elif high <= MAX_LOGIT:  # classifier margins, such as DPM's in MOT16
        # A negative margin is a rejection, so it must stay below the scores that start a track.
        table.scores = 0.5 + 0.5 * np.tanh(table.scores - 0.5)
        log.warning("%s: applied a sigmoid to the scores from %g to %g", path, low, high)
    else:  # percentages, or unbounded scores such as ACF's in MOT15
        scale = max(float(np.percentile(scores, 90)), MAX_LOGIT)
        table.scores = np.clip(table.scores / scale, 0, 1)
        log.warning("%s: divided the scores from %g to %g by %g", path, low, high, scale)
    return table


def format_mot_lines(frame_number: int, ids: Array, xyxy: Array, scores: Array) -> Iterator[str]:
    for track_id, (left, top), (width, height), score in zip(
        ids.tolist(),
        xyxy[:, :2].tolist(),
        get_box_sizes(xyxy).tolist(),
        scores.tolist(),
        strict=True,
    ):
        box = f"{left:.2f},{top:.2f},{width:.2f},{height:.2f}"
        yield f"{frame_number},{track_id},{box},{score:.4f},-1,-1,-1\n"


def _reorder_columns(header: list[str], table: Array) -> Array:
    """Return `table` in MOTChallenge's column order, if `header` names the required columns."""
    order = []
    for pattern in _COLUMN_PATTERNS:
        indices = [index for index, name in enumerate(header) if re.fullmatch(pattern, name)]
        if not indices or len(header) != table.shape[1]:
            break
        order.append(indices[0])
    return table[:, order] if len(order) >= MIN_COLUMN_COUNT else table
