"""Runs a command, and ends it together with its children."""

import codecs
import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from loadbay.core import secrets
from loadbay.core.environment import REFERENCE, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
# Seconds between the request to end and the kill.
GRACE = 0.5
# Characters of one command's output in the log, and of one line anywhere.
MOST_LOGGED, LONGEST_LINE = 1_000_000, 65_536
_TAIL, _OVERLAP = 2000, 8192
# It reads a group's number, and kills that group when its input ends, as it does if loadbay is killed.
# It then removes the files that it was named.
_WATCHER = ["/bin/sh", "-c", 'read group && { read nothing; kill -s KILL -- "-$group"; rm -f -- "$@"; }', "sh"]


@dataclass
class Command:
    words: Sequence[str]
    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    masked: Sequence[str] = field(repr=False)
    on_overflow: str = "target_data_uri keeps all of it."
    # Files with its secrets, which must not outlive a loadbay that is killed.
    private: Sequence[str] = ()
    # What is known once `output` has ended.
    exit_code: int = 1
    lines: int = 0
    logged: int = 0
    tail: str = ""

    @property
    def error(self) -> str | None:
        return f"The command ended with exit code {self.exit_code}.\n{self.tail}".strip() if self.exit_code else None

    def problems(self) -> list[str]:
        """Say what would keep it from starting."""
        program = str(self.folder / self.words[0]) if "/" in self.words[0] else self.words[0]
        if not self.folder.is_dir():
            return [f"The command's folder, {self.folder}, does not exist."]
        if shutil.which(program, path=self.variables.get("PATH")) is None:
            return [self._mask(f"{self.words[0]} is not found, or may not be executed.")]
        return []

    def output(self, context: StepContext) -> Generator[list[str], None, None]:
        """Run it, and yield the lines that it prints on either stream, without secrets."""
        with closing(self._chunks(context, subprocess.STDOUT)) as chunks:
            yield from self._logged((chunk for chunk, _ in chunks), context)

    def data(self, context: StepContext) -> Generator[bytes, None, None]:
        """Run it, log its standard error, and yield its standard output as it is: nothing, while it is silent."""
        rest = b""
        with closing(self._chunks(context, subprocess.PIPE)) as chunks:
            for data, said in chunks:
                whole, newline, rest = (rest + said).rpartition(b"\n")
                # Cutting a line could cut a secret, so one that has no end in sight is dropped.
                rest = rest if len(rest) < MOST_LOGGED else b""
                deque(self._logged(iter([whole + newline]), context), 0)
                yield data
        deque(self._logged(iter([rest]), context), 0)

    def _logged(self, chunks: Iterator[bytes], context: StepContext) -> Iterator[list[str]]:
        for lines in self._lines(chunks):
            text = "\n".join(lines)
            self.lines, self.tail = self.lines + len(lines), f"{self.tail}\n{text}"[-_TAIL:].lstrip("\n")
            if self.logged < MOST_LOGGED:
                context.log("info", text)
                self.logged += len(text) + 1
                if self.logged >= MOST_LOGGED:
                    context.log("warning", f"The rest of the output is not logged. {self.on_overflow}".strip())
            yield lines

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[list[str]]:
        rest = ""
        for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
            whole, newline, rest = (rest + text.replace("\0", "\\x00")).rpartition("\n")
            if newline:
                yield [line.removesuffix("\r") for line in self._mask(whole).split("\n")]
            if len(rest) > LONGEST_LINE:
                # Its end is held back, since that may be the start of a secret.
                rest = self._mask(rest)
                yield [rest[:-_OVERLAP]]
                rest = rest[-_OVERLAP:]
        if rest:
            yield [self._mask(rest)]

    def _mask(self, text: str) -> str:
        for secret in self.masked:
            text = text.replace(secret, secrets.MASK)
        return secrets.redact(text)

    def _chunks(self, context: StepContext, errors: int) -> Generator[tuple[bytes, bytes], None, None]:
        """Yield what it prints on its two streams. `errors` says whether the second is a pipe of its own."""
        if not self.folder.is_dir():
            raise DefinitionError(self.problems()[0])
        context.check_canceled()
        with _started([*_WATCHER, *self.private], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={}) as watcher:
            try:
                process = _started(self.words, cwd=self.folder, env=self.variables, stderr=errors)
            except OSError as error:
                self.exit_code = 127 if isinstance(error, FileNotFoundError) else 126
                advice = "" if self.exit_code == 127 else " A script needs a #! line and the right to be executed."
                said = os.fsencode(f"{self.words[0]} cannot be started: {error.strerror}.{advice}")
                yield (b"", said) if errors == subprocess.PIPE else (said, b"")
                return
            with process, _group_of(process, watcher):
                yield from _printed(process, context)
        # As a shell reports an end by a signal.
        self.exit_code = process.returncode if process.returncode >= 0 else 128 - process.returncode


def command_of(
    words: Sequence[str], folder: Path, env: Mapping[str, str], values: Mapping[str, object], environment: Environment
) -> Command:
    """`values` become LOADBAY_* variables. They are never expanded, so a parameter cannot name a secret."""
    variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
    for name, value in values.items():
        text = value.isoformat() if isinstance(value, datetime) else "" if value is None else str(value)
        if "\0" in text:
            raise DefinitionError(f"The value of {name} holds a NUL character, which no command can be given.")
        variables["LOADBAY_" + re.sub(r"\W", "_", name).upper()] = text
    variables |= {name: environment.expand(value) for name, value in env.items()}
    masked = masks_for([*words, *env.values()], environment)
    return Command(list(map(environment.expand, words)), folder, variables, masked)


def masks_for(texts: Sequence[str], environment: Environment) -> list[str]:
    """Return the spellings of all that the references in these texts stand for, longest first."""
    given = [environment.expand(found[0]) for text in texts for found in REFERENCE.finditer(text)]
    # Output is masked line by line, so a key of several lines is too.
    parts = {line.strip() for secret in given for line in secret.splitlines()}
    spellings = {
        spelling
        for part in parts
        if len(part) >= secrets.MIN_LENGTH
        for spelling in (part, *(encode(os.fsencode(part)) for encode in (quote, quote_plus)))
    }
    return sorted(spellings, key=len, reverse=True)


def _started(words: Sequence[str], **settings: Any) -> "subprocess.Popen[bytes]":
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(words, bufsize=0, start_new_session=True, **(streams | settings))


@contextmanager
def _group_of(process: "subprocess.Popen[bytes]", watcher: "subprocess.Popen[bytes]") -> Iterator[None]:
    assert watcher.stdin is not None
    try:
        watcher.stdin.write(b"%d\n" % process.pid)
        yield
    finally:
        _signal(process, signal.SIGKILL)
        watcher.kill()


def _printed(process: "subprocess.Popen[bytes]", context: StepContext) -> Iterator[tuple[bytes, bytes]]:
    """A child may hold the pipe open after the command has ended, so the pipe's end is waited for only briefly."""
    pipes = [pipe.fileno() if pipe else -1 for pipe in (process.stdout, process.stderr)]
    poll, deadline, unended = select.poll(), None, set(pipes) - {-1}
    for pipe in unended:
        poll.register(pipe, select.POLLIN)
    while unended or process.poll() is None:
        if deadline is None and (context.canceled or process.poll() is not None):
            deadline = time.monotonic() + GRACE
            if context.canceled:
                _signal(process, signal.SIGTERM)
        is_late = deadline is not None and time.monotonic() > deadline
        if not unended:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
        # One read takes all that a pipe holds, so nothing that the command itself printed is left behind.
        read = {pipe: os.read(pipe, 1 << 20) for pipe, _ in poll.poll(50 if unended else 0)}
        for ended in [pipe for pipe, chunk in read.items() if not chunk]:
            poll.unregister(ended)
            unended.remove(ended)
        yield read.get(pipes[0], b""), read.get(pipes[1], b"")
        if is_late:
            break
    if deadline is not None:
        context.check_canceled()


def _signal(process: "subprocess.Popen[bytes]", number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
