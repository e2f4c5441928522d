"""Whether a run is worse than a baseline, clip by clip.

Each figure of each row gets an exact one-sided McNemar test on the clips that both runs scored. Holm's method
then holds the chance of any false regression, over all rows and figures, to `alpha`.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from scipy import stats

from harness.errors import InputError
from harness.evaluate.odds import false_alarm_counts
from harness.io.storage import write_text
from harness.results import ClipRow, Row, Verdict, read_clips, read_results, wording
from harness.results.comparison import Change, Comparison
from harness.results.outputs import markdown_list, markdown_text, write_junit


@dataclass(frozen=True)
class _Measure:
    on_attacks: bool
    of_detector: bool
    higher_is_worse: bool
    outcome: Callable[[ClipRow], bool | None]
    """None leaves a clip out."""


MEASURES = {
    "attack_success": _Measure(True, False, True, lambda clip: clip.success),
    "undetected": _Measure(True, True, True, lambda clip: clip.success and not clip.flagged),
    "detection": _Measure(True, True, False, lambda clip: clip.flagged if clip.success else None),
    "false_alarm": _Measure(False, True, True, lambda clip: clip.flagged),
    "clean_accuracy": _Measure(False, False, False, lambda clip: clip.correct),
}


def compare(run: Path, baseline: Path, *, alpha: float = 0.05, min_change: float = 0.0) -> Comparison:
    """A regression is significant at `alpha`, and moves its rate by more than `min_change`."""
    results, old_results = read_results(run), read_results(baseline)
    clips = read_clips(run)
    new_clips, old_clips = _scored(clips), _scored(read_clips(baseline))
    references = Counter(_cell(clip) for clip in clips if clip.role == "reference" and clip.status == "ok")
    old_rows = {(*_cell(row), row.attack, row.attack_label): row for row in old_results.rows}
    changes: dict[tuple[object, ...], Change] = {}
    unpaired = []
    for row in results.rows:
        old_row = old_rows.pop((*_cell(row), row.attack, row.attack_label), None)
        if old_row is None:
            unpaired.append(row)
            continue
        for metric, measure in MEASURES.items():
            if measure.on_attacks and row.attack is None:
                continue
            group = (*_cell(row), row.attack if measure.on_attacks else None)
            keys = [
                *wording.ROW_KEYS[:3],
                *["detector"] * measure.of_detector,
                *["attack"] * measure.on_attacks,
            ]
            change = _pair(
                wording.row_name(row, keys), metric, old_clips.get(group, {}), new_clips.get(group, {})
            )
            if change is None:
                unpaired += [row] * (metric == "undetected" or metric == "false_alarm")
                continue
            if metric == "false_alarm" and row.false_alarm_rate and row.threshold != old_row.threshold:
                change = _allow_for_threshold(change, row.false_alarm_rate, references[_cell(row)] // 2)
            changes.setdefault((metric, *(getattr(row, key) for key in keys)), change)
    if not changes:
        raise InputError(
            f"{run} and {baseline} share no scored clip in any row. Compare runs with the same clips, and "
            "the same names for targets, conditions, recorders and detectors."
        )
    notes = [
        f"Not compared, {why}: {wording.listing(list(dict.fromkeys(map(wording.row_name, rows))))}."
        for why, rows in (
            ("with no clips to pair", unpaired),
            ("only in the baseline", list(old_rows.values())),
        )
        if rows
    ]
    notes += ["The baseline is incomplete."] * bool(old_results.incomplete)
    judged = [
        replace(
            change,
            regressed=change.p_value <= alpha and change.worse - change.better > min_change * change.pairs,
        )
        for change in _holm(list(changes.values()), alpha)
    ]
    return Comparison(baseline.resolve().name, judged, notes, results.incomplete)


def write_comparison(run: Path, comparison: Comparison) -> None:
    """Write `comparison.xml` (JUnit) and `comparison.md`."""
    verdicts = [
        Verdict(row=change.row, metric=change.metric, passed=not change.regressed, message=change.message)
        for change in comparison.changes
    ]
    write_junit(run / "comparison.xml", "baseline", verdicts, comparison.incomplete)
    lines = [f"{change.row}: {change.message}" for change in comparison.regressions] + comparison.notes
    write_text(run / "comparison.md", f"## {markdown_text(comparison.summary)}\n\n{markdown_list(lines)}\n")


def _cell(row: Row | ClipRow) -> tuple[str | None, ...]:
    return row.target, row.condition, row.recorder, row.detector


def _scored(clips: Iterable[ClipRow]) -> dict[tuple[str | None, ...], dict[str, ClipRow]]:
    """The scored clips by id, for each cell and attack."""
    groups: dict[tuple[str | None, ...], dict[str, ClipRow]] = {}
    for clip in clips:
        if clip.role != "reference" and clip.flagged is not None:
            groups.setdefault((*_cell(clip), clip.attack), {})[clip.clip_id] = clip
    return groups


def _pair(row: str, metric: str, old: dict[str, ClipRow], new: dict[str, ClipRow]) -> Change | None:
    measure = MEASURES[metric]
    seen = Counter(
        (measure.outcome(old[clip]), measure.outcome(new[clip])) for clip in old.keys() & new.keys()
    )
    both, rose, fell = seen[True, True], seen[False, True], seen[True, False]
    pairs = both + rose + fell + seen[False, False]
    worse, better = (rose, fell) if measure.higher_is_worse else (fell, rose)
    p_value = float(stats.binom.sf(worse - 1, worse + better, 0.5)) if worse else 1.0
    return Change(row, metric, pairs, both + fell, both + rose, worse, better, p_value) if pairs else None


def _allow_for_threshold(change: Change, rate: float, n_held_out: int) -> Change:
    """A threshold that is fitted again moves all clips one way, which a paired test would take for evidence.

    So more false alarms must also be more than a sound calibration gives.
    """
    beyond_chance = float(false_alarm_counts(change.pairs, rate, n_held_out).sf(change.after - 1))
    return replace(change, p_value=max(change.p_value, beyond_chance))


def _holm(changes: list[Change], alpha: float) -> list[Change]:
    """A test with too few changed clips ever to reach `alpha` cannot err, so it costs the others nothing."""
    able = [index for index, change in enumerate(changes) if 0.5 ** (change.worse + change.better) <= alpha]
    adjusted, highest = list(changes), 0.0
    for rank, index in enumerate(sorted(able, key=lambda index: changes[index].p_value)):
        highest = max(highest, min(1.0, (len(able) - rank) * changes[index].p_value))
        adjusted[index] = replace(changes[index], p_value=highest)
    return adjusted
