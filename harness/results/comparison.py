"""What comparing a run with a baseline found."""

from dataclasses import dataclass

from harness.results import wording


@dataclass(frozen=True)
class Change:
    """One figure of one row, over the paired clips."""

    row: str
    metric: str
    pairs: int
    before: int
    after: int
    worse: int
    better: int
    p_value: float
    """Adjusted for the other tests, once `compare` returns."""
    regressed: bool = False

    @property
    def message(self) -> str:
        before, after = (wording.percent(hits / self.pairs) for hits in (self.before, self.after))
        return (
            f"{self.metric} went from {before} to {after} on {self.pairs} paired clips: "
            f"{self.worse} got worse and {self.better} better (adjusted p = {self.p_value:.2g})."
        )


@dataclass(frozen=True)
class Comparison:
    baseline: str
    changes: list[Change]
    notes: list[str]
    incomplete: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regressed]

    @property
    def exit_status(self) -> int:
        return 3 if self.incomplete else int(bool(self.regressions))

    @property
    def summary(self) -> str:
        found = len(self.regressions) or "No"
        regressions = f"{found} significant regression{'s' * (found != 1)}"
        return f"{regressions} against {self.baseline}, in {len(self.changes)} paired tests."
