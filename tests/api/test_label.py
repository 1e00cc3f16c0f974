import shutil

import pytest
from review.scene import find_label_path, load_people, read_files, write_scene

import rgbt_mpt
from rgbt_mpt.errors import BadInputError

FOREIGN_MANIFESTS = [
    "path: .\ntrain: images/train\nnames:\n  0: forklift\n",
    "format: 1\nnames: [person]\n",
    "- not a mapping\n",
]


@pytest.fixture
def overwrite_settings(settings, recordings):
    return settings.with_overrides(rig=str(recordings / "rig.yaml"), overwrite=True, max_frames=4)


@pytest.mark.parametrize("manifest", FOREIGN_MANIFESTS)
def test_overwrite_refuses_the_users_own_dataset(
    manifest, recordings, overwrite_settings, tmp_path
):
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/1.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "dataset.yaml").write_text(manifest)
    before = read_files(tmp_path)
    with pytest.raises(BadInputError, match="choose another output"):
        rgbt_mpt.label(recordings / "lit", tmp_path, overwrite_settings)
    assert read_files(tmp_path) == before


def test_overwrite_refuses_to_replace_an_input(recordings, overwrite_settings, tmp_path):
    output = tmp_path / "dataset"
    write_scene(output, [0])
    rig = shutil.copy(recordings / "rig.yaml", output)
    before = read_files(output)
    for source, settings in (
        (recordings / "lit", overwrite_settings.with_overrides(rig=rig)),
        (output / "images/train", overwrite_settings),
    ):
        with pytest.raises(BadInputError, match="would replace the input"):
            rgbt_mpt.label(source, output, settings)
    assert read_files(output) == before


def test_overwrite_refuses_a_label_file_that_it_cannot_read(
    recordings, overwrite_settings, tmp_path
):
    write_scene(tmp_path / "dataset", [0])
    find_label_path(tmp_path / "dataset", 0).write_text("1 0.5 0.5 0.2 0.2\n")
    before = read_files(tmp_path)
    with pytest.raises(BadInputError, match=r"walk_0000000\.txt, row 1"):
        rgbt_mpt.label(recordings / "lit", tmp_path / "dataset", overwrite_settings)
    assert read_files(tmp_path) == before


def test_overwrite_keeps_label_edits_and_added_files(dataset, recordings, overwrite_settings):
    edited = sorted(dataset.glob("labels/train/*.txt"))[-1]
    edited.write_text("0 0.25 0.5 0.1 0.5\n")
    (dataset / "notes.md").write_text("The lamp is not a person.")
    old_frames = set(load_people(dataset))

    summary = rgbt_mpt.label(recordings / "lit", dataset, overwrite_settings)
    people = load_people(dataset)
    assert people[edited.stem] == [[32, 30, 48, 90]]
    assert (dataset / "notes.md").read_text() == "The lamp is not a person."
    assert len(people) <= 5 < len(old_frames)
    assert summary.retained_frame_count == 1
    assert summary.person_count == sum(map(len, people.values()))
