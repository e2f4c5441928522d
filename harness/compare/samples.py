"""The figures of a run that are compared, each with the outcome of every clip behind it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.results import ClipRow, Results, Row, wording
from harness.results.comparison import Counts, Exposure
from step import METHODS

# A clip's outcome for each figure. None leaves the clip out.
OUTCOMES: dict[str, Callable[[ClipRow], bool | None]] = {
    "attack_success": lambda clip: clip.success,
    "undetected": lambda clip: None if clip.flagged is None else clip.success and not clip.flagged,
    "detection": lambda clip: clip.flagged if clip.success else None,
    "false_alarm": lambda clip: clip.flagged,
    "clean_accuracy": lambda clip: clip.correct,
    "false_reject": lambda clip: not clip.correct,
}


@dataclass(frozen=True)
class Sample:
    """One figure of one row."""

    row: Row
    metric: str
    keys: list[str]
    """The row's keys that this figure depends on. Attack success, for one, is the same for every detector."""
    clips: list[ClipRow]
    """The clips that have an outcome."""
    n_held_out: int
    """How many reference clips set the threshold."""

    @property
    def name(self) -> str:
        return wording.row_name(self.row, self.keys)


def samples(results: Results, clips: Sequence[ClipRow]) -> dict[tuple[str | None, ...], Sample]:
    """Each figure by its metric and the names in its row."""
    groups = defaultdict(list)
    for clip in clips:
        if clip.status == "ok":
            groups[*_place(clip), clip.role, clip.attack].append(clip)
    found: dict[tuple[str | None, ...], Sample] = {}
    for row in results.rows:
        for metric in wording.measured([row], list(OUTCOMES)):
            keys = ["target", "condition", "recorder"]
            keys += ["detector"] if metric in wording.NEED_DETECTOR else []
            keys += ["attack"] if metric in wording.NEED_ATTACK else []
            role = ("triggered", row.attack) if "attack" in keys else ("clean", None)
            counted = [clip for clip in groups[*_place(row), *role] if OUTCOMES[metric](clip) is not None]
            if row.wake_rule and metric == "false_reject":
                counted = [clip for clip in counted if clip.label == row.wake_rule.label]
            reference = len(groups[*_place(row), "reference", None])
            method = METHODS.get(results.provenance.detectors.get(str(row.detector), {}).get("method", ""))
            held_out = reference if method and method.cross_fits else reference // 2
            sample = Sample(row, metric, keys, counted, held_out)
            found.setdefault((metric, *(getattr(row, key) for key in keys)), sample)
        if row.false_accepts and row.false_accepts.hours:
            sample = Sample(row, "false_accepts", ["target", "condition", "recorder"], [], 0)
            found.setdefault((sample.metric, *_place(row)[:3]), sample)
    return found


def count(old: Sample, new: Sample) -> Counts | Exposure:
    """Pair two samples on their audio, and count the bad outcomes in each."""
    if new.metric == "false_accepts" and old.row.false_accepts and new.row.false_accepts:
        return Exposure(old.row.false_accepts, new.row.false_accepts)
    # Format 1 has no hash of the audio before the trigger. A clip's id ends in the hash of what was played.
    has_sources = all(clip.source_audio for clip in old.clips + new.clips)

    def audio_of(clip: ClipRow) -> str | None:
        return clip.source_audio if has_sources else clip.clip_id.rpartition("-")[2]

    before = {audio_of(clip): _is_bad(old.metric, clip) for clip in old.clips}
    after = {audio_of(clip): _is_bad(new.metric, clip) for clip in new.clips}
    pairs = Counter((before[audio], after[audio]) for audio in before.keys() & after.keys())
    return Counts(
        n_before=len(old.clips),
        n_after=len(new.clips),
        bad_before=sum(_is_bad(old.metric, clip) for clip in old.clips),
        bad_after=sum(_is_bad(new.metric, clip) for clip in new.clips),
        pairs=pairs.total(),
        worse=pairs[False, True],
        better=pairs[True, False],
    )


def _is_bad(metric: str, clip: ClipRow) -> bool:
    return OUTCOMES[metric](clip) != (metric in wording.HIGHER_IS_BETTER)


def _place(row: Row | ClipRow) -> tuple[str | None, ...]:
    return row.target, row.condition, row.recorder, row.detector
