"""Re-identification: whether a new track continues a lost or dormant one.

Appearance, path and size add up to log-odds against "a new person". Candidates compete, so an
ambiguous case gets a new ID.
"""

from __future__ import annotations

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.tracking.gallery import AppearanceModel
from rgbt_mpt.tracking.track_set import TrackSet
from rgbt_mpt.tracking.track_table import TrackState, TrackTable

WINDOW_S = 2.0
"""Up to this age, a track can still turn out to be an absent one, and take over its ID."""
PRIOR_LOG_ODDS = 2.5
"""For a new track exactly on a lost track's path, with its height."""
APPEARANCE_WEIGHT = 12.0
NEUTRAL_SIMILARITY = 0.25
MIN_SAMPLE_COUNT = 3
"""Of both galleries, for a dormant track."""
PATH_WEIGHT = 1.5
MAX_PATH_PENALTY = 7.0
"""Limited, because a person can return anywhere: a close match of appearance suffices."""
MAX_TARGET_PATH_PENALTY = 5.5
TARGET_PENALTY = 2.0
"""Following a stranger is worse than an ID switch, so the target needs a closer match."""
BORDER_PENALTY = 4.0
"""Everyone enters at the border, so entering where someone left is weak evidence."""
# Scales of (x, y, log height) errors in box heights, and their growth with the time lost.
ERROR_SCALES = np.array([0.3, 0.12, 0.08])
ERROR_SCALES_PER_S = np.array([0.2, 0.04, 0.03])
MIN_SPEED_FACTOR = 0.8
MAX_SPEED_FACTOR = 1.3
MIN_POSTERIOR = 0.7


def reidentify_tracks(
    tracks: TrackSet, appearance: AppearanceModel, camera: str, time_s: float, target_id: int
) -> None:
    """Merge new tracks into the lost or dormant tracks that they continue.

    While `target_id` is absent, tracks of any age are compared with it and with its negatives.
    """
    table = tracks.table
    is_tracked = table.has_state(TrackState.TRACKED)
    is_young = (table.ids == 0) | (time_s - table.start_times_s < WINDOW_S)
    is_new = is_tracked & is_young
    if target_id in table.ids[is_tracked & (table.ids > 0)]:
        is_new &= table.ids != target_id
    elif target_id:
        is_new |= is_tracked & ~table.is_retained
    if not is_new.any() or not len(absent := tracks.get_absent(time_s)):
        return
    log_odds = compute_log_odds(table[is_new], absent, appearance, camera, time_s, target_id)
    log_odds[~is_young[is_new, None] & ~absent.is_retained] = -np.inf
    rows, columns = select_matches(log_odds, absent, target_id)
    if len(rows):
        tracks.merge(np.flatnonzero(is_new)[rows], absent[columns])


def compute_log_odds(
    new: TrackTable,
    lost: TrackTable,
    appearance: AppearanceModel,
    camera: str,
    time_s: float,
    target_id: int,
) -> Array:
    """Return new x lost log-odds that both rows are one person; -inf where it is impossible."""
    similarity = appearance.compare_people(camera, new.galleries, lost.galleries)
    new_counts = appearance.get_sample_counts(camera, new.galleries)[:, None]
    sample_counts = np.minimum(new_counts, appearance.get_sample_counts(camera, lost.galleries))
    evidence = np.nan_to_num(similarity - NEUTRAL_SIMILARITY) * sample_counts / (sample_counts + 1)
    is_target = (lost.ids == target_id) & np.isfinite(similarity)

    path_errors, size_errors = _compute_squared_errors(new, lost, time_s)
    path_penalty = PATH_WEIGHT * np.log1p(path_errors) + BORDER_PENALTY * lost.is_at_border
    path_penalty += np.log1p(np.maximum(time_s - lost.last_update_times_s, 0))
    path_penalty += TARGET_PENALTY * is_target
    # fmin also limits the NaN of a box that is unknown.
    path_penalty = np.fmin(
        path_penalty, np.where(is_target, MAX_TARGET_PATH_PENALTY, MAX_PATH_PENALTY)
    )
    size_penalty = np.log1p(np.nan_to_num(size_errors))
    log_odds = PRIOR_LOG_ODDS + APPEARANCE_WEIGHT * evidence - path_penalty - size_penalty

    needs_appearance = lost.has_state(TrackState.DORMANT) | is_target
    is_possible = ~needs_appearance | ((sample_counts >= MIN_SAMPLE_COUNT) & (evidence > 0))
    is_possible &= lost.last_update_times_s < new.start_times_s[:, None]
    return np.where(is_possible, log_odds, -np.inf)


def select_matches(log_odds: Array, lost: TrackTable, target_id: int) -> tuple[Array, Array]:
    """Return the (new, lost) indices of the pairs whose posterior is at least `MIN_POSTERIOR`."""
    odds = np.exp(np.minimum(log_odds, 50))
    # A track that was never seen beside the target may be the target, so it is no competitor.
    is_target_match = (odds * (lost.ids == target_id)).sum(axis=1) > 1 / (1 - MIN_POSTERIOR) - 1
    odds[is_target_match] *= lost.is_retained
    totals = 1 + odds.sum(axis=1, keepdims=True) + odds.sum(axis=0) - odds
    rows, columns = np.nonzero(odds >= MIN_POSTERIOR * totals)
    return rows, columns


def _compute_squared_errors(
    new: TrackTable, lost: TrackTable, time_s: float
) -> tuple[Array, Array]:
    """Return the normalized distances from each lost track's path and height, new x lost."""
    lost_s = (time_s - lost.last_update_times_s)[:, None]
    last, current = boxes.xyxy_to_cxcywh(lost.last_xyxy), boxes.xyxy_to_cxcywh(new.last_xyxy)
    heights = last[:, 3:]
    travel = lost.mean_velocities * heights * lost_s * ~lost.is_at_border[:, None]
    # After a short occlusion the person may have stopped anywhere on the path.
    is_dormant = lost.has_state(TrackState.DORMANT)[:, None]
    ends = last[:, :2] + np.array(
        [MIN_SPEED_FACTOR * is_dormant * travel, MAX_SPEED_FACTOR * travel]
    )
    centers = current[:, None, :2]
    offsets = (centers - np.clip(centers, ends.min(axis=0), ends.max(axis=0))) / heights
    scales = ERROR_SCALES + ERROR_SCALES_PER_S * np.maximum(lost_s, 0)
    size_errors = np.log(current[:, 3:] / heights.T) / scales[:, 2]
    return ((offsets / scales[:, :2]) ** 2).sum(axis=2), size_errors**2
