"""How a runtime went, and the rows in which that is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from loadbay.core.secrets import redact, redact_values
from loadbay.core.steps import StepResult
from loadbay.definitions.execute import ExecuteLoad, Mode
from loadbay.loads.execute.runtimes import Runtime

_TYPES = {"exit_code": int, "count": int, "latency_millis": int, "start_time": datetime, "end_time": datetime}


@dataclass
class Outcome:
    runtime: Runtime
    exit_code: int = 0
    # A query's rows, a script's statements or a command's lines.
    count: int | None = None
    error: str | None = None
    changes: StepResult = field(default_factory=StepResult)
    start_time: datetime | None = None
    end_time: datetime | None = None
    result_uri: str | None = None
    error_uri: str | None = None

    def fail(self, message: str, exit_code: int = 1) -> None:
        """A later failure, such as that of storing the result, does not hide the first."""
        self.exit_code = self.exit_code or exit_code
        self.error = "\n".join(filter(None, [self.error, redact(message)]))

    def row(self, load: ExecuteLoad, columns: Sequence[str]) -> dict[str, Any] | None:
        """Return None where `targets` are asked for and it stored none."""
        if load.output_type != "results":
            uri = self.runtime.uri if load.output_type == "inputs" else self.result_uri
            return None if uri is None else {"data_uri": redact(uri)}
        seconds = (self.end_time - self.start_time).total_seconds() if self.start_time and self.end_time else None
        values = {
            "runtime_data_uri": self.runtime.uri,
            "exit_code": self.exit_code,
            "count": self.count,
            "latency": None if seconds is None else _duration(seconds),
            "data_uri": self.result_uri or self.error_uri,
            "error_message": self.error,
            "latency_millis": None if seconds is None else round(seconds * 1000),
            "result_data_uri": self.result_uri,
            "runtime_executable_path": self.runtime.executable,
            "runtime_connection": self.runtime.connection,
            "start_time": self.start_time,
            "end_time": self.end_time,
            "error_data_uri": self.error_uri,
        }
        return {name: redact_values(values[name]) for name in columns}


def columns_of(load: ExecuteLoad, modes: Sequence[Mode]) -> dict[str, type]:
    if load.output_type != "results":
        return {"data_uri": str}
    usual = [
        "runtime_data_uri",
        "exit_code",
        "count",
        "latency",
        *["data_uri"] * ("transfer" in modes),
        "error_message",
    ]
    return {name: _TYPES.get(name, str) for name in load.output_result_columns or usual}


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.2f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h {minutes % 60}m {rest}s".removeprefix("0h ")
