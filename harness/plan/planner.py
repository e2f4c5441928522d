"""Drawing and reading each target's clips."""

from pathlib import Path

import numpy as np

from harness.config.session import Session, load_session
from harness.config.targets import MAX_CLIPS, AttackSpec, TargetSpec
from harness.errors import InputError
from harness.io.audio import Audio, to_db
from harness.io.clips import ClipFile, list_clips, read_clip
from harness.io.storage import file_digest, key_of, name_of, slug
from harness.io.terminal import track
from harness.io.yaml import content_key
from harness.plan.checks import blaming, check_apart, check_level, check_no_twins
from harness.plan.draw import balanced_order
from harness.plan.parts import Clip, Memory, Plan, Sound, Target, load_clip
from harness.plan.twins import fingerprint
from harness.results import Role
from harness.triggers import TriggerSpec
from step.threshold import min_reference, split


def make_plan(path: Path, memory: Memory, session: Session | None = None) -> Plan:
    """Draw and read every clip, adding what is learnt to `memory`."""
    session = session or load_session(path)
    planner = _Planner(path, session, memory)
    targets = [planner.target(name, spec) for name, spec in session.targets.items()]
    plan = Plan(path, session, targets, _notes_on(list(planner.copies.values())))
    check_level(plan)
    return plan


class _Planner:
    """Pools and draws are dicts of files by the digest of their bytes."""

    def __init__(self, path: Path, session: Session, memory: Memory) -> None:
        self.path, self.session, self.memory = path, session, memory
        self.copies: dict[Path, str] = {}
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
            check_apart(reference, tested)
        benign = reference + tested
        for attack, attack_spec in spec.attacks.items():
            # `render` loads no model, so it has only the rate that the session states.
            if attack_spec.trigger and spec.model.sample_rate:
                with blaming(self.path, f"targets.{name}.attacks.{attack}.trigger"):
                    attack_spec.trigger.check(spec.model.sample_rate)
            with blaming(self.path, f"targets.{name}.attacks.{attack}"):
                files = self._draw_attack(f"{name}/attacks/{attack}", attack_spec, pool, clean_files)
                triggered = self._read(files, "triggered", attack, attack_spec.trigger)
                check_apart(benign, triggered)
                if attack_spec.trigger:
                    check_apart(reference, self._read(files, "clean"))
                else:
                    check_no_twins(reference, triggered)
                tested += triggered
        return Target(name, spec, reference, held_out, tested)

    def _pool(self, path: Path) -> dict[str, ClipFile]:
        if path not in self.pools:
            pool = self.pools[path] = {}
            for file in list_clips(path):
                if (first := pool.setdefault(file_digest(file.path), file)) is not file:
                    self.copies[file.path] = _describe_copy(first, file)
        return self.pools[path]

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
                self.memory.sounds[key] = self._sound(load_clip(file, trigger), name)
            clip = Clip(self.memory.sounds[key], file, role, key, attack, trigger)
            if (first := clips.setdefault(clip.sound.digest, clip)) is not clip:
                self.copies[file.path] = _describe_copy(first.file, file)
        return [clips[digest] for digest in sorted(clips)]

    def _sound(self, audio: Audio, name: str) -> Sound:
        digest = audio.digest
        sound = Sound(
            clip_id=f"{slug(name)}-{digest}",
            digest=digest,
            sample_rate=audio.sample_rate,
            duration_s=audio.duration_s,
            peak_db=to_db(np.abs(audio.samples).max()),
            fingerprint=fingerprint(audio),
        )
        return self.by_digest.setdefault(digest, sound)

    def _split(self, reference: list[Clip]) -> frozenset[str]:
        rate = min(detector.false_alarm_rate for detector in self.session.detectors.values())
        if len(reference) < min_reference(rate):
            raise InputError(
                f"{len(reference)} reference clips are too few for a false-alarm rate of {rate:g}, "
                f"which needs {min_reference(rate)}. Add clips, or raise `false_alarm_rate`."
            )
        held_out = split(len(reference), self.session.seed, [clip.file.group for clip in reference])
        return frozenset(clip.clip_id for clip, held in zip(reference, held_out, strict=True) if held)


def _describe_copy(first: ClipFile, copy: ClipFile) -> str:
    read_clip(copy.path)  # Two empty or silent files are alike too, and that is the fault to name.
    if first.label != copy.label:
        raise InputError(
            f"{first.path} (`{first.label}`) and {copy.path} (`{copy.label}`) are the same audio "
            "under two labels. Remove one."
        )
    return f"{name_of(copy.path)} is the same audio as {name_of(first.path)}"


def _notes_on(copies: list[str]) -> list[str]:
    """One note at most, since public corpora hold copies by the dozen."""
    others = f" So do {len(copies) - 1} more copies." if len(copies) > 1 else ""
    return [f"{copy}, and counts once.{others}" for copy in copies[:1]]
