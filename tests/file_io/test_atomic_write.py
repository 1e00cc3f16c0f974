import stat
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import (
    validate_output_directory,
    validate_output_path,
    write_atomically,
    write_text,
)


class ExampleManifest(BaseModel):
    format: Literal[1]


MANIFEST = ("dataset.yaml", ExampleManifest)


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def read_tree(root):
    files = filter(Path.is_file, root.rglob("*"))
    return {str(path.relative_to(root)): path.read_text() for path in files}


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    "output", ["rig.yaml", "bag/../rig.yaml", "link.yaml", "bag/bag.mcap", "disk/split.mcap"]
)
def test_output_file_must_not_replace_an_input(tmp_path, output):
    write_tree(tmp_path, {"rig.yaml": "", "bag/bag.mcap": "", "disk/split.mcap": ""})
    (tmp_path / "link.yaml").symlink_to("rig.yaml")
    (tmp_path / "bag/split.mcap").symlink_to("../disk/split.mcap")
    inputs = [None, "", "hf:owner/name", tmp_path / "bag", str(tmp_path / "rig.yaml")]
    with pytest.raises(BadInputError, match=r"of the input|replace the input"):
        validate_output_path(tmp_path / output, overwrite=True, inputs=inputs)
    validate_output_path(tmp_path / "bag/tracks.txt", overwrite=False, inputs=inputs)


def test_output_directory_must_not_contain_an_input(tmp_path):
    write_tree(tmp_path, {"dataset.yaml": "format: 1", "rig.yaml": ""})
    validate_output_directory(tmp_path, overwrite=True, manifest=MANIFEST)
    with pytest.raises(BadInputError, match="replace the input"):
        validate_output_directory(
            tmp_path, overwrite=True, manifest=MANIFEST, inputs=[tmp_path / "rig.yaml"]
        )


def test_existing_outputs_require_overwrite(tmp_path):
    write_tree(tmp_path, {"dataset.yaml": "format: 1"})
    with pytest.raises(BadInputError, match="pass --overwrite"):
        validate_output_directory(tmp_path, overwrite=False, manifest=MANIFEST)
    with pytest.raises(BadInputError, match="pass --overwrite"):
        validate_output_path(tmp_path / "dataset.yaml", overwrite=False)


@pytest.mark.parametrize(
    "files",
    [
        {"dataset.yaml": "train: images/train\nnames: [person]"},
        {"dataset.yaml": "format: 2"},
        {"dataset.yaml": "["},
        {"notes.txt": ""},
    ],
)
def test_directory_with_a_foreign_manifest_is_refused(tmp_path, files):
    with pytest.raises(BadInputError, match="did not write"):
        validate_output_directory(write_tree(tmp_path, files), overwrite=True, manifest=MANIFEST)


def test_replacement_keeps_permissions(tmp_path):
    output = tmp_path / "output"
    output.mkdir(mode=0o700)
    validate_output_directory(output, overwrite=False)
    for expected_mode in (None, 0o710):
        with write_atomically(output) as temporary_path:
            write_tree(temporary_path, {"images/1.png": "new"})
        assert get_mode(output) == 0o700
        assert expected_mode in (None, get_mode(output / "images"))
        (output / "images").chmod(0o710)
    (output / "images/1.png").chmod(0o600)
    write_text(output / "images/1.png", "newer")
    assert get_mode(output / "images/1.png") == 0o600


def test_replacement_keeps_every_file_that_is_not_generated(tmp_path):
    user_files = {"labels/1.txt": "edited", "notes/.site": "door"}
    output = write_tree(tmp_path / "output", user_files | {"1.png": "old", "stale/2.png": "old"})
    (output / "empty").mkdir()
    (output / "link").symlink_to("missing")
    with write_atomically(output, lambda path: path.suffix == ".png") as temporary_path:
        write_tree(temporary_path, {"labels/1.txt": "new", "1.png": "new"})
    assert read_tree(output) == user_files | {"1.png": "new"}
    assert {path.name for path in output.iterdir()} == {"1.png", "labels", "notes", "empty", "link"}
    assert list(tmp_path.iterdir()) == [output]


def test_default_replacement_changes_only_rewritten_files(tmp_path):
    output = write_tree(tmp_path / "output", {"a": "old", "b": "old"})
    with write_atomically(output) as temporary_path:
        write_tree(temporary_path, {"a": "new"})
    assert read_tree(output) == {"a": "new", "b": "old"}


def test_interrupt_between_the_renames_restores_the_old_directory(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    output = write_tree(tmp_path / "output", {"a": "old"})
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), write_atomically(output) as temporary_path:
        write_tree(temporary_path, {"a": "new"})
    assert read_tree(tmp_path) == {"output/a": "old"}
