"""`calibrate`: estimate or import a rig for a recording, and write it with an overlay image."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2

from rgbt_mpt.calibration.calibrator import Calibrator
from rgbt_mpt.calibration.frame_buffer import MIN_RATE_HZ, WINDOW_S, CalibrationBuffer, CameraModels
from rgbt_mpt.calibration.manual import load_rig_from_matrix, load_rig_from_points
from rgbt_mpt.calibration.overlay import render_overlay
from rgbt_mpt.calibration.sequences import STILL_INTERVAL_S, spread_indices
from rgbt_mpt.calibration.solver import solve_rig
from rgbt_mpt.calibration.stereo_import import (
    get_max_offset_px,
    load_stereo_rigs,
    measure_rig_offset_px,
)
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.file_io.atomic_write import validate_output_path, write_image
from rgbt_mpt.frames import CAMERAS, Frame
from rgbt_mpt.rig.rig import MAX_ABSOLUTE_DELAY_S, Rig
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.synchronizer import synchronize_frames

log = logging.getLogger(__name__)

MAX_REFUSAL_COUNT = 4
STILLS_PER_WINDOW = int(MIN_RATE_HZ * WINDOW_S)
MAX_STILL_OFFSET_S = 0.05


def calibrate(
    source: Path | str,
    output: Path | str,
    settings: Settings | None = None,
    *,
    overlay: Path | str | None = None,
    points: Path | str | None = None,
    matrix: Path | str | None = None,
    calibration: Sequence[Path | str] | Path | str | None = None,
    delay: float | None = None,
) -> Rig:
    """Estimate the rig from the people and edges in `source`, and write it to `output`.

    `points` or `matrix` replace the estimate. `calibration` names the files of a Kalibr, OpenCV or
    ROS stereo calibration, which is checked against the images. `delay` in seconds goes with these.
    """
    settings, output = settings or Settings(), Path(output)
    overlay = Path(overlay or output.with_name(f"{output.stem}-overlay.png"))
    names = [calibration] if isinstance(calibration, Path | str) else calibration or []
    calibration_paths = [Path(name) for name in names]
    option_count = sum(map(bool, (points, matrix, calibration_paths)))
    if option_count > 1:
        raise BadInputError("--points, --matrix and --calibration exclude each other")
    if delay is not None and not abs(delay) <= MAX_ABSOLUTE_DELAY_S:
        raise BadInputError(
            f"--delay is {delay}, expected at most {MAX_ABSOLUTE_DELAY_S:.0e} seconds"
        )
    if delay is not None and not option_count:
        raise BadInputError("--delay needs --points, --matrix or --calibration")
    inputs = [source, points, matrix, *calibration_paths, *settings.input_paths]
    _validate_outputs(output, overlay, inputs, settings.overwrite)

    recording, first_index = open_source(Path(source), settings, "thermal"), 0
    for camera in CAMERAS:
        recording.require_camera(camera)
    if points:
        rig = load_rig_from_points(Path(points), recording.sizes, delay or 0.0)
    elif matrix:
        rig = load_rig_from_matrix(Path(matrix), recording.sizes, delay or 0.0)
    elif calibration_paths:
        rig, first_index = _import_rig(calibration_paths, recording, settings, delay)
    else:
        rig, first_index = find_rig(recording, CameraDetectors(settings), settings)
    drawn_rig = rig.with_overrides(thermal_delay=0.0) if settings.stills else rig
    write_image(
        overlay, render_overlay(islice(recording.read_frames(), first_index, None), drawn_rig)
    )
    rig.save(output)
    return rig


def find_rig(
    source: Source,
    detectors: CameraDetectors,
    settings: Settings,
    camera_models: CameraModels | None = None,
    solve: Callable[[CalibrationBuffer], Rig] = solve_rig,
) -> tuple[Rig, int]:
    """Return the rig of the first window that `solve` accepts, and its first frame's index."""
    camera_models = camera_models or {camera: source.get_camera_model(camera) for camera in CAMERAS}
    calibrator = Calibrator(detectors, settings, camera_models, solve=solve)
    frames = (
        _iterate_stills(source)
        if settings.stills
        else source.read_frames(task=_get_progress_label(source))
    )
    rig, first_index, window_count = None, 0, 0
    for index, frame in enumerate(frames):
        if calibrator.window_count > window_count and not settings.stills:
            first_index, window_count = index, calibrator.window_count
        try:
            rig = calibrator.add_frame(frame)
        except BadFrameError as error:
            source.log_skipped_frame(frame, error)
        if rig or calibrator.refusal_count == MAX_REFUSAL_COUNT:
            break
    if rig := rig or calibrator.solve_window():
        return rig, first_index
    assert calibrator.most_relevant_error
    raise type(calibrator.most_relevant_error)(
        f"{source.path}: calibration failed: {calibrator.most_relevant_error}"
    )


def _validate_outputs(
    output: Path, overlay: Path, inputs: list[Path | str | None], overwrite: bool
) -> None:
    for path in (output, overlay):
        validate_output_path(path, overwrite, inputs=inputs)
    if overlay.resolve() == output.resolve():
        raise BadInputError(f"overlay {overlay} is also the output; choose another name")
    if not cv2.haveImageWriter(str(overlay)):
        raise BadInputError(f"overlay {overlay}: expected a name that ends in .png or .jpg")


def _get_progress_label(source: Source) -> str:
    return f"calibrate {source.path.name}"


def _iterate_stills(source: Source) -> Iterator[Frame]:
    """Yield pairs with new stamps. Each window's pairs are spread over the whole source."""
    pair_count = source.counts["thermal"] or STILLS_PER_WINDOW
    indices = spread_indices(pair_count, STILLS_PER_WINDOW)
    stamp_ns = 0
    for offset in range(min(pair_count // STILLS_PER_WINDOW, MAX_REFUSAL_COUNT) or 1):
        selected = set((indices + offset) % pair_count)
        frames = source.read_frames(task=_get_progress_label(source))
        for index, pair in enumerate(synchronize_frames(frames, None, MAX_STILL_OFFSET_S)):
            thermal, rgb = pair.primary, pair.secondary
            # In a directory, a still with another stamp is another scene.
            if index in selected and rgb and not (thermal.name and pair.offset_s):
                stamp_ns += round(STILL_INTERVAL_S * 1e9)
                yield from (replace(frame, stamp_ns=stamp_ns) for frame in (rgb, thermal))


def _import_rig(
    paths: list[Path], source: Source, settings: Settings, delay_s: float | None
) -> tuple[Rig, int]:
    """Return the imported rig if the images confirm it, and else the rig that they give."""

    def estimate_rig(imported: Rig) -> tuple[Rig, int]:
        solve = partial(
            solve_rig, initial_rig=imported, delay_s=0.0 if settings.stills else delay_s
        )
        camera_models: CameraModels = {"rgb": imported.rgb_lens, "thermal": imported.thermal_lens}
        return find_rig(source, detectors, settings, camera_models, solve)

    candidates, detectors = load_stereo_rigs(paths, source.sizes), CameraDetectors(settings)
    estimated, first_index = estimate_rig(candidates[0])
    imported = min(candidates, key=partial(measure_rig_offset_px, reference=estimated))
    if imported is not candidates[0]:  # the cameras are in another order, and so are the lenses
        estimated, first_index = estimate_rig(imported)
    offset_px = measure_rig_offset_px(imported, estimated)
    limit_px = get_max_offset_px(imported.thermal_size)
    rig = estimated
    if offset_px <= limit_px:
        log.info("%s agrees with the images to %.1f thermal pixels", paths[0], offset_px)
        # A file without a metric baseline has no parallax, and would lose the measured one.
        if any(imported.parallax) or not any(estimated.parallax):
            rig = imported.with_overrides(rgb_turns=estimated.rgb_turns)
    else:
        log.warning(
            "%s is %.1f thermal pixels off these images, above the limit of %.1f; "
            "the rig keeps its lens models, with a homography from the images",
            *(paths[0], offset_px, limit_px),
        )
    thermal_delay = estimated.thermal_delay if delay_s is None else delay_s
    return rig.with_overrides(thermal_delay=thermal_delay), first_index
