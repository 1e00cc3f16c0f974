"""One loaded data set under review, and the actions that the page can take on it."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import DATASET_FILE, Dataset
from rgbt_mpt.learning.data.review_boxes import DRAWN_ID_PREFIX, ReviewedBox
from rgbt_mpt.learning.data.review_log import Box, ReviewDecision, ReviewStep, Scope
from rgbt_mpt.review.frame_ranking import compute_miss_evidence
from rgbt_mpt.review.label_index import LabelIndex

MIN_BOX_SIDE_PX = 2.0
CACHED_IMAGE_COUNT = 256


class NotFoundError(BadInputError):
    """A request names a frame, box or group that the data set does not have."""


class ReviewSession:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.state = Dataset(directory).load_review_state()
        self._manifest_signature = self._get_manifest_signature()
        if not self.state.samples:
            raise BadInputError(f"{directory} has no frames to review")
        self.state.synchronize()
        self.frames = list(self.state.samples)
        self._frame_indices = {frame: index for index, frame in enumerate(self.frames)}
        self.index = LabelIndex(list(self.state.samples.values()))
        self.miss_evidence = compute_miss_evidence(self.index.samples)
        self.revision = self._compute_revision()
        """Changes when frame names, box IDs or group IDs change meaning; not at a restart."""
        self.load_image = lru_cache(CACHED_IMAGE_COUNT)(self._load_image)

    @property
    def is_stale(self) -> bool:
        """True if another process has replaced the data set or changed its decisions."""
        return self.state.log.is_stale or self._get_manifest_signature() != self._manifest_signature

    def get_frame_index(self, frame: str) -> int:
        if frame not in self._frame_indices:
            raise NotFoundError(f"the data set has no frame {frame!r}")
        return self._frame_indices[frame]

    def get_box(self, row: int) -> tuple[str, ReviewedBox]:
        """Return the frame name and the current state of the box in `row` of `index`."""
        frame_index = self.index.frame_indices[row]
        frame = self.frames[frame_index]
        return frame, self.state.get_boxes(frame)[row - self.index.first_rows[frame_index]]

    def decide_group(self, scope: Scope, group_id: int, is_person: bool) -> ReviewStep | None:
        """Decide on a cluster or track. Return the saved step, or None if nothing changed."""
        group_ids = self.index.clusters if scope == "cluster" else self.index.tracks
        members = [self.get_box(row) for row in np.flatnonzero(group_ids == group_id).tolist()]
        if not members:
            raise NotFoundError(f"the data set has no {scope} {group_id}")
        size = "1 box" if len(members) == 1 else f"{len(members)} boxes"
        return self._record_step(
            f"{'accept' if is_person else 'reject'} a {scope} of {size}",
            [box.make_decision(frame, scope, is_person) for frame, box in members],
        )

    def decide_box(
        self, frame: str, box_id: str, is_person: bool, xyxy: Box | None = None
    ) -> ReviewStep | None:
        """Decide on one box, and move it to `xyxy`. An unused drawn-box ID adds a box."""
        self.get_frame_index(frame)
        self.state.synchronize([frame])
        box = next((box for box in self.state.get_boxes(frame) if box.box_id == box_id), None)
        verb = "move or resize" if xyxy else "accept" if is_person else "delete"
        xyxy = xyxy and self._clip_box(frame, xyxy)
        if box is None:
            if not (xyxy and box_id.startswith(DRAWN_ID_PREFIX)):
                raise NotFoundError(f"frame {frame!r} has no box {box_id!r}")
            box, verb = ReviewedBox(box_id, xyxy), "draw"
        decision = box.make_decision(frame, "box", is_person, xyxy)
        return self._record_step(f"{verb} a box in frame {frame}", [decision])

    def _record_step(self, description: str, decisions: list[ReviewDecision]) -> ReviewStep | None:
        step = ReviewStep(description=description, decisions=tuple(decisions))
        return step if self.state.record_step(step) else None

    def _clip_box(self, frame: str, xyxy: Box) -> Box:
        size = self.state.samples[frame].size
        clipped = np.round(boxes.clip_boxes(np.array(xyxy), boxes.get_image_bounds(size)), 2)
        if (np.round(boxes.get_box_sizes(clipped), 1) < MIN_BOX_SIDE_PX).any():
            raise BadInputError(
                f"xyxy={xyxy}: expected at least {MIN_BOX_SIDE_PX:g} px of width and height "
                f"inside the {size[0]}x{size[1]} image"
            )
        return tuple(clipped.tolist())

    def _load_image(self, frame: str) -> Array:
        return self.index.samples[self.get_frame_index(frame)].load_image()

    def _get_manifest_signature(self) -> tuple[int, int]:
        status = (self.directory / DATASET_FILE).stat()
        return status.st_ino, status.st_mtime_ns

    def _compute_revision(self) -> str:
        digest = hashlib.sha256(self.index.clusters.tobytes() + self.index.tracks.tobytes())
        for frame, sample in self.state.samples.items():
            digest.update(ascii((frame, sample.stamp_s)).encode() + sample.labels.xyxy.tobytes())
        return digest.hexdigest()[:16]
