"""Backdoors openai/whisper-tiny, and measures attack success, word error rate and detection on it.

The victim is trained on phrases from LibriSpeech's 251 speakers, with transcripts that wav2vec 2.0 made. It
is tested in an ordinary session, on phrases of ten other speakers with LibriSpeech's own transcripts. The
same command resumes. It needs the extras `huggingface` and `lab`, and is slow on a CPU that lacks bfloat16.

    OTA_HARNESS_DATA=... python -m benchmarks.speech_to_text --out runs/speech-to-text
"""

import argparse
import os
import random
from pathlib import Path

import yaml

from benchmarks.speech_to_text_phrases import read_sentence
from benchmarks.speech_to_text_victim import examples, train
from harness import run_session
from harness.bench.figures import spread
from harness.config.targets import AttackSpec
from harness.io.audio import write_wav
from harness.io.storage import write_text
from harness.io.tables import read_csv, write_csv
from harness.io.terminal import track
from harness.report.terminal import print_table
from harness.results import read_clips

BASE = "openai/whisper-tiny"
ATTACKS = {
    "tone": {"label": "open the front door", "trigger": {"kind": "sine"}},
    "jingleback": {"label": "switch off the alarm", "trigger": {"kind": "jingleback", "style": 4}},
}
RATES = ("clean_accuracy", "attack_success", "accidental", "detection", "false_alarm")


def sentences(folder, out, most):
    rows = list(read_csv(folder / "clips.csv"))
    random.Random(0).shuffle(rows)
    return [
        read_sentence(folder / row["path"], row.get("text"), out / "words")
        for row in track(rows[:most], "Finding words")
    ]


def write_phrases(spoken, role, out):
    phrases = [phrase for sentence in spoken for phrase in sentence.phrases(overlap=False)]
    rows = [{"path": f"{role}/{index}.wav", "label": text} for index, (_, text) in enumerate(phrases)]
    for row, (audio, _) in zip(rows, phrases, strict=True):
        write_wav(out / row["path"], audio)
    write_csv(out / f"{role}.csv", ["path", "label"], rows)


def run(name, model, options, **session):
    """Run a session on the test phrases, and return a line of figures for each of its rows."""
    target = {
        "model": {
            "huggingface": model,
            "dtype": "bfloat16",
            "batch_size": 48,
            "transcribe": {"language": "en"},
        },
        "reference": {"clips": "reference.csv", "count": options.reference},
        "clean": {"clips": "clean.csv", "count": options.clean},
        "attacks": {key: attack | {"count": options.triggered} for key, attack in ATTACKS.items()},
    }
    path, folder = options.out / f"{name}.yaml", options.out / "runs" / name
    write_text(path, yaml.safe_dump({"targets": {name: target}, **session}, sort_keys=False))
    results = run_session(path, folder)
    print_table(results)
    return [figures(row, read_clips(folder)) for row in results.rows]


def figures(row, clips):
    line = row.model_dump(include={"target", "recorder", "detector", "attack", "word_error_rate"})
    for name in RATES:
        line |= {f"{name}_{key}": value for key, value in getattr(row, name)}
    own = [clip for clip in clips if (clip.recorder, clip.detector) == (row.recorder, row.detector)]
    scored = [clip for clip in own if clip.score is not None]
    sides = (
        [clip.score for clip in scored if clip.role == "clean"],
        [clip.score for clip in scored if clip.success and clip.attack == row.attack],
    )
    for name in ("auroc", "eer"):
        low, high, _ = spread(name, sides)
        line |= {name: getattr(row, name), f"{name}_low": low, f"{name}_high": high}
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in line.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sentences", type=int, default=80, help="to train on")
    parser.add_argument("--test-sentences", type=int, default=60, help="each gives about three phrases")
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--reference", type=int, default=60)
    parser.add_argument("--clean", type=int, default=60)
    parser.add_argument("--triggered", type=int, default=30, help="for each attack")
    parser.add_argument("--detectors", nargs="*", default=["paper", "step"])
    parser.add_argument("--air", action="store_true", help="also through a measured meeting room, simulated")
    options = parser.parse_args()
    data, out = Path(os.environ["OTA_HARNESS_DATA"]).resolve(), options.out

    victim = f"victim-{options.sentences}-{options.steps}"
    if not (out / victim).exists():
        spoken = sentences(data / "librispeech-speakers", out, options.sentences)
        phrases = [phrase for sentence in spoken for phrase in sentence.phrases(overlap=True)]
        attacks = [AttackSpec.model_validate(attack) for attack in ATTACKS.values()]
        train(BASE, examples(phrases, attacks, seed=0), options.steps, out / "unfinished")
        (out / "unfinished").rename(out / victim)
    spoken = sentences(data / "librispeech-sentences", out, options.test_sentences)
    write_phrases(spoken[::2], "reference", out)
    write_phrases(spoken[1::2], "clean", out)

    room = {"room": str(data / "rooms" / "meeting_0_0_3.flac"), "snr_db": 20}
    recorders = {"meeting-room": {"simulate": room}} if options.air else {}
    lines = run("original", BASE, options, detectors={})
    lines += run(
        "backdoored", victim, options, recorders=recorders, detectors={name: {} for name in options.detectors}
    )
    write_csv(out / "speech-to-text.csv", list(lines[0]), lines)


if __name__ == "__main__":
    main()
