"""What a verification found."""

from dataclasses import dataclass, field
from typing import Literal

Fault = Literal["missing", "extra", "changed"]
# The most keys that are kept of each fault.
SHOWN = 20


@dataclass(frozen=True)
class Difference:
    fault: Fault
    # The key's values as text, cut if long. Without a key, the row's.
    key: dict[str, str | None]


@dataclass
class Verdict:
    """On one table. The counts are of keys, and of rows where there is no key."""

    table: str
    target: str
    status: Literal["equal", "different", "repaired", "error"] = "equal"
    source_rows: int = 0
    target_rows: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    differences: list[Difference] = field(default_factory=list)
    # The rows that both databases sent, those with checksums included.
    rows_moved: int = 0
    # The columns that had to be read, for want of a checksum.
    columns_read: list[str] = field(default_factory=list)
    message: str | None = None


@dataclass(frozen=True)
class Verification:
    load: str
    # Whether every table is equal now.
    equal: bool
    tables: list[Verdict]
