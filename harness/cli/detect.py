"""`harness detect`."""

import sys
from pathlib import Path

import click

from step import METHODS

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FITTING_OPTIONS = ("method", "false_alarm_rate", "max_queries", "seed")


@click.command()
@click.argument("audio", nargs=-1, type=EXISTING)
@click.option(
    "--model", required=True, help="A model file, file.py:function, a URL, a session or a model's YAML."
)
@click.option("--target", help="Which model of a session that has several.")
@click.option("--labels", help="The model's labels in order, between commas.")
@click.option("--sample-rate", type=int, help="The rate that the model takes.")
@click.option("--trust", is_flag=True, help="Load a format that can run code.")
@click.option("--reference", type=EXISTING, help="Benign clips: a folder, or a CSV with path,label.")
@click.option("--detector", type=EXISTING, help="A detector that --save wrote, in place of --reference.")
@click.option("--save", type=NEW_FILE, help="Keep the fitted detector in this file.")
@click.option("--method", type=click.Choice(METHODS), default="step", show_default=True)
@click.option("--false-alarm-rate", type=float, default=0.05, show_default=True)
@click.option("--max-queries", type=int, help="The most queries for one clip.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--csv", type=NEW_FILE, help="Also write the results to this file.")
@click.option("--fail-on-flag", is_flag=True, help="Exit 1 when a file is flagged.")
@click.pass_context
def detect(
    context: click.Context,
    audio: tuple[Path, ...],
    model: str,
    target: str | None,
    labels: str | None,
    sample_rate: int | None,
    trust: bool,
    reference: Path | None,
    detector: Path | None,
    save: Path | None,
    csv: Path | None,
    fail_on_flag: bool,
    **fitting: object,
) -> None:
    """Score audio files, or folders of them, with no rig."""
    if (reference is None) == (detector is None):
        raise click.UsageError("Give either --reference or --detector.")
    if not audio and not save:
        raise click.UsageError("Name audio files to score, or give --save.")
    for name in FITTING_OPTIONS:
        if detector and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"A saved detector has its own --{name.replace('_', '-')}. Use --reference."
            )

    from harness.models.argument import model_from_argument
    from harness.run.detect import print_findings, screen, write_findings

    changes = {"labels": labels and labels.split(","), "sample_rate": sample_rate, "trust": trust}
    spec = model_from_argument(model, target, {key: value for key, value in changes.items() if value})
    findings = screen(spec, audio, reference=reference, saved=detector, save=save, fitting=fitting)
    print_findings(findings)
    if csv:
        write_findings(csv, findings)
    if fail_on_flag and any(finding.flagged for finding in findings):
        sys.exit(1)
