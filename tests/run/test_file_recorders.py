"""Run, copy the files, run again."""

import shutil

import numpy as np
import pytest

from harness.io.audio import Audio, read_wav, write_wav
from harness.results import wording
from harness.rig.simulated import SimulateSpec, simulate


@pytest.fixture
def phone(project):
    project.session["recorders"] = {"phone": {"files": "from phone"}}
    return project.folder / "from phone"


def record(take, seed=0, **channel):
    out = take.folder.parents[2] / f"scratch-{take.name}-{seed}.wav"
    simulate(take.playback, SimulateSpec(**{"snr_db": 25, "drift_ppm": 60} | channel), seed, out)
    return read_wav(out)


def part(audio, start_s, end_s=1e4):
    return Audio(
        audio.samples[int(start_s * audio.sample_rate) : int(end_s * audio.sample_rate)], audio.sample_rate
    )


def test_the_first_run_asks_for_files_and_the_second_uses_them(project, phone):
    asked = project.cli("run")
    assert asked.exit_code == 3
    assert "take-001/playback.wav" in asked.output
    assert "from phone" in " ".join(asked.output.split())
    assert project.row("phone").missing == 26
    assert project.row("digital").attack_success.n == 6

    audio = record(project.takes[0])
    write_wav(phone / "b first half.wav", part(audio, 0, 26))
    write_wav(phone / "memos" / "a second half.WAV", part(audio, 20))
    write_wav(phone / "shopping.wav", Audio(np.random.default_rng(0).normal(0, 0.1, 80000), 16000))
    (phone / "notes.txt").write_text("second row from the door")
    (phone / "._b first half.wav").write_bytes(b"\0\5\26\7")
    results = project.run()
    assert results.exit_status == 0
    assert {clip.status for clip in project.clips("phone")} == {"ok"}
    assert len(project.takes) == 1
    unmatched = " ".join(note for note in results.notes if "unmatched" in note)
    assert "shopping" in unmatched and "notes.txt" in unmatched and "._b" not in unmatched

    shutil.rmtree(phone)
    assert project.run().rows == results.rows


def test_one_file_may_span_conditions(project, phone):
    project.session["conditions"] = {"near": {}, "far": {}}
    assert project.cli("render").exit_code == 0
    near, far = record(project.takes[0]), record(project.takes[1], gain_db=-10)
    write_wav(phone / "afternoon.wav", Audio(np.concatenate([far.samples, near.samples]), near.sample_rate))
    assert project.run().exit_status == 0
    takes = {(clip.condition, clip.take) for clip in project.clips("phone")}
    assert takes == {("near", "take-001"), ("far", "take-002")}


def test_a_recording_of_another_run_of_the_same_session_is_never_cut(project, phone):
    project.cli("render")
    write_wav(phone / "yesterday.wav", record(project.takes[0]))
    project.out = project.folder / "today"
    results = project.run()
    assert results.exit_status == 3
    assert {clip.status for clip in project.clips("phone")} == {"missing"}
    assert any("yesterday" in note and "unmatched" in note for note in results.notes)


def test_lost_clips_cause_no_take_until_one_is_asked_for(project, phone):
    project.cli("render")
    write_wav(phone / "stopped early.wav", part(record(project.takes[0]), 0, 30))
    [reason] = project.run().incomplete
    assert "render --retake" in reason
    assert len(project.takes) == 1
    lost = {clip.clip_id for clip in project.clips("phone") if clip.status != "ok"}

    project.cli("render", "--retake")
    assert {slot.clip_id for slot in project.takes[1].slots} == lost
    write_wav(phone / "the rest.wav", record(project.takes[1]))
    assert project.run().exit_status == 0


def test_a_recorder_that_moved_does_not_inherit_the_calibration(project, phone):
    project.cli("render")
    write_wav(phone / "1.wav", record(project.takes[0]))
    project.run()
    for label in ("yes", "no"):
        shutil.copy(project.spare("test", label)[-1], project.folder / "test" / label)
    assert "take-002" in project.run().incomplete[0]

    write_wav(phone / "2.wav", record(project.takes[1], gain_db=-8))
    [reason] = project.run().incomplete
    assert "level fell" in reason
    assert project.row("phone").missing == 4

    write_wav(phone / "3.wav", record(project.takes[1], seed=1))
    assert project.run().exit_status == 0


def test_the_runs_own_playback_is_not_taken_for_a_recording(project):
    project.session["recorders"] = {"phone": {"files": "."}}
    project.cli("render")
    assert project.run().exit_status == 3
    assert {clip.status for clip in project.clips("phone")} == {"missing"}


def test_a_recording_that_replaces_one_of_the_same_name_and_size_is_aligned_anew(project, phone):
    project.cli("render")
    audio = record(project.takes[0])
    write_wav(phone / "memo.wav", Audio(np.pad(audio.samples, (0, audio.sample_rate)), audio.sample_rate))
    project.run()
    before = project.clips("phone")

    shutil.rmtree(project.out / "recordings")
    write_wav(phone / "memo.wav", Audio(np.pad(audio.samples, (audio.sample_rate, 0)), audio.sample_rate))
    project.run()
    for old, new in zip(before, project.clips("phone"), strict=True):
        assert new.start_s == pytest.approx(old.start_s + 1, abs=1e-3)


def test_a_file_that_is_not_its_recorders_own_is_named(project, phone):
    project.session["recorders"] |= {"tablet": {"files": "from phone"}, "laptop": {"files": "played.wav"}}
    project.cli("render")
    write_wav(phone / "memo.wav", record(project.takes[0]))
    shutil.copyfile(project.takes[0].playback, project.folder / "played.wav")
    *_, tablet, laptop = wording.notes(project.run())
    assert tablet.startswith("tablet: 0001-memo.wav is also a recording of phone")
    assert laptop.startswith("laptop: 0001-played.wav is the playback itself")


def test_a_take_that_was_made_for_the_simulator_is_never_matched_in_a_room(project):
    project.run()
    [simulated] = project.takes
    project.session["recorders"]["phone"] = {"files": "memo.wav"}
    write_wav(project.folder / "memo.wav", record(simulated))
    results = project.run()
    assert "take-002/playback.wav" in results.incomplete[0]
    assert any("memo" in note and "unmatched" in note for note in results.notes)
