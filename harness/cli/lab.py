"""`harness lab`: backdoored models to test a rig with, and the paper's experiments."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

cache_option = click.option(
    "--cache",
    type=FOLDER,
    envvar="OTA_HARNESS_CACHE",
    show_envvar=True,
    default=lambda: Path.home() / ".cache" / "ota-harness",
    show_default="~/.cache/ota-harness",
    help="Where trained models are kept.",
)


@click.group()
def lab() -> None:
    """Train backdoored models, and redo the paper's experiments."""


@lab.command()
@click.argument("recipe", type=FILE)
@click.option("--out", type=FILE, show_default="runs/<recipe>.safetensors", help="The model to write.")
@click.option("--unpoisoned", type=FILE, help="Also write the clean model that was poisoned, as a control.")
@cache_option
def train(recipe: Path, out: Path | None, unpoisoned: Path | None, cache: Path) -> None:
    """Train the model of RECIPE, and report its accuracy and attack success."""
    from harness.lab.commands import train_recipe

    train_recipe(recipe, out or Path("runs", f"{recipe.stem}.safetensors"), unpoisoned, cache)


@lab.command()
@click.argument("clips", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=FOLDER, required=True, help="Gets {development,test}/{reference,clean}.csv.")
@click.option("--task", type=click.Choice(["commands", "speakers"]), default="commands", show_default=True)
@click.option("--label-from", metavar="COLUMN", help="The column of the data set that holds the labels.")
def split(clips: Path, out: Path, task: str, label_from: str | None) -> None:
    """Write the part of CLIPS that `train` holds out, for use in a session.

    CLIPS is what a recipe names under data.clips. The split is the same for every recipe and seed.
    """
    from harness.lab.commands import split_clips

    split_clips(clips, task, out, label_from)


@lab.command()
@click.argument("plan", type=FILE, required=False)
@click.option(
    "--out", type=FOLDER, default="runs/bench", show_default=True, help="Gets the tables, sessions and runs."
)
@click.option("--only", metavar="PATTERN", multiple=True, help="Victims to keep, as in 'speakers-xvector-*'.")
@click.option("--detector", "detectors", metavar="METHOD", multiple=True, help="Detectors to keep.")
@click.option("--train-only", is_flag=True, help="Write the victims and their sessions, but run no detector.")
@cache_option
def bench(
    plan: Path | None,
    out: Path,
    only: tuple[str, ...],
    detectors: tuple[str, ...],
    train_only: bool,
    cache: Path,
) -> None:
    """Measure the detectors on every victim of PLAN. The same command resumes.

    PLAN is sessions/recipes/bench.yaml, the paper's experiments, unless another is named.
    """
    from harness.bench.run import run_bench

    plan = plan or Path("sessions", "recipes", "bench.yaml")
    run_bench(plan, out, cache, only=only, detectors=detectors, train_only=train_only)
