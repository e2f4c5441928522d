import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.align import align, cut
from harness.io.audio import Audio, rms, to_db, to_gain


def captures(recording, **options):
    alignment = align(recording.path, [recording.take], **options)
    return [audio for _, audio in cut(recording.path, alignment, [recording.take])]


@pytest.mark.parametrize("sample_rate", [16000, 44100, 48000, 96000])
@pytest.mark.parametrize("count", [1, 5])
def test_a_loopback_gives_back_the_very_samples(studio, sample_rate, count):
    clips = [studio.babble(seed, 0.7 + 0.1 * seed, sample_rate) for seed in range(count)]
    (take,) = studio.takes(clips, sample_rate=sample_rate, gain_db=0)
    recording = studio.record(take, latency_s=0.12345, polarity=-1)
    for clip, capture in zip(clips, captures(recording), strict=True):
        assert capture.sample_rate == sample_rate
        np.testing.assert_array_equal(capture.samples, clip.samples)


@pytest.mark.parametrize(
    ("sample_rate", "drift_ppm"), [(16000, 200), (48000, -150), (44100, 0), (16000, 450)]
)
def test_drift_and_fractions_of_a_sample_are_undone(studio, sample_rate, drift_ppm):
    clips = [studio.babble(0, 8), studio.babble(1), studio.babble(2, 0.1)]
    (take,) = studio.takes(clips)
    recording = studio.record(take, sample_rate=sample_rate, drift_ppm=drift_ppm, latency_s=0.3)
    for clip, capture in zip(clips, captures(recording), strict=True):
        expected = clip.resampled(sample_rate).samples * to_gain(-6)
        assert to_db(rms(capture.samples - expected) / rms(expected)) < -30


def test_the_tail_holds_the_reverberation_and_no_marker(studio):
    burst = Audio(np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32), 16000)
    (take,) = studio.takes([burst] * 3, tail_s=0.6)
    for capture in captures(studio.record(take, room=studio.room())):
        assert len(capture.samples) == 17600
        assert rms(capture.samples[8000:8800]) > 0.01
        assert rms(capture.samples[-1600:]) < 1e-5


def test_markers_do_not_ring_into_the_captures_of_a_hall(studio):
    (take,) = studio.takes([studio.babble(0), Audio(np.zeros(16000, np.float32), 16000), studio.babble(1)])
    speech, silence, _ = captures(studio.record(take, room=studio.room(rt60_s=0.8, direct_db=-5)))
    assert to_db(rms(silence.samples) / rms(speech.samples)) < -40


def test_only_ok_clips_are_cut(studio, take, air):
    recording = studio.record(
        take, **air, faults=[{"start_s": take.slots[4].start_s + 0.5, "duration_s": 0.05}]
    )
    alignment = align(recording.path, [take])
    clip_ids = [placement.clip_id for placement, _ in cut(recording.path, alignment, [take])]
    assert clip_ids == [f"clip-{number}" for number in range(12) if number != 4]


def test_the_manuals_example_prints_each_clip(recording, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/alignment.md").read_text(encoding="utf-8")
    shutil.copytree(recording.take.folder, tmp_path / "run/takes" / recording.take.name)
    shutil.copy(recording.path, tmp_path / "memo.m4a")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out.split()[::3] == [slot.clip_id for slot in recording.take.slots]
