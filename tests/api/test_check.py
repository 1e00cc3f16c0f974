import shlex

import cv2
import numpy as np
import pytest
from builders import write_images

import rgbt_mpt
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.palettes import get_palette_colors


@pytest.fixture(scope="module")
def thermal_images():
    rig = SimulatedRig(Scene())
    return [rig.render_image("thermal", time_s) for time_s in range(8)]


def check_images(directory, images, settings, **overrides):
    write_images(directory / "input/thermal", images)
    return rgbt_mpt.check(
        directory / "input", settings.with_overrides(**overrides), sheet=directory / "sheet.png"
    )


def test_report_describes_both_cameras_and_the_next_command(cli, options, recordings, tmp_path):
    output = cli("check", recordings / "dark", "-o", tmp_path / "sheet.png", *options)
    for fact in ("160x120 mono16", "8.7 Hz", "30.0 Hz", "dark", "clock offset", "thermal range"):
        assert fact in output
    assert "rgb camera: bearings only" in output
    command = shlex.split(output.splitlines()[-1].removeprefix("next: "))
    assert command[:3] == ["rgbt-mpt", "adapt", str(recordings / "dark")]
    assert cv2.imread(str(tmp_path / "sheet.png")).std() > 10


@pytest.mark.parametrize(
    ("convert", "expected_option"),
    [
        (lambda image: np.pad(image, ((0, 2), (0, 0))), "--preset lepton"),
        (np.invert, "--polarity black_hot"),
    ],
)
def test_next_command_has_the_missing_option(
    coco, thermal_images, tmp_path, convert, expected_option
):
    report = check_images(tmp_path, map(convert, thermal_images), coco, fps=5)
    assert report.next_command.endswith(expected_option) and "--fps 5" in report.next_command


def test_stills_are_sampled_by_index(settings, thermal_images, tmp_path):
    empty_room = SimulatedRig(Scene(people=0)).render_image("thermal", 0)
    report = check_images(tmp_path, [empty_room, *thermal_images[1:3]], settings, stills=True)
    assert "in 3 sampled frames" in str(report) and "people in thermal: 0" not in str(report)
    assert "Hz" not in str(report)


def test_detected_palette_is_reported(settings, thermal_images, tmp_path):
    levels = cv2.normalize(thermal_images[1], None, 0, 255, cv2.NORM_MINMAX)
    report = check_images(tmp_path, [get_palette_colors("jet")[levels].astype(np.uint8)], settings)
    assert "thermal palette: jet, detected and inverted" in report.facts


def test_constant_thermal_is_reported_as_no_signal(settings, tmp_path):
    report = check_images(tmp_path, [np.zeros((120, 160), np.uint16)] * 3, settings)
    assert "thermal has no signal" in str(report) and "walk through" not in str(report)


def test_unreadable_frames_are_reported(settings, thermal_images, tmp_path):
    write_images(tmp_path / "input/thermal", thermal_images[:2])
    (tmp_path / "input/thermal/3.png").write_bytes(b"")
    report = rgbt_mpt.check(tmp_path / "input", settings, sheet=tmp_path / "sheet.png")
    assert "skipped 1 thermal frames" in report.problems[0]


def test_color_mot_sequence_is_checked_as_rgb(settings, tmp_path):
    write_images(tmp_path / "sequence/img1", [SimulatedRig(Scene()).render_image("rgb", 1)])
    (tmp_path / "sequence/seqinfo.ini").write_text("frameRate=30\n")
    report = rgbt_mpt.check(tmp_path / "sequence", settings, sheet=tmp_path / "sheet.png")
    assert "--mode rgb" in report.next_command


def test_sheet_cannot_replace_an_input_image(settings, thermal_images, tmp_path):
    write_images(tmp_path / "thermal", thermal_images[:1])
    image_path = tmp_path / "thermal/1.png"
    content = image_path.read_bytes()
    with pytest.raises(BadInputError, match="input"):
        rgbt_mpt.check(tmp_path, settings.with_overrides(overwrite=True), sheet=image_path)
    assert image_path.read_bytes() == content
