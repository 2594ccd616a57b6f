"""A throw-away OpenSSH that gives this user this machine's files, for the key in `key`."""

import getpass
import os
import shutil
import subprocess

from tests.servers import ServerMissing
from tests.servers.processes import Server


class Sftp(Server):
    passphrase = "open sesame"

    def __init__(self):
        self._sshd = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
        if not self._sshd:
            raise ServerMissing("OpenSSH's server is not installed: run `make servers`")

    def prepare(self):
        self.url = f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}"
        self.key, self.locked_key, host = (self.folder / name for name in ("key", "locked_key", "host"))
        for key, passphrase in ((self.key, ""), (self.locked_key, self.passphrase), (host, "")):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "", "-f", key], check=True)
        self.host_key = host.with_suffix(".pub").read_text().strip()
        allowed = "".join(key.with_suffix(".pub").read_text() for key in (self.key, self.locked_key))
        (self.folder / "allowed").write_text(allowed)
        (self.folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {host}\nAuthorizedKeysFile {self.folder}/allowed\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "Subsystem sftp internal-sftp\nForceCommand internal-sftp\nDisableForwarding yes\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # Its service would have made this.

    def commands(self):
        return [[self._sshd, "-D", "-e", "-f", self.folder / "config"]]
