"""The parts of nodes/common that need no running node."""

import os
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common import dds_profile
from rgbt_mpt.nodes.common.node_settings import NODE_SETTINGS, resolve_node_settings
from rgbt_mpt.nodes.common.output_stamps import OutputStamps
from rgbt_mpt.nodes.common.stream_statistics import DropCounter, StreamStatistics
from rgbt_mpt.nodes.common.track_id_store import TrackIdStore
from rgbt_mpt.nodes.common.worker import Worker
from rgbt_mpt.settings import Settings

PUBLISHER_PROFILE_PATH = Path(__file__).parents[2] / "config/large_images.xml"


def test_every_setting_belongs_to_a_node_or_only_to_commands():
    used_names = set().union(*NODE_SETTINGS.values())
    assert used_names == set(Settings.model_fields) - {"overwrite", "camera", "teacher_minutes"}


@pytest.mark.parametrize(
    ("section", "extra_arguments", "is_accepted"),
    [
        ("/**", [], True),
        ("/robot/*", [], True),
        ("/robot/tracker", [], False),
        ("/**/tracker", [], False),
        ("/**", ["-p", "epochs:=3"], False),
    ],
)
def test_an_unused_setting_is_accepted_only_if_it_is_shared(
    tmp_path, section, extra_arguments, is_accepted
):
    (path := tmp_path / "params.yaml").write_text(f"{section}: {{ros__parameters: {{epochs: 3}}}}")
    arguments = ["--ros-args", "--params-file", str(path), *extra_arguments]
    if is_accepted:
        settings = resolve_node_settings("tracker", {"epochs": 3, "mode": "rgb"}, "", arguments)
        assert settings == Settings(mode="rgb")
    else:
        with pytest.raises(BadInputError, match=r"epochs is not a setting of the tracker.*student"):
            resolve_node_settings("tracker", {"epochs": 3}, "", arguments)


def test_a_config_file_serves_all_nodes_and_parameters_override_it(tmp_path):
    (path := tmp_path / "config.yaml").write_text("epochs: 3\ndark_level: 9\npreset: black_hot\n")
    settings = resolve_node_settings("tracker", {"dark_level": "20"}, str(path), [])
    assert (settings.dark_level, settings.polarity) == (20, "black_hot")
    assert resolve_node_settings("student", {}, str(path), []).epochs == 3


def test_worker_drops_the_oldest_job_and_survives_an_error():
    worker, values = Worker(queue_size=2), []
    started, released, finished = (threading.Event() for _ in range(3))
    worker.submit(lambda: (started.set(), released.wait(), Path("/missing/file").read_text()))
    started.wait()
    for job in (lambda: values.append(1), lambda: values.append(2), finished.set):
        worker.submit(job)
    released.set()
    assert finished.wait(10) and values == [2] and "/missing/file" in worker.error_message
    worker.stop()


def test_worker_stop_waits_for_the_running_job_and_discards_the_rest():
    worker, started, values = Worker(queue_size=2), threading.Event(), []
    worker.submit(lambda: (started.set(), worker.stop_event.wait(), values.append("running")))
    worker.submit(lambda: values.append("waiting"))
    started.wait()
    worker.stop()
    assert values == ["running"]


@given(st.lists(st.lists(st.integers(0, 400), max_size=8), min_size=1, max_size=4))
def test_no_track_id_repeats_after_a_restart(tmp_path_factory, increments_by_run):
    path, last_id = tmp_path_factory.mktemp("ids") / "robot/next_track_id", 0
    for increments in increments_by_run:
        store = TrackIdStore(path)
        assert store.first_id > last_id
        last_id = store.first_id
        for increment in increments:
            last_id += increment
            store.reserve(last_id)


@pytest.mark.parametrize("content", ["", "-4", "1e999", None])
def test_track_ids_start_at_the_clock_if_the_file_is_unusable(tmp_path, content):
    (path := tmp_path / "file").write_text(content or "")
    assert TrackIdStore(path / "not_a_directory" if content is None else path).first_id > 10**12


def test_stamps_increase_across_a_timeout_and_follow_a_clock_reset():
    stamps, second = OutputStamps(), 10**9
    stamps.register(100 * second, 100 * second)
    for now_ns in (101 * second, 104 * second):
        timeout_stamp_ns = stamps.get_timeout_stamp_ns()
        stamps.register(timeout_stamp_ns, now_ns)
    assert timeout_stamp_ns == 100 * second + 2
    assert stamps.register(103 * second, 104 * second - 50_000_000) == 104 * second + 1
    assert stamps.register(5 * second, 5 * second) == 5 * second


def test_stream_statistics_report_rate_and_latency_and_decay():
    statistics = StreamStatistics()
    for index in range(21):
        statistics.add_sample(index / 10, 0.5 if index == 7 else 0.02)
    expected = {"rate_hz": 10, "latency_ms": 20, "max_latency_ms": 500}
    assert statistics.get_values(2.05) == pytest.approx(expected)
    assert statistics.get_values(4.0)["rate_hz"] < 4
    assert statistics.get_values(9.0) == {"rate_hz": 0}


@pytest.mark.parametrize("has_sequence_numbers", [True, False])
def test_dropped_messages_are_counted(has_sequence_numbers):
    counter, indices = DropCounter(), [index for index in range(200) if index % 5 < 3]
    for index in indices:
        counter.add_message(index / 30, index if has_sequence_numbers else None)
    assert counter.dropped_count == indices[-1] + 1 - len(indices)
    assert counter.recent_drop_fraction == pytest.approx(0.4, abs=0.02)


def test_the_publisher_profile_declares_no_network_transport():
    root = ElementTree.parse(PUBLISHER_PROFILE_PATH).getroot()
    assert [element.text for element in root.findall(".//{*}type")] == ["SHM"]
    assert root.find(".//{*}useBuiltinTransports").text == "true"


@pytest.mark.parametrize(
    ("environment", "limit_bytes", "is_applied"),
    [
        ({}, 4 << 20, True),
        ({"ROS_LOCALHOST_ONLY": "0"}, 4 << 20, True),
        ({"ROS_LOCALHOST_ONLY": "1"}, 4 << 20, False),
        ({"FASTRTPS_DEFAULT_PROFILES_FILE": "user.xml"}, 4 << 20, False),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "SHM"}, 4 << 20, False),
        ({}, 212_992, False),
    ],
)
def test_the_subscriber_profile_never_overrides_the_user(environment, limit_bytes, is_applied):
    assert bool(dds_profile.create_subscriber_profile(environment, limit_bytes)) == is_applied


def test_the_subscriber_profile_is_not_inherited_by_child_processes():
    environment = dict(os.environ)
    with dds_profile.use_subscriber_profile():
        pass
    assert os.environ == environment
