"""The `harness` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import importlib
import io
import signal
import sys
import threading
import traceback

import click

from harness.errors import CRASHED, STOPS, HarnessError, as_incomplete

COMMANDS = {
    "init": "harness.cli.init",
    "check": "harness.cli.session",
    "run": "harness.cli.session",
    "scan": "harness.cli.scan",
    "render": "harness.cli.session",
    "devices": "harness.cli.devices",
    "selftest": "harness.cli.selftest",
    "level": "harness.cli.level",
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
        if threading.current_thread() is threading.main_thread():
            # A CI system cancels a job with SIGTERM, which should stop the work as tidily as Ctrl-C does.
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        try:
            return super().invoke(ctx)
        except HarnessError as error:
            failure = error
        except STOPS as stop:
            failure = as_incomplete(stop)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception:
            traceback.print_exc()
            click.echo("ota-harness crashed, so there is no result. Please report this as a bug.", err=True)
            sys.exit(CRASHED)
        click.echo(str(failure), err=True)
        sys.exit(failure.exit_status)


@click.group(cls=Harness)
@click.version_option(package_name="ota-harness")
def main() -> None:
    """Test speech models for backdoors over the air.

    Exit status: 0 done, 1 a gate failed or a scan found a trigger, 2 bad input, 3 incomplete (run it again
    to resume), 4 a crash.
    """
