"""`harness devices`: which sound devices there are, and which is which."""

import click


@click.command()
@click.argument("name", default="")
@click.option("--host-api", metavar="API", help="Show only this host API, such as WASAPI.")
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    help="How long to show the inputs' levels. By default until Ctrl-C on a terminal, and else not at all.",
)
def devices(name: str, host_api: str | None, seconds: float | None) -> None:
    """List sound devices, with session lines to paste and live levels.

    Tap a microphone to see which meter moves. NAME keeps the devices whose name holds it. Nothing is
    played or stored.
    """
    from harness.rig.attached.survey import survey

    survey(name, host_api, seconds)
