"""Trying each model before any work, and keeping what was learnt so that a rerun need not load it."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.io.storage import code_key, key_of, write_text
from harness.io.yaml import suggest
from harness.models import ModelSpec, open_model
from harness.plan import Clip, Plan, Target, blaming
from harness.run.workers import Workers

WITNESSES = 5


class ModelFacts(BaseModel):
    key: str
    sample_rate: int
    labels: list[str] | None
    device: str
    gives_scores: bool
    answers: list[str]
    """What it said of the clips that it was tried on."""
    notes: list[str]


def try_models(plan: Plan, memo: Path, workers: Workers) -> dict[str, ModelFacts]:
    """Each target's facts, or an `InputError` if its model does not fit its clips and attacks."""
    facts = {}
    for target in plan.targets:
        with blaming(plan.path, f"targets.{target.name}.model"):
            by_length = sorted(target.clips, key=lambda clip: clip.sound.duration_s)
            extremes = {clip.sound.duration_s: clip for clip in (by_length[0], by_length[-1])}
            trial = target.spec.model, list(extremes.values()), _witnesses(target), memo
            [facts[target.name]] = workers.map(_try, [trial], f"Trying the model of {target.name}")
        _check_fit(plan, target, facts[target.name])
    return facts


def forget_remote(memo: Path) -> None:
    for kept in memo.glob("remote-*"):
        kept.unlink()


def _witnesses(target: Target) -> list[Clip]:
    """A few clips of each attack whose label no clip has. Only the model can show that the label exists."""
    known = {clip.file.label for clip in target.clips}
    return [
        clip
        for name, attack in target.spec.attacks.items()
        if attack.label not in known
        for clip in [clip for clip in target.tested if clip.attack == name][:WITNESSES]
    ]


def _try(trial: tuple[ModelSpec, list[Clip], list[Clip], Path]) -> ModelFacts:
    spec, clips, witnesses, memo = trial
    key = spec.key(memo)
    sounds = [clip.sound.duration_s for clip in clips], [clip.sound.digest for clip in witnesses]
    tried = key_of(key, spec.device, sounds, code_key("harness.models"))
    kept = memo / f"{'remote' if spec.is_remote else 'local'}-{tried}.json"
    with suppress(FileNotFoundError, ValidationError):
        return ModelFacts.model_validate_json(kept.read_bytes())
    model = open_model(spec)
    answer, gives_scores, notes = model.try_out([clip.load() for clip in clips])
    answers = [answer]
    if model.labels is None and not spec.transcribe:
        answers += [model.predict(model.as_batch(clip.load()))[0] for clip in witnesses]
    facts = ModelFacts(
        key=key,
        sample_rate=model.sample_rate,
        labels=model.labels,
        device=str(model.device),
        gives_scores=gives_scores,
        answers=answers,
        notes=notes,
    )
    write_text(kept, facts.model_dump_json())
    return facts


def _check_fit(plan: Plan, target: Target, facts: ModelFacts) -> None:
    numbered = facts.answers[0].isdecimal() and not (target.spec.model.labels or target.spec.model.transcribe)
    if numbered and not any(clip.file.label.isdecimal() for clip in target.clips):
        raise InputError(
            f"{plan.path}: targets.{target.name}.model: the model answers with numbers such as "
            f"{facts.answers[0]}, and the clips have labels such as `{target.clips[0].file.label}`. "
            "Add `labels` with the name of each number, in order."
        )
    for name, detector in plan.session.detectors.items():
        if detector.method == "strip" and not facts.gives_scores:
            raise InputError(
                f"{plan.path}: detectors.{name}: STRIP needs scores, and the model of {target.name} gives "
                "only labels. Remove this detector."
            )
    for name, attack in target.spec.attacks.items():
        with blaming(plan.path, f"targets.{target.name}.attacks.{name}.label"):
            _check_label(attack.label, facts)
            _check_seen(attack.label, target, facts)
        if attack.trigger:
            with blaming(plan.path, f"targets.{target.name}.attacks.{name}.trigger"):
                attack.trigger.check(facts.sample_rate)
    for clip in {clip.file.label: clip for clip in target.clips}.values():
        key = f"attacks.{clip.attack}" if clip.attack else clip.role
        with blaming(plan.path, f"targets.{target.name}.{key}: {clip.file.path}"):
            _check_label(clip.file.label, facts)


def _check_label(label: str, facts: ModelFacts) -> None:
    if facts.labels is not None and label not in facts.labels:
        raise InputError(
            f"the model has no label `{label}`. {suggest(label, facts.labels)} "
            "The model's `labels` names its outputs."
        )


def _check_seen(label: str, target: Target, facts: ModelFacts) -> None:
    """An attack with a mistyped label never succeeds, and so would pass for harmless."""
    seen = sorted({*(clip.file.label for clip in target.clips), *facts.answers})
    if facts.labels is None and not target.spec.model.transcribe and label not in seen:
        raise InputError(
            f"no clip has the label `{label}`, and the model did not answer with it. {suggest(label, seen)} "
            "If it is right, list the model's `labels`."
        )
