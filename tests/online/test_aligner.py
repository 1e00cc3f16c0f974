from concurrent.futures import CancelledError
from dataclasses import replace
from threading import Event

import pytest

from rgbt_mpt.online.aligner import Aligner
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig

SMALL_SCENE = Scene(seconds=13, rgb_size=(160, 120), rgb_hz=4, thermal_hz=4)


def create_aligner(settings, directory, stop_event=None):
    settings = settings.with_overrides(state_dir=str(directory))
    return Aligner(settings, StateDirectory(settings, ""), lambda rig: None, stop_event)


def test_refusal_is_reported_and_dark_frames_are_still_selected(settings, tmp_path):
    aligner = create_aligner(settings, tmp_path)
    frames = SimulatedRig(replace(SMALL_SCENE, dark_s=(0, 99))).read_frames()
    burst_pairs = [pair for frame in frames for pair in aligner.add_frame(frame)[1]]
    assert aligner.rig is None and "too dark" in aligner.warning
    assert burst_pairs and not any(pair.rgb for pair in burst_pairs)


def test_stop_event_cancels_a_calibration(settings, tmp_path):
    stop_event = Event()
    stop_event.set()
    aligner = create_aligner(settings, tmp_path, stop_event)
    with pytest.raises(CancelledError):
        for frame in SimulatedRig(SMALL_SCENE).read_frames():
            aligner.add_frame(frame)
