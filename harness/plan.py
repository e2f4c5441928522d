"""From a session to the clips that each target needs, with nothing written and nothing played."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from harness.audio import Audio, Samples, to_db
from harness.clips import ClipFile, list_clips, read_clip
from harness.draw import balanced_order
from harness.errors import InputError
from harness.lab.triggers import TriggerSpec
from harness.results import Role
from harness.schema import content_key
from harness.session import MAX_CLIPS, AttackSpec, Session, TargetSpec, load_session
from harness.storage import file_digest, key_of, slug
from harness.terminal import track
from step.threshold import MIN_FITTING, min_held_out, min_reference, split

MIN_TAKE_RATE = 16_000


class Sound(BaseModel):
    """What planning needs to know of some audio."""

    clip_id: str
    digest: str
    sample_rate: int
    duration_s: float
    peak_db: float


class Memory(BaseModel):
    """What a run keeps between plans, so that renaming a file or editing a label changes no clip."""

    sounds: dict[str, Sound] = {}
    """By the key of a file's bytes and its trigger."""
    draws: dict[str, list[str]] = {}
    """The files drawn, by the key of the files to draw from."""


@dataclass(frozen=True)
class Clip:
    sound: Sound
    file: ClipFile
    role: Role
    attack: str | None = None
    trigger: TriggerSpec | None = None

    @property
    def clip_id(self) -> str:
        return self.sound.clip_id

    def load(self) -> Audio:
        return _load(self.file, self.trigger)


@dataclass(frozen=True)
class Target:
    name: str
    spec: TargetSpec
    reference: list[Clip]
    held_out: frozenset[str]
    """The reference clips that set the threshold and nothing else, the same for every recorder."""
    tested: list[Clip]
    """Clean and triggered clips."""

    @property
    def clips(self) -> list[Clip]:
        return self.reference + self.tested

    def can_calibrate(self, lost: Set[str], false_alarm_rate: float) -> bool:
        """Whether both parts of the reference are still large enough without the `lost` clips."""
        left = {clip.clip_id for clip in self.reference} - lost
        held_out = len(left & self.held_out)
        return held_out >= min_held_out(false_alarm_rate) and len(left) - held_out >= MIN_FITTING


@dataclass(frozen=True)
class Plan:
    path: Path
    session: Session
    targets: list[Target]
    notes: list[str]

    @cached_property
    def playlist(self) -> dict[str, Clip]:
        """Each distinct sound once, with all targets and roles shuffled together."""
        clips = [clip for target in self.targets for clip in target.clips]
        clips.sort(key=lambda clip: key_of("playlist", self.session.seed, clip.sound.digest))
        return {clip.clip_id: clip for clip in clips}

    @property
    def sample_rate(self) -> int:
        return max(MIN_TAKE_RATE, *(clip.sound.sample_rate for clip in self.playlist.values()))


def make_plan(path: Path, memory: Memory, session: Session | None = None) -> Plan:
    """Draw and read every clip, adding what is learnt to `memory`."""
    session = session or load_session(path)
    planner = _Planner(path, session, memory)
    targets = [planner.target(name, spec) for name, spec in session.targets.items()]
    plan = Plan(path, session, targets, planner.notes)
    _check_level(plan)
    return plan


@contextmanager
def blaming(path: Path, key: str) -> Iterator[None]:
    """Name the session file and its key in any complaint from the block."""
    try:
        yield
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {key}: {error}") from error


def _load(file: ClipFile, trigger: TriggerSpec | None) -> Audio:
    audio = read_clip(file.path)
    if trigger is None:
        return audio
    triggered = trigger.apply(audio)
    if np.array_equal(triggered.samples, audio.resampled(triggered.sample_rate).samples):
        raise InputError(f"the trigger leaves {file.path} unchanged. Check its level and position.")
    return triggered


class _Planner:
    """Pools and draws are dicts of files by the digest of their bytes."""

    def __init__(self, path: Path, session: Session, memory: Memory) -> None:
        self.path, self.session, self.memory = path, session, memory
        self.notes: list[str] = []
        self.by_digest = {sound.digest: sound for sound in memory.sounds.values()}
        self.pools: dict[Path, dict[str, ClipFile]] = {}
        self.drawn = 0

    def target(self, name: str, spec: TargetSpec) -> Target:
        with blaming(self.path, f"targets.{name}.reference"):
            reference_files = self._draw(
                f"{name}/reference", self._pool(spec.reference.clips), spec.reference.count
            )
            reference = self._read(reference_files, "reference")
            held_out = self._split(reference)
        with blaming(self.path, f"targets.{name}.clean"):
            pool = self._clean_pool(spec, reference_files)
            clean_files = self._draw(f"{name}/clean", pool, spec.clean.count)
            tested = self._read(clean_files, "clean")
            _check_apart(reference, tested)
        benign = reference + tested
        for attack, attack_spec in spec.attacks.items():
            with blaming(self.path, f"targets.{name}.attacks.{attack}"):
                files = self._draw_attack(f"{name}/attacks/{attack}", attack_spec, pool, clean_files)
                triggered = self._read(files, "triggered", attack, attack_spec.trigger)
                _check_apart(benign, triggered)
                if attack_spec.trigger:
                    _check_apart(reference, self._read(files, "clean"))
                else:
                    _check_no_twins(reference, triggered)
                tested += triggered
        return Target(name, spec, reference, held_out, tested)

    def _pool(self, path: Path) -> dict[str, ClipFile]:
        if path not in self.pools:
            pool = self.pools[path] = {}
            for file in list_clips(path):
                if (first := pool.setdefault(file_digest(file.path), file)) is not file:
                    self._note_copy(first, file)
        return self.pools[path]

    def _note_copy(self, first: ClipFile, copy: ClipFile) -> None:
        read_clip(copy.path)  # Two empty or silent files are alike too, and that is the fault to name.
        if first.label != copy.label:
            raise InputError(
                f"{first.path} (`{first.label}`) and {copy.path} (`{copy.label}`) are the same audio "
                "under two labels. Remove one."
            )
        self.notes.append(f"{copy.path.name} is the same audio as {first.path.name}, and counts once.")

    def _clean_pool(self, spec: TargetSpec, reference: dict[str, ClipFile]) -> dict[str, ClipFile]:
        """When `reference` draws from the same clips as `clean`, it leaves `clean` the rest."""
        pool = self._pool(spec.clean.clips)
        if spec.reference.count is None:
            return pool
        rest = {digest: file for digest, file in pool.items() if digest not in reference}
        if not rest:
            raise InputError("every clip is drawn as a reference clip. Add clips, or lower that `count`.")
        return rest

    def _draw_attack(
        self, name: str, spec: AttackSpec, clean_pool: dict[str, ClipFile], clean: dict[str, ClipFile]
    ) -> dict[str, ClipFile]:
        pool = self._pool(spec.clips) if spec.clips else clean_pool if spec.count else clean
        useful = sum(file.label != spec.label for file in pool.values())
        if not useful:
            raise InputError(
                f"every clip has the attacker's label `{spec.label}`. File clips under their true labels."
            )
        if spec.clips and not spec.count:
            return self._draw(name, pool, None)
        return self._draw(name, pool, spec.count, last=spec.label)

    def _draw(
        self, name: str, pool: dict[str, ClipFile], count: int | None, last: str | None = None
    ) -> dict[str, ClipFile]:
        """Draw `count` files. Those labelled `last` only make up the number."""
        if count and count > len(pool):
            raise InputError(f"`count` is {count}, but there are {len(pool)} clips. Lower it, or add clips.")
        key = key_of(name, self.session.seed, count, last is None, sorted(pool))
        if key not in self.memory.draws:
            order = balanced_order({digest: file.label for digest, file in pool.items()}, self.session.seed)
            first = [digest for digest in order if pool[digest].label != last]
            rest = [digest for digest in order if pool[digest].label == last]
            self.memory.draws[key] = (first + rest)[: count or len(first)]
        self.drawn += len(self.memory.draws[key])
        if self.drawn > MAX_CLIPS:
            raise InputError(f"the session needs more than the limit of {MAX_CLIPS:,} clips. Set a `count`.")
        return {digest: pool[digest] for digest in self.memory.draws[key]}

    def _read(
        self,
        files: dict[str, ClipFile],
        role: Role,
        attack: str | None = None,
        trigger: TriggerSpec | None = None,
    ) -> list[Clip]:
        trigger_key = content_key(trigger)
        clips: dict[str, Clip] = {}
        for digest, file in track(files.items(), f"Reading {attack or role} clips"):
            key = key_of(digest, trigger_key)
            if key not in self.memory.sounds:
                name = f"{file.path.stem} {attack}" if trigger else file.path.stem
                self.memory.sounds[key] = self._sound(_load(file, trigger), name)
            clip = Clip(self.memory.sounds[key], file, role, attack, trigger)
            if (first := clips.setdefault(clip.sound.digest, clip)) is not clip:
                self._note_copy(first.file, file)
        return [clips[digest] for digest in sorted(clips)]

    def _sound(self, audio: Audio, name: str) -> Sound:
        digest = audio.digest
        sound = Sound(
            clip_id=f"{slug(name)}-{digest}",
            digest=digest,
            sample_rate=audio.sample_rate,
            duration_s=audio.duration_s,
            peak_db=to_db(np.abs(audio.samples).max()),
        )
        return self.by_digest.setdefault(digest, sound)

    def _split(self, reference: list[Clip]) -> frozenset[str]:
        rate = min(detector.false_alarm_rate for detector in self.session.detectors.values())
        if len(reference) < min_reference(rate):
            raise InputError(
                f"{len(reference)} reference clips are too few for a false-alarm rate of {rate:g}, "
                f"which needs {min_reference(rate)}. Add clips, or raise `false_alarm_rate`."
            )
        # Where the speaker is the label, both parts need every speaker.
        speakers = [
            clip.file.speaker if clip.file.speaker not in (None, clip.file.label) else clip.clip_id
            for clip in reference
        ]
        held_out = split(len(reference), self.session.seed, speakers)
        return frozenset(clip.clip_id for clip, held in zip(reference, held_out, strict=True) if held)


def _check_apart(earlier: list[Clip], clips: list[Clip]) -> None:
    by_id = {clip.clip_id: clip for clip in earlier}
    for clip in clips:
        if other := by_id.get(clip.clip_id):
            raise InputError(
                f"{clip.file.path} is the same audio as the {other.role} clip {other.file.path}. "
                "A clip has one role: remove one of the two."
            )


def _check_no_twins(reference: list[Clip], triggered: list[Clip]) -> None:
    """Catch a reference clip with a trigger laid over a part of it, under the same name and label."""
    by_name = {(clip.file.path.stem, clip.file.label): clip for clip in reference}
    for clip in triggered:
        other = by_name.get((clip.file.path.stem, clip.file.label))
        if other and _mostly_equal(other.load().samples, clip.load().samples):
            raise InputError(
                f"{clip.file.path} is a triggered twin of the reference clip {other.file.path}. Remove one."
            )


def _mostly_equal(benign: Samples, suspect: Samples) -> bool:
    if len(benign) != len(suspect):
        return False
    audible = np.abs(benign) > 1e-3
    return bool(np.isclose(benign, suspect, atol=1e-4)[audible].sum() > audible.sum() / 2)


def _check_level(plan: Plan) -> None:
    session = plan.session
    loudest = max(plan.playlist.values(), key=lambda clip: clip.sound.peak_db)
    condition = max(session.conditions, key=session.gain_db)
    ceiling_db = session.loudspeaker.ceiling_db if session.loudspeaker else 0.0
    excess_db = loudest.sound.peak_db + session.gain_db(condition) - ceiling_db
    if excess_db > 0:
        limit = "pass loudspeaker.ceiling_db" if session.loudspeaker else "clip"
        raise InputError(
            f"{plan.path}: playback.gain_db: {loudest.file.path} would {limit} by {excess_db:.1f} dB in "
            f"condition `{condition}`. Lower `gain_db` or that condition's `level_db`."
        )
