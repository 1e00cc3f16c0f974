import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.detection import normalization
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig


@pytest.fixture(scope="module")
def scene():
    """A room with people, in centikelvin."""
    return SimulatedRig(Scene(seed=2)).render_image("thermal", 1)


def normalize_image(raw):
    return ThermalNormalizer(NormalizationConfig())(raw)


def to_centikelvin(celsius):
    return ((np.asarray(celsius) + 273.15) * 100).astype(np.uint16)


def add_region(scene, celsius, fraction):
    """Append rows at `celsius` that make up `fraction` of the result."""
    row_count = round(len(scene) * fraction / (1 - fraction))
    return np.vstack([scene, to_centikelvin(np.broadcast_to(celsius, (row_count, 160)))])


@given(st.floats(120, 380) | st.just(-273.15), st.floats(0.01, 0.4))
def test_extreme_region_does_not_change_the_rest_of_the_image(scene, celsius, fraction):
    image = normalize_image(add_region(scene, celsius, fraction))[: len(scene)]
    assert np.abs(image.astype(int) - normalize_image(scene)).mean() < 5


def test_fire_with_a_temperature_gradient_is_excluded(scene):
    image = normalize_image(add_region(scene, np.linspace(100, 350, 160), 0.15))[: len(scene)]
    assert np.abs(image.astype(int) - normalize_image(scene)).mean() < 5


def assert_no_region_is_excluded(images, monkeypatch):
    """Models of format 1 were trained without the exclusion."""
    actual = [normalize_image(image) for image in images]
    monkeypatch.setattr(normalization, "MIN_EXTREME_SPAN_NOISES", np.inf)
    for image, normalized in zip(images, actual, strict=True):
        assert np.array_equal(normalized, normalize_image(image))


def test_close_person_and_clear_sky_stay_in_the_window(scene, monkeypatch):
    wall = to_centikelvin(np.random.default_rng(0).normal(20, 0.05, (120, 160)))
    images = [
        scene,
        add_region(wall, np.linspace(28, 35, 160), 0.3),
        add_region(scene, -40, 0.3),
        add_region(scene, -40, 0.7),
        np.where(scene > np.percentile(scene, 70), 250, 10 + scene % 2).astype(np.uint8),
    ]
    assert_no_region_is_excluded(images, monkeypatch)


def test_real_16_bit_frames_have_no_excluded_region(data, monkeypatch):
    paths = sorted((data / "thermal16").glob("*.png"))
    assert paths
    assert_no_region_is_excluded([cv2.imread(str(path), -1) for path in paths], monkeypatch)


def test_noise_of_a_uniform_wall_is_not_amplified():
    wall = np.random.default_rng(0).normal(20, 0.05, (120, 160))
    assert normalize_image(wall).std() < 6


def test_window_is_smoothed_unless_the_units_change(scene):
    normalizer = ThermalNormalizer(NormalizationConfig())
    first = normalizer(scene, 0.0)
    assert normalizer(scene + 100, 0.1).mean() < first.mean() - 10
    assert np.abs(normalizer(scene / 100, 0.2).astype(int) - first).max() <= 1
