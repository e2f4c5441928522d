"""The real page in headless Chromium, listening to the virtual loudspeaker."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.errors import Incomplete
from harness.io.audio import read_audio
from tests.rig.afternoon import descendants
from tests.rig.listening import likeness

NAME = "Ann's <b>phone"


@pytest.fixture
def background():
    """For the rig, because Playwright must stay on the test's thread."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def capture():
    return "track"


@pytest.fixture
def rig(page, make_rig, background, capture):
    if capture == "worklet":
        page.add_init_script("delete window.MediaStreamTrackProcessor")  # as in Safari and Firefox
    rig = make_rig(phones=[NAME], browser={"max_upload_mb": 0.5})
    entering = background(rig.__enter__)
    while not rig.phones.urls:
        assert not entering.done(), entering.exception()
        page.wait_for_timeout(20)
    page.goto(rig.phones.urls[NAME])
    page.click("#start")
    entering.result()
    yield rig
    rig.__exit__()


def stall_the_page(seconds):
    renderers = descendants("=renderer")
    assert renderers
    for renderer in renderers:
        renderer.suspend()
    time.sleep(seconds)
    for renderer in renderers:
        renderer.resume()


@pytest.mark.parametrize("capture", ["track", "worklet"])
def test_a_gap_in_the_wifi_past_the_end_of_a_take_loses_nothing(page, rig, make_sound, background, capture):
    sound = make_sound(3)
    playing = background(rig.play, sound, "take")
    page.wait_for_selector("#level:has-text('dBFS')")
    page.context.set_offline(True)
    if capture == "track":
        stall_the_page(0.6)
    page.get_by_text(re.compile(r"Still recording: ([6-9]|\d\d) s")).wait_for()
    assert not playing.done()
    page.context.set_offline(False)
    (path,) = playing.result()[NAME]
    assert read_audio(path).duration_s > 6
    assert likeness(path, sound) == pytest.approx((1, 1), abs=0.03)
    settings = json.loads((path.parent / ".take.json").read_text())["settings"]
    assert settings["capture"] == capture
    assert {settings[key] for key in ("echoCancellation", "noiseSuppression", "autoGainControl")} == {False}


def test_uploads_are_sent_or_refused_and_a_closed_page_ends_the_take(page, rig, make_sound, background):
    assert page.inner_text("#name") == NAME
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    memo = make_sound(1, name="memo.wav")
    page.set_input_files("#memo", [memo, make_sound(3, name="long.wav")])
    page.wait_for_selector("#sent:has-text('long.wav was not sent. It is larger than the limit of 0.5 MB')")
    assert [path.read_bytes() for path in (rig.recordings / NAME).iterdir()] == [memo.read_bytes()]

    playing = background(rig.play, make_sound(60), "take")
    page.wait_for_selector("#level:has-text('dBFS')")
    page.goto("about:blank")
    with pytest.raises(Incomplete, match="its page is closed"):
        playing.result()
