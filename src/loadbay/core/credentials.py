"""Makes random secrets, and the hashes that are stored in place of secrets."""

import hashlib
import hmac
import os
import threading

# One of OWASP's settings for scrypt. A hash takes 16 MB, so they are made one at a time.
_COST = (2**14, 8, 5)
_turn = threading.Lock()


def new_secret(prefix: str = "") -> str:
    return prefix + os.urandom(24).hex()


def hash_secret(secret: str, key: str = "") -> str:
    """For random secrets, which no search can find from a quick hash."""
    return hmac.new(_bytes(key), _bytes(secret), "sha256").hexdigest()


def hash_password(password: str) -> str:
    return _scrypt(password, *_COST, salt=os.urandom(16))


def is_password(password: str, stored: str | None) -> bool:
    """It takes as long without a stored hash, so that the time does not tell which logins exist."""
    if stored is None:
        hash_password(password)
        return False
    _, n, r, p, salt, _ = stored.split("$")
    return hmac.compare_digest(_scrypt(password, int(n), int(r), int(p), salt=bytes.fromhex(salt)), stored)


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(hash_secret(given), hash_secret(secret))


def _scrypt(password: str, n: int, r: int, p: int, *, salt: bytes) -> str:
    with _turn:
        return f"scrypt${n}${r}${p}${salt.hex()}${hashlib.scrypt(_bytes(password), salt=salt, n=n, r=r, p=p).hex()}"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
