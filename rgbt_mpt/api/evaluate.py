"""`evaluate`: score tracks against ground truth."""

from __future__ import annotations

from pathlib import Path

from rgbt_mpt.evaluation.metrics import Scores, evaluate_sequences
from rgbt_mpt.file_io.atomic_write import validate_output_path
from rgbt_mpt.sources.mot import BoxTable


def evaluate(
    tracks: Path | str,
    truth: Path | str,
    *,
    plot: Path | str | None = None,
    overwrite: bool = False,
) -> Scores:
    """Score the MOTChallenge file `tracks` against `truth`, and draw both into the image `plot`."""
    if plot:
        validate_output_path(Path(plot), overwrite, inputs=[tracks, truth])
    track_table, ground_truth = BoxTable(Path(tracks)), BoxTable(Path(truth))
    scores = evaluate_sequences([(track_table, ground_truth)])
    if plot:
        from rgbt_mpt.evaluation.plots import plot_trajectories  # slow to import

        plot_trajectories({"tracks": track_table, "ground truth": ground_truth}, Path(plot))
    return scores
