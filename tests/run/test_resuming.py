"""The same command resumes, and redoes only what changed."""

import os
import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.errors import Incomplete, InputError
from harness.io.audio import Audio, read_wav, rms, to_db, write_wav
from harness.io.clips import read_clip
from harness.results import read_results
from harness.run.folder import RunFolder


def test_a_second_run_does_no_work_and_gives_the_same_numbers(project, file_queries):
    queries = file_queries
    first = project.run()
    assert queries() > 0
    stamps = project.stamps("takes", "recordings", "captures", "cache/scores", "cache/alignments")
    assert project.run() == first
    assert queries() == 0
    assert project.stamps("takes", "recordings", "captures", "cache/scores", "cache/alignments") == stamps

    assert project.run(fresh=True) == first
    assert queries() > 0
    assert project.stamps("takes", "recordings").items() <= stamps.items()


def test_editing_the_model_a_label_or_the_detector_plays_nothing(project, file_queries):
    queries = file_queries
    project.target["clean"]["count"] = 6
    project.attack["count"] = 4
    project.run()
    played = project.stamps("takes", "recordings")
    queries()

    project.session["detectors"] = {"strict": {"method": "paper", "false_alarm_rate": 0.2}}
    project.run()
    queries()
    project.session["detectors"]["strict"]["false_alarm_rate"] = 0.4
    project.run()
    assert queries() <= 1  # to see what kind of answers the model gives

    for path in list((project.folder / "test" / "yes").iterdir()):
        path.rename(project.folder / "test" / "no" / f"renamed-{path.name}")
    project.run()
    assert "yes" not in {clip.label for clip in project.clips("wire") if clip.role == "clean"}

    project.count_queries()
    model = project.folder / "model.py"
    model.write_text(model.read_text().replace("victim.labels[index]", '"go"'))
    project.run()
    assert {clip.predicted for clip in project.clips("wire") if clip.role != "reference"} == {"go"}
    assert project.stamps("takes", "recordings") == played


def test_adding_clips_plays_only_those_and_keeps_the_other_scores(project):
    project.run()
    before = {clip.clip_id: clip for clip in project.clips("wire")}
    shutil.copy(project.spare("test", "yes")[-1], project.folder / "test" / "yes")
    project.run()
    after = {clip.clip_id: clip for clip in project.clips("wire")}
    assert {slot.clip_id for slot in project.takes[1].slots} == after.keys() - before.keys()
    assert len(project.takes[1].slots) == 2
    assert all(after[clip_id] == clip for clip_id, clip in before.items())


def test_another_level_or_room_is_recorded_afresh_and_no_recording_is_lost(project):
    project.run()
    kept = project.stamps("recordings")
    project.session["recorders"]["wire"] = {"simulate": {"snr_db": 10}}
    [heard] = project.run().health
    assert heard.snr_db < 15
    assert len(project.takes) == 1
    project.session["playback"] = {"gain_db": -20}
    project.run()
    assert {clip.take for clip in project.clips("wire")} == {"take-002"}
    assert kept.items() < project.stamps("recordings").items()


@pytest.mark.parametrize("seed", range(3))
def test_a_run_stopped_at_any_write_resumes_to_the_same_result(project, monkeypatch, seed):
    writes, stop_at, replace = 0, None, Path.replace

    def stopping(path, target):
        nonlocal writes
        writes += 1
        if writes == stop_at:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", stopping)
    whole = project.run(project.folder / "whole", jobs=1)
    rng, total, stops = random.Random(seed), writes, 0
    while True:
        writes, stop_at = 0, rng.randint(1, total // 4)
        try:
            resumed = project.run(jobs=1)
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops >= 3
    assert resumed == whole
    assert (project.out / "clips.csv").read_bytes() == (project.folder / "whole" / "clips.csv").read_bytes()


def test_a_second_run_on_a_busy_folder_is_refused(project):
    with RunFolder(project.out).opened(), pytest.raises(Incomplete, match="Another `harness` command"):
        project.run()


def test_no_file_of_a_user_is_overwritten(project):
    project.run()
    CliRunner().invoke(main, ["report", str(project.out), "--against", str(project.out)])
    written = {path.name for path in project.out.iterdir()} - {".lock", "run.json", "recordings"}
    assert {"clips.csv", "summary.md", "comparison.xml"} < written
    for name in written:
        mine = project.folder / f"holds {name}" / name
        mine.parent.mkdir()
        mine.write_text("mine")
        with pytest.raises(InputError, match="not a run folder"):
            project.run(mine.parent)
        assert mine.read_text() == "mine"


@pytest.mark.parametrize("broken", ["session", "clips", "model"])
def test_an_earlier_pass_does_not_outlive_a_run_with_bad_input(project, broken):
    project.session["expect"] = {"attack_success": {"min": 0.5}}
    del project.session["recorders"]
    first = project.run()
    if broken == "session":
        project.session["typo"] = 1
    elif broken == "clips":
        (project.folder / "test" / "yes" / "empty.wav").touch()
    else:
        (project.folder / "mine.py").write_text("def load(): raise RuntimeError('sk-5ecret')")
        project.target["model"] = {"python": "mine.py:load"}
    assert project.cli("run").exit_code == 2
    stored = read_results(project.out)
    assert (first.exit_status, stored.exit_status, stored.rows) == (0, 3, first.rows)
    junit = (project.out / "junit.xml").read_text()
    assert 'errors="1"' in junit and "sk-5ecret" not in junit


def test_a_moved_project_is_not_scored_again(project, file_queries):
    queries = file_queries
    first = project.run()
    queries()
    moved = shutil.move(project.folder, project.folder.with_name("moved"))
    project.folder, project.out, project.path = (Path(moved, name) for name in ("", "run", "session.yaml"))
    assert project.run() == first
    assert queries() == 0
    assert os.fspath(moved) not in (project.out / "results.json").read_text()


def test_derived_files_that_a_power_cut_emptied_are_named_and_made_again(project):
    first = project.run()
    for pattern, fresh in [
        (project.clips("wire")[0].capture, True),
        ("cache/alignments/*", False),
        ("cache/scores/*/scores-*", False),
    ]:
        emptied = next(project.out.glob(pattern))
        emptied.write_bytes(b"")
        with pytest.raises(InputError, match=f"{emptied.name} is damaged. Delete it"):
            project.run(fresh=fresh)
        emptied.unlink()
        assert project.run() == first


def test_faint_clips_that_are_added_later_meet_the_same_simulated_noise(project):
    project.session["recorders"]["wire"] = {"simulate": {"snr_db": 40}}
    project.run()
    audio = read_clip(project.spare("test", "yes")[-1])
    write_wav(project.folder / "test" / "yes" / "faint.wav", Audio(audio.samples / 10, audio.sample_rate))
    project.run()
    recordings = [read_wav(path).samples for path in sorted((project.out / "recordings" / "wire").iterdir())]
    first, later = (to_db(rms(samples[-2000:])) for samples in recordings)
    assert later == pytest.approx(first, abs=3)
