"""The examples of docs/models.md."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from harness.models import open_model

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
MODELS = [block.removeprefix("model:") for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)]


@pytest.mark.parametrize("keys", MODELS)
def test_each_model_is_valid(keys, tmp_path, write_spec):
    (tmp_path / "clips" / "enrolment").mkdir(parents=True)
    for name in [
        *re.findall(r"[\w.]+\.(?:py|onnx|tflite)", keys),
        "melspectrogram.onnx",
        "embedding_model.onnx",
    ]:
        (tmp_path / name).touch()
    assert write_spec(keys).name in keys


def test_the_python_example_loads_its_weights(tmp_path, write_spec, clips):
    (tmp_path / "my_model.py").write_text(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0])
    (tmp_path / "network.py").write_text("import torch\nNetwork = lambda: torch.nn.Linear(1600, 2)")
    save_file(
        {"weight": torch.zeros(2, 1600), "bias": torch.tensor([0.0, 1.0])}, tmp_path / "weights.safetensors"
    )
    assert open_model(write_spec(next(keys for keys in MODELS if "my_model" in keys))).predict(clips) == [
        "stop"
    ] * len(clips)


def test_the_streaming_example_wakes(tmp_path, write_spec):
    (tmp_path / "wake.py").write_text(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    (tmp_path / "vendor_sdk.py").write_text("class Engine:\n    def process(self, chunk): return chunk.max()")
    model = open_model(write_spec(next(keys for keys in MODELS if "wake.py" in keys)))
    assert model.predict(torch.tensor([[0.0, 0.9], [0.0, 0.1]])) == ["alexa", "other"]
