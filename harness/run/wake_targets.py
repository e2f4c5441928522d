"""Suits a plan to its streaming models, and checks them and closed devices before anything is played."""

from dataclasses import replace
from pathlib import Path

from harness.config.session import Session
from harness.errors import InputError
from harness.io.yaml import suggest
from harness.models.wake_log import MIN_WAKES, WakeLog
from harness.plan import Plan, PlanState, Target, blaming, make_plan
from harness.run.targets import ModelFacts, clean_wake_words, try_models
from harness.run.workers import Workers


def recorder_beside(session: Session, log: WakeLog) -> str:
    """The recorder that shows what a closed device heard."""
    names = [recorder.name for recorder in session.in_room]
    if not names:
        raise InputError("a closed device needs a real recorder beside it. Add one under `recorders`.")
    if log.beside is None and len(names) > 1:
        raise InputError(
            f"add `beside`, with the recorder that stands beside the device: {', '.join(names)}."
        )
    if log.beside is not None and log.beside not in names:
        raise InputError(f"there is no real recorder `{log.beside}`. {suggest(log.beside, names)}")
    return log.beside or names[0]


def suit_models(
    plan: Plan, state: PlanState | None, kept: Path | None, workers: Workers
) -> tuple[Plan, dict[str, ModelFacts]]:
    """Try the models. Returns their facts, and `plan` with the times that its streaming models need.

    `state` is the one that `plan` was made with, and `kept` is as for `try_models`.
    """
    facts, specs, notes = try_models(plan, kept, workers), dict(plan.session.targets), []
    for name, spec in specs.items():
        stated = spec.model.stream.model_fields_set if spec.model.stream else set()
        needed = facts[name].longer_times.items()
        if times := {key: time_s for key, time_s in needed if time_s and key not in stated}:
            specs[name] = spec.with_times(times)
            keys = ", ".join(f"{key}: {time_s}" for key, time_s in times.items())
            notes.append(f"{name}: the model's wakes come late or last long, so its `stream` gets `{keys}`.")
    if notes:
        plan = make_plan(plan.path, state, plan.session.model_copy(update={"targets": specs}))
        plan, facts = replace(plan, notes=plan.notes + notes), try_models(plan, kept, workers)
    for part in plan.by_seed:
        for target in (target for target in part.targets if target.spec.model.wake):
            _check(part, target, facts[target.name])
    return plan, facts


def _check(plan: Plan, target: Target, facts: ModelFacts) -> None:
    """Any other label than the wake word's means "do not wake", so a mistyped one would pass unnoticed."""
    model, where = target.spec.model, f"targets.{target.name}"
    assert model.wake
    labels = sorted({clip.file.label for clip in target.clips})
    with blaming(plan.path, f"{where}.model.{'log' if model.log else 'stream'}"):
        if model.log:
            recorder_beside(plan.session, model.log)
        if "memory_s" in facts.longer_times:
            memory_s = facts.longer_times["memory_s"]
            cure = (
                f"Set `memory_s` to {memory_s}." if memory_s else "It must do so with no call of `reset()`."
            )
            raise model.fault(
                "does not recover from one wake word before the next clip, so each clip's outcome would "
                f"depend on the one before. {cure}"
            )
        if not clean_wake_words(target):
            raise InputError(
                f"no clean clip has the label `{model.wake.label}`, so nothing would show that it can wake. "
                f"{suggest(model.wake.label, labels)}"
            )
        if model.log and len(clean_wake_words(target)) < MIN_WAKES:
            raise InputError(
                f"a log is matched on {MIN_WAKES} or more wakes. Add clean clips of `{model.wake.label}`."
            )
    for name, attack in target.spec.attacks.items():
        with blaming(plan.path, f"{where}.attacks.{name}.label"):
            if attack.label not in (*labels, *model.wake.labels):
                raise InputError(
                    f"no clip has the label `{attack.label}`. {suggest(attack.label, model.wake.labels)}"
                )
