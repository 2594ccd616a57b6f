"""Runs a tap with its files in a private folder, and hands on its output in whole lines."""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from loadbay.core import secrets
from loadbay.core.commands import Command, command_of, masks_for
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.steps import StepContext
from loadbay.definitions.base import parse_duration

PIECE_BYTES, LONGEST_MESSAGE = 4 << 20, 64 << 20
# Seconds for which output is gathered before it is handed on.
_GATHERING = 1.0


def output(
    connection: Connection, context: StepContext, flags: Sequence[str], files: Mapping[str, str]
) -> Generator[bytes, None, None]:
    """`files` are texts by the name of their flag. If the tap fails, its whole lines come before the error."""
    environment, config = context.environment, connection.options.get("config") or {}
    silence = parse_duration(connection.options.get("timeout") or "30m").total_seconds()
    with tempfile.TemporaryDirectory(prefix="loadbay-") as folder:
        command = _command(connection, environment)
        command.words, command.private = [*command.words, *flags], []
        for name, text in {"config": json.dumps(_expanded(config, environment), default=str), **files}.items():
            path = Path(folder, f"{name}.json")
            path.touch(0o600)
            path.write_text(text, encoding="utf-8")
            command.words, command.private = [*command.words, f"--{name}", str(path)], [*command.private, str(path)]
        held, lines = bytearray(), 0
        heard = handed = time.monotonic()
        with closing(command.data(context)) as chunks:
            for chunk in chunks:
                held += chunk
                now = time.monotonic()
                heard, lines = now if chunk or command.lines > lines else heard, command.lines
                if now - heard > silence:
                    raise UnavailableError(
                        f"{connection.name} said nothing for {silence:g} s. Raise its `timeout` if it needs longer."
                    )
                if now - handed > _GATHERING or (len(held) > PIECE_BYTES and b"\n" in chunk):
                    yield bytes(held[: (end := held.rfind(b"\n") + 1)])
                    del held[:end]
                    heard, handed = heard + time.monotonic() - now, time.monotonic()
                if len(held) > PIECE_BYTES + LONGEST_MESSAGE:
                    raise DataError(
                        f"{connection.name} sent a line longer than the limit of {LONGEST_MESSAGE >> 20} MB."
                    )
        yield bytes(held[: held.rfind(b"\n") + 1] if command.error else held + b"\n")
        if command.error:
            raise UnavailableError(f"The tap of {connection.name} failed. {command.error}")


def _command(connection: Connection, environment: Environment) -> Command:
    if not (found := re.fullmatch(r"(?i)singer:///?(.+)", connection.url)):
        raise DefinitionError(f'The URL of "{connection.name}" must name a tap, as in singer:///tap-github.')
    command = command_of([unquote(found[1])], environment.root, connection.options.get("env") or {}, {}, environment)
    # A tap that was installed beside loadbay is found even if that environment is not active.
    path = os.pathsep.join([command.variables.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    command.variables, command.on_overflow = {**command.variables, "PATH": path}, ""
    written = json.dumps(connection.options.get("config"), default=str, ensure_ascii=False)
    masked = masks_for([written], environment)
    # A tap may print its config as it got it.
    command.masked = sorted({*masked, *(json.dumps(each)[1:-1] for each in masked), *command.masked}, key=len)[::-1]
    if problems := command.problems():
        raise DefinitionError(f'The tap of "{connection.name}" cannot start: {problems[0]}')
    return command


def _expanded(value: Any, environment: Environment, name: str = "") -> Any:
    if isinstance(value, Mapping):
        return {key: _expanded(each, environment, str(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each, environment, name) for each in value]
    if isinstance(value, str):
        secrets.note_reference(name, value := environment.expand(value))
    return value
