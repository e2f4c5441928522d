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


class ModelChanged(Incomplete):
    """The model that a run began with is no longer the one that answers. The argument is the model's name."""

    def __str__(self) -> str:
        return f"The model {self.args[0]} changed during the run. Run it again."


CRASHED = 4
"""The exit status of a fault in ota-harness itself. Python's own, 1, would read as a failed gate."""

STOPS = (Incomplete, KeyboardInterrupt, OSError)
"""What ends a command with exit status 3."""


def as_incomplete(stop: BaseException) -> Incomplete:
    if isinstance(stop, Incomplete):
        return stop
    if isinstance(stop, OSError):
        return Incomplete(f"{stop}. What was finished is kept: cure this, then run the same command.")
    return Incomplete("Stopped. What was finished is kept: run the same command to resume.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the `{extra}` extra ({error}). "
            f'In a clone of ota-harness, run: pip install ".[{extra}]"'
        ) from error
