import numpy as np
import pytest

from rgbt_mpt.calibration.drift_monitor import CalibrationDriftMonitor, DriftFault
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig


def collect_faults(scene, shift_px=0, delay_error_s=0):
    simulated, monitor, faults = SimulatedRig(scene), CalibrationDriftMonitor(), set()
    rig = simulated.rig.with_overrides(parallax=(0, 0))
    for time_s in np.arange(0, 12, 0.115):
        rgb = simulated.get_ground_truth(time_s).xyxy
        thermal = simulated.get_ground_truth(time_s + delay_error_s, "thermal").xyxy + shift_px
        monitor.add(time_s, Detections(rgb, np.ones(4)), Detections(thermal, np.ones(4)), rig)
        faults.add(monitor.fault)
    return faults


@pytest.mark.parametrize("scene", [Scene(), Scene(ranges_m=(0.8, 6), baseline_m=0.1)])
def test_correct_rig_has_no_fault_despite_parallax(scene):
    assert collect_faults(scene) == {None}


def test_shifted_camera_is_misaligned():
    assert DriftFault.MISALIGNED in collect_faults(Scene(), shift_px=6)


def test_changed_delay_is_reported():
    assert DriftFault.DELAY_CHANGED in collect_faults(Scene(), delay_error_s=0.4)
