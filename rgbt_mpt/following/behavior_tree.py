"""Nav2's `follow_point.xml` with another stand-off distance."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_text


def write_behavior_tree(template_path: Path, distance_m: float, output_directory: Path) -> Path:
    """Copy the tree at `template_path` with `TruncatePath` set to `distance_m`; return the copy.

    The template is the installed Nav2's own, because the ports differ between distributions.
    """
    try:
        root = ElementTree.parse(template_path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise BadInputError(f"cannot read the behavior tree {template_path}: {error}") from None
    elements = root.findall(".//TruncatePath")
    if not elements:
        raise BadInputError(
            f"follow_distance_m is {distance_m}, but {template_path} has no TruncatePath node"
        )
    for element in elements:
        element.set("distance", str(distance_m))
    # Nav2 reloads a tree only when the file name changes.
    output_path = output_directory.absolute() / f"{template_path.stem}_{distance_m}m.xml"
    output_directory.mkdir(parents=True, exist_ok=True)
    write_text(output_path, ElementTree.tostring(root, encoding="unicode"))
    return output_path
