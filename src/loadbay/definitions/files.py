"""A load of `kind: files`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE
from loadbay.core.names import parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.column_types import parse_type
from loadbay.definitions.problems import Keys, Mistake, as_value_error, suggest
from loadbay.definitions.records import Duration, Load, Record

_ACTIONS = ("rename", "delete", "none")
_SPELLINGS = {"\\t": "\t", "tab": "\t", "\\n": "\n", "\\r": "\r", "\\r\\n": "\r\n"}


def _not_blank(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("It cannot be blank or hold a NUL character.")
    return text


def _is_uri(text: str) -> str:
    with as_value_error():
        parse_data_uri(text)
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Uri = Annotated[Text, AfterValidator(_is_uri)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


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
    skip: Count | None = None
    skip_footer: Count | None = None
    header: bool | None = None
    # "" means that no character quotes.
    quote: str = '"'
    escape: str | None = None
    line_end: str | None = None
    null_values: list[str] = Field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    thousands: str | None = None
    # A strptime pattern (%d.%m.%Y) or a Java one (dd.MM.yyyy).
    date_format: Text | None = None
    sheet: str | None = None
    member: str | None = None
    descfile: Uri | None = None

    @field_validator("delimiter", "line_end")
    @classmethod
    def _separator(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is None:
            return None
        text = _SPELLINGS.get(text.lower(), text)
        if not text:
            raise ValueError('It needs at least one character. Put a mark such as "|" in quotes.')
        if info.field_name == "delimiter" and ("\n" in text or "\r" in text):
            raise ValueError("A line break cannot separate fields.")
        return text

    @field_validator("quote", "escape", "thousands")
    @classmethod
    def _one_character(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and (len(text) > 1 or text in "\r\n"):
            raise ValueError('It must be one character other than a line break, or "" for none.')
        return (text or None) if info.field_name == "escape" else text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, label: str | None) -> str | None:
        if label is None:
            return None
        import webencodings

        # "replacement" stands for encodings that the standard refuses to read.
        labels = [known for known, name in webencodings.LABELS.items() if name != "replacement"]
        if label.strip().lower() not in labels:
            advice = suggest(label, labels) or " Common ones are utf-8, utf-16, cp1252 and shift_jis."
            raise ValueError(f'"{label}" is not a known encoding.{advice}')
        return label

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.delimiter is not None and self.delimiter in (self.quote, self.escape, self.line_end):
            raise Mistake(("delimiter",), "It must differ from the quote, the escape and the line end.")
        if self.thousands is not None and self.thousands == self.decimal:
            raise Mistake(("thousands",), "It must differ from the decimal mark.")
        return self


class ColumnSettings(Record):
    type: str | None = None
    date_format: Text | None = None
    null_values: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known_type(cls, text: str | None) -> str | None:
        if text is not None:
            with as_value_error():
                parse_type(text)
        return text


class Move(Record):
    move: Uri


FileAction = Literal["rename", "delete", "none"] | Move


class FilesLoad(Load):
    kind: Literal["files"]
    source: Uri = Field(alias="from")
    # Always with its connection: a bare table is given the default one.
    to: Text
    # None: as the description file says, otherwise append.
    mode: Literal["append", "replace", "merge"] | None = None
    key: list[Text] = Field(default_factory=list)
    format: FileFormat = Field(default_factory=FileFormat)
    columns: dict[str, ColumnSettings] = Field(default_factory=dict)
    # None: as the description file says, otherwise 0.
    reject_limit: Count | None = None
    new_columns: Literal["add", "ignore", "fail"] = "add"
    partition: list[Text] = Field(default_factory=list)
    allow_empty: bool = False
    lineage: bool = False
    marker: Text | None = None
    settle: Duration | None = None
    preload_action: Literal["rename", "none"] = "rename"
    postload_action: FileAction = "rename"
    failed_action: FileAction = "rename"

    @field_validator("to")
    @classmethod
    def _is_table(cls, text: str) -> str:
        if is_url(text):
            raise ValueError("It needs a table before the connection, as in sales@warehouse.")
        if REFERENCE.fullmatch(text):
            return text  # Its value may bring a connection.
        with as_value_error():
            uri = parse_data_uri(text)
            parse_table_name(REFERENCE.sub("x", uri.path))
        return text if uri.connection else f"{text}@{DEFAULT_CONNECTION}"

    @field_validator("key", "partition", mode="before")
    @classmethod
    def _from_one_column(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("postload_action", "failed_action", mode="before")
    @classmethod
    def _is_action(cls, value: object) -> object:
        # Left to the union, one mistake would be reported once for each alternative.
        if isinstance(value, Move) or value in _ACTIONS:
            return value
        if isinstance(value, dict) and list(value) == ["move"] and isinstance(value["move"], str):
            _is_uri(_not_blank(value["move"]))
            return value
        raise ValueError(f"Write rename, delete, none or {{move: FOLDER}}.{suggest(str(value), _ACTIONS)}")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise Mistake(("mode",), "A merge needs the columns that identify a row, as in key: [id].")
        if self.key and self.mode != "merge":
            raise Mistake(("key",), "Only a merge uses a key. Add mode: merge, or remove the key.")
        if len({column.strip().lower() for column in self.key}) < len(self.key):
            raise Mistake(("key",), "It names a column twice.")
        if self.partition and self.mode != "replace":
            raise Mistake(("partition",), "Only a replace uses a partition. Add mode: replace, or remove it.")
        if self.marker and re.search(r"/|\$\{(?!file\}|stem\})", self.marker):
            raise Mistake(("marker",), "It is a name beside the file, and may use ${file} and ${stem}.")
        for key, suffix in (("postload_action", "done"), ("failed_action", "failed")):
            if self.marker == f"${{file}}.{suffix}" and getattr(self, key) == "rename":
                problem = f"A file that is renamed to .{suffix} would pass for the marker of the next."
                raise Mistake(("marker",), f"{problem} Set {key} to {{move: FOLDER}} or delete.")
        for mistake in self.misplaced_moves({}):
            raise mistake
        return self

    @property
    def shares_tables(self) -> bool:
        return self.mode != "replace"

    def uris(self) -> dict[Keys, DataUri]:
        """Return every data URI in the load, by the keys that lead to it."""
        texts: dict[tuple[str, ...], str] = {("from",): self.source, ("to",): self.to}
        if self.format.descfile is not None:
            texts["format", "descfile"] = self.format.descfile
        for key, action in (("postload_action", self.postload_action), ("failed_action", self.failed_action)):
            if isinstance(action, Move):
                texts[key, "move"] = action.move
        return {keys: parse_data_uri(text) for keys, text in texts.items()}

    def misplaced_moves(self, urls: Mapping[str, str]) -> list[Mistake]:
        """Find move folders on another storage than the drop folder, given the URLs of connections by name."""
        if not isinstance(self.postload_action, Move) and not isinstance(self.failed_action, Move):
            return []
        uris = self.uris()
        drop = _storage(uris["from",], urls)
        # A relative folder lies on the storage of the drop folder.
        moves = {keys: _storage(uri, urls) for keys, uri in uris.items() if "move" in keys and not _is_relative(uri)}
        return [
            Mistake(keys, f"The move folder is on {move} storage and the drop folder on {drop}. Choose one on {drop}.")
            for keys, move in moves.items()
            if drop and move and move != drop
        ]


def _is_relative(uri: DataUri) -> bool:
    return uri.connection is None and not is_url(uri.path) and not uri.path.startswith("/")


def _storage(uri: DataUri, urls: Mapping[str, str]) -> str | None:
    """Return the type of storage, or None where it depends on a reference or a connection that is not at hand."""
    place = uri.path if uri.connection is None else urls.get(uri.connection, uri.connection)
    if is_url(place):
        scheme = place.partition("://")[0].lower()
        return "local" if scheme == "file" else scheme
    return None if REFERENCE.match(place) or (uri.connection is not None and uri.connection not in urls) else "local"
