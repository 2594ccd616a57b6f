"""A load of `kind: files`."""

from typing import Annotated, Literal

from pydantic import Field

from loadbay.definitions.records import Duration, Load, Record


class FieldLayout(Record):
    """One entry of a description file's column list."""

    # None for a field that is skipped.
    name: str | None = None
    date_format: str | None = None
    null_values: list[str] | None = None
    # The column takes this text in every row and consumes no field.
    constant: str | None = None


class FileFormat(Record):
    """How a file is read. What is left out is decided from the file."""

    delimiter: str | None = None
    encoding: str | None = None
    skip: Annotated[int, Field(ge=0)] | None = None
    skip_footer: Annotated[int, Field(ge=0)] | None = None
    header: bool | None = None
    # "" means that no character quotes.
    quote: str = '"'
    escape: str | None = None
    line_end: str | None = None
    null_values: list[str] = []
    decimal: Literal[".", ","] | None = None
    thousands: str | None = None
    # A strptime pattern (%d.%m.%Y) or a Java one (dd.MM.yyyy).
    date_format: str | None = None
    sheet: str | None = None
    member: str | None = None
    descfile: str | None = None


class ColumnSettings(Record):
    type: str | None = None
    date_format: str | None = None
    null_values: list[str] | None = None


class Move(Record):
    move: str


FileAction = Literal["rename", "delete", "none"] | Move


class FilesLoad(Load):
    kind: Literal["files"]
    source: str = Field(alias="from")
    to: str
    # None: as the description file says, otherwise append.
    mode: Literal["append", "replace", "merge"] | None = None
    key: list[str] = []
    format: FileFormat = FileFormat()
    columns: dict[str, ColumnSettings] = {}
    # None: as the description file says, otherwise 0.
    reject_limit: Annotated[int, Field(ge=0)] | None = None
    settle: Duration | None = None
    preload_action: Literal["rename", "none"] = "rename"
    postload_action: FileAction = "rename"
    failed_action: FileAction = "rename"
