"""Runs a plan. Each victim, and each detector's outcome on it, is cached as soon as it is finished."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

import step
from harness.bench.figures import COLUMNS, Row, figures
from harness.bench.plan import Case, Plan
from harness.bench.tables import paper_tables
from harness.bench.trial import Outcome, Trial
from harness.errors import Incomplete, InputError
from harness.io.storage import file_digest, key_of, write_text
from harness.io.tables import write_csv
from harness.io.terminal import say
from harness.io.yaml import content_key, load_yaml, suggest
from harness.lab.corpus import Corpus, load_corpus
from harness.lab.export import export, export_victim
from harness.lab.poison import check_labels
from harness.lab.train import starting_point, trained
from harness.lab.victim import load
from harness.report.terminal import print_table
from harness.run import job

# Part of every cached outcome's key, so outcomes of another format are never read.
FORMAT = 1


def run_bench(
    path: Path,
    out: Path,
    cache: Path,
    *,
    only: Sequence[str] = (),
    detectors: Sequence[str] = (),
    train_only: bool = False,
) -> None:
    plan = load_yaml(path, Plan)
    cases = _choose(plan, only, detectors)
    corpora = _load_corpora(cases)
    rows: list[Row] = []
    for number, (case, corpus) in enumerate(zip(cases, corpora, strict=True), 1):
        say(f"[{number}/{len(cases)}] {case.name}")
        victim_file = trained(case.recipe, corpus, cache)
        if plan.room:
            export_victim(victim_file, plan.room.inputs / f"{case.name}.safetensors")
        if not train_only:
            rows += _measure(plan, case, corpus, cache, detectors)
    if rows:
        _write(plan, rows, out)
    if plan.room:
        for task, corpus in {
            c.recipe.data.task: corpus for c, corpus in zip(cases, corpora, strict=True)
        }.items():
            export(corpus.held_out[plan.part], plan.room.inputs / task)
        if not (only or detectors or train_only):
            _run_room(plan.room.session, out / "room")


def _choose(plan: Plan, only: Sequence[str], detectors: Sequence[str]) -> list[Case]:
    cases = list(plan.cases())
    for pattern in only:
        if not any(fnmatchcase(case.name, pattern) for case in cases):
            raise InputError(
                f"--only {pattern} matches no victim. {suggest(pattern, [c.name for c in cases])}"
            )
    cases = [case for case in cases if any(fnmatchcase(case.name, pattern) for pattern in only or "*")]
    planned = sorted({method for case in cases for methods in case.detectors.values() for method in methods})
    for method in detectors:
        if method not in planned:
            raise InputError(
                f"--detector {method} is not planned for these victims. {suggest(method, planned)}"
            )
    return cases


def _load_corpora(cases: list[Case]) -> list[Corpus]:
    """Each case's corpus, with every label checked before the first victim is trained."""
    loaded: dict[str, Corpus] = {}
    corpora = []
    for case in cases:
        key = case.recipe.data.model_dump_json()
        if key not in loaded:
            loaded[key] = load_corpus(case.recipe.data)
        check_labels(case.recipe, loaded[key])
        corpora.append(loaded[key])
    return corpora


def _measure(plan: Plan, case: Case, corpus: Corpus, cache: Path, detectors: Sequence[str]) -> Iterator[Row]:
    recipe = case.recipe
    victim_file = trained(recipe, corpus, cache)
    clean_model = load(trained(starting_point(recipe) or recipe, corpus, cache))
    for channel, methods in case.detectors.items():
        trial = Trial(plan, case, corpus, victim_file, plan.channels.get(channel))
        unpoisoned = trial.answers_of(clean_model)
        for method in methods:
            if method in (detectors or methods):
                keys = recipe.data.task, recipe.model, case.attack, channel, method, recipe.seed
                row = figures(trial, _outcomes(trial, method, cache), unpoisoned)
                yield dict(zip(COLUMNS, keys, strict=False)) | row


def _outcomes(trial: Trial, method: str, cache: Path) -> dict[str, Outcome]:
    clips = {role: [clip.name for clip in clips] for role, clips in trial.clips.items()}
    rate, victim = trial.plan.false_alarm_rate, file_digest(trial.victim_file)
    key = key_of(FORMAT, victim, content_key(trial.channel), clips, rate)
    # Any edit to a detector scores again, so the tables never show an earlier version's figures.
    code = key_of([file_digest(file) for file in sorted(Path(step.__file__).parent.rglob("*.py"))])
    path = cache / "scores" / code / f"{trial.case.name}-{key}-{method}.json"
    if not path.exists():
        write_text(path, json.dumps({role: asdict(outcome) for role, outcome in trial.run(method).items()}))
    return {role: Outcome(**outcome) for role, outcome in json.loads(path.read_bytes()).items()}


def _write(plan: Plan, rows: list[Row], out: Path) -> None:
    evasive = {name for name, attack in plan.attacks.items() if attack.evade}
    write_text(out / "tables.md", paper_tables(rows, evasive))
    rounded = [{name: round(v, 4) if isinstance(v, float) else v for name, v in row.items()} for row in rows]
    write_csv(out / "detection.csv", COLUMNS, [row for row in rounded if row["attack"] not in evasive])
    write_csv(out / "details.csv", list(rows[0]), rounded)
    say(f"Wrote detection.csv, details.csv and tables.md in {out}.")


def _run_room(session: Path, out: Path) -> None:
    results = job.run(session, out, job.Options())
    print_table(results)
    if results.exit_status == Incomplete.exit_status:
        raise Incomplete(f"{session} is incomplete. Run the same command to resume.")
    say(f"The room experiment is in {out / 'report.html'}.")
