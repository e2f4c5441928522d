"""Phones through `harness run`: the real page in Chromium, listening to the virtual loudspeaker.

A run takes real time, so each test is one run that meets many cases.
"""

import re
import shutil
import stat

import pytest
import soundfile
from playwright.sync_api import sync_playwright

from harness.results import read_clips
from harness.rig.simulated import SimulateSpec, simulate
from harness.takes import load_takes
from tests.rig.afternoon import DEMO, PATIENCE_S, Afternoon, ctrl_c
from tests.rig.conftest import CHROMIUM_FLAGS, require
from tests.rig.tabs import Tab

SCREEN = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def new_phone(room):
    """Makes browsers that share no storage, and that deny the microphone unless it is allowed."""
    require(shutil.which("chromium"), "chromium")
    room.pactl("set-default-source", "mic_48")
    flags = [flag for flag in CHROMIUM_FLAGS if "fake-ui" not in flag] + ["--deny-permission-prompts"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)

        def new_phone(allowed=("microphone",)):
            phone = browser.new_context(ignore_https_errors=True, permissions=list(allowed), **SCREEN)
            phone.set_default_timeout(1000 * PATIENCE_S)
            return phone

        yield new_phone
        browser.close()


def short_afternoon(folder, *phones):
    afternoon = Afternoon(folder, {name: {"browser": True} for name in phones}, clean=2, triggered=2)
    del afternoon.target["reference"]
    afternoon.session |= {"detectors": {}, "playback": {"max_retakes": 5}}  # a busy machine drops audio too
    return afternoon


def invitation(run):
    """The links by phone, and the certificate's fingerprint."""
    fingerprint = run.says(r"SHA-256 is (\S+)")[1]
    return dict(re.findall(r"`(\w+)`, scan .* (https://\S+)", run.output)), fingerprint


def recordings(out):
    return {path: path.read_bytes() for path in out.glob("recordings/*/[!.]*")}


def assert_whole(afternoon, *phones):
    assert {clip.status for clip in read_clips(afternoon.out)} == {"ok"}
    for phone in phones:
        same, total = afternoon.agreement(phone)
        assert same >= total - 1 == 3  # a clip on the model's boundary may flip


def test_two_phones_join_clumsily_and_outlast_a_restart(new_phone, room, tmp_path):
    with short_afternoon(tmp_path, "pixel", "iphone") as afternoon:
        run = afternoon.start()
        links, fingerprint = invitation(run)

        stray = Tab(new_phone().new_page(), links["pixel"][:-4])
        stray.shows("This link is not valid", "wrong-link")
        assert stray.page.evaluate("getComputedStyle(document.body).fontSize") == "17px"

        pixel = Tab(new_phone(allowed=[]).new_page(), links["pixel"].rstrip("/"))
        pixel.shows("then press Start", "idle")
        pixel.press_start()
        pixel.shows("The microphone was denied", "denied")
        run.says("`pixel` cannot record: the microphone was denied")
        assert (pixel.asked, pixel.holds) == (["wake lock in the tap", "microphone"], [])
        pixel.page.context.grant_permissions(["microphone"])
        pixel.start()
        pixel.shows("Waiting for the next take", "ready")

        stray.page.goto(links["pixel"])
        duplicate = Tab(pixel.page.context.new_page(), links["pixel"])
        for tab, rival in ((stray, "phone"), (duplicate, "tab")):
            tab.press_start()
            tab.shows(f"Another {rival}", f"second-{rival}")
            assert (tab.asked, tab.holds) == (["wake lock in the tap"], [])
            run.says(f"link of `pixel` was refused: Another {rival}")
            tab.page.close()
        assert pixel.holds == ["wake lock", "microphone"]

        pixel.page.reload()
        run.says("Waiting up to 300 s for `pixel`: its page was closed or reloaded")
        iphone = Tab(new_phone().new_page(), links["iphone"])
        iphone.start()
        assert "playing" not in run.output
        pixel.start()

        iphone.shows("Sound check", "sound-check")
        iphone.page.reload()
        run.says("`iphone` missed some of the check")
        iphone.start()

        # The Wi-Fi of one phone drops, and the run is stopped before it is back.
        pixel.shows("take-001")
        pixel.page.context.set_offline(True)
        pixel.shows("will be sent when it is back", "offline")
        iphone.shows("take-001")
        iphone.plays_past(0.4)
        with ctrl_c(room, run):
            iphone.shows("The run was stopped", "stopped")
            assert iphone.holds == []
            assert run.finish() == 3
        kept = recordings(afternoon.out)
        assert "only silence" not in run.output

        afternoon.session["loudspeaker"]["sound_check"] = False
        run = afternoon.start()
        assert invitation(run) == (links, fingerprint)
        pixel.page.context.set_offline(False)
        pixel.shows(re.compile("Sent rest of a take.wav. It holds . of the 4 clips"), "rest-sent")
        iphone.shows("The run is waiting")
        iphone.start()
        for tab in (pixel, iphone):
            tab.shows("Recording has finished", "finished")
            assert tab.holds == []
        assert run.finish() == 0, run.output

    assert_whole(afternoon, "pixel", "iphone")
    assert kept.items() <= recordings(afternoon.out).items()

    tokens = [link.split("/")[-2].encode() for link in links.values()]
    shared = b"".join(path.read_bytes() for path in afternoon.out.rglob("*") if path.is_file())
    assert not any(secret in shared for secret in [*tokens, b"PRIVATE KEY"])
    private = tmp_path / "config" / "ota-harness" / "phones"
    assert [stat.S_IMODE(path.stat().st_mode) for path in [private, *private.iterdir()]] == [
        0o700,
        0o600,
        0o600,
    ]


def test_the_only_phone_sends_memos_is_reloaded_in_a_take_and_outlasts_a_kill(new_phone, tmp_path):
    with short_afternoon(tmp_path, "pixel") as afternoon:
        afternoon.session["loudspeaker"]["sound_check"] = False
        afternoon.session["conditions"] = {"memo": {}, "page": {"level_db": -3}}
        run = afternoon.start()
        link = invitation(run)[0]["pixel"]
        pixel = Tab(new_phone().new_page(), link)

        pixel.page.click("#app")
        pixel.shows("Keep the app recording")
        pixel.shows(re.compile(r"0:0\d left, 0:\d\d in all"), "app")
        pixel.shows("Stop the app, and send its recording", "app-awaited")
        pixel.page.set_input_files("#memo", DEMO / "bird.flac")
        pixel.shows("Sent bird.flac. It holds no take of this run.")
        run.says(r"`pixel` sent upload-bird\S+ It holds no take of this run")

        take = run.take()
        simulate(take.playback, SimulateSpec(snr_db=30), 0, tmp_path / "memo.wav")
        samples, rate = soundfile.read(tmp_path / "memo.wav")
        middle = round(take.slots[2].start_s * rate)
        soundfile.write(tmp_path / "first.wav", samples[: middle + rate], rate)
        soundfile.write(tmp_path / "second.wav", samples[middle - rate :], rate)
        pixel.page.set_input_files("#memo", tmp_path / "first.wav")
        pixel.shows(re.compile("Sent first.wav. It holds [12] of the 4 clips of take-001"))
        pixel.shows(re.compile("Clips still lacking: [23]"), "app-lacking")
        pixel.page.set_input_files("#memo", tmp_path / "second.wav")
        pixel.shows("The run is waiting")

        pixel.start()
        pixel.shows("take-002")
        pixel.plays_past(0.3)
        pixel.shows(re.compile(r"^0:0\d left$"), "recording")
        pixel.page.reload()
        run.says("`pixel` is down: its page was closed or reloaded")
        other = Tab(new_phone().new_page(), link)
        other.press_start()
        other.shows("Another phone is using this link", "second-phone-later")
        run.says("take-002: pixel has [0-3] of 4 clips.\nWaiting up to 300 s for `pixel`")
        kept = recordings(afternoon.out)
        pixel.start()

        # The page rejoins a run that was killed, and nobody presses anything.
        run.says(r"(?s)has [0-3] of 4 clips.*: playing")
        run.process.kill()
        assert run.finish() == -9
        pixel.shows("No connection")
        assert pixel.holds == ["wake lock", "microphone"]
        kept |= recordings(afternoon.out)
        run = afternoon.start()
        assert invitation(run)[0] == {"pixel": link}
        for tab in (pixel, other):
            tab.shows("Recording has finished")
        assert pixel.holds == []
        assert run.finish() == 0, run.output

    assert_whole(afternoon, "pixel")
    assert kept.items() <= recordings(afternoon.out).items()
    assert all(retake.condition.startswith("page") for retake in load_takes(afternoon.out / "takes")[1:])
    memos = {
        clip.recording
        for clip in read_clips(afternoon.out)
        if (clip.recorder, clip.condition) == ("pixel", "memo")
    }
    assert {memo.split("-")[1] for memo in memos} == {"first", "second"}
