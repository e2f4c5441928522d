"""How often a closed device's log is matched rightly, refused, or matched wrongly.

    python benchmarks/closed_device.py

The takes are real, and the logs are simulated: each has a random offset, a skew of up to 1%, and latencies
from 0.1 to 0.7 s. A match is right if every clip gets its true outcome.
"""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
import yaml

from harness.align.result import Alignment
from harness.errors import HarnessError
from harness.evaluate.captures import Capture, Heard
from harness.evaluate.wakes.figures import Response, speech_end_s
from harness.io.tables import write_csv
from harness.plan import make_plan
from harness.run.closed import ClosedDevice
from harness.run.folder import RunFolder
from harness.run.job import render
from harness.run.targets import clean_wake_words

CLIPS = Path(__file__).resolve().parents[1] / "sessions" / "demo" / "clips" / "test"
STATION = "beside", "default"
DEVICES = {
    "wakes at 90% of the wake words, and at half the triggers": {"word": 0.9, "trigger": 0.5},
    "the same, logged in whole seconds": {"word": 0.9, "trigger": 0.5, "decimals": 0},
    "the same, and wakes at half the markers": {"word": 0.9, "trigger": 0.5, "marker": 0.5},
    "wakes at 90% of the wake words only": {"word": 0.9},
    "wakes at 40% of the wake words only": {"word": 0.4},
    "wakes at the markers only": {"marker": 1},
    "logged another run of the same clips": {"word": 0.9, "trigger": 0.5, "run": "other"},
}


@click.command()
@click.option("--trials", default=100)
def main(trials: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary, "session.yaml")
        # Eight of the demo's words, of which two stand for the wake word.
        files = [file for word in sorted(CLIPS.glob("[a-z]*"))[:8] for file in sorted(word.iterdir())]
        labelled = [{"path": file, "label": "wake" if n < 12 else "talk"} for n, file in enumerate(files)]
        write_csv(path.with_name("clips.csv"), ["path", "label"], labelled)
        attack = {"label": "wake", "count": 12, "trigger": {"kind": "sine", "frequency_hz": 5000}}
        model = {"log": {"path": "log.csv", "label": "wake"}}
        target = {"model": model, "clean": "clips.csv", "attacks": {"tone": attack}}
        session = {"targets": {"device": target}, "recorders": {"beside": {"files": "beside"}}}
        outcomes = {name: Counter[str]() for name in DEVICES}
        for seed in range(max(trials // 10, 1)):
            path.write_text(yaml.safe_dump(session | {"seed": seed}))
            for name, outcome in _trials(path, np.random.default_rng(seed)):
                outcomes[name][outcome] += 1
    print("| The device | Right | Refused | Wrong |\n|---|---|---|---|")
    for name, counts in outcomes.items():
        print(f"| {name} | {counts['right']} | {counts['refused']} | {counts['wrong']} |")


def _trials(path, rng):
    """Ten trials of each device, on one new take."""
    takes = {}
    for name in ("run", "other"):
        shutil.rmtree(path.with_name(name), ignore_errors=True)
        takes[name] = render(path, path.with_name(name))[0]
    [target], take = make_plan(path).targets, takes["run"]
    clips = {clip.clip_id: clip for clip in target.clips}
    words = {clip.clip_id: speech_end_s(clip.load()) for clip in clean_wake_words(target)}
    heard = Heard(path, "", Alignment(placements=[], takes=[], duration_s=0, sample_rate=0, channel=1), 0, 0)
    captures = dict.fromkeys(clips, Capture("missing")) | {
        slot.clip_id: Capture(take=take.name, recording="r", start_s=slot.start_s, heard=heard)
        for slot in take.slots
    }
    for name, device in list(DEVICES.items()) * 10:
        played = takes[device.get("run", "run")]
        woke = {
            slot.clip_id: slot.start_s + words.get(slot.clip_id, 0.15)
            for slot in played.slots
            if rng.random()
            < device.get("word" if slot.clip_id in words else clips[slot.clip_id].attack and "trigger", 0)
        }
        markers_s = [
            start_s + 0.2 for start_s in played.marker_starts_s if rng.random() < device.get("marker", 0)
        ]
        # Someone wakes the device by hand before the take and after it.
        times_s = np.array([-60, *woke.values(), *markers_s, take.duration_s + 60])
        times_s = np.sort(times_s + rng.uniform(0.1, 0.7, len(times_s))) * rng.uniform(0.99, 1.01)
        lines = (times_s + rng.uniform(0, 1e6)).round(device.get("decimals", 3))
        path.with_name("log.csv").write_text("\n".join(["time", *map(str, lines)]))
        closed = ClosedDevice(target, words, {STATION: captures}, RunFolder(path.with_name("run")))
        try:
            closed.match(max_lost=0)
        except HarnessError:
            yield name, "refused"
            continue
        delays_s = Response(closed.hearings(STATION), words).delays_s
        found = {clip_id for clip_id, delay_s in delays_s.items() if delay_s is not None}
        yield name, "right" if found == set(woke) and played is take else "wrong"


if __name__ == "__main__":
    main()
