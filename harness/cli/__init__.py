"""The `harness` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import importlib
import io
import sys

import click

from harness.errors import STOPS, HarnessError, as_incomplete

COMMANDS = {
    "init": "harness.cli.init",
    "check": "harness.cli.session",
    "run": "harness.cli.session",
    "render": "harness.cli.session",
    "devices": "harness.cli.devices",
    "calibrate": "harness.cli.calibrate",
    "report": "harness.cli.report",
    "detect": "harness.cli.detect",
    "lab": "harness.cli.lab",
}


class Harness(click.Group):
    """Finds the commands, and turns failures into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            getattr(importlib.import_module(COMMANDS[cmd_name]), cmd_name) if cmd_name in COMMANDS else None
        )

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A log file on Windows has a code page, which may lack the letters of a label.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except HarnessError as error:
            failure = error
        except STOPS as stop:
            failure = as_incomplete(stop)
        click.echo(str(failure), err=True)
        sys.exit(failure.exit_status)


@click.group(cls=Harness)
@click.version_option(package_name="ota-harness")
def main() -> None:
    """Test speech models for backdoors over the air.

    Exit status: 0 done, 1 a gate failed, 2 bad input, 3 incomplete (run it again to resume).
    """
