import cv2
import numpy as np
import pytest

from rgbt_mpt.frames import Frame
from rgbt_mpt.settings import PALETTES, ThermalSettings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.palettes import get_palette_colors, match_palette, sample_colors
from rgbt_mpt.sources.thermal_decoding import MissingSettingError, ThermalDecoder


@pytest.fixture(scope="module")
def levels():
    image = SimulatedRig(Scene(seed=2)).render_image("thermal", 1)
    return cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def apply_palette(levels, palette):
    return get_palette_colors(palette)[levels].round().astype(np.uint8)


def decode_image(image, decoder=None):
    return (
        (decoder or ThermalDecoder(ThermalSettings())).decode(Frame.of("thermal", 0, image)).image
    )


def measure_error(image, expected):
    return np.abs(image.astype(int) - expected).mean()


@pytest.mark.parametrize("palette", PALETTES)
def test_palette_is_detected_and_inverted(levels, palette):
    decoder = ThermalDecoder(ThermalSettings())
    assert measure_error(decode_image(apply_palette(levels, palette), decoder), levels) < 2
    assert decoder.detected_palette == palette


@pytest.mark.parametrize("palette", ["iron", "ironblack", "inferno", "jet"])
def test_palette_is_detected_after_jpeg_compression(levels, palette):
    jpeg = cv2.imencode(".jpg", apply_palette(cv2.resize(levels, (320, 240)), palette))[1]
    match = match_palette(sample_colors(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))
    assert match.name == palette and match.is_unambiguous


@pytest.mark.parametrize("palette", sorted(set(PALETTES) - {"ironblack"}))
def test_palette_of_real_images_is_detected(data, palette):
    for path in sorted((data / "msrs/night/thermal").iterdir())[::40]:
        image = apply_palette(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), palette)
        assert match_palette(sample_colors(image)).name == palette


def test_detected_palette_persists_until_the_frames_contradict_it(levels):
    decoder = ThermalDecoder(ThermalSettings())
    cold_levels = levels // 3  # only the gray half of ironblack
    for expected, palette in [(levels, "ironblack"), (cold_levels, "ironblack"), (levels, "jet")]:
        assert measure_error(decode_image(apply_palette(expected, palette), decoder), expected) < 2
    assert np.array_equal(decode_image(np.dstack([levels] * 3), decoder), levels)


def test_ambiguous_colors_are_rejected_unless_the_palette_is_set():
    # The ramp from red to yellow rises in hot and in rainbow, and falls in jet.
    expected = np.tile(np.linspace(100, 190, 160).astype(np.uint8), (120, 1))
    noise = np.random.default_rng(0).normal(0, 4, (120, 160, 3))
    image = np.clip(apply_palette(expected, "hot") + noise, 0, 255).astype(np.uint8)
    with pytest.raises(MissingSettingError, match=r"set palette to \w+ or \w+"):
        decode_image(image)
    decoder = ThermalDecoder(ThermalSettings(palette="hot"))
    assert measure_error(decode_image(image, decoder), expected) < 2


def test_palette_none_rejects_false_color_and_names_the_palette(levels):
    decoder = ThermalDecoder(ThermalSettings(palette="none"))
    with pytest.raises(MissingSettingError) as caught:
        decode_image(apply_palette(levels, "magma"), decoder)
    assert (caught.value.name, caught.value.value) == ("palette", "magma")


def test_natural_color_image_is_rejected_as_thermal():
    colors = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    with pytest.raises(MissingSettingError, match="swapped"):
        decode_image(cv2.resize(colors, (160, 120)))


@pytest.mark.parametrize("color", [(0, 0, 255), (0, 255, 0), (255, 0, 0), (128, 0, 128)])
def test_colored_overlay_on_grayscale_is_not_a_palette(levels, color):
    image = cv2.copyMakeBorder(
        np.dstack([levels] * 3), 8, 8, 8, 8, cv2.BORDER_CONSTANT, value=color
    )
    cv2.putText(image, "36.5 C", (30, 70), cv2.FONT_HERSHEY_SIMPLEX, 0.7, color, 2)
    assert np.array_equal(decode_image(image), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
