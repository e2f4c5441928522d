"""Trying each model before any work, and keeping what was learnt so that a rerun need not load it."""

from pathlib import Path

from pydantic import BaseModel

from harness.audio import Audio
from harness.errors import InputError
from harness.models import ModelSpec, open_model
from harness.plan import Plan, Target, blaming
from harness.run.workers import Workers
from harness.schema import suggest
from harness.storage import key_of, write_text


class ModelFacts(BaseModel):
    key: str
    sample_rate: int
    labels: list[str] | None
    device: str
    notes: list[str]


def try_models(plan: Plan, memo: Path, workers: Workers) -> dict[str, ModelFacts]:
    """Each target's facts, or an `InputError` if its model does not fit its clips and attacks."""
    facts = {}
    for target in plan.targets:
        with blaming(plan.path, f"targets.{target.name}.model"):
            trial = target.spec.model, target.tested[0].load(), memo
            [facts[target.name]] = workers.map(_try, [trial], f"Trying the model of {target.name}")
        _check_fit(plan, target, facts[target.name])
    return facts


def _try(trial: tuple[ModelSpec, Audio, Path]) -> ModelFacts:
    spec, audio, memo = trial
    key = spec.key(memo)
    kept = memo / f"facts-{key_of(key, spec.device)}.json"
    if not kept.exists():
        model = open_model(spec)
        notes = model.try_out(audio)
        facts = ModelFacts(
            key=key, sample_rate=model.sample_rate, labels=model.labels, device=str(model.device), notes=notes
        )
        write_text(kept, facts.model_dump_json())
    return ModelFacts.model_validate_json(kept.read_bytes())


def _check_fit(plan: Plan, target: Target, facts: ModelFacts) -> None:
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
