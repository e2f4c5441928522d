"""Calibrates a session's simulated recorders, then runs each beside its twin and compares their rates.

The control is a copy of the recorder under another name, and so with other noise. It shows how often
chance alone, which also moves the threshold, puts a rate outside the interval.

python -m benchmarks.calibration_twin sessions/demo.yaml
"""

import tempfile
from pathlib import Path

import click

from harness.calibrate.session import CalibrateOptions, calibrate_session
from harness.config.session import Session, load_session
from harness.results import Results
from harness.run import job

RATES = ("clean_accuracy", "false_alarm", "attack_success", "detection")
OF_CLEAN_CLIPS = RATES[:2]
COPIES = ("twin", "control")


def run_with_copies(path: Path, folder: Path, recorders: tuple[str, ...], target: str | None) -> Results:
    outcome = calibrate_session(path, CalibrateOptions(out=folder / "profiles", recorders=recorders))
    session = load_session(path)
    copies: dict[str, object] = {}
    for name in outcome.profiles:
        copies[name] = copies[f"{name}-control"] = session.recorders[name]
        copies[f"{name}-twin"] = {"simulate": {"profile": outcome.folder.profile_path(name)}}
    targets = {target: session.targets[target]} if target else session.targets
    session = Session.model_validate(
        dict(session) | {"recorders": copies, "targets": targets, "expect": None}
    )
    return job.run(path, folder / "run", job.Options(), session)


def compare(results: Results) -> dict[str, list[bool]]:
    """A line for each rate, and whether the twin's and the control's lie inside the original's interval."""
    rows = {(row.target, row.condition, row.detector, row.attack, row.recorder): row for row in results.rows}
    lines = {}
    for (*shared, name), row in rows.items():
        if (*shared, f"{name}-twin") not in rows:
            continue
        for rate in RATES:
            own = getattr(row, rate)
            others = [getattr(rows[*shared, f"{name}-{copy}"], rate) for copy in COPIES]
            if all(found.n for found in (own, *others)):
                what = rate if rate in OF_CLEAN_CLIPS else f"{rate} {row.attack}"
                line = f"{row.target} {row.detector} {name:16} {what:20} {own.hits}/{own.n}"
                line += f" [{own.low:.3f}, {own.high:.3f}]"
                inside = [own.low <= other.rate <= own.high for other in others]
                for copy, other, within in zip(COPIES, others, inside, strict=True):
                    line += f"  {copy} {other.hits}/{other.n}{'' if within else ' OUTSIDE'}"
                lines[line] = inside
    return lines


@click.command(help=__doc__)
@click.argument("session", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--recorder", "recorders", multiple=True)
@click.option("--target")
def main(session: Path, recorders: tuple[str, ...], target: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = compare(run_with_copies(session, Path(folder), recorders, target))
    click.echo("\n".join(lines))
    for copy, inside in zip(COPIES, zip(*lines.values(), strict=True), strict=True):
        click.echo(f"{copy}: {sum(inside)} of {len(inside)} rates lie inside the original's interval.")


if __name__ == "__main__":
    main()
