"""Secrets come from the environment, and go nowhere but to the model."""

import os
import re

from harness.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")


def expand(template: str) -> str:
    """Replace each `${NAME}` with that environment variable."""
    return VARIABLE.sub(lambda match: _read(match[1]), template)


def _read(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"The model needs the environment variable {name}, which is not set. Set it.")
    return value


def public_url(url: str) -> str:
    """A URL as typed, less its user, password and query, any of which may be a secret."""
    return re.split(r"[?#]", without_login(url))[0]


def without_login(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url, count=1)
