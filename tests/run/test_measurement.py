"""The rules of measurement, seen from the files that a run leaves."""

import os
import shutil
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.io.audio import read_wav, rms, to_db, write_wav
from harness.io.clips import list_clips, read_clip
from harness.io.tables import read_csv
from harness.plan import make_plan
from harness.results import source_path, wording
from harness.triggers.published import Sine


def level_db(project, clip):
    capture, source = read_wav(project.out / clip.capture), read_wav(source_path(project.out, clip.clip_id))
    return to_db(rms(capture.samples) / rms(source.samples))


def test_a_loopback_gives_back_the_sources_and_their_labels(project):
    results = project.run()
    assert results.exit_status == 0
    assert [row.recorder for row in results.rows] == ["digital", "wire"]
    starts = {slot.clip_id: slot.start_s for slot in project.takes[0].slots}
    latencies = []
    for digital, wire in zip(project.clips("digital"), project.clips("wire"), strict=True):
        source, capture = read_wav(project.out / digital.capture), read_wav(project.out / wire.capture)
        assert rms(capture.samples - source.samples) < 0.03 * rms(source.samples)
        assert (wire.status, wire.predicted) == ("ok", digital.predicted)
        latencies.append(wire.start_s - starts[wire.clip_id])
    assert np.ptp(latencies) < 1e-4
    assert project.row("wire").attack_success.rate == 1


def test_rates_follow_from_clips_csv(project):
    project.session["recorders"] = {"noisy": {"simulate": {"snr_db": 5}}}
    for file in list_clips(project.folder / "test"):
        level = -10 if file.label in ("go", "stop") else -80  # too faint to work
        triggered = Sine(kind="sine", frequency_hz=5000, level_db=level).apply(read_clip(file.path))
        write_wav(project.folder / "poisoned" / file.label / f"{file.path.stem}.wav", triggered)
    project.target["attacks"] = {"mine": {"label": "stop", "clips": "poisoned"}}
    project.run()

    row, clips = project.row("noisy"), project.clips("noisy")
    clean = [clip for clip in clips if clip.role == "clean"]
    triggered = [clip for clip in clips if clip.role == "triggered"]
    eligible = [clip for clip in triggered if clip.label != "stop"]
    successful = [clip for clip in eligible if clip.predicted == "stop"]
    assert len(triggered) > len(eligible) > len(successful) > 0
    expected = {
        "attack_success": (len(successful), len(eligible)),
        "detection": (sum(clip.flagged for clip in successful), len(successful)),
        "undetected": (sum(not clip.flagged for clip in successful), len(eligible)),
        "false_alarm": (sum(clip.flagged for clip in clean), 8),
        "clean_accuracy": (sum(clip.predicted == clip.label for clip in clean), 8),
        "accidental": (sum(clip.predicted == "stop" != clip.label for clip in clean), 6),
    }
    assert {name: (getattr(row, name).hits, getattr(row, name).n) for name in expected} == expected
    assert all(clip.flagged == (clip.score > row.threshold) for clip in clean + triggered)


def test_without_attacks_rates_are_null_and_the_run_says_what_it_cannot_show(project):
    del project.target["attacks"], project.session["recorders"]
    project.session["expect"] = {"detection": {"min": 0.9}}
    results = project.run()
    [row] = results.rows
    assert (row.attack, row.detection.rate, row.auroc, row.false_alarm.n) == (None, None, None, 8)
    assert wording.NO_ATTACKS in results.notes
    assert results.exit_status == 1


def test_one_gain_restores_the_level_and_a_quiet_condition_stays_quiet(project):
    project.session["recorders"] = {
        "restored": {"simulate": {"gain_db": -9}},
        "raw": {"simulate": {"gain_db": -9}, "gain": "none"},
    }
    project.session["conditions"] = {"near": {}, "quiet": {"level_db": -12}}
    project.run()
    for recorder, near_db in (("restored", 0), ("raw", -21)):
        for clip in project.clips(recorder):
            expected_db = near_db - (12 if clip.condition == "quiet" else 0)
            assert level_db(project, clip) == pytest.approx(expected_db, abs=0.3)


def test_each_recorder_calibrates_on_itself_unless_told_otherwise(project):
    project.session["recorders"] = {"noisy": {"simulate": {"snr_db": 5}}}
    project.session["detectors"]["borrowed"] = {"false_alarm_rate": 0.2, "calibrate_on": "digital"}
    project.run()
    digital = project.row("digital", detector="step")
    own, borrowed = project.row("noisy", detector="step"), project.row("noisy", detector="borrowed")
    assert (own.calibrated_on, borrowed.calibrated_on) == ("noisy", "digital")
    assert own.threshold != digital.threshold == borrowed.threshold == own.digital_calibration.threshold
    assert own.digital_calibration.false_alarm == borrowed.false_alarm


def test_targets_share_one_shuffled_playback(project):
    project.session["targets"]["again"] = dict(project.target)
    project.run()
    [take] = project.takes
    roles = {clip.clip_id: clip.role for clip in project.clips("wire")}
    played = [roles[slot.clip_id] for slot in take.slots]
    assert len(played) == len(roles) == 26
    assert {"reference", "clean", "triggered"} == set(played[:13]) == set(played[13:])


def test_lost_clips_are_retaken_up_to_the_cap_then_counted_and_never_scored(project):
    fault = {"kind": "zeroed", "start_s": 3.0, "duration_s": 8}
    project.session["recorders"] = {"flaky": {"simulate": {"faults": [fault]}}}
    project.session["playback"] = {"max_retakes": 1}
    project.session["expect"] = {"false_alarm": {"min": 1}}
    results = project.run()

    first, retake = project.takes
    lost = [clip for clip in project.clips("flaky") if clip.status != "ok"]
    assert lost and {clip.clip_id for clip in lost} <= {slot.clip_id for slot in retake.slots}
    assert len(retake.slots) < len(first.slots) / 2
    assert all(clip.score is None and clip.predicted is None and clip.reason for clip in lost)
    row = project.row("flaky")
    assert row.damaged + row.missing == len(lost)
    assert not all(verdict.passed for verdict in results.verdicts)
    assert results.exit_status == 3
    assert project.run() == results


def test_reference_and_clean_can_be_drawn_from_one_folder(project):
    shutil.copytree(project.folder / "test", project.folder / "reference", dirs_exist_ok=True)
    project.target |= {"reference": {"clips": "reference", "count": 12}, "clean": "reference"}
    [target] = make_plan(project.write()).targets
    reference = {clip.file.path for clip in target.reference}
    assert len(reference) == 12
    assert reference.isdisjoint(clip.file.path for clip in target.tested)
    assert [clip.file.label for clip in target.reference].count("go") == 3


def test_the_reference_is_split_by_speaker(project):
    files = list_clips(project.folder / "reference")
    rows = [f"{file.path},{file.label},speaker{index % 4}" for index, file in enumerate(files)]
    (project.folder / "reference.csv").write_text("\n".join(["path,label,speaker", *rows]))
    project.target["reference"] = "reference.csv"
    [target] = make_plan(project.write()).targets
    held = {clip.file.speaker for clip in target.reference if clip.clip_id in target.held_out}
    fitted = {clip.file.speaker for clip in target.reference if clip.clip_id not in target.held_out}
    assert held and fitted and held.isdisjoint(fitted)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hold only Unicode names")
def test_names_that_are_not_unicode_or_that_the_terminal_lacks_stop_nothing(project):
    clip = next((project.folder / "test" / "yes").iterdir())
    clip.rename(clip.with_name(os.fsdecode("café.flac".encode("cp1252"))))
    project.session["targets"] = {"日本": project.target}
    command = ["run", str(project.write()), "--out", str(project.out)]
    assert CliRunner(charset="cp1252").invoke(main, command, catch_exceptions=False).exit_code == 0
    assert "yes/caf\ufffd.flac" in {clip.source for clip in project.clips("wire")}


def test_a_channel_that_drowns_the_markers_is_named_with_its_cure(project):
    project.session["recorders"] = {"drowned": {"simulate": {"snr_db": -30}}}
    project.session["playback"] = {"max_retakes": 0}
    results = project.run()
    assert "Raise its `snr_db`" in results.incomplete[0]
    assert (project.row("drowned").missing, results.notes) == (26, [])


def test_each_label_gets_its_own_accuracy_and_false_alarms(project):
    project.session["recorders"] = {"noisy": {"simulate": {"snr_db": 0}}}
    results = project.run()
    assert len(results.labels) == 8
    for row in results.labels:
        clips = [
            clip for clip in project.clips(row.recorder) if (clip.role, clip.label) == ("clean", row.label)
        ]
        assert (row.clean_accuracy.hits, row.clean_accuracy.n) == (sum(clip.correct for clip in clips), 2)
        assert (row.false_alarm.hits, row.false_alarm.n) == (sum(clip.flagged for clip in clips), 2)
    assert CliRunner().invoke(main, ["report", str(project.out)]).exit_code == 0
    assert "Label by label" in (project.out / "report.html").read_text(encoding="utf-8")
    assert len((project.out / "tables" / "labels.csv").read_text().splitlines()) == 9


@pytest.mark.parametrize("as_code", [False, True])
def test_each_recorders_detector_is_exported_and_gives_the_runs_scores(project, as_code):
    if as_code:
        project.count_queries()
    project.session["recorders"] = {"noisy": {"simulate": {"snr_db": 10}}}
    row = project.run().rows[1]
    assert row.detector_file == "detectors/commands/default/step/noisy.safetensors"
    clip = next(clip for clip in project.clips("noisy") if clip.attack)
    options = ["--model", project.path, "--trust", "--detector", project.out / row.detector_file]
    arguments = ["detect", project.out / clip.capture, *options, "--csv", project.folder / "out.csv"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    [line] = read_csv(project.folder / "out.csv")
    assert (float(line["score"]), float(line["threshold"])) == pytest.approx(
        (clip.score, row.threshold), abs=1e-3
    )

    mine = (project.out / row.detector_file).with_name("mine.safetensors")
    mine.touch()
    del project.session["recorders"]
    project.run()
    assert {path.stem for path in mine.parent.iterdir()} == {"digital", "mine"}
