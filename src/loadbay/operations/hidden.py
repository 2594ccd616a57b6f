"""Hidden parameters, which reach a run and are never shown."""

from collections.abc import Mapping

from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.sealing import seal


def encrypted(
    environment: Environment,
    given: Mapping[str, str | None],
    visible: Mapping[str, str],
    old: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """A value of None keeps that of `old`."""
    if not given:
        return {}
    from loadbay.loads.distribute.parameters import NAMES

    kept = {}
    for name, value in given.items():
        # The role that a run needs is told from the parameters that can be seen.
        if name in NAMES:
            raise DefinitionError(f"{name} decides what a run does, so it cannot be hidden.")
        if name in visible:
            raise DefinitionError(f'The parameter "{name}" is both hidden and not. Keep one.')
        if value is not None:
            kept[name] = seal(environment, value)
        elif old and name in old:
            kept[name] = old[name]
        else:
            raise DefinitionError(f'The hidden parameter "{name}" has no value to keep. Give it one.')
    return kept
