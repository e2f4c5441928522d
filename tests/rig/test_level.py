import numpy as np
import pytest
from click.testing import CliRunner

from harness.acoustics.levels import measure_spectrum
from harness.acoustics.noise import weighted_db
from harness.calibrate.level import speech_shaped_noise
from harness.cli import main
from harness.io.audio import read_audio, rms, to_db
from harness.rig.attached.devices import Device, Route
from harness.rig.attached.playback import Playback
from tests.rig.afternoon import DEMO, Afternoon


@pytest.fixture
def level(tmp_path, monkeypatch):
    """Runs the command, and returns its result and what each of three loudspeakers was sent."""
    afternoon, sent = Afternoon(tmp_path, {"a": {"device": "mic_48"}}), []
    afternoon.session["loudspeaker"] |= {"attacker_channel": 2, "noise_channel": 3}
    noise = {"file": str(DEMO / "bird.flac"), "level_db": -50}
    afternoon.session["conditions"] = {"near": {}, "quiet": {"level_db": -12, "noise": noise}}

    def devices(loudspeaker, microphones):
        return Route(Device("out", "Core Audio", "output", 3, 16_000), 16_000, loudspeaker.channels), []

    def perform(rig, playback: Playback, job):
        sent.append(np.concatenate(list(playback.blocks()))[2 * 16_000 : 9 * 16_000])

    monkeypatch.setattr("harness.rig.live.check_devices", devices)
    monkeypatch.setattr("harness.rig.live.LiveRig._perform", perform)

    def level(*options):
        result = CliRunner().invoke(main, ["level", str(afternoon.write()), "--seconds", "10", *options])
        return result, [to_db(rms(channel)) for channel in sent.pop().T] if sent else None

    return level


@pytest.mark.parametrize("weighting", ["A", "Z"])
def test_a_meter_reads_the_noise_as_it_reads_the_speech_while_that_is_active(weighting):
    clips = [read_audio(path).resampled(16_000).samples for path in sorted(DEMO.glob("clips/test/[dg]*/*"))]
    spectrum = measure_spectrum(iter(clips), 16_000)
    noise = speech_shaped_noise(spectrum, 10)[2 * 16_000 : 9 * 16_000]
    active_db = weighted_db(np.concatenate(clips), 16_000, weighting) - 10 * np.log10(spectrum.active_share)
    assert weighted_db(noise, 16_000, weighting) == pytest.approx(active_db, abs=0.5)


def test_one_loudspeaker_plays_at_the_conditions_level(level):
    result, (near_db, *others) = level()
    assert others == [-200, -200]
    assert float(result.output.split("`near`, ")[1].split()[0]) == pytest.approx(near_db, abs=0.1)
    quiet = ("--condition", "quiet", "--loudspeaker")
    assert level(*quiet, "attacker")[1] == pytest.approx([-200, near_db - 12, -200], abs=0.01)
    assert level(*quiet, "noise")[1] == pytest.approx([-200, -200, -50], abs=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--condition", "quite"], "`quiet`?"), (["--loudspeaker", "noise"], "has no `noise`")],
)
def test_what_cannot_be_played_is_refused(level, options, message):
    result, sent = level(*options)
    assert (result.exit_code, message in result.output, sent) == (2, True, None)
