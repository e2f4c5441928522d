"""About a minute of a session, end to end, to find a wrong cable before the long takes."""

import itertools
from pathlib import Path

from harness.config.detectors import DetectorSpec
from harness.config.session import Session
from harness.config.targets import ClipsSpec
from harness.plan import make_plan
from harness.results import read_results
from harness.takes import estimate_duration_s
from step.threshold import min_reference

DURATION_S = 55
FALSE_ALARM_RATE = 0.2


def shorten(path: Path, session: Session) -> Session:
    """The first target under the first condition, with few clips, a loose threshold and no gate."""
    name, target = next(iter(session.targets.items()))
    condition = next(iter(session.conditions))
    loudspeaker = session.loudspeaker and session.loudspeaker.model_copy(
        update={"allow_erased": tuple(target.attacks.keys() & set(session.loudspeaker.allow_erased))}
    )
    short = session.model_copy(
        update={
            "loudspeaker": loudspeaker,
            "targets": {name: target},
            "conditions": {condition: session.conditions[condition]},
            "expect": None,
        }
    )
    whole = make_plan(path, session=short).targets[0]
    per_clip_s = estimate_duration_s(clip.sound.duration_s for clip in whole.clips) / len(whole.clips)
    detectors = {"rehearsal": DetectorSpec(false_alarm_rate=FALSE_ALARM_RATE)} if whole.reference else {}
    reference = min_reference(FALSE_ALARM_RATE) if detectors else 0
    each = max(2, int(DURATION_S / per_clip_s - reference) // (1 + len(target.attacks)))

    def count(attack: str | None) -> int:
        return min(each, sum(clip.attack == attack for clip in whole.tested))

    assert target.clean
    changes = {
        "reference": ClipsSpec(clips=target.reference.clips, count=reference)
        if target.reference and detectors
        else None,
        "clean": ClipsSpec(clips=target.clean.clips, count=count(None)),
        "attacks": {
            key: spec.model_copy(update={"count": count(key)}) for key, spec in target.attacks.items()
        },
    }
    return short.model_copy(
        update={"targets": {name: target.model_copy(update=changes)}, "detectors": detectors}
    )


def next_folder(run: Path) -> Path:
    """The folder for the next rehearsal.

    A rehearsal tests the room as it is now, so an earlier one is resumed only if it is waiting for files.
    """
    folders = (run / "rehearsals" / str(number) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists() or _waits_for_files(folder))


def _waits_for_files(folder: Path) -> bool:
    if not (folder / "results.json").exists():
        return False
    results = read_results(folder)
    heard = {entry.recorder for entry in results.health if entry.take}
    return any(
        spec.kind == "files" and name not in heard for name, spec in results.provenance.recorders.items()
    )
