"""A lake in S3. There is no lock: a conditional put decides between racing writers."""

import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from boto3.exceptions import S3UploadFailedError

from loadbay.connectors.s3.store import LARGEST_SINGLE_COPY, S3Store
from loadbay.core.environment import Connection
from loadbay.core.errors import UnavailableError
from loadbay.core.steps import StepContext


class BucketPlace:
    is_exclusive = False

    def __init__(self, connection: Connection, context: StepContext) -> None:
        plain = replace(connection, url=connection.url.partition("+")[2])
        self._store, self._root = S3Store.locate(plain, "", context.environment)
        self._bucket = self._store.url.host
        self._scratch = tempfile.TemporaryDirectory(prefix="loadbay-lake-")
        self._local: dict[str, Path] = {}
        # As last listed. A folder's first file is the one that can change.
        self._tags: dict[str, str] = {}

    @cached_property
    def storage_options(self) -> dict[str, str]:
        """The Delta library gets the keys that boto3 has found, so that both act as the same account."""
        with self._store.client() as client:
            headers = client.head_bucket(Bucket=self._bucket)["ResponseMetadata"]["HTTPHeaders"]
        keys, endpoint = self._store.session.get_credentials().get_frozen_credentials(), client.meta.endpoint_url
        options = {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
            "aws_region": headers.get("x-amz-bucket-region") or client.meta.region_name,
            "aws_endpoint": None if endpoint.endswith(".amazonaws.com") and not self._store.endpoint else endpoint,
            "aws_allow_http": str(endpoint.startswith("http://")).lower(),
            "aws_conditional_put": "etag",
            "timeout": f"{round(self._store.timeout * 1000)}ms",
            "max_retries": "3",
        }
        return {name: value for name, value in options.items() if value}

    def uri(self, path: str) -> str:
        return f"s3://{self._bucket}/{self._key(path)}"

    def folders(self, path: str) -> list[str]:
        prefixes = (
            each["Prefix"] for page in self._pages(path, Delimiter="/") for each in page.get("CommonPrefixes", ())
        )
        return [posixpath.basename(prefix[:-1]) for prefix in prefixes]

    def files(self, path: str) -> dict[str, float]:
        found = {}
        for each in (each for page in self._pages(path, Delimiter="/") for each in page.get("Contents", ())):
            if name := posixpath.basename(each["Key"]):
                found[name] = each["LastModified"].timestamp()
                if self._tags.setdefault(each["Key"], each["ETag"]) != each["ETag"]:
                    self._tags[each["Key"]] = each["ETag"]
                    self._forget(f"{path}/{name}")
        return found

    def written(self, path: str) -> object:
        return self._head(path).get("ETag")

    def fetch(self, path: str) -> Path:
        if path not in self._local:
            local = self._new_file()
            with self._store.client() as client, local.open("wb") as file:
                shutil.copyfileobj(client.get_object(**self._object(path))["Body"], file, 1 << 20)
            self._local[path] = local
        return self._local[path]

    def draft(self, path: str) -> Path:
        return self._local.setdefault(path, self._new_file())

    def keep(self, path: str) -> None:
        try:
            with self._store.client() as client:
                client.upload_file(str(self._local[path]), **self._object(path))
        except S3UploadFailedError as error:
            raise UnavailableError(f"{self.uri(path)} cannot be written: {error.__context__}") from None

    def create(self, path: str, content: bytes) -> bool:
        mine = {"writer": uuid.uuid4().hex}
        with self._store.client() as client:
            try:
                client.put_object(**self._object(path), Body=content, Metadata=mine, IfNoneMatch="*")
            except client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (409, 412):
                    raise
                # A put whose answer was lost is sent again, and then finds its own object.
                return bool(self._head(path).get("Metadata") == mine)
        return True

    def move(self, path: str, to: str) -> None:
        if not (moved := self._head(path)):
            return
        # The condition keeps a slow copy from landing on a later commit's file.
        tag = self._head(to).get("ETag")
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        with suppress(FileNotFoundError), self._store.client() as client:
            if moved["ContentLength"] > LARGEST_SINGLE_COPY:
                client.copy(self._object(path), **self._object(to))
            else:
                client.copy_object(CopySource=self._object(path), **self._object(to), **condition)
            self.delete(path)
        self._forget(to)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._store.client() as client:
            client.delete_object(**self._object(path))
        self._forget(path)

    def delete_folder(self, path: str) -> None:
        for page in self._pages(path):
            keys = [{"Key": each["Key"]} for each in page.get("Contents", ())]
            with self._store.client() as client:
                answer = client.delete_objects(Bucket=self._bucket, Delete={"Objects": keys}) if keys else {}
            for failure in answer.get("Errors", ()):
                raise UnavailableError(f"{failure['Key']} cannot be deleted: {failure['Message']}")
        for held in [held for held in self._local if held.startswith(f"{path}/")]:
            self._forget(held)

    def lock(self, folder: str, what: str, context: StepContext) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        self._scratch.cleanup()

    def _pages(self, path: str, **options: str) -> Iterator[dict[str, Any]]:
        prefix = f"{self._key(path)}/".lstrip("/")
        with self._store.client() as client:
            yield from client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix, **options)

    def _head(self, path: str) -> dict[str, Any]:
        with suppress(FileNotFoundError), self._store.client() as client:
            return dict(client.head_object(**self._object(path)))
        return {}

    def _new_file(self) -> Path:
        return Path(self._scratch.name, uuid.uuid4().hex)

    def _forget(self, path: str) -> None:
        if local := self._local.pop(path, None):
            local.unlink(missing_ok=True)

    def _key(self, path: str) -> str:
        return posixpath.join(self._root, path).strip("/")

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._key(path)}
