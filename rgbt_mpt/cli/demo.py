"""`demo`: calibrate, label, train and track, on the simulated rig or on a recording."""

from __future__ import annotations

import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import rgbt_mpt
from rgbt_mpt.detection.export_cache import require_training_packages
from rgbt_mpt.errors import BadInputError, RefusedError
from rgbt_mpt.evaluation.metrics import Scores
from rgbt_mpt.file_io.atomic_write import validate_output_directory
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.online.training_process import CANDIDATE
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.export import write_bag, write_ground_truth
from rgbt_mpt.simulation.fallback_detector import resolve_detector
from rgbt_mpt.simulation.simulated_rig import DIFFICULT_SCENE, SimulatedRig
from rgbt_mpt.sources.factory import open_source

TRAINING_SCENE = replace(DIFFICULT_SCENE, seconds=90, seed=1)
TEST_SCENE = replace(DIFFICULT_SCENE, seconds=20, dark_s=(6, float("inf")))
TEST_SEEDS = (2, 3, 4)
SHORT_TRAINING = {"train_minutes": 1.0, "epochs": 8}
LIVE_SETTINGS = {"rgb_input": 320, "burst_interval_s": 0.0, "train_after_frames": 0}


def run_demo(source: Path | None, output_directory: Path | None, settings: Settings) -> None:
    output_directory = output_directory or Path("demo", time.strftime("%Y-%m-%d-%H%M%S"))
    validate_output_directory(output_directory, False, inputs=[source, *settings.input_paths])
    require_training_packages("the demo")
    settings = settings.with_overrides(
        **SHORT_TRAINING | settings.model_dump(exclude_defaults=True)
    )
    if source:
        _run_on_recording(source, output_directory, settings)
    else:
        _run_on_simulation(output_directory, settings)
    print(f"Video: {output_directory / 'tracks.mp4'}")


def _run_on_recording(source: Path, output_directory: Path, settings: Settings) -> None:
    recording, model_directory = (
        open_source(source, settings, "thermal"),
        output_directory / "model",
    )
    settings = resolve_detector(settings, recording)
    if len(recording.counts) == 1:
        settings = settings.with_overrides(mode=recording.numbering_camera)
    try:
        training_settings = settings.with_overrides(camera=recording.numbering_camera)
        verdict = rgbt_mpt.adapt(source, model_directory, training_settings)
        print(
            f"Student {verdict.name}: {verdict.reason}. Report: {model_directory / 'report.html'}"
        )
        settings = settings.with_overrides(model=str(model_directory))
    except RefusedError as error:
        print(f"Tracking without a student: {error}")
    tracks_path = output_directory / "tracks.txt"
    summary = rgbt_mpt.track(source, tracks_path, settings, video=tracks_path.with_suffix(".mp4"))
    print(f"{summary.people} IDs; frames by camera: {summary.frames_by_camera}")


def _run_on_simulation(output_directory: Path, settings: Settings) -> None:
    if not find_spec("rclpy"):
        raise BadInputError("the simulated demo needs rclpy for its ROS 2 nodes; use ./run demo")
    state_directory = output_directory / "state"
    settings = resolve_detector(settings).with_overrides(
        state_dir=str(state_directory), **LIVE_SETTINGS
    )
    # The first test walk is also played live and rendered, so its files are at the top level.
    test_directories = {seed: output_directory / f"seed-{seed}" for seed in TEST_SEEDS}
    test_directories[TEST_SEEDS[0]] = output_directory
    write_bag(SimulatedRig(TRAINING_SCENE), output_directory / "training")
    for seed, directory in test_directories.items():
        simulated = SimulatedRig(replace(TEST_SCENE, seed=seed))
        write_bag(simulated, directory / "walk")
        write_ground_truth(simulated, directory / "gt.txt")
    log_path = output_directory / "nodes.log"
    _learn_with_nodes(output_directory / "training", output_directory / "walk", settings, log_path)

    state = StateDirectory(settings, "")
    student_directory = state.trained.current or state.directory / CANDIDATE
    if state.rig is None or not student_directory.exists():
        raise RefusedError(
            f"the nodes produced no {'student' if state.rig else 'rig'}; see {log_path}"
        )
    untrained = settings.with_overrides(rig=str(state.rig_file))
    trained = untrained.with_overrides(model=str(student_directory))
    print(f"Scores on new walks with the lights off after {TEST_SCENE.dark_s[0]} s (simulated):")
    for seed, directory in test_directories.items():
        before = _score_walk(directory, "before", untrained, is_rendered=False)
        after = _score_walk(directory, "tracks", trained, is_rendered=directory == output_directory)
        print(f"  seed {seed}  untrained  {before}\n          student    {after}")
    print(f"Report: {student_directory / 'report.html'}")


def _learn_with_nodes(
    training_bag: Path, test_bag: Path, settings: Settings, log_path: Path
) -> None:
    from rgbt_mpt.nodes.tools.demo import start_demo_robot

    with start_demo_robot(settings, log_path) as robot:
        print(
            "Five nodes are running, with no calibration and no labels. People walk in the light."
        )
        robot.play_source(open_source(training_bag, settings, None), "calibrate and label")
        verdict, reason = robot.train_student()
        print(f"Student {verdict}: {reason}.")
        counts = robot.play_source(open_source(test_bag, settings, None), "lights out")
        print(f"The lights went out on a new walk. Messages on `persons` by camera: {dict(counts)}")


def _score_walk(directory: Path, name: str, settings: Settings, is_rendered: bool) -> Scores:
    """Track the bag in `directory` to `name`.txt. `is_rendered` adds a video and a plot."""
    tracks_path = directory / f"{name}.txt"
    video, plot = (tracks_path.with_suffix(s) if is_rendered else None for s in (".mp4", ".png"))
    rgbt_mpt.track(directory / "walk", tracks_path, settings, video=video)
    return rgbt_mpt.evaluate(tracks_path, directory / "gt.txt", plot=plot)
