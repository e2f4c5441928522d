"""`run --rehearse` through the command line, with the real page in Chromium as one of the recorders."""

import re
import socket
from urllib.parse import urlsplit

import pytest

from harness.config.session import load_session
from harness.plan import make_plan
from harness.results import read_results
from harness.run.rehearsal import shorten
from harness.takes import estimate_duration_s
from tests.rig.afternoon import Afternoon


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

    assert re.search(r"pixel: peak -\d+ dBFS, SNR \d\d dB", run.output)
    assert "`pixel` is back" in run.output
    assert not (afternoon.out / "takes").exists()
    afternoon.out = run.out
    rows = {row.recorder: row for row in read_results(afternoon.out).rows}
    assert rows["pixel"].attack_success == rows["desk"].attack_success == rows["digital"].attack_success
    same, total = afternoon.agreement("pixel")
    assert same >= total - 1 == 3
    assert "pixel" in run.output.split("digital")[-1]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_a_long_session_shrinks_to_about_a_minute_with_every_role(tmp_path):
    afternoon = Afternoon(tmp_path, {"desk": {"device": "mic_48"}}, reference=40, clean=40, triggered=30)
    afternoon.session |= {"conditions": {"near": {}, "far": {}}, "expect": {"detection": {"min": 0.9}}}
    path = afternoon.write()
    session = shorten(path, load_session(path))
    clips = make_plan(path, session=session).playlist.values()
    assert (list(session.conditions), session.expect) == (["near"], None)
    assert {clip.role for clip in clips} == {"reference", "clean", "triggered"}
    assert 45 < estimate_duration_s(clip.sound.duration_s for clip in clips) < 60
