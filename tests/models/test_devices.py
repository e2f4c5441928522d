"""Models run where `device` says, wherever they were made. The meta device stands in for a second one."""

import io
import zipfile

import onnxruntime
import pytest
import torch

from harness.errors import InputError
from harness.models import open_model
from harness.models.graphs import onnx as onnx_adapter
from tests.models.test_formats import WEIGHTS, write_onnx

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
HAS_PROVIDER = onnx_adapter.CUDA in onnxruntime.get_available_providers()


class Ramp(torch.nn.Module):
    def forward(self, clips):
        return clips * torch.arange(clips.shape[1], device=clips.device).to(clips.device).cos()


class Network(torch.nn.Module):
    """It makes a tensor on its input's device, as a front end does for its window."""

    def __init__(self):
        super().__init__()
        self.ramp, self.weights = Ramp(), torch.nn.Parameter(WEIGHTS.clone())

    def forward(self, clips):
        return self.ramp(clips) @ self.weights


def save(path, device="cpu"):
    network, example = Network().to(device), torch.zeros(7, 1600, device=device)
    if path.suffix == ".pt2":
        torch.export.save(torch.export.export(network, (example,)), path)
    else:
        torch.jit.save(torch.jit.trace(network, example), path)


def as_if_from_cuda(path):
    """Rewrite the devices that an exported archive names, in its JSON and in its pickles."""

    def rewritten(archive):
        copy = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(copy, "w") as target:
            for name in source.namelist():
                content = source.read(name).replace(b'"cpu", "index": null', b'"cuda", "index": 0')
                if name.endswith(".pkl"):
                    content = content.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0")
                target.writestr(name, rewritten(content) if name.endswith(".pt") else content)
        return copy.getvalue()

    path.write_bytes(rewritten(path.read_bytes()))


@pytest.mark.parametrize("name", ["m.pt", "m.pt2"])
def test_a_file_made_on_the_cpu_runs_on_another_device(name, tmp_path, write_spec, clips):
    save(tmp_path / name)
    scores = open_model(write_spec(f"{{path: {name}, trust: true, device: meta}}")).raw(clips)
    assert (scores.device.type, scores.shape) == ("meta", (7, 3))


@pytest.mark.skipif(torch.cuda.is_available(), reason="shows that no GPU is needed")
def test_a_program_that_names_cuda_runs_on_the_cpu(tmp_path, write_spec, clips):
    save(tmp_path / "m.pt2")
    as_if_from_cuda(tmp_path / "m.pt2")
    with pytest.raises((RuntimeError, AssertionError)):
        torch.export.load(tmp_path / "m.pt2")
    model = open_model(write_spec("{path: m.pt2, trust: true, device: cpu}"))
    torch.testing.assert_close(model(clips), Network()(clips))


class Pinned(torch.nn.Module):
    def forward(self, clips):
        return clips * torch.ones(1600).cpu()


@needs_gpu
def test_code_that_insists_on_a_device_gets_the_cure(tmp_path, write_spec, clips):
    torch.jit.save(torch.jit.script(Pinned()), tmp_path / "m.pt")
    with pytest.raises(InputError, match="Set `device`"):
        open_model(write_spec("{path: m.pt, trust: true, device: cuda}")).raw(clips)


@needs_gpu
@pytest.mark.parametrize("name", ["m.pt", "m.pt2"])
@pytest.mark.parametrize(("made_on", "run_on"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_file_gives_the_same_scores_on_either_device(name, made_on, run_on, tmp_path, write_spec, clips):
    save(tmp_path / name, made_on)
    scores = open_model(write_spec(f"{{path: {name}, trust: true, device: {run_on}}}"))(clips)
    assert scores.device.type == run_on
    torch.testing.assert_close(scores.cpu(), Network()(clips), atol=1e-4, rtol=0)


@pytest.mark.skipif(not HAS_PROVIDER, reason="needs onnxruntime-gpu")
def test_onnx_runs_on_cuda(tmp_path, write_spec, clips):
    write_onnx(tmp_path / "m.onnx", ["batch", 1600])
    model = open_model(write_spec("{path: m.onnx, device: cuda}"))
    assert model.processor == "cuda:0"
    torch.testing.assert_close(model(clips), clips @ WEIGHTS, atol=1e-4, rtol=0)


@pytest.mark.skipif(HAS_PROVIDER, reason="needs an onnxruntime without CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_never_falls_back_from_a_named_gpu(tmp_path, write_spec, monkeypatch):
    write_onnx(tmp_path / "m.onnx", ["batch", 1600])
    with pytest.raises(InputError, match="Install onnxruntime-gpu"):
        open_model(write_spec("{path: m.onnx, device: cuda}"))
    # A build may list a provider that then does not start.
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_adapter.CUDA, onnx_adapter.CPU])
    with pytest.raises(InputError, match="could not start on `cuda:1`"):
        open_model(write_spec("{path: m.onnx, device: 'cuda:1'}"))
    assert open_model(write_spec("path: m.onnx")).processor == "cpu"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("path: m.onnx, device: mps", "`cpu` or `cuda`"),
        ("path: m.onnx, device: gpu", "is no device"),
        ("python: 'm.py:load', device: 'cuda:99'", "has no `cuda:99` here. It has cpu"),
    ],
)
def test_a_device_that_is_not_there_is_refused(keys, complaint, tmp_path, write_spec):
    write_onnx(tmp_path / "m.onnx", ["batch", 1600])
    (tmp_path / "m.py").write_text("load = lambda: lambda clips: clips")
    with pytest.raises(InputError, match=complaint):
        open_model(write_spec(f"{{{keys}}}"))


def test_tf32_is_off_even_if_the_models_code_turns_it_on(tmp_path, write_spec):
    (tmp_path / "m.py").write_text(
        "import torch\n"
        "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True\n"
        "load = torch.nn.Identity"
    )
    open_model(write_spec("python: 'm.py:load'"))
    assert not torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cudnn.allow_tf32
