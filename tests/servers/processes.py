"""What the servers that run as plain child processes share."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import free_port
from tests.support import wait_until


class Server:
    """Subclasses `prepare` the folder and give their `commands`."""

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="loadbay-server-")), free_port()
        self.log, self._processes = self.folder / "server.log", []
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        """Returns once it serves, on the same port as before."""
        if not self._processes:
            with self.log.open("a") as log:
                self._processes = [subprocess.Popen(each, stdout=log, stderr=log) for each in self.commands()]
            wait_until(self._is_up, timeout=90, interval=0.1)

    def stop(self):
        """Breaks every connection."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        while self._processes:
            self._processes.pop().wait()

    def processes(self):
        parents = [psutil.Process(process.pid) for process in self._processes if process.poll() is None]
        return [each for parent in parents for each in (parent, *parent.children(recursive=True))]

    def is_ready(self):
        return True

    def _is_up(self):
        if any(process.poll() is not None for process in self._processes):
            raise RuntimeError(f"{type(self).__name__} ended:\n{self.log.read_text()[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self.is_ready()
