"""Encrypts the secrets that must be stored. The key is kept outside the catalog."""

import os
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING

from loadbay.core import secrets
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, UnavailableError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_VARIABLE, KEY_FILE = "LOADBAY_SECRET_KEY", "secret.key"


def seal(environment: Environment, secret: str) -> str:
    """Return text that is safe to store. The first call makes the key, unless one is given."""
    secrets.note(secret)
    return _cipher(environment, create=True).encrypt(secret.encode(errors="surrogatepass")).decode()


def unseal(environment: Environment, sealed: str) -> str:
    """From now on, this process masks the secret in all that it stores or prints."""
    from cryptography.fernet import InvalidToken

    try:
        secret = _cipher(environment, create=False).decrypt(sealed).decode(errors="surrogatepass")
    except (InvalidToken, FileNotFoundError):
        raise DefinitionError(
            f"A hidden parameter was stored under another key. Restore {environment.state_dir / KEY_FILE} "
            f"or {KEY_VARIABLE}, or set the parameter again."
        ) from None
    secrets.note(secret)
    return secret


def _cipher(environment: Environment, *, create: bool) -> "Fernet":
    from cryptography.fernet import Fernet

    path, given = environment.state_dir / KEY_FILE, environment.expand(f"${{env:{KEY_VARIABLE}:-}}")
    try:
        if create and not given and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # A link makes the file appear whole and private, and of two processes only one succeeds.
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
                draft.write(Fernet.generate_key())
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return Fernet(given.replace("+", "-").replace("/", "_") or path.read_bytes())
    except PermissionError:
        raise UnavailableError(
            f"{path} cannot be used by this user. Run as its owner, or set {KEY_VARIABLE}."
        ) from None
    except ValueError:
        raise DefinitionError(
            f"{KEY_VARIABLE if given else path} is not a key. It must be 32 bytes in Base64: openssl rand -base64 32"
        ) from None
