"""Calibration accuracy, and refusals of unrelated streams. Needs RGBT_MPT_DATA.

python benchmarks/calibration.py [warped | mirrored | unrelated | stills | simulated]...
"""

import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np

import rgbt_mpt
from rgbt_mpt.calibration.frame_buffer import CalibrationBuffer
from rgbt_mpt.calibration.solver import solve_rig
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.errors import RefusedError
from rgbt_mpt.frames import Frame
from rgbt_mpt.geometry.rotation import get_rotation_matrix, rotate_size
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.factory import open_source

DATA_DIRECTORY = Path(os.environ["RGBT_MPT_DATA"])
CLIPS = sorted(path for path in (DATA_DIRECTORY / "m3svd").iterdir() if path.is_dir())
SETTINGS = Settings(overwrite=True)
CLIP_SIZE = (640, 480)
DOWNSCALING = np.diag([0.25, 0.25, 1])
REFLECTION = np.array([[-1, 0, CLIP_SIZE[0]], [0, 1, 0], [0, 0, 1.0]])
RANDOM_RIG_COUNT = 30
SCENES = {
    "static": Scene(),
    "turning": Scene(turn_rad=0.3, thermal_delay_s=-0.4),
    "turning, 3 Hz": Scene(seconds=30, turn_rad=0.3, rgb_hz=3, thermal_hz=3.3),
    "turning, 1 Hz": Scene(seconds=60, turn_rad=0.3, rgb_hz=1, thermal_hz=1.1),
    "turning, RGB 1 Hz": Scene(seconds=40, turn_rad=0.3, rgb_hz=1, thermal_hz=15.3),
    "turning, 0.2 Hz": Scene(seconds=300, turn_rad=0.3, rgb_hz=0.2, thermal_hz=0.2),
    "baseline 5 cm": Scene(baseline_m=0.05, ranges_m=(1, 6), furniture=False),
    "baseline 10 cm": Scene(baseline_m=0.1, ranges_m=(1, 6), furniture=False),
}


@cache
def load_images(clip, camera):
    return [frame.image for frame in open_source(clip, SETTINGS, None).read_frames([camera])]


def create_rig(warp, quarter_turns=0, delay_s=0.0):
    """Return the rig of a clip whose thermal side is warped, rotated and downscaled to 160 px."""
    return Rig(
        rgb_size=CLIP_SIZE,
        thermal_size=rotate_size((160, 120), quarter_turns),
        rgb_to_thermal=DOWNSCALING @ get_rotation_matrix(CLIP_SIZE, quarter_turns) @ warp,
        thermal_delay=delay_s,
    )


def sample_rig(random):
    scale, roll_deg = random.uniform(0.95, 1.35), random.uniform(-8, 8)
    centering = np.array([[1, 0, 320], [0, 1, 240], [0, 0, 1.0]])
    warp = np.eye(3)
    warp[:2] = cv2.getRotationMatrix2D((0, 0), roll_deg, scale)
    warp[:2, 2], warp[2, :2] = random.uniform(-35, 35, 2), random.uniform(-1e-4, 1e-4, 2)
    warp[0] *= -1 if random.random() < 0.25 else 1
    quarter_turns = random.choice([0, 0, 0, 0, 1, 2, 3])
    return create_rig(
        centering @ warp @ np.linalg.inv(centering), quarter_turns, random.uniform(-1, 1)
    )


def iterate_warped_frames(rgb_clip, thermal_clip, rig, thermal_stride=1):
    half_pixel = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = np.linalg.inv(DOWNSCALING @ half_pixel) @ rig.homography @ half_pixel
    size = np.multiply(rig.thermal_size, 4).tolist()
    pairs = zip(load_images(rgb_clip, "rgb"), load_images(thermal_clip, "thermal"), strict=False)
    for index, (rgb, thermal) in enumerate(pairs):
        yield Frame.of("rgb", 10 + index / 30, rgb)
        if index % thermal_stride == 0:
            warped = cv2.warpPerspective(thermal, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            small = cv2.resize(warped, rig.thermal_size, interpolation=cv2.INTER_AREA)
            yield Frame.of("thermal", 10 + index / 30 + rig.thermal_delay, small)


def calibrate_frames(frames):
    buffer = CalibrationBuffer(CameraDetectors(SETTINGS), SETTINGS, {})
    for frame in frames:
        buffer.add_frame(frame)
    try:
        return solve_rig(buffer)
    except RefusedError as error:
        print("  refused:", error)
        return None


def report_errors(name, rig, true_rig):
    """Print and return the mean error over the shared field of view in px, and the delay error."""
    if rig is None:
        print(f"{name}: refused")
        return None
    points = np.mgrid[0.025:1:0.05, 0.025:1:0.05].reshape(2, -1).T * rig.rgb_size
    expected = true_rig.points_to_thermal(points)
    is_shared = ((expected >= 0) & (expected <= rig.thermal_size)).all(axis=1)
    error_px = np.linalg.norm(rig.points_to_thermal(points) - expected, axis=1)[is_shared].mean()
    delay_error_ms = 1e3 * (rig.thermal_delay - true_rig.thermal_delay)
    print(
        f"{name}: {error_px:.2f} px, {delay_error_ms:+.0f} ms, parallax {rig.parallax}", flush=True
    )
    return error_px, abs(delay_error_ms)


def measure_warped(seeds=range(RANDOM_RIG_COUNT)):
    results = []
    for seed in seeds:
        clip, true_rig = CLIPS[seed % len(CLIPS)], sample_rig(np.random.default_rng(seed))
        rig = calibrate_frames(iterate_warped_frames(clip, clip, true_rig, (1, 3)[seed % 2]))
        results.append(report_errors(f"{clip.name} rig {seed}", rig, true_rig))
    solved = np.array([result for result in results if result])
    print(
        f"solved {len(solved)} of {len(results)}; "
        f"px, ms: mean {solved.mean(0)}, worst {solved.max(0)}"
    )


def measure_mirrored(clips=CLIPS):
    for clip in clips:
        for name, warp in (("unwarped", np.eye(3)), ("mirrored", REFLECTION)):
            rig = calibrate_frames(iterate_warped_frames(clip, clip, create_rig(warp)))
            report_errors(f"{clip.name} {name}", rig, create_rig(warp))


def measure_unrelated():
    streams = [
        iterate_warped_frames(*clips, create_rig(np.eye(3))) for clips in permutations(CLIPS, 2)
    ]
    accepted_count = sum(calibrate_frames(frames) is not None for frames in streams)
    print(f"unrelated pairs accepted: {accepted_count} of {len(streams)}")


def write_stills(split, directory, index_shift):
    """Write mid3k at 160x128, with each thermal image `index_shift` stills after its RGB image."""
    paths = sorted((DATA_DIRECTORY / "mid3k" / split / "thermal").iterdir())
    (directory / "thermal").mkdir(parents=True)
    (directory / "rgb").symlink_to((DATA_DIRECTORY / "mid3k" / split / "rgb").resolve())
    for path, shifted in zip(paths, paths[index_shift:] + paths[:index_shift], strict=True):
        image = cv2.resize(cv2.imread(str(shifted), 0), (160, 128), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(directory / "thermal" / f"{path.stem}.png"), image)


def measure_stills():
    true_rig = Rig.load(DATA_DIRECTORY / "mid3k/rig-160x128.yaml")
    published = DATA_DIRECTORY / "mid3k/calibration/color_thermal.yaml"
    for name, split, index_shift, is_stills, calibration in (
        ("train, --stills", "train", 0, True, None),
        ("test, --stills", "test", 0, True, None),
        ("train, by its stamps", "train", 0, False, None),
        ("train, --calibration", "train", 0, True, published),
        ("train, paired wrongly", "train", 1, True, None),
    ):
        with tempfile.TemporaryDirectory() as directory:
            source, output, rig = Path(directory, split), Path(directory, "rig.yaml"), None
            write_stills(split, source, index_shift)
            with suppress(RefusedError):
                settings = SETTINGS.with_overrides(stills=is_stills)
                rig = rgbt_mpt.calibrate(source, output, settings, calibration=calibration)
        report_errors(f"mid3k {name}", rig, true_rig)


def measure_simulated(names=tuple(SCENES)):
    for name in names:
        simulated = SimulatedRig(SCENES[name])
        report_errors(
            f"simulated, {name}", calibrate_frames(simulated.read_frames()), simulated.rig
        )


if __name__ == "__main__":
    benchmarks = {
        "warped": measure_warped,
        "mirrored": measure_mirrored,
        "unrelated": measure_unrelated,
        "stills": measure_stills,
        "simulated": measure_simulated,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
