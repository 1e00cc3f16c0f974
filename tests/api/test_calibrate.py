from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from builders import write_images

import rgbt_mpt
from rgbt_mpt.calibration.stereo_import import measure_rig_offset_px
from rgbt_mpt.errors import RefusedError
from rgbt_mpt.frames import CAMERAS
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.simulation.simulated_rig import THERMAL_ROTATION_VECTOR, Scene, SimulatedRig

TURNING_SCENE = Scene(turn_rad=0.3, thermal_delay_s=0)


def write_stills(directory, scene, still_count, thermal_offset_s=0.0):
    simulated = SimulatedRig(scene)
    for camera, offset_s in zip(CAMERAS, (0, thermal_offset_s), strict=True):
        images = [simulated.render_image(camera, 7.3 * n + offset_s) for n in range(still_count)]
        write_images(directory / camera, images)
    return directory


def write_camchain(path, simulated, yaw_error_rad):
    camchain, pose = {}, np.eye(4)
    for index, camera in enumerate(CAMERAS):
        model = simulated.get_camera_model(camera)
        camchain[f"cam{index}"] = {
            "camera_model": "pinhole",
            "intrinsics": [model.fx, model.fy, model.cx, model.cy],
            "distortion_model": "none",
            "distortion_coeffs": [],
            "resolution": list(simulated.sizes[camera]),
        }
    pose[:3, :3] = cv2.Rodrigues(np.add(THERMAL_ROTATION_VECTOR, (0, yaw_error_rad, 0)))[0]
    camchain["cam1"]["T_cn_cnm1"] = pose.tolist()
    path.write_text(yaml.safe_dump(camchain))
    return path


def test_stills_from_a_turning_robot(cli, options, tmp_path):
    source = write_stills(tmp_path / "stills", TURNING_SCENE, 26)
    cli("calibrate", source, "--stills", "-o", tmp_path / "rig.yaml", *options)
    rig = Rig.load(tmp_path / "rig.yaml")
    assert measure_rig_offset_px(rig, SimulatedRig(TURNING_SCENE).rig) < 1
    assert rig.thermal_delay == 0


def test_wrongly_paired_stills_are_refused(settings, tmp_path):
    source = write_stills(tmp_path / "stills", TURNING_SCENE, 26, thermal_offset_s=7.3)
    with pytest.raises(RefusedError):
        rgbt_mpt.calibrate(source, tmp_path / "rig.yaml", settings.with_overrides(stills=True))


@pytest.mark.parametrize(("yaw_error_rad", "max_offset_px"), [(0, 1e-3), (0.04, 1)])
def test_imported_calibration_is_kept_or_corrected_without_people(
    cli, options, tmp_path, caplog, yaw_error_rad, max_offset_px
):
    scene = replace(TURNING_SCENE, people=0)
    source, simulated = write_stills(tmp_path / "stills", scene, 4), SimulatedRig(scene)
    camchain = write_camchain(tmp_path / "camchain.yaml", simulated, yaw_error_rad)
    cli(
        "calibrate",
        source,
        "--stills",
        "--calibration",
        camchain,
        "-o",
        tmp_path / "rig.yaml",
        *options,
    )
    assert measure_rig_offset_px(Rig.load(tmp_path / "rig.yaml"), simulated.rig) < max_offset_px
    assert ("thermal pixels off these images" in caplog.text) == bool(yaw_error_rad)


def test_points_give_a_rig_and_an_overlay(cli, tmp_path):
    source, true_rig = write_stills(tmp_path / "stills", Scene(), 1), SimulatedRig(Scene()).rig
    points = np.array([[99.0, 99], [500, 90], [520, 400], [110, 380]])
    np.savetxt(
        tmp_path / "p.csv", np.hstack([points, true_rig.points_to_thermal(points)]), delimiter=","
    )
    cli(
        "calibrate",
        source,
        "--points",
        tmp_path / "p.csv",
        "--delay",
        0.02,
        "-o",
        tmp_path / "rig.yaml",
    )
    rig = Rig.load(tmp_path / "rig.yaml")
    assert rig.homography == pytest.approx(true_rig.homography, abs=1e-3)
    assert rig.thermal_delay == 0.02
    assert cv2.imread(str(tmp_path / "rig-overlay.png")).std() > 10


def test_refusal_writes_nothing(cli, options, tmp_path):
    source = write_stills(tmp_path / "stills", Scene(people=0), 4)
    assert "walk" in cli(
        "calibrate", source, "--fps", 1, "-o", tmp_path / "rig.yaml", *options, status=3
    )
    assert [path.name for path in tmp_path.iterdir()] == ["stills"]


@pytest.mark.parametrize(
    "outputs",
    [
        ("-o", "matrix.csv"),
        ("-o", "config.yaml"),
        ("-o", "rig.yaml", "--overlay", "stills/rgb/1.png"),
        ("-o", "rig.png", "--overlay", "rig.png"),
    ],
)
def test_outputs_never_replace_an_input_or_each_other(cli, tmp_path, monkeypatch, outputs):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    monkeypatch.chdir(tmp_path)
    write_stills(tmp_path / "stills", Scene(), 1)
    np.savetxt("matrix.csv", np.diag([0.25, 0.25, 1]), delimiter=",")
    (tmp_path / "config.yaml").write_text("fps: 10\n")
    expected = read_files()
    inputs = ("stills", "--matrix", "matrix.csv", "--config", "config.yaml")
    assert "choose another" in cli("calibrate", *inputs, "--overwrite", *outputs, status=2)
    assert read_files() == expected
