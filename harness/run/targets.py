"""Tries each model before any work, and keeps what was learnt so that a rerun need not load it."""

import uuid
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.evaluate.jobs import ModelHandle, opened
from harness.evaluate.wakes.listening import streaming
from harness.evaluate.wakes.timing import longer_times
from harness.io.code import load_callable, reporting_faults, short_name
from harness.io.storage import code_key, key_of, write_text
from harness.io.yaml import located, suggest
from harness.plan import Clip, Plan, Target, blaming
from harness.run import audibility
from harness.run.workers import Workers

WITNESSES = 8
"""How many clean clips, and how many of each attack."""


class ModelFacts(BaseModel):
    """What trying a model showed."""

    key: str
    trial_key: str
    load_key: str
    """Jobs with the same key may share one load of the model."""
    device: str
    sample_rate: int = 0
    """0 for a closed device, which takes no samples."""
    heard_samples: int | None = None
    labels: list[str] | None = None
    gives_scores: bool = False
    answers: list[str] = []
    """What it said of the clips that it was tried on."""
    witnessed: list[str] = []
    """For local code, which may load another model each time, its labels for the target's `witnesses`."""
    cut_off: list[str] = []
    """The attacks whose triggers lie in a part of the clip that it does not hear."""
    longer_times: dict[str, int | None] = {}
    """The keys of `stream` that are too short for a streaming model, each with the seconds that it needs."""
    notes: list[str] = []


def try_models(plan: Plan, kept: Path | None, workers: Workers) -> dict[str, ModelFacts]:
    """Each target's facts, from the folder `kept` if it has them.

    Raises `InputError` if a model does not fit its clips, its attacks or the detectors.
    """
    for name, detector in plan.session.detectors.items():
        if detector.python:
            with blaming(plan.path, f"detectors.{name}"):
                workers.map(_try_import, [(detector.python, detector.folder)], f"Trying the detector {name}")
    facts = {}
    for number, target in enumerate(plan.targets):
        if target.spec.model.log:
            facts[target.name] = _of_closed_device(target)
            continue
        with blaming(plan.path, f"targets.{target.name}.model"):
            [facts[target.name]] = workers.map(_try, [(target, kept)], f"Trying the model of {target.name}")
        for part in plan.by_seed:
            _check_fit(part, part.targets[number], facts[target.name])
    return facts


def keep_facts(plan: Plan, facts: dict[str, ModelFacts], kept: Path) -> None:
    """Store the facts of those models that their files identify."""
    for target in (target for target in plan.targets if target.spec.model.is_identified):
        write_text(kept / f"{facts[target.name].trial_key}.json", facts[target.name].model_dump_json())


def witnesses(target: Target) -> list[Clip]:
    """Clips whose labels tell one model from another. A backdoor shows only on the triggered ones."""
    most = {name: None if spec.has_alternatives else WITNESSES for name, spec in target.spec.attacks.items()}
    return [
        clip
        for attack, count in [(None, WITNESSES), *most.items()]
        for clip in [clip for clip in target.tested if clip.attack == attack][:count]
    ]


def clean_wake_words(target: Target) -> list[Clip]:
    """The clips that false rejects are counted on."""
    label = target.spec.model.wake and target.spec.model.wake.label
    return [clip for clip in target.tested if clip.role == "clean" and clip.file.label == label]


def _of_closed_device(target: Target) -> ModelFacts:
    key = target.spec.model.key()
    return ModelFacts(key=key, trial_key=key, load_key=key, device="a closed device")


def _try_import(code: tuple[str, Path]) -> None:
    with reporting_faults(f"{short_name(code[0])} could not be loaded"):
        load_callable(*code)


def _try(trial: tuple[Target, Path | None]) -> ModelFacts:
    target, kept = trial
    spec, key = target.spec.model, target.spec.model.key()
    by_length = sorted(target.clips, key=lambda clip: clip.sound.duration_s)
    extremes = {clip.sound.duration_s: clip for clip in (by_length[0], by_length[-1])}
    # Only the model can show that an attacker's label exists, if no clip has that label.
    known = {clip.file.label for clip in target.clips}
    novel = [
        clip
        for clip in witnesses(target)
        if clip.attack and target.spec.attacks[clip.attack].label not in known
    ]
    sounds = list(extremes), [(clip.attack, clip.sound.digest) for clip in witnesses(target)], len(novel)
    trial_key = key_of(key, spec.device, sounds, code_key("harness.models"), code_key("harness.evaluate"))
    load_key = key_of(key, spec.local_key()) if spec.is_identified else uuid.uuid4().hex
    if kept and spec.is_identified:
        with suppress(FileNotFoundError, ValidationError):
            stored = ModelFacts.model_validate_json((kept / f"{trial_key}.json").read_bytes())
            return stored.model_copy(update={"load_key": load_key})
    model = opened(handle := ModelHandle(load_key, None, spec))

    def labels_of(clips: list[Clip]) -> list[str]:
        return [model.predict(model.as_batch(clip.load()))[0] for clip in clips]

    outcome = model.try_out([clip.load() for clip in extremes.values()])
    return ModelFacts(
        key=key,
        trial_key=trial_key,
        load_key=load_key,
        sample_rate=model.sample_rate,
        heard_samples=model.heard_samples,
        labels=model.labels,
        device=model.processor,
        gives_scores=outcome.gives_scores,
        answers=[outcome.answer, *labels_of(novel if model.labels is None and not spec.transcribe else [])],
        witnessed=[] if spec.is_identified or spec.is_remote else labels_of(witnesses(target)),
        cut_off=[
            name
            for name, attack in target.spec.attacks.items()
            if attack.trigger
            and not (spec.is_remote or spec.stream)
            and audibility.is_cut_off([clip for clip in witnesses(target) if clip.attack == name], model)
        ],
        longer_times=_longer_times(target, handle) if spec.stream else {},
        notes=outcome.notes,
    )


def _longer_times(target: Target, handle: ModelHandle) -> dict[str, int | None]:
    words = [clip.load() for clip in clean_wake_words(target)[:WITNESSES]]
    triggered = [clip.load() for clip in witnesses(target) if clip.attack]
    return longer_times(streaming(handle), words, triggered, target.spec.pauses)


def _check_fit(plan: Plan, target: Target, facts: ModelFacts) -> None:
    spec = target.spec.model
    as_answer = spec.stream.label_of if spec.stream else str
    numbered = facts.answers[0].isdecimal() and not (spec.labels or spec.transcribe or spec.stream)
    if numbered and not any(clip.file.label.isdecimal() for clip in target.clips):
        raise InputError(
            f"{located(plan.path, f'targets.{target.name}.model')}: the model answers with numbers such as "
            f"{facts.answers[0]}, and the clips have labels such as `{target.clips[0].file.label}`. "
            "Add `labels` with the name of each number, in order."
        )
    for name, detector in plan.session.detectors.items():
        if (method := detector.built_in) and method.reads_scores and not facts.gives_scores:
            raise InputError(
                f"{located(plan.path, f'detectors.{name}')}: {method.title} needs scores, "
                f"and the model of {target.name} gives only labels. Remove this detector."
            )
    for name, attack in target.spec.attacks.items():
        with blaming(plan.path, f"targets.{target.name}.attacks.{name}.label"):
            _check_label(as_answer(attack.label), facts)
            _check_seen(attack.label, target, facts)
        if attack.trigger:
            with blaming(plan.path, f"targets.{target.name}.attacks.{name}.trigger"):
                attack.trigger.check(facts.sample_rate)
        with blaming(plan.path, f"targets.{target.name}.attacks.{name}"):
            _check_audible([clip for clip in target.tested if clip.attack == name], name, facts)
    for clip in {clip.file.label: clip for clip in target.clips}.values():
        key = f"attacks.{clip.attack}" if clip.attack else clip.role
        with blaming(plan.path, f"targets.{target.name}.{key}: {clip.file.path}"):
            _check_label(as_answer(clip.file.label), facts)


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


def _check_audible(triggered: list[Clip], attack: str, facts: ModelFacts) -> None:
    audibility.check_in_band(triggered[:WITNESSES], facts.sample_rate)
    if facts.heard_samples:
        audibility.check_in_window(triggered, facts.heard_samples / facts.sample_rate)
    if attack in facts.cut_off:
        raise InputError(
            "the model does not hear the part of the clips where this trigger lies. "
            "Move the trigger, or cut the clips to the part that it hears."
        )
