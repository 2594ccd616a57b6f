"""A supplier's side of a drop folder on each store. `settings` are what its loads get unless they say otherwise."""

import os
import time
import uuid
from itertools import count

from tests.support import wait_until

# These suppliers deliver whole files, so the tests need not wait to see that.
NO_WAIT = {"settle": "0s"}


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


class LocalInbox:
    def __init__(self, folder):
        self.folder, self.uri, self.connections, self.settings = folder, str(folder), {}, {}
        self._clock = count(1_700_000_000)
        folder.mkdir(parents=True)

    def at(self, path):
        """Returns the data URI of a path below the folder."""
        return f"{self.uri}/{path}" + "@remote" * bool(self.connections)

    def put(self, name, content, modified=None):
        """Delivers a complete file, dated after the one before."""
        part, path = self.folder / ".upload", self.folder / name
        part.write_bytes(as_bytes(content))
        os.utime(part, (modified or next(self._clock),) * 2)
        path.parent.mkdir(parents=True, exist_ok=True)
        part.rename(path)

    def names(self):
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        return sorted(path.as_posix() for path in paths)

    def read(self, name):
        return (self.folder / name).read_text()


class SftpInbox(LocalInbox):
    def __init__(self, folder, server):
        super().__init__(folder)
        login = {"private_key": f"${{file:{server.key}}}", "host_key": server.host_key}
        self.server, self.connections, self.settings = server, {"remote": {"url": server.url, **login}}, NO_WAIT


class S3Inbox:
    at = LocalInbox.at

    def __init__(self, _, server):
        self.server, self.bucket, self.uri, self.settings = server, uuid.uuid4().hex, "inbox", {}
        self.connections = {"remote": {"url": f"s3://{self.bucket}", "endpoint": server.endpoint, **server.keys}}
        self._last = {}
        server.client.create_bucket(Bucket=self.bucket)

    def put(self, name, content, modified=None):
        """An object's date cannot be chosen, and counts whole seconds."""
        same = (name, content)
        wait_until(lambda: int(time.time()) != self._last.get(same))
        self.server.client.put_object(Bucket=self.bucket, Key=f"inbox/{name}", Body=as_bytes(content))
        self._last[same] = int(time.time())

    def names(self):
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return sorted(each["Key"].removeprefix("inbox/") for page in pages for each in page.get("Contents", ()))

    def read(self, name):
        return self.server.client.get_object(Bucket=self.bucket, Key=f"inbox/{name}")["Body"].read().decode()


class HdfsInbox:
    at = LocalInbox.at

    def __init__(self, _, server):
        self.server, self.uri, self.settings = server, f"/{uuid.uuid4().hex}/inbox", NO_WAIT
        self.connections = {"remote": {"url": server.url}}
        self._clock = count(1_700_000_000)
        server.client.mkdirs(self.uri, create_parent=True)

    def put(self, name, content, modified=None):
        client, part, path = self.server.client, f"{self.uri}.upload", f"{self.uri}/{name}"
        with client.create(part) as file:
            file.write(as_bytes(content))
        client.set_times(part, (modified or next(self._clock)) * 1000, 0)
        client.mkdirs(os.path.dirname(path), create_parent=True)
        client.rename(part, path, overwrite=True)

    def names(self):
        found = self.server.client.list_status(self.uri, recursive=True)
        return sorted(each.path[len(self.uri) + 1 :] for each in found if not each.isdir)

    def read(self, name):
        return self.server.client.read(f"{self.uri}/{name}").read().decode()


REMOTE = {"sftp": SftpInbox, "s3": S3Inbox, "hdfs": HdfsInbox}
