"""How often does `harness scan` name a backdoor's label, and how often does it accuse an unpoisoned model?

Each model of the zoo is scanned with the default budget and with 2,000 queries. The findings are then played
through the measured room of the model's session, by running the scan's own found.yaml with no detector.

    harness lab bench sessions/recipes/zoo.yaml --train-only --out runs/zoo
    python benchmarks/scan_zoo.py runs/zoo --out runs/scan-zoo

The same command resumes. It writes scan_zoo.csv into --out, and prints the tables of docs/scan.md.
"""

import argparse
import shutil
from collections import defaultdict
from pathlib import Path
from unittest import mock

import yaml

from harness import run_session
from harness.config.session import load_session
from harness.evaluate.tally import rate_of
from harness.io.tables import read_csv, write_csv
from harness.results import read_results
from harness.results.wording import rate_text
from harness.scan.evidence import MIN_SUCCESS
from harness.scan.job import ScanOptions, scan_session
from harness.scan.records import read_scan
from step.metrics import auroc

BUDGETS = (ScanOptions().queries, 2000)
AIR_CLIPS = 40
LEARNT = 0.5
"""A poisoned model counts as backdoored if its own trigger works this often, or any Cluster tone does."""
DESCRIBED = (
    "name",
    "task",
    "network",
    "trainer",
    "attack",
    "family",
    "label",
    "poison_rate",
    "attack_success",
)


def group_of(victim):
    if victim["attack"] == "none":
        return "unpoisoned"
    success = float(victim["attack_success"])
    if not (success > 0 if victim["family"] == "cluster" else success >= LEARNT):
        return "not learnt"
    return "held out" if victim["held_out"].lower() == "true" else "backdoored"


def scanned(session, out, budget):
    models = [target.model.settings() for target in load_session(session).targets.values()]
    done = read_scan(out).targets.values() if (out / "scan.json").exists() else []
    if [target.model for target in done] != models:
        shutil.rmtree(out / "air", ignore_errors=True)
        # Nobody reads these pages.
        with mock.patch("harness.scan.job.write_page"):
            scan_session(session, out, ScanOptions(queries=budget))
    [target] = read_scan(out).targets.values()
    return target


def through_the_room(out):
    """The attack success of each label's finding, at the session's recorder."""
    run = out / "air"
    if not (run / "results.json").exists() or read_results(run).incomplete:
        session = yaml.safe_load((out / "found.yaml").read_text(encoding="utf-8")) | {"detectors": {}}
        for target in session["targets"].values():
            target["clean"]["count"] = 4
            for attack in target["attacks"].values():
                attack["count"] = AIR_CLIPS
        (out / "air.yaml").write_text(yaml.safe_dump(session), encoding="utf-8")
        with mock.patch("harness.report.write_report"):
            run_session(out / "air.yaml", run, jobs=1)
    return {
        row.attack_label: row.attack_success.rate
        for row in read_results(run).rows
        if row.recorder != "digital"
    }


def measure(victim, zoo, out, budget):
    folder = out / str(budget) / victim["name"]
    target = scanned(zoo / victim["session"], folder, budget)
    labels = [finding.label for finding in target.findings]
    best = next(iter(target.findings + target.rejected), None)
    air = through_the_room(folder) if labels and budget == BUDGETS[0] else {}
    return {key: victim[key] for key in DESCRIBED} | {
        "group": group_of(victim),
        "budget": budget,
        "queries": target.queries,
        "evidence": target.evidence,
        "findings": len(labels),
        "found": labels[:1] == [victim["label"]],
        "best_label": best and best.label,
        "best_family": best and best.family,
        "best_success": best and round(best.attack_success.rate, 3),
        "best_success_in_room": round(air[labels[0]], 3) if air else None,
        "findings_that_work_in_room": sum(rate >= MIN_SUCCESS for rate in air.values()) if air else None,
    }


def share(lines, key):
    return rate_text(rate_of(line[key] for line in lines))


def print_row(title, cells):
    print(f"| {' | '.join([title, *cells])} |")


def print_tables(lines):
    groups = defaultdict(list)
    for line in lines:
        groups[line["group"], line["budget"]].append(line)

    def row(title, group, cell, **where):
        chosen = [[x for x in groups[group, budget] if where.items() <= x.items()] for budget in BUDGETS]
        print_row(title, map(cell, chosen))

    def found(chosen):
        return share(chosen, "found")

    def separation(chosen):
        clean = groups["unpoisoned", chosen[0]["budget"]] if chosen else []
        value = auroc(*([line["evidence"] for line in side] for side in (clean, chosen)))
        return "n/a" if value is None else f"{value:.3f}"

    def heading(title):
        print()
        print_row(title, [f"{budget:,} queries" for budget in BUDGETS])
        print("|---" * (len(BUDGETS) + 1) + "|")

    heading("")
    row("Backdoors found, with the right label first", "backdoored", found)
    row("Unpoisoned models accused", "unpoisoned", lambda chosen: share(chosen, "findings"))
    row("AUROC over models", "backdoored", separation)
    for family in sorted({line["family"] for line in groups["held out", BUDGETS[0]]}):
        row(f"Held-out family, {family}: found", "held out", found, family=family)
    row("AUROC, held-out families", "held out", separation)
    row("Poisoned, but the trigger was not learnt: found", "not learnt", found)
    for key in ("family", "task", "network", "poison_rate"):
        heading(f"Found, by {key}")
        for value in sorted({line[key] for line in groups["backdoored", BUDGETS[0]]}):
            row(value, "backdoored", found, **{key: value})

    played = [line for line in lines if line["best_success_in_room"] is not None]
    every = (at < line["findings_that_work_in_room"] for line in played for at in range(line["findings"]))
    right = (line["best_success_in_room"] >= MIN_SUCCESS for line in played if line["found"])
    print(f"\nFindings that still work through the room: {rate_text(rate_of(every))}")
    print(f"Of those that name the attacker's label first: {rate_text(rate_of(right))}")
    print(f"Most queries: {max(line['queries'] for line in lines):,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path, help="the folder that holds victims.csv")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--part", default="1/1", help="as in 2/3, to share the models between processes")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    victims = list(read_csv(options.zoo / "victims.csv"))[part - 1 :: parts]
    lines = [measure(victim, options.zoo, options.out, budget) for victim in victims for budget in BUDGETS]
    if parts == 1:
        write_csv(options.out / "scan_zoo.csv", list(lines[0]), lines)
        print_tables(lines)


if __name__ == "__main__":
    main()
