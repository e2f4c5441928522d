"""One network in every file format gives the answers of the network itself."""

import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from harness.errors import InputError
from harness.io.audio import Audio
from harness.models import open_model

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
WEIGHTS = torch.randn(1600, 3, generator=torch.Generator().manual_seed(1))
LABELS = "labels: [yes, off, 010]"


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(WEIGHTS.clone())

    def forward(self, clips):
        return clips.flatten(1) @ self.weights


def write_onnx(path, shape, weights=WEIGHTS, outputs=("scores",), **options):
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["audio"], ["flat"]),
            helper.make_node("MatMul", ["flat", "w"], ["scores"]),
        ],
        "network",
        [helper.make_tensor_value_info("audio", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(weights.numpy(), "w")],
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path, **options
    )


def export(path, dynamic):
    shapes = [{0: torch.export.Dim("batch", max=4)}] if dynamic else None
    torch.export.save(torch.export.export(Network(), (torch.zeros(3, 1600),), dynamic_shapes=shapes), path)


FORMATS = {
    "free.onnx": lambda path: write_onnx(path, ["batch", 1600]),
    "fixed.onnx": lambda path: write_onnx(path, [3, 1600]),
    "channel.ONNX": lambda path: write_onnx(path, [1, 1, 1600]),
    "last.onnx": lambda path: write_onnx(path, ["batch", 1600, 1]),
    "fixed.pt2": lambda path: export(path, dynamic=False),
    "free.pt2": lambda path: export(path, dynamic=True),
    "script.pt": lambda path: torch.jit.save(torch.jit.trace(Network(), torch.zeros(1, 1600)), path),
}


@pytest.mark.parametrize("name", FORMATS)
def test_any_batch_and_length_gives_the_networks_scores(name, tmp_path, write_spec, clips):
    FORMATS[name](tmp_path / name)
    length = "input_samples: 1600," * name.endswith(".pt")
    model = open_model(write_spec(f"{{path: {name}, trust: true, {length} {LABELS}}}"))
    expected = clips @ WEIGHTS
    torch.testing.assert_close(model(clips).cpu(), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(model(clips[:1].repeat(1, 2)).cpu(), expected[:1], atol=1e-4, rtol=0)
    torch.testing.assert_close(
        model(clips[:5, :900]).cpu(), clips[:5, :900] @ WEIGHTS[:900], atol=1e-4, rtol=0
    )
    assert model.predict(clips) == [["yes", "off", "010"][best] for best in expected.argmax(1)]
    assert model.name(model.answer("010")) == "010"
    assert (model.heard_samples, model.spec.is_identified) == (1600, name.lower().endswith(".onnx"))
    assert "first 0.10 s" in model.try_out([Audio(clips.flatten().numpy(), 16_000)]).notes[0]


@pytest.mark.parametrize("name", ["model.pt", "model.pt2", "model.PTH", "model.ts"])
def test_formats_that_run_code_need_trust(name, tmp_path, write_spec):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="trust: true"):
        write_spec(f"path: {name}")


def test_a_checkpoint_is_not_unpickled_even_with_trust(tmp_path, write_spec):
    torch.save(Network().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match="checkpoint, not TorchScript"):
        open_model(write_spec("{path: weights.pt, trust: true}"))


@pytest.mark.parametrize("name", ["model.onnx", "model.pt", "model.pt2", "model.tflite", "model.safetensors"])
def test_a_damaged_file_is_named(name, tmp_path, write_spec):
    if name.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert")
    (tmp_path / name).write_text("not a model")
    with pytest.raises(InputError, match=name):
        open_model(write_spec(f"{{path: {name}, trust: true}}"))


def test_a_graph_that_takes_features_must_have_them_described(tmp_path, write_spec):
    write_onnx(tmp_path / "mel.onnx", [1, 40, 40])
    with pytest.raises(InputError, match=r"under `features`.* `openwakeword`"):
        open_model(write_spec("path: mel.onnx"))


def test_one_of_several_outputs_must_be_chosen(tmp_path, write_spec, clips):
    write_onnx(tmp_path / "two.onnx", ["batch", 1600], outputs=("flat", "scores"))
    with pytest.raises(InputError, match="outputs flat, scores"):
        open_model(write_spec("path: two.onnx"))(clips)
    for output in ("scores", "1"):
        assert open_model(write_spec(f"{{path: two.onnx, output: {output}}}"))(clips).shape == (7, 3)


def test_a_length_that_contradicts_the_graph_is_refused(tmp_path, write_spec):
    write_onnx(tmp_path / "model.onnx", [1, 1600])
    with pytest.raises(InputError, match="1600, not 800"):
        open_model(write_spec("{path: model.onnx, input_samples: 800}"))


def test_the_key_covers_external_data(tmp_path, write_spec):
    external = tmp_path / ("w" * 140)
    write_onnx(tmp_path / "model.onnx", [1, 1600], save_as_external_data=True, location=external.name)
    spec = write_spec("path: model.onnx")
    before = spec.key()
    external.write_bytes((-WEIGHTS).numpy().tobytes())
    assert spec.key() != before
