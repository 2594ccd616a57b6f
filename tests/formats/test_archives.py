import bz2
import gzip
import io
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats.reader import Reader
from tests.formats.loading import Loaded
from tests.formats.test_workbooks import TABLE, xls, xlsx

CSV = b"id,name\n1,a\n2,b\n"


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def parquet_file():
    parquet.write_table(pa.table({"id": [1, 2], "name": ["a", "b"]}), file := io.BytesIO())
    return file.getvalue()


def read(folder, content):
    (folder / "f").write_bytes(content)
    chunks = (piece.parse() for piece in Reader(FileFormat()).pieces(folder / "f", "f"))
    return [(int(row["id"]), row["name"]) for chunk in chunks for row in chunk.rows.to_pylist()]


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped({"f": content}),
    "nested": lambda content: gzip.compress(zipped({"f": gzip.compress(content)})),
}
CONTENTS = {
    "csv": CSV,
    "json": b'[{"id":1,"name":"a"},{"id":2,"name":"b"}]',
    "parquet": parquet_file(),
    "xlsx": xlsx(S=TABLE),
    "xls": xls(S=TABLE),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("format", CONTENTS)
def test_any_format_is_read_in_any_packing(tmp_path, packer, format):
    assert read(tmp_path, PACKERS[packer](CONTENTS[format])) == [(1, "a"), (2, "b")]


def test_members_load_in_name_order_without_litter_and_never_reach_the_disk(tmp_path):
    litter = {"d/": "", "__MACOSX/._a.csv": "\0", "d/.DS_Store": "\0"}
    archive = zipped({"d/b.json": '{"id":3}', "../escaped.csv": CSV, **litter})
    rows = Loaded(tmp_path, "f.zip", archive, lineage=True).rows
    assert [(row[0], row[2]) for row in rows] == [
        *((id, "f.zip/../escaped.csv") for id in (1, 2)),
        (3, "f.zip/d/b.json"),
    ]
    assert not list(tmp_path.parent.rglob("escaped.csv"))


def test_one_bad_member_fails_the_whole_archive(tmp_path):
    Loaded(tmp_path, "a.zip", zipped({"a.csv": CSV}))
    failed = Loaded(tmp_path, "b.zip", zipped({"a.csv": CSV, "b.csv": CSV + b"x,c\n4,d\n"}))
    assert "b.zip/b.csv, line 4" in failed.error
    assert len(Loaded(tmp_path, "c.zip", zipped({})).rows) == 2


def test_member_picks_the_files(tmp_path):
    archive = zipped({"d/a.csv": CSV, "terms.pdf": "%PDF-1.7"})
    assert "`member`" in Loaded(tmp_path, "a.zip", archive).error
    assert '"d/a.csv", "terms.pdf"' in Loaded(tmp_path, "b.zip", archive, format={"member": "*.tsv"}).error
    assert len(Loaded(tmp_path, "c.zip", archive, format={"member": "*.csv"}).rows) == 2


def test_an_encrypted_archive_says_so(tmp_path):
    archive = bytearray(zipped({"a.csv": CSV}))
    archive[archive.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(DataError, match="encrypted"):
        read(tmp_path, archive)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(4, 120), st.integers(0, 255), st.booleans())
def test_a_damaged_archive_is_read_right_or_refused(tmp_path_factory, place, byte, is_cut):
    archive = zipped({"a.csv": CSV})
    damaged = archive[:place] + (b"" if is_cut else bytes([byte]) + archive[place + 1 :])
    try:
        rows = read(tmp_path_factory.getbasetemp(), damaged)
    except DataError:
        return
    assert rows == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("name", ["a.csv", "xl/workbook.xml", None])
def test_a_bomb_is_refused(tmp_path, name):
    lines = b"1,a\n" * (1 << 20)
    bomb = zipped({name: lines * 33}) if name else gzip.compress(CSV) + gzip.compress(lines) * 5000
    (tmp_path / "f").write_bytes(bomb)
    sizes = []
    with pytest.raises(DataError, match="limit of 250 times"):
        sizes.extend(piece.size for piece in Reader(FileFormat()).pieces(tmp_path / "f", "f"))
    assert sum(sizes) <= (0 if name else 128 << 20)


def test_nesting_is_limited(tmp_path):
    with pytest.raises(DataError, match="limit of 3 times"):
        read(tmp_path, zipped({"f": PACKERS["nested"](CSV)}))
