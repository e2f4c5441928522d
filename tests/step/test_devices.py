"""Probes belong on the model's device. Torch's `meta` device, which holds no data, stands in for a GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from step import METHODS, Detector
from step.detector import BY_NAME

GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


class OneDevice(TorchFunctionMode):
    """Fails any operation that mixes devices, some of which `meta` alone lets through."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        values = [*args, *(kwargs or {}).values()]
        flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
        devices = {item.device.type for item in flat if isinstance(item, torch.Tensor)}
        assert len(devices) <= 1, f"{function} mixes {devices}"
        return function(*args, **kwargs or {})


class MetaModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(1, device="meta"))
        self.devices = set()

    def forward(self, batch):
        self.devices.add(batch.device.type)
        return [row % 3 for row in range(len(batch))]


@pytest.mark.parametrize("method", [name for name in METHODS if not BY_NAME[name]().reads_entropy])
def test_probes_are_made_on_the_models_device_and_never_read_back(world, method):
    # Reading a `meta` tensor raises, so this also fails on any copy of audio to the host.
    model = MetaModel()
    clips = world.words(40, 1, lengths=(800, 1600))[0]
    with OneDevice():
        Detector(model, world.rate, method=method).fit(clips).detect([*clips[:5], torch.ones(3000)])
    assert model.devices == {"meta"}


def test_a_loaded_detector_moves_to_its_models_device(world, tmp_path):
    clips, model = world.words(40, 1)[0], MetaModel()
    Detector(world.model(), world.rate).fit(clips).save(tmp_path / "detector")
    with OneDevice():
        Detector.load(tmp_path / "detector", model, verify=False).detect(clips[:3])
    assert model.devices == {"meta"}


def test_the_device_is_the_argument_else_the_models_else_the_cpu():
    def function(batch):
        return batch

    assert Detector(MetaModel(), 16000, device="cpu").device.type == "cpu"
    assert Detector(MetaModel().forward, 16000).device.type == "meta"
    assert Detector(function, 16000).device.type == "cpu"
    function.device = "meta"
    assert Detector(function, 16000).device.type == "meta"


@pytest.mark.skipif(GPU is None, reason="needs a CUDA or MPS device")
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_raises_the_same_flags_as_the_cpu(world, method):
    reference, clips = world.words(80, 1)[0], world.words(200, 2)[0] + world.triggered(100, 3)
    cpu, gpu = (
        Detector(world.model().to(device), world.rate, method=method).fit(reference).detect(clips).flagged
        for device in ("cpu", GPU)
    )
    assert (cpu == gpu).mean() >= 0.99
