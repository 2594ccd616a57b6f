"""The project file's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from loadbay.definitions.base import Record
from loadbay.definitions.project import KINDS, ProjectDefinition


def schema() -> dict[str, Any]:
    models: list[type[Record]] = [ProjectDefinition, *KINDS.values()]
    _, whole = models_json_schema([(model, "validation") for model in models])
    records = whole["$defs"]
    project: dict[str, Any] = records.pop(ProjectDefinition.__name__)
    defaults = {}
    for kind, model in KINDS.items():
        record = records[model.__name__]
        keys = {key: value for key, value in record["properties"].items() if key != "kind"}
        defaults[kind] = {"type": ["object", "null"], "properties": keys, "additionalProperties": False}
        # Any other key may come from the defaults.
        record["required"] = ["kind"]
    kinds = [{"$ref": f"#/$defs/{model.__name__}"} for model in KINDS.values()]
    project["properties"] |= {
        "defaults": {"type": ["object", "null"], "properties": defaults, "additionalProperties": False},
        "loads": {"type": ["object", "null"], "additionalProperties": {"anyOf": kinds}},
    }
    return {"$defs": records, **project}
