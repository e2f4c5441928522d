"""The failures that a user can cure. Each carries its exit status, and prints without a traceback."""

import importlib
from types import ModuleType


class HarnessError(Exception):
    """A message for the user: what is wrong, where, and the cure."""

    exit_status: int


class InputError(HarnessError):
    """A session, clip, model or option that cannot work as given."""

    exit_status = 2


class Incomplete(HarnessError):
    """The work stopped early. Nothing finished is lost, and the same command resumes it."""

    exit_status = 3


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the `{extra}` extra ({error}). "
            f'In a clone of ota-harness, run: pip install ".[{extra}]"'
        ) from error
