"""`harness detect`: scores loose audio files with a model and a detector, with no rig."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.detectors import DetectorSpec
from harness.errors import InputError
from harness.evaluate.detectors import Reference, Score, fit_detector, reporting, score_clips
from harness.evaluate.tally import suspects_note
from harness.io.audio import Audio
from harness.io.clips import ClipFile, Labelling, UnusableClip, audio_files, list_clips
from harness.io.terminal import console, say, warn
from harness.models import ModelSpec, open_model
from harness.models.model import Model
from harness.plan import Clip, plan_reference
from harness.plan.labels import labelling_for
from harness.results.wording import percent
from step import Detector

LIST_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".scp", ".txt")


@dataclass(frozen=True)
class Fitting:
    """How to fit a detector."""

    reference: Path
    spec: DetectorSpec
    seed: int
    label_from: str | None = None


@dataclass(frozen=True)
class Screening:
    threshold: float
    files: list[tuple[ClipFile, Score | UnusableClip]]
    """Each file in the order given, with its score or the reason why it has none."""


def screen(
    spec: ModelSpec, files: Sequence[ClipFile], detector: Fitting | Path, save: Path | None
) -> Screening:
    """Score audio files.

    Args:
        spec: the model.
        files: the audio. A file that cannot be scored does not stop the others.
        detector: how to fit one, or the file of a saved one.
        save: where to keep the detector, if anywhere.
    """
    reference, held_out = (
        _read_reference(detector, spec) if isinstance(detector, Fitting) else ([], frozenset())
    )
    unusable, durations_s = _read_all(files, reference)
    model = open_model(spec)
    if durations_s:
        extremes = {choose(durations_s, key=durations_s.__getitem__) for choose in (min, max)}
        for note in model.try_out(
            [file.read() for file in sorted(extremes, key=durations_s.__getitem__)]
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
        scores = dict(zip(usable, score_clips(model, fitted, *_by_name(usable)), strict=True))
    say(f"The threshold flags about {percent(fitted.false_alarm_rate)} of clips like the reference.")
    return Screening(fitted.threshold, [(file, unusable.get(file) or scores[file]) for file in files])


def clips_to_score(path: Path) -> list[ClipFile]:
    """An audio file itself, the clips that a list names, or all the audio below a folder.

    A list in a folder hides nothing, since what it leaves out may be what holds the trigger.
    """
    is_list = (path / "wav.scp").is_file() if path.is_dir() else path.suffix.lower() in LIST_SUFFIXES
    clips = list_clips(path, Labelling(required=False)) if is_list else []
    if not path.is_dir():
        return clips or [ClipFile(path, "")]
    listed = {clip.path for clip in clips}
    files = audio_files(path)
    clips += [ClipFile(file, "") for file in files if file not in listed]
    if not clips:
        raise InputError(f"{path} holds no audio files.")
    return clips


def _by_name(files: Sequence[ClipFile]) -> tuple[list[Path], Callable[[Path], Audio]]:
    """The clips as a detector takes them: a name for each, and what reads the clip of a name."""
    named = {Path(str(file)): file for file in files}
    return [Path(str(file)) for file in files], lambda name: named[name].read()


def _read_reference(fitting: Fitting, spec: ModelSpec) -> tuple[list[Clip], frozenset[str]]:
    """The clips and the ids of the held-out ones. They need no labels."""
    labelling = replace(labelling_for(spec, fitting.label_from), required=False)
    files = list_clips(fitting.reference, labelling)
    if not all(file.label for file in files):
        files = [replace(file, label="") for file in files]
    clips, held_out, notes = plan_reference(files, fitting.seed, fitting.spec.false_alarm_rate)
    for note in notes:
        warn(note)
    return clips, held_out


def _read_all(
    files: Sequence[ClipFile], reference: list[Clip]
) -> tuple[dict[ClipFile, UnusableClip], dict[ClipFile, float]]:
    """The files that cannot be scored, and the duration of every other file and reference clip."""
    unusable, durations_s = {}, {clip.file: clip.sound.duration_s for clip in reference}
    known, reused = {clip.sound.digest for clip in reference}, []
    for file in files:
        try:
            audio = file.read()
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
    names, read = _by_name([clip.file for clip in clips])
    reference = Reference(
        tuple(names),
        labels if labelled else None,
        tuple(clip.clip_id in held_out for clip in clips),
        tuple(clip.file.group for clip in clips),
    )
    with console.status(f"Fitting on {len(clips)} reference clips"):
        detector = fit_detector(model, fitting.spec, fitting.seed, reference, read)
    if detector.suspects:
        suspects = [str(names[index]) for index in detector.suspects]
        warn(suspects_note(suspects, kept=detector.reference_spoiled))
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
