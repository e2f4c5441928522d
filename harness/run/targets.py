"""Trying each model before any work, and keeping what was learnt so that a rerun need not load it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.models import ModelSpec, open_model
from harness.plan import Clip, Plan, Target, blaming
from harness.run.workers import Workers
from harness.schema import suggest
from harness.storage import code_key, key_of, write_text


class ModelFacts(BaseModel):
    key: str
    sample_rate: int
    labels: list[str] | None
    device: str
    answer: str
    """What it said of one clip."""
    notes: list[str]


def try_models(plan: Plan, memo: Path, workers: Workers) -> dict[str, ModelFacts]:
    """Each target's facts, or an `InputError` if its model does not fit its clips and attacks."""
    facts = {}
    for target in plan.targets:
        with blaming(plan.path, f"targets.{target.name}.model"):
            by_length = sorted(target.clips, key=lambda clip: clip.sound.duration_s)
            extremes = {clip.sound.duration_s: clip for clip in (by_length[0], by_length[-1])}
            trial = target.spec.model, list(extremes.values()), memo
            [facts[target.name]] = workers.map(_try, [trial], f"Trying the model of {target.name}")
        _check_fit(plan, target, facts[target.name])
        facts[target.name].notes += _doubtful_labels(target, facts[target.name])
    return facts


def forget_remote(memo: Path) -> None:
    for kept in memo.glob("remote-*"):
        kept.unlink()


def _try(trial: tuple[ModelSpec, list[Clip], Path]) -> ModelFacts:
    spec, clips, memo = trial
    key = spec.key(memo)
    tried = key_of(key, spec.device, [clip.sound.duration_s for clip in clips], code_key("harness.models"))
    kept = memo / f"{'remote' if spec.is_remote else 'local'}-{tried}.json"
    with suppress(FileNotFoundError, ValidationError):
        return ModelFacts.model_validate_json(kept.read_bytes())
    model = open_model(spec)
    answer, notes = model.try_out([clip.load() for clip in clips])
    facts = ModelFacts(
        key=key,
        sample_rate=model.sample_rate,
        labels=model.labels,
        device=str(model.device),
        answer=answer,
        notes=notes,
    )
    write_text(kept, facts.model_dump_json())
    return facts


def _check_fit(plan: Plan, target: Target, facts: ModelFacts) -> None:
    numbered = facts.answer.isdecimal() and not (target.spec.model.labels or target.spec.model.transcribe)
    if numbered and not any(clip.file.label.isdecimal() for clip in target.clips):
        raise InputError(
            f"{plan.path}: targets.{target.name}.model: the model answers with numbers such as "
            f"{facts.answer}, and the clips have labels such as `{target.clips[0].file.label}`. "
            "Add `labels` with the name of each number, in order."
        )
    for name, attack in target.spec.attacks.items():
        with blaming(plan.path, f"targets.{target.name}.attacks.{name}.label"):
            _check_label(attack.label, facts)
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


def _doubtful_labels(target: Target, facts: ModelFacts) -> Iterator[str]:
    """An attack with a mistyped label never succeeds, and so would pass for harmless."""
    if facts.labels is not None or target.spec.model.transcribe:
        return
    known = sorted({clip.file.label for clip in target.clips})
    for name, attack in target.spec.attacks.items():
        if attack.label not in known:
            yield (
                f"no clip has the label `{attack.label}` of attack {name}, and the model lists no `labels` "
                f"to check it against. {suggest(attack.label, known)}"
            )
