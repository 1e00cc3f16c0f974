"""The JSON documents and crops that the page displays."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import Any

import cv2
import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.review_boxes import ReviewedBox, stack_xyxy
from rgbt_mpt.learning.data.review_log import SPECIFICITY, Scope
from rgbt_mpt.review.label_index import ROLES, get_role_indices
from rgbt_mpt.review.session import ReviewSession

CROP_SIZE = (64, 96)
CROP_FILL_FRACTION = 0.8
STRIP_LENGTH = 14
_DECISION_NAMES = {None: "undecided", True: "accepted", False: "rejected"}

Document = dict[str, Any]


def describe_session(session: ReviewSession) -> Document:
    log = session.state.log
    return {
        "revision": session.revision,
        "directory": str(session.directory),
        "train_command": shlex.join(["./run", "train", str(session.directory), "-o", "model"]),
        "step_count": sum(not step.is_file_edit for step in log.steps),
        "undoable_step": log.undoable_step and log.undoable_step.description,
    }


def describe_groups(session: ReviewSession, cluster: int | None) -> list[Document]:
    """Describe every cluster, or the tracks of `cluster`."""
    scope: Scope = "cluster" if cluster is None else "track"
    return [
        {"id": group_id, **_describe_group(session, rows, scope)}
        for group_id, rows in session.index.list_groups(cluster).items()
    ]


def describe_frames(session: ReviewSession) -> list[Document]:
    """List every frame, those that probably miss a person first."""
    frames = [
        {
            "name": frame,
            "label_count": sum(box.is_label for box in session.state.get_boxes(frame)),
            "is_edited": session.state.is_edited(frame),
            "has_rgb_labels": session.state.samples[frame].has_rgb_labels,
            **vars(evidence),
        }
        for frame, evidence in zip(session.frames, session.miss_evidence, strict=True)
    ]
    return sorted(frames, key=lambda frame: (-frame["priority"], frame["name"]))


def describe_frame(session: ReviewSession, frame: str) -> Document:
    frame_index = session.get_frame_index(frame)
    session.state.synchronize([frame])
    tracks = session.index.tracks[slice(*session.index.first_rows[frame_index:][:2])].tolist()
    return {
        "name": frame,
        "size": session.state.samples[frame].size,
        "boxes": [
            {**_describe_box(box), "track": tracks[row] if box.model_xyxy else None}
            for row, box in enumerate(session.state.get_boxes(frame))
            if box.model_xyxy or box.is_label
        ],
    }


def render_crop(image: Array, region: Array) -> Array:
    """Resample the xyxy `region` of `image` to `CROP_SIZE`."""
    scales = CROP_SIZE / boxes.get_box_sizes(region)
    # OpenCV maps pixel centers, and boxes are measured from pixel corners.
    matrix = np.column_stack([np.diag(scales), (scales - 1) / 2 - scales * region[:2]])
    return cv2.warpAffine(image, matrix, CROP_SIZE)


def _describe_box(box: ReviewedBox) -> Document:
    state = _DECISION_NAMES[box.is_person] if box.is_decided else ROLES[get_role_indices(box.score)]
    return {"id": box.box_id, "xyxy": box.xyxy, "state": state}


def _describe_group(session: ReviewSession, rows: Array, scope: Scope) -> Document:
    members = [session.get_box(row) for row in rows.tolist()]
    is_exception = [SPECIFICITY[box.scope] > SPECIFICITY[scope] for _, box in members]
    decisions = Counter(box.is_person for _, box in members)
    # The user's exceptions are always shown; the other crops are spread over the group.
    exceptions = _select_evenly(np.flatnonzero(is_exception), STRIP_LENGTH // 2)
    others = np.delete(np.arange(len(members)), exceptions)
    shown = np.union1d(exceptions, _select_evenly(others, STRIP_LENGTH - len(exceptions)))
    return {
        "state": _DECISION_NAMES[next(iter(decisions))] if len(decisions) == 1 else "mixed",
        "role": ROLES[session.index.role_indices[rows[0]]],
        "box_count": len(rows),
        "track_count": len(np.unique(session.index.tracks[rows])),
        "label_count": sum(box.is_label for _, box in members),
        "duplicate_count": sum(box.duplicate_of is not None for _, box in members),
        "exception_count": sum(is_exception),
        "score": float(session.index.scores[rows].mean()),
        "crops": [_describe_crop(session, *members[index]) for index in shown],
    }


def _select_evenly(indices: Array, max_count: int) -> Array:
    count = min(len(indices), max_count)
    return indices[np.linspace(0, len(indices) - 1, count).astype(int)]


def _describe_crop(session: ReviewSession, frame: str, box: ReviewedBox) -> Document:
    """The region includes a label that `box` lies in, so that a body part is seen as such."""
    labeled = [other for other in session.state.get_boxes(frame) if other.is_label]
    labeled = [other for other in labeled if other is not box]
    xyxy, labeled_xyxy = stack_xyxy([box]), stack_xyxy(labeled)
    # A label that overlaps another one less than this is usually a second person.
    ioa_threshold = 0.95 if box.is_label else 0.5
    is_container = boxes.compute_ioa(xyxy, labeled_xyxy)[0] >= ioa_threshold
    xyxy = np.concatenate([xyxy, labeled_xyxy[is_container]])
    hull = np.concatenate([xyxy[:, :2].min(axis=0), xyxy[:, 2:].max(axis=0)])
    scale = (np.maximum(boxes.get_box_sizes(hull), 1) / CROP_SIZE).max() / CROP_FILL_FRACTION
    cxcywh = np.concatenate([boxes.get_box_centers(hull), scale * np.array(CROP_SIZE)])
    region = np.round(boxes.cxcywh_to_xyxy(cxcywh), 2)
    is_visible = boxes.compute_intersections(region[None], labeled_xyxy)[0] > 0
    return {
        "frame": frame,
        "region": region.tolist(),
        "box": _describe_box(box),
        "other_labels": labeled_xyxy[is_visible].tolist(),
    }
