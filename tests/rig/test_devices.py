import pytest
import yaml
from click.testing import CliRunner

from harness.cli import main
from harness.errors import InputError
from harness.rig.attached.devices import Device, check_devices, find_device, route_microphones, session_line
from harness.rig.attached.worker import _describe
from harness.rig.specs import DeviceSpec, LoudspeakerSpec

SCARLETT = "Microphone (Scarlett 18i8 USB Audio)"
DEVICES = [
    Device(SCARLETT[:31], "MME", "input", 2, 44_100),
    Device(SCARLETT, "Windows DirectSound", "input", 4, 44_100),
    Device(SCARLETT, "Windows WASAPI", "input", 4, 48_000),
    Device("UMIK-1: USB Audio (hw:2,0)", "ALSA", "input", 2, 48_000),
    Device("Lavalier: USB Audio (hw:3,0)", "ALSA", "input", 1, 48_000),
    Device("Lavalier: USB Audio (hw:4,0)", "ALSA", "input", 1, 48_000),
    Device('Zoë\'s "AirPods" #2', "Core Audio", "input", 1, 16_000),
    Device("Desk", "Core Audio", "input", 1, 48_000),
    Device("Desk stand", "Core Audio", "input", 1, 48_000),
    Device("Desk", "Core Audio", "output", 2, 48_000),
]


def find(**spec):
    return find_device("recorder `a`", DeviceSpec(**spec), "input", DEVICES)


@pytest.mark.parametrize(
    ("spec", "index"),
    [
        ({"device": "umik"}, 3),
        ({"device": "Desk"}, 7),
        ({"device": "Scarlett", "host_api": "wasapi"}, 2),
        ({"device": "Scarlett"}, 2),
        ({"device": SCARLETT}, 2),
        ({"device": SCARLETT, "host_api": "MME"}, 0),
    ],
)
def test_a_name_finds_its_device(spec, index):
    assert find(**spec) == DEVICES[index]


def test_an_ambiguous_name_lists_only_its_candidates():
    with pytest.raises(InputError, match="fits 2 inputs") as error:
        find(device="Lavalier")
    assert "(hw:4,0)" in str(error.value)
    assert "UMIK" not in str(error.value)


def test_an_absent_device_has_no_stand_in():
    with pytest.raises(InputError, match=r"(?s)no input is named `Yeti`.*UMIK-1"):
        find(device="Yeti")


@pytest.mark.parametrize("device", DEVICES)
def test_each_line_to_paste_picks_its_own_device(device):
    spec = DeviceSpec(**yaml.safe_load(session_line(device, 1, DEVICES)))
    assert find_device("", spec, device.kind, DEVICES) == device


def test_a_pasted_line_survives_a_replug():
    assert "hw:" not in session_line(DEVICES[3], 1, DEVICES)


def test_twins_are_both_numbered():
    class Twins:
        def query_devices(self):
            twin = {"name": "USB", "hostapi": 0, "max_input_channels": 1, "max_output_channels": 0}
            return [twin | {"index": index, "default_samplerate": 48e3} for index in (0, 1)]

        def query_hostapis(self, _):
            return {"name": "Core Audio"}

    assert [device["name"] for device in _describe(Twins())] == ["USB #1", "USB #2"]


def test_channels_of_one_interface_share_a_stream_at_its_own_rate():
    specs = {f"mic{c}": DeviceSpec(device="Scarlett", host_api="WASAPI", channel=c) for c in (1, 3)}
    (route,) = route_microphones(specs, DEVICES)
    assert (route.channels, route.width, route.sample_rate) == ({"mic1": 1, "mic3": 3}, 4, 48_000)


def test_a_device_opens_alike_whichever_channels_are_wanted():
    pulse = Device("pulse", "ALSA", "input", 32, 48_000)
    specs = {f"mic{c}": DeviceSpec(device="pulse", channel=c) for c in (1, 4)}
    route = route_microphones(specs, [pulse])[0].only(["mic1"])
    assert (route.channels, route.width) == ({"mic1": 1}, 4)


def test_impossible_channels_and_rates_are_refused():
    with pytest.raises(InputError, match="no input channel 3"):
        route_microphones({"a": DeviceSpec(device="UMIK", channel=3)}, DEVICES)
    with pytest.raises(InputError, match="one `sample_rate`"):
        route_microphones({str(r): DeviceSpec(device="UMIK", sample_rate=r) for r in (8000, 16000)}, DEVICES)


def test_the_listing_is_a_session_that_works(room):
    result = CliRunner().invoke(main, ["devices"])
    listing = yaml.safe_load(result.output)
    microphones = {name: DeviceSpec(**spec) for name, spec in listing["recorders"].items()}
    output, routes = check_devices(LoudspeakerSpec(**listing["loudspeaker"]), microphones)
    assert {route.device.name for route in routes} == {"mic_48", "mic_44", "mic_16", "pair", "interface"}
    assert {route.sample_rate for route in [output, *routes]} == {48_000}  # not PortAudio's guess of 44,100


def test_the_meters_tell_which_input_has_sound(room, make_sound):
    with room.playing(make_sound(30, peak=0.1)):
        result = CliRunner().invoke(main, ["devices", "pair", "--seconds", "1.5"])
    assert "mic1-2: silent" in result.output
    assert -26 < int(result.output.split("mic1-1: ")[-1].split()[0]) <= -20


def test_a_missing_portaudio_names_the_package(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = CliRunner().invoke(main, ["devices"])
    assert result.exit_code == 2
    assert "apt install libportaudio2" in result.output
