"""`harness detect`."""

import sys
from pathlib import Path

import click

from step import DEFAULT_METHOD, METHODS

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FITTING_OPTIONS = ("method", "false_alarm_rate", "max_queries", "mean_queries", "labels_only", "seed")


@click.command()
@click.argument("audio", nargs=-1, type=EXISTING)
@click.option(
    "--model", required=True, help="A model file, file.py:function, a URL, a session or a model's YAML."
)
@click.option("--target", help="Which model of a session that has several.")
@click.option("--labels", help="The model's labels in order, between commas.")
@click.option("--sample-rate", type=int, help="The rate that the model takes.")
@click.option(
    "--trust", is_flag=True, help="Allow a format that can run code, and a YAML file's `python:` or `url:`."
)
@click.option("--reference", type=EXISTING, help="Benign clips: a folder, a CSV or a data set.")
@click.option("--label-from", metavar="COLUMN", help="The column of the reference that holds its labels.")
@click.option("--detector", type=EXISTING, help="A detector that --save wrote, in place of --reference.")
@click.option("--save", type=NEW_FILE, help="Keep the fitted detector in this file.")
@click.option(
    "--method",
    default=DEFAULT_METHOD,
    show_default=True,
    help=f"{', '.join(METHODS)}, or your own file.py:Class.",
)
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
)
@click.option("--max-queries", type=int, help="The most queries for one clip.")
@click.option("--mean-queries", type=int, help="What `step` may spend on a benign clip, on average.")
@click.option("--labels-only", is_flag=True, help="Hide the model's scores from the detector.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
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
    label_from: str | None,
    detector: Path | None,
    save: Path | None,
    csv: Path | None,
    fail_on_flag: bool,
    method: str,
    false_alarm_rate: float,
    max_queries: int | None,
    mean_queries: int | None,
    labels_only: bool,
    seed: int,
) -> None:
    """Score audio files, folders of them or data sets, with no rig."""
    if (reference is None) == (detector is None):
        raise click.UsageError("Give either --reference or --detector.")
    if not audio and not save:
        raise click.UsageError("Name audio files to score, or give --save.")
    for name in FITTING_OPTIONS:
        if detector and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"A saved detector has its own --{name.replace('_', '-')}. Use --reference."
            )

    from harness.config.detectors import DetectorSpec
    from harness.io.storage import refuse_overwriting
    from harness.io.yaml import from_options
    from harness.models.argument import model_from_argument
    from harness.run import detect_output
    from harness.run.detect import Fitting, clips_to_score, screen

    changes = {"labels": labels and labels.split(","), "sample_rate": sample_rate, "trust": trust}
    spec = model_from_argument(model, target, {key: value for key, value in changes.items() if value})
    settings = {"python" if ":" in method else "method": method, "false_alarm_rate": false_alarm_rate}
    access = {"max_queries": max_queries, "mean_queries": mean_queries, "labels_only": labels_only}
    fitting = reference and Fitting(
        reference, from_options(DetectorSpec, settings | access), seed, label_from
    )
    if save and fitting and fitting.spec.python:
        raise click.UsageError("Only a built-in --method can be saved, since the file holds no code.")
    files = [file for path in audio for file in clips_to_score(path)]
    refuse_overwriting(
        [save, csv],
        [spec.path, reference, detector, *filter(Path.is_file, audio), *(file.path for file in files)],
    )
    detect_output.check_replaceable(save, csv)

    screening = screen(spec, files, fitting or Path(str(detector)), save)
    detect_output.print_screening(screening)
    if csv:
        detect_output.write_screening(csv, screening)
    if detect_output.any_flagged(screening) and fail_on_flag:
        sys.exit(1)
