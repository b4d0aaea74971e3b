"""The published contracts in `schemas/`. `make schemas` writes them."""

import json
import sys
from pathlib import Path

from colpo_core.recipes.schema import RECIPE
from colpo_core.store.tables import TABLES
from colpo_core.store.workspace import FORMAT


def contracts() -> dict[str, str]:
    """Each file's content, by name."""
    tables = {
        name: {
            "about": table.about,
            "partitions": table.partitions,
            "columns": {field.name: str(field.type) for field in table.schema},
        }
        for name, table in TABLES.items()
    }
    documents = {"tables.json": {"format": FORMAT, "tables": tables}, "recipe.json": _recipe_file()}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _recipe_file() -> dict:
    """A file may extend another recipe and leave `model` to it, and may give a single value for a list."""
    kinds = RECIPE.json_schema()["$defs"]
    for kind in kinds.values():
        kind.pop("required", None)
        settings = kind["properties"]
        settings["extends"] = {"type": "string", "description": "A built-in recipe or a file to start from."}
        for name, setting in settings.items():
            if setting.get("type") == "array":
                told = {key: setting.pop(key) for key in ("title", "description", "default") if key in setting}
                settings[name] = {**told, "anyOf": [setting, setting["items"]]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "colpo recipe",
        "anyOf": list(kinds.values()),
    }


if __name__ == "__main__":
    for name, content in contracts().items():
        Path(sys.argv[1], name).write_text(content)
