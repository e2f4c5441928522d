"""Each check passes on a good rig, and fails on one with its fault. `benchmarks.recording` has WebRTC's."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.io.audio import Audio, read_audio, read_wav, rms, to_db, write_wav
from harness.rig.attached.clock import Count
from harness.rig.attached.devices import Device, Route
from harness.rig.attached.streams import StreamReport
from harness.rig.simulated import SimulateSpec, simulate
from harness.selftest.checks import CHECKS, Evidence, judge
from harness.selftest.heard import measure
from harness.selftest.programme import write_programme
from tests.rig.afternoon import DEMO, Afternoon

CALIBRATION = DEMO.parents[1] / "calibration"
GOOD = {
    "room": CALIBRATION / "rooms/office.yaml",
    "snr_db": 30,
    "drift_ppm": 80,
    "latency_s": 0.4,
    "sample_rate": 16_000,
}


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    return write_programme(tmp_path_factory.mktemp("programme"), 48_000, -12, 55)


@pytest.fixture
def checks(programme, tmp_path):
    """The checks of a simulated rig, by name. `spoil` changes its recording."""

    def checks(spoil=lambda audio: audio, streams=(), **settings):
        path = tmp_path / "recording.wav"
        simulate(programme.playback, SimulateSpec(**GOOD | settings), 7, path)
        write_wav(path, spoil(read_wav(path)))
        evidence = Evidence(measure(path, programme, 0), 48_000, streams)
        return {check.name: check for check in judge(evidence, timed=True)}

    return checks


def having(verdict, checks):
    return {name for name, check in checks.items() if check.verdict == verdict}


def selftest(*arguments):
    return CliRunner().invoke(main, ["selftest", *map(str, arguments)])


def with_talking(audio):
    clips = [read_audio(path).resampled(16_000).samples for path in sorted(DEMO.glob("clips/test/go/*"))]
    speech = np.resize(np.pad(np.concatenate(clips), (0, 10 * 16_000)), len(audio.samples))
    return Audio(audio.samples + speech * np.float32(0.1 * rms(audio.samples) / rms(speech)), 16_000)


@pytest.mark.parametrize(
    "rig",
    [
        {"room": None, "snr_db": None},
        {"room": CALIBRATION / "rooms/hall.yaml", "snr_db": 20, "drift_ppm": -400, "polarity": -1},
        {"loudspeaker": CALIBRATION / "loudspeakers/portable.yaml", "sample_rate": 44_100, "latency_s": 0.9},
        {"spoil": with_talking},
    ],
)
def test_a_good_rig_passes_every_check(checks, rig):
    found = checks(**rig)
    assert len(having("passed", found)) == len(CHECKS), found


def test_the_figures_are_the_rigs(checks):
    found = checks()
    assert len(having("passed", found)) == len(CHECKS), found
    figures = {name: check.figure for name, check in found.items()}
    assert (figures["latency"], figures["drift"], figures["band"]) == ("0.40 s", "+80 ppm", "63 to 7000 Hz")


@pytest.mark.parametrize(
    ("fault", "failing", "figure"),
    [
        ({"snr_db": 8}, "level", "SNR 9 dB"),
        ({"headroom_db": 9}, "level", "peak 0 dBFS"),
        ({"sample_rate": 48_000, "band_hz": (50, 8000)}, "band", "to 8000 Hz"),
        ({"band_hz": (700, 7900)}, "band", "to 7000 Hz"),
        ({"latency_s": 1.4}, "latency", "1.40 s"),
        ({"drift_ppm": -800}, "drift", "-80"),
        ({"faults": [{"kind": "lost", "start_s": 20, "duration_s": 0.01}]}, "dropouts", "10 ms lost"),
        ({"faults": [{"kind": "zeroed", "start_s": 44, "duration_s": 0.05}]}, "dropouts", "silence"),
        ({"faults": [{"kind": "lost", "start_s": 22, "duration_s": 2}]}, "dropouts", "lost"),
        ({"agc_db": 6}, "gain control", "quieter gets +"),
        ({"noise_suppression_db": 10}, "noise suppression", "sound gets -"),
        ({"gate_db": -20}, "noise suppression", "a faint sound"),
    ],
)
def test_a_fault_fails_its_own_check_and_no_other(checks, fault, failing, figure):
    found = checks(**fault)
    assert having("failed", found) == {failing}, found
    assert figure in found[failing].figure
    assert found[failing].advice


@pytest.mark.parametrize("stated", [14_700, 16_080, 48_000])
def test_a_false_rate_is_measured(checks, stated):
    found = checks(lambda audio: Audio(audio.samples, stated))
    assert having("failed", found) == {"rates", "drift"}, found
    assert found["rates"].figure == f"records 16001 samples in a second of playback, not {stated}"


def test_an_interface_whose_one_clock_is_wrong_is_found_by_the_computers(checks):
    route = Route(Device("4i4", "Core Audio", "input", 4, 48_000), 48_000, {"a": 1})
    found = checks(streams=[StreamReport(route, 0, Count(0, 44_100))])
    assert having("failed", found) == {"rates"}
    assert "`4i4` runs at about 44100 Hz" in found["rates"].figure


@pytest.mark.parametrize(
    ("depth_db", "learning_s", "also"),
    [(15, (1.5, 6), set()), (80, (1.5, 6), {"level"}), (15, (30, 35), {"gain control"})],
)
def test_a_canceller_that_learns_the_room_is_found(checks, depth_db, learning_s, also):
    def cancelled(audio):
        gains_db = np.interp(np.arange(len(audio.samples)) / 16_000, learning_s, (0, -depth_db))
        hiss = np.random.default_rng(0).normal(0, 1e-4, len(gains_db))
        return Audio((audio.samples * 10 ** (gains_db / 20) + hiss).astype(np.float32), 16_000)

    assert having("failed", checks(cancelled, snr_db=None)) - also == {"echo cancellation"}


@pytest.mark.parametrize(("hiss", "figure"), [(0, "only zeros"), (0.01, "the markers were not heard")])
def test_nothing_passes_if_nothing_is_heard(checks, hiss, figure):
    noise = np.random.default_rng(0).normal(0, hiss, 45 * 16_000).astype(np.float32)
    found = checks(lambda _: Audio(noise, 16_000))
    assert found["level"].figure == figure
    assert (having("failed", found), having("passed", found)) == ({"level"}, set())


@pytest.mark.parametrize("seconds", [0.05, 7])
def test_a_recording_that_was_cut_short_is_not_blamed_on_processing(checks, seconds):
    found = checks(lambda audio: Audio(audio.samples[: int(seconds * 16_000)], 16_000))
    assert having("not measured", found) >= {"band", "gain control", "noise suppression", "echo cancellation"}
    assert having("failed", found) & {"level", "dropouts"}


def test_the_programme_keeps_to_its_peak_and_its_length(programme):
    playback = read_wav(programme.playback)
    assert -15 < to_db(np.abs(playback.samples).max()) <= -12
    assert 50 < playback.duration_s <= 55


def test_a_sessions_outcome_is_one_small_file_of_figures(tmp_path):
    recorders = {"good": {"simulate": {"snr_db": 30, "sample_rate": 16_000}}, "memo": {"files": "memos"}}
    afternoon, out = Afternoon(tmp_path, recorders), tmp_path / "report" / "selftest.json"
    result = selftest(afternoon.write(), "--seconds", 50, "--out", out)
    assert (result.exit_code, "Every check passed" in result.output) == (0, True), result.output

    recorders["late"] = {"simulate": {"latency_s": 2, "sample_rate": 16_000}}
    result = selftest(afternoon.write(), "--seconds", 50, "--out", out)
    assert (result.exit_code, "Failed: latency of `late`." in result.output) == (1, True), result.output
    assert list(json.loads(out.read_text())["recorders"]) == ["good", "late"]
    assert list(out.parent.iterdir()) == [out]
    assert out.stat().st_size < 16_000  # a second of telephone speech
    assert str(tmp_path) not in out.read_text()


def test_bad_arguments_are_refused_before_any_sound(tmp_path):
    session = Afternoon(tmp_path, {"memo": {"files": "memos"}}).write()
    before, named = session.read_text(), ["--loudspeaker", "a", "--microphone", "b"]
    for arguments, message in [
        ([], "Give either"),
        ([session, *named], "Give either"),
        ([session], "has no `device`"),
        ([*named, "--out", session], "is no self-test's file"),
        ([*named, "--out", session / "out.json"], "cannot be written"),
    ]:
        result = selftest(*arguments)
        assert (result.exit_code, message in result.output) == (2, True), result.output
    assert session.read_text() == before


def test_a_device_that_fails_still_leaves_a_file(room, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.selftest.job.say", lambda _: room.unplug("mic_48"))  # just before it plays
    result = selftest(
        "--loudspeaker", "speaker", "--microphone", "mic_48", "--out", out := tmp_path / "a.json"
    )
    assert result.exit_code == 3
    assert "`mic-1` was lost: it is unplugged" in json.loads(out.read_text())["stopped"]


def test_real_portaudio_is_tested_channel_by_channel(room, tmp_path, monkeypatch):
    """The second channel of `pair` hears nothing. A busy machine may cause dropouts and delay."""
    for name, shortest in {"STEADY_S": 1, "TONES_HZ": (250, 1000, 16_000), "FILLER_S": 60}.items():
        monkeypatch.setattr(f"harness.selftest.programme.{name}", shortest)  # since it plays in real time
    out, names = tmp_path / "selftest.json", ["--loudspeaker", "speaker", "--microphone", "pair"]
    result = selftest(*names, "--channel", 1, "--channel", 2, "--seconds", 50, "--out", out)
    assert result.exit_code == 3, result.output
    outcome = json.loads(out.read_text())
    live, dead = ({c["name"]: c for c in each["checks"]} for each in outcome["recorders"].values())
    assert dead["level"]["figure"] == "only zeros"
    assert {live[name]["verdict"] for name in ("level", "rates", "drift", "echo cancellation")} == {"passed"}
    assert live["latency"]["figure"]
    assert [stream["route"]["device"]["name"] for stream in outcome["streams"]] == ["speaker", "pair"]
