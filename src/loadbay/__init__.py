"""Gets data into a warehouse on a schedule, exactly once, and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loadbay.api import Project, copy

__all__ = ["Project", "copy"]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and few need what is behind these names.
    if name in __all__:
        return getattr(import_module("loadbay.api"), name)
    raise AttributeError(f"module 'loadbay' has no attribute {name!r}")
