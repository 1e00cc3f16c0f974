"""Command-line options, generated from the settings groups."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from rgbt_mpt.settings import Settings, SettingsGroup

_ALIASES = {"model": ["--from"]}
_METAVARS = {"model": "MODEL", "rig": "FILE", "detector": "NAME", "teacher": "NAME"}


def add_settings(parser: argparse.ArgumentParser, groups: Iterable[type[SettingsGroup]]) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="Settings as YAML. Options override it."
    )
    for group in groups:
        section = parser.add_argument_group(group.__doc__)
        for name, field in group.model_fields.items():
            flags = [f"--{name.replace('_', '-')}", *_ALIASES.get(name, [])]
            default = f" (default: {field.default})" if field.default else ""
            section.add_argument(
                *flags,
                dest=name,
                default=argparse.SUPPRESS,
                help=f"{field.description}{default}".replace("%", "%%"),
                **_get_argument_options(name, field),
            )


def _get_argument_options(name: str, field: FieldInfo) -> dict[str, Any]:
    """Values stay strings here, because the settings group converts and validates them."""
    if field.annotation is bool:
        return {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
    if get_origin(field.annotation) is Literal:
        return {"choices": get_args(field.annotation)}
    metavar = _METAVARS.get(name, "NAME" if field.annotation is str else "N")
    return {"metavar": metavar, "action": "append" if field.default == () else "store"}


def load_settings(arguments: argparse.Namespace) -> Settings:
    config = getattr(arguments, "config", None)
    overrides = {
        name: value for name, value in vars(arguments).items() if name in Settings.model_fields
    }
    # `rig` and `aligned` are mutually exclusive, so either option overrides both in the file.
    if "rig" in overrides or "aligned" in overrides:
        overrides = {"rig": "", "aligned": False} | overrides
    return (Settings.from_file(config) if config else Settings()).with_overrides(
        "options", **overrides
    )
