"""One scene, encoded as each thermal camera delivers it, must yield the same tracks."""

import cv2
import numpy as np
import pytest
from builders import make_compressed_message, make_frame, make_raw_message

from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.frames import Frame
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.settings import Settings, ThermalSettings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.image_decoding import create_frame_from_message
from rgbt_mpt.sources.palettes import get_palette_colors
from rgbt_mpt.sources.thermal_decoding import MissingSettingError, ThermalDecoder


def to_gray(celsius):
    return np.clip((celsius - 15) * 12.75, 0, 255).round().astype(np.uint8)


def to_centikelvin(celsius):
    return ((celsius + 273.15) * 100).astype(np.uint16)


def to_false_color(celsius, palette):
    return get_palette_colors(palette)[to_gray(celsius)].round().astype(np.uint8)


def make_centikelvin_message(celsius):
    return make_raw_message(to_centikelvin(celsius), "mono16")


def make_telemetry_message(celsius):
    telemetry = np.random.default_rng(0).choice([0, 14, 65000], (2, 160)).astype(np.uint16)
    return make_raw_message(np.vstack([to_centikelvin(celsius), telemetry]), "mono16")


def to_stacked_data(celsius):
    return ((cv2.resize(celsius, (256, 192)) + 273.15) * 64).astype("<u2")


def make_stacked_message(celsius, extra_row_indices=()):
    preview = np.dstack([to_gray(cv2.resize(celsius, (256, 192))), np.full((192, 256), 128, "u1")])
    image = np.vstack([preview, to_stacked_data(celsius)[..., None].view(np.uint8)])
    return make_raw_message(np.insert(image, list(extra_row_indices), 0, axis=0), "yuv422_yuy2")


def corrupt_pixels(celsius, value):
    is_corrupt = np.random.default_rng(1).random(celsius.shape) < 0.002
    return np.where(is_corrupt, value, celsius).astype(np.float32)


def add_stove(celsius):
    celsius = celsius.copy()
    celsius[:6, :8] = 300
    return celsius


ENCODERS = {
    "boson mono8": lambda c: make_raw_message(to_gray(c), "mono8"),
    "boson counts": lambda c: make_raw_message((c * 40 + 21000).astype(np.uint16), "16UC1"),
    "boson signed": lambda c: make_raw_message((c * 100 - 2500).astype(np.int16), "16SC1"),
    "per-frame min-max scaling": lambda c: make_raw_message(
        cv2.normalize(c, None, 0, 65535, cv2.NORM_MINMAX).astype(np.uint16), "mono16"
    ),
    "optris": lambda c: make_raw_message((c * 10 + 1000).round().astype(np.uint16), "mono16"),
    "seek": lambda c: make_raw_message(c, "32FC1"),
    "flir one": lambda c: make_raw_message((c * 48 + 1940).astype(np.uint16), "16UC1"),
    "big-endian, padded": lambda c: make_raw_message(
        to_centikelvin(c), "mono16", big_endian=True, padding=6
    ),
    "gray as rgb8": lambda c: make_raw_message(np.dstack([to_gray(c)] * 3), "rgb8"),
    "16-bit png": lambda c: make_compressed_message(
        to_centikelvin(c), ".png", "mono16; png compressed "
    ),
    "nan": lambda c: make_raw_message(corrupt_pixels(c, np.nan), "32FC1"),
    "dead pixels": lambda c: make_centikelvin_message(corrupt_pixels(c, -273.15)),
    "hot pixels": lambda c: make_centikelvin_message(corrupt_pixels(c, 380)),
    "stove": lambda c: make_centikelvin_message(add_stove(c)),
    "ironblack": lambda c: make_raw_message(to_false_color(c, "ironblack"), "bgr8"),
}
PRESET_ENCODERS = {
    "lepton": make_telemetry_message,
    "infiray_p2": make_stacked_message,
    "ironbow": lambda c: make_raw_message(to_false_color(c, "iron"), "bgr8"),
    "black_hot": lambda c: make_raw_message(255 - to_gray(c), "mono8"),
}


@pytest.fixture(scope="module", params=["simulated", "camel"])
def scene(request):
    """The settings, and 160x120 images in degrees Celsius."""
    if request.param == "simulated":
        rig = SimulatedRig(Scene(seed=2))
        images = [rig.render_image("thermal", index / 9) / 100 - 273.15 for index in range(60)]
        return request.getfixturevalue("settings"), np.float32(images)
    source = open_source(request.getfixturevalue("data") / "camel/camel-05", Settings(), "thermal")
    images = [
        cv2.resize(frame.image, (160, 120), interpolation=cv2.INTER_AREA)
        for frame in list(source.read_frames())[::3]
    ]
    return request.getfixturevalue("coco"), np.float32(images) / 12.75 + 15


def count_tracked_boxes(scene, encode, **overrides):
    settings, images = scene
    pipeline = Pipeline(settings.with_overrides(mode="thermal", thermal_input=320, **overrides))
    frames = (
        create_frame_from_message("thermal", encode(celsius), round(index * 1e9 / 9))
        for index, celsius in enumerate(images)
    )
    return sum(len(pipeline.step(frame).tracks) for frame in frames)


@pytest.fixture(scope="module")
def expected_box_count(scene):
    box_count = count_tracked_boxes(scene, make_centikelvin_message)
    assert box_count > 100
    return box_count


@pytest.fixture(scope="module")
def celsius():
    return np.float32(SimulatedRig(Scene(seed=2)).render_image("thermal", 1) / 100 - 273.15)


@pytest.mark.parametrize("name", ENCODERS)
def test_tracks_are_independent_of_units_and_encoding(scene, expected_box_count, name):
    assert count_tracked_boxes(scene, ENCODERS[name]) == pytest.approx(expected_box_count, rel=0.03)


@pytest.mark.parametrize("preset", PRESET_ENCODERS)
def test_preset_restores_the_reference_tracks(scene, expected_box_count, preset):
    box_count = count_tracked_boxes(scene, PRESET_ENCODERS[preset], preset=preset)
    assert box_count == pytest.approx(expected_box_count, rel=0.03)


def test_uniform_wall_yields_no_tracks(scene):
    walls = np.float32(20 + np.random.default_rng(0).normal(0, 0.05, (20, 120, 160)))
    assert count_tracked_boxes((scene[0], walls), make_centikelvin_message) == 0


def test_telemetry_rows_require_the_lepton_preset(celsius):
    with pytest.raises(MissingSettingError, match="lepton") as caught:
        _ = make_frame("thermal", make_telemetry_message(celsius)).image
    assert (caught.value.name, caught.value.value) == ("preset", "lepton")


@pytest.mark.parametrize("extra_row_indices", [(), (384, 384), (192, 192), (0, 0), (192, 384)])
def test_stacked_frame_requires_a_preset_that_extracts_the_data(celsius, extra_row_indices):
    message = make_stacked_message(celsius, extra_row_indices)
    with pytest.raises(MissingSettingError, match="topdon_tc001") as caught:
        _ = make_frame("thermal", message).image
    frame = make_frame("thermal", message, preset=caught.value.value)
    assert frame.size == (256, 192) and np.array_equal(frame.image, to_stacked_data(celsius))


@pytest.mark.parametrize("size", [(160, 122), (256, 384), (256, 386)])
def test_ordinary_image_of_a_special_size_is_accepted(celsius, size):
    frame = make_frame("thermal", make_centikelvin_message(cv2.resize(celsius, size)))
    assert frame.image.shape == size[::-1]


def test_decoding_is_idempotent(celsius):
    decoder = ThermalDecoder(ThermalSettings(polarity="black_hot"))
    frame = decoder.decode(decoder.decode(Frame.of("thermal", 0, celsius)))
    assert np.array_equal(frame.image, -celsius)


def test_real_16_bit_frames_keep_their_contrast(data):
    paths = sorted((data / "thermal16").glob("*.png"))
    assert paths
    for path in paths:
        raw = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        assert len(np.unique(ThermalNormalizer(NormalizationConfig())(raw))) > 100
