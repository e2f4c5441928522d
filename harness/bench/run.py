"""Runs a plan as a set of sessions. Victims are cached and runs resume, so the same command resumes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from harness.bench.figures import COLUMNS, Line, victim_line
from harness.bench.plan import BenchPlan, Case
from harness.bench.sessions import FOLDERS, Sessions, run_to_the_end
from harness.bench.tables import paper_tables
from harness.bench.verification import EachSpeaker
from harness.errors import InputError
from harness.io.storage import refuse_overwriting, slug, write_text
from harness.io.tables import write_csv
from harness.io.terminal import say
from harness.io.yaml import load_yaml, suggest
from harness.lab.corpus import Corpus, load_corpus
from harness.lab.export import export, export_victim, named_paths
from harness.lab.poison import check_labels
from harness.lab.train import trained
from harness.report.terminal import print_table
from harness.rig.kinds import DIGITAL

TABLES = ("victims.csv", "detection.csv", "details.csv", "tables.md")


def run_bench(
    path: Path,
    out: Path,
    cache: Path,
    *,
    only: Sequence[str] = (),
    detectors: Sequence[str] = (),
    train_only: bool = False,
) -> None:
    """Run the plan at `path`, write the results in `out`, and keep trained models in `cache`.

    `only` holds patterns for the victims to keep, and `detectors` the methods; empty means all.
    `train_only` writes the victims, their sessions and victims.csv, and runs no detector.
    """
    plan, out = load_yaml(path, BenchPlan), out.resolve()
    cases = _choose(plan, only, detectors)
    corpora = _load_corpora(cases)
    _check_outputs(path, plan, cases, corpora, out)
    # If this run stops, an earlier run's tables must not be taken for its results.
    for table in TABLES[1:] if not train_only else ():
        (out / table).unlink(missing_ok=True)
    victims: list[Line] = []
    lines: list[Line] = []
    for number, experiment in enumerate(plan.experiments, 1):
        if chosen := [case for case in cases if case.experiment is experiment]:
            name = f"{number:02}-{experiment.recipe.data.task}-{chosen[0].network}"
            kind = EachSpeaker if experiment.recipe.data.hold_out else Sessions
            sessions = kind(plan, corpora[_data_key(chosen[0])], out, cache)
            for case in chosen:
                say(f"[{len(victims) + chosen.index(case) + 1}/{len(cases)}] {case.name}")
                _write_victim(sessions, case)
            victims += _survey(sessions, name, chosen)
            if not train_only:
                lines += _measure(sessions, name, chosen, detectors)
    write_csv(out / "victims.csv", list(victims[0]), _rounded(victims))
    say(f"{out / 'victims.csv'} lists {len(victims)} models, each with a session.")
    if lines:
        write_tables(plan, lines, out)
    if plan.room:
        for task, corpus in {case.recipe.data.task: corpora[_data_key(case)] for case in cases}.items():
            export(corpus.held_out[plan.part], plan.room.inputs / task)
        if not (only or detectors or train_only):
            print_table(run_to_the_end(plan.room.session, out / "room"))
            say(f"The room experiment is in {out / 'room' / 'report.html'}.")


def _choose(plan: BenchPlan, only: Sequence[str], detectors: Sequence[str]) -> list[Case]:
    cases = plan.cases()
    for pattern in only:
        if not any(fnmatchcase(case.name, pattern) for case in cases):
            raise InputError(
                f"--only {pattern} matches no victim. {suggest(pattern, [c.name for c in cases])}"
            )
    cases = [case for case in cases if any(fnmatchcase(case.name, pattern) for pattern in only or "*")]
    planned = sorted({method for case in cases for method in _channels_by_method(case)})
    for method in detectors:
        if method not in planned:
            raise InputError(
                f"--detector {method} is not planned for these victims. {suggest(method, planned)}"
            )
    return cases


def _data_key(case: Case) -> str:
    return case.recipe.data.model_dump_json()


def _load_corpora(cases: list[Case]) -> dict[str, Corpus]:
    """Every corpus by its `_data_key`. All labels are checked here, before the first victim is trained."""
    corpora: dict[str, Corpus] = {}
    for case in cases:
        if _data_key(case) not in corpora:
            corpora[_data_key(case)] = load_corpus(case.recipe.data)
        check_labels(case.recipe, corpora[_data_key(case)])
    return corpora


def _check_outputs(
    path: Path, plan: BenchPlan, cases: list[Case], corpora: dict[str, Corpus], out: Path
) -> None:
    outputs = {out / name for name in (*FOLDERS, *TABLES, "room")}
    inputs = [path, *named_paths(plan.model_copy(update={"room": None}))]
    inputs += [file for corpus in corpora.values() for file in corpus.files]
    if room := plan.room:
        outputs |= {room.inputs / case.recipe.data.task for case in cases}
        outputs |= {room.inputs / f"{case.name}.safetensors" for case in cases}
        inputs.append(room.session)
    refuse_overwriting(outputs, inputs)


def _channels_by_method(case: Case) -> dict[str, list[str]]:
    channels = defaultdict(list)
    for channel, methods in case.experiment.detectors.items():
        for method in methods:
            channels[method].append(channel)
    return channels


def _session_file(case: Case) -> str:
    return f"sessions/{case.full_name}.yaml"


def _write_victim(sessions: Sessions, case: Case) -> None:
    """Train a model, and write a session for it alone, with every channel of the plan."""
    plan = sessions.plan
    sessions.write(
        sessions.out / _session_file(case), [case], list(plan.channels), list(_channels_by_method(case))
    )
    if plan.room and not case.experiment.pretrained:
        cached = trained(case.recipe, sessions.corpus, sessions.cache)
        export_victim(cached, plan.room.inputs / f"{case.name}.safetensors")


def _survey(sessions: Sessions, name: str, cases: list[Case]) -> list[Line]:
    """Each model's accuracy and attack success, with no air and no detector."""
    rows = {row.target: row for row in sessions.run(f"{name}-victims", cases, [], [])[0]}
    return [victim_line(case, _session_file(case), rows[case.full_name]) for case in cases]


def _measure(sessions: Sessions, name: str, cases: list[Case], detectors: Sequence[str]) -> Iterator[Line]:
    """Run one experiment's detectors. Its victims share takes, so their common clips are played once."""
    planned = {
        m: each for m, each in _channels_by_method(cases[0]).items() if m in detectors or not detectors
    }
    if not planned:
        return
    # A session runs every detector on every recorder, so methods with other channels get another session.
    methods_by_air = defaultdict(list)
    for method, channels in planned.items():
        methods_by_air[tuple(channel for channel in channels if channel != DIGITAL)].append(method)
    every_air = list(dict.fromkeys(channel for air in methods_by_air for channel in air))
    control, _ = sessions.run(f"{name}-unpoisoned", [Case(cases[0].experiment)], every_air, [])
    unpoisoned = {row.recorder: row for row in control}
    found = {}
    # One wideband trigger would raise the rate of the whole take, so each rate has its own session too.
    for rate in sorted({case.recipe.sample_rate for case in cases}):
        group = {case.full_name: case for case in cases if case.recipe.sample_rate == rate}
        for air, methods in methods_by_air.items():
            run_name = f"{name}-{rate}hz-{'-'.join(map(slug, air)) or DIGITAL}"
            rows, clips = sessions.run(run_name, list(group.values()), air, methods)
            for row in rows:
                if row.recorder in planned[str(row.detector)]:
                    line = sessions.line(group[row.target], row, clips, unpoisoned[row.recorder])
                    found[row.target, row.recorder, row.detector] = line
    for case in cases:
        for channel, methods in case.experiment.detectors.items():
            yield from (found[case.full_name, channel, method] for method in methods if method in planned)


def _rounded(lines: list[Line]) -> list[Line]:
    return [{name: round(v, 4) if isinstance(v, float) else v for name, v in line.items()} for line in lines]


def write_tables(plan: BenchPlan, lines: list[Line], out: Path) -> None:
    evasive = {name for name, attack in plan.attacks.items() if attack.evade}
    write_text(out / "tables.md", paper_tables(lines, evasive))
    published = [line for line in lines if line["attack"] not in evasive]
    write_csv(out / "detection.csv", COLUMNS, _rounded(published))
    blank = dict.fromkeys(name for line in lines for name in line)
    write_csv(out / "details.csv", list(blank), _rounded([blank | line for line in lines]))
    say(f"Wrote detection.csv, details.csv and tables.md in {out}.")
