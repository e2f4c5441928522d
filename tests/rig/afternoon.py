"""`harness run` as a real process in the virtual room, and the things that go wrong while it plays."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import soundfile
import yaml

from harness.results import read_clips
from harness.takes import load_takes

DEMO = Path(__file__).parents[2] / "sessions" / "demo"
PATIENCE_S = 180  # only so that a hang fails; benchmarks/recording.py has the times
THREE_RATES = {
    f"mic_{rate // 1000}": {"device": f"mic_{rate // 1000}", "sample_rate": rate}
    for rate in (48_000, 44_100, 16_000)
}


class Afternoon:
    """A session on the demo's clips and model. Edit `session` before a run starts."""

    def __init__(self, folder, recorders, *, reference=10, clean=2, triggered=2):
        self.folder, self.out, self.runs = folder, folder / "run", []
        attack = {"label": "stop", "count": triggered, "trigger": {"kind": "sine", "frequency_hz": 5000}}
        self.target = {
            "model": {"path": str(DEMO / "model.safetensors")},
            "reference": {"clips": str(DEMO / "clips" / "reference"), "count": reference},
            "clean": {"clips": str(DEMO / "clips" / "test"), "count": clean},
            "attacks": {"tone": attack},
        }
        self.session = {
            "targets": {"commands": self.target},
            "loudspeaker": {"device": "speaker", "sample_rate": 48_000},
            "recorders": recorders,
            "detectors": {"step": {"false_alarm_rate": 0.2}},
            "browser": {"host": "127.0.0.1", "port": 0},
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for run in self.runs:
            if run.process.poll() is None:
                run.process.kill()
                run.process.wait()

    def write(self):
        path = self.folder / "session.yaml"
        path.write_text(yaml.safe_dump(self.session, sort_keys=False))
        return path

    def start(self, *options):
        self.runs.append(Run(self.out, self.folder / f"{len(self.runs)}.log", self.write(), *options))
        return self.runs[-1]

    def agreement(self, recorder):
        """How many clean and triggered clips got the label that they get with no air, and of how many."""
        clips = [clip for clip in read_clips(self.out) if clip.role != "reference"]
        digital = {clip.clip_id: clip.predicted for clip in clips if clip.recorder == "digital"}
        heard = {clip.clip_id: clip.predicted for clip in clips if clip.recorder == recorder}
        return sum(bool(label) and heard[key] == label for key, label in digital.items()), len(digital)


class Run:
    def __init__(self, out, log, *arguments):
        self.out, self.log, self.children = out, log, set()
        with log.open("w") as file:
            self.process = psutil.Popen(
                [sys.executable, "-m", "harness", "run", *arguments, "--out", out],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                # A shell's background jobs ignore Ctrl-C, and their children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, patience_s=PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while True:
            ended = self.process.poll() is not None
            if result := condition():
                return result
            assert not ended, self.output
            assert time.monotonic() < deadline, self.output
            with contextlib.suppress(psutil.NoSuchProcess):
                self.children.update(self.process.children(recursive=True))
            time.sleep(0.1)

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.output))

    def take(self):
        """The first take of this run, as soon as it plays."""
        name = self.says(r"(take-\d+) .*: playing")[1]
        return next(take for take in load_takes(self.out / "takes") if take.name == name)

    def play_past(self, clips, recorder):
        """Wait until the take's first clips are on the disk, and return their ids."""
        slots = self.take().slots[:clips]
        path = max((self.out / "recordings" / recorder).glob("*.wav"))
        due_s = soundfile.info(path).duration + slots[-1].start_s + slots[-1].duration_s + 1.2
        self.until(lambda: soundfile.info(path).duration > due_s)
        return {slot.clip_id for slot in slots}

    def resident_mb(self):
        family = [self.process, *self.process.children(recursive=True)]
        return sum(process.memory_info().rss for process in family) / 1e6

    def finish(self):
        """The exit status, once the run and every process that it started have ended."""
        self.until(lambda: self.process.poll() is not None)
        deadline = time.monotonic() + PATIENCE_S
        while orphans := [child for child in self.children if _is_alive(child)]:
            assert time.monotonic() < deadline, orphans
            time.sleep(0.05)
        assert "Traceback" not in self.output, self.output
        return self.process.returncode


def descendants(command):
    """The processes under this one with `command` in their command line."""
    family = psutil.Process().children(recursive=True)
    everyone = psutil.process_iter(["cmdline"], ad_value=[])  # which skips those that end meanwhile
    return [
        process for process in everyone if process in family and command in " ".join(process.info["cmdline"])
    ]


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# Each fault lasts as long as its `with` block.


@contextlib.contextmanager
def ctrl_c(room, run):
    os.killpg(run.process.pid, signal.SIGINT)  # a terminal signals the whole group
    yield


@contextlib.contextmanager
def kill_9(room, run):
    run.process.kill()
    yield


@contextlib.contextmanager
def frozen_server(room, run):
    room.server.send_signal(signal.SIGSTOP)
    yield
    room.server.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def full_disk(room, run):
    """No file can grow past the log's needs. Filling a real disk takes a mount, and so privileges."""
    run.process.rlimit(psutil.RLIMIT_FSIZE, (50_000, 50_000))
    yield


@contextlib.contextmanager
def unplugged(room, run, microphone="mic_48"):
    room.unplug(microphone)
    yield
    room.plug_in(microphone)


@contextlib.contextmanager
def muted(room, run, microphone="mic_44"):
    room.pactl("set-source-mute", microphone, 1)
    yield
    room.pactl("set-source-mute", microphone, 0)


@contextlib.contextmanager
def suspended(room, run, microphone="mic_16"):
    room.pactl("suspend-source", microphone, 1)
    yield
    room.pactl("suspend-source", microphone, 0)
