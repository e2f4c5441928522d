"""Writes victims and held-out clips where sessions read them."""

import shutil
from pathlib import Path

from harness.io.audio import write_wav
from harness.io.storage import key_of, replacing, slug
from harness.io.tables import write_csv
from harness.lab.corpus import HeldOut


def export(held_out: HeldOut, folder: Path, sample_rate: int = 16000) -> None:
    """Write reference.csv and clean.csv, and the clips that they list."""
    for role, clips in (("reference", held_out.reference), ("clean", held_out.clean)):
        rows = []
        for clip in clips:
            path = f"{role}/{slug(clip.name)}-{key_of(clip.name)[:6]}.wav"
            write_wav(folder / path, clip.audio(sample_rate))
            rows.append({"path": path, "label": clip.label, "speaker": clip.speaker})
        write_csv(folder / f"{role}.csv", ["path", "label", "speaker"], rows)


def export_victim(cached: Path, path: Path) -> None:
    with replacing(path) as partial:
        shutil.copyfile(cached, partial)
