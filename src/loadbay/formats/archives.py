"""Unpacks compressed files and zip archives, within a limit on how far one file may expand."""

import errno
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import IO, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import pyarrow as pa

from loadbay.core.errors import DataError
from loadbay.formats.chunks import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_MEMBERS, PIECE_BYTES

ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"} | {b"BZh%d1AY&SY" % n: "bz2" for n in range(1, 10)}
_COMPRESSIONS |= {b"BZh%d\x17rE8P\x90" % n: "bz2" for n in range(1, 10)}  # Of an empty file.
_LITTER = re.compile(r"(^|/)(__MACOSX/|(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$)|/$")


def compression_of(head: bytes) -> str | None:
    return next((name for mark, name in _COMPRESSIONS.items() if head.startswith(mark)), None)


class Unpacker:
    """Unpacks one file and all that is packed inside it, which share the limits."""

    def __init__(self, file: BinaryIO, source: str) -> None:
        self._file, self.source, self._size = file, source, os.fstat(file.fileno()).st_size
        self._bytes = self._members = 0

    def decompressed(self, file: BinaryIO, source: str, compression: str) -> Iterator[bytes]:
        with _damage(source):
            yield from self._counted(pa.CompressedInputStream(file, compression), is_streamed=file is self._file)

    def open_zip(self, file: BinaryIO, source: str) -> ZipFile:
        with _damage(source):
            archive = ZipFile(file)
        self._members += len(archive.infolist())
        if self._members > MAX_MEMBERS:
            raise DataError(f"{self.source} has more members than the limit of {MAX_MEMBERS:,}.")
        return archive

    def check_sizes(self, members: list[ZipInfo]) -> None:
        """Refuse before any work is done. `zipfile` never gives more bytes than a member declares."""
        self._check(self._bytes + sum(member.file_size for member in members), self._size)

    def extracted(self, archive: ZipFile, member: ZipInfo, source: str) -> Iterator[bytes]:
        if member.flag_bits & 1:
            raise DataError(f"{source} is encrypted. Pack it without a password.")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            # `zipfile` unpacks the other methods with no bound on memory.
            raise DataError(
                f"{source} is packed by method {member.compress_type}. Pack it with Deflate, the usual one."
            )
        with _damage(source), archive.open(member) as stream:
            yield from self._counted(stream, is_streamed=False)

    def _counted(self, stream: IO[bytes], *, is_streamed: bool) -> Iterator[bytes]:
        while block := stream.read(PIECE_BYTES):
            self._bytes += len(block)
            self._check(self._bytes, self._file.tell() if is_streamed else self._size)
            yield block

    def _check(self, unpacked: int, packed: int) -> None:
        if unpacked > max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION):
            raise DataError(
                f"{self.source} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
                "If it is genuine, deliver it unpacked."
            )


def chosen_members(archive: ZipFile, source: str, pattern: str | None) -> dict[str, ZipInfo]:
    """Return the files to load, in the order of their names. The names are only ever shown, never opened."""
    named = [(member.filename.replace("\\", "/"), member) for member in archive.infolist()]
    named = sorted((pair for pair in named if not _LITTER.search(pair[0])), key=lambda pair: pair[0])
    found = [pair for pair in named if pattern is None or _matches(pair[0], pattern)]
    if pattern is not None and not found:
        names = ", ".join(f'"{name}"' for name, _ in named[:8]) or "no files"
        raise DataError(f'{source} has nothing that matches `member` "{pattern}". It holds {names}.')
    if repeated := [name for name, count in Counter(name for name, _ in found).items() if count > 1]:
        raise DataError(f'{source} holds "{repeated[0]}" twice. Pack it again with one of them.')
    return dict(found)


def _matches(name: str, pattern: str) -> bool:
    return any(part == pattern or fnmatchcase(part, pattern) for part in (name, name.rpartition("/")[2]))


@contextmanager
def _damage(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        # The disk's fault, not the file's. A damaged index asks for a place before the file's start.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise DataError(f"{source} is cut off or damaged, and cannot be unpacked: {error}.") from None
