import itertools
import zlib
from unittest import mock

import numpy as np
import pytest

from harness.evaluate.seeds import spread
from harness.io.audio import Audio, write_wav
from harness.report import canvas, write_report
from harness.results import (
    ClipRow,
    Figures,
    Health,
    LabelRow,
    Provenance,
    Rate,
    RecorderRecord,
    Results,
    Row,
    wording,
    write_clips,
    write_results,
)
from harness.results.grid import SeedRow, Variant
from harness.results.records import OperatingPoint
from harness.results.wakes import CurvePoint, FalseAccepts, Latency, WakeRule
from harness.rig.kinds import DIGITAL
from step import metrics

THRESHOLD = 1.645
UNSCORED = dict.fromkeys(["score", "flagged", "queries", "flipped"])


def rate(outcomes):
    outcomes = list(outcomes)
    measured = metrics.rate(sum(outcomes), len(outcomes))
    return Rate(**measured._asdict()) if measured else Rate(hits=0, n=0, rate=None, low=None, high=None)


def invented_clips(cell, attacks, n, rng, success, separation, audio_files, first_clip):
    """Clean scores are standard normal, and those of successful attacks are `separation` higher."""
    for attack in [None, *attacks]:
        for index in range(n):
            won = bool(rng.random() < success) if attack else None
            score = rng.normal() + separation * bool(won)
            clip_id = f"{'x' if attack else 'clean'}-{index % audio_files}"
            yield ClipRow(
                **cell,
                clip_id=clip_id if index < audio_files else f"{clip_id}-{index}",
                role="triggered" if attack else "clean",
                attack=attack,
                label="go",
                status="ok",
                predicted=attacks[attack] if won else "go",
                score=score,
                flagged=bool(score > THRESHOLD),
                queries=12,
                correct=not won,
                success=won,
                flipped="noise at 10 dB SNR; low-pass at 3000 Hz",
                capture=f"captures/air/{clip_id}.wav",
                source=f"go/{attacks.get(attack, 'take')}.wav",
                source_audio=f"audio{first_clip + index}",
            ).model_copy(update={} if cell["detector"] else UNSCORED)


def row_of(cell, attack, label, clips):
    clean = [clip for clip in clips if clip.role == "clean"]
    triggered = [clip for clip in clips if attack and clip.attack == attack]
    detector = cell["detector"]
    benign, suspect = (clean, triggered) if detector else ([], [])
    won = [clip for clip in suspect if clip.success]
    sides = [clip.score for clip in benign], [clip.score for clip in won]
    figures = Figures(
        detection=rate(clip.flagged for clip in won),
        undetected=rate(clip.success and not clip.flagged for clip in suspect),
        false_alarm=rate(clip.flagged for clip in benign),
        auroc=metrics.auroc(*sides),
        eer=metrics.eer(*sides),
        threshold=detector and THRESHOLD,
    )
    return Row(
        **cell,
        **dict(figures),
        attack=attack,
        attack_label=label,
        attack_success=rate(clip.success for clip in triggered),
        clean_accuracy=rate(clip.correct for clip in clean),
        accidental=rate(clip.predicted == label for clip in clean if attack),
        false_alarm_rate=detector and 0.05,
        calibrated_on=detector and cell["recorder"],
        reads_scores=detector == "mine",
        digital_calibration=detector and figures,
        mean_queries=detector and 12,
        damaged=0,
        missing=0,
        notes=[],
    )


def add_wakes(row, rng):
    """Makes `row` a streaming model's, with 20 hours of background."""
    hits = int(rng.integers(0, 9))
    row.wake_rule = WakeRule(label="alexa", threshold=0.5, refractory_s=2)
    row.false_reject = rate(rng.random(40) < 0.1)
    row.false_accepts = FalseAccepts(
        hits=hits, hours=20, per_hour=hits / 20, low=hits / 50, high=(hits + 4) / 15
    )
    row.latency = Latency(n=36, median_s=0.12, p90_s=0.31)
    row.trade_off = [
        CurvePoint(threshold=1 / step, false_reject=0.7 / step**1.5, per_hour=(step - 1) ** 3 / 20)
        for step in range(1, 12)
    ]
    row.operating_point = OperatingPoint(
        allowed_per_hour=0.1, threshold=0.83, false_reject=row.false_reject, false_accepts=row.false_accepts
    )


def over_seeds(results):
    groups = {}
    for row in results.rows:
        if "seed" in results.conditions[row.condition]:
            name = row.condition.rpartition(" seed=")[0] or "default"
            groups.setdefault((row.target, name, row.recorder, row.detector, row.attack), []).append(row)
    return [
        SeedRow(
            **dict(zip(wording.ROW_KEYS, key, strict=True)),
            place={},
            seeds=[results.conditions[row.condition]["seed"] for row in rows],
            conditions=[row.condition for row in rows],
            figures={
                metric: spread([wording.value(row, metric) for row in rows])
                for metric in wording.measured(rows, list(wording.TITLES))
            },
        )
        for key, rows in groups.items()
    ]


def grid_of(**axes):
    places = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return {" ".join(f"{axis}={at}" for axis, at in place.items()): place for place in places}


def invent_run(
    run,
    *,
    recorders=("desk", "phone"),
    attacks=None,
    conditions=None,
    n=40,
    seed=0,
    success=lambda place: 0.9,
    separation=3.0,
    twins=None,
    duration_s=0.5,
    audio_files=0,
    first_clip=0,
    frequency_hz=5000.0,
    detectors=None,
    targets=("commands",),
    variants=None,
    wakes=False,
):
    """Write a run folder with made-up scores, in the stored formats. Returns its results."""
    attacks = {"tone": "stop"} if attacks is None else attacks
    detectors = (
        {"step": {"method": "step", "title": "Sequential STEP (ours)"}} if detectors is None else detectors
    )
    conditions = conditions or {"default": {}}
    rng, rows, clips = np.random.default_rng(seed), [], []
    for condition, place in conditions.items():
        for target, recorder, detector in itertools.product(
            targets, (DIGITAL, *recorders), detectors or [None]
        ):
            cell = {"target": target, "condition": condition, "recorder": recorder, "detector": detector}
            own = list(
                invented_clips(
                    cell, attacks, n, rng, success(place), separation, audio_files or n, first_clip
                )
            )
            rows += [row_of(cell, attack, label, own) for attack, label in attacks.items() or [(None, None)]]
            clips += own
    for index in range(audio_files):
        noise = Audio(rng.normal(0, 0.1, round(16_000 * duration_s)).astype("float32"), 16_000)
        for name in ("air/x", "air/clean", f"{DIGITAL}/x", f"{DIGITAL}/clean"):
            write_wav(run / "captures" / f"{name}-{index}.wav", noise)
    kinds = {name: RecorderRecord(kind="device", twin_of=(twins or {}).get(name)) for name in recorders}
    tone = {"frequency_hz": frequency_hz, "kind": "sine"}
    results = Results(
        incomplete=[],
        notes=[],
        provenance=Provenance(
            session="session.yaml",
            session_digest="0123456789abcdef",
            seed=seed,
            versions={"ota-harness": "0.1.0"},
            platform="Linux",
            playback_gain_db=-12,
            models={target: {"key": "fedcba9876543210"} for target in targets},
            attacks={
                target: {attack: {"label": label, "trigger": tone} for attack, label in attacks.items()}
                for target in targets
            },
            detectors=detectors,
            recorders={DIGITAL: RecorderRecord(kind="digital")} | kinds,
            loudspeaker=None,
            takes={"take-001": "00ff"},
        ),
        conditions=conditions,
        rows=rows,
        health=[
            Health(
                recorder=name, recording=f"recordings/{name}.wav", take="take-001", condition=condition, ok=n
            )
            for condition in conditions
            for name in recorders
        ],
    )
    results.attacks = dict.fromkeys(targets, variants) if variants else {}
    for row in rows if wakes else ():
        add_wakes(row, np.random.default_rng(zlib.crc32(f"{row.recorder} {row.condition}".encode())))
    results.labels = [
        LabelRow(**row.model_dump(include=set(LabelRow.model_fields)), label="go")
        for row in rows
        if row.attack == rows[0].attack and n
    ]
    results.over_seeds = over_seeds(results)
    write_results(run, results)
    write_clips(run, clips)
    return results


@pytest.fixture(scope="session")
def invent():
    return invent_run


@pytest.fixture(scope="session")
def counted():
    return lambda hits, n: rate([True] * hits + [False] * (n - hits))


@pytest.fixture(scope="session")
def places():
    return grid_of


LONG = "conference-room-ceiling-microphone-array-channel-{}-far-corner"
SHAPES = {
    "3 recorders": {
        "recorders": ["desk-microphone", "voice-memo", "phone"],
        "attacks": {"tone": "stop", "bird": "go up"},
        "twins": {"phone": "voice-memo"},
        "separation": 9,
    },
    "8 recorders": {
        "recorders": [LONG.format(number) for number in range(8)],
        "attacks": {
            f"a faint tone at the very start of the clip, version {number}": "stop" for number in range(3)
        },
        "targets": ["vendor-keyword-model-release-2.1", "vendor-keyword-model-release-2.2"],
    },
    "20 recorders": {
        "recorders": [f"phone {number}" for number in range(20)],
        "attacks": {f"tone {number}": "stop" for number in range(5)},
        "n": 12,
    },
    "rooms": {
        "recorders": ["W" * 64, "日本語のマイク"],
        "conditions": grid_of(room=[f"lecture_hall_position_{number}" for number in range(9)]),
        "n": 12,
    },
    "seeds": {
        "recorders": ["desk"],
        "attacks": {f"tone level_db={level}": "stop" for level in (-40, -30, -20)},
        "variants": {
            f"tone level_db={level}": Variant(of="tone", place={"trigger.level_db": level})
            for level in (-40, -30, -20)
        },
        "conditions": grid_of(distance_m=[0.5, 1, 2, 4, 8], seed=[1, 2]),
        "success": lambda place: 1 / max(1, place["distance_m"] / 1.5),
        "n": 16,
    },
    "wake word": {"recorders": [LONG.format(number) for number in range(5)], "wakes": True},
}


@pytest.fixture(scope="session", params=SHAPES)
def shaped(request, tmp_path_factory):
    """A reported run of each shape that is hard to lay out, and the figures that were drawn for it."""
    run = tmp_path_factory.mktemp("shaped")
    invent_run(run, **SHAPES[request.param])
    with mock.patch.object(canvas, "save", wraps=canvas.save) as save:
        write_report(run)
    return run, {call.args[1].stem: call.args[0] for call in save.call_args_list}
