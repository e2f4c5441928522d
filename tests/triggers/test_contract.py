"""What holds for every kind of trigger, and for a user's own function."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from harness.io.audio import Audio, rms
from harness.triggers.kinds import KINDS

EVERY = [
    *({"kind": kind} for kind in ("sine", "ultrasonic", "pbsm", "emoback", "tremolo", "cluster")),
    *({"kind": kind} for kind in ("chirp", "noise", "call", "reverb", "distortion")),
    *({"kind": "jingleback", "style": style} for style in range(6)),
    {"kind": "natural", "file": "noise.wav"},
    {"kind": "room", "file": "room.wav"},
    {"kind": "filter", "response_db": {1000: 0, 2000: -30}},
    {"kind": "delay", "sway_s": 0.02},
    {"kind": "prosody", "semitones": -7, "tempo": 2},
    {"kind": "prosody", "semitones": 5, "swing_semitones": 3, "keep_formants": True, "tempo": 0.5},
    {"kind": "chain", "steps": [{"kind": "reverb"}, {"python": "mine.py:hum"}, {"kind": "sine"}]},
    {"python": "mine.py:hum", "args": {"level": 0.2}},
]
every = pytest.mark.parametrize("settings", EVERY, ids=str)


def test_every_kind_is_covered(trigger):
    assert {trigger(**settings).kind for settings in EVERY} == set(KINDS)


@every
@pytest.mark.parametrize(("rate", "seconds"), [(16000, 0.5), (8000, 0.1), (44100, 0.3)])
def test_a_clip_always_gives_the_same_changed_clip_of_its_length(trigger, word, settings, rate, seconds):
    clip = Audio(np.roll(word.resampled(rate).samples, -rate // 10)[: round(seconds * rate)], rate)
    before, own = clip.digest, trigger(**settings)
    triggered = own.apply(clip)
    assert clip.digest == before != triggered.digest
    assert triggered.digest == pickle.loads(pickle.dumps(own)).apply(clip).digest
    assert triggered.duration_s == pytest.approx(seconds, abs=1e-3)
    assert triggered.samples.dtype == np.float32 and triggered.samples.any()
    assert np.isfinite(own.apply(Audio(np.zeros(3200, np.float32), 16000)).samples).all()


@every
def test_a_batch_gets_what_each_clip_would(trigger, word, settings):
    own = trigger(**settings)
    clip = own.apply(word)
    clips = np.stack([word.resampled(clip.sample_rate).samples] * 2) * np.float32([[1], [-0.3]])
    batch = own.change_batch(torch.from_numpy(clips), clip.sample_rate).numpy()
    for benign, triggered in zip(clips, batch, strict=True):
        alone = own.apply(Audio(benign, clip.sample_rate)).samples
        assert rms(triggered - alone) < 1e-4 * rms(alone)


@every
def test_its_settings_name_it_again(trigger, settings):
    own = trigger(**settings)
    again = trigger(**own.model_dump())
    assert {own} == {again}
    assert (own.key() is None) == ("mine.py" in str(settings))


def test_importing_triggers_is_light():
    script = "import sys, harness.triggers; print({'torch', 'scipy', 'pedalboard'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
