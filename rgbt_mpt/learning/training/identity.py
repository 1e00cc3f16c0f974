"""The student's identity head: a projection of its features, learned from the teacher's tracks.

One track is one person, and tracks that share a frame are different people. Nothing is assumed
about other pairs, because a person who returns has a new track.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from rgbt_mpt.detection import yolo  # before torch: it sets torch's environment variables

# isort: split
import numpy as np
import torch

from rgbt_mpt.detection.detector import STRIDES, letterbox_image
from rgbt_mpt.detection.export import extract_features
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.columns import Columns
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT, pool_embeddings
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.training.validation_metrics import (
    BOOTSTRAP_DRAW_COUNT,
    CONFIDENCE,
    MATCH_IOU_THRESHOLD,
    MIN_SEGMENT_COUNT,
    Comparison,
    Detect,
    GetInputSide,
)
from rgbt_mpt.tracking.appearance_metric import compute_whitening, normalize_rows

OUTPUT_CHANNEL_COUNT = 64
MAX_BOX_COUNT = 1200
MIN_BOX_COUNT = 30
"""Of tracks with two or more boxes."""
SHRINKAGE = 0.2
STEP_COUNT = 15
LEARNING_RATE = 2e-3
TEMPERATURE = 0.1


@dataclass(frozen=True, eq=False)
class TrackedEmbeddings(Columns):
    embeddings: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    track_ids: Array = field(default_factory=lambda: np.zeros(0, int))
    frame_indices: Array = field(default_factory=lambda: np.zeros(0, int))

    def get_pair_masks(self) -> tuple[Array, Array]:
        """Return N x N masks of the pairs that are one person, and that are different people."""
        is_same = self.track_ids[:, None] == self.track_ids
        shares_frame = self.frame_indices[:, None] == self.frame_indices
        tracks = np.unique(self.track_ids, return_inverse=True)[1]
        coexists = np.zeros((len(tracks), len(tracks)), bool)
        rows, columns = np.nonzero(shares_frame & ~is_same)
        coexists[tracks[rows], tracks[columns]] = True
        return is_same & ~shares_frame, coexists[np.ix_(tracks, tracks)]


def train_identity_head(
    network: yolo.Yolo, samples: Sequence[Sample], get_input_side: GetInputSide, seed: int
) -> Array | None:
    """Return the projection for `export_yolo`, or None if `samples` have too few track boxes."""
    segments = _group_by_segment([sample for sample in samples if not sample.is_validation])
    parts: list[TrackedEmbeddings] = []
    track_numbers: dict[tuple[int, int], int] = {}
    for segment_index in np.random.default_rng(seed).permutation(len(segments)).tolist():
        for sample in segments[segment_index]:
            people = _get_tracked_people(sample)
            if len(people) and sum(map(len, parts)) < MAX_BOX_COUNT:
                keys = [(segment_index, track_id) for track_id in people.ids.tolist()]
                part = TrackedEmbeddings(
                    embeddings=_embed_boxes(network, sample, people.xyxy, get_input_side(sample)),
                    track_ids=np.array(
                        [track_numbers.setdefault(k, len(track_numbers)) for k in keys]
                    ),
                    frame_indices=np.full(len(people), len(parts)),
                )
                parts.append(part)
    return fit_projection(TrackedEmbeddings.concatenate(*parts))


def fit_projection(data: TrackedEmbeddings) -> Array | None:
    """Return C x K: whitening by the within-track covariance, refined by a contrastive loss."""
    data = data[data.get_pair_masks()[0].any(axis=1)]
    if len(data) < MIN_BOX_COUNT:
        return None
    is_positive, is_negative = data.get_pair_masks()
    channel_count = data.embeddings.shape[1] // STRIP_COUNT
    track_means = is_positive @ data.embeddings / is_positive.sum(axis=1, keepdims=True)
    deviations = (data.embeddings - track_means).reshape(-1, channel_count)
    whitening = compute_whitening(deviations.T @ deviations / len(deviations), SHRINKAGE)
    strips = data.embeddings.reshape(-1, channel_count) @ whitening
    components = np.linalg.eigh(strips.T @ strips)[1][:, -OUTPUT_CHANNEL_COUNT:]
    refinement = _minimize_contrastive_loss(strips, components, is_positive, is_negative)
    return np.asarray(whitening @ refinement, np.float32)


def compare_identity(
    baseline: Detect, candidate: Detect, samples: Sequence[Sample], seed: int
) -> Comparison | None:
    """Compare how often a same-person pair is more similar than a different-person pair.

    The scores are in percent. Return None if no segment has both kinds of pair for both detectors.
    """
    rows = []
    for segment in _group_by_segment(samples):
        matched = [_match_embeddings(detect, segment) for detect in (baseline, candidate)]
        rows.append([*map(compute_pair_accuracy, matched), min(map(len, matched))])
    table = np.reshape(rows, (-1, 3))
    baseline_scores, candidate_scores, counts = table[np.isfinite(table).all(axis=1)].T
    if not len(counts):
        return None
    weights = counts * np.random.default_rng(seed).gamma(
        1.0, size=(BOOTSTRAP_DRAW_COUNT, len(counts))
    )
    gains = weights @ (candidate_scores - baseline_scores) / weights.sum(axis=1)
    gain_lower_bound, gain_upper_bound = np.quantile(gains, [1 - CONFIDENCE, CONFIDENCE]).tolist()
    margin = 100 * (len(counts) < MIN_SEGMENT_COUNT)  # too few segments to estimate a variance
    return Comparison(
        person_count=int(counts.sum()),
        segment_count=len(counts),
        baseline_ap=float(np.average(baseline_scores, weights=counts)),
        candidate_ap=float(np.average(candidate_scores, weights=counts)),
        gain_lower_bound=max(gain_lower_bound - margin, -100),
        gain_upper_bound=min(gain_upper_bound + margin, 100),
    )


def compute_pair_accuracy(data: TrackedEmbeddings) -> float:
    """Return the area under the ROC curve of cosine similarity in percent, or NaN without pairs."""
    unit_vectors = normalize_rows(data.embeddings)
    similarity = unit_vectors @ unit_vectors.T
    positives, negatives = (similarity[mask] for mask in data.get_pair_masks())
    if not positives.size or not negatives.size:
        return np.nan
    return 100 * float(np.searchsorted(np.sort(negatives), positives).mean()) / negatives.size


def _minimize_contrastive_loss(
    strips: Array, initial: Array, is_positive: Array, is_negative: Array
) -> Array:
    """Return the projection of `strips`, from `initial`, that ranks positives above negatives."""
    anchors = np.flatnonzero(is_negative.any(axis=1))
    if not len(anchors):
        return initial
    inputs = torch.tensor(strips, dtype=torch.float32)
    positives, negatives = (torch.from_numpy(mask[anchors]) for mask in (is_positive, is_negative))
    projection = torch.tensor(initial, dtype=torch.float32, requires_grad=True)
    optimizer = torch.optim.Adam([projection], LEARNING_RATE)
    for _ in range(STEP_COUNT):
        vectors = torch.nn.functional.normalize((inputs @ projection).reshape(len(is_positive), -1))
        logits = vectors[anchors] @ vectors.T / TEMPERATURE
        negative_logits = logits.masked_fill(~negatives, -torch.inf).logsumexp(1, keepdim=True)
        loss = torch.nn.functional.softplus((negative_logits - logits)[positives]).mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    return projection.detach().numpy()


@torch.no_grad()
def _embed_boxes(network: yolo.Yolo, sample: Sample, xyxy: Array, input_side: int) -> Array:
    padded, scaled_size = letterbox_image(sample.load_image(), input_side)
    images = torch.from_numpy(padded[None]).to(next(network.parameters()).device)
    features = extract_features(yolo.run_network(network, yolo.convert_to_pixels(images)))
    cells = xyxy * np.tile(np.divide(scaled_size, sample.size), 2) / STRIDES[0]
    return pool_embeddings(features[0].permute(1, 2, 0).cpu().numpy(), cells)


def _match_embeddings(detect: Detect, segment: Sequence[Sample]) -> TrackedEmbeddings:
    """Return the embeddings of the detections that match a tracked label."""
    parts = []
    for index, sample in enumerate(segment):
        people, detections = _get_tracked_people(sample), detect(sample)
        detections = detections[detections.embeddings.any(axis=1)]
        is_match = boxes.compute_iou(people.xyxy, detections.xyxy) >= MATCH_IOU_THRESHOLD
        rows, columns = boxes.solve_assignment(is_match * detections.scores, 0)
        part = TrackedEmbeddings(
            embeddings=detections.embeddings[columns],
            track_ids=people.ids[rows],
            frame_indices=np.full(len(rows), index),
        )
        parts.append(part)
    return TrackedEmbeddings.concatenate(*parts)


def _get_tracked_people(sample: Sample) -> Labels:
    people = sample.labels.people
    return people[people.ids > 0]


def _group_by_segment(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Group the samples that have tracks; track IDs are unique only within one segment."""
    segments: dict[str, list[Sample]] = {}
    for sample in samples:
        if len(_get_tracked_people(sample)):
            segments.setdefault(sample.segment_id, []).append(sample)
    return list(segments.values())
