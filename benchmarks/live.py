"""Real nodes on real DDS, fed simulated frames by this process, which uses the DDS defaults.

./run exec python benchmarks/live.py MODEL DATASET [PART ...]

MODEL is a student for 160x120 thermal. DATASET is read only by the part `training`. The parts are
thermal, overhead, large_images, large_images_best_effort, swap, inactive, training and memory.
Each takes under a minute, except memory, which takes 30 minutes and runs only if it is named.
"""

import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from std_srvs.srv import Trigger

from rgbt_mpt.nodes.common.conversions import action, create_image_message, create_time, msg
from rgbt_mpt.nodes.common.dds_profile import read_socket_buffer_limit_bytes
from rgbt_mpt.nodes.common.node_process import isolate_ros_domain, start_node
from rgbt_mpt.nodes.player import CameraPublisher
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

CLIP_DURATION_S = 2
WARM_UP_S = 4
NAMESPACES = (f"benchmark{index}" for index in count())


class Benchmark:
    def __init__(self, node, directory, qos):
        self.node, self.directory, self.processes = node, directory, []
        self.state = StateDirectory(Settings(state_dir=str(directory)), node.get_namespace())
        self.send_times_s, self.answer_times_s = {}, {}
        """By (camera, stamp in nanoseconds)."""
        self.core_count = 0.0
        self._cameras = CameraPublisher(node, qos)
        node.create_subscription(msg.TrackedPersons, "persons", self._record_answer, 100)

    def start(self, name, **parameters):
        namespace = self.node.get_namespace().strip("/")
        process = start_node(
            name, self.directory / "log", namespace, state_dir=self.directory, **parameters
        )
        self.processes.append(psutil.Process(process.pid))

    def play(self, scene, duration_s, cameras=("rgb", "thermal"), wait_for_subscribers=True):
        """Loop a short clip forward and backward. Measurement starts after `WARM_UP_S`."""
        rig = SimulatedRig(replace(scene, seconds=CLIP_DURATION_S))
        rates_hz = {"rgb": scene.rgb_hz, "thermal": scene.thermal_hz}
        clips = {
            camera: [create_image_message(f.image, 0, camera) for f in rig.read_frames([camera])]
            for camera in cameras
        }
        publishers = [self._cameras.images[camera] for camera in cameras]
        while wait_for_subscribers and not all(p.get_subscription_count() for p in publishers):
            time.sleep(0.1)
        schedule = sorted(
            (index / rates_hz[camera], camera, index)
            for camera in cameras
            for index in range(int((WARM_UP_S + duration_s) * rates_hz[camera]))
        )
        start_s, start_ns, start_cpu_s = time.perf_counter(), time.time_ns(), None
        self.send_times_s = {}
        for offset_s, camera, index in schedule:
            time.sleep(max(start_s + offset_s - time.perf_counter(), 0))
            clip, stamp_ns = clips[camera], start_ns + round(offset_s * 1e9)
            message = (clip + clip[-2:0:-1])[index % (2 * len(clip) - 2)]
            message.header.stamp = create_time(stamp_ns)
            if offset_s >= WARM_UP_S:
                start_cpu_s = start_cpu_s or self.cpu_s
                self.send_times_s[camera, stamp_ns] = time.perf_counter()
            self._cameras.images[camera].publish(message)
        self.core_count = (self.cpu_s - start_cpu_s) / duration_s
        time.sleep(0.3)

    @property
    def cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    @property
    def memory_mb(self):
        return [round(process.memory_info().rss / 1e6) for process in self.processes]

    def get_latencies_ms(self, camera):
        return [
            1e3 * (self.answer_times_s[key] - send_time_s)
            for key, send_time_s in self.send_times_s.items()
            if key[0] == camera and key in self.answer_times_s
        ]

    def print_report(self, title, camera):
        latencies_ms = self.get_latencies_ms(camera)
        sent_count = sum(key[0] == camera for key in self.send_times_s)
        median_ms, p99_ms = np.percentile(latencies_ms or [np.nan], [50, 99])
        print(
            f"{title}: {len(latencies_ms)} of {sent_count} answered; median {median_ms:.1f} ms, "
            f"p99 {p99_ms:.1f} ms; {self.core_count:.2f} cores; MB {self.memory_mb}",
            flush=True,
        )

    def _record_answer(self, message):
        self.answer_times_s[message.source, get_header_stamp_ns(message)] = time.perf_counter()


@contextmanager
def run_nodes(*names, qos=5, **parameters):
    node = rclpy.create_node("benchmark", namespace=next(NAMESPACES))
    executor = rclpy.executors.SingleThreadedExecutor()
    stop_event = threading.Event()

    def spin():
        while not stop_event.is_set():
            executor.spin_once(0.1)

    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        benchmark = Benchmark(node, Path(directory), qos)
        executor.add_node(node)
        pool.submit(spin)
        try:
            for name in names:
                benchmark.start(name, **parameters)
            yield benchmark
        finally:
            stop_event.set()
            for process in benchmark.processes:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
                    process.wait()
    executor.shutdown()


def measure_thermal(model, dataset):
    with run_nodes("tracker", model=model) as benchmark:
        benchmark.play(Scene(thermal_hz=30), 20, ["thermal"])
        benchmark.print_report("160x120 thermal at 30 Hz", "thermal")


def measure_overhead(model, dataset):
    """The latency on topics, minus that of `Pipeline.step` on the same frames at the same rate."""
    rate_hz = 15
    scene = Scene(seconds=CLIP_DURATION_S, rgb_hz=rate_hz, thermal_hz=rate_hz)
    for camera in ("thermal", "rgb"):
        with run_nodes("tracker", model=model) as benchmark:
            benchmark.play(scene, 6, [camera])
        pipeline, step_times_ms = Pipeline(Settings(model=model)), []
        clip = [frame for frame in SimulatedRig(scene).read_frames([camera]) if frame.image.size]
        for index, frame in enumerate(clip + clip[::-1]):
            time.sleep(-time.perf_counter() % (1 / rate_hz))
            start_s = time.perf_counter()
            pipeline.step(replace(frame, stamp_ns=index * 10**9 // rate_hz))
            step_times_ms.append(1e3 * (time.perf_counter() - start_s))
        topic_ms, step_ms = np.median(benchmark.get_latencies_ms(camera)), np.median(step_times_ms)
        print(
            f"{camera}: topic {topic_ms:.1f} ms, step {step_ms:.1f} ms, "
            f"so ROS adds {topic_ms - step_ms:.1f} ms"
        )


def measure_large_images(model, dataset):
    scene = Scene(rgb_size=(1920, 1080))
    print(f"net.core.rmem_max is {read_socket_buffer_limit_bytes()}")
    with run_nodes("tracker", "brightness", model=model, aligned=True) as benchmark:
        benchmark.play(scene, 10)
        benchmark.print_report("1080p at 30 Hz, lit", "rgb")
        benchmark.play(replace(scene, dark_s=(0, 1e9)), 10)
        benchmark.print_report("the same in the dark", "thermal")


def measure_large_images_best_effort(model, dataset):
    parameters = {"qos": qos_profile_sensor_data, "model": model, "aligned": True}
    with run_nodes("tracker", "brightness", **parameters) as benchmark:
        benchmark.play(Scene(rgb_size=(1920, 1080)), 10)
        benchmark.print_report("1080p at 30 Hz, lit, best effort", "rgb")


def measure_swap(model, dataset):
    def swap_and_roll_back():
        while not benchmark.send_times_s:
            time.sleep(0.1)
        benchmark.state.trained.promote_model(model_copy)
        benchmark.start("student", train_after_frames=0)
        time.sleep(10)
        assert benchmark.state.received.current, "the tracker has not received the model"
        rollback_client.call_async(Trigger.Request())

    with run_nodes("tracker") as benchmark, ThreadPoolExecutor() as pool:
        model_copy = shutil.copytree(model, benchmark.directory / "model")
        rollback_client = benchmark.node.create_client(Trigger, "rollback")
        future = pool.submit(swap_and_roll_back)
        benchmark.play(Scene(thermal_hz=30), 15, ["thermal"])
        future.result()
        answer_times_s = map(benchmark.answer_times_s.get, benchmark.send_times_s)
        gap_ms = 1e3 * np.diff(sorted(filter(None, answer_times_s))).max()
        title = f"swap and rollback at 30 Hz, longest gap {gap_ms:.0f} ms"
        benchmark.print_report(title, "thermal")


def measure_inactive(model, dataset):
    with run_nodes("tracker", model=model) as benchmark:
        client = benchmark.node.create_client(ChangeState, "tracker/change_state")
        client.wait_for_service()
        transition = Transition(id=Transition.TRANSITION_DEACTIVATE)
        assert client.call(ChangeState.Request(transition=transition)).success
        benchmark.play(Scene(), 10, wait_for_subscribers=False)
        print(f"inactive, with both cameras publishing: {benchmark.core_count:.3f} cores")


def measure_training(model, dataset):
    with run_nodes("tracker", "student", train_after_frames=0) as benchmark:
        shutil.copytree(dataset, benchmark.state.dataset)
        client, progress = ActionClient(benchmark.node, action.Train, "train"), [0.0]
        client.wait_for_server()
        client.send_goal_async(
            action.Train.Goal(), lambda message: progress.append(message.feedback.progress)
        )
        benchmark.play(Scene(), 30, ["thermal"])
        benchmark.print_report(f"8.7 Hz while a student trains to {progress[-1]:.0%}", "thermal")


def measure_memory(model, dataset):
    with run_nodes("tracker", "brightness", model=model, aligned=True) as benchmark:
        for minute in range(1, 31):
            scene = Scene(seed=minute, rgb_hz=15, dark_s=(0, 1e9 * (minute % 2)))
            benchmark.play(scene, 60 - WARM_UP_S)
            benchmark.answer_times_s.clear()
            if minute in (2, 10, 20, 30):
                print(f"minute {minute}: MB {benchmark.memory_mb}", flush=True)


if __name__ == "__main__":
    parts = {
        name.removeprefix("measure_"): function
        for name, function in list(globals().items())
        if name.startswith("measure_")
    }
    isolate_ros_domain()
    rclpy.init(args=[])
    for part in sys.argv[3:] or [name for name in parts if name != "memory"]:
        parts[part](*sys.argv[1:3])
