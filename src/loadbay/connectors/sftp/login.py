"""Checks who the server is, and proves who we are."""

import getpass
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import asyncssh

from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.uris import Url


class _Doubter(asyncssh.SSHClient):
    """Is asked about a key that is not among the known ones."""

    def __init__(self, fingerprint: str | None) -> None:
        self._fingerprint = fingerprint
        self.offered: asyncssh.SSHKey | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.offered = key
        return key.get_fingerprint() == self._fingerprint


async def log_in(url: Url, options: Mapping[str, Any], project: Path, origin: str) -> asyncssh.SSHClientConnection:
    doubter, password = _Doubter(options.get("host_key")), options.get("password") or url.password
    keys: dict[str, Any] = {}
    if password or options.get("private_key"):
        # Servers count each key that is tried in vain, so the agent's and the user's own stay out.
        keys = {"client_keys": _private_keys(options, origin), "agent_path": None}
    try:
        return await asyncssh.connect(
            url.host,
            url.port or 22,
            username=url.user or getpass.getuser(),
            password=password,
            known_hosts=_known_hosts(options, project, origin),
            client_factory=lambda: doubter,
            config=None,
            keepalive_interval=30,
            **keys,
        )
    except asyncssh.HostKeyNotVerifiable as error:
        if (key := doubter.offered) is None:
            raise UnavailableError(f"The host key of {origin} is refused: {error.reason}") from None
        raise UnavailableError(
            f"The host key of {origin} is not trusted: it is new, or it has changed. The server offered\n"
            f"  {key.export_public_key().decode().strip()}\n"
            "Have its owner confirm the fingerprint. Then add the key to known_hosts, or this to the connection:\n"
            f'  host_key: "{key.get_fingerprint()}"'
        ) from None
    except asyncssh.PermissionDenied:
        raise UnavailableError(f"{origin} refused the login. Check the user, `private_key` and `password`.") from None


def _private_keys(options: Mapping[str, Any], origin: str) -> list[asyncssh.SSHKey] | None:
    if not (text := options.get("private_key")):
        return None
    try:
        return [asyncssh.import_private_key(text + "\n", options.get("passphrase"))]
    except ValueError as error:
        raise DefinitionError(
            f"The private key for {origin} cannot be read: {error}. "
            'Give the key itself, as in private_key: "${file:key.pem}", and its `passphrase` if it has one.'
        ) from None


def _known_hosts(options: Mapping[str, Any], project: Path, origin: str) -> Any:
    """Never None, which would switch the check off."""
    try:
        if key := options.get("host_key"):
            return [] if key.startswith("SHA256:") else [asyncssh.import_public_key(key)], [], []
        file = project / Path(options.get("known_hosts") or "~/.ssh/known_hosts").expanduser()
        return asyncssh.read_known_hosts(str(file)) if options.get("known_hosts") or file.exists() else ([], [], [])
    except (OSError, ValueError) as error:
        setting = "host_key" if options.get("host_key") else "known_hosts"
        raise DefinitionError(f"The {setting} for {origin} cannot be read: {error}.") from None
