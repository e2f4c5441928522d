import ctypes.util
import os
import shutil
import sys
import threading
import time

import numpy as np
import pytest

from harness.io.audio import Audio, write_wav
from harness.rig.live import LiveRig
from harness.rig.specs import BrowserSettings, DeviceSpec, LoudspeakerSpec
from tests.rig.virtual_room import virtual_room

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--audio-buffer-size=8192",  # a phone gives audio a real-time priority, and a busy test machine cannot
    "--use-fake-ui-for-media-stream",  # answers the permission prompt; the microphone stays real
]


def require(found, packages):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs: apt install {packages}")


def become_user(monkeypatch, folder):
    """Put the user's settings, where the phones' server keeps its secrets, under `folder`."""
    variable = {"darwin": "HOME", "win32": "LOCALAPPDATA"}.get(sys.platform, "XDG_CONFIG_HOME")
    monkeypatch.setenv(variable, str(folder))


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    become_user(monkeypatch, tmp_path / "config")


@pytest.fixture
def room(monkeypatch):
    """The only sound devices that this test and its child processes can see."""
    require(
        shutil.which("pulseaudio") and shutil.which("pactl") and ctypes.util.find_library("portaudio"),
        "pulseaudio pulseaudio-utils libasound2-plugins libportaudio2",
    )
    with virtual_room() as room:
        for name, value in room.environment.items():
            monkeypatch.setenv(name, value)
        yield room


@pytest.fixture
def page(room):
    """A Chromium tab the size of a phone, whose microphone is in the room."""
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "chromium")
    room.pactl("set-default-source", "mic_48")
    room.pactl("set-default-sink", "speaker")  # so that any sound from the page would spoil the recording
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=CHROMIUM_FLAGS,
            ignore_default_args=["--mute-audio"],
        )
        context = browser.new_context(ignore_https_errors=True, viewport={"width": 375, "height": 667})
        context.set_default_timeout(60_000)
        yield context.new_page()
        browser.close()


@pytest.fixture
def make_rig(tmp_path):
    """`make_rig(a="mic_48", b={"device": "pair", "channel": 2})`, recording into `tmp_path`."""

    def make(loudspeaker=None, phones=(), browser=None, **microphones):
        return LiveRig(
            LoudspeakerSpec(**{"device": "speaker", "sample_rate": 48_000} | (loudspeaker or {})),
            {
                name: DeviceSpec(**({"device": given} if isinstance(given, str) else given))
                for name, given in microphones.items()
            },
            phones,
            BrowserSettings(**{"host": "127.0.0.1", "port": 0, "wait_s": 60} | (browser or {})),
            tmp_path / "recordings",
        )

    return make


@pytest.fixture
def make_sound(tmp_path):
    """A file of noise under 3 kHz, which every rate in the room can carry."""

    def make(duration_s, peak=0.2, name="sound.wav"):
        noise = np.random.default_rng(len(name)).standard_normal(round(duration_s * 6000))
        samples = Audio(noise.astype(np.float32), 6000).resampled(48_000).samples
        write_wav(tmp_path / name, Audio(samples * (peak / np.abs(samples).max()), 48_000))
        return tmp_path / name

    return make


@pytest.fixture
def once_recording(tmp_path):
    """Do something on another thread as soon as a recorder's file holds more than the lead-in."""
    over = threading.Event()

    def schedule(recorder, action):
        def watch():
            folder = tmp_path / "recordings" / recorder
            while not over.is_set():
                if any(path.read_bytes()[44:].strip(b"\0") for path in folder.glob("*.wav")):
                    return action()
                time.sleep(0.05)
            return None

        threading.Thread(target=watch, daemon=True).start()

    yield schedule
    over.set()
