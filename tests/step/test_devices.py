"""Probes belong on the model's device. Torch's `meta` device, which holds no data, stands in for a GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from benchmarks.detector_host import NoWork
from step import METHODS, Detector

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
        return batch[:, :12]


@pytest.mark.parametrize("method", METHODS)
def test_probes_are_made_on_the_models_device_and_no_audio_is_read_back(world, method):
    model = MetaModel()
    clips = world.words(40, 1, lengths=(800, 1600))[0]
    with OneDevice(), NoWork() as device:
        detector = Detector(model, world.rate, method=method).fit(clips)
        device.values_read = 0
        detector.detect([*clips[:5], torch.ones(9001)])
    assert model.devices == {"meta"}
    assert 0 < device.values_read < 6 * 300


def test_eight_times_the_clips_take_hardly_more_operations(world):
    reference, operations = world.words(40, 1)[0], []
    with NoWork() as device:
        detector = Detector(MetaModel(), world.rate, mean_queries=41).fit(reference)
        for repeats in (3, 3, 25):
            device.operations = 0
            detector.detect(reference * repeats)
            operations.append(device.operations)
    # Only the model's calls grow, and each is a copy in and a copy out.
    assert operations[2] < 1.2 * operations[1]


def test_a_loaded_detector_moves_to_its_models_device(world, tmp_path):
    clips, model = world.words(40, 1)[0], MetaModel()
    Detector(world.model(), world.rate).fit(clips).save(tmp_path / "detector")
    with OneDevice(), NoWork():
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
