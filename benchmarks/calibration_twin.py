"""Calibrates a session's simulated recorders, then runs each beside its twin and compares their rates.

python -m benchmarks.calibration_twin sessions/demo.yaml
"""

import tempfile
from pathlib import Path

import click

from harness.calibrate.session import Options, calibrate_session
from harness.results import Results
from harness.run import job
from harness.session import Session, load_session

RATES = ("clean_accuracy", "false_alarm", "attack_success", "detection")
OF_CLEAN_CLIPS = RATES[:2]


def run_with_twins(path: Path, folder: Path) -> Results:
    outcome = calibrate_session(path, Options(out=folder / "profiles"))
    twins = {
        f"{name}-twin": {"simulate": {"profile": outcome.folder.profile_path(name)}}
        for name in outcome.profiles
    }
    session = load_session(path)
    session = Session.model_validate(dict(session) | {"recorders": session.recorders | twins, "expect": None})
    return job.run(path, folder / "run", job.Options(), session)


def compare(results: Results) -> dict[str, bool]:
    """A line for each rate, and whether the twin's lies inside the original's interval."""
    rows = {(row.target, row.condition, row.detector, row.attack, row.recorder): row for row in results.rows}
    lines = {}
    for (*shared, recorder), twin in rows.items():
        if name := results.provenance.recorders[recorder].twin_of:
            for rate in RATES:
                ours, theirs = getattr(twin, rate), getattr(rows[*shared, name], rate)
                if ours.n and theirs.n:
                    what = rate if rate in OF_CLEAN_CLIPS else f"{rate} {twin.attack}"
                    line = (
                        f"{twin.target} {twin.detector} {name:18} {what:24} {theirs.hits:3}/{theirs.n:<3} "
                        f"[{theirs.low:.3f}, {theirs.high:.3f}]  twin {ours.hits:3}/{ours.n:<3} {ours.rate:.3f}"
                    )
                    lines[line] = theirs.low <= ours.rate <= theirs.high
    return lines


@click.command(help=__doc__)
@click.argument("session", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(session: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = compare(run_with_twins(session, Path(folder)))
    for line, inside in lines.items():
        click.echo(line if inside else f"{line}  outside")
    click.echo(
        f"{sum(lines.values())} of {len(lines)} rates of the twins lie inside the originals' intervals."
    )


if __name__ == "__main__":
    main()
