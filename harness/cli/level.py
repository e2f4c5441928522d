"""`harness level`: a steady sound for setting the volume."""

from pathlib import Path

import click


@click.command()
@click.argument("session", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--condition", metavar="NAME", help="Whose level to play. Default: the session's first.")
@click.option(
    "--loudspeaker",
    type=click.Choice(["talker", "attacker", "noise"]),
    default="talker",
    help="`noise` plays the condition's own noise. Default: talker.",
)
@click.option("--seconds", type=click.IntRange(3, 600), default=60, help="How long to play. Default: 60.")
def level(session: Path, condition: str | None, loudspeaker: str, seconds: int) -> None:
    """Play steady noise as loud as the session's speech, to set the volume with a level meter.

    The attached microphones' levels are shown meanwhile. Nothing is stored.
    """
    from harness.calibrate.level import play_level

    play_level(session, condition, loudspeaker, seconds)
