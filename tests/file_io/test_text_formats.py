import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.calibration.manual import load_rig_from_points
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.mot import SequenceInfo

SIZES = {"rgb": (640, 480), "thermal": (160, 120)}
POINTS = (
    "rgb_x,rgb_y,thermal_x,thermal_y\n0,0,0.5,0\n600,0,150.5,0\n600,400,150.5,100\n0,400,0.5,100\n"
)
RIG = """rgb_size: [640, 480]
thermal_size: [160, 120]
rgb_to_thermal: [[0.25, 0, 0], [0, 0.25, 0], [0, 0, 1]]
"""


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("text")

    def write_bytes(text, name="file.txt"):
        (directory / name).write_bytes(text.encode())
        return directory / name

    return write_bytes


def convert_to_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def test_point_columns_follow_the_header(write_file):
    swapped = "\n".join(",".join(np.roll(line.split(","), 2)) for line in POINTS.splitlines())
    expected = load_rig_from_points(write_file(POINTS), SIZES, 0)
    assert load_rig_from_points(write_file(swapped), SIZES, 0) == expected


def test_setting_names_and_choices_are_case_insensitive(write_file):
    assert Settings.from_file(write_file("Polarity:\xa0Black-Hot")).polarity == "black_hot"


def test_leading_zero_does_not_mean_octal(write_file):
    settings = Settings.from_file(write_file("epochs: 010\ndark_level: 040\nseed: 0x10"))
    assert (settings.epochs, settings.dark_level, settings.seed) == (10, 40, 16)


def test_yaml_and_ini_from_windows(write_file):
    assert Rig.load(write_file(convert_to_windows(RIG.upper()))) == Rig.aligned(*SIZES.values())
    path = write_file(convert_to_windows("[sequence]\nFRAMERATE = 8,7\n"), "seqinfo.ini")
    assert SequenceInfo.read(path.parent).framerate == 8.7


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("dark_levl: 3", "did you mean dark_level"),
        ("rgb_score: 2", "rgb_score: .* less than 1, got 2"),
        ("preset: leptn", "lepton"),
        ("seed: 1\nSeed: 2", "line 2: seed is given twice"),
        ("train_minutes: 1:30", "train_minutes: .* got '1:30'"),
        ("teacher: " + "[" * 5000, "deeper than the limit"),
        ("a: &a [1]\nb: [*a, *a]", "alias"),
        ("#" * (2 << 20), "larger than the limit"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
    ids=range(9),
)
def test_settings_error_names_the_cause(write_file, text, expected_error):
    with pytest.raises(BadInputError, match=expected_error):
        Settings.from_file(write_file(text))


def test_explicit_setting_overrides_its_preset():
    assert Settings(preset="lepton").picture_rows == 120
    settings = Settings(preset="black_hot").with_overrides(polarity="white_hot")
    assert settings.with_overrides(seed=1).polarity == "white_hot"
    assert Settings(preset="lepton").with_overrides(preset="boson").picture_rows == 0


@pytest.mark.parametrize(
    ("old", "new", "expected_error"),
    [
        ("[0, 0.25, 0]", "[0.5, 0, 0]", "singular"),
        ("[640, 480]", "[640]", "rgb_size"),
        ("rgb_size", "rgb_lens: {fx: 1, fx: 2}\nrgb_size", "fx is given twice"),
    ],
)
def test_rig_error_names_the_field(write_file, old, new, expected_error):
    with pytest.raises(BadInputError, match=expected_error):
        Rig.load(write_file(RIG.replace(old, new)))


@given(st.integers(0, 60), st.text(alphabet="0123456789.,;:-\t\n \"'[]{}e#%n=\0", max_size=12))
def test_edited_file_keeps_its_other_values_or_gives_a_one_line_error(write_file, index, insertion):
    cases = [
        (
            "rgb_size: [640, 480]\n",
            RIG.partition("\n")[2],
            lambda p: Rig.load(p).rgb_size,
            (640, 480),
        ),
        (
            "[Sequence]\nframeRate=30\n",
            "imWidth=9\n",
            lambda p: SequenceInfo.read(p.parent).framerate,
            30,
        ),
    ]
    for unedited, text, read_value, expected in cases:
        path = write_file(unedited + text[:index] + insertion + text[index:], "seqinfo.ini")
        try:
            assert read_value(path) == expected
        except BadInputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
