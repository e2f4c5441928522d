"""The real page in headless Chromium, listening to the virtual loudspeaker."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.signal import correlate

from harness.errors import Incomplete
from harness.io.audio import read_audio
from harness.rig.browser.phone import Phone
from harness.rig.browser.server import serve
from harness.rig.specs import BrowserSettings
from tests.rig.afternoon import descendants
from tests.rig.listening import share_found
from tests.rig.tabs import Tab

NAME = "Ann's <b>phone"
KEEP_WHAT_IS_HEARD = """async () => {
  const { prototype } = (await import("./microphone.js")).Microphone;
  const { deliver } = prototype;
  window.heard = [];
  prototype.deliver = function (block, sampleRate) {
    heard.push(block);
    deliver.call(this, block, sampleRate);
  };
}"""
READ_WHAT_WAS_HEARD = """() => new Promise((resolve) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.split(",")[1]);
  reader.readAsDataURL(new Blob(heard));
})"""


@pytest.fixture
def background():
    """For the rig, because Playwright must stay on the test's thread."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def capture():
    return "track"


@pytest.fixture
def rig(page, make_rig, capture):
    if capture == "worklet":
        page.add_init_script("delete window.MediaStreamTrackProcessor")  # as in Safari and Firefox
    rig = make_rig(phones=[NAME], browser={"max_upload_mb": 0.5})
    rig.phones.examine = lambda upload: ""
    with rig:
        page.goto(rig.phones.urls[NAME])
        page.click("#start")
        page.wait_for_selector("[data-state=ready]")
        yield rig


def stall_the_page(seconds):
    renderers = descendants("=renderer")
    assert renderers
    for renderer in renderers:
        renderer.suspend()
    time.sleep(seconds)
    for renderer in renderers:
        renderer.resume()


@pytest.mark.parametrize("capture", ["track", "worklet"])
def test_a_gap_in_the_wifi_past_the_end_of_a_take_loses_nothing(
    page, rig, make_sound, background, capture, capsys
):
    page.evaluate(KEEP_WHAT_IS_HEARD)
    sound = make_sound(3)
    playing = background(rig.play, sound, "take")
    page.wait_for_selector("#level:has-text('dBFS')")
    page.context.set_offline(True)
    if capture == "track":
        stall_the_page(1.5)
    page.get_by_text("Still recording").wait_for()
    while "to send the rest" not in capsys.readouterr().out:
        assert not playing.done(), playing.exception()
        page.wait_for_timeout(50)
    page.context.set_offline(False)
    (path,) = playing.result()[NAME]

    # A busy machine may drop audio before the page gets it, so the file is compared with what the page got.
    stored = read_audio(path)
    heard = np.frombuffer(base64.b64decode(page.evaluate(READ_WHAT_WAS_HEARD)), np.float32)
    start = correlate(heard, stored.samples, "valid").argmax()
    np.testing.assert_allclose(stored.samples, heard[start : start + len(stored.samples)], atol=1e-6)
    assert stored.duration_s > 3
    assert share_found(path, sound) > 0.6  # half would be missing if the stall had lost its audio
    settings = json.loads((path.parent / ".take.json").read_text())["settings"]
    assert settings["capture"] == capture
    assert {settings[key] for key in ("echoCancellation", "noiseSuppression", "autoGainControl")} == {False}


def test_uploads_are_sent_or_refused_and_a_page_that_stays_closed_ends_the_take(
    page, rig, make_sound, background
):
    assert page.inner_text("#name") == NAME
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    memo = make_sound(1, name="memo.wav")
    page.set_input_files("#memo", [memo, make_sound(3, name="long.wav")])
    page.wait_for_selector("#sent:has-text('long.wav was not sent. It is larger than the limit of 0.5 MB')")
    assert [path.read_bytes() for path in (rig.recordings / NAME).iterdir()] == [memo.read_bytes()]

    playing = background(rig.play, make_sound(60), "take")
    page.wait_for_selector("#level:has-text('dBFS')")
    rig.phones.settings = rig.phones.settings.model_copy(update={"wait_s": 1})
    page.goto("about:blank")
    with pytest.raises(Incomplete, match="its page was closed"):
        playing.result()


def test_a_page_frees_the_microphone_when_a_killed_run_would_have_given_up(page, tmp_path):
    phone, settings = Phone("pixel", tmp_path), BrowserSettings(host="127.0.0.1", port=0, wait_s=1)
    with serve([phone], settings) as site:
        tab = Tab(page, f"{site.origin}/{phone.token}/")
        tab.start()
    tab.shows("The computer stopped answering", "lost")
    assert tab.holds == []

    with serve([Phone("pixel", tmp_path)], settings, site.port):
        tab.shows("This link is not valid", "old-link")
