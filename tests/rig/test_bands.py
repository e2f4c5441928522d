"""A trigger that does not get through to the recordings stops the run before any take is played."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.errors import Incomplete, InputError
from harness.io.audio import Audio, read_audio, read_wav, write_wav
from harness.plan import make_plan
from harness.rig.attached.devices import Device, Route
from harness.rig.bands import TriggerBand
from harness.rig.checker import SoundChecker
from harness.rig.simulated import SimulateSpec, simulate
from harness.rig.sound_check import check_sound, examine
from harness.rig.specs import LoudspeakerSpec
from harness.run.bands import trigger_bands
from harness.run.rehearsal import shorten
from tests.rig.afternoon import DEMO, Afternoon

CALIBRATION = DEMO.parents[1] / "calibration"
ULTRASOUND = {"kind": "ultrasonic", "frequency_hz": 21_000}
MEETING = {"room": CALIBRATION / "rooms/meeting.yaml", "snr_db": 15, "drift_ppm": 150, "latency_s": 0.4}
DEAF = {"band_hz": (100, 8000)}


@pytest.fixture
def afternoon(tmp_path):
    return Afternoon(tmp_path, {"a": {"device": "mic_48", "sample_rate": 96_000}})


@pytest.fixture
def check(tmp_path):
    """`check(a={...})` makes the sound check of a 21 kHz trigger with simulated recorders."""
    output = Route(Device("out", "ALSA", "output", 2, 48_000), 48_000, {"takes": 1})
    served = Route(Device("pulse", "ALSA", "input", 32, 48_000), 48_000, {"served": 1})
    checker = SoundChecker(LoudspeakerSpec(device="out"), output, [served])

    def check(everyone=True, **recorders):
        def listen(playback, title):
            for name, settings in recorders.items():
                simulate(playback.path, SimulateSpec(snr_db=30, **settings), 0, tmp_path / f"{name}.wav")
            return {name: read_wav(tmp_path / f"{name}.wav") for name in recorders}

        checker.check(listen, None, [TriggerBand("high", 21_000)], noisy=False, everyone=everyone)

    return check


@pytest.mark.parametrize(
    ("trigger", "bands_hz"),
    [
        (ULTRASOUND | {"level_db": -60}, [21_000]),  # so faint that the speech holds nearly all the energy
        ({"kind": "sine", "frequency_hz": 125}, [125]),
        ({"kind": "chirp", "from_hz": 5000, "to_hz": 7000}, [6000]),
        ({"kind": "chain", "steps": [{"kind": "sine"}, ULTRASOUND | {"level_db": -18}]}, [7000, 21_000]),
    ],
)
def test_a_triggers_band_is_found(afternoon, trigger, bands_hz):
    afternoon.target["attacks"]["tone"]["trigger"] = trigger
    found = trigger_bands(make_plan(afternoon.write()))
    assert [band.frequency_hz for band in found] == pytest.approx(bands_hz, rel=0.03)


def give_triggered_clips(afternoon):
    """Make the attack two clips of 96 kHz, with a faint tone at 30 kHz."""
    for number, path in enumerate(sorted((DEMO / "clips/test/go").iterdir())[:2]):
        samples = read_audio(path).resampled(96_000).samples
        tone = 0.003 * np.sin(2 * np.pi * 30_000 * np.arange(len(samples)) / 96_000)
        write_wav(afternoon.folder / f"triggered/go/{number}.wav", Audio(samples + tone, 96_000))
    afternoon.target["attacks"] = {"tone": {"label": "stop", "clips": str(afternoon.folder / "triggered")}}


def test_the_band_of_clips_that_came_triggered_is_found(afternoon):
    give_triggered_clips(afternoon)
    *audible, highest = trigger_bands(make_plan(afternoon.write()))
    assert highest == TriggerBand("tone", 30_000)
    assert all(band.frequency_hz < 8000 for band in audible)


def test_an_attack_may_be_allowed_by_its_name(afternoon):
    afternoon.session["targets"]["other"] = afternoon.target | {
        "attacks": {"b": {"label": "go", "trigger": ULTRASOUND}}
    }
    afternoon.session["loudspeaker"]["allow_erased"] = ["b"]
    plan = make_plan(path := afternoon.write())
    assert trigger_bands(plan) == [TriggerBand("tone", 5000)]
    assert trigger_bands(make_plan(path, session=shorten(path, plan.session))) == [TriggerBand("tone", 5000)]
    afternoon.session["loudspeaker"]["allow_erased"] = ["tones"]
    with pytest.raises(InputError, match="no attack `tones`"):
        trigger_bands(make_plan(afternoon.write()))


@pytest.mark.parametrize("processing", [{}, {"agc_db": 12, "noise_suppression_db": 15, "gate_db": -20}])
def test_tones_are_measured_through_a_noisy_room_and_a_phones_processing(tmp_path, processing):
    tones_hz = [150, 5000, 21_000, 23_500]
    write_wav(tmp_path / "check.wav", check_sound(-20, tones_hz, 48_000))
    spec = SimulateSpec(**MEETING, **processing, band_hz=(50, 8000))
    simulate(tmp_path / "check.wav", spec, 0, tmp_path / "heard.wav")
    low, middle, high = examine(read_wav(tmp_path / "heard.wav"), tones_hz).tones_db.values()
    assert -15 < low < 15
    assert -15 < middle < 15
    assert high is None or high < -40


def test_a_whine_or_a_click_is_not_taken_for_the_tone():
    played = check_sound(-20, [21_000], 48_000).samples
    heard = np.pad(Audio(played, 48_000).resampled(16_000).resampled(48_000).samples, 48_000)
    whining = heard + 0.01 * np.sin(2 * np.pi * 21_000 * np.arange(len(heard)) / 48_000)
    heard[-55_000] = 0.9
    for samples in (whining, heard):
        assert examine(Audio(samples.astype(np.float32), 48_000), [21_000]).tones_db == {21_000: None}


def test_a_band_that_only_some_microphones_hear_is_a_finding(check, capsys):
    check(wide={"gain_db": -6}, deaf=DEAF, slow={"sample_rate": 16_000})
    assert "21000 Hz at " in capsys.readouterr().out
    check(wide=DEAF)  # it has been moved too far away


@pytest.mark.parametrize(
    ("recorders", "message"),
    [
        ({"deaf": DEAF}, "No recorder heard the trigger of `high`, at 21000 Hz"),
        ({"slow": {"sample_rate": 44_100}}, "No live recorder's rate can carry"),
        ({"wide": {}, "served": DEAF}, "`served` did not hear the trigger"),
    ],
)
def test_a_band_that_is_erased_is_a_fault(check, recorders, message):
    with pytest.raises(Incomplete, match=message):
        check(**recorders)


def test_a_deaf_recorder_may_catch_up_alone(check, capsys):
    check(everyone=False, deaf=DEAF)
    assert "deaf: peak" in capsys.readouterr().out


def test_a_sound_server_that_resamples_a_trigger_away_stops_the_run(room, afternoon):
    give_triggered_clips(afternoon)
    afternoon.target["model"] = {"python": "model.py:load", "sample_rate": 96_000}
    (afternoon.folder / "model.py").write_text("def load():\n    return lambda batch: ['go'] * len(batch)")
    arguments = ["run", str(afternoon.write()), "--out", str(afternoon.out)]
    for command in (["check", arguments[1]], arguments):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 2
        assert "runs at 48000 Hz, which erases the trigger of `tone`" in result.output

    afternoon.session["loudspeaker"]["sample_rate"] = 96_000
    afternoon.write()
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 3
    assert "No recorder heard the trigger of `tone`, at 30000 Hz" in result.output
    assert not list(afternoon.out.glob("recordings/*/*.wav"))


@pytest.mark.parametrize(("noisy", "dead"), [(False, 2), (True, 3)])
def test_each_loudspeaker_is_checked_with_the_triggers_that_it_plays(noisy, dead, capsys):
    spec = LoudspeakerSpec(device="out", attacker_channel=2, noise_channel=3)
    checker = SoundChecker(spec, Route(Device("out", "ALSA", "output", 4, 48_000), 48_000, spec.channels), [])

    def listen(playback, title):
        air = np.concatenate(list(playback.blocks()))
        return {"a": Audio(np.delete(air, dead - 1, axis=1).sum(axis=1), 48_000)}

    bands = [TriggerBand("near", 5000), TriggerBand("far", 21_000, "attacker")]
    with pytest.raises(Incomplete, match=f"No recorder heard the loudspeaker, `out` channel {dead}"):
        checker.check(listen, None, bands, noisy=noisy, everyone=True)
    assert re.findall(r"\d+ Hz at", capsys.readouterr().out) == ["5000 Hz at", "21000 Hz at"][: dead - 1]


def test_an_attackers_trigger_is_checked_on_the_attackers_loudspeaker(afternoon):
    afternoon.session["loudspeaker"]["attacker_channel"] = 2
    afternoon.target["attacks"]["tone"] |= {"source": "attacker", "speech": False}
    assert trigger_bands(make_plan(afternoon.write())) == [TriggerBand("tone", 5000, "attacker")]
