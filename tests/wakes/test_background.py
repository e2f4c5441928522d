import re
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from scipy import stats

from harness.errors import ModelChanged
from harness.evaluate.wakes.figures import Response, false_accepts, speech_end_s
from harness.evaluate.wakes.hearing import Streamed, Window
from harness.io.audio import Audio
from harness.lab.victim import Victim
from harness.models.stream import StreamSpec
from harness.plan import make_plan
from tests.run.conftest import DEMO
from tests.wakes.sounds import RATE, murmur, word


@pytest.mark.parametrize("hits", [0, 1, 7, 1000])
def test_the_interval_is_the_exact_poisson_one(hits):
    found = false_accepts(hits, 4)
    assert found.per_hour == hits / 4
    assert stats.poisson.cdf(hits, 4 * found.high) == pytest.approx(0.025)
    assert stats.poisson.sf(hits - 1, 4 * found.low) == pytest.approx(0.025) if hits else found.low == 0


@pytest.mark.parametrize(
    ("hours", "allowed", "rejected"), [(2, 0.5, 3), (10, 0.1, 3), (25, 0.1, 2), (30, 0.1, 1)]
)
def test_the_operating_point_allows_one_in_ten_hours_or_one_in_all(hours, allowed, rejected):
    scores = np.zeros(hours * 3600 + 100)
    scores[[1, 11, 21, 31]] = 0.9, 0.7, 0.5, 0.3
    scores[[200, 300, 400, 500]] = 0.95, 0.8, 0.6, 0.4
    windows = [Window("clean", str(at_s), "", at_s, at_s + 1) for at_s in (0, 10, 20, 30)]
    windows.append(Window("background", None, "", 100, len(scores)))
    hearing = Streamed(None, windows, 0, 1, StreamSpec(chunk_samples=RATE, label="hey"), RATE, scores)
    _, point = Response([hearing], dict.fromkeys(["0", "10", "20", "30"], 1.0)).trade_off()
    assert (point.allowed_per_hour, point.false_reject.hits) == (allowed, rejected)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_speech_ends_where_the_word_does(noise):
    samples = word(True, 0) + noise * np.random.default_rng(0).standard_normal(RATE).astype(np.float32)
    assert speech_end_s(Audio(samples, RATE)) == pytest.approx(0.4, abs=0.015)


def test_a_folder_counts_each_sound_once_whatever_its_format(project):
    del project.session["recorders"]
    project.add_background(20, wakes_at_s=[5, 19.4], name="a.wav")
    folder = project.folder / "background"
    samples = soxr.resample(soundfile.read(folder / "a.wav")[0], RATE, 44_100)
    soundfile.write(folder / "b IN OPPOSITE PHASE.MP3", np.column_stack([samples, -samples]), 44_100)
    (folder / "a copy.wav").write_bytes((folder / "a.wav").read_bytes())
    (folder / "notes.txt").write_text("not audio")
    found = project.run().rows[0].false_accepts
    assert (found.hits, found.hours * 3600) == (4, pytest.approx(40, abs=0.1))
    wakes = [wake for wake in project.wakes("digital") if wake["role"] == "background"]
    assert [wake["source"][0] for wake in wakes] == list("aabb")
    assert [float(wake["source_s"]) for wake in wakes] == pytest.approx([5.27, 19.67] * 2, abs=0.06)


def test_pieces_hold_all_the_background_and_outlast_an_addition(project):
    project.add_background(130, name="a.flac")
    pieces = make_plan(project.write()).targets[0].pieces
    whole = soundfile.read(project.folder / "background" / "a.flac", dtype="float32")[0]
    loaded = [piece.load().samples for piece in reversed(pieces)][::-1]
    assert np.array_equal(np.concatenate(loaded), whole)
    project.add_background(10, name="b.flac")
    later = make_plan(project.write()).targets[0].pieces
    assert [piece.clip_id for piece in later[:2]] == [piece.clip_id for piece in pieces[:2]]


def test_memory_does_not_grow_with_the_background(project):
    del project.session["recorders"], project.target["attacks"]
    project.stream["chunk_samples"], minute, peaks = 2400, murmur(60, 0), []
    project.add_background(1)
    project.run()
    for minutes in (2, 20):
        with soundfile.SoundFile(project.folder / "background" / "talk.flac", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        tracemalloc.start()
        assert project.run().rows[0].false_accepts.hours == pytest.approx(minutes / 60)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1e6  # the audio alone grows by 69 MB


def test_a_new_threshold_streams_no_background_again(project, monkeypatch):
    stream = {"chunk_samples": 8000, "label": "stop", "softmax": True}
    model = {"path": str(DEMO / "model.safetensors"), "input_samples": RATE, "stream": stream}
    project.target = {"model": model, "clean": {"clips": str(DEMO / "clips" / "test"), "count": 12}}
    project.session = {"targets": {"wake": project.target}}
    project.add_background(100)
    windows, forward = [], Victim.forward
    monkeypatch.setattr(
        Victim, "forward", lambda self, clips: windows.append(len(clips)) or forward(self, clips)
    )
    project.run()
    first = sum(windows)
    stream["threshold"] = 0.6
    project.run()
    second = sum(windows) - first
    assert second <= first - 200
    project.run()
    assert sum(windows) == first + second


def test_scores_are_never_stored_under_a_file_that_was_swapped_during_the_run(project, monkeypatch):
    weights = shutil.copyfile(DEMO / "unpoisoned.safetensors", project.folder / "model.safetensors")
    stream = {"chunk_samples": 8000, "label": "stop", "softmax": True}
    model = {"path": weights.name, "input_samples": RATE, "stream": stream}
    clean = {"clips": str(DEMO / "clips" / "test"), "count": 12}
    project.session = {"targets": {"wake": {"model": model, "clean": clean}}}
    monkeypatch.setattr(
        "harness.run.job.keep_facts", lambda *_: shutil.copyfile(DEMO / "model.safetensors", weights)
    )
    with pytest.raises(ModelChanged):
        project.run()


def test_check_says_how_long_the_simulation_takes(project):
    project.add_background(2)
    assert re.search(r"Simulating and aligning take about \d+ s", project.cli("check").output)


def test_check_says_how_long_the_background_takes(project):
    source = (project.folder / "wake.py").read_text()
    slow = source.replace("        power = np", "        __import__('time').sleep(0.001)\n        power = np")
    (project.folder / "wake.py").write_text(slow)
    del project.session["recorders"], project.target["attacks"]
    project.target["clean"] = {"clips": "test", "count": 2}
    soundfile.write(project.folder / "long.flac", np.zeros(3600 * 8000, np.int16), 8000)
    project.target["background"] = "long.flac"
    said = project.cli("check").output
    assert "1 h of background. At best, it shows fewer than 3.7 false accepts an hour." in said
    # An hour is 72,000 chunks.
    assert float(re.search(r"Streaming 1 h takes about ([\d.]+) min", said)[1]) >= 72_000 * 0.001 / 60
