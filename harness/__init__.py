"""Over-the-air backdoor testing for speech models.

results = harness.run_session("session.yaml")
assert results.exit_status == 0
"""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.results import Results


def run_session(
    session: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    fresh: bool = False,
    unattended: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> "Results":
    """Do what `harness run` does, and return what it writes to `results.json`.

    A failed gate or an unfinished recorder shows in the results. Bad input raises
    `harness.errors.InputError`, and work that had to stop raises `harness.errors.Incomplete`.
    """
    from harness.run import job
    from harness.run.withdraw import default_out

    path = Path(session)
    options = job.Options(fresh=fresh, unattended=unattended, jobs=jobs, scheduler=scheduler)
    return job.run(path, Path(out or default_out(path)), options)
