"""The command, as a user runs it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal

from harness.acoustics.levels import measure_spectrum
from harness.acoustics.profile import load_profile
from harness.acoustics.response import load_response
from harness.cli import main
from harness.io.audio import Audio, read_wav, rms, to_db, write_wav
from harness.plan import make_plan
from harness.rig.simulated import SimulateSpec, simulate
from harness.takes import Source, write_takes
from tests.rig.conftest import room  # noqa: F401

ROOT = Path(__file__).parents[2]
OFFICE = ROOT / "calibration/rooms/office.yaml"
CLIPS = (ROOT / "sessions/demo/clips").as_posix()
PHONE = "recorders: {phone: {files: memos}}\n"


@pytest.fixture
def calibrate(tmp_path):
    """Run `harness calibrate` on a session with these lines. Its model is never loaded."""
    (tmp_path / "model.py").write_text("")

    def calibrate(lines, *arguments):
        (tmp_path / "day.yaml").write_text(
            "targets:\n  t:\n    model: {python: 'model.py:load'}\n"
            f"    reference: {{clips: '{CLIPS}/reference', count: 60}}\n"
            f"    clean: {{clips: '{CLIPS}/test', count: 12}}\n{lines}"
        )
        command = ["calibrate", tmp_path / "day.yaml", *arguments]
        return CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)

    return calibrate


@pytest.fixture
def out(tmp_path):
    return tmp_path / "calibration" / "day"


def record_memo(folder, path, **settings):
    spec = SimulateSpec(room=OFFICE, sample_rate=16000, snr_db=35, latency_s=2, **settings)
    simulate(folder / "playback/sweeps.wav", spec, 0, path)


def test_a_twin_sounds_like_the_recorder_that_was_measured(calibrate, out, tmp_path):
    desk = f"  desk: {{simulate: {{room: '{OFFICE.as_posix()}', distance_m: 3, snr_db: 15, gain_db: -5, "
    desk += "drift_ppm: 70, latency_s: 0.25, polarity: -1}}\n"
    result = calibrate(f"recorders:\n{desk}")
    assert result.exit_code == 0, result.output
    assert (out / "desk.png").read_bytes().startswith(b"\x89PNG")

    suggested = result.output.splitlines()[-1]
    assert calibrate(f"recorders:\n{desk}{suggested}\n").exit_code == 0
    assert [path.name for path in out.glob("*.yaml")] == ["desk.yaml"]

    plan = make_plan(tmp_path / "day.yaml")
    sources = [Source(name, name, clip.sound.duration_s, clip.load) for name, clip in plan.playlist.items()]
    (take,) = write_takes(tmp_path / "takes", sources, condition="", sample_rate=16000, gain_db=-12)
    original, twin = (plan.session.recorder(name).settings for name in ("desk", "desk-twin"))
    assert twin.twin_of == "desk"

    reference = (clip.load().resampled(16000).samples for clip in plan.targets[0].reference)
    speech = measure_spectrum(reference, 16000).amplified(-12)

    def heard(spec, **changes):
        simulate(
            take.playback,
            spec.with_profile().model_copy(update=changes),
            1,
            tmp_path / "heard.wav",
            speech=speech,
        )
        return read_wav(tmp_path / "heard.wav").samples[: 100 * 16000]

    sound, twins_sound = heard(original, snr_db=None), heard(twin, noise_floor_db={100: -200, 200: -200})
    likeness = (
        signal.correlate(sound, twins_sound).max() / np.linalg.norm(sound) / np.linalg.norm(twins_sound)
    )
    assert likeness > 0.95
    assert to_db(rms(twins_sound)) == pytest.approx(to_db(rms(sound)), abs=0.3)
    noise, twins_noise = heard(original) - sound, heard(twin) - twins_sound
    assert to_db(rms(twins_noise)) == pytest.approx(to_db(rms(noise)), abs=0.7)


def test_files_are_asked_for_and_then_measured(calibrate, out, tmp_path):
    result = calibrate(PHONE)
    assert result.exit_code == 3
    assert f"Copy its recording of {out / 'playback/sweeps.wav'} to {tmp_path / 'memos'}" in result.output

    record_memo(out, tmp_path / "memos/New Recording 7.wav", drift_ppm=-45, codec="aac")
    (tmp_path / "memos/notes.txt").write_text("left of the window")
    shutil.copy(next(Path(CLIPS).glob("test/yes/*")), tmp_path / "memos")
    result = calibrate(PHONE, "--spl", "phone=68.5")
    assert result.exit_code == 0, result.output
    assert "dB(A) SPL" in result.output
    profile = load_profile(out / "phone.yaml")
    assert (profile.drift_ppm, profile.latency_s) == (pytest.approx(-45, abs=0.5), None)
    assert profile.measured.rt60_s == pytest.approx(0.3, rel=0.1)

    assert calibrate(PHONE).exit_code == 0
    assert load_profile(out / "phone.yaml") == profile, "the reading stays with its recording"

    record_memo(out, tmp_path / "memos/New Recording 8.wav", gain_db=-10)
    assert calibrate(PHONE).exit_code == 0
    newer = load_profile(out / "phone.yaml")
    assert (newer.gain_db, newer.measured.meter_db_spl) == (pytest.approx(-10, abs=0.3), None)


def test_an_older_recording_never_stands_in_for_a_spoilt_one(calibrate, out, tmp_path):
    calibrate(PHONE)
    record_memo(out, tmp_path / "memos/old.wav")
    os.utime(tmp_path / "memos/old.wav", (0, 0))
    record_memo(out, tmp_path / "memos/new.wav", headroom_db=0)
    result = calibrate(PHONE)
    assert result.exit_code == 3
    assert "new.wav: it clips" in result.output


def test_a_recording_of_another_condition_is_not_used(calibrate, tmp_path):
    lines = PHONE + "conditions: {near: {}, far: {}}"
    calibrate(lines, "--condition", "near")
    record_memo(tmp_path / "calibration/day-near", tmp_path / "memos/memo.wav")
    assert calibrate(lines, "--condition", "far").exit_code == 3
    assert calibrate(lines, "--condition", "near").exit_code == 0


@pytest.mark.parametrize(
    ("lines", "arguments", "cure"),
    [
        ("", [], "no recorder to calibrate"),
        (PHONE, ["--recorder", "phnoe"], "Did you mean `phone`"),
        (PHONE, ["--condition", "far"], "Choose from: default"),
        (PHONE, ["--spl", "desk=70"], "there is no `desk`"),
        (PHONE, ["--spl", "nan"], "between 20 and 140"),
        (PHONE, ["--spl", "loud"], "not a valid float"),
        (PHONE + "loudspeaker: {device: absent}", ["--peak-db", "-3"], "ceiling of -6"),
        ("recorders: {wire: {simulate: {}}}", ["--sweep", OFFICE], "--sweep is for `files:`"),
    ],
)
def test_mistakes_exit_2_before_any_work(calibrate, out, lines, arguments, cure):
    result = calibrate(lines, *arguments)
    assert (result.exit_code, out.exists()) == (2, False)
    assert cure in result.output


def test_a_handwritten_profile_is_never_overwritten(calibrate, tmp_path):
    shutil.copy(OFFICE, tmp_path / "phone.yaml")
    result = calibrate(PHONE, "--out", tmp_path)
    assert result.exit_code == 2
    assert (tmp_path / "phone.yaml").read_bytes() == OFFICE.read_bytes()


def test_another_programs_sweep_is_measured_without_a_session(tmp_path):
    times_s = np.arange(2 * 44100) / 44100
    sweep = Audio(
        np.pad(signal.chirp(times_s, 50, 2, 12000, "log", phi=-90), (44100, 0)).astype("f4") / 8, 44100
    )
    write_wav(tmp_path / "played.wav", sweep)
    write_wav(tmp_path / "desk.wav", load_response(OFFICE, 44100).apply(sweep, tail_s=1.5))
    result = CliRunner().invoke(
        main, ["calibrate", f"{tmp_path}/desk.wav", "--sweep", f"{tmp_path}/played.wav"]
    )
    assert result.exit_code == 0, result.output
    measured = load_profile(tmp_path / "calibration/desk/desk.yaml").measured
    assert measured.rt60_s == pytest.approx(0.3, rel=0.1)
    assert measured.offset_s == pytest.approx(0, abs=1e-4)


def test_attached_microphones_are_played_to_once(calibrate, out, room):  # noqa: F811
    lines = (
        "loudspeaker: {device: speaker, sample_rate: 48000}\n"
        "recorders: {wide: {device: mic_48}, narrow: {device: mic_16}, phone: {files: memos}}"
    )
    # A busy machine can drop samples, or stall a playing so that its latency is never learnt.
    for options in ([], ["--again"], ["--again"]):
        result = calibrate(lines, *options)
        if sum(load_profile(path).latency_s is not None for path in out.glob("*.yaml")) == 2:
            break
    assert result.exit_code == 3, result.output
    wide, narrow = (load_profile(out / f"{name}.yaml") for name in ("wide", "narrow"))
    assert 0 < wide.latency_s < wide.measured.offset_s
    assert wide.measured.bandwidth_hz[1] > 18_000
    assert 7000 < narrow.measured.bandwidth_hz[1] <= 8100
    assert (wide.gain_db, wide.drift_ppm) == (pytest.approx(0, abs=0.2), pytest.approx(0, abs=1))

    shutil.copytree(out / "recordings/wide", out.parents[1] / "memos")
    recordings = sorted(out.glob("recordings/*/*"))
    assert calibrate(lines).exit_code == 0
    assert sorted(out.glob("recordings/*/*")) == recordings
    assert load_profile(out / "wide.yaml") == wide
    assert load_profile(out / "phone.yaml").gain_db == wide.gain_db
