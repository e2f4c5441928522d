"""Users' own code, named in YAML as `file.py:name` or `package.module:name`."""

import contextlib
import importlib
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from harness.errors import HarnessError, InputError
from harness.io.storage import key_of
from harness.io.yaml import resolve_path, suggest

PROJECT = Path(__file__).resolve().parents[2]
LIBRARIES = (
    *map(Path, (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())),
    PROJECT / "harness",
    PROJECT / "step",
)

_import_folders: set[Path] = set()


def _find_source(given: str, info: ValidationInfo) -> str:
    source, _, name = given.rpartition(":")
    if not name.isidentifier() or not re.fullmatch(r".+\.py|\w+(\.\w+)*", source):
        raise ValueError("name a file or module and a function or class in it, as in `mine.py:load`")
    if not source.endswith(".py"):
        return given
    if not (file := resolve_path(source, info)).is_file():
        raise ValueError(f"{file} does not exist. Paths are relative to the file that names them")
    return f"{file}:{name}"


EntryPoint = Annotated[str, AfterValidator(_find_source)]
"""`file.py:name`, with the file's path made absolute, or `package.module:name`."""


def short_name(entry_point: str) -> str:
    """An entry point without its folder, which is safe to publish."""
    return Path(entry_point).name


def load_callable(entry_point: str, folder: Path) -> Callable[..., Any]:
    """Import the code as it is on disk now, helpers included. A module is first looked for in `folder`."""
    source, _, name = entry_point.rpartition(":")
    is_file = source.endswith(".py")
    _import_from(Path(source).parent if is_file else folder)
    with running_in(folder):
        module = _run_file(Path(source)) if is_file else importlib.import_module(source)
    if not callable(getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f"{source} has no function or class `{name}`. {suggest(name, own)}")
    return getattr(module, name)


@contextlib.contextmanager
def running_in(folder: Path) -> Iterator[None]:
    """Run a user's code with `folder` as the working folder, and without caching its bytecode.

    Python matches bytecode to its source by size and whole seconds, so a cache could hide a quick edit.
    """
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.dont_write_bytecode = before


@contextlib.contextmanager
def reporting_faults(what: str) -> Iterator[None]:
    """Turn whatever the block raises into a message that starts with `what`, and shows the user's line."""
    try:
        yield
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not _is_library(frame.filename)]
        where = f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""
        raise InputError(f"{what}: {type(error).__name__}: {error}{where}") from error


def _is_library(filename: str) -> bool:
    """Whether a file belongs to Python or an installed package, and not to the user."""
    return filename.startswith("<") or any(map(Path(filename).is_relative_to, LIBRARIES))


def _import_from(folder: Path) -> None:
    """Put `folder` first on the import path, and forget the modules that came from any user's folder.

    Otherwise an edited helper would stay as first imported, and two models would share one `net.py`.
    """
    _import_folders.add(folder)
    importlib.invalidate_caches()
    search = [str(known) for known in _import_folders]
    local = {
        name
        for name in {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        if PathFinder.find_spec(name, search)
    }
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in local and module.__spec__:
            places = [module.__spec__.origin or "", *(module.__spec__.submodule_search_locations or [])]
            if any(place.startswith(tuple(search)) and not _is_library(place) for place in places):
                del sys.modules[name]
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def _run_file(source: Path) -> ModuleType:
    module = ModuleType(f"{source.stem}_{key_of(source)}")
    module.__file__ = str(source)
    sys.modules[module.__name__] = module
    exec(compile(source.read_bytes(), source, "exec"), vars(module))
    return module
