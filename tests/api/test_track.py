import csv
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from position import sensor_bag

import rgbt_mpt
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.mot import BoxTable
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

DARK_FRAME_COUNT = 43


@pytest.fixture(scope="module")
def robot_bag(tmp_path_factory):
    return sensor_bag.write_sensor_bag(tmp_path_factory.mktemp("sensors") / "robot")


def write_sequence(directory, detection_lines):
    info = "[Sequence]\nframeRate=30\nseqLength=3\nimWidth=1920\nimHeight=1080\n"
    (directory / "seqinfo.ini").write_text(info)
    (directory / "det.txt").write_text("\n".join(detection_lines))
    return directory / "det.txt"


def test_student_tracks_through_darkness(cli, model, recordings, tmp_path):
    tracks, log, video = (tmp_path / name for name in ("tracks.txt", "log.csv", "video.mp4"))
    outputs = ["-o", tracks, "--log", log, "--video", video]
    cli("track", recordings / "dark", "--model", model, "--rgb-input", 320, *outputs)
    rows = list(csv.DictReader(log.read_text().splitlines()))
    assert list(rows[0]) == ["frame", "stamp", "camera", "ms"]
    assert [int(row["frame"]) for row in rows] == list(range(1, DARK_FRAME_COUNT + 1))
    assert {row["camera"] for row in rows[:16]} == {"rgb"}
    assert {row["camera"] for row in rows[19:]} == {"thermal"}
    scores = json.loads(cli("evaluate", tracks, recordings / "gt.txt", "--json"))
    assert scores["MOTA"] > 75 and scores["IDF1"] > 75
    assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == DARK_FRAME_COUNT


def test_tracking_imports_no_torch_and_no_ros(model, recordings, tmp_path):
    script = """
import sys, rgbt_mpt
rgbt_mpt.track(*sys.argv[1:3], rgbt_mpt.Settings(model=sys.argv[3]))
assert not {"torch", "ultralytics", "rclpy"} & set(sys.modules)
"""
    arguments = [recordings / "dark", tmp_path / "tracks.mcap", model]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@pytest.mark.parametrize(
    ("suffix", "flags", "expected_source"),
    [
        (".mcap", [], PositionSource.DEPTH_IMAGE | PositionSource.LASER_SCAN),
        (".db3", ["--depth-topic", "none"], PositionSource.LASER_SCAN),
    ],
)
def test_bag_output_has_positions_from_the_sensors_of_the_bag(
    cli, options, robot_bag, tmp_path, suffix, flags, expected_source
):
    output, rig = tmp_path / f"persons{suffix}", robot_bag.with_name("rig.yaml")
    cli("track", robot_bag, "--rig", rig, "--fixed-frame", "odom", "-o", output, *flags, *options)
    messages = sensor_bag.read_persons_messages(output)
    assert len(messages) == sensor_bag.SIMULATED.counts["thermal"]
    for camera in ("rgb", "thermal"):
        errors_m, sources = [], []
        for message in (m for m in messages if m.camera == camera and m.persons):
            assert message.position_frame == "odom"
            expected = sensor_bag.get_true_positions(get_header_stamp_ns(message))
            for person in message.persons:
                position = (person.position.x - sensor_bag.ODOMETRY_X_M, person.position.y)
                errors_m.append(np.linalg.norm(expected - position, axis=1).min())
                sources.append(person.position_sources & ~PositionSource.FLOOR)
        assert len(errors_m) >= 6 and np.median(errors_m) < 0.1
        assert np.mean(np.equal(sources, expected_source)) > 0.7


def test_unreachable_fixed_frame_is_logged(robot_bag, tmp_path, caplog):
    (tmp_path / "det.txt").write_text("1,-1,300,100,80,250,0.9\n")
    settings = Settings(fixed_frame="map")
    rgbt_mpt.track(robot_bag, tmp_path / "out.mcap", settings, detections=tmp_path / "det.txt")
    assert "fixed_frame is map: no transform from rgb to map" in caplog.text


def test_detection_scores_outside_0_to_1_give_one_track(tmp_path):
    lines = [f"{n},-1,{1300 + n},400,120,360,2.3" for n in (1, 2, 3)] + [
        "1,-1,600,400,100,310,-0.2"
    ]
    summary = rgbt_mpt.track(
        tmp_path, tmp_path / "out.txt", detections=write_sequence(tmp_path, lines)
    )
    assert (summary.people, summary.person_frames) == (1, 3)
    assert BoxTable(tmp_path / "out.txt").xyxy[:, 0] == pytest.approx(1302, abs=2)


def test_detections_beyond_the_sequence_are_refused(tmp_path):
    detections = write_sequence(tmp_path, ["4,-1,600,400,100,310,0.9"])
    with pytest.raises(BadInputError, match=r"up to frame 4, but .* has 3 frames"):
        rgbt_mpt.track(tmp_path, tmp_path / "out.txt", detections=detections)
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize("output_name", ["output", "video", "log", "detect"])
@pytest.mark.parametrize("input_name", ["robot/bag.mcap", "rig.yaml", "config.yaml", "link.mp4"])
def test_output_cannot_replace_an_input(robot_bag, tmp_path, output_name, input_name):
    source = shutil.copytree(robot_bag, tmp_path / "robot")
    rig = shutil.copy(robot_bag.with_name("rig.yaml"), tmp_path)
    (tmp_path / "config.yaml").write_text("overwrite: true")
    (tmp_path / "link.mp4").symlink_to(source / "bag.mcap")
    settings = Settings.from_file(tmp_path / "config.yaml").with_overrides(rig=str(rig))
    path = tmp_path / input_name
    content = path.read_bytes()
    with pytest.raises(BadInputError, match="input"):
        if output_name == "detect":
            rgbt_mpt.detect(source, path, "rgb", settings)
        else:
            outputs = {"output": tmp_path / "out.txt", output_name: path}
            rgbt_mpt.track(source, settings=settings, **outputs)
    assert path.read_bytes() == content
