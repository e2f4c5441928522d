"""`harness init`."""

import shutil
from pathlib import Path

import click

from harness.errors import InputError

FOLDERS = ("sessions", "calibration")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
def init(folder: Path) -> None:
    """Make a working folder with the example sessions and profiles."""
    if taken := [folder / name for name in FOLDERS if (folder / name).exists()]:
        raise InputError(f"{taken[0]} already exists, and init overwrites nothing. Name another folder.")
    package = Path(__file__).parent.parent
    # A wheel carries the examples inside the package; in a checkout they lie beside it.
    examples = package / "examples" if (package / "examples").is_dir() else package.parent
    for name in FOLDERS:
        shutil.copytree(
            examples / name,
            folder / name,
            ignore=shutil.ignore_patterns("runs", "__pycache__"),
            copy_function=shutil.copyfile,
        )
    demo = str(folder / "sessions" / "demo.yaml")
    click.echo(f'Next: harness run "{demo}"' if " " in demo else f"Next: harness run {demo}")
