import shutil
from pathlib import Path

import pytest

from rgbt_mpt.learning.labeling.default_teacher import DEFAULT_TEACHER, open_default_teacher


@pytest.fixture
def settings_with_teacher(settings, tmp_path):
    """A copy of the test detector has the teacher's name, in the detector's directory."""
    shutil.copy(settings.detector, tmp_path / DEFAULT_TEACHER)
    detector_path = shutil.copy(settings.detector, tmp_path / Path(settings.detector).name)
    return settings.with_overrides(detector=str(detector_path), rgb_input=640)


def test_teacher_is_used_only_within_its_time_budget(settings_with_teacher):
    assert open_default_teacher(settings_with_teacher, frame_count=1).uses_augmentation is False
    assert open_default_teacher(settings_with_teacher, frame_count=10**7) is None


@pytest.mark.parametrize(
    "overrides", [{"teacher_minutes": 0}, {"rgb_input": 320}, {"teacher": ["other.pt"]}]
)
def test_settings_disable_the_teacher(settings_with_teacher, overrides):
    assert open_default_teacher(settings_with_teacher.with_overrides(**overrides), 1) is None


def test_teacher_is_not_downloaded_for_a_named_detector(settings, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = settings.with_overrides(detector=str(tmp_path / "detector.pt"), rgb_input=640)
    assert open_default_teacher(settings, frame_count=1) is None
    assert not caplog.text and not any(tmp_path.iterdir())
