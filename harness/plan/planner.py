"""Decides which clips each target gets, and splits its reference."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from harness.config.session import Session, load_session
from harness.config.targets import AttackSpec, ClipsSpec, TargetSpec
from harness.errors import InputError
from harness.io.clips import ClipFile
from harness.io.yaml import located
from harness.models.stream import OTHER
from harness.plan.background import plan_background
from harness.plan.checks import blaming, check_apart, check_level, check_no_leaks
from harness.plan.draw import draw_order, mix_of_draw
from harness.plan.parts import Clip, Plan, PlanState, Target
from harness.plan.reader import ClipReader, Pool
from step.threshold import min_reference, split


def make_plan(path: Path, state: PlanState | None = None, session: Session | None = None) -> Plan:
    """Draw and read every clip of a session.

    Args:
        path: the session file.
        state: what earlier plans of the same run found. What this plan finds is added to it.
        session: settings to use in place of the file's.
    """
    session = session or load_session(path)
    reader = ClipReader(state or PlanState(), session.seed)
    plans = []
    for seeded in session.by_seed():
        own = reader.under(seeded.seed)
        targets = [_TargetPlanner(path, seeded, name, own).plan() for name in session.targets]
        plans.append(Plan(path, seeded, targets, own.notes, held=reader.held))
        check_level(plans[-1])
    return Plan(
        path, session, plans[0].targets, plans[-1].notes, plans if session.repeats else [], reader.held
    )


def plan_reference(
    files: Iterable[ClipFile], seed: int, false_alarm_rate: float
) -> tuple[list[Clip], frozenset[str], list[str]]:
    """A reference as a session has it: its clips, the ids of the held-out ones, and notes on copies."""
    reader = ClipReader(PlanState(), seed)
    clips = reader.read(reader.distinct(files), "reference")
    return clips, _held_out(clips, seed, false_alarm_rate), reader.notes


def benign_clips(path: Path, session: Session, target: str, most: int | None = None) -> list[Clip]:
    """At `most` so many of a target's reference and clean clips. Every prefix is balanced over labels."""
    reader, spec = ClipReader(PlanState(), session.seed), session.targets[target]
    order = partial(draw_order, seed=session.seed)
    pool: Pool = {}
    for role, clips in (("reference", spec.reference), ("clean", spec.clean)):
        if clips:
            with blaming(path, f"targets.{target}.{role}"):
                rest = {
                    digest: file
                    for digest, file in reader.pool(clips.clips, spec).items()
                    if digest not in pool
                }
                pool |= reader.draw(role, rest, clips.count, order)
    with blaming(path, f"targets.{target}"):
        read = reader.read(reader.draw("benign", pool, most and min(most, len(pool)), order), "clean")
    by_place = {f"{clip.origin} {place}": clip for place, clip in enumerate(read)}
    return [by_place[key] for key in order({key: clip.file.label for key, clip in by_place.items()})]


def _held_out(reference: list[Clip], seed: int, false_alarm_rate: float) -> frozenset[str]:
    """The one split of a reference, for every recorder and every command."""
    if len(reference) < min_reference(false_alarm_rate):
        raise InputError(
            f"{len(reference)} reference clips are too few for a false-alarm rate of {false_alarm_rate:g}, "
            f"which needs {min_reference(false_alarm_rate)}. Add clips, or raise `false_alarm_rate`."
        )
    held_out = split(len(reference), seed, [clip.file.group for clip in reference])
    return frozenset(clip.clip_id for clip, held in zip(reference, held_out, strict=True) if held)


class _TargetPlanner:
    def __init__(self, path: Path, session: Session, name: str, reader: ClipReader) -> None:
        self.path, self.session, self.name, self.reader = path, session, name, reader
        self.spec: TargetSpec = session.targets[name]
        self.balanced = partial(draw_order, seed=session.seed)

    def plan(self) -> Target:
        spec, where = self.spec, f"targets.{self.name}"
        if spec.clean is None:
            raise InputError(f"{located(self.path, where)}: add the key `clean`, which a run needs.")
        with blaming(self.path, f"{where}.clean"):
            pool = self.reader.pool(spec.clean.clips, spec)
        with blaming(self.path, f"{where}.reference"):
            reference_files = self._draw_reference(spec.clean, pool)
            reference, held_out = self._read_reference(reference_files)
        with blaming(self.path, f"{where}.clean"):
            pool = self._without(pool, reference_files)
            clean_files = self.reader.draw(f"{self.name}/clean", pool, spec.clean.count, self.balanced)
            clean = self._read_apart(clean_files, reference)
        tested = list(clean)
        for name, attack in spec.attacks.items():
            # `render` may load no model, so it has only the rate that the session states.
            if attack.trigger and spec.model.sample_rate:
                with blaming(self.path, f"{where}.attacks.{name}.trigger"):
                    attack.trigger.check(spec.model.sample_rate)
            with blaming(self.path, f"{where}.attacks.{name}"):
                triggered = self._triggered(name, attack, pool if attack.count else clean_files, reference)
                check_apart(reference + clean, triggered)
                tested += triggered
        with blaming(self.path, f"{where}.background"):
            played = bool(self.session.recorders)
            files, pieces = plan_background(spec, reference + tested, self.reader.state, played=played)
        return Target(self.name, spec, reference, held_out, tested, files, pieces)

    def _draw_reference(self, clean: ClipsSpec, clean_pool: Pool) -> Pool:
        """A threshold holds its rate on clips like the reference, so this follows the clean clips' labels."""
        if (reference := self.spec.reference) is None:
            return {}
        pool = self.reader.pool(reference.clips, self.spec)
        taken = reference.count if reference.count and reference.clips == clean.clips else 0
        mix = mix_of_draw(
            Counter(file.label for file in clean_pool.values()), clean.count and clean.count + taken
        )
        return self.reader.draw(
            f"{self.name}/reference", pool, reference.count, partial(self.balanced, mix=mix)
        )

    def _read_reference(self, files: Pool) -> tuple[list[Clip], frozenset[str]]:
        rates = [detector.false_alarm_rate for detector in self.session.detectors.values()]
        if not files and rates and "detectors" in self.session.model_fields_set:
            raise InputError("a detector needs reference clips. Add them, or set `detectors: {}`.")
        if not (files and rates):
            return [], frozenset()
        clips = self.reader.read(files, "reference")
        return clips, _held_out(clips, self.session.seed, min(rates))

    def _without(self, pool: Pool, reference: Pool) -> Pool:
        """The clean files that are not reference clips, nor copies of them."""
        rest = {digest: file for digest, file in pool.items() if digest not in reference}
        if not rest:
            digest, file = next(iter(pool.items()))
            raise InputError(
                f"no clean clip is left: {file.path} is the same audio as the reference clip "
                f"{reference[digest].path}, and so on. Name other clips, or lower the reference's `count`."
            )
        for digest in (digest for digest in pool if digest in reference):
            if pool[digest].path != reference[digest].path:
                self.reader.leave_out(pool[digest], reference[digest], "reference")
        return rest

    def _read_apart(self, files: Pool, reference: list[Clip]) -> list[Clip]:
        """Read clean files, less those that hold a reference clip's audio in another format."""
        clips, taken = self.reader.read(files, "clean"), {clip.clip_id: clip for clip in reference}
        if all(clip.clip_id in taken for clip in clips):
            check_apart(reference, clips)
        for clip in (clip for clip in clips if clip.clip_id in taken):
            self.reader.leave_out(clip.file, taken[clip.clip_id].file, "reference")
        return [clip for clip in clips if clip.clip_id not in taken]

    def _triggered(self, name: str, attack: AttackSpec, clean: Pool, reference: list[Clip]) -> list[Clip]:
        pool, trigger = self.reader.pool(attack.clips, self.spec) if attack.clips else clean, attack.trigger
        wake = self.spec.model.wake
        as_answer = wake.label_of if wake and attack.label == OTHER else str
        useful = sum(as_answer(file.label) != attack.label for file in pool.values())
        if not useful:
            raise InputError(
                f"every clip has the attacker's label `{attack.label}`. File clips under their true labels."
            )

        def attacker_last(labels: Mapping[str, str]) -> list[str]:
            return sorted(self.balanced(labels), key=lambda digest: as_answer(labels[digest]) == attack.label)

        count = (1 if trigger.replaces_clip else attack.count or useful) if trigger else attack.count
        if not attack.speech and count:
            # A clip then gives only its length, and one with the attacker's label would not be counted.
            count = min(count, useful)
        where = f"{self.name}/attacks/{name}"
        self.reader.migrate_attack_draw(where, f"{where} to {attack.label}", pool, attack, count)
        files = self.reader.draw(f"{where} to {attack.label}", pool, count, attacker_last)
        if trigger is None:
            clips = self.reader.read(files, "triggered", name)
            check_no_leaks(reference, clips)
            return clips
        sources = self._read_apart(files, reference)
        triggers = trigger.seeded(self.session.seed).variants()
        clips = [clip for each in triggers for clip in self.reader.triggered(sources, name, attack, each)]
        return list({clip.clip_id: clip for clip in clips}.values())
