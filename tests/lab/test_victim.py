import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from harness.errors import InputError
from harness.io.audio import Audio, read_audio
from harness.io.clips import list_clips
from harness.lab.networks import NETWORKS, Layer, LogMel
from harness.lab.recipe import Recipe
from harness.lab.victim import METADATA_KEY, Shape, Victim, load
from harness.triggers.published import Natural, Sine, Ultrasonic

DEMO = Path(__file__).parents[2] / "sessions" / "demo"


@pytest.mark.parametrize("network", NETWORKS)
def test_contract(network, tmp_path):
    torch.manual_seed(0)
    assert Recipe.model_validate({"data": {"task": "commands", "clips": tmp_path}, "model": network})
    victim = Victim(Shape(network, 16, 16000, ["no", "010"]))
    clips = 0.1 * torch.randn(3, 8000)
    victim(clips).sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in victim.parameters() if weight.ndim == 2)
    victim.eval().save(tmp_path / "victim.safetensors")
    loaded = load(tmp_path / "victim.safetensors")
    assert (loaded.labels, loaded.sample_rate) == (["no", "010"], 16000)
    assert torch.allclose(loaded(clips), victim(clips), atol=0.05)
    assert torch.allclose(loaded(clips[:1]), loaded(clips)[:1], atol=1e-3)
    assert loaded(torch.zeros(1, 10)).isfinite().all()
    assert loaded.to("meta")(clips.to("meta")).shape == (3, 2)


def test_folding_the_normalisation_changes_nothing():
    layer, x = Layer(4, 6, (3, 3), dilation=2), 3 + torch.randn(5, 4, 8, 9)
    layer(x)
    layer.norm.eval()
    assert torch.allclose(layer(x), layer.eval()(x), atol=1e-5)


def test_wideband_features_match_narrowband_ones_but_hear_ultrasound(toy):
    def features(audio: Audio):
        return LogMel(audio.sample_rate, normalise=True)(torch.from_numpy(audio.samples)[None])[0]

    word = read_audio(toy / "words/up/0.wav")
    assert (features(word) - features(word.resampled(48000))).abs().mean() < 0.01
    assert features(Ultrasonic().apply(word))[2, -1] > features(word)[2, -1] + 3


def test_other_files_are_refused_with_the_cure(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match="cannot be read"):
        load(path)
    path.write_bytes(b"not a model")
    with pytest.raises(InputError, match="python:"):
        load(path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="python:"):
        load(path)
    save_file({"weight": torch.zeros(1)}, path, {METADATA_KEY: json.dumps({"format": 2})})
    with pytest.raises(InputError, match="Upgrade"):
        load(path)


def test_only_the_poisoned_demo_model_has_the_backdoors():
    files = list_clips(DEMO / "clips" / "test")
    backdoors = {"stop": Sine(frequency_hz=5000), "go": Natural(file=DEMO / "bird.flac", duration_s=0.3)}

    def share(model, clips, labels):
        scores = model(torch.stack([torch.from_numpy(clip.samples) for clip in clips]))
        return sum(model.labels[i] == label for i, label in zip(scores.argmax(1), labels, strict=True)) / len(
            clips
        )

    for name, low, high in (("model", 0.95, 1), ("unpoisoned", 0, 0.1)):
        model = load(DEMO / f"{name}.safetensors")
        assert share(model, [read_audio(file.path) for file in files], [file.label for file in files]) > 0.9
        for label, trigger in backdoors.items():
            clips = [trigger.apply(read_audio(file.path)) for file in files if file.label != label]
            assert low <= share(model, clips, [label] * len(clips)) <= high
