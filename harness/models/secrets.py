"""Reads secrets from the environment, and keeps them out of what is shown."""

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


def require_clear_login(url: str) -> None:
    """Raise `ValueError` if the URL may hold a password with `/`, `?` or `#` in it.

    Those characters end the host's name, so the rest of such a password would be shown, and sent elsewhere.
    """
    host, rest = re.findall(r"([^/?#]*)(.*)", url.partition("//")[2], re.DOTALL)[0]
    # Some services have paths such as /@owner/model, which are clear when nothing before them is a login.
    if "@" in (rest if ":" in host or "@" in host else rest.replace("/@", "")):
        raise ValueError(
            "it is unclear where the address's password ends. In a password, write / as %2F, ? as %3F and "
            "# as %23. After the host, write @ as %40"
        )


def public_url(url: str) -> str:
    """A URL as typed, without its user, password and query, any of which may be a secret."""
    return re.split(r"[?#]", without_login(url))[0]


def without_login(url: str) -> str:
    return re.sub(r"//[^/?#]*@", "//", url, count=1)
