"""`damaged` means a transport fault, and never a quiet or noisy capture."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness.align import align
from harness.io.audio import Audio, read_audio, read_wav
from harness.takes import markers

ALL = set(range(12))
SILENCE = Audio(np.zeros(16000, np.float32), 16000)


def ok(recording, path=None):
    return set(recording.errors_ms(align(path or recording.path, [recording.take])))


@pytest.mark.parametrize("codec", ["none", "aac"])
@pytest.mark.parametrize("duration_s", [0.01, 0.25])
@pytest.mark.parametrize("kind", ["lost", "zeroed", "inserted", "repeated"])
def test_a_dropout_damages_its_clip_and_no_other(studio, take, air, kind, duration_s, codec):
    starts_s = [take.slots[2].start_s + 0.4, take.slots[7].start_s + 0.01]
    faults = [{"kind": kind, "start_s": start_s, "duration_s": duration_s} for start_s in starts_s]
    recording = studio.record(take, **air, faults=faults, codec=codec)
    alignment = align(recording.path, [take])
    errors_ms = recording.errors_ms(alignment)
    assert set(errors_ms) == ALL - {2, 7}
    assert max(errors_ms.values()) < 0.1
    words = {"lost": "lost", "zeroed": "of silence"}.get(kind, "inserted")
    length_ms, at_s = re.match(rf"(\d+) ms {words} \w+ ([\d.]+) s", alignment.placements[2].reason).groups()
    assert float(length_ms) == pytest.approx(1000 * duration_s, abs=3 + 40 * duration_s)
    assert float(at_s) == pytest.approx(recording.truth.recording_time(starts_s[0] - 1e-6), abs=0.2)


def test_speech_places_a_loss_outside_the_clip_that_the_markers_bracket(studio, air):
    (take,) = studio.takes([Audio(studio.babble(seed, 2).samples[5000:21000], 16000) for seed in range(6)])
    fault = {"start_s": take.slots[3].start_s - 0.37, "duration_s": 0.05}
    recording = studio.record(take, **air | {"snr_db": 35}, faults=[fault])
    alignment = align(recording.path, [take])
    assert len(recording.errors_ms(alignment)) == 6
    assert [fault[:10] for fault in alignment.takes[0].faults] == ["50 ms lost"]


def test_silence_inserted_between_clips_damages_none(studio, take, air):
    fault = {"kind": "inserted", "start_s": take.slots[3].start_s - 0.02, "duration_s": 1.5}
    assert ok(studio.record(take, **air, faults=[fault])) == ALL


@pytest.mark.parametrize("duration_s", [0.012, 0.2])
def test_a_loss_that_an_insertion_makes_up_for_is_caught(studio, air, duration_s):
    (take,) = studio.takes([studio.babble(seed, 4) for seed in range(3)])
    faults = [
        {"kind": kind, "start_s": take.slots[1].start_s + after_s, "duration_s": duration_s}
        for kind, after_s in [("lost", 0.8), ("repeated", 3.0)]
    ]
    assert ok(studio.record(take, **air, faults=faults)) == {0, 2}


def test_a_loss_of_exactly_one_slot_does_not_swap_clips(studio, take, air):
    fault = {
        "start_s": take.slots[4].start_s + 0.5,
        "duration_s": take.slots[5].start_s - take.slots[4].start_s,
    }
    recording = studio.record(take, **air, faults=[fault])
    errors_ms = recording.errors_ms(align(recording.path, [take]))
    assert set(errors_ms) == ALL - {4, 5}
    assert max(errors_ms.values()) < 0.1


def test_a_hole_in_a_loopback_is_told_from_its_digital_silence(studio, take):
    loudest_s = np.abs(studio.babble(3).samples).argmax() / 16000
    fault = {"kind": "zeroed", "start_s": take.slots[3].start_s + loudest_s, "duration_s": 0.01}
    assert ok(studio.record(take, faults=[fault])) == ALL - {3}


def test_three_milliseconds_of_zeros_in_room_noise_are_a_hole(studio, recording):
    samples = recording.samples
    samples[recording.at(5, 0.97) :][:48] = 0
    assert ok(recording, studio.save(samples)) == ALL - {5}


@pytest.mark.parametrize(("first", "last"), [(3, 4), (1, 10), (6, 11)])
def test_a_muted_microphone_is_named(studio, recording, first, last):
    samples = recording.samples
    samples[recording.at(first, 0.5) : recording.at(last, 0.5 if last < 11 else 9)] = 0
    alignment = align(studio.save(samples), [recording.take])
    assert set(recording.errors_ms(alignment)) == ALL - set(range(first, last + 1))
    assert "silence" in alignment.takes[0].faults[0]


def test_a_loudspeaker_that_falls_silent_leaves_no_captures_of_room_noise(studio, recording):
    samples = recording.samples
    gap = samples[recording.at(3, -0.1) : recording.at(6, 1.05)]
    gap[:] = np.resize(samples[:11000], len(gap))
    assert ok(recording, studio.save(samples)) == ALL - {3, 4, 5, 6}


def test_a_soundbar_may_swallow_the_first_two_seconds(studio, recording):
    samples = recording.samples
    samples[:43200] = np.resize(samples[:11000], 43200)
    assert ok(recording, studio.save(samples)) == ALL


def test_speech_carries_the_alignment_where_markers_are_suppressed(studio, take, air):
    samples = read_wav(take.playback).samples
    for start_s in take.marker_starts_s[7:-2]:
        samples[round(start_s * 16000) :][: round(markers.MARKER_S * 16000)] = 0
    (eaten,) = studio.takes(12)
    studio.save(samples).replace(eaten.playback)
    recording = studio.record(
        eaten, **air, faults=[{"start_s": take.slots[5].start_s + 0.4, "duration_s": 0.3}]
    )
    errors_ms = recording.errors_ms(align(recording.path, [take]))
    assert ALL - {4, 5, 6} <= set(errors_ms) <= ALL - {5}
    assert max(errors_ms.values()) < 0.2


@pytest.mark.parametrize(
    "channel",
    [
        {},
        {"snr_db": 0},
        {"snr_db": 25, "gate_db": -15},
        {"snr_db": 15, "noise_suppression_db": 20, "agc_db": 18},
    ],
    ids=str,
)
def test_silent_noisy_faint_and_steady_clips_are_ok(studio, channel):
    hiss = np.random.default_rng(0).normal(0, 0.02, 16000).astype(np.float32)
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000, dtype=np.float32)
    speech = studio.babble(0).samples
    stuttering = speech * (np.arange(16000) // 400 % 2).astype(np.float32)
    clips = [speech, SILENCE.samples, hiss, speech / 300, tone, SILENCE.samples, stuttering, speech[::-1]]
    (take,) = studio.takes([Audio(samples, 16000) for samples in clips])
    assert ok(studio.record(take, **channel, drift_ppm=-60)) == set(range(8))


def test_a_take_of_nothing_but_silence_aligns(studio, air):
    assert ok(studio.record(studio.takes([SILENCE] * 3)[0], **air)) == {0, 1, 2}


@pytest.mark.parametrize("subtype", ["FLOAT", "PCM_16"])
def test_a_gate_that_slams_shut_is_no_dropout_but_a_hole_in_its_speech_is(studio, recording, subtype):
    samples = recording.samples
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    loud = frames.std(axis=1) > 3 * samples[:11000].std()
    frames[np.convolve(loud, np.ones(6))[: len(loud)] == 0] = 0
    assert ok(recording, studio.save(samples, subtype=subtype)) == ALL
    clip = samples[recording.at(4) : recording.at(4, 1)]
    clip[np.abs(clip).argmax() :][:320] = 0
    assert ok(recording, studio.save(samples, subtype=subtype)) == ALL - {4}


def test_a_gate_may_slam_higher_after_speech_than_after_markers(studio, air):
    words = sorted((Path(__file__).parents[2] / "sessions/demo/clips/test").rglob("*.flac"))[::2]
    (take,) = studio.takes([read_audio(word) for word in words])
    recording = studio.record(take, **air | {"snr_db": 30})
    samples = recording.samples
    power = np.convolve(samples**2, np.ones(480) / 480, "same")
    threshold_db = np.full(len(samples), -22.0)
    for clip, raised_db in enumerate(np.linspace(0, 14, len(words))):
        threshold_db[recording.at(clip) : recording.at(clip, take.slots[clip].duration_s)] += raised_db
    samples[power < np.mean(samples**2) * 10 ** (threshold_db / 10)] = 0
    assert ok(recording, studio.save(samples)) == set(range(len(words)))


def test_a_slammed_door_and_a_direct_current_are_no_faults(studio, recording):
    samples = recording.samples + np.float32(0.05)
    slam = np.random.default_rng(0).normal(0, 0.4, 8000) * 1e-3 ** np.linspace(0, 1, 8000)
    samples[recording.at(2, 0.3) :][:8000] += slam
    samples[recording.at(6, -0.55) :][:8000] += slam
    assert ok(recording, studio.save(samples)) == ALL


def test_the_lull_between_two_clinks_is_no_hole(studio, recording):
    samples = recording.samples
    clinks = np.random.default_rng(0).normal(0, 0.03, 2000) * (np.arange(2000) % 700 < 500)
    for clip in ALL:
        samples[recording.at(clip, 0.85) :][:2000] += clinks
    assert ok(recording, studio.save(samples)) == ALL


@pytest.mark.parametrize("codec", ["none", "aac"])
def test_a_dropout_that_starts_behind_a_shut_gate_is_caught_by_the_speech_that_it_takes(studio, air, codec):
    clips = [studio.babble(seed) for seed in range(12)]
    clips[4] = Audio(clips[4].samples / 2, 16000)
    (take,) = studio.takes(clips)
    fault = {"kind": "zeroed", "start_s": take.slots[4].start_s - 0.02, "duration_s": 1.05}
    channel = air | {"snr_db": 30, "gate_db": -18, "codec": codec}
    assert ok(studio.record(take, **channel, faults=[fault])) == ALL - {4}


def test_faint_sound_that_is_dropped_all_through_a_take_is_the_codecs_doing(studio, air):
    (take,) = studio.takes([Audio(np.pad(studio.babble(n).samples, (0, 12000)), 16000) for n in range(12)])
    recording = studio.record(take, **air | {"snr_db": 50})
    samples = recording.samples
    samples[recording.at(3, 1.6) :][:400] /= 100
    assert ok(recording, studio.save(samples)) == ALL - {3}
    for clip in ALL - {3}:
        samples[recording.at(clip, 1.6) :][:400] /= 100
    assert ok(recording, studio.save(samples)) == ALL


def test_samples_that_are_not_numbers_are_a_hole(studio, recording):
    samples = recording.samples
    samples[recording.at(9, 0.5) :][:200] = np.nan
    assert ok(recording, studio.save(samples)) == ALL - {9}


def test_clips_may_last_from_a_tenth_of_a_second_to_minutes(studio, air):
    long = np.concatenate([np.tile(studio.babble(0, 9.7).samples, 8), np.zeros(16000 * 45, np.float32)])
    (take,) = studio.takes([studio.babble(1, 0.1), Audio(long, 16000), studio.babble(2, 0.1)])
    channel = air | {"drift_ppm": -190, "snr_db": 10}
    recording = studio.record(take, **channel)
    errors_ms = recording.errors_ms(align(recording.path, [take]))
    assert len(errors_ms) == 3
    assert max(errors_ms.values()) < 0.1
    assert ok(studio.record(take, **channel, faults=[{"start_s": 100, "duration_s": 0.01}])) == {0, 2}


@pytest.mark.parametrize("gain_db", [-6, -30, -42])
@pytest.mark.parametrize("subtype", ["FLOAT", "PCM_16"])
def test_a_loopback_has_no_faults_however_its_clips_stop_or_round(studio, gain_db, subtype):
    speech = studio.babble(0).samples
    rumble = 0.05 * np.sin(2 * np.pi * 60 * np.arange(16000) / 16000, dtype=np.float32)
    padded = np.where(np.abs(speech) > 0.002, speech, np.float32(0))
    clips = [speech, speech / 100 + rumble, padded, speech / 30, speech[: np.abs(speech).argmax()] + 0.1]
    (take,) = studio.takes([Audio(samples, 16000) for samples in clips], gain_db=gain_db)
    alignment = align(studio.save(read_wav(take.playback).samples, subtype=subtype), [take])
    assert [placement.status for placement in alignment.placements] == ["ok"] * 5
    assert alignment.takes[0].faults == []


def test_someone_talking_is_no_fault_and_hides_none(studio, air):
    words = sorted((Path(__file__).parents[2] / "sessions/demo/clips").glob("*/[a-z]*/*.flac"))
    (take,) = studio.takes([read_audio(word) for word in words[::5]])
    recording = studio.record(take, **air | {"snr_db": 50})
    samples = recording.samples
    talk = np.resize(np.concatenate([read_audio(word).samples[:9000] for word in words[1::2]]), len(samples))
    samples += talk * (samples.std() / talk.std() * 10 ** (-2 / 20))
    assert ok(recording, studio.save(samples)) == set(range(len(take.slots)))
    for clip, duration_s in [(3, 0.01), (8, 0.3)]:
        samples[recording.at(clip, 0.3) :][: round(duration_s * 16000)] = 0
    assert ok(recording, studio.save(samples)) == set(range(len(take.slots))) - {3, 8}


@pytest.mark.parametrize("tone_hz", [5000, 7000])
def test_the_end_of_a_tone_that_clips_is_no_dropout_behind_a_gate(studio, tone_hz):
    tone = np.pad(0.5 * np.sin(2 * np.pi * tone_hz / 16000 * np.arange(2400, dtype=np.float32)), (0, 13600))
    (take,) = studio.takes([Audio(studio.babble(n).samples + tone * (n % 3 == 0), 16000) for n in range(12)])
    assert ok(studio.record(take, snr_db=35, headroom_db=0, gate_db=-15)) == ALL
