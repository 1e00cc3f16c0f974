"""Tracking metrics that the benchmarks share."""

import logging
import tempfile
from pathlib import Path

from detection_ap import DATA

from rgbt_mpt.api.track import iterate_tracked_rows
from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.mot import BoxTable, format_mot_lines

# The benchmarks run students on other cameras on purpose.
logging.getLogger("rgbt_mpt.detection.camera_detectors").setLevel(logging.ERROR)


def list_camel_sequences():
    return sorted((DATA / "camel").iterdir())


def create_box_table(frames):
    """Return the `BoxTable` of (frame number, ids, xyxy, scores) tuples, through a MOT file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "tracks.txt")
        path.write_text("".join(line for frame in frames for line in format_mot_lines(*frame)))
        return BoxTable(path)


def convert_rows_to_table(rows):
    frames = ((row.frame_number, row.result.tracks) for row in rows if row.result)
    return create_box_table((n, tracks.ids, tracks.xyxy, tracks.scores) for n, tracks in frames)


def score_camel(settings, detector=None, sequences=None):
    """Track `camel/`, or its `sequences`. `detector` replaces the thermal one of `settings`."""
    settings, tables = settings.with_overrides(mode="thermal"), []
    for sequence in sequences or list_camel_sequences():
        source = open_source(sequence, settings, "thermal")
        pipeline = Pipeline(settings, source.sizes)
        if detector:
            pipeline.detectors.detectors["thermal"] = detector
        tracks = convert_rows_to_table(iterate_tracked_rows(source, pipeline))
        tables.append((tracks, BoxTable(sequence / "gt/gt.txt")))
    return evaluate_sequences(tables)
