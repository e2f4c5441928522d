"""What lets a link outlive a restart, without putting it in a run folder, which people share.

A link's token is derived from one secret of the user's, a random id of the run and the recorder's name. Only
the id is stored with the run, and it is of no use without the secret.
"""

import base64
import hmac
import secrets
from pathlib import Path
from typing import Self

import click
from pydantic import BaseModel, Field

from harness.io.storage import read_derived, replacing, write_text

TOKEN_BYTES = 18


def private_path(name: str) -> Path:
    """A file in the user's own settings folder."""
    return Path(click.get_app_dir("ota-harness", roaming=False), "phones", name)


def write_private(path: Path, content: bytes) -> None:
    """Write a file that no other user can read, at any moment."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path, durable=True) as partial:
        partial.touch(mode=0o600)
        partial.write_bytes(content)


class Links(BaseModel):
    """The part of a run's links that is not secret."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    port: int = Field(default=0, ge=0, le=65535)
    """The port that the run last listened on."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return read_derived(path, cls.model_validate_json) if path.exists() else cls()

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(), durable=True)

    def token(self, recorder: str) -> str:
        if not (secret := private_path("secret")).exists():
            write_private(secret, secrets.token_bytes(32))
        digest = hmac.digest(secret.read_bytes(), f"{self.id}/{recorder}".encode(), "sha256")
        return base64.urlsafe_b64encode(digest[:TOKEN_BYTES]).decode()
