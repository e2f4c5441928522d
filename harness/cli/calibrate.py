"""`harness calibrate`."""

from pathlib import Path
from typing import Any

import click

from harness.errors import Incomplete

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _readings(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[tuple[str | None, float]]:
    parts = [text.rpartition("=") for text in given]
    return [(name or None, _decibels(number, 20, 140)) for name, _, number in parts]


def _peak(ctx: click.Context, option: click.Parameter, given: str | None) -> float | None:
    return None if given is None else _decibels(given, -80, 0)


def _decibels(text: str, low: float, high: float) -> float:
    if not low <= (level := click.FLOAT(text)) <= high:
        raise click.BadParameter(f"{text} is not between {low} and {high} dB.")
    return level


@click.command()
@click.argument("session", type=FILE)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: calibration/<name> beside SESSION.",
)
@click.option(
    "--recorder", "recorders", multiple=True, metavar="NAME", help="Only this one. May be repeated."
)
@click.option("--condition", metavar="NAME", help="The set-up being measured. Default: the session's first.")
@click.option(
    "--spl",
    "readings",
    multiple=True,
    callback=_readings,
    metavar="[NAME=]DB",
    help="A level meter's reading during the pink noise, beside every recorder or the one named.",
)
@click.option("--weighting", type=click.Choice(["A", "C", "Z"]), default="A", help="The meter's. Default: A.")
@click.option("--peak-db", callback=_peak, metavar="DBFS", help="Default: 6 dB under the playback gain.")
@click.option(
    "--sweep", type=FILE, help="A sweep that another program played. SESSION may then be its recording."
)
@click.option("--again", is_flag=True, help="Play the sweeps even if they have been recorded.")
@click.option("--unattended", is_flag=True, help="Never wait for a person.")
def calibrate(session: Path, **options: Any) -> None:
    """Measure each recorder and its room with sweeps, as a profile that the simulator can replay."""
    from harness.calibrate.session import CalibrateOptions, calibrate_recording, calibrate_session
    from harness.calibrate.summary import print_outcome

    measure = calibrate_session if session.suffix.lower() in (".yaml", ".yml") else calibrate_recording
    outcome = measure(session, CalibrateOptions(**options))
    print_outcome(outcome, session.parent)
    if outcome.lacking:
        listed = "".join(f"\n  {line}" for line in outcome.lacking)
        raise Incomplete(f"These recorders have no usable recording yet:{listed}\nThen run the same command.")
