"""One data set gives the same measurement in any layout."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from harness.cli import main
from harness.io.audio import read_audio
from harness.io.tables import read_csv
from harness.plan import PlanState, make_plan
from harness.results import read_clips


def as_manifest(folder):
    """The clips of a folder as segments of one recording."""
    paths = sorted(folder.glob("*/*"))
    clips = [read_audio(path).samples for path in paths]
    soundfile.write(folder.with_suffix(".flac"), np.concatenate(clips), 16000)
    starts = np.cumsum([0, *map(len, clips)]).tolist()
    rows = [
        {"audio_filepath": f"{folder.name}.flac", "offset": start / 16000, "duration": len(clip) / 16000}
        | {"text": path.parent.name}
        for path, clip, start in zip(paths, clips, starts, strict=False)
    ]
    folder.with_suffix(".json").write_text("\n".join(map(json.dumps, rows)))
    return folder.with_suffix(".json")


def test_segments_of_one_recording_are_measured_as_their_own_files_are(project):
    def measured(out):
        project.run(out)
        return {(row.source_audio, row.role, row.label, row.predicted, row.score) for row in read_clips(out)}

    project.session["recorders"] = {}
    from_files = measured(project.folder / "files")
    for role, name in (("reference", "reference"), ("clean", "test")):
        project.target[role] = as_manifest(project.folder / name).name
    assert measured(project.out) == from_files
    assert any(row.source.endswith("test.flac (1 s to 2 s)") for row in read_clips(project.out))


def test_detect_scores_each_segment(project):
    test, reference = (as_manifest(project.folder / name) for name in ("test", "reference"))
    options = ["--reference", reference, "--false-alarm-rate", 0.2, "--csv", project.folder / "scores.csv"]
    command = ["detect", test, "--model", project.target["model"]["path"], *options]
    assert CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False).exit_code == 0
    rows = list(read_csv(project.folder / "scores.csv"))
    assert [row["predicted"] for row in rows] == [
        path.parent.name for path in sorted(project.folder.glob("test/*/*"))
    ]
    assert Path(rows[1]["file"]).name == "test.flac (1 s to 2 s)"


def test_speech_commands_takes_its_classes_from_the_models_file_once(project, monkeypatch):
    (project.folder / "test/go").rename(project.folder / "test/cat")
    (project.folder / "test/_background_noise_").mkdir()
    noise = np.random.default_rng(0).normal(0, 0.01, 40000)
    soundfile.write(project.folder / "test/_background_noise_/tap.wav", noise, 16000)
    state = PlanState()
    for _ in range(2):
        [target] = make_plan(project.write(), state).targets
        labels = sorted(clip.file.label for clip in target.tested if clip.role == "clean")
        assert labels == sorted(["_silence_", "_unknown_", "no", "stop", "yes"] * 2)
        monkeypatch.setattr("harness.plan.labels.open_model", pytest.fail)
