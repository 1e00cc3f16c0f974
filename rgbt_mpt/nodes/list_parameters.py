"""Print each node's settings as JSON. The launch files declare their arguments from it."""

from __future__ import annotations

import json

from rgbt_mpt.nodes.common.node_settings import NODE_SETTINGS
from rgbt_mpt.settings import Settings


def main() -> None:
    declarations = {
        name: {
            "default": field.default,
            "description": field.description,
            "nodes": [node_name for node_name, names in NODE_SETTINGS.items() if name in names],
        }
        for name, field in sorted(Settings.model_fields.items())
    }
    print(json.dumps(declarations, indent=2))


if __name__ == "__main__":
    main()
