"""The two annotation files of a frame: `details/*.json` and the YOLO file `labels/*.txt`."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_text
from rgbt_mpt.file_io.tables import read_table
from rgbt_mpt.file_io.text_formats import MAX_YAML_BYTES, read_text, validate_fields
from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.labels import Labels

LABELED_DIRECTORY = "images"
UNLABELED_DIRECTORY = "unlabelled"
ROUNDING_TOLERANCE_PX = 0.1
"""Boxes whose coordinates differ by less than this are equal: both files round them."""
_YOLO_ROW = "0 {:.6f} {:.6f} {:.6f} {:.6f}\n"
_YOLO_COLUMN_COUNT = 5
_MAX_OVERSHOOT = 0.01


class _DetailedBox(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    xyxy: tuple[float, float, float, float]
    score: float
    id: int
    origin: str


class FrameDetails(BaseModel):
    """The model's output for one frame. The user's decisions never change it."""

    model_config = ConfigDict(populate_by_name=True)

    segment_id: str = Field(validation_alias="stretch", serialization_alias="stretch")
    stamp_s: float
    boxes: list[_DetailedBox]

    @staticmethod
    def from_labels(labels: Labels, segment_id: str, stamp_s: float) -> FrameDetails:
        columns = np.round(labels.xyxy, 2).tolist(), labels.scores.tolist(), labels.ids.tolist()
        detailed_boxes = [
            _DetailedBox(xyxy=xyxy, score=round(score, 4), id=track_id, origin=origin)
            for xyxy, score, track_id, origin in zip(*columns, labels.origins, strict=True)
        ]
        return FrameDetails(segment_id=segment_id, stamp_s=stamp_s, boxes=detailed_boxes)

    @staticmethod
    def load(path: Path) -> FrameDetails:
        try:
            return validate_fields(FrameDetails, json.loads(read_text(path, MAX_YAML_BYTES)), path)
        except (ValueError, RecursionError) as error:
            raise BadInputError(f"{path} is not valid JSON: {error}") from None

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump(by_alias=True)))

    @property
    def labels(self) -> Labels:
        return Labels(
            xyxy=np.array([box.xyxy for box in self.boxes]).reshape(-1, 4),
            scores=np.array([box.score for box in self.boxes]),
            ids=np.array([box.id for box in self.boxes], int),
            origins=np.array([box.origin for box in self.boxes], object),
        )


def has_label_file(image_path: Path) -> bool:
    """Frames under `unlabelled/` have none, so that other tools do not train on them."""
    return image_path.parent.parent.name == LABELED_DIRECTORY


def get_details_path(image_path: Path) -> Path:
    return image_path.parents[2] / "details" / image_path.parent.name / f"{image_path.stem}.json"


def get_label_path(image_path: Path) -> Path:
    return image_path.parents[2] / "labels" / image_path.parent.name / f"{image_path.stem}.txt"


def write_label_file(path: Path, xyxy: Array, size: Size) -> None:
    write_text(path, _format_rows(xyxy, size))


def read_label_file(path: Path, size: Size) -> Array:
    """Return the boxes (N x 4, xyxy in pixels) of a YOLO file for an image of `size`."""
    if not path.exists():
        raise BadInputError(f"{path}: no such file; a frame without people needs an empty file")
    rows = read_table(path, _YOLO_COLUMN_COUNT)[1]
    if rows.shape[1] > _YOLO_COLUMN_COUNT + 1:  # A sixth column is a confidence or a track ID.
        raise BadInputError(
            f"{path}: expected boxes as 'class cx cy w h', got {rows.shape[1]} values in a row; "
            "polygons and keypoints are not supported"
        )
    cxcywh = rows[:, 1:_YOLO_COLUMN_COUNT]
    is_valid = (rows[:, 0] == 0) & (np.abs(cxcywh - 0.5) <= 0.5 + _MAX_OVERSHOOT).all(axis=1)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise BadInputError(
            f"{path}, row {index + 1}: expected class 0 and normalized cx, cy, w, h in [0, 1], "
            f"got {' '.join(f'{value:g}' for value in rows[index])}"
        )
    return boxes.cxcywh_to_xyxy(cxcywh * np.tile(size, 2))


def match_equal_boxes(first_xyxy: Array, second_xyxy: Array) -> tuple[Array, Array]:
    """Return the row indices of the pairs of boxes that differ only by rounding."""
    distances_px = np.abs(first_xyxy[:, None] - second_xyxy).max(axis=2)
    return boxes.solve_assignment(ROUNDING_TOLERANCE_PX - distances_px, 0)


def are_boxes_equal(first_xyxy: Array, second_xyxy: Array) -> bool:
    """Compare two sets of boxes, ignoring their order and rounding."""
    return len(first_xyxy) == len(second_xyxy) == len(match_equal_boxes(first_xyxy, second_xyxy)[0])


def has_generated_layout(path: Path, size: Size) -> bool:
    """False if a YOLO file has comments or formatting that `write_label_file` does not write."""
    return path.read_bytes() == _format_rows(read_label_file(path, size), size).encode()


def _format_rows(xyxy: Array, size: Size) -> str:
    return "".join(_YOLO_ROW.format(*row) for row in boxes.xyxy_to_cxcywh(xyxy) / np.tile(size, 2))
