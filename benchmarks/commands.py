"""Each command's time and peak memory, on small and large simulated recordings.

python benchmarks/commands.py DIRECTORY MODEL [start | long | large | review ...]
"""

import re
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.simulation.export import write_bag
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig

# The command prints its own peak memory, because rusage would include the parent's.
MEASURING_SCRIPT = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("rgbt_mpt", run_name="__main__")
"""
PLAYWRIGHT_IDLE_S = 0.5


def measure_command(name, *arguments):
    start_s = time.perf_counter()
    command = [sys.executable, "-c", MEASURING_SCRIPT, *map(str, arguments)]
    peak_kb = int(re.search(r"VmHWM:\s+(\d+)", subprocess.check_output(command, text=True))[1])
    print(f"{name}: {time.perf_counter() - start_s:.2f} s, {peak_kb / 1e3:.0f} MB", flush=True)


class LoopedRig(SimulatedRig):
    """Renders ten seconds once, because rendering an hour takes longer than reading it."""

    def __init__(self, scene):
        super().__init__(scene)
        self._render_cached = cache(super().render_image)

    def render_image(self, camera, time_s):
        return self._render_cached(camera, round(time_s % 10, 3))


def prepare_recording(directory, name, scene):
    """Write the bag once, and return the command-line arguments that name it and its rig."""
    if not (directory / name).exists():
        write_bag(LoopedRig(scene), directory / name)
    LoopedRig(scene).rig.save(directory / "rig.yaml")
    return directory / name, "--rig", directory / "rig.yaml", "--overwrite"


def measure_start(directory, model):
    measure_command("--help", "--help")
    source = directory / "one-frame"
    (source / "thermal").mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(source / "thermal/1.png"), SimulatedRig(Scene()).render_image("thermal", 0))
    options = ("--model", model, "-o", directory / "tracks.txt", "--overwrite")
    measure_command("track, one frame", "track", source, *options)


def measure_long(directory, model):
    for minutes in (1, 10, 100):
        scene = Scene(60 * minutes, rgb_size=(320, 240), rgb_hz=4, thermal_hz=4)
        source = prepare_recording(directory, f"{minutes}-minutes", scene)
        options = ("--model", model, "--rgb-input", 160, "--thermal-input", 160)
        for command, output in (("track", "tracks.txt"), ("label", "labels")):
            name = f"{command}, {minutes} min"
            measure_command(name, command, *source, *options, "-o", directory / output)


def measure_large(directory, model):
    scene = Scene(10, people=8, rgb_size=(1920, 1080), thermal_size=(640, 512), thermal_hz=30)
    source = prepare_recording(directory, "1080p", scene)
    track = ("track", *source, "--model", model, "-o", directory / "tracks.txt")
    for name, arguments in {
        "check": ("check", *source, "-o", directory / "sheet.png"),
        "calibrate": ("calibrate", source[0], "--overwrite", "-o", directory / "calibrated.yaml"),
        "track": track,
        "track --video": (*track, "--video", directory / "tracks.mp4"),
        "label": ("label", *source, "-o", directory / "large-labels"),
    }.items():
        measure_command(f"{name}, 1080p", *arguments)


def measure_review(directory, model):
    from playwright.sync_api import sync_playwright

    if not (directory / "boxes").exists():
        _write_random_dataset(directory / "boxes")
    command = [sys.executable, "-m", "rgbt_mpt", "review", directory / "boxes"]
    start_s = time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        url = re.search(r"http\S+", server.stdout.readline())[0]
        print(f"review, 50,000 boxes: server ready after {time.perf_counter() - start_s:.1f} s")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_s = time.perf_counter()
        page.goto(url, wait_until="networkidle")
        print(f"first screen after {time.perf_counter() - start_s - PLAYWRIGHT_IDLE_S:.2f} s")
        server.terminate()


def _write_random_dataset(directory):
    dataset, random = Dataset.create(directory, NormalizationConfig()), np.random.default_rng(0)
    for index in range(2500):
        corners = random.uniform(0, 80, (20, 2))
        xyxy, scores = np.hstack([corners, corners + (14, 36)]), random.uniform(0.1, 1, 20)
        dataset.add(
            str(index),
            random.integers(0, 255, (120, 160), np.uint8),
            Labels.from_detections(Detections(xyxy=xyxy, scores=scores), "rgb", np.arange(1, 21)),
            has_rgb_labels=True,
            is_validation=False,
            segment_id=str(index // 25),
            stamp_s=index,
        )


if __name__ == "__main__":
    for part in sys.argv[3:] or ["start", "long", "large", "review"]:
        globals()[f"measure_{part}"](Path(sys.argv[1]), sys.argv[2])
