"""A data set on disk: Ultralytics' YOLO layout, plus track IDs, scores and origins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from rgbt_mpt.detection.model_directory import RIG_FILE
from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.file_io.atomic_write import write_image, write_text
from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.frames import Array, Camera, Frame, Size, get_image_size
from rgbt_mpt.learning.data import dataset_files
from rgbt_mpt.learning.data.dataset_files import (
    LABELED_DIRECTORY,
    UNLABELED_DIRECTORY,
    FrameDetails,
    get_details_path,
    get_label_path,
    has_label_file,
)
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.data.review_state import ReviewState
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.sources.image_decoding import create_frame_from_file_bytes

DATASET_FILE = "dataset.yaml"
ULTRALYTICS_FILE = "data.yaml"
ULTRALYTICS_CONFIG = "train: images/train\nval: images/val\nnames:\n  0: person\n"
_SPLITS = ("train", "val")


class DatasetInfo(BaseModel):
    """The content of `dataset.yaml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)

    format: Literal[1]
    camera: Camera = "thermal"
    normalization: NormalizationConfig = Field(
        validation_alias="normalisation", serialization_alias="normalisation"
    )
    encoding: str = Field("", validation_alias="form", serialization_alias="form")
    """The size and encoding of the camera's frames, such as "160x120 mono16"."""


@dataclass(frozen=True, eq=False)
class Sample:
    path: Path
    size: Size
    labels: Labels
    has_rgb_labels: bool
    """False if no usable RGB frame was paired with it, so that `labels` may miss people."""
    is_validation: bool
    segment_id: str
    """Samples of one time segment are correlated, so they are split and resampled together."""
    stamp_s: float = 0.0
    camera: Camera = "thermal"
    pixels: Array | None = None
    """The image of a sample that is kept in memory only."""

    def load_image(self) -> Array:
        if self.pixels is not None:
            return self.pixels
        try:
            return _read_frame(self.path, self.camera).decode(self.size[0])
        except BadFrameError as error:
            raise BadInputError(f"{self.path}: {error}") from None


class Dataset:
    def __init__(self, directory: Path) -> None:
        path = directory / DATASET_FILE
        if not path.is_file():
            raise BadInputError(f"{directory} is not a data set: it has no {DATASET_FILE}")
        self.directory = directory
        self.info = validate_fields(DatasetInfo, read_yaml(path), path)

    @staticmethod
    def create(
        directory: Path,
        normalization: NormalizationConfig,
        camera: Camera = "thermal",
        encoding: str = "",
    ) -> Dataset:
        for split in _SPLITS:
            for parent in (LABELED_DIRECTORY, "labels"):
                (directory / parent / split).mkdir(parents=True, exist_ok=True)
        write_text(directory / ULTRALYTICS_FILE, ULTRALYTICS_CONFIG)
        info = DatasetInfo(format=1, camera=camera, normalization=normalization, encoding=encoding)
        text = yaml.safe_dump(info.model_dump(by_alias=True), sort_keys=False)
        write_text(directory / DATASET_FILE, text)
        return Dataset(directory)

    @property
    def rig(self) -> Rig | None:
        path = self.directory / RIG_FILE
        return Rig.load(path) if path.exists() else None

    def add(
        self,
        name: str,
        image: Array,
        labels: Labels,
        *,
        has_rgb_labels: bool,
        is_validation: bool,
        segment_id: str,
        stamp_s: float,
    ) -> Path:
        """Write a sample and return its image path. The image is last, which makes this atomic."""
        parent = LABELED_DIRECTORY if has_rgb_labels else UNLABELED_DIRECTORY
        path = self.directory / parent / ("val" if is_validation else "train") / f"{name}.png"
        details = FrameDetails.from_labels(labels, segment_id, stamp_s)
        details.save(get_details_path(path))
        if has_rgb_labels:
            # From the rounded values, so that both files agree on which boxes are labels.
            xyxy = details.labels.people.xyxy
            dataset_files.write_label_file(get_label_path(path), xyxy, get_image_size(image))
        write_image(path, image)
        return path

    def remove(self, image_path: Path) -> None:
        """Delete a sample, unless the user added it or changed its label file."""
        if not self._has_user_content(image_path):
            image_path.unlink()
            get_details_path(image_path).unlink()
            get_label_path(image_path).unlink(missing_ok=True)

    def list_image_paths(self) -> list[Path]:
        return [
            path
            for parent in (LABELED_DIRECTORY, UNLABELED_DIRECTORY)
            for split in _SPLITS
            for path in sorted((self.directory / parent / split).glob("[!.]*.png"))
        ]

    def load_samples(self, reviewed: bool = True) -> list[Sample]:
        """If `reviewed`, apply the review decisions and the edits to `labels/`."""
        if not reviewed:
            return [self.read_sample(path) for path in self.list_image_paths()]
        state = self.load_review_state()
        return [
            replace(sample, labels=state.get_labels(frame))
            for frame, sample in state.samples.items()
        ]

    def load_review_state(self) -> ReviewState:
        return ReviewState(self.directory, self.load_samples(reviewed=False))

    def read_sample(self, image_path: Path) -> Sample:
        """Return a sample with the model's labels. An image that the user added has none."""
        try:
            size = _read_frame(image_path, self.info.camera).size
        except BadFrameError as error:
            raise BadInputError(f"{image_path}: {error}") from None
        details = FrameDetails(segment_id=image_path.stem, stamp_s=0, boxes=[])
        if get_details_path(image_path).exists():
            details = FrameDetails.load(get_details_path(image_path))
        return Sample(
            path=image_path,
            size=size,
            labels=details.labels,
            has_rgb_labels=has_label_file(image_path),
            is_validation=image_path.parent.name == "val",
            segment_id=details.segment_id,
            stamp_s=details.stamp_s,
            camera=self.info.camera,
        )

    def _has_user_content(self, image_path: Path) -> bool:
        if not get_details_path(image_path).exists():
            return True
        if not (has_label_file(image_path) and get_label_path(image_path).exists()):
            return False
        sample = self.read_sample(image_path)
        try:
            xyxy = dataset_files.read_label_file(get_label_path(image_path), sample.size)
        except BadInputError:
            return True
        return not dataset_files.are_boxes_equal(xyxy, sample.labels.people.xyxy)


def _read_frame(path: Path, camera: Camera) -> Frame:
    return create_frame_from_file_bytes(camera, path.read_bytes(), 0, 0)
