"""Blinding keys: a secret in a file of its own, and the numbers that it stands for."""

import hmac
import os
import re
import secrets
from pathlib import Path

from spt_des_likelihood.dataset.documents import read_text
from spt_des_likelihood.errors import InputError

_HEADING = "spt_des_likelihood blinding key, format 1"
_SECRET = re.compile("[0-9a-fA-F]{64}")
HOW_TO_GET_A_KEY = (
    "make one with 'spt-des keygen FILE', and name it by '[DEFAULT] blinding_key = FILE' or '--key FILE'"
)


class Key:
    """A blinding key, read from its file. No message shows its secret."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if _SECRET.search(str(path)) and not os.path.isfile(path):
            raise InputError("the blinding key must be named by its file, and not typed in")
        path = Path(path).expanduser()
        if not path.is_file():
            raise InputError(
                f"{path}: there is no such blinding key; name your team's, or {HOW_TO_GET_A_KEY}"
            )
        heading, _, secret = read_text(path).strip().partition("\n")
        if heading.strip() != _HEADING or not _SECRET.fullmatch(secret.strip()):
            raise InputError(
                f"{path}: not a whole blinding key from 'spt-des keygen'; restore it from a copy"
            )
        if path.stat().st_mode & 0o077:
            raise InputError(f"{path}: others may use this blinding key; run chmod 600 on it")
        self._secret = bytes.fromhex(secret.strip())

    def _digest(self, message: str) -> bytes:
        return hmac.digest(self._secret, message.encode(), "sha256")

    @property
    def identity(self) -> str:
        """Tells one key from another, and says nothing of its numbers."""
        return self._digest("identity").hex()[:16]

    def number(self, label: str) -> float:
        """A number from the HMAC-SHA256 of `label`: of either sign, and uniform from 0.3 to 1 in size."""
        digest = self._digest(f"number for {label}")
        return (0.3 + 0.7 * int.from_bytes(digest[:6]) / 2**48) * (1 if digest[6] % 2 else -1)


def write_key(path: Path) -> None:
    """Make a key that its owner alone can read. An existing file is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{path} already exists; a key is never replaced, as its chains need it") from None
    with open(descriptor, "w", encoding="ascii") as file:
        file.write(f"{_HEADING}\n{secrets.token_hex(32)}\n")
        file.flush()
        os.fsync(file)
