"""What differs between ALSA, Windows and macOS. The last two are imitated: see other_systems/."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from harness.cli import main
from harness.errors import Incomplete, InputError
from harness.rig.attached import busy
from harness.rig.attached.clock import count
from harness.rig.attached.devices import Device, _at_mixer_rate, check_devices, list_devices
from harness.rig.attached.worker import BLOCK_FRAMES
from harness.rig.bands import TriggerBand
from harness.rig.specs import DeviceSpec, LoudspeakerSpec

SPEAKER = LoudspeakerSpec(device="speaker")


@pytest.fixture
def pretend(room, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("other_systems")), prepend=os.pathsep)
    return lambda system: monkeypatch.setenv("PRETEND_SYSTEM", system)


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """Describes a card's input in a stand-in for /proc, in the kernel's format."""
    monkeypatch.setattr(busy, "PROC", proc := tmp_path / "proc")
    monkeypatch.setattr(busy, "RELEASE_S", 0)

    def hold(card="Scarlett 2i2 USB", stream="USB Audio", free=0, pid=77):
        files = {
            "asound/cards": f" 1 [USB            ]: USB-Audio - {card}\n{' ' * 22}{card} at usb-1 - full\n",
            "asound/card1/pcm0c/info": f"card: 1\ndevice: 0\nstream: CAPTURE\nname: {stream}\n"
            f"subname: subdevice #0\nsubdevices_count: 1\nsubdevices_avail: {free}\n",
            "asound/card1/pcm0c/sub0/status": f"state: RUNNING\nowner_pid   : {pid}\n-----\n",
            "77/comm": "pipewire\n",
        }
        for name, text in files.items():
            (proc / name).parent.mkdir(parents=True, exist_ok=True)
            (proc / name).write_text(text)

    return hold


def test_listing_starts_no_stream_on_the_sound_server(room):
    def next_streams():
        """The server numbers its streams, so a new pair shows how many came before."""
        room.pactl("load-module", "module-loopback", "source=mic_48", "sink=headphones")
        listings = (room.pactl("list", "short", kind) for kind in ("sink-inputs", "source-outputs"))
        return np.array([int(listing.splitlines()[-1].split()[0]) for listing in listings])

    before = next_streams()
    assert {device.sample_rate for device in list_devices()} == {48_000}
    assert list(next_streams() - before) == [1, 1]


@pytest.mark.parametrize(
    ("card", "stream", "name"),
    [
        ("Scarlett 2i2 USB", "USB Audio", "Scarlett 2i2 USB: Audio (hw:1,0)"),
        ("HDA Intel PCH", "ALC892 Analog", "HDA Intel PCH: ALC892 Analog (hw:1,0)"),
        ("USB Audio Device", "USB Audio", "USB Audio Device: - (hw:1,0)"),
    ],
)
def test_a_busy_card_has_the_name_that_portaudio_gives_it(hold, card, stream, name):
    hold(card, stream, pid=0)
    assert busy.busy_cards() == [busy.BusyCard(name, "input", "(hw:1,0)", "another program")]
    hold(card, stream, free=1)
    assert not busy.busy_cards()


def test_a_busy_card_is_listed_with_its_holder_and_no_other_takes_its_place(room, hold):
    hold("Stereo pair USB")
    output = CliRunner().invoke(main, ["devices"]).output
    assert '# Busy: pipewire holds the input {device: "Stereo pair USB: Audio", channel: 1}.' in output
    assert "Stereo" not in str(yaml.safe_load(output))
    with pytest.raises(InputError, match="is busy: pipewire holds it"):
        check_devices(SPEAKER, {"a": DeviceSpec(device="Stereo")})
    with pytest.raises(InputError, match="fits 2 inputs"):
        check_devices(SPEAKER, {"a": DeviceSpec(device="pai")})


def test_a_card_that_the_sound_server_is_about_to_release_is_waited_for(room, hold, monkeypatch, capsys):
    hold("Stereo pair USB")
    monkeypatch.setattr(busy, "RELEASE_S", 600)
    monkeypatch.setattr(busy, "time", clock := type("Clock", (), {"monotonic": lambda: 0}))
    clock.sleep = lambda _: hold("Stereo pair USB", free=1)
    with pytest.raises(InputError, match="no input is named"):  # looked for again, and it is no real card
        check_devices(SPEAKER, {"a": DeviceSpec(device="Stereo")})
    assert "Waiting for pipewire to release" in capsys.readouterr().out


def test_a_mixing_desk_is_no_plugin():
    assert Device("X32: USB Audio (hw:1,0)", "ALSA", "input", 32, 48_000).channels_to_open(1) == 32


@pytest.mark.parametrize("rate", [16_000, 44_100, 96_000])
def test_mme_gets_the_rate_that_wasapi_knows(rate):
    name = "Microphone (Scarlett 18i8 USB Audio)"
    others = [
        Device(name, "Windows WASAPI", "input", 2, rate),
        Device(name, "Windows WASAPI", "output", 2, 8000),
        Device("Webcam", "Windows WASAPI", "input", 2, 8000),
    ]
    assert _at_mixer_rate(Device(f"{name[:31]} #2", "MME", "input", 2, 44_100), others).sample_rate == rate


def test_windows_lists_each_device_once_and_at_its_real_rate(pretend, make_rig):
    pretend("windows")
    listing = yaml.safe_load(CliRunner().invoke(main, ["devices"]).output)
    microphones = {name: DeviceSpec(**spec) for name, spec in listing["recorders"].items()}
    _, (route,) = check_devices(LoudspeakerSpec(**listing["loudspeaker"]), microphones)
    assert (route.device.host_api, list(route.channels.values())) == ("Windows WASAPI", [1, 2, 3, 4])
    assert {device.sample_rate for device in list_devices() if "KS" not in device.host_api} == {48_000}
    with (
        make_rig({"device": "Lautsprecher", "host_api": "MME", "sample_rate": 96_000}) as rig,
        pytest.raises(InputError, match="runs at 48000 Hz, which erases"),
    ):
        rig.check_bands([TriggerBand("tone", 30_000)])


def test_a_loss_that_wasapi_hides_is_reported(pretend, make_rig, make_sound, monkeypatch, capsys):
    pretend("windows")
    monkeypatch.setenv("PRETEND_LOST_BLOCKS", "95:119")
    with make_rig({"device": "4i4"}, a="4i4") as rig:
        rig.play(make_sound(9), "take")
    assert rig.streams[1].counted.lost_s > 0.7  # a busy machine may lose more
    assert "4i4)` lost about" in capsys.readouterr().out


def test_core_audio_is_asked_to_fail_instead_of_resampling(pretend, make_rig, make_sound):
    pretend("macos")
    loudspeaker = {"device": "4i4", "sample_rate": 96_000}
    with make_rig(loudspeaker) as rig, pytest.raises(Incomplete, match="refuses to run at 96000 Hz"):
        rig.play(make_sound(1), "take")
    with pytest.raises(InputError, match="need one rate"), make_rig(loudspeaker, a="4i4"):
        pass


def ticks(true_rate=48_000, losses=(), stalls=(), seconds=60):
    """Callbacks that come in bursts of 0.15 s, each a random while late."""
    frames = np.arange(1, seconds * 48_000 // BLOCK_FRAMES) * BLOCK_FRAMES
    due_s = frames / true_rate
    times_s = np.ceil(due_s / 0.15) * 0.15 + np.random.default_rng(0).exponential(0.02, len(frames))
    for at_s, length_s in losses:
        times_s += length_s * (due_s > at_s)
    for at_s, length_s in stalls:
        times_s[times_s > at_s] = np.maximum(times_s[times_s > at_s], at_s + length_s)
    return list(zip(frames, np.maximum.accumulate(times_s) + 1000, strict=True))


@pytest.mark.parametrize("true_rate", [48_000, 48_010, 44_100])
@pytest.mark.parametrize(
    ("losses", "stalls"),
    [([], []), ([], [(10, 2), (30, 6)]), ([(20.3, 0.15)], []), ([(9, 0.3), (40, 2)], [])],
)
def test_the_clock_tells_lost_audio_from_late_audio_and_from_a_false_rate(true_rate, losses, stalls):
    counted = count(ticks(true_rate, losses, stalls), 48_000)
    assert counted.lost_s == pytest.approx(sum(length_s for _, length_s in losses), abs=0.1)
    assert bool(counted.lost_s) == bool(losses)
    assert counted.sample_rate == pytest.approx(true_rate, rel=0.002)


@pytest.mark.parametrize("seconds", [0, 5])
def test_a_short_stream_is_not_judged(seconds):
    assert count(ticks(seconds=seconds), 48_000).sample_rate is None
