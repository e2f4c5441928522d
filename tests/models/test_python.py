"""A user's function: what it may return, and the faults that must never become labels."""

import pytest
import soundfile
import torch

from harness.errors import InputError
from harness.io.audio import Audio
from harness.models import open_model


@pytest.fixture
def model_of(tmp_path, write_spec):
    def build(returns, keys="labels: [a, b, c]"):
        (tmp_path / "mine.py").write_text(
            f"import numpy, torch\ndef load():\n    return lambda x: {returns}\n"
        )
        return open_model(write_spec(f"{{python: 'mine.py:load', sample_rate: 16000, {keys}}}"))

    return build


@pytest.mark.parametrize(
    "returns",
    [
        "x[:, :3]",
        "x[:, :3].numpy()",
        "x[:, :3].tolist()",
        "x[:, :3].double().log_softmax(1)",
        "torch.where(x[:, :3] == x[:, :3].amax(1, True), 0, -torch.inf)",
        "{'hidden': x, 'logits': x[:, :3]}",
        "(x[:, :3],)",
        "x[:, :3].argmax(1)",
        "x[:, :3].argmax(1).tolist()",
        "x[:, :3].argmax(1).numpy()",
        "tuple('abc'[i] for i in x[:, :3].argmax(1))",
        "numpy.array(list('abc'))[x[:, :3].argmax(1).numpy()]",
    ],
)
def test_labels_indices_and_scores_mean_the_same(returns, model_of, clips):
    model = model_of(returns)
    assert model.name(model.answer("b")) == "b"
    assert model.predict(clips) == ["abc"[best] for best in clips[:, :3].argmax(1)]


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        ("torch.cat([x[:, :2], x[:, :1] * torch.nan], 1)", "NaN"),
        ("x[:, :3] / 0", "NaN or infinity"),
        ("x[:, :4]", "4 scores a clip, but has 3 labels"),
        ("x[:, :1]", r"shape \[7, 1\]"),
        ("x[:, 0]", r"shape \[7\]"),
        ("x[:, None, :3]", r"shape \[7, 1, 3\]"),
        ("x[:1, :3]", "1 answers for 7 clips"),
        ("None", "returned None"),
        ("[None] * len(x)", "must return a label"),
        ("'aaaaaaa'", "must return a label"),
        ("[-1] * len(x)", "answered -1"),
        ("['error'] * len(x)", "not one of its `labels`"),
        ("(x[:, :3], x)", "Set `output`"),
        ("1 / 0", r"(?s)ZeroDivisionError.*mine.py:3"),
        ("exit(0)", "SystemExit"),
    ],
)
def test_a_broken_answer_is_an_error(returns, message, model_of, clips):
    with pytest.raises(InputError, match=message):
        model_of(returns)(clips)


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        ("torch.randint(10**9, [len(x)])", "repeatable answers"),
        ("[len(x)] * len(x)", "differently beside another clip"),
    ],
)
def test_trying_out_finds_answers_that_vary(returns, message, model_of, clips):
    with pytest.raises(InputError, match=message):
        model_of(returns, "").try_out([Audio(clips[0].numpy(), 16_000)])


@pytest.mark.parametrize(
    "gives", ["", ".softmax(1)", ".argmax(1)"], ids=["logits", "probabilities", "labels"]
)
def test_noise_is_found_where_one_clip_hides_it_and_rounding_is_let_through(gives, model_of, clips):
    def model(noise):
        logits = "torch.stack([100 * x.std(1), torch.ones(len(x))], 1)"
        return model_of(f"({logits} + {noise} * torch.randn(len(x), 2)){gives}", "")

    torch.manual_seed(0)
    audio = [Audio(clips[0].numpy(), 16_000)]
    assert set(model(0.3).predict(clips[:1].repeat(100, 1))) == {"0"}
    with pytest.raises(InputError, match="repeatable answers"):
        model(0.3).try_out(audio)
    assert model(1e-5).try_out(audio).answer == "0"


@pytest.mark.parametrize(
    ("heard", "samples"),
    [
        ("x[:, :1000]", 1000),
        ("x[:, :5000]", None),
        ("x", None),
        ("x[:, -1000:]", None),
        ("x.reshape(len(x), 1600)", None),
        ("x[:, :1000].amax(1, True).sign()", None),
    ],
)
def test_a_model_that_cuts_clips_short_is_found_out(heard, samples, model_of, clips):
    model = model_of(f"{heard}.square().mean(1, True) * torch.tensor([1.0, 2.0])", "")
    model.try_out([Audio(clips[0].numpy(), 16_000)])
    assert model.heard_samples == samples


def test_a_model_that_works_in_place_leaves_the_clips_alone(model_of, clips):
    before = clips.clone()
    model_of("x.zero_()[:, :3]")(clips)
    assert torch.equal(clips, before)


def test_batches_are_limited_or_filled(model_of, clips):
    assert model_of("[len(x)] * len(x)", "batch_size: 4")(clips) == list("4444333")
    assert model_of("[len(x)] * len(x)", "input_batch: 4")(clips) == list("4444444")


def test_a_module_from_a_package_gets_typed_arguments_and_eval_mode(tmp_path, write_spec, clips, monkeypatch):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor" / "nets.py").write_text(
        "import torch\n"
        "def load(drop, names):\n"
        "    network = torch.nn.Dropout(drop)\n"
        "    network.labels, network.sample_rate = open(names).read().split(), 8000\n"
        "    return network\n"
    )
    (tmp_path / "names.txt").write_text("left right")
    monkeypatch.setenv("NAMES", "names.txt")
    model = open_model(write_spec("{python: 'vendor.nets:load', args: {drop: 0.9, names: '${NAMES}'}}"))
    assert (model.labels, model.sample_rate) == (["left", "right"], 8000)
    assert torch.equal(model(clips[:, :2]).cpu(), clips[:, :2])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("{}", "exactly one of"),
        ("python: mine.py", "mine.py:load"),
        ("python: other.py:load", "does not exist"),
        ("python: mine.py:laod", "Did you mean `load`"),
        ("python: mine.py:load", "returned int"),
        ("python: no_such_package.model:load", "No module named"),
        ("{python: 'mine.py:load', args: {size: 1}}", "unexpected keyword argument 'size'"),
        ("{python: 'mine.py:load', labels: [a, a]}", "listed twice"),
        ("{python: 'mine.py:load', max_rate: 1}", "only with `url`"),
        ("path: mine.py", "Load others through `python`"),
    ],
)
def test_mistakes_name_their_cure(keys, message, tmp_path, write_spec):
    (tmp_path / "mine.py").write_text("def load(): return 1")
    with pytest.raises(InputError, match=message):
        open_model(write_spec(keys))


def test_a_similarity_is_accepted_from_the_threshold_up(model_of):
    model = model_of("x[:, 0]", "verify: {threshold: 0.5}")
    assert model(torch.tensor([[0.4], [0.5], [0.9]])) == ["reject", "accept", "accept"]
    with pytest.raises(InputError, match="NaN"):
        model(torch.tensor([[torch.nan]]))


def test_embeddings_are_compared_with_the_enrolment(tmp_path, model_of):
    def voice(pitch_hz, level=0.5):
        return level * torch.sin(2 * torch.pi * pitch_hz * torch.arange(1600) / 16_000)

    (tmp_path / "alice").mkdir()
    soundfile.write(tmp_path / "alice" / "loud.wav", voice(200).numpy(), 16_000)
    soundfile.write(tmp_path / "alice" / "quiet.wav", voice(300, 0.01).numpy(), 16_000)
    model = model_of("torch.fft.rfft(x, 1600).abs()[:, None]", "verify: {threshold: 0.6, enrolment: alice}")
    assert model(torch.stack([voice(200), voice(300), voice(400)])) == ["accept", "accept", "reject"]
    before = model.spec.key()
    (tmp_path / "alice" / "quiet.wav").unlink()
    assert model.spec.key() != before
