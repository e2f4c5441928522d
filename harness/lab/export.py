"""Writes victims and held-out clips where sessions read them."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.io.audio import write_wav
from harness.io.storage import key_of, replacing, slug
from harness.io.tables import write_csv
from harness.io.yaml import Spec
from harness.lab.corpus import HeldOut

EXPORT_HZ = 16000


def export(held_out: HeldOut, folder: Path, prefix: str = "") -> None:
    """Write <prefix>reference.csv and <prefix>clean.csv, and the clips that they list."""
    for role, clips in (("reference", held_out.reference), ("clean", held_out.clean)):
        rows = []
        for clip in clips:
            path = f"{role}/{slug(clip.name)}-{key_of(clip.name)[:6]}.wav"
            write_wav(folder / path, clip.audio(EXPORT_HZ))
            rows.append({"path": path, "label": clip.label, "speaker": clip.speaker})
        write_csv(folder / f"{prefix}{role}.csv", ["path", "label", "speaker"], rows)


def export_victim(cached: Path, path: Path) -> None:
    with replacing(path) as partial:
        shutil.copyfile(cached, partial)


def named_paths(value: object) -> Iterator[Path]:
    """Every file and folder that a recipe or plan names, which no output may replace."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Spec | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from named_paths(item)
