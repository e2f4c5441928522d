import flatbuffers
import numpy as np
import pytest
import torch

from harness.errors import InputError
from harness.models import open_model

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
WEIGHTS = np.random.default_rng(0).integers(-127, 128, (3, 1600)).astype(np.int8)
STEP = 1e-4


def made(kind, **fields):
    part = getattr(schema, f"{kind}T")()
    vars(part).update(fields)
    return part


def write_dense(path, shape, kind):
    """One fully connected layer, in floats or quantised to `kind`."""

    def tensor(name, shape, scale, zero, buffer=0):
        zero += 128 * (kind == "UINT8")
        quantisation = (
            None if kind == "FLOAT32" else made("QuantizationParameters", scale=[scale], zeroPoint=[zero])
        )
        return made(
            "Tensor",
            name=name,
            shape=shape,
            type=getattr(schema.TensorType, kind),
            buffer=buffer,
            quantization=quantisation,
        )

    weights = {"FLOAT32": np.float32(STEP) * WEIGHTS, "INT8": WEIGHTS, "UINT8": WEIGHTS.view(np.uint8) ^ 128}[
        kind
    ]
    layer = made(
        "Operator",
        inputs=[0, 1, -1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
        builtinOptions=made("FullyConnectedOptions"),
    )
    tensors = [
        tensor("audio", shape, 0.004, 5),
        tensor("w", [3, 1600], STEP, 0, 1),
        tensor("y", [1, 3], 0.001, -9),
    ]
    code = schema.BuiltinOperator.FULLY_CONNECTED
    model = made(
        "Model",
        version=3,
        operatorCodes=[made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[made("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[layer])],
        buffers=[made("Buffer"), made("Buffer", data=weights.view(np.uint8).flatten())],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


@pytest.mark.parametrize("shape", [[1, 1600], [1600]])
@pytest.mark.parametrize(("kind", "tolerance"), [("FLOAT32", 1e-6), ("INT8", 0.002), ("UINT8", 0.002)])
def test_a_graph_gives_its_real_scores_quantised_or_not(shape, kind, tolerance, tmp_path, write_spec, clips):
    write_dense(tmp_path / "m.TFLite", shape, kind)
    model = open_model(write_spec("{path: m.TFLite, labels: [a, b, c]}"))
    torch.testing.assert_close(
        model(clips), clips @ torch.tensor(WEIGHTS).float().T * STEP, atol=tolerance, rtol=0
    )
    assert model.spec.is_identified


def test_a_loud_sample_saturates_and_does_not_wrap_around(tmp_path, write_spec):
    write_dense(tmp_path / "m.tflite", [1, 1600], "INT8")
    model, impulse = open_model(write_spec("path: m.tflite")), torch.eye(1600)[:1]
    assert torch.equal(model(impulse * 0.7), model(impulse * 0.488))


def test_a_gpu_is_refused(tmp_path, write_spec):
    write_dense(tmp_path / "m.tflite", [1, 1600], "INT8")
    with pytest.raises(InputError, match="runs on `cpu`"):
        open_model(write_spec("{path: m.tflite, device: cuda}"))
