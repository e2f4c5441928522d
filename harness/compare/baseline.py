"""Whether a run is worse than a baseline. A figure that cannot be compared fails, as a regression does."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.compare.samples import Sample, count, samples
from harness.compare.significance import Evidence, holm, weigh, weigh_exposure
from harness.evaluate.gate import ATTACKERS_GAINS
from harness.evaluate.odds import false_alarm_counts
from harness.results import Results, Verdict, read_clips, read_results, wording
from harness.results.comparison import Change, Comparison, Counts, Exposure

HOURS_RATIO = 2
"""If one run has this many times the other's background, a rise in false accepts can hide in the shorter."""


def compare(run: Path, baseline: Path, *, alpha: float = 0.05, min_change: float = 0.0) -> Comparison:
    """Compare every figure of the run in the folder `run` with that of the run in `baseline`.

    `alpha` is the chance of any false regression, over all figures. A regression must also move its rate by
    more than `min_change`, a fraction. Gate on the result's `exit_status`.
    """
    results, old_results = read_results(run), read_results(baseline)
    new, old = samples(results, read_clips(run)), samples(old_results, read_clips(baseline))
    matched, uncompared, ineffective = [], [], []
    for key, sample in (old | new).items():
        if key not in old:
            uncompared.append(_not_compared(sample, f"the baseline has no {_absent(sample, old_results)}"))
        elif key not in new:
            uncompared.append(_not_compared(sample, f"this run has no {_absent(sample, results)}"))
        elif sample.metric == "detection" and not (old[key].row.attack_works and sample.row.attack_works):
            # The few clips that succeed are then the model's honest mistakes, which no detector need flag.
            ineffective.append(sample.name)
        elif obstacle := _obstacle(old[key], sample):
            uncompared.append(_not_compared(sample, obstacle))
        else:
            matched.append((old[key], sample, count(old[key], sample)))
    changes, too_few = _judge(matched, alpha, min_change)
    notes = [*_changed_settings(old_results, results), *wording.detectors(results)]
    if ineffective:
        notes.append(
            f"Detection is left out on {wording.listing(ineffective)}, where the attack does not work "
            "in one run or both. Undetected attacks are compared in its place."
        )
    if uncompared:
        notes.append(
            "If you changed the session on purpose, run it on a trusted model to make a new baseline."
        )
    return Comparison(
        baseline=baseline.resolve().name,
        changes=changes,
        uncompared=uncompared + too_few,
        faults=list(_faults(old_results, results)),
        notes=notes,
        incomplete=results.incomplete,
        triggers_tried=wording.triggers_tried(results),
    )


def _judge(
    matched: list[tuple[Sample, Sample, Counts | Exposure]], alpha: float, min_change: float
) -> tuple[list[Change], list[Verdict]]:
    """The figures that could be judged, and a failure for each that has too few clips or hours."""
    evidence = [_weigh(*each) for each in matched]
    adjusted, n_tests = holm([test for tests in evidence for test in tests], alpha)
    changes, too_few = [], []
    for (old, new, counts), tests in zip(matched, evidence, strict=True):
        p_value = min(adjusted[test.p_value] for test in tests)
        regressed = any(adjusted[test.p_value] <= alpha and test.rise > min_change for test in tests)
        if isinstance(counts, Exposure):
            change = Change(new.name, new.metric, counts, p_value, regressed)
            shorter, longer = sorted((counts.before.hours, counts.after.hours))
            if regressed or longer <= HOURS_RATIO * shorter:
                changes.append(change)
            else:
                why = f"{new.metric} {change.movement}. One run has too little background beside the other"
                too_few.append(_not_compared(new, why))
            continue
        if new.row.alternatives and new.metric in ATTACKERS_GAINS:
            # The attacker needs only one trigger that works, so the first one is a regression by itself.
            regressed |= counts.bad_before == 0 < counts.bad_after
        change = Change(new.name, new.metric, counts, p_value, regressed)
        collapse = replace(counts, bad_before=0, bad_after=counts.n_after, worse=counts.pairs, better=0)
        testable = min(test.p_value for test in _weigh(old, new, collapse)) * max(1, n_tests) <= alpha
        # When the clips are the very same and none got worse, no test is needed to tell.
        if p_value <= alpha or testable or (counts.all_paired and not counts.worse):
            changes.append(change)
        else:
            why = f"{new.metric} {change.movement}. That is too few clips for any change to be significant"
            too_few.append(_not_compared(new, why))
    return changes, too_few


def _weigh(old: Sample, new: Sample, counts: Counts | Exposure) -> list[Evidence]:
    if isinstance(counts, Exposure):
        return [weigh_exposure(counts)]
    tests = weigh(counts)
    if new.metric != "false_alarm" or new.row.threshold == old.row.threshold:
        return tests
    # A threshold that is fitted again moves all clips one way, which the tests would take for evidence. So
    # the false alarms must also be more than a sound calibration at the baseline's rate would give.
    sound = false_alarm_counts(counts.n_after, old.row.false_alarm_rate or 0, new.n_held_out)
    by_chance = float(sound.sf(counts.bad_after - 1))
    return [test._replace(p_value=max(test.p_value, by_chance)) for test in tests]


def _obstacle(old: Sample, new: Sample) -> str | None:
    """Why two figures of the same name cannot be compared."""
    if "attack" in new.keys and old.row.attack_label != new.row.attack_label:
        return f"the attacker's label was `{old.row.attack_label}` and is now `{new.row.attack_label}`"
    if not (old.clips and new.clips) and new.metric != "false_accepts":
        return f"{'the baseline' if new.clips else 'this run'} has no clips to measure {new.metric} on"
    return None


def _absent(sample: Sample, other: Results) -> str:
    """The first of a figure's names that the other run lacks, or else the figure itself."""
    rows = other.rows
    for key in sample.keys:
        name = getattr(sample.row, key)
        if not (rows := [row for row in rows if getattr(row, key) == name]):
            return f"{key} `{name}`"
    return f"{sample.metric} on this row"


def _not_compared(sample: Sample, why: str) -> Verdict:
    return Verdict(row=sample.name, metric=sample.metric, passed=False, message=f"Not compared: {why}.")


def _faults(old: Results, new: Results) -> Iterator[Verdict]:
    """What is wrong with either run as a whole.

    A baseline may have broken the limits under `expect`, since the new run may be the fix.
    """
    found = [("the baseline", f"It is incomplete. {reason}") for reason in old.incomplete[:1]]
    unmeasured = [verdict for verdict in old.failures if verdict.metric == "model"]
    for name, failures in (("the baseline", unmeasured), ("this run", new.failures)):
        if failures:
            found.append((name, f"It failed {len(failures)} of its own checks, such as {failures[0]}"))
    return (Verdict(row=name, metric="run", passed=False, message=message) for name, message in found)


def _changed_settings(old: Results, new: Results) -> Iterator[str]:
    for sentence in wording.wake_rules(old):
        if sentence not in wording.wake_rules(new):
            yield f"The baseline counted wakes by another rule. {sentence}"
    for name, settings in new.provenance.detectors.items():
        if (title := old.provenance.detectors.get(name, settings).get("title")) != settings.get("title"):
            yield f"The detector {name} has changed. In the baseline it was: {title}."
    for target, attacks in new.provenance.attacks.items():
        for attack in attacks:
            before, after = (wording.trigger(results, target, attack) for results in (old, new))
            if before and before != after:
                yield f"The attack {attack} on {target} has changed. In the baseline it was: {before}."
