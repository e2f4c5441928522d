import itertools

import numpy as np
import pytest

from harness.io.audio import Audio, write_wav
from harness.results import (
    ClipRow,
    Figures,
    Health,
    Provenance,
    Rate,
    RecorderRecord,
    Results,
    Row,
    write_clips,
    write_results,
)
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
):
    """Write a run folder with made-up scores, in the stored formats. Returns its results."""
    attacks = {"tone": "stop"} if attacks is None else attacks
    detectors = (
        {"step": {"method": "step", "title": "Sequential STEP (ours)"}} if detectors is None else detectors
    )
    conditions = conditions or {"default": {}}
    rng, rows, clips = np.random.default_rng(seed), [], []
    for condition, place in conditions.items():
        for recorder, detector in itertools.product((DIGITAL, *recorders), detectors or [None]):
            cell = {"target": "commands", "condition": condition, "recorder": recorder, "detector": detector}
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
            models={"commands": {"key": "fedcba9876543210"}},
            attacks={
                "commands": {attack: {"label": label, "trigger": tone} for attack, label in attacks.items()}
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
    write_results(run, results)
    write_clips(run, clips)
    return results


@pytest.fixture(scope="session")
def invent():
    return invent_run


@pytest.fixture(scope="session")
def counted():
    return lambda hits, n: rate([True] * hits + [False] * (n - hits))
