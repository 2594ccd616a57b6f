"""An OData service on loopback, written from the specifications: versions "2", "4.0" and "4.01", in JSON.

Like SAP Gateway, version 2 has tombstones only in Atom, whose entries here have only their ids.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.sax.saxutils import escape, quoteattr

EDMX = {"2": "http://schemas.microsoft.com/ado/2007/06/edmx", "4": "http://docs.oasis-open.org/odata/ns/edmx"}


class EntitySet:
    def __init__(self, properties, key, is_tracked):
        # By name: the type, and any facets after it, as in 'Decimal Scale="2"'.
        self.properties, self.key, self.is_tracked = properties, key, is_tracked
        self.rows, self.changes = {}, []

    def put(self, **values):
        """Adds an entity, or changes these properties of one."""
        key = tuple(values[name] for name in self.key)
        self.rows[key] = self.rows.get(key, {}) | values
        self.changes.append((key, values))

    def delete(self, *key):
        del self.rows[key]
        self.changes.append((key, None))


class OData:
    def __init__(self, version="4.0"):
        self.version, self.sets, self.types, self.page_size = version, {}, "", 2
        # Each request's path and headers, and a function that may answer one instead: (status, headers, body).
        self.requests, self.intercept = [], lambda path: None
        self.oldest_token = 0
        service = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, wbufsize = "HTTP/1.1", -1

            def do_GET(self):
                service.requests.append((self.path, dict(self.headers)))
                status, headers, body = service.intercept(self.path) or service.answer(self.path, self.headers)
                body = body if isinstance(body, bytes) else json.dumps(body, indent=1).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None
        self.root = f"http://127.0.0.1:{self.server.server_port}/odata/"
        self.url = f"odata+{self.root.rstrip('/')}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def add(self, name, properties, key=("Id",), is_tracked=True):
        self.sets[name] = EntitySet(properties, key, is_tracked)
        return self.sets[name]

    def metadata(self):
        types = sets = ""
        for name, each in self.sets.items():
            key = "".join(f'<PropertyRef Name="{part}"/>' for part in each.key)
            types += f'<EntityType Name="{name}Type"><Key>{key}</Key>'
            for own, (type, _, facets) in ((own, text.partition(" ")) for own, text in each.properties.items()):
                types += f'<Property Name="{own}" Type="{"" if "." in type else "Edm."}{type}" {facets}/>'
            types += "</EntityType>"
            sets += f'<EntitySet Name="{name}" EntityType="Shop.{name}Type"/>'
        return (
            f'<e:Edmx xmlns:e="{EDMX[self.version[0]]}" Version="{"1.0" if self.version == "2" else self.version}">'
            f'<e:DataServices><Schema xmlns="urn:edm" Namespace="Shop" Alias="S">{self.types}{types}'
            f'<EntityContainer Name="All">{sets}</EntityContainer></Schema></e:DataServices></e:Edmx>'
        ).encode()

    def answer(self, path, headers):
        parts = urlsplit(path)
        name, query = parts.path.removeprefix("/odata/"), dict(parse_qsl(parts.query))
        if name == "$metadata":
            return 200, {}, self.metadata()
        own, token_name = self.sets[name], "!deltatoken" if self.version == "2" else "$deltatoken"
        if token_name in query:
            if (token := int(query[token_name])) < self.oldest_token:
                return 410, {}, {"error": {"code": "Expired", "message": "The token has expired."}}
            items = [self._change(name, key, values) for key, values in own.changes[token:]]
        else:
            column, _, wanted = query.get("$filter", "").strip("()").partition(" eq ")
            items = [row for row in own.rows.values() if not column or self._literal(row[column]) == wanted]
        start, prefix = int(query.get("$skiptoken", 0)), {"2": "__", "4.0": "@odata.", "4.01": "@"}[self.version]
        suffix, end = "" if self.version == "2" else "Link", start + self.page_size
        body = {"results" if self.version == "2" else "value": items[start:end]}
        if end < len(items):
            body[f"{prefix}next{suffix}"] = f"{self.root}{name}?{urlencode(query | {'$skiptoken': end})}"
        elif own.is_tracked and (token_name in query or "odata.track-changes" in headers.get("Prefer", "")):
            body[f"{prefix}delta{suffix}"] = f"{name}?{token_name}={len(own.changes)}"
        if self.version != "2":
            return 200, {}, body
        if "atom" in headers["Accept"] and query.get("$format") != "json":
            return 200, {}, self._atom(body)
        return 200, {}, {"d": body | {"results": [each for each in body["results"] if "@odata.context" not in each]}}

    def _atom(self, body):
        items = "".join(
            f"<at:deleted-entry ref={quoteattr(each['id'])}/>"
            if "@odata.context" in each
            else f"<entry><id>{escape(each['__metadata']['uri'])}</id></entry>"
            for each in body["results"]
        )
        link = f'<link rel="next" href={quoteattr(body["__next"])}/>' if "__next" in body else ""
        spaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:at="http://purl.org/atompub/tombstones/1.0"'
        return f'<feed {spaces} xml:base="{self.root}">{items}{link}</feed>'.encode()

    def _change(self, name, key, values):
        names = self.sets[name].key
        parts = [f"{part}=" * (len(key) > 1) + self._literal(value) for part, value in zip(names, key, strict=True)]
        id = self.root + name + quote(f"({','.join(parts)})", safe="()',=")
        if values is None:
            tombstone = {"@odata.context": f"$metadata#{name}/$deletedEntity", "id": id}
            return {"@removed": {"reason": "deleted"}, "@id": id} if self.version == "4.01" else tombstone
        if self.version == "2":
            return {"__metadata": {"uri": id}} | values
        return {"@id" if self.version == "4.01" else "@odata.id": id} | {
            n: v for n, v in values.items() if n not in names
        }

    def _literal(self, value):
        return (
            "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"{value}{'L' * (self.version == '2')}"
        )
