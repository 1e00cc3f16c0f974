"""The choice of the nearest person as the target."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.geometry.boxes import Tracks, get_box_sizes
from rgbt_mpt.position.person_positions import PersonPositions


def find_nearest_person(tracks: Tracks, positions: PersonPositions) -> int | None:
    """Return the track ID of the detected person nearest to the camera, or None.

    Unless all of them have a position, the tallest box counts as the nearest.
    """
    rows = np.flatnonzero(~tracks.missed)
    if not len(rows):
        return None
    if positions.has_position[rows].all():
        costs = np.linalg.norm(positions.states[rows, :3] - positions.camera_origin, axis=1)
    else:
        costs = -get_box_sizes(tracks.xyxy[rows])[:, 1]
    return int(tracks.ids[rows[np.argmin(costs)]])
