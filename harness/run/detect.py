"""`harness detect`: scores loose audio files with a model and a detector, with no rig."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.config.detectors import DetectorSpec
from harness.errors import InputError
from harness.evaluate.detectors import Reference, Score, fit_detector, reporting, score_clips
from harness.evaluate.tally import suspects_note
from harness.io.clips import AUDIO_SUFFIX, ClipFile, UnusableClip, list_clips, read_clip, visible_files
from harness.io.terminal import console, say, warn
from harness.models import ModelSpec, open_model
from harness.models.model import Model
from harness.plan import Clip, plan_reference
from harness.results.wording import percent
from step import Detector


@dataclass(frozen=True)
class Fitting:
    """How to fit a detector."""

    reference: Path
    spec: DetectorSpec
    seed: int


@dataclass(frozen=True)
class Screening:
    threshold: float
    files: list[tuple[Path, Score | UnusableClip]]
    """Each file in the order given, with its score or the reason why it has none."""


def screen(spec: ModelSpec, files: Sequence[Path], detector: Fitting | Path, save: Path | None) -> Screening:
    """Score audio files.

    Args:
        spec: the model.
        files: the audio. A file that cannot be scored does not stop the others.
        detector: how to fit one, or the file of a saved one.
        save: where to keep the detector, if anywhere.
    """
    reference, held_out = _read_reference(detector) if isinstance(detector, Fitting) else ([], frozenset())
    unusable, durations_s = _read_all(files, reference)
    model = open_model(spec)
    if durations_s:
        extremes = {choose(durations_s, key=durations_s.__getitem__) for choose in (min, max)}
        for note in model.try_out(
            [read_clip(file) for file in sorted(extremes, key=durations_s.__getitem__)]
        ).notes:
            warn(note)
    fitted = (
        _fit(model, detector, reference, held_out)
        if isinstance(detector, Fitting)
        else _open(detector, model)
    )
    usable = [file for file in files if file not in unusable]
    with reporting(detector.spec if isinstance(detector, Fitting) else None):
        if save:
            fitted.save(save, notes={"model": spec.key()})
            say(f"Saved {save}. {fitted.holds}")
        scores = dict(zip(usable, score_clips(model, fitted, usable, read_clip), strict=True))
    say(f"The threshold flags about {percent(fitted.false_alarm_rate)} of clips like the reference.")
    return Screening(fitted.threshold, [(file, unusable.get(file) or scores[file]) for file in files])


def audio_files(path: Path) -> list[Path]:
    """A file itself, or the audio files below a folder."""
    if not path.is_dir():
        return [path]
    files = [file for file in visible_files(path) if AUDIO_SUFFIX.fullmatch(file.suffix)]
    if not files:
        raise InputError(f"{path} holds no audio files.")
    return files


def _read_reference(fitting: Fitting) -> tuple[list[Clip], frozenset[str]]:
    """The clips and the ids of the held-out ones. Audio that lies directly in a folder has no labels."""
    path = fitting.reference
    if path.is_dir() and any(file.parent == path for file in audio_files(path)):
        files = [ClipFile(file, "") for file in audio_files(path)]
    else:
        files = list_clips(path)
    clips, held_out, notes = plan_reference(files, fitting.seed, fitting.spec.false_alarm_rate)
    for note in notes:
        warn(note)
    return clips, held_out


def _read_all(
    files: Sequence[Path], reference: list[Clip]
) -> tuple[dict[Path, UnusableClip], dict[Path, float]]:
    """The files that cannot be scored, and the duration of every other file and reference clip."""
    unusable, durations_s = {}, {clip.file.path: clip.sound.duration_s for clip in reference}
    known, reused = {clip.sound.digest for clip in reference}, []
    for file in files:
        try:
            audio = read_clip(file)
        except UnusableClip as fault:
            unusable[file] = fault
        else:
            durations_s[file] = audio.duration_s
            reused += [file] * (audio.digest in known)
    if reused:
        warn(
            f"{len(reused)} files, such as {reused[0]}, are also in the reference, which biases their scores."
        )
    return unusable, durations_s


def _fit(model: Model, fitting: Fitting, clips: list[Clip], held_out: frozenset[str]) -> Detector:
    labels = tuple(clip.file.label for clip in clips)
    labelled = all(label and (model.labels is None or label in model.labels) for label in labels)
    if not labelled and labels[0]:
        warn("The reference's labels are not all the model's, so they are not used.")
    reference = Reference(
        tuple(clip.file.path for clip in clips),
        labels if labelled else None,
        tuple(clip.clip_id in held_out for clip in clips),
    )
    with console.status(f"Fitting on {len(clips)} reference clips"):
        detector = fit_detector(model, fitting.spec, fitting.seed, reference, read_clip)
    if detector.suspects:
        names = [str(reference.files[index]) for index in detector.suspects]
        warn(suspects_note(names, kept=detector.reference_spoiled))
    return detector


def _open(path: Path, model: Model) -> Detector:
    """Loading checks the model's answers. Its key is checked too, unless code of the user's loads it."""
    with reporting(None):
        detector = Detector.load(path, model, differs=model.differs)
    key = model.spec.key()
    other_files = not model.spec.python and detector.notes.get("model", key) != key
    if other_files or detector.sample_rate != model.sample_rate:
        raise InputError(
            f"{path} was fitted on another model, or other model settings, so its threshold does not hold. "
            "Fit it again with --reference."
        )
    return detector
