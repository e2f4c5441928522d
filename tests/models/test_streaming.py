import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.io.audio import Audio, rms, to_db
from harness.models import open_model
from harness.models.context import floor_noise
from harness.models.stream import StreamSpec

RATE = 16_000
STREAM = "stream: {chunk_samples: 1600, label: beep}"
LISTENER = '''
import numpy as np

class Beeps:
    """Wakes three chunks after a loud one."""

    def reset(self):
        self.levels, self.heard = [0.0] * 3, []

    def __call__(self, chunk):
        assert chunk.dtype == np.float32 and chunk.shape == (1600,)
        self.heard.append(chunk.copy())
        self.levels.append(float(np.abs(chunk).max()))
        chunk[:] = 0
        return ANSWER
'''


@pytest.fixture
def own(tmp_path, write_spec):
    def open_own(answer="self.levels.pop(0)", keys=STREAM, source=LISTENER):
        (tmp_path / "wake.py").write_text(source.replace("ANSWER", answer))
        return open_model(write_spec(f"{{python: 'wake.py:Beeps', sample_rate: 16000, {keys}}}"))

    return open_own


def beeps(seconds, at_s, rate=RATE, level=0.8):
    time_s = np.arange(round(seconds * rate)) / rate
    is_on = np.any([(time_s >= start) & (time_s < start + 0.05) for start in at_s], axis=0)
    return (is_on * level * np.sin(2 * np.pi * 500 * time_s)).astype(np.float32)


def test_a_wake_is_one_event_until_its_refractory_time_is_over():
    stream = StreamSpec(chunk_samples=1600, label="beep", refractory_s=1)
    scores = np.zeros(50)
    scores[[4, 5, 6, 13, 14, 40]] = [0.5, 0.9, 0.9, 0.9, 0.6, 0.49]
    assert stream.wakes(scores, RATE).tolist() == [0.5, 1.5]
    assert stream.wakes(scores, RATE, threshold=0.7).tolist() == [0.6]
    assert stream.wakes(scores[:0], RATE).tolist() == []


@given(st.lists(st.floats(0, 1), max_size=60), st.floats(0, 1), st.floats(0, 1))
def test_a_lower_threshold_never_gives_fewer_wakes(scores, a, b):
    stream = StreamSpec(chunk_samples=1600, label="beep", refractory_s=0.5)
    low, high = (stream.wakes(np.array(scores), RATE, threshold) for threshold in sorted([a, b]))
    assert len(low) >= len(high)


@pytest.mark.parametrize(("rate", "block"), [(RATE, 777), (RATE, 10**6), (44_100, 5000)])
def test_a_recording_gives_the_same_wakes_in_any_blocks_at_any_rate(own, rate, block):
    model, samples = own(), beeps(30.05, [1.02, 12.72, 25.02], rate)
    kept = samples.copy()
    scores = model.listen(Audio(samples[at : at + block], rate) for at in range(0, len(samples), block))
    assert len(scores) == 300
    assert model.stream.wakes(scores, RATE) == pytest.approx([1.4, 13.1, 25.4])
    assert np.array_equal(samples, kept)


def test_an_empty_recording_has_no_scores(own):
    assert len(own().listen([])) == len(own().listen([Audio(np.zeros(10, np.float32), RATE)])) == 0


def test_a_clip_is_heard_to_its_late_wake_and_leaves_nothing_behind(own):
    model = own()
    clips = torch.from_numpy(np.stack([beeps(0.5, [0.44]), beeps(0.5, [0.2], level=0.1)]))
    assert model.predict(clips) == ["beep", "other"]
    assert model.try_out([Audio(clip.numpy(), RATE) for clip in clips]).gives_scores
    assert model.heard_samples is None
    assert [model.answer(label) for label in ("beep", "stop")] == [0, 1]
    assert model.spec.label_matches("other", "stop")
    assert not model.spec.label_matches("beep", "stop")


def test_a_bare_clip_is_heard_amid_its_own_noise_and_a_capture_as_it_is(own):
    clip = 0.01 * torch.randn(1, 4 * RATE, generator=torch.Generator().manual_seed(0))
    model = own()
    model(clip)
    heard = np.concatenate(model._backend.call.heard)
    assert np.array_equal(heard[2 * RATE : 6 * RATE], clip[0])
    assert [to_db(rms(part)) for part in (heard[: 2 * RATE], heard[6 * RATE :])] == pytest.approx(
        [-40] * 2, abs=2
    )

    in_context = open_model(model.spec.in_context())
    in_context(clip)
    assert np.array_equal(np.concatenate(in_context._backend.call.heard), clip[0])
    assert in_context.spec.key() != model.spec.key()


def test_a_tone_does_not_outlast_its_clip():
    hum = 0.1 * np.sin(np.arange(RATE) * 0.7) + 0.001 * np.random.default_rng(0).standard_normal(RATE)
    assert to_db(rms(floor_noise(hum.astype(np.float32), RATE))) < -50


@pytest.mark.parametrize(("score", "label"), [(0.5, "beep"), (np.nextafter(0.5, 0), "other"), (7, "beep")])
def test_a_clip_wakes_exactly_when_the_stream_does(own, score, label):
    assert own(repr(float(score))).predict(torch.zeros(1, 100)) == [label]


@pytest.mark.parametrize(
    ("answer", "keys"),
    [
        ("np.float32(0.75)", STREAM),
        ("np.array([[0.75]])", STREAM),
        ("{'alexa': 0.75}", STREAM),
        ("{'a': 0.1, 'b': 0.75}", f"output: b, {STREAM}"),
        ("[0.25, 0.75]", f"labels: [rest, beep], {STREAM}"),
        ("np.log([3, 1])", "labels: [beep, rest], stream: {chunk_samples: 1600, label: beep, softmax: true}"),
    ],
)
def test_a_score_may_come_in_any_usual_form(own, answer, keys):
    assert own(answer, keys).listen([Audio(np.zeros(3200, np.float32), RATE)]) == pytest.approx([0.75] * 2)


def test_scores_are_averaged(own):
    model = own("1.0", "stream: {chunk_samples: 1600, label: beep, average_chunks: 4}")
    assert model.listen([Audio(np.zeros(8000, np.float32), RATE)]).tolist() == [0.25, 0.5, 0.75, 1, 1]


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ("float('nan')", "NaN"),
        ("None", "returned None"),
        ("'beep'", "must return a score"),
        ("[0.1, 0.9]", "2 scores a chunk"),
        ("1 / 0", r"ZeroDivisionError(?s:.*)wake\.py"),
    ],
)
def test_a_failure_is_never_a_score(own, answer, complaint):
    with pytest.raises(InputError, match=complaint):
        own(answer).listen([Audio(np.zeros(3200, np.float32), RATE)])


def test_a_reset_that_forgets_nothing_is_refused(own):
    source = LISTENER.replace(
        "    def reset(self):", "    reset = lambda self: None\n    def __init__(self):"
    )
    with pytest.raises(InputError, match=r"reset\(\)"):
        own("len(self.heard) / 10000", source=source).try_out([Audio(beeps(1, [0.5]), RATE)])


def test_a_classifier_of_clips_listens_through_a_sliding_window(own):
    source = "Beeps = lambda: lambda clips: clips.abs().amax(1)"
    model = own(keys=f"input_samples: 4800, {STREAM}", source=source)
    scores = model.listen([Audio(beeps(20, [12.72]), RATE)])
    assert np.flatnonzero(scores > 0.5).tolist() == [127, 128, 129]
    assert model.predict(torch.from_numpy(beeps(3, [2.9]))[None]) == ["beep"]
    with pytest.raises(InputError, match="keeps no state"):
        own(source=source)
    with pytest.raises(InputError, match="miss a part"):
        own(keys=f"input_samples: 800, {STREAM}", source=source)


def test_keys_that_cannot_stream_are_refused(write_spec):
    with pytest.raises(InputError, match="does not work with `url`"):
        write_spec(f"{{url: 'http://127.0.0.1/', {STREAM}}}")
