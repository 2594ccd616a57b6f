"""Backs a delivery out of its table."""

from loadbay.loads.files import undo as undoing
from loadbay.loads.files.settings import settings_of
from loadbay.operations.files import target_and_prefix
from loadbay.operations.project import ProjectHandle


def undo(project: ProjectHandle, load: str, file: str) -> undoing.Undone:
    environment, definition = project.files_load(load)
    settings = settings_of(definition, environment)
    with target_and_prefix(environment, definition) as (target, prefix):
        return undoing.undo(target, settings, prefix, file)
