"""A copy of the playback is no recording, whatever was done to its file."""

import shutil

from harness.align import align
from harness.config.session import load_session
from harness.evaluate.gate import judge
from harness.results.answer import answer
from harness.rig.simulated import SimulateSpec, simulate
from harness.run.air import is_playback_itself

COPIES = [{}, {"gain_db": -20, "sample_rate": 44100, "latency_s": 1.2}, {"codec": "aac"}, {"codec": "opus"}]
RECORDINGS = [{"snr_db": 40}, {"drift_ppm": 10}, {"reflection_db": -6, "reflection_s": 0.001}]


def test_a_converted_copy_is_known_by_its_sound(project, tmp_path):
    project.session["recorders"] = {"phone": {"files": "memo.wav"}}
    project.cli("render")

    def is_copy(channel):
        simulate(project.takes[0].playback, SimulateSpec(**channel), 0, tmp_path / "heard.wav")
        return is_playback_itself(align(tmp_path / "heard.wav", project.takes).takes[0])

    assert [channel for channel in COPIES + RECORDINGS if is_copy(channel)] == COPIES


def test_a_copy_earns_no_pass_and_a_recording_replaces_it(project):
    project.session["recorders"] = {"phone": {"files": "memos"}}
    project.session["expect"] = {"clean_accuracy": {"min": 0.1}}
    project.cli("render")
    (memos := project.folder / "memos").mkdir()
    shutil.copy(project.takes[0].playback, memos)
    results = project.run()
    assert "through the air" not in answer(results).headline
    [failure] = results.failures
    assert "phone" in failure.row and "went through no air" in failure.message

    simulate(project.takes[0].playback, SimulateSpec(snr_db=25, drift_ppm=60), 0, memos / "memo.wav")
    results = project.run()
    assert results.exit_status == 0 and "through the air" in answer(results).headline
    assert {clip.recording for clip in project.clips("phone")} == {"recordings/phone/0002-memo.wav"}


def test_a_live_loopback_is_judged_on_its_figures(project):
    project.session["recorders"] = {"phone": {"files": "memo.wav"}}
    project.session["expect"] = {"clean_accuracy": {"min": 0.1}}
    project.cli("render")
    shutil.copy(project.takes[0].playback, project.folder / "memo.wav")
    results = project.run()
    results.provenance.recorders["phone"].kind = "device"
    assert all(verdict.passed for verdict in judge(load_session(project.path).expect, results))
    assert "through the air" not in answer(results).headline
