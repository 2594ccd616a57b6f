"""A throw-away NameNode with one DataNode."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.servers import ServerMissing, free_port
from tests.servers.processes import Server

JARS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadbay/hadoop-2.7.3")
JERSEY = [f"/usr/share/java/{name}.jar" for name in ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api")]


class Hdfs(Server):
    def __init__(self):
        if not (shutil.which("java") and all(map(os.path.exists, [JARS, *JERSEY]))):
            raise ServerMissing("Hadoop is not installed: run `make servers`")

    def prepare(self):
        self.url = f"hdfs://127.0.0.1:{self.port}"
        for name in ("hdfs", "datanode", "static"):
            (self.folder / "webapps" / name).mkdir(parents=True)
        listeners = ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
        self._configure("core", {"fs.defaultFS": self.url, "hadoop.tmp.dir": self.folder / "data"})
        self._configure(
            "hdfs",
            {f"dfs.{name}": f"127.0.0.1:{free_port()}" for name in listeners}
            | {"dfs.replication": 1, "dfs.datanode.hostname": "127.0.0.1", "dfs.namenode.safemode.extension": 0}
            | {"dfs.heartbeat.interval": 1, "dfs.namenode.edits.noeditlogchannelflush": "true"},
        )
        (self.folder / "log4j.properties").write_text(
            "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
        )
        subprocess.run([*self._java("namenode.NameNode"), "-format", "-force"], check=True, capture_output=True)

    def commands(self):
        return [self._java("namenode.NameNode"), self._java("datanode.DataNode")]

    def is_ready(self):
        from hdfs_native import Client, WriteOptions

        self.client = Client(self.url)
        try:
            with self.client.create("/ready", WriteOptions(overwrite=True)) as file:
                file.write(b"x")
        except (OSError, RuntimeError):
            return False
        return True

    def _configure(self, part, settings):
        lines = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
        (self.folder / f"{part}-site.xml").write_text(f"<configuration>{''.join(lines)}</configuration>")

    def _java(self, main):
        path = ":".join([str(self.folder), *JERSEY, f"{JARS}/*"])
        options = ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Xmx512m", "-XX:TieredStopAtLevel=1"]
        options += ["-XX:+UseSerialGC", f"-Djava.io.tmpdir={self.folder}"]
        return ["java", *options, "-cp", path, f"org.apache.hadoop.hdfs.server.{main}"]
