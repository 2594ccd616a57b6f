"""The project file's JSON Schema, for editors."""

from typing import Any

from loadbay.definitions.project import ProjectDefinition


def schema() -> dict[str, Any]:
    return ProjectDefinition.model_json_schema()
