from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rgbt_mpt
from rgbt_mpt.api.video_writer import format_caption
from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.message_builder import build_persons_message, render_person_mask
from rgbt_mpt.pipeline import Result
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.switching.faults import CameraFault

RESULT = Result(
    stamp_ns=1_500_000_000,
    time_s=1.5,
    source="thermal",
    camera="thermal",
    status="ok",
    faults={"rgb": CameraFault.DARK},
    reference="rgb",
    size=(640, 480),
    bounds=np.array([100.0, 60, 540, 420]),
    tracks=Tracks(
        ids=np.array([7]),
        xyxy=np.array([[100.0, 100, 150, 300]]),
        scores=np.ones(1),
        ages_s=np.ones(1),
        seen=np.ones(1, bool),
        missed=np.zeros(1, bool),
    ),
)


def build_message(result):
    return build_persons_message(lambda _, **fields: SimpleNamespace(**fields), result, None, "", 0)


def test_message_carries_the_observed_bounds():
    message = build_message(RESULT)
    assert vars(message.bounds) == {"left": 100, "top": 60, "width": 440, "height": 360}
    assert message.persons[0].cut_left and not message.persons[0].cut_right


def test_blind_message_observes_nothing():
    bounds = build_message(replace(RESULT, status="blind", camera="none")).bounds
    assert (bounds.width, bounds.height) == (0, 0)


def test_unknown_position_is_nan():
    message = build_message(RESULT)
    person = message.persons[0]
    assert not (person.has_bearing or person.has_position or person.position_sources)
    assert np.isnan([person.bearing, person.position.x, *person.velocity_covariance]).all()
    assert message.position_frame == ""


@pytest.mark.parametrize("source", PositionSource.__members__.values())
def test_source_constants_match_the_message_definition(source):
    definition = (Path(rgbt_mpt.__file__).parent / "messages/TrackedPerson.msg").read_text()
    assert f"uint8 SOURCE_{source.name}={source.value}\n" in definition


def test_mask_covers_the_box_and_its_margin():
    rows, columns = np.nonzero(render_person_mask(RESULT))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (96, 84, 153, 315)


def test_video_captions_come_from_the_faults():
    captions = [format_caption(camera, RESULT) for camera in ("rgb", "thermal")]
    assert captions == ["rgb: dark", "thermal: tracking"]


def test_timeout_before_the_first_frame_gives_a_blind_message(settings):
    pipeline = rgbt_mpt.Pipeline(settings.with_overrides(rgb_fov_deg=50, camera_height_m=1))
    message = build_message(pipeline.handle_input_timeout(1, 0.0))
    assert (message.status, message.width, message.persons) == ("blind", 0, [])
