from pathlib import Path

import pytest

from rgbt_mpt.cli.reference import render_reference_page
from rgbt_mpt.rig.rig import Rig

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_invalid_input_gives_one_error_line_and_no_output(
    cli, options, recordings, dataset, tmp_path
):
    bag, output_options = recordings / "dark", ["-o", tmp_path / "out", *options]
    (tmp_path / "empty/rgb").mkdir(parents=True)
    Rig.aligned((1920, 1080), (160, 120)).save(tmp_path / "other.yaml")
    for label_path in dataset.glob("labels/*/*"):
        label_path.write_text("")
    paths_before = set(tmp_path.iterdir())
    for arguments, expected_text in [
        (["track", tmp_path / "missing"], "no such file"),
        (["track", bag, "--rgb-topic", "/missing"], "/rgb/image/compressed"),
        (["track", tmp_path / "empty"], "no images"),
        (["track", bag, "--rig", tmp_path / "other.yaml"], "1920x1080"),
        (["track", bag, "--model", tmp_path / "empty"], "model.yaml"),
        (["track", bag, "--rgb-score", "7"], "rgb_score"),
        (["track", bag, "--epochs", "7"], "--epochs"),
        (["track", bag, "--mode", "fused"], "--rig"),
        (["label", bag], "--aligned"),
        (["train", dataset], "no pe"),
    ]:
        assert expected_text in cli(*arguments, *output_options, status=2)
    assert set(tmp_path.iterdir()) == paths_before


def test_existing_output_requires_overwrite(cli, options, recordings, tmp_path):
    (output := tmp_path / "tracks.txt").write_text("user data")
    assert "--overwrite" in cli("track", recordings / "dark", "-o", output, *options, status=2)
    assert output.read_text() == "user data"


@pytest.mark.parametrize(
    "command", [["track"], ["detect", "--camera", "rgb"], ["check"], ["calibrate"]], ids=" ".join
)
def test_output_cannot_replace_the_config_file(cli, options, recordings, tmp_path, command):
    (config_path := tmp_path / "settings.png").write_text("seed: 1\n")
    arguments = [recordings / "dark", "--config", config_path, "-o", config_path, "--overwrite"]
    assert "input" in cli(*command, *arguments, *options, status=2)
    assert config_path.read_text() == "seed: 1\n"


def test_reference_page_is_current():
    assert (REPOSITORY_ROOT / "docs/reference.md").read_text() == render_reference_page(), (
        "python -m rgbt_mpt.cli.reference > docs/reference.md"
    )
