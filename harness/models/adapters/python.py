"""A user's own function that returns the model: `file.py:load` or `package.module:load`."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from harness.errors import InputError
from harness.io.storage import key_of
from harness.io.yaml import suggest
from harness.models.adapters import Backend, from_callable
from harness.models.identity import digest_files
from harness.models.model import Model, reporting_faults
from harness.models.spec import ModelSpec
from harness.models.watch import is_library, watching_files


@dataclass(frozen=True)
class _Load:
    backend: Backend
    files: list[Path]
    digests: list[tuple[str, str]]


# Finding a model's key loads it, and the run that follows should not pay for that again. Only the last load
# is kept, since loading a model takes the modules of the one before off the import path.
_loads: dict[str, _Load] = {}
_import_folders: set[Path] = set()
_ever_read: set[str] = set()


def load(spec: ModelSpec) -> Backend:
    return _current_load(spec).backend


def files_read(spec: ModelSpec) -> list[Path]:
    """The files that the model reads as it loads and gives its first answer."""
    with reporting_faults(spec, "could not be loaded"):
        return _current_load(spec).files


def _current_load(spec: ModelSpec) -> _Load:
    known = _loads.get(spec.local_key())
    if known is None or known.digests != digest_files(known.files):
        _loads.clear()
        known = _loads[spec.local_key()] = _watched_load(spec)
    return known


def _watched_load(spec: ModelSpec) -> _Load:
    source, name = spec.entry_point
    _import_from(source.parent if isinstance(source, Path) else spec.folder)
    with contextlib.chdir(spec.folder), _without_bytecode(), watching_files() as files:
        module = _import_afresh(source)
        if not callable(getattr(module, name, None)):
            own = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
            raise InputError(f"{source} has no function `{name}`. {suggest(name, own)}")
        arguments = spec.arguments()
        model = getattr(module, name)(**arguments)
        if not callable(model):
            raise InputError(
                f"{spec.python} returned {type(model).__name__}. "
                "It must return a callable from a tensor [batch, samples] to labels or scores."
            )
        backend = from_callable(spec, model)
        # Some models read their weights only when first asked. Its faults are told on real clips, later.
        with contextlib.suppress(InputError):
            Model(spec, backend).warm_up()
    # A module that an earlier model imported is not read again, and this one may use it too.
    _ever_read.update(map(str, files))
    specs = [
        vars(imported).get("__spec__")
        for imported in list(sys.modules.values())
        if type(imported) is ModuleType
    ]
    files.update(Path(found.origin) for found in specs if found and found.origin in _ever_read)
    if module.__file__:
        files.add(Path(module.__file__))
        if isinstance(source, str) and is_library(module.__file__):
            # The watch passes over installed packages, but this one is the model.
            for folder in getattr(sys.modules[source.partition(".")[0]], "__path__", []):
                files.update(Path(folder).rglob("*.py"))
    return _Load(backend, sorted(files), digest_files(files))


def _import_from(folder: Path) -> None:
    """Put `folder` first on the import path, and forget the modules that came from any model's folder.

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
            if any(place.startswith(tuple(search)) and not is_library(place) for place in places):
                del sys.modules[name]
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def _import_afresh(source: Path | str) -> ModuleType:
    if isinstance(source, str):
        return importlib.import_module(source)
    module = ModuleType(f"{source.stem}_{key_of(source)}")
    module.__file__ = str(source)
    sys.modules[module.__name__] = module
    exec(compile(source.read_bytes(), source, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _without_bytecode() -> Iterator[None]:
    """Bytecode is matched to its source by size and whole seconds, so it could outlive a quick edit."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
