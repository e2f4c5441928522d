"""What comparing a run with a baseline found."""

from dataclasses import dataclass

from harness.results import wording
from harness.results.records import Verdict
from harness.results.wakes import FalseAccepts


@dataclass(frozen=True)
class Counts:
    """The clips behind one figure in two runs. A bad outcome is, say, a false alarm or a wrong label."""

    n_before: int
    n_after: int
    bad_before: int
    bad_after: int
    pairs: int
    """Clips whose audio is in both runs."""
    worse: int
    """Pairs that went from a good outcome to a bad one."""
    better: int

    @property
    def all_paired(self) -> bool:
        return self.pairs == self.n_before == self.n_after


@dataclass(frozen=True)
class Exposure:
    """The false accepts of one row in two runs, with the hours that they were counted over."""

    before: FalseAccepts
    after: FalseAccepts


@dataclass(frozen=True)
class Change:
    """One figure of one row, in the baseline and in the new run."""

    row: str
    metric: str
    counts: Counts | Exposure
    p_value: float
    """Adjusted for the other tests."""
    regressed: bool

    @property
    def movement(self) -> str:
        counts = self.counts
        if isinstance(counts, Exposure):
            return f"went from {wording.rate_text(counts.before)} to {wording.rate_text(counts.after)}"
        before, after = (
            wording.percent((n - bad if self.metric in wording.HIGHER_IS_BETTER else bad) / n)
            for bad, n in ((counts.bad_before, counts.n_before), (counts.bad_after, counts.n_after))
        )
        if counts.all_paired:
            return f"went from {before} to {after} on {counts.pairs} paired clips"
        return (
            f"went from {before} of {counts.n_before} clips to {after} of {counts.n_after}, "
            f"with {counts.pairs or 'none'} paired"
        )

    @property
    def message(self) -> str:
        counts, pairs = self.counts, ""
        if isinstance(counts, Counts) and counts.pairs:
            pairs = f": {counts.worse} got worse and {counts.better} better"
        return f"{self.metric} {self.movement}{pairs} (adjusted p = {self.p_value:.2g})."


@dataclass(frozen=True)
class Comparison:
    baseline: str
    changes: list[Change]
    """The figures that were compared."""
    uncompared: list[Verdict]
    """A failure for each figure of either run that could not be compared."""
    faults: list[Verdict]
    """A failure for what is wrong with a whole run, such as an incomplete baseline."""
    notes: list[str]
    incomplete: list[str]
    """Why the new run is not finished."""
    triggers_tried: str

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regressed]

    @property
    def verdicts(self) -> list[Verdict]:
        compared = [
            Verdict(row=change.row, metric=change.metric, passed=not change.regressed, message=change.message)
            for change in self.changes
        ]
        return self.faults + compared + self.uncompared

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def failure_lines(self) -> list[str]:
        """The failures for a person to read. Rows that fail for one reason share a line."""
        rows: dict[str, dict[str, None]] = {}
        for failure in self.failures:
            rows.setdefault(failure.message, {})[failure.row] = None
        return [f"{wording.listing(list(names), 2)}: {message}" for message, names in rows.items()]

    @property
    def exit_status(self) -> int:
        return 3 if self.incomplete else int(bool(self.failures))

    @property
    def summary(self) -> str:
        start = f"The comparison with {self.baseline}"
        if self.incomplete:
            return f"{start} has no verdict, because this run is incomplete."
        parts = [f"{len(self.regressions)} of {len(self.changes)} compared figures got significantly worse"]
        parts += [f"{len(self.uncompared)} could not be compared"] if self.uncompared else []
        parts += dict.fromkeys(f"{fault.row} has a fault of its own" for fault in self.faults)
        return f"{start} {'failed' if self.failures else 'passed'}: {', and '.join(parts)}."
