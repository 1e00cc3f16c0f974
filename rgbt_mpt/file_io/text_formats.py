"""Text and YAML files as users save them, and their validation against a schema."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from rgbt_mpt.errors import BadInputError

MAX_YAML_BYTES = 1 << 20
MAX_YAML_DEPTH = 20

Schema = TypeVar("Schema", bound=BaseModel)


def read_text(path: Path, max_bytes: int) -> str:
    """Return the content of a UTF-8 file, without a byte-order mark and with LF line endings."""
    if not path.exists() or path.is_dir():
        raise BadInputError(f"{path}: no such file")
    if (size := path.stat().st_size) > max_bytes:
        raise BadInputError(
            f"{path} has {size} bytes, larger than the limit of {max_bytes >> 20} MB"
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise BadInputError(f"{path} contains NUL bytes; save it as UTF-8 text")
    return text


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file, with `normalize_name` applied to its top-level keys."""
    text = read_text(path, MAX_YAML_BYTES).expandtabs(2).replace("\N{NO-BREAK SPACE}", " ")
    try:
        _check_complexity(text, path)
        content = yaml.load(text, _StrictLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise BadInputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict | None):
        raise BadInputError(f"{path} must contain lines of the form 'name: value'")
    return {normalize_name(name): value for name, value in (content or {}).items()}


def normalize_name(name: object) -> str:
    """Return `name` in lower case, with underscores for hyphens and spaces."""
    return re.sub(r"[-\s]+", "_", str(name).strip().lower())


def validate_fields(schema: type[Schema], values: Mapping[str, Any], origin: object) -> Schema:
    """Build `schema` from `values`. An error message starts with `origin` and names the field."""
    try:
        return schema.model_validate(values)
    except ValidationError as validation_error:
        errors = validation_error.errors()
    # A misspelled key also causes a missing-field error, which is the less useful of the two.
    error = next((entry for entry in errors if entry["type"] == "extra_forbidden"), errors[0])
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        keys = [field.alias or key for key, field in schema.model_fields.items()]
        suggestions = difflib.get_close_matches(name, keys, n=1)
        hint = f"; did you mean {suggestions[0]}?" if suggestions else ""
        raise BadInputError(f"{origin}: unknown name {name}{hint}")
    reason = error["msg"].removeprefix("Value error, ")
    if isinstance(error["input"], str | int | float) and error["type"] != "value_error":
        reason += f", got {error['input']!r:.40}"
    raise BadInputError(f"{origin}: {name}: {reason}" if name else f"{origin}: {reason}")


class _StrictLoader(yaml.SafeLoader):
    """Rejects duplicate keys, and does not read 010 as octal or 1:30 as base 60."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, names = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if (name := normalize_name(key.value)) in names:
                raise ValueError(f"line {key.start_mark.line + 1}: {name} is given twice")
            names.add(name)
        return mapping

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        if ":" in node.value or re.fullmatch(r"[-+]?0\d+", node.value):
            return node.value  # the schema parses it as a decimal number, or rejects it
        is_integer = node.tag.endswith("int")
        return self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)


for _tag in ("int", "float"):
    _StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _StrictLoader.construct_number)


def _check_complexity(text: str, path: Path) -> None:
    """Reject deep nesting and aliases, which can exhaust the stack and the memory."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            raise BadInputError(f"{path} nests deeper than the limit of {MAX_YAML_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            raise BadInputError(f"{path} uses the alias *{event.anchor}; write the value out")
