"""Moto's S3 server. It takes any keys, and forgets everything when it stops."""

import sys
from importlib.util import find_spec

from tests.servers import ServerMissing
from tests.servers.processes import Server


class S3(Server):
    def __init__(self):
        if not find_spec("moto"):
            raise ServerMissing("moto is not installed: run `make test`")

    def prepare(self):
        import boto3

        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.keys = {"access_key_id": "AKIDLOOPBACK", "secret_access_key": "s3cr3t/of+the@bucket"}
        keys = {f"aws_{name}": value for name, value in self.keys.items()}
        self.client = boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def commands(self):
        return [[sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(self.port)]]
