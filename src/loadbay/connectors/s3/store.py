"""Treats a prefix as a folder. An object appears whole and cannot be renamed, so every change names its version."""

import errno
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.utils import parse_timestamp
from urllib3.exceptions import HTTPError

from loadbay.connectors.remote import Children, RemoteStore
from loadbay.connectors.store import Entry, Store
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DefinitionError, UnavailableError

LARGEST_SINGLE_COPY = 5 << 30


class S3Store(RemoteStore):
    renames = False
    _connected: Any = None

    def same_place(self, other: Store) -> bool:
        return super().same_place(other) and isinstance(other, S3Store) and other.endpoint in (None, self.endpoint)

    def entry(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError), self.client() as client:
            found = client.head_object(**self._object(path))
            return self._entry(path, found["ContentLength"], found)
        return None

    def is_folder(self, path: str) -> bool:
        with self.client() as client:
            page = client.list_objects_v2(Bucket=self.url.host, Prefix=f"{path}/".lstrip("/"), MaxKeys=1)
        return path == "/" or bool(page.get("Contents"))

    def make_folder(self, path: str) -> None:
        """A prefix needs no making."""

    def unsettled_for(self, entry: Entry, settle: float | None) -> float | None:
        return None if settle else 0

    def pin(self, entry: Entry, aside: str) -> Entry | None:
        return entry

    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool:
        """Copy, then delete. After a kill between the two, the copy is recognised and only the delete is left."""
        if there := self.entry(to):
            if _tag(there) != _tag(entry) or there.modified < entry.modified:
                return False
        else:
            try:
                self._copy(entry, to)
            except FileNotFoundError:
                # One answer stands for both conditions.
                if self.entry(entry.path) == entry and self.entry(to):
                    return False
                raise
        crash_point("after_copy")
        # Not every service heeds the condition of a delete, and a copy takes time.
        if self.entry(entry.path) == entry:
            with suppress(FileNotFoundError):
                self.delete(entry)
        return True

    def delete(self, entry: Entry) -> None:
        with self.client() as client:
            client.delete_object(**self._object(entry.path), IfMatch=_tag(entry))

    def _copy(self, entry: Entry, to: str) -> None:
        source, same = self._object(entry.path), {"CopySourceIfMatch": _tag(entry)}
        with self.client() as client:
            if entry.size > LARGEST_SINGLE_COPY:
                client.copy(source, **self._object(to), ExtraArgs=same)
            else:
                client.copy_object(CopySource=source, **self._object(to), **same, IfNoneMatch="*")

    def _children(self, folder: str, wanted: Callable[[str], bool]) -> Children:
        prefix, files, folders = folder[1:], list[Entry](), list[str]()
        with self.client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self.url.host, Prefix=prefix, Delimiter="/")
            for page in pages:
                folders += [each["Prefix"][len(prefix) : -1] for each in page.get("CommonPrefixes", ())]
                for each in page.get("Contents", ()):
                    if (name := each["Key"][len(prefix) :]) and wanted(name):
                        files.append(self._entry(folder + name, each["Size"], each))
        return files, [name for name in folders if name]

    def _download(self, entry: Entry, local: Path) -> None:
        with self.client() as client, local.open("wb") as file:
            shutil.copyfileobj(
                client.get_object(**self._object(entry.path), IfMatch=_tag(entry))["Body"], file, 1 << 20
            )

    def _entry(self, path: str, size: int, found: dict[str, Any]) -> Entry:
        # A listing may give fractions of a second, which a single object's header does not.
        modified, tag = int(found["LastModified"].timestamp()), found["ETag"].strip('"')
        return Entry(path, size, modified, f"{self.url.host}{path}:{size}:{modified}:{tag}")

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self.url.host, "Key": path[1:]}

    @property
    def endpoint(self) -> str | None:
        return self.options.get("endpoint")

    @contextmanager
    def client(self) -> Iterator[Any]:
        try:
            with self.lock:
                self._connected = self._connected or self._connect()
            yield self._connected
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if error.response["Error"].get("Code") == "NoSuchBucket":
                raise UnavailableError(f"The bucket {self.origin} does not exist.") from None
            if status in (404, 412):
                raise FileNotFoundError(errno.ENOENT, "This version of the object is gone") from None
            raise (self.unreachable(error) if status >= 500 else OSError(str(error))) from None
        except NoCredentialsError:
            self._connected = None
            raise UnavailableError(
                f"There are no credentials for {self.origin}. Give the connection `access_key_id` and "
                "`secret_access_key`, or set them up as for the AWS command line."
            ) from None
        except (BotoCoreError, HTTPError) as error:
            raise self.unreachable(error) from None

    def _connect(self) -> Any:
        if self.url.user or self.url.port:
            raise DefinitionError("An s3:// URL holds only bucket and path. Keys and `endpoint` go in a connection.")
        session = self.session = botocore.session.get_session()
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
        if key := self.options.get("access_key_id"):
            session.set_credentials(key, self.options["secret_access_key"], self.options.get("session_token"))
        config = Config(
            connect_timeout=self.timeout,
            read_timeout=self.timeout,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=32,
        )
        try:
            return boto3.Session(botocore_session=session).client(
                "s3", endpoint_url=self.endpoint, region_name=self.options.get("region"), config=config
            )
        except ValueError as error:
            raise DefinitionError(f"The connection to {self.origin} is wrong: {error}.") from None


def _tag(entry: Entry) -> str:
    return f'"{entry.stamp.rpartition(":")[2]}"'


def _time(text: Any) -> Any:
    """The library's own parser takes most of the time of a long listing."""
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return parse_timestamp(text)
