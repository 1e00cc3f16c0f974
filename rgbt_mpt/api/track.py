"""`track`: runs a recording through the pipeline, and writes MOTChallenge text or a bag."""

from __future__ import annotations

import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rgbt_mpt.api import track_writers
from rgbt_mpt.api.track_writers import TrackedRow
from rgbt_mpt.api.video_writer import open_video_writer, validate_video_path
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import validate_output_path
from rgbt_mpt.frames import CAMERAS, Camera, Frame
from rgbt_mpt.geometry.boxes import get_image_bounds
from rgbt_mpt.pipeline import Pipeline, Result
from rgbt_mpt.position.bag_sensors import SensorTopics, find_sensor_topics
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.factory import list_input_paths, open_source
from rgbt_mpt.sources.mot import SEQUENCE_FILE, BoxTable, SequenceInfo, load_detections
from rgbt_mpt.sources.synchronizer import NearestTimeSynchronizer, Pair
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel

logger = logging.getLogger(__name__)

MAX_ROW_OFFSET_S = 0.35
"""The time limit for assigning a result or an RGB frame to a numbered frame."""
MAX_SILENT_ERROR_FRACTION = 0.1
"""Position errors in fewer frames, such as those before the first TF message, are not logged."""


@dataclass(frozen=True)
class TrackSummary:
    frames_by_camera: dict[str, int]
    people: int
    """The number of track IDs."""
    person_frames: int
    """The number of boxes."""


def track(
    source: Path | str,
    output: Path | str,
    settings: Settings | None = None,
    *,
    video: Path | str | None = None,
    log: Path | str | None = None,
    detections: Path | str | None = None,
) -> TrackSummary:
    """Track people through the recording `source`.

    `output` is MOTChallenge text, or a bag with positions if it ends in .mcap or .db3. `video` and
    `log` are further outputs. `detections` is a MOTChallenge file that replaces the detector.
    """
    settings, source, output = settings or Settings(), Path(source), Path(output)
    input_paths = [source, *list_input_paths(source), *settings.input_paths]
    _validate_outputs(
        [Path(path) for path in (output, video, log) if path],
        [*input_paths, Path(detections)] if detections else input_paths,
        settings.overwrite,
    )
    if video:
        validate_video_path(Path(video))
    is_bag_output = output.suffix in track_writers.BAG_SUFFIXES
    mode_camera = settings.mode if settings.mode in CAMERAS else None
    recording, rig = None, None
    if detections:
        camera = mode_camera or "rgb"
        if video or not (source / SEQUENCE_FILE).is_file():
            recording = open_source(source, settings, camera)
        table = load_detections(Path(detections))
        rows = _iterate_detection_rows(source, recording, table, camera, settings)
    else:
        recording = open_source(source, settings, mode_camera)
        pipeline = _create_pipeline(recording, settings)
        rows, rig = (
            iterate_tracked_rows(recording, pipeline, bool(video), is_bag_output),
            pipeline.rig,
        )

    with ExitStack() as stack:
        if is_bag_output:
            writers = [stack.enter_context(track_writers.open_persons_writer(output, rig))]
        else:
            writers = [stack.enter_context(track_writers.open_mot_writer(output))]
        if log:
            writers.append(stack.enter_context(track_writers.open_log_writer(Path(log))))
        if video and recording:
            writers.append(stack.enter_context(open_video_writer(Path(video), recording, rig)))
        return _write_rows(rows, writers)


def _validate_outputs(output_paths: list[Path], input_paths: list[Path], overwrite: bool) -> None:
    if len({path.resolve() for path in output_paths}) < len(output_paths):
        names = ", ".join(map(str, output_paths))
        raise BadInputError(f"output, video and log must be different files, got {names}")
    for path in output_paths:
        validate_output_path(path, overwrite, inputs=input_paths)


def _create_pipeline(source: Source, settings: Settings) -> Pipeline:
    for camera in CAMERAS:
        if settings.mode in (camera, "fused"):
            source.require_camera(camera)
    pipeline = Pipeline(settings, source.sizes)
    if settings.mode == "fused" and pipeline.rig is None:
        raise BadInputError("--mode fused needs --rig or --aligned")
    return pipeline


def _write_rows(rows: Iterable[TrackedRow], writers: list[track_writers.RowWriter]) -> TrackSummary:
    frame_counts, track_ids, box_count = Counter[str](), set[int](), 0
    for row in rows:
        for write_row in writers:
            write_row(row)
        frame_counts[row.camera] += 1
        if row.result:
            track_ids.update(row.result.tracks.ids.tolist())
            box_count += len(row.result.tracks)
    return TrackSummary(dict(frame_counts), len(track_ids), box_count)


def iterate_tracked_rows(
    source: Source, pipeline: Pipeline, with_frames: bool = False, with_ranges: bool = True
) -> Iterator[TrackedRow]:
    """Yield one row for each frame of the numbering camera.

    `with_frames` adds the nearest RGB frame to each row. `with_ranges` reads depth and lidar.
    """
    numbering_camera = source.numbering_camera
    result_synchronizer = NearestTimeSynchronizer[Frame, tuple[Result, float]](MAX_ROW_OFFSET_S)
    rgb_synchronizer = NearestTimeSynchronizer[Frame, Frame](MAX_ROW_OFFSET_S)
    pairs_rgb = with_frames and len(source.counts) == 2
    result_pairs = deque[Pair[Frame, tuple[Result, float]]]()
    rgb_pairs = deque[Pair[Frame, Frame]]()

    def pop_complete_rows() -> Iterator[TrackedRow]:
        while result_pairs and (rgb_pairs or not pairs_rgb):
            pair = result_pairs.popleft()
            frame, (result, elapsed_ms) = pair.primary, pair.secondary or (None, 0.0)
            rgb_frame = rgb_pairs.popleft().secondary if pairs_rgb else None
            frames = {"rgb": rgb_frame, numbering_camera: frame}
            yield TrackedRow(frame.sequence_number, frame.stamp_s, result, elapsed_ms, frames)

    is_single_camera = pipeline.settings.mode == numbering_camera and not pairs_rgb
    cameras = (numbering_camera,) if is_single_camera else CAMERAS
    topics = find_sensor_topics(source, pipeline.settings)
    topics = topics if with_ranges else replace(topics, range_sensors={})
    for frame in _read_frames(source, cameras, topics, pipeline.position_estimator):
        start_s = time.perf_counter()
        if result := pipeline.step(frame):
            elapsed_ms = 1e3 * (time.perf_counter() - start_s)
            result_pairs += result_synchronizer.add_secondary(result.time_s, (result, elapsed_ms))
        time_s = pipeline.get_reference_time_s(frame)
        if frame.camera == numbering_camera:
            result_pairs += result_synchronizer.add_primary(time_s, frame)
            rgb_pairs += rgb_synchronizer.add_primary(time_s, frame) if pairs_rgb else []
        elif pairs_rgb:
            rgb_pairs += rgb_synchronizer.add_secondary(time_s, frame)
        yield from pop_complete_rows()
    result_pairs += result_synchronizer.finish()
    rgb_pairs += rgb_synchronizer.finish()
    yield from pop_complete_rows()


def _read_frames(
    source: Source, cameras: Collection[Camera], topics: SensorTopics, estimator: PositionEstimator
) -> Iterator[Frame]:
    """Yield the frames of `cameras`, and pass the messages of `topics` to `estimator` in order."""
    frame_count, error_count, errors = 0, 0, []
    for event in source.read_events(cameras, "track", topics=topics.names):
        if not isinstance(event, Frame):
            topics.forward_message(event, estimator.sensors)
            continue
        yield event
        frame_count += 1
        if estimator.error_messages:
            error_count, errors = error_count + 1, estimator.error_messages
    if error_count > MAX_SILENT_ERROR_FRACTION * frame_count:
        logger.warning("in %d of %d frames, %s", error_count, frame_count, "; ".join(errors))


def _iterate_detection_rows(
    path: Path, source: Source | None, table: BoxTable, camera: Camera, settings: Settings
) -> Iterator[TrackedRow]:
    """Track the boxes of `table`. Without `source`, the frame times come from `seqinfo.ini`."""
    estimator = PositionEstimator(settings, settings.thermal_fov_deg)
    timed_frames: Iterator[tuple[int, float, Frame | None]]
    if source is None:
        info = SequenceInfo.read(path)
        size, frame_count = info.size, info.seqlength or table.last_frame
        timed_frames = ((n, (n - 1) / info.framerate, None) for n in range(1, frame_count + 1))
    else:
        camera = camera if camera in source.counts else source.numbering_camera
        size, frame_count = source.sizes[camera], source.counts[source.numbering_camera]
        topics = find_sensor_topics(source, settings)
        frames = _read_frames(source, [source.numbering_camera], topics, estimator)
        timed_frames = ((frame.sequence_number, frame.stamp_s, frame) for frame in frames)
    if table.last_frame > frame_count > 0:
        raise BadInputError(
            f"{table.path} has boxes up to frame {table.last_frame}, "
            f"but {path} has {frame_count} frames"
        )
    tracker, bounds = ByteTracker(settings), get_image_bounds(size)
    sensor = SensorModel(camera, settings.get_start_score(camera), bounds if all(size) else None)
    for frame_number, stamp_s, frame in timed_frames:
        start_s = time.perf_counter()
        if settings.stills:
            tracker.reset()
        result = Result(
            stamp_ns=frame.stamp_ns if frame else round(stamp_s * 1e9),
            time_s=stamp_s,
            source=camera,
            camera=camera,
            status="ok",
            faults={},
            reference=camera,
            size=size,
            bounds=bounds,
            tracks=tracker.update(stamp_s, table.get_detections(frame_number), sensor),
        )
        if frame and frame.camera == camera:
            estimator.add_frame(frame)
        else:
            estimator.add_frame(Frame(camera, result.stamp_ns, size, lambda _: np.zeros((0, 0))))
        result = replace(result, positions=estimator.estimate(result, None))
        elapsed_ms = 1e3 * (time.perf_counter() - start_s)
        row_frames = {frame.camera: frame} if frame else {}
        yield TrackedRow(frame_number, stamp_s, result, elapsed_ms, row_frames)
