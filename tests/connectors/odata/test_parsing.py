import json
from base64 import urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.connectors.odata.atom import page_of_atom, without_format
from loadbay.connectors.odata.client import Client, retry_after
from loadbay.connectors.odata.metadata import Metadata
from loadbay.connectors.odata.pages import page_of
from loadbay.connectors.odata.values import key_in, plain
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError

VALUES = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=4)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=3), st.sampled_from([None, 1]))
def test_a_page_is_cut_into_its_entities(entities, indent):
    page = page_of(json.dumps({"d": {"results": entities}}, indent=indent, ensure_ascii=False).encode(), "crm")
    assert list(map(json.loads, page.entities.to_pylist())) == entities


@settings(max_examples=20)
@given(st.lists(st.text("a'\"<&Å(", min_size=1), max_size=3))
def test_tombstones_are_read_from_atom(ids):
    feed = "".join(f"<deleted-entry ref={quoteattr(id)}/>" for id in ids)
    page = page_of_atom(f"<feed>{feed}</feed>".encode(), "crm")
    assert [json.loads(each)["@id"] for each in page.deleted.to_pylist()] == ids


def test_a_link_loses_only_its_format():
    assert without_format("A?%24format=json&!deltatoken='1'&$format=json") == "A?!deltatoken='1'"


@given(st.text(), st.integers())
def test_a_key_is_read_back_from_its_id(text, number):
    literal = quote(text.replace("'", "''"), safe="'")
    assert key_in(f"/odata/Lines(No={number}L,Item='{literal}')", "Lines", ["Item", "No"]) == {
        "Item": text,
        "No": str(number),
    }
    assert key_in(f"Lines/{quote(text, safe='')}", "Lines", ["Item"]) == {"Item": text}
    assert key_in(f"Others({number})", "Lines", ["No"]) is None


@settings(max_examples=30)
@given(st.integers(-(10**13), 10**14), st.integers(-720, 720))
def test_a_date_of_version_2_is_local_time_with_its_minutes(ticks, minutes):
    [text] = plain(pa.array([f"/Date({ticks}{minutes:+05})/"]), "Edm.DateTimeOffset", "At").to_pylist()
    assert datetime.fromisoformat(text) == datetime(1970, 1, 1, tzinfo=UTC) + timedelta(
        milliseconds=ticks, minutes=-minutes
    )


def test_bytes_are_read_with_and_without_padding():
    values = [b"\xfb\xff\xfe\x00"[:size] for size in range(5)]
    texts = [urlsafe_b64encode(value).decode() for value in values]
    assert plain(pa.array([*texts, *(text.rstrip("=") for text in texts)]), "Edm.Binary", "B").to_pylist() == values * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_refused(encoding):
    with pytest.raises(DataError, match="DOCTYPE"):
        Metadata('<!DOCTYPE Edmx [<!ENTITY a "b">]><Edmx>&a;</Edmx>'.encode(encoding), "crm")


def test_base_derived_and_recursive_types_give_columns():
    document = b"""<Edmx Version="4.0"><Schema Namespace="S">
        <TypeDefinition Name="Money" UnderlyingType="Edm.Decimal" Precision="9" Scale="2"/>
        <ComplexType Name="Node"><Property Name="Next" Type="S.Node"/></ComplexType>
        <EntityType Name="A"><Key><PropertyRef Name="Id"/></Key><Property Name="Id" Type="Edm.Guid"/></EntityType>
        <EntityType Name="B" BaseType="S.A"><Property Name="Tree" Type="S.Node"/></EntityType>
        <EntityType Name="C" BaseType="S.B"><Property Name="Pay" Type="S.Money"/></EntityType>
        <EntityContainer><EntitySet Name="Bs" EntityType="S.B"/></EntityContainer></Schema></Edmx>"""
    found = Metadata(document, "crm").entity_set("Bs")
    described = [(each.column.name, each.column.native or each.column.type) for each in found.properties]
    assert (found.key, described) == (
        {"Id": "Id"},
        [("Id", "uuid"), ("Tree_Next", "json"), ("Pay", pa.decimal128(9, 2))],
    )


def test_retry_after_is_seconds_or_a_date():
    headers = ["12", "Thu, 01 Jan 2026 00:00:30 GMT", "soon", None]
    assert [retry_after(each, datetime(2026, 1, 1, tzinfo=UTC)) for each in headers] == [12, 30, None, None]


def test_plain_http_must_be_asked_for_and_a_link_cannot_fall_back_to_it():
    """Making a client connects to nothing."""
    with pytest.raises(DefinitionError, match="allow_http"):
        Client(Connection("crm", "odata+http://crm.example/odata"))
    assert Client(Connection("crm", "odata+http://crm.example/odata", {"allow_http": True})).root
    client = Client(Connection("crm", "odata+https://crm.example/odata?key=secret"))
    assert client.resolve("https://CRM.example/odata/A?key=secret&b=1", client.root) == f"{client.root}A?b=1"
    with pytest.raises(DefinitionError, match="another host"):
        client.resolve("http://crm.example:443/odata/A", client.root)
