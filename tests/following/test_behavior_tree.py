from xml.etree import ElementTree

import pytest

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.following.behavior_tree import write_behavior_tree


def test_only_the_distance_changes_and_each_distance_has_its_own_file(tmp_path):
    (template_path := tmp_path / "tree.xml").write_text(
        '<root a="b"><Sequence><TruncatePath distance="1.0" input_path="{p}"/></Sequence></root>'
    )
    paths = [write_behavior_tree(template_path, d, tmp_path / "state") for d in (1.5, 2.0)]
    root = ElementTree.parse(paths[0]).getroot()
    assert root.find(".//TruncatePath").attrib == {"distance": "1.5", "input_path": "{p}"}
    assert root.attrib == {"a": "b"} and paths[0] != paths[1]


@pytest.mark.parametrize(("text", "error"), [("<root/>", "no TruncatePath"), ("<", "cannot read")])
def test_an_unusable_template_is_rejected(tmp_path, text, error):
    (template_path := tmp_path / "tree.xml").write_text(text)
    with pytest.raises(BadInputError, match=error):
        write_behavior_tree(template_path, 1.5, tmp_path)
