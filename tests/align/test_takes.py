import json
import subprocess
import sys

import numpy as np
import pytest

from harness.align import align
from harness.errors import InputError
from harness.io.audio import Audio, read_wav, rms, to_db, to_gain
from harness.rig.simulated import SimulateSpec, simulate
from harness.takes import Source, estimate_duration_s, load_takes, markers, write_takes


def excerpt(take, start_s, duration_s):
    start = round(start_s * take.sample_rate)
    return read_wav(take.playback).samples[start : start + round(duration_s * take.sample_rate)]


def test_the_playlist_says_where_each_clip_is_played(studio, take):
    assert (take.folder / "playlist.csv").read_text().startswith("clip_id,source,start_s,duration_s\n")
    for number, slot in enumerate(take.slots):
        played = excerpt(take, slot.start_s, slot.duration_s)
        np.testing.assert_array_equal(played, studio.babble(number).samples * to_gain(-6))


def test_a_hundred_one_second_clips_take_at_most_1_7_s_each(studio):
    (take,) = studio.takes([studio.babble(0)] * 100)
    assert take.duration_s == read_wav(take.playback).duration_s <= 170
    assert estimate_duration_s([1.0] * 100) == pytest.approx(take.duration_s, abs=0.5)


def test_a_take_has_an_audible_lead_in_and_ends_in_silence(take):
    assert take.slots[0].start_s > 2.5
    assert all(
        to_db(rms(excerpt(take, start_s, 0.3))) > take.marker_db - 4 for start_s in np.arange(0, 2, 0.3)
    )
    assert not excerpt(take, take.duration_s - 0.5, 0.5).any()


def test_markers_are_no_louder_than_the_speech(take):
    speech = np.concatenate([excerpt(take, slot.start_s, slot.duration_s) for slot in take.slots])
    marker = excerpt(take, take.marker_starts_s[3], markers.MARKER_S)
    assert 0.5 * rms(speech) < rms(marker) <= 1.001 * rms(speech)
    assert np.abs(marker).max() < np.abs(speech).max()


def test_takes_are_split_numbered_appended_and_reloaded(studio, tmp_path):
    first = studio.takes(10, tmp_path, max_duration_s=12)
    more = studio.takes([studio.babble(0, 15)], tmp_path, max_duration_s=12, condition="far", tail_s=0.2)
    assert all(take.duration_s <= 12 for take in first)
    assert [slot.clip_id for take in first for slot in take.slots] == [f"clip-{n}" for n in range(10)]
    assert load_takes(tmp_path) == [*first, *more]
    assert [take.name for take in first + more] == [f"take-{n:03d}" for n in range(1, len(first) + 2)]
    assert studio.takes([], tmp_path) == load_takes(tmp_path / "absent") == []


def test_the_code_covers_salt_condition_number_and_playlist(studio, tmp_path):
    base, second = studio.takes(2, tmp_path)[0], studio.takes(2, tmp_path)[0]
    others = [studio.takes(2, salt="x"), studio.takes(2, condition="far"), studio.takes(3), [second]]
    assert len({base.code, *(other[0].code for other in others)}) == 5
    np.testing.assert_array_equal(*(read_wav(take.playback).samples for take in (base, studio.takes(2)[0])))


def test_a_gain_that_would_clip_names_the_clip_and_leaves_nothing(studio, tmp_path):
    loud = Audio(np.full(1600, 0.9, np.float32), 16000)
    with pytest.raises(InputError, match=r"1\.wav would clip.*Lower the gain by at least 2\.1 dB"):
        studio.takes([studio.babble(0, 0.1), loud], tmp_path, gain_db=3)
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_take_is_absent(studio, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    sources = [*studio.sources(2), Source("last", "last.wav", 1.0, interrupt)]
    with pytest.raises(KeyboardInterrupt):
        write_takes(
            tmp_path, sources, condition="", sample_rate=16000, gain_db=-6, marker_db=-30, max_duration_s=7.5
        )
    assert [path.name for path in tmp_path.iterdir()] == ["take-001"]


def test_a_full_disk_is_an_os_error_and_leaves_nothing(studio, take, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(OSError, match="full disk"):
            studio.takes(3, tmp_path)
        with pytest.raises(OSError, match="full disk"):
            simulate(take.playback, SimulateSpec(), 0, tmp_path / "heard.wav")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_deleted_playback_is_named(studio):
    (take,) = studio.takes(1)
    recording = studio.record(take)
    take.playback.unlink()
    for needs_it in (lambda: studio.record(take), lambda: align(recording.path, [take])):
        with pytest.raises(InputError, match=r"playback\.wav cannot be read"):
            needs_it()


def test_a_newer_or_broken_take_is_refused(studio, tmp_path):
    path = studio.takes(1, tmp_path)[0].folder / "take.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        load_takes(tmp_path)
    path.write_text("{")
    with pytest.raises(InputError, match=r"take\.json cannot be read"):
        load_takes(tmp_path)


def test_reading_takes_and_alignments_does_not_import_scipy():
    code = "import sys, harness.takes, harness.align.result; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
