"""Trajectories as x-y and x-t plots."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rgbt_mpt.drawing import get_track_color
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.geometry.boxes import get_box_centers
from rgbt_mpt.sources.mot import BoxTable

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


def plot_trajectories(tables: Mapping[str, BoxTable], path: Path) -> None:
    """Write one row of plots for each table. Colors follow IDs, so an ID switch changes color."""
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise BadInputError(f"plot {path}: the suffix must be one of {', '.join(PLOT_SUFFIXES)}")
    figure = Figure((11, 3 * len(tables)), layout="constrained")
    rows = figure.subplots(len(tables), 2, sharex="col", sharey="col", squeeze=False)
    for (image_axes, time_axes), (name, table) in zip(rows, tables.items(), strict=True):
        x, y = get_box_centers(table.xyxy).T
        colors = 0.85 * np.reshape([get_track_color(track_id) for track_id in table.ids], (-1, 3))
        image_axes.scatter(x, y, s=3, c=colors, rasterized=True)
        image_axes.set(title=f"{name}: x-y", xlabel="x (pixels)", ylabel="y (pixels)")
        time_axes.scatter(table.frames, x, s=3, c=colors, rasterized=True)
        time_axes.set(title=f"{name}: x-t", xlabel="frame", ylabel="x (pixels)")
    rows[0][0].invert_yaxis()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
