"""`harness selftest`: whether a loudspeaker and its recorders behave as a run assumes."""

import sys
from pathlib import Path

import click

from harness.errors import Incomplete


@click.command()
@click.argument("session", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--loudspeaker", metavar="NAME", help="With no SESSION: an output, from `harness devices`.")
@click.option("--microphone", metavar="NAME", help="With no SESSION: an input.")
@click.option(
    "--channel",
    "channels",
    type=click.IntRange(min=1),
    multiple=True,
    help="The microphone's channel. May be repeated. Default: 1.",
)
@click.option("--host-api", metavar="API", help="Of both devices, such as MME.")
@click.option(
    "--seconds",
    type=click.IntRange(50, 600),
    default=115,
    help="How long to play. Longer finds rarer dropouts. Default: 115.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="selftest.json",
    help="Default: selftest.json.",
)
def selftest(
    session: Path | None,
    loudspeaker: str | None,
    microphone: str | None,
    channels: tuple[int, ...],
    host_api: str | None,
    seconds: int,
    out: Path,
) -> None:
    """Test a loudspeaker and microphones in two minutes, and write a file for a bug report.

    It checks level, rates, band, latency, drift, dropouts, gain control, noise suppression and echo
    cancellation. The file holds no audio.

    Exit status: 0 all passed, 1 a check failed, 3 a check could not be measured.
    """
    from harness.io.terminal import say
    from harness.selftest import job

    if session and not (loudspeaker or microphone or channels or host_api):
        equipment = job.Equipment.of_session(session)
    elif loudspeaker and microphone and not session:
        equipment = job.Equipment.named(loudspeaker, microphone, channels or (1,), host_api)
    else:
        raise click.UsageError(
            "Give either a SESSION, or --loudspeaker and --microphone. `harness devices` lists their names."
        )
    outcome = job.selftest(equipment, seconds, out)
    outcome.show()
    say(f"\nThe figures are in {out}, which holds no audio. Attach it to a bug report.")
    if outcome.stopped:
        raise Incomplete(f"The self-test was cut short. {outcome.stopped}")
    if outcome.having("not measured"):
        raise Incomplete(
            "Some checks could not be measured. Cure any that failed, or play louder, and run it again."
        )
    if failed := outcome.having("failed"):
        say(f"Failed: {', '.join(failed)}.")
        sys.exit(1)
    say("Every check passed.")
