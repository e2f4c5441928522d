"""Puts each row's fitted detector where a user can pick it up, under its recorder's name."""

import filecmp
import shutil
from collections.abc import Iterable
from pathlib import Path

from harness.io.storage import key_of, replacing, slug
from harness.results import Row

FOLDER = "detectors"


def export_detector(run: Path, row: Row, saved: Path) -> str:
    """Copy the file `saved` into the folder `run` as the detector of `row`. Returns its path from there."""
    folders = [_folder_name(str(name)) for name in (row.target, row.condition, row.detector)]
    path = run.joinpath(FOLDER, *folders, f"{row.recorder}.safetensors")
    if not (path.exists() and filecmp.cmp(saved, path, shallow=False)):
        with replacing(path) as partial:
            shutil.copyfile(saved, partial)
    return path.relative_to(run).as_posix()


def remove_stale(run: Path, earlier: Iterable[Row], rows: Iterable[Row]) -> None:
    """Delete the detectors of an `earlier` run's rows that no longer exist, and no file of a user's."""
    stale = {row.detector_file for row in earlier} - {row.detector_file for row in rows}
    for path in (run / FOLDER).glob("*/*/*/*.safetensors"):
        if path.relative_to(run).as_posix() in stale:
            path.unlink()


def _folder_name(name: str) -> str:
    """A name that is changed to suit any file system gets a hash, so that two names stay two folders."""
    return name if slug(name) == name else f"{slug(name)}-{key_of(name)[:6]}"
