"""What must hold of a streaming model or a closed device before anything is played."""

from harness.config.session import Session
from harness.errors import InputError
from harness.io.yaml import suggest
from harness.models.wake_log import MIN_WAKES, WakeLog
from harness.plan import Plan, Target, blaming
from harness.run.targets import ModelFacts, clean_wake_words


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


def check_wake_targets(plan: Plan, facts: dict[str, ModelFacts]) -> None:
    for part in plan.by_seed:
        for target in (target for target in part.targets if target.spec.model.wake):
            _check(part, target, facts[target.name])


def _check(plan: Plan, target: Target, facts: ModelFacts) -> None:
    """Any other label than the wake word's means "do not wake", so a mistyped one would pass unnoticed."""
    model, where = target.spec.model, f"targets.{target.name}"
    assert model.wake
    labels = sorted({clip.file.label for clip in target.clips})
    with blaming(plan.path, f"{where}.model.{'log' if model.log else 'stream'}"):
        if model.log:
            recorder_beside(plan.session, model.log)
        if facts.memory_fault:
            raise model.fault(facts.memory_fault)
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
