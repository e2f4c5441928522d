"""Features match the libraries that they are named after, and reach a graph in the shape that it takes."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from harness.errors import InputError
from harness.io.audio import Audio
from harness.models import open_model
from harness.models.features import SpectrumSpec
from harness.models.graphs.spectra import Spectra

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
RATE = 16_000
CLIP = torch.randn(1, RATE, generator=torch.Generator().manual_seed(0)) * torch.logspace(-6, -0.7, RATE)
LOGMEL = "features: {kind: logmel, like: tensorflow, bands: 20}"
STREAM = "stream: {chunk_samples: 320, label: word"


def ours(clips=CLIP, full_scale=1, **keys):
    return Spectra(SpectrumSpec(**keys), RATE, "cpu")(clips, full_scale)


def save_onnx(path, nodes, inputs, outputs, constants=None, kind=TensorProto.FLOAT):
    graph = helper.make_graph(
        [helper.make_node(op, given, [made], **options) for op, given, made, options in nodes],
        "network",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.array(value), name) for name, value in (constants or {}).items()],
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)


def save_echo(path, shape, has_batch=True, **options):
    """A graph that returns its input, flattened for each clip."""
    nodes = [("Cast", ["x"], "f", {"to": TensorProto.FLOAT}), ("Reshape", ["f", "flat"], "y", {})]
    save_onnx(path, nodes, {"x": shape}, ["y"], {"flat": [0, -1] if has_batch else [-1]}, **options)


def test_features_equal_torchaudios_and_kaldis():
    audio = pytest.importorskip("torchaudio")
    mel = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 40}
    slaney = mel | {"norm": "slaney", "mel_scale": "slaney", "pad_mode": "constant"}
    to_db, kaldi = audio.transforms.AmplitudeToDB, audio.compliance.kaldi
    logmel, mfcc = {"kind": "logmel", "fft_size": 512}, {"kind": "mfcc", "coefficients": 13, "fft_size": 512}
    for keys, expected in [
        (logmel | {"like": "torchaudio"}, to_db()(audio.transforms.MelSpectrogram(**mel)(CLIP))[0].T),
        (
            logmel | {"like": "torchaudio", "centre": False, "log": "natural", "log_offset": 1e-6},
            (audio.transforms.MelSpectrogram(**mel, center=False)(CLIP) + 1e-6).log()[0].T,
        ),
        (mfcc | {"like": "torchaudio"}, audio.transforms.MFCC(RATE, 13, melkwargs=mel)(CLIP)[0].T),
        (mfcc | {"like": "librosa"}, audio.transforms.MFCC(RATE, 13, melkwargs=slaney)(CLIP)[0].T),
        (mfcc | {"like": "kaldi"}, kaldi.mfcc(CLIP, num_mel_bins=40)),
        (
            logmel | {"like": "kaldi", "full_scale": 32768, "remove_means": True},
            kaldi.fbank(CLIP * 32768, num_mel_bins=40, subtract_mean=True),
        ),
    ]:
        torch.testing.assert_close(ours(**keys)[0], expected, atol=0.005, rtol=0, msg=str(keys))


@pytest.mark.parametrize("like", ["tensorflow", "torchaudio", "librosa", "kaldi"])
def test_a_clips_features_do_not_depend_on_its_batch_and_any_length_has_some(like):
    keys = {"kind": "mfcc", "coefficients": 10, "like": like}
    torch.testing.assert_close(
        ours(torch.cat([CLIP, 100 * CLIP]), **keys)[:1], ours(**keys), atol=1e-3, rtol=0
    )
    assert ours(torch.zeros(1, 5), **keys).isfinite().all()


@pytest.mark.parametrize(
    ("shape", "is_bands_first"),
    [
        (["batch", 98, 20], False),
        ([1, 98, 20, 1], False),
        ([2, 1, 20, 98], True),
        (["batch", 20, "frames"], True),
        ([1, 1960], False),
        (["batch", 1960], False),
        ([98, 20], False),
        (["frames", 20], False),
        ([20, 98], True),
    ],
)
def test_features_reach_a_graph_in_its_own_layout(shape, is_bands_first, tmp_path, write_spec):
    save_echo(tmp_path / "m.onnx", shape, has_batch=len(shape) > 2 or shape[1] == 1960)
    model, clips = (
        open_model(write_spec(f"{{path: m.onnx, {LOGMEL}}}")),
        torch.cat([CLIP, -CLIP / 2, CLIP.flip(1)]),
    )
    expected = ours(clips, kind="logmel", like="tensorflow", bands=20)
    torch.testing.assert_close(model.raw(clips), (expected.mT if is_bands_first else expected).flatten(1))
    assert model.input_samples == (None if "frames" in shape else RATE)


class Flatten(torch.nn.Module):
    def forward(self, features):
        return features.flatten(1)


@pytest.mark.parametrize(("name", "keys"), [("m.pt2", ""), ("m.pt", "input_shape: [-1, 1, 20, 98],")])
def test_torchs_formats_take_features_too(name, keys, tmp_path, write_spec):
    example = torch.zeros(1, 1, 20, 98)
    if keys:
        torch.jit.save(torch.jit.trace(Flatten(), example), tmp_path / name)
    else:
        torch.export.save(torch.export.export(Flatten(), (example,)), tmp_path / name)
    model = open_model(write_spec(f"{{path: {name}, trust: true, device: cpu, {keys} {LOGMEL}}}"))
    torch.testing.assert_close(
        model.raw(CLIP), ours(kind="logmel", like="tensorflow", bands=20).mT.flatten(1)
    )


@pytest.mark.parametrize(
    ("shape", "keys", "complaint"),
    [
        ([1, 98, 64], LOGMEL, "frames of 20 features"),
        ([1, 20, 20], LOGMEL, "features.order"),
        ([1, 101, 20], f"input_samples: 16000, {LOGMEL}", "takes 101 frames.*`centre`"),
        ([1, 98, 40], "features: {kind: logmel, like: kaldi, high_hz: 9000}", "at most 8000 Hz"),
        ([1, 98, 40], "features: {kind: logmel, like: kaldi, fft_size: 256}", "400 samples"),
        ([1, 98, 13], "features: {kind: mfcc, like: kaldi}", "give `coefficients`"),
        ([1, 98, 40], "features: {kind: logmel}", "like"),
        ([1, 16, 96], "features: openwakeword", "Add `stream`"),
        ([1, 16, 96], f"features: openwakeword, {STREAM}}}", "melspectrogram.onnx beside"),
    ],
)
def test_features_that_do_not_fit_are_refused(shape, keys, complaint, tmp_path, write_spec):
    save_echo(tmp_path / "m.onnx", shape)
    with pytest.raises(InputError, match=complaint):
        open_model(write_spec(f"{{path: m.onnx, {keys}}}"))


@pytest.mark.parametrize("shape", [[1600], ["samples"], [1600, 1]])
def test_a_waveform_needs_no_batch_axis(shape, tmp_path, write_spec, clips):
    save_echo(tmp_path / "m.onnx", shape, has_batch=False)
    assert torch.equal(open_model(write_spec("path: m.onnx")).raw(clips), clips)


def test_a_graph_made_for_16_bit_values_gets_them(tmp_path, write_spec):
    save_echo(tmp_path / "floats.onnx", [1, 3])
    save_echo(tmp_path / "shorts.onnx", [1, 3], kind=TensorProto.INT16)
    clip = torch.tensor([[0.5, -1, 2]])
    assert open_model(write_spec("{path: floats.onnx, full_scale: 32768}")).raw(clip).tolist() == [
        [16384, -32768, 65536]
    ]
    assert open_model(write_spec("path: shorts.onnx")).raw(clip).tolist() == [[16384, -32768, 32767]]


@pytest.mark.parametrize(("shape", "has_batch"), [(["batch", 2], True), ([2], False)])
def test_a_single_output_is_the_second_labels_score(shape, has_batch, tmp_path, write_spec):
    nodes = [("ReduceMax", ["x"], "y", {"axes": [-1], "keepdims": int(has_batch)})]
    save_onnx(tmp_path / "m.onnx", nodes, {"x": shape}, ["y"])
    clips = torch.tensor([0, 0.49, 0.5, 0.7, 1])[:, None].repeat(1, 2)

    def labels(keys, clips=clips):
        return "".join(open_model(write_spec(f"{{path: m.onnx, {keys}}}")).predict(clips))

    assert labels("labels: [n, Y]") == "nnYYY"
    assert labels("labels: [n, Y], threshold: 0.8") == "nnnnY"
    assert labels("labels: [n, Y], threshold: 0", 10 * clips - 6) == "nnnYY"
    with pytest.raises(InputError, match="0 for a logit"):
        labels("labels: [n, Y]", 10 * clips - 6)
    with pytest.raises(InputError, match="list two `labels`"):
        labels("")


def test_a_graph_is_handed_its_state_until_a_reset(tmp_path, write_spec):
    nodes = [
        ("ReduceMax", ["x"], "peak", {}),
        ("Add", ["peak", "h"], "hn", {}),
        ("Identity", ["hn"], "y", {}),
    ]
    save_onnx(tmp_path / "m.onnx", nodes, {"h": ["batch", 1], "x": ["batch", "samples"]}, ["hn", "y"])
    model = open_model(write_spec(f"{{path: m.onnx, {STREAM}, state: {{h: hn}}}}}}"))
    for _ in range(2):
        assert model.listen([Audio(np.full(960, 0.25, np.float32), RATE)]).tolist() == [0.25, 0.5, 0.75]
    with pytest.raises(InputError, match=r"inputs h, x.*stream\.state"):
        open_model(write_spec(f"{{path: m.onnx, {STREAM}}}}}"))
    with pytest.raises(InputError, match="outputs hn, y, but"):
        open_model(write_spec(f"{{path: m.onnx, {STREAM}, state: {{h: c}}}}}}")).predict(CLIP)


def test_a_streamed_graph_gets_the_frames_that_end_with_each_chunk(tmp_path, write_spec):
    save_onnx(tmp_path / "m.onnx", [("ReduceMean", ["x"], "y", {})], {"x": [1, 2, 20]}, ["y"])
    scores = open_model(write_spec(f"{{path: m.onnx, {LOGMEL}, {STREAM}}}}}")).listen(
        [Audio(CLIP[0].numpy(), RATE)]
    )
    frames = ours(torch.nn.functional.pad(CLIP, (240, 0)), kind="logmel", like="tensorflow", bands=20)
    assert scores == pytest.approx(frames.reshape(50, -1).mean(1).numpy(), abs=1e-4)


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(1)

    @torch.jit.export
    def reset(self):
        self.total = torch.zeros(1)

    def forward(self, chunk):
        self.total = self.total + chunk.amax(1)
        return self.total


def test_a_script_keeps_its_state_until_its_own_reset(tmp_path, write_spec):
    torch.jit.save(torch.jit.script(Total()), tmp_path / "m.pt")
    model = open_model(write_spec(f"{{path: m.pt, trust: true, device: cpu, {STREAM}}}}}"))
    for _ in range(2):
        assert model.listen([Audio(np.full(960, 0.25, np.float32), RATE)]).tolist() == [0.25, 0.5, 0.75]
