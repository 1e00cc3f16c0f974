"""docs/reference.md, from the declarations of the commands, the settings and the messages."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from rgbt_mpt.cli.parser import build_parsers
from rgbt_mpt.settings import DYNAMIC_PARAMETERS, Settings, SettingsGroup

_INTRODUCTION = """# Reference

Written by `python -m rgbt_mpt.cli.reference`. [robot.md](robot.md) lists the nodes and topics.

Commands exit with 0 for success, 2 for invalid input, and 3 for a result that fails validation: an
uncertain calibration, or a student that the gate refuses. Each but `demo` is also a function of
`rgbt_mpt` (`review` is `review_labels`), which takes a `Settings` and raises `BadInputError` or
`RefusedError`.
"""


def render_reference_page() -> str:
    return "\n".join([_INTRODUCTION, *_render_commands(), *_render_settings(), *_render_messages()])


def _render_commands() -> Iterator[str]:
    yield "## Commands\n"
    for name, parser in build_parsers()[1].items():
        yield f"### {name}\n\n{parser.description}\n\n| Argument | |\n|---|---|"
        for action in parser._actions:
            if action.default != argparse.SUPPRESS and action.dest != "config":
                usage = " ".join(
                    filter(None, [*action.option_strings[:1], str(action.metavar or "")])
                )
                yield f"| `{usage}{'...' * (action.nargs == '+')}` | {action.help} |"
        groups = [group.title for group in parser._action_groups[2:] if group.title]
        yield f"\nSettings: {'; '.join(groups)}.\n" if groups else ""


def _render_settings() -> Iterator[str]:
    yield (
        "## Settings\n\nEach is an option (`--dark-level 40`), a line of a `--config` file "
        "(`dark_level: 40`) and a ROS parameter. Those marked * can be changed while a node runs.\n"
    )
    rendered_names: set[str] = set()
    groups = [
        g
        for g in reversed(Settings.__mro__[1:])
        if issubclass(g, SettingsGroup) and g is not SettingsGroup
    ]
    for group in groups:
        yield f"### {group.__doc__}\n\n| Name | Default | Range | |\n|---|---|---|---|"
        for name, field in group.model_fields.items():
            if name not in rendered_names:
                rendered_names.add(name)
                bounds = [
                    str(getattr(b, n))
                    for b in field.metadata
                    for n in ("ge", "gt", "le", "lt")
                    if hasattr(b, n)
                ]
                allowed = " to ".join(bounds) if len(bounds) != 1 else f"from {bounds[0]}"
                if get_origin(field.annotation) is Literal:
                    allowed = ", ".join(get_args(field.annotation))
                default = "" if field.default in ("", ()) else f"`{field.default}`"
                marker = "*" * (name in DYNAMIC_PARAMETERS)
                yield f"| `{name}`{marker} | {default} | {allowed} | {field.description} |"
        yield ""


def _render_messages() -> Iterator[str]:
    yield "## Messages\n"
    for path in sorted((Path(__file__).parents[1] / "messages").glob("*.msg")):
        yield f"### {path.stem}\n\n```\n{path.read_text()}```\n"


if __name__ == "__main__":
    print(render_reference_page(), end="")
