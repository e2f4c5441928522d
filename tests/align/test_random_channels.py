"""Properties that hold under any channel. The seeds are fixed, so a failure can be replayed."""

from functools import partial

import numpy as np
import pytest

from harness.align import align
from harness.io.audio import read_audio
from harness.takes import Source, write_takes


def draw_channel(studio, rng):
    always = {
        "room": studio.room(int(rng.integers(1000)), rng.uniform(0.1, 0.8), rng.uniform(-6, 10)),
        "snr_db": rng.uniform(0, 30),
        "drift_ppm": rng.uniform(-200, 200),
        "latency_s": rng.uniform(-5, 3),
        "polarity": int(rng.choice([-1, 1])),
        "sample_rate": int(rng.choice([8000, 16000, 22050])),
        "dropouts": int(rng.integers(3)),
    }
    sometimes = {
        "codec": str(rng.choice(["aac", "opus"])),
        "band_hz": (300, 3400),
        "agc_db": 12,
        "gate_db": -15,
        "noise_suppression_db": 15,
        "headroom_db": 0,
        "reflection_db": 4,
    }
    channel = always | {key: value for key, value in sometimes.items() if rng.random() < 0.25}
    # Zeros that replace a shut gate's silence change nothing, so they leave nothing to find.
    return channel | {"dropout_kinds": ["lost", "inserted"] + ["zeroed"] * ("gate_db" not in channel)}


def check(recording, alignment):
    """No `ok` clip is misplaced or broken. Return how many intact clips were not `ok`."""
    errors_ms = recording.errors_ms(alignment)
    intact = {
        number
        for number, slot in enumerate(recording.take.slots)
        if recording.truth.intact(slot.start_s, slot.start_s + slot.duration_s)
    }
    assert set(errors_ms) <= intact
    assert max(errors_ms.values()) < 0.5
    return len(intact - set(errors_ms))


@pytest.mark.parametrize("seed", range(40))
def test_ok_clips_are_whole_and_in_place_and_few_others_are_lost(studio, seed):
    rng = np.random.default_rng(seed)
    takes = studio.takes([studio.babble(100 * seed + n, rng.uniform(0.3, 2)) for n in range(10)])
    recording = studio.record(takes[0], seed, **draw_channel(studio, rng))
    assert check(recording, align(recording.path, takes)) <= len(recording.truth.faults)


@pytest.mark.parametrize("room", ["booth_0_0_3", "meeting_0_0_5", "lecture_0_0_6", "stairway_0_1_3_90"])
def test_real_speech_through_measured_rooms(studio, data, room):
    paths = sorted(data.glob("speech-commands/*/*"))[::230]
    sources = [Source(str(n), path.name, 1.0, partial(read_audio, path)) for n, path in enumerate(paths)]
    takes = write_takes(studio.path(), sources, condition="default", sample_rate=16000, gain_db=-12)
    recording = studio.record(
        takes[0], room=data / f"rooms/{room}.flac", snr_db=10, drift_ppm=150, latency_s=1
    )
    assert check(recording, align(recording.path, takes)) == 0
