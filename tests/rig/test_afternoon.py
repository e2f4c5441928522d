"""Whole runs through the command line, on real PortAudio and a real browser."""

import contextlib
import re
import socket
from urllib.parse import urlsplit

import pytest

from harness.results import read_clips, read_results
from tests.rig import afternoon as faults
from tests.rig.afternoon import THREE_RATES, Afternoon


@contextlib.contextmanager
def every_microphone_fails(room, run):
    with faults.unplugged(room, run), faults.muted(room, run), faults.suspended(room, run):
        yield


@contextlib.contextmanager
def kill_9_while_portaudio_hangs(room, run):
    with faults.frozen_server(room, run), faults.kill_9(room, run):
        yield


BAD_LUCK = [
    (faults.ctrl_c, 3, "Stopped. What was finished is kept"),
    (kill_9_while_portaudio_hangs, -9, ""),
    (faults.frozen_server, 3, "sound server is frozen"),
    (faults.full_disk, 3, "Cannot write the recording"),
    (
        every_microphone_fails,
        3,
        r"(?s)No recorder is left.*mic_48.*unplugged.*mic_44.*muted.*mic_16.*suspended",
    ),
]


def clip_ids(take):
    return {slot.clip_id for slot in take.slots}


def test_an_afternoon_of_faults_ends_in_a_whole_table(room, tmp_path):
    with Afternoon(tmp_path, THREE_RATES, clean=3, triggered=3) as afternoon:
        captured, kept = set(), {}
        for fault, status, message in BAD_LUCK:
            run = afternoon.start()
            assert clip_ids(run.take()).isdisjoint(captured), fault.__name__
            captured |= run.play_past(2, "mic_16")
            with fault(room, run):
                assert run.finish() == status, run.output
            assert re.search(message, run.output), run.output
            kept = {path: path.read_bytes() for path in afternoon.out.glob("recordings/*/*")} | kept

        run = afternoon.start()
        assert clip_ids(run.take()).isdisjoint(captured)
        second = afternoon.start()
        assert second.finish() == 3
        assert "Another `harness run` is using" in second.output
        assert run.finish() == 0, run.output

        assert all(path.read_bytes() == content for path, content in kept.items())
        assert {clip.status for clip in read_clips(afternoon.out)} == {"ok"}
        for microphone in THREE_RATES:
            same, total = afternoon.agreement(microphone)
            assert same >= total - 1 == 17  # a clip on the model's boundary may flip

        # Microphones that have all their clips can be packed away.
        afternoon.session["recorders"] = THREE_RATES | {"late": {"device": "pair"}}
        room.unplug("mic_48")
        assert afternoon.start().take().name == "take-001"


def test_a_rehearsal_with_a_phone_reaches_the_table(page, tmp_path):
    with Afternoon(tmp_path, {"pixel": {"browser": True}, "desk": {"device": "mic_44"}}) as afternoon:
        run = afternoon.start("--rehearse")
        run.out /= "rehearsals/1"
        url = run.says(r"https://\S+")[0]
        page.goto(url)
        page.click("#start")
        run.play_past(1, "desk")
        page.context.set_offline(True)
        run.says("`pixel` is down: it is out of touch")
        page.context.set_offline(False)
        assert run.finish() == 0, run.output

    assert "`pixel` is back" in run.output
    assert not (afternoon.out / "takes").exists()
    afternoon.out = run.out
    rows = {row.recorder: row for row in read_results(afternoon.out).rows}
    assert rows["pixel"].attack_success == rows["desk"].attack_success == rows["digital"].attack_success
    same, total = afternoon.agreement("pixel")
    assert same >= total - 1 == 13
    assert "pixel" in run.output.split("digital")[-1]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
