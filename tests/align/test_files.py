"""Recordings as phones and people leave them."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import soxr

from harness.align import align, cut
from harness.align.result import Alignment
from harness.errors import InputError
from harness.io.audio import decode, read_audio, read_wav

ALL = set(range(12))
FORMATS = [
    ("m4a", "aac", 44100, "stereo"),
    ("m4a", "alac", 48000, "mono"),
    ("mp3", "libmp3lame", 22050, "mono"),
    ("opus", "libopus", 48000, "mono"),
    ("webm", "libopus", 48000, "stereo"),
    ("3gp", "aac", 8000, "mono"),
    ("caf", "pcm_s16be", 11025, "mono"),
    ("flac", "flac", 96000, "stereo"),
    ("wav", "pcm_mulaw", 8000, "mono"),
    ("mp4", "aac", 32000, "stereo"),
]


def encode(path, samples, codec, sample_rate, layout, video=False):
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("mpeg4", 1, width=32, height=32) if video else None
        stream = container.add_stream(codec, sample_rate, {"aac_coder": "fast"}, layout=layout)
        stream.bit_rate = 32000 * stream.layout.nb_channels
        if pictures:
            container.mux(pictures.encode(av.VideoFrame(32, 32, "yuv420p")) + pictures.encode(None))
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, 16000, sample_rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = sample_rate, 0, Fraction(1, sample_rate)
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def noise(duration_s, seed=0):
    return np.random.default_rng(seed).normal(0, 1e-3, round(duration_s * 16000)).astype(np.float32)


def statuses(alignment):
    return {int(placement.clip_id[5:]): placement.status for placement in alignment.placements}


@pytest.mark.parametrize(("suffix", "codec", "sample_rate", "layout"), FORMATS)
def test_every_format_aligns_and_cuts(studio, recording, suffix, codec, sample_rate, layout):
    path = encode(studio.path(f".{suffix}"), recording.samples, codec, sample_rate, layout, suffix == "mp4")
    alignment = align(path, [recording.take])
    codec_delay_s = alignment.takes[0].offset_s - recording.truth.offset_s
    errors_ms = recording.errors_ms(alignment, codec_delay_s)
    assert abs(codec_delay_s) < 0.01
    assert set(errors_ms) == ALL
    assert max(errors_ms.values()) < 0.1
    assert {len(audio.samples) for _, audio in cut(path, alignment, [recording.take])} == {sample_rate}


def test_an_alignment_survives_json(recording):
    alignment = align(recording.path, [recording.take])
    assert Alignment.model_validate_json(alignment.model_dump_json()) == alignment


def test_the_channel_that_hears_the_take_is_chosen(studio, recording):
    samples = recording.samples
    noisy = samples + 30 * noise(len(samples) / 16000)
    path = studio.save(np.stack([np.zeros_like(samples), noisy, -samples, samples], axis=1))
    best = align(path, [recording.take])
    assert (best.channel, best.takes[0].polarity) == (3, -1)
    assert align(path, [recording.take], channel=2).takes[0].snr_db < best.takes[0].snr_db - 10
    assert align(path, [recording.take], channel=1).takes == []
    mono = cut(recording.path, align(recording.path, [recording.take]), [recording.take])
    np.testing.assert_allclose(
        next(cut(path, best, [recording.take]))[1].samples, next(mono)[1].samples, atol=1e-4
    )
    with pytest.raises(InputError, match="no channel 5"):
        align(path, [recording.take], channel=5)


def test_a_recorder_may_start_minutes_early_amid_chatter(studio, recording):
    chatter = np.tile(studio.babble(99, 10).samples, 15)
    alignment = align(
        studio.save(np.concatenate([chatter, recording.samples, chatter[:99999]])), [recording.take]
    )
    errors_ms = recording.errors_ms(alignment, 150)
    assert set(errors_ms) == ALL
    assert max(errors_ms.values()) < 0.1
    assert alignment.takes[0].faults == []


def test_a_fragment_places_itself_and_its_cut_clips_are_damaged(studio, recording):
    start = recording.at(5, 0.3)
    alignment = align(studio.save(recording.samples[start : recording.at(8, 0.7)]), [recording.take])
    assert statuses(alignment) == {5: "damaged", 6: "ok", 7: "ok", 8: "damaged"}
    assert max(recording.errors_ms(alignment, -start / 16000).values()) < 0.1
    assert "starts inside" in alignment.placements[0].reason
    assert "ends inside" in alignment.placements[-1].reason
    assert alignment.takes[0].offset_s < -10


def test_a_clip_at_the_edge_of_a_fragment_is_ok_only_with_its_outer_marker(studio, recording):
    samples, start, end = recording.samples, recording.at(3, -0.1), recording.at(5, 1.03)
    # Nothing but the marker could show this loss, since the clip opens with silence.
    glitched = np.delete(samples[start:end], np.s_[1700:2100])
    alignment = align(studio.save(glitched), [recording.take])
    assert statuses(alignment) == {3: "damaged", 4: "ok", 5: "damaged"}
    assert "no marker is heard before" in alignment.placements[0].reason
    assert "no marker is heard after" in alignment.placements[2].reason
    whole = studio.save(samples[recording.at(3, -0.62) : recording.at(5, 1.3)])
    assert statuses(align(whole, [recording.take])) == {3: "ok", 4: "ok", 5: "ok"}


def test_a_pause_loses_only_the_clips_that_it_spans(studio, recording):
    samples = recording.samples
    path = studio.save(np.concatenate([samples[: recording.at(2, 0.6)], samples[recording.at(8, 0.4) :]]))
    alignment = align(path, [recording.take])
    assert [number for number, status in statuses(alignment).items() if status == "ok"] == [0, 1, 9, 10, 11]
    assert not {4, 5, 6} & set(statuses(alignment))
    (fault,) = alignment.takes[0].faults
    assert fault.startswith("9.7 s lost")


def test_a_take_that_is_played_again_gives_the_first_sound_copy_of_each_clip(studio, recording):
    stopped = recording.samples[: recording.at(5, 0.5)]
    alignment = align(studio.save(np.concatenate([stopped, noise(4), recording.samples])), [recording.take])
    first, second = recording.errors_ms(alignment), recording.errors_ms(alignment, len(stopped) / 16000 + 4)
    assert len(alignment.placements) == 12
    assert max(first[number] if number < 5 else second[number] for number in ALL) < 0.1
    assert "played again" in alignment.takes[0].faults[0]


def test_one_file_may_span_takes_of_the_same_clips_in_other_rooms_and_any_order(studio, air, tmp_path):
    takes = [studio.takes(3, tmp_path, condition=f"spot-{number}")[0] for number in range(120)]
    heard = [
        studio.record(takes[n], **air | {"room": studio.room(n), "gain_db": -n / 5}) for n in (117, 3, 60)
    ]
    alignment = align(studio.save(np.concatenate([part.samples for part in heard])), takes)
    assert [found.take for found in alignment.takes] == ["take-118", "take-004", "take-061"]
    shift_s = 0
    for part in heard:
        errors_ms = part.errors_ms(alignment, shift_s)
        assert len(errors_ms) == 3
        assert max(errors_ms.values()) < 0.1
        shift_s += len(part.samples) / 16000


def test_another_runs_take_of_the_same_clips_is_unmatched(studio, recording, tmp_path):
    others = [studio.takes(12, tmp_path, salt="another run")[0] for _ in range(30)]
    for path in (recording.path, recording.take.playback):
        alignment = align(path, others)
        assert alignment.takes == alignment.placements == []


@pytest.mark.parametrize("kind", ["speech", "noise", "silence", "tone", "one sample"])
def test_other_audio_is_unmatched(studio, take, kind):
    samples = {
        "speech": lambda: np.concatenate([studio.babble(seed).samples for seed in range(12)]),
        "noise": lambda: noise(60),
        "silence": lambda: np.zeros(80000),
        "tone": lambda: np.sin(np.arange(80000)),
        "one sample": lambda: np.ones(1),
    }[kind]()
    alignment = align(studio.save(samples), [take])
    assert alignment.takes == alignment.placements == []
    assert alignment.duration_s == len(samples) / 16000


@pytest.mark.parametrize("container", ["WAV", "W64"])
@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_a_file_whose_writer_was_killed_keeps_its_clips(recording, tmp_path, container, subtype):
    with soundfile.SoundFile(tmp_path / "open", "w", 16000, 1, subtype, format=container) as file:
        file.write(recording.samples[: recording.at(7, 0.5)])
        file.flush()
        (tmp_path / "killed").write_bytes((tmp_path / "open").read_bytes()[:-1])
    alignment = align(tmp_path / "killed", [recording.take])
    assert set(recording.errors_ms(alignment)) == set(range(7))
    assert len(list(cut(tmp_path / "killed", alignment, [recording.take]))) == 7


def test_corrupt_packets_cost_only_the_clips_around_them(studio, recording):
    path = encode(studio.path(".aac"), recording.samples, "aac", 16000, "mono")
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = b"\xfe" * 600
    path.write_bytes(data[:-77])
    assert 9 <= list(statuses(align(path, [recording.take])).values()).count("ok") <= 12
    with pytest.raises(InputError, match="cannot be read"):
        read_audio(path)


def test_a_file_may_change_its_rate_and_channels_midway(studio, recording):
    split = recording.at(6, 0.5)
    first = encode(studio.path(".aac"), recording.samples[:split], "aac", 16000, "mono")
    second = encode(studio.path(".aac"), recording.samples[split:], "aac", 24000, "stereo")
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert {(len(block), rate) for block, rate in decode(first)} == {(1, 16000)}
    assert set(recording.errors_ms(align(first, [recording.take]))) == ALL - {6}


def test_files_that_cannot_be_recordings_are_named(studio, take, tmp_path):
    (tmp_path / "notes.m4a").write_text("not audio")
    with pytest.raises(InputError, match=r"notes\.m4a cannot be read"):
        align(tmp_path / "notes.m4a", [take])
    with pytest.raises(InputError, match="is empty"):
        align(studio.save(np.zeros(0)), [take])
    with pytest.raises(InputError, match="4000 Hz"):
        align(studio.save(np.zeros(4000), 4000), [take])


@pytest.mark.parametrize("drift_ppm", [-900, 1500, -12_000])
def test_any_drift_is_measured_and_undone(studio, take, drift_ppm):
    stretch, played = 1 + drift_ppm * 1e-6, read_wav(take.playback).samples
    path = studio.save(soxr.resample(played, 1, stretch))
    alignment = align(path, [take])
    assert alignment.takes[0].drift_ppm == pytest.approx(drift_ppm, abs=3)
    for slot, (placement, capture) in zip(take.slots, cut(path, alignment, [take]), strict=True):
        assert placement.start_s == pytest.approx(slot.start_s * stretch, abs=1e-4)
        source = played[round(slot.start_s * 16000) :][: len(capture.samples)]
        assert np.corrcoef(source, capture.samples)[0, 1] > 0.99


def test_drift_is_measured_even_if_no_clip_is_whole(studio, recording):
    samples = recording.samples
    for clip in ALL:
        samples[recording.at(clip, 0.4) :][:800] = 0
    alignment = align(studio.save(soxr.resample(samples, 1, 1.0015)), [recording.take])
    assert set(statuses(alignment).values()) == {"damaged"}
    assert alignment.takes[0].drift_ppm == pytest.approx(1580, abs=3)


@pytest.mark.parametrize(("true_hz", "header_hz"), [(48000, 44100), (16000, 48000), (16000, 8000)])
def test_a_wrong_rate_in_the_header_is_put_right_and_named(studio, recording, true_hz, header_hz):
    path = studio.save(soxr.resample(recording.samples, 16000, true_hz), header_hz)
    alignment = align(path, [recording.take])
    errors_ms = recording.errors_ms(alignment)
    assert len(errors_ms) == 12 and max(errors_ms.values()) < 0.1
    assert alignment.takes[0].faults == [
        f"its header says {header_hz} Hz, but it was recorded at {true_hz} Hz"
    ]
    assert {(audio.sample_rate, audio.duration_s) for _, audio in cut(path, alignment, [recording.take])} == {
        (true_hz, 1)
    }


def quicktime(path, *tracks):
    with av.open(str(path), "w", format="mov") as container:
        layouts = ["mono" if samples.ndim == 1 else "stereo" for samples in tracks]
        streams = [container.add_stream("pcm_f32le", 16000, layout=layout) for layout in layouts]
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", stream.layout.name)
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize("first_coding", [b"fl32", b"apac"])
def test_a_take_on_the_second_sound_track_is_found(studio, recording, first_coding):
    path = quicktime(studio.path(".qta"), studio.babble(0, 3).samples, recording.samples)
    stored = path.read_bytes()
    at = stored.index(b"fl32", stored.rindex(b"moov"))
    path.write_bytes(stored[:at] + stored[at:].replace(b"fl32", first_coding, 2))
    alignment = align(path, [recording.take])
    assert (alignment.sound_track, len(recording.errors_ms(alignment))) == (2, 12)
    whole = cut(recording.path, alignment.model_copy(update={"sound_track": 1}), [recording.take])
    for (_, found), (_, expected) in zip(cut(path, alignment, [recording.take]), whole, strict=True):
        np.testing.assert_array_equal(found.samples, expected.samples)


def test_a_channel_may_be_one_that_only_the_second_sound_track_has(studio, recording):
    path = quicktime(studio.path(".qta"), noise(3), np.outer(recording.samples, np.float32([0, 1])))
    alignment = align(path, [recording.take], channel=2)
    assert (alignment.sound_track, len(recording.errors_ms(alignment))) == (2, 12)
    with pytest.raises(InputError, match="no channel 3"):
        align(path, [recording.take], channel=3)


def test_a_memo_with_no_index_is_named(studio, recording):
    path = quicktime(studio.path(".m4a"), recording.samples)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"has no index .* not finished"):
        align(path, [recording.take])
