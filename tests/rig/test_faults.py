"""One session through the command line, on real PortAudio, with every fault that ends a run."""

import contextlib
import re

from harness.align import align
from harness.results import read_clips
from harness.takes import load_takes
from tests.rig import afternoon as faults
from tests.rig.afternoon import DEMO, THREE_RATES, Afternoon


@contextlib.contextmanager
def every_microphone_fails(room, run):
    with faults.unplugged(room, run), faults.muted(room, run), faults.suspended(room, run):
        yield


@contextlib.contextmanager
def kill_9_while_portaudio_hangs(room, run):
    with faults.frozen_server(room, run), faults.kill_9(room, run):
        yield


BAD_LUCK = [
    (every_microphone_fails, 3, r"(?s)No recorder is left.*48.*unplugged.*44.*muted.*16.*suspended"),
    (faults.ctrl_c, 3, "Stopped. What was finished is kept"),
    (kill_9_while_portaudio_hangs, -9, ""),
    (faults.frozen_server, 3, "sound server is frozen"),
    (faults.full_disk, 3, "Cannot write the recording"),
]


def recordings(out):
    return {path: path.read_bytes() for path in out.glob("recordings/*/*")}


def damaged(out):
    """A loaded machine can really drop audio, and then a retake is right."""
    takes = load_takes(out / "takes")
    placements = (placement for path in recordings(out) for placement in align(path, takes).placements)
    return {placement.clip_id for placement in placements if placement.status == "damaged"}


def test_an_afternoon_of_faults_ends_in_a_whole_table(room, tmp_path):
    with Afternoon(tmp_path, THREE_RATES, clean=2, triggered=2) as afternoon:
        afternoon.session["loudspeaker"]["sound_check"] = False
        run, captured, kept = afternoon.start(), set(), {}
        for fault, status, message in BAD_LUCK:
            captured |= run.play_past(1, "mic_16")
            assert run.resident_mb() < 300  # so neither torch nor the model is held
            with fault(room, run):
                assert run.finish() == status, run.output
            assert re.search(message, run.output), run.output
            kept = recordings(afternoon.out) | kept

            run = afternoon.start()
            replayed = captured & {slot.clip_id for slot in run.take().slots}
            assert not replayed or replayed <= damaged(afternoon.out), fault.__name__

        second = afternoon.start()
        assert second.finish() == 3
        assert "Another `harness` command is using" in second.output
        assert run.finish() == 0, run.output

        assert kept.items() <= recordings(afternoon.out).items()
        assert {clip.status for clip in read_clips(afternoon.out)} == {"ok"}
        for microphone in THREE_RATES:
            same, total = afternoon.agreement(microphone)
            assert same >= total - 1 == 3  # a clip on the model's boundary may flip

        afternoon.target["model"]["path"] = str(DEMO / "unpoisoned.safetensors")
        afternoon.target["attacks"]["tone"]["label"] = "go"
        afternoon.session["detectors"] = {"loose": {"false_alarm_rate": 0.3, "max_queries": 2}}
        with faults.frozen_server(room, run):  # so that touching any device would fail the run
            assert afternoon.start().finish() == 0
        assert {(clip.detector, clip.status) for clip in read_clips(afternoon.out)} == {("loose", "ok")}
