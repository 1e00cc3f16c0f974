import pytest

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Frame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection

SIZES = {"rgb": (640, 480), "thermal": (160, 120)}
FROM_USER, CALIBRATED, FROM_MODEL = (
    Rig.aligned(*SIZES.values()).with_overrides(thermal_delay=delay_s) for delay_s in (1, 2, 3)
)
OTHER_SIZE = Rig.aligned((1280, 720), (160, 120))


def test_priority_is_user_then_calibrated_then_model():
    selection = (
        RigSelection(user_rig=FROM_USER).with_calibrated_rig(CALIBRATED).with_model_rig(FROM_MODEL)
    )
    assert selection.select_for_sizes(SIZES) == FROM_USER
    selection = RigSelection().with_calibrated_rig(CALIBRATED).with_model_rig(FROM_MODEL)
    assert selection.select_for_sizes(SIZES) == CALIBRATED
    assert selection.with_calibrated_rig(OTHER_SIZE).select_for_sizes(SIZES) == FROM_MODEL


def test_user_rig_of_another_size_is_an_error_for_a_recording():
    with pytest.raises(BadInputError, match="rgb_size is 1280x720"):
        RigSelection(user_rig=OTHER_SIZE).select_for_recording(SIZES)


def test_reference_time_subtracts_the_delay_from_thermal_frames_only():
    frames = [Frame(camera, 5 * 10**9, size, decode=None) for camera, size in SIZES.items()]
    assert [CALIBRATED.get_reference_time_s(frame) for frame in frames] == [5, 3]
