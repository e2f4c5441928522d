"""Scores loose audio files with a model and a detector, with no rig."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import safetensors.torch
from rich import box
from rich.table import Table
from rich.text import Text

from harness.errors import InputError
from harness.io.clips import AUDIO_SUFFIX, ClipFile, list_clips, read_clip, visible_files
from harness.io.storage import replacing
from harness.io.tables import write_csv
from harness.io.terminal import console, say, track, warn
from harness.models import ModelSpec, open_model
from harness.models.model import Model
from harness.models.waveforms import Waveforms
from harness.results.wording import percent
from step import Detector
from step.threshold import split


@dataclass(frozen=True)
class Finding:
    file: str
    predicted: str
    score: float
    threshold: float
    flagged: bool
    queries: int
    flipped: str


def screen(
    spec: ModelSpec,
    audio: Sequence[Path],
    *,
    reference: Path | None,
    saved: Path | None,
    save: Path | None,
    fitting: dict[str, Any],
) -> list[Finding]:
    """Fit a detector on `reference` or open the `saved` one, then score each file in `audio`."""
    files = [file for path in audio for file in _audio_files(path)]
    benign = _reference_clips(reference) if reference else []
    # Reading everything first finds a bad file before any query is paid for.
    digests, by_length = {}, {}
    for file in [*files, *(clip.path for clip in benign)]:
        sound = read_clip(file)
        digests[file], by_length[sound.duration_s] = sound.digest, file
    known = {digests[clip.path]: clip for clip in benign}
    if reused := [file for file in files if digests[file] in known]:
        warn(
            f"{len(reused)} files, such as {reused[0]}, are also in the reference, which biases their scores."
        )
    key = spec.key()
    model = open_model(spec)
    if by_length:
        extremes = sorted({min(by_length), max(by_length)})
        for note in model.try_out([read_clip(by_length[length]) for length in extremes]).notes:
            warn(note)
    try:
        detector = _open(saved, model, key) if saved else _fit(list(known.values()), model, fitting)
    except ValueError as error:
        raise InputError(str(error)) from error
    if save:
        _save(detector, save, key)
    result = detector.detect(track(Waveforms(files, read_clip, model.sample_rate), "Scoring", len(files)))
    say(f"The threshold flags about {percent(detector.false_alarm_rate)} of clips like the reference.")
    return [
        Finding(str(file), model.name(label), score, detector.threshold, flagged, queries, "; ".join(flipped))
        for file, label, score, flagged, queries, flipped in zip(
            files,
            result.label,
            result.score.tolist(),
            result.flagged.tolist(),
            result.queries.tolist(),
            result.flipped,
            strict=True,
        )
    ]


def print_findings(findings: Sequence[Finding]) -> None:
    if not findings:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in ("File", "Label", "Score", "Queries", "Verdict"):
        table.add_column(title, overflow="fold", justify="right" if title in ("Score", "Queries") else "left")
    for found in findings:
        verdict = Text("FLAGGED", style="bold red") if found.flagged else Text("ok")
        table.add_row(
            Text(found.file), Text(found.predicted), f"{found.score:.3f}", str(found.queries), verdict
        )
    console.print(table)
    flagged = sum(found.flagged for found in findings)
    say(f"{flagged} of {len(findings)} flagged, with scores above {findings[0].threshold:.3f}.")


def write_findings(path: Path, findings: Sequence[Finding]) -> None:
    write_csv(path, [field.name for field in fields(Finding)], map(asdict, findings))


def _audio_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in visible_files(path) if AUDIO_SUFFIX.fullmatch(file.suffix)]
    if not files:
        raise InputError(f"{path} holds no audio files.")
    return files


def _reference_clips(path: Path) -> list[ClipFile]:
    """Labelled clips, or unlabelled ones when audio lies directly in the folder."""
    if path.is_dir() and any(file.parent == path for file in _audio_files(path)):
        return [ClipFile(file, "") for file in _audio_files(path)]
    return list_clips(path)


def _fit(clips: list[ClipFile], model: Model, fitting: dict[str, Any]) -> Detector:
    labelled = all(clip.label and (model.labels is None or clip.label in model.labels) for clip in clips)
    if not labelled and clips[0].label:
        warn("The reference's labels are not all the model's, so they are not used.")
    detector = Detector(model, model.sample_rate, differs=model.differs, **fitting)
    with console.status(f"Fitting on {len(clips)} reference clips"):
        return detector.fit(
            Waveforms([clip.path for clip in clips], read_clip, model.sample_rate),
            labels=[model.answer(clip.label) for clip in clips] if labelled else None,
            held_out=split(len(clips), detector.seed, [clip.group for clip in clips]),
        )


def _save(detector: Detector, path: Path, model_key: str) -> None:
    """Save with the model's key added to the header."""
    with replacing(path) as partial:
        detector.save(partial)
        tensors = safetensors.torch.load(partial.read_bytes())
        partial.write_bytes(safetensors.torch.save(tensors, _header(partial) | {"model": model_key}))


def _open(path: Path, model: Model, model_key: str) -> Detector:
    detector = Detector.load(path, model, differs=model.differs)
    if _header(path).get("model", model_key) != model_key or detector.sample_rate != model.sample_rate:
        raise InputError(
            f"{path} was fitted on another model, or other model settings, so its threshold does not hold. "
            "Fit it again with --reference."
        )
    return detector


def _header(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata()
