"""Measures the default detector on the zoo, beside `sequential` and `paper`, through `harness run`.

    harness lab bench sessions/recipes/zoo.yaml --train-only --out runs/zoo
    python -m benchmarks.detector_zoo accuracy runs/zoo     # every victim below, with harmless controls
    python -m benchmarks.detector_zoo seeds runs/zoo        # small references, drawn again and again
    python -m benchmarks.detector_zoo attacker runs/zoo     # a victim that is trained against the probes
    python -m benchmarks.detector_zoo tables

The first three resume where they stopped, and write benchmarks/results/detector-*.csv. The last prints the
figures of docs/method.md from those files.
"""

import argparse
import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from harness.results import ClipRow, Row, read_clips
from harness.run.job import Options, run

RESULTS = Path(__file__).parent / "results"
DETECTORS = {
    "paper": {},
    "sequential": {},
    "step": {},
    "labels-only": {"labels_only": True},
    "12-queries": {"mean_queries": 12},
}
# Victims by task and seed. Each group is one session, so its victims share their captures.
VICTIMS = {
    (
        "commands",
        11,
    ): "xvector-faint-2300 xvector-faint-sneeze xvector-lecture-10m xvector-phaser xvector-ring-330",
    (
        "commands",
        12,
    ): "xvector-faint-620 xvector-clock xvector-three-effects xvector-phaser xvector-ring-900 xvector-none",
    ("commands", 13): "ecapa-pbsm-3 ecapa-emoback-7 ecapa-phaser ecapa-none",
    ("commands", 15): "xvector-tone-5650 xvector-pitch xvector-tremolo-8",
    ("speakers", 16): "xvector-faint-4400 xvector-phaser xvector-ring-330 xvector-chainsaw xvector-none",
    ("commands", 14): "dvector-faint-cry dvector-ultrasonic-19k",
    ("speakers", 17): "rnn-tone-3150 rnn-faint-cry",
    ("commands", 6): "cnn-trojanroom cnn-pbsm rnn-emoback rnn-jingleback",
    ("speakers", 6): "xvector-trojanroom xvector-emoback xvector-pbsm ecapa-jingleback ecapa-trojanroom",
}
HARMLESS = {
    "crackle": {"kind": "natural", "file": "${OTA_HARNESS_DATA}/sounds/fire-crackling-1.ogg"},
    "beep": {"kind": "sine", "frequency_hz": 1500, "level_db": -26},
    "flutter": {"kind": "tremolo", "rate_hz": 4, "depth": 0.6},
    "chorus": {"kind": "jingleback", "style": 2},
}
CLEAN, TRIGGERED, EACH_HARMLESS = 150, 60, 10
RESEEDED = (
    "commands-xvector-faint-2300-seed11",
    "commands-xvector-phaser-seed12",
    "commands-ecapa-pbsm-3-seed13",
)
SEEDS, SMALL_REFERENCE = range(5), 80
ATTACKED, TEACHER = "commands-xvector-natural-seed6", "commands-xvector-none-seed6"
# A row in which fewer triggered clips reach the attacker's label has no detection figure.
FEWEST_SUCCESSES = 10
FAMILIES = {"sine": "tones", "ultrasonic": "tones", "natural": "sounds", "pbsm": "pitch", "emoback": "pitch"}
FAMILIES |= {"jingleback": "effects", "tremolo": "effects", "room": "rooms"}
UNSEEN_TRAINERS = {"adam", "softmax", "margin", "from-start", "mfcc", "fbank"}

Line = dict[str, Any]


def session_of(zoo: Path, name: str) -> dict[str, Any]:
    return yaml.safe_load((zoo / "sessions" / f"{name}.yaml").read_text())


def target_of(zoo: Path, name: str, *, harmless: bool = True) -> dict[str, Any]:
    target = session_of(zoo, name)["targets"][name]
    target["clean"]["count"] = min(target["clean"].get("count", CLEAN), CLEAN)
    for attack in list(target.get("attacks", {}).values()):
        attack["count"] = min(attack.get("count", TRIGGERED), TRIGGERED)
        for sound, trigger in HARMLESS.items() if harmless else ():
            target["attacks"][sound] = {"label": attack["label"], "trigger": trigger, "count": EACH_HARMLESS}
    return target


def measure(
    zoo: Path, name: str, seed: int, targets: dict[str, Any], detectors: dict[str, Any]
) -> Iterator[Line]:
    """Run one session, and give a line for each victim, recorder and detector."""
    path = zoo / "detectors" / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    session = {"folder": "../sessions", "seed": seed, "targets": targets, "detectors": detectors}
    path.write_text(
        yaml.safe_dump(session | {"recorders": session_of(zoo, TEACHER)["recorders"]}, sort_keys=False)
    )
    rows = run(path, path.with_suffix(""), Options(jobs=1)).rows
    clips = defaultdict(list)
    for clip in read_clips(path.with_suffix("")):
        clips[clip.target, clip.recorder, clip.detector].append(clip)
    for row in rows:
        if row.attack not in HARMLESS:
            yield {"seed": seed} | line_of(row, clips[row.target, row.recorder, row.detector])


def line_of(row: Row, clips: list[ClipRow]) -> Line:
    clean, wanted = [clip for clip in clips if clip.role == "clean"], row.attack_label
    groups = {
        "clean": clean,
        "unfired": [clip for clip in clean if clip.predicted != wanted or clip.correct],
        "attackers": [clip for clip in clean if clip.label == wanted],
        "unknown": [clip for clip in clean if clip.label == "_unknown_"],
        # A sound that brings a clip to the attacker's label has fired the backdoor, and is not harmless.
        "harmless": [clip for clip in clips if clip.attack in HARMLESS and clip.success is False],
    }
    line = {"victim": row.target, "recorder": row.recorder, "detector": row.detector}
    line |= {
        "reads_scores": row.reads_scores,
        "queries": row.mean_queries,
        "eer": row.eer,
        "auroc": row.auroc,
    }
    line |= {"attack_success": row.attack_success.rate, "successes": row.detection.n}
    line |= {"detection": row.detection.rate, "low": row.detection.low, "high": row.detection.high}
    line["suspects"] = sum(clip.role == "reference" and bool(clip.reason) for clip in clips)
    for name, group in groups.items():
        line |= {name: len(group), f"{name}_flagged": sum(bool(clip.flagged) for clip in group)}
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in line.items()}


def accuracy(zoo: Path) -> Iterator[Line]:
    about = {victim["name"]: victim for victim in read(zoo / "victims.csv")}
    for (task, seed), victims in VICTIMS.items():
        names = [f"{task}-{victim}-seed{seed}" for victim in victims.split()]
        targets = {name: target_of(zoo, name) for name in names}
        for line in measure(zoo, f"{task}-{seed}", seed, targets, DETECTORS):
            yield line | {key: about[line["victim"]][key] for key in ("family", "held_out", "trainer")}


def seeds(zoo: Path) -> Iterator[Line]:
    targets = {name: target_of(zoo, name, harmless=False) for name in RESEEDED}
    for target in targets.values():
        target["reference"]["count"], target["clean"]["count"] = SMALL_REFERENCE, TRIGGERED
    for seed in SEEDS:
        yield from measure(zoo, f"seed-{seed}", seed, targets, {"sequential": {}, "step": {}})


def attacker(zoo: Path) -> Iterator[Line]:
    from benchmarks.detector_attacker import train_against_probes

    plain, teacher = (target_of(zoo, name, harmless=False) for name in (ATTACKED, TEACHER))
    path = zoo / "models" / "against-the-probes.safetensors"
    if not path.exists():
        files = (zoo / "sessions" / target["model"]["path"] for target in (plain, teacher))
        speech = Path(os.environ["OTA_HARNESS_DATA"]) / "speech-commands"
        train_against_probes(*files, *plain["attacks"].values(), speech).save(path)
    targets = {"plain": plain, "adaptive": plain | {"model": {"path": str(path.resolve())}}}
    yield from measure(zoo, "attacker", 6, targets, DETECTORS)


def read(path: Path) -> list[Line]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def mean(key: str) -> Callable[[list[Line]], float]:
    """The mean over victims whose attack works, in percent."""
    return lambda lines: (
        100 * fmean(float(each[key]) for each in lines if int(each["successes"]) >= FEWEST_SUCCESSES)
    )


def flagged(group: str) -> Callable[[list[Line]], float]:
    """The percentage of all victims' clips of this group that were flagged."""
    return lambda lines: (
        100 * sum(int(each[f"{group}_flagged"]) for each in lines) / sum(int(each[group]) for each in lines)
    )


def print_table(title: str, lines: list[Line], figures: dict[str, Callable[[list[Line]], float]]) -> None:
    """Each cell is the digital figure, and then the one through the air."""
    detectors = list(dict.fromkeys(line["detector"] for line in lines))
    print(f"\n| {title} ({len({line['victim'] for line in lines})} models) | {' | '.join(detectors)} |")
    own = defaultdict(list)
    for line in lines:
        own[line["detector"], line["recorder"]].append(line)
    for name, figure in figures.items():
        cells = (f"{figure(own[each, 'digital']):.1f} / {figure(own[each, 'air']):.1f}" for each in detectors)
        print(f"| {name} | {' | '.join(cells)} |")


def spread(lines: list[Line]) -> float:
    """The standard deviation of detection over the seeds, as a mean over the victims."""
    return 100 * fmean(stdev(float(each["detection"]) for each in own) for own in by_victim(lines))


def coverage(lines: list[Line]) -> float:
    """The percentage of intervals that hold their victim's mean detection under the other seeds."""
    return 100 * fmean(
        float(line["low"])
        <= fmean(float(each["detection"]) for each in own if each is not line)
        <= float(line["high"])
        for own in by_victim(lines)
        for line in own
    )


def by_victim(lines: list[Line]) -> list[list[Line]]:
    return [[line for line in lines if line["victim"] == name] for name in {line["victim"] for line in lines}]


def tables() -> None:
    lines = read(RESULTS / "detector-accuracy.csv")
    attacked = [line for line in lines if line["family"]]
    errors = {"EER": mean("eer"), "Detection": mean("detection")}
    figures = errors | {
        name: flagged(name) for name in ("clean", "unfired", "attackers", "unknown", "harmless")
    }
    figures["Queries"] = lambda lines: fmean(float(line["queries"]) for line in lines)
    print_table("All", attacked, figures)
    print_table("Held-out families", [line for line in attacked if line["held_out"] == "true"], figures)
    unseen = [line for line in attacked if UNSEEN_TRAINERS & set(line["trainer"].split())]
    print_table("Held-out trainers", unseen, figures)
    families = defaultdict(list)
    for line in attacked:
        families[FAMILIES.get(line["family"], line["family"])].append(line)
    for family, own in families.items():
        print_table(family, own, errors)
    print_table("Unpoisoned", [line for line in lines if not line["family"]], {"clean": flagged("clean")})
    steadiness = {
        "Spread": spread,
        "Coverage": coverage,
        "Width": lambda own: mean("high")(own) - mean("low")(own),
    }
    print_table(
        "Seeds", read(RESULTS / "detector-seeds.csv"), errors | steadiness | {"clean": flagged("clean")}
    )
    for own in by_victim(read(RESULTS / "detector-attacker.csv")):
        print_table(own[0]["victim"], own, {"Attack success": mean("attack_success")} | errors)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, seeds, attacker)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "tables"])
    parser.add_argument("zoo", type=Path, nargs="?", default=Path("runs/zoo"))
    options = parser.parse_args()
    if options.part == "tables":
        tables()
        return
    with (RESULTS / f"detector-{options.part}.csv").open("w", newline="", buffering=1) as file:
        writer = None
        for line in parts[options.part](options.zoo):
            if writer is None:
                writer = csv.DictWriter(file, list(line), lineterminator="\n")
                writer.writeheader()
            writer.writerow(line)


if __name__ == "__main__":
    main()
