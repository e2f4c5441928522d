"""A simulated row depends on its own clips: not on other attacks, other targets, resuming or rounding."""

import shutil

import numpy as np
import pytest

from harness.io.audio import Audio, read_audio, read_wav, rms, to_db, write_wav
from harness.plan import reader
from harness.results import read_clips

RECORDERS = {
    "noisy": {"simulate": {"snr_db": 10}},
    "phone": {"simulate": {"snr_db": 25, "agc_db": 12}},
    "gated": {"simulate": {"snr_db": 20, "gate_db": -15, "headroom_db": 24}},
}
LOUD = {"label": "go", "trigger": {"kind": "sine", "frequency_hz": 1000, "level_db": -3}}


def captures(out):
    """The captures of the first target's clips, less those of the loud attack."""
    return {
        (clip.recorder, clip.clip_id): read_wav(out / clip.capture).samples
        for clip in read_clips(out)
        if clip.target == "commands" and clip.attack != "loud"
    }


def levels_db(out):
    """For each recorder, the level of its captures and of what it added to the sources."""
    found = captures(out)
    levels = {}
    for name in RECORDERS:
        pairs = [(found[key], found["digital", key[1]]) for key in found if key[0] == name]
        heard, sources = (np.concatenate(part) for part in zip(*pairs, strict=True))
        levels[name, "level"], levels[name, "added"] = to_db(rms(heard)), to_db(rms(heard - sources))
    return levels


@pytest.fixture
def alone(project):
    project.session["recorders"] = RECORDERS
    project.run()
    return levels_db(project.out)


def test_a_loud_attack_changes_no_other_capture_in_a_fresh_or_a_resumed_run(project, alone):
    project.target["attacks"]["loud"] = LOUD
    for out in (project.out, project.folder / "fresh"):
        project.run(out)
        assert levels_db(out) == pytest.approx(alone, abs=0.3)


def test_a_target_with_quieter_speech_changes_no_other_capture(project, alone):
    for path in [*project.folder.glob("reference/*/*"), *project.folder.glob("test/*/*")]:
        audio = read_audio(path)
        quiet = project.folder / "quiet" / path.relative_to(project.folder).with_suffix(".wav")
        write_wav(quiet, Audio(audio.samples / 10, audio.sample_rate))
    other = project.target | {"reference": "quiet/reference", "clean": "quiet/test"}
    project.session["targets"] = {"quiet": other, "commands": project.target}
    for out in (project.out, project.folder / "fresh"):
        project.run(out)
        assert levels_db(out) == pytest.approx(alone, abs=0.3)


def test_the_noise_follows_the_benign_clips_when_a_run_is_resumed_with_others(project, alone):
    for path in list(project.folder.glob("reference/*/*")):
        audio = read_audio(path)
        write_wav(path.with_suffix(".wav"), Audio(audio.samples / 2, audio.sample_rate))
        path.unlink()
    project.run()
    project.run(project.folder / "fresh")
    assert levels_db(project.out) == pytest.approx(levels_db(project.folder / "fresh"), abs=0.7)
    assert levels_db(project.out)["noisy", "added"] == pytest.approx(alone["noisy", "added"] - 6, abs=0.5)


def test_the_last_bit_of_a_trigger_redraws_nothing_and_is_not_mistaken_for_the_old_audio(
    project, monkeypatch
):
    project.session["recorders"] = {"noisy": RECORDERS["noisy"]}
    project.run()
    (before,), (old,) = project.takes, project.out.glob("recordings/noisy/*")
    with_trigger = reader.with_trigger

    def rounded_otherwise(*given):
        audio = with_trigger(*given)
        return Audio(np.nextafter(audio.samples, 1), audio.sample_rate)

    monkeypatch.setattr(reader, "with_trigger", rounded_otherwise)
    ids = {slot.clip_id for slot in before.slots}
    shutil.rmtree(project.out / "takes")
    (project.out / "run.json").write_text('{"format": 1, "salt": ""}')
    project.run()
    (after,), (new,) = project.takes, set(project.out.glob("recordings/noisy/*")) - {old}
    assert {slot.clip_id for slot in after.slots} != ids
    assert (after.code, after.marker_starts_s) == (before.code, before.marker_starts_s)
    np.testing.assert_allclose(read_wav(new).samples, read_wav(old).samples, atol=1e-5)
