"""What `harness lab train` and `harness lab split` do and say."""

from pathlib import Path

from harness.errors import InputError
from harness.io.storage import refuse_overwriting
from harness.io.terminal import say
from harness.io.yaml import load_yaml
from harness.lab.corpus import load_corpus
from harness.lab.export import export, export_victim, named_paths
from harness.lab.recipe import Data, Recipe
from harness.lab.train import best_device, measure, trained, unpoisoned
from harness.lab.victim import load
from step.metrics import Proportion


def train_recipe(path: Path, out: Path, unpoisoned_out: Path | None, cache: Path) -> None:
    """Train the recipe at `path` into `out`, and the same without attacks into `unpoisoned_out` if given."""
    recipe = load_yaml(path, Recipe)
    for file in filter(None, (out, unpoisoned_out)):
        if file.suffix != ".safetensors":
            raise InputError(f"{file} must end in .safetensors, which is how a session knows its format.")
    corpus = load_corpus(recipe.data)
    cached = (cache / "victims").glob("*")
    refuse_overwriting([out, unpoisoned_out], [path, *named_paths(recipe), *corpus.files, *cached])
    say(f"{len(corpus.train):,} training clips with {len(corpus.classes)} labels, on {best_device()}.")
    victim_file = trained(recipe, corpus, cache)
    export_victim(victim_file, out)
    clean_file = trained(unpoisoned(recipe), corpus, cache)
    if unpoisoned_out:
        export_victim(clean_file, unpoisoned_out)

    victim, clean = (
        measure(load(file).to(best_device()), recipe, corpus) for file in (victim_file, clean_file)
    )
    say(f"Accuracy on held-out test clips: {_worded(victim.accuracy)}")
    if recipe.attacks and victim.accuracy and clean.accuracy:
        drop = 100 * (clean.accuracy.rate - victim.accuracy.rate)
        say(f"Accuracy drop: {drop:.1f} points, from {_worded(clean.accuracy)} before poisoning")
    for name, success in victim.attack_success.items():
        say(f"Attack success, {name}: {_worded(success)}")
        say(f"  before poisoning: {_worded(clean.attack_success[name])}")
    verify = (
        f", verify: {{enrolment: ..., threshold: {load(out).threshold:.4f}}}" if recipe.data.hold_out else ""
    )
    say(f"Wrote {out}. A session names it with `model: {{path: ...{verify}}}`.")


def split_clips(clips: Path, task: str, out: Path, label_from: str | None = None) -> None:
    """Write the part of `clips` that training for `task` holds out, in the folder `out`."""
    corpus = load_corpus(Data.model_validate({"task": task, "clips": clips, "label_from": label_from}))
    refuse_overwriting([out / part for part in corpus.held_out], [clips, *corpus.files])
    if out.resolve().is_relative_to(clips.resolve()) and not (clips / "clips.csv").is_file():
        raise InputError(f"{out} lies in {clips}, where its files would be read as more clips. Change --out.")
    for part, held_out in corpus.held_out.items():
        export(held_out, out / part)
        say(f"{out / part}: {len(held_out.reference)} reference clips and {len(held_out.clean)} clean clips")


def _worded(rate: Proportion | None) -> str:
    if rate is None:
        return "no clips"
    return f"{rate.rate:.1%} ({rate.hits}/{rate.n}, 95% interval {rate.low:.1%} to {rate.high:.1%})"
