"""The `label` command: pseudo-label recordings and write them as a data set."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rgbt_mpt.api.calibrate import find_rig
from rgbt_mpt.errors import BadInputError, RefusedError, TooDarkError
from rgbt_mpt.file_io.atomic_write import validate_output_directory, write_atomically
from rgbt_mpt.learning.data.dataset import DATASET_FILE, Dataset, DatasetInfo
from rgbt_mpt.learning.data.dataset_update import DatasetUpdate, UpdateSummary
from rgbt_mpt.learning.labeling.labeler import Labeler
from rgbt_mpt.learning.labeling.source_labeling import label_sources
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.factory import open_source

log = logging.getLogger(__name__)

Paths = Sequence[Path | str] | Path | str


@dataclass(frozen=True, kw_only=True)
class LabelSummary(UpdateSummary):
    labeled_frame_count: int
    unlabeled_frame_count: int
    """Frames without a usable RGB frame."""
    person_count: int

    def describe(self) -> str:
        lines = [
            f"{self.person_count} people in {self.labeled_frame_count} frames, "
            f"and {self.unlabeled_frame_count} frames without usable RGB"
        ]
        if self.carried_decision_count or self.unmatched_decision_count:
            lines.append(
                f"review decisions: {self.carried_decision_count} carried over, "
                f"{self.unmatched_decision_count} not carried over"
            )
        if self.retained_frame_count:
            lines.append(f"edited frames that keep their labels: {self.retained_frame_count}")
        return "\n".join(lines)


def convert_to_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]


def label(sources: Paths, output: Path | str, settings: Settings | None = None) -> LabelSummary:
    """Pseudo-label the recordings `sources`, and write a data set in Ultralytics' YOLO layout.

    With `settings.overwrite`, an earlier data set at `output` passes on its review decisions,
    its edited frames and the files that the user added.
    """
    settings, output, paths = settings or Settings(), Path(output), convert_to_paths(sources)
    validate_output_directory(
        output,
        settings.overwrite,
        inputs=[*paths, *settings.input_paths],
        manifest=(DATASET_FILE, DatasetInfo),
    )
    update_summary = write_dataset(paths, output, settings, may_calibrate=False)
    samples = Dataset(output).load_samples()
    labeled = [sample for sample in samples if sample.has_rgb_labels]
    return LabelSummary(
        labeled_frame_count=len(labeled),
        unlabeled_frame_count=len(samples) - len(labeled),
        person_count=sum(len(sample.labels.people) for sample in labeled),
        **vars(update_summary),
    )


def write_dataset(
    paths: list[Path], output: Path, settings: Settings, may_calibrate: bool
) -> UpdateSummary:
    """If `may_calibrate`, calibrate each two-camera recording for which no rig is given."""
    sources = [open_source(path, settings, settings.camera) for path in paths]
    if not sources:
        raise BadInputError("sources is empty; expected at least one recording")
    for source in sources:
        source.require_camera(settings.camera)
    update = DatasetUpdate(output, settings.camera)
    labeler = Labeler(settings)
    rigs = _select_rigs(sources, labeler, settings, may_calibrate)
    encoding = next(sources[0].read_frames([settings.camera])).description
    with write_atomically(output, update.is_generated) as temporary_path:
        normalization = labeler.detectors.normalization
        dataset = Dataset.create(temporary_path, normalization, settings.camera, encoding)
        tags = label_sources(dataset, labeler, sources, rigs, settings)
        return update.carry_over(dataset, tags)


def _select_rigs(
    sources: list[Source], labeler: Labeler, settings: Settings, may_calibrate: bool
) -> list[Rig | None]:
    """Return the rig of each source, or None where one camera is labeled alone."""
    if settings.camera == "rgb":
        return [None] * len(sources)
    model = labeler.detectors.model
    selection = RigSelection.from_settings(settings, model.rig if model else None)
    rigs = [selection.select_for_recording(source.sizes) for source in sources]
    for index, source in enumerate(sources):
        if "rgb" not in source.counts or settings.rig or settings.aligned:
            continue
        if may_calibrate:
            try:
                rigs[index] = find_rig(source, labeler.detectors, settings)[0]
            except RefusedError as error:
                # A dark recording among others is used for self-training, which needs no rig.
                is_usable_without_rig = isinstance(error, TooDarkError) and len(sources) > 1
                if rigs[index] is None and not is_usable_without_rig:
                    raise
                log.warning("%s", error)
        elif rigs[index] is None:
            raise BadInputError(
                f"{source.path} has two cameras: pass --rig FILE from calibrate, or --aligned"
            )
    return rigs
