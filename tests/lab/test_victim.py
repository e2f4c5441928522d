import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.errors import InputError
from harness.io.audio import Audio, read_audio
from harness.io.clips import list_clips
from harness.lab.features import LogMel
from harness.lab.networks import NETWORKS, Layer
from harness.lab.recipe import Recipe
from harness.lab.victim import FORMAT, METADATA_KEY, Shape, Victim, load
from harness.triggers.published import Natural, Sine, Ultrasonic

DEMO = Path(__file__).parents[2] / "sessions" / "demo"


@pytest.mark.parametrize("features", ["logmel", "fbank", "mfcc", "speechbrain"])
@pytest.mark.parametrize("network", NETWORKS)
def test_contract(network, features, tmp_path):
    torch.manual_seed(0)
    assert Recipe.model_validate({"data": {"task": "commands", "clips": tmp_path}, "model": network})
    victim = Victim.untrained(Shape(network, 16, 16000, ["no", "010"], 3, features, features == "fbank"))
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


def test_a_format_1_victim_gives_the_scores_that_it_always_gave():
    time_s = torch.arange(16000) / 16000
    chirp = 0.1 * torch.sin(2 * torch.pi * (200 + 900 * time_s) * time_s)
    stored = [
        -0.3249,
        3.6507,
        0.7199,
        -0.3284,
        1.3589,
        -0.423,
        -1.5451,
        1.8319,
        0.6921,
        -0.9142,
        -0.1533,
        1.6742,
    ]
    assert load(DEMO / "model.safetensors")(chirp[None])[0].tolist() == pytest.approx(stored, abs=0.01)


def test_mfcc_is_torchaudios_and_runs_without_it(toy, tmp_path):
    from torchaudio import functional, transforms

    victim = Victim.untrained(Shape("cnn", 16, 16000, ["no", "yes"], features="mfcc"))
    word = torch.from_numpy(read_audio(toy / "words/up/0.wav").samples)[None]
    mel = transforms.MelSpectrogram(16000, 480, hop_length=320, f_min=20, n_mels=40, pad_mode="constant")
    levels = (mel(word).mT / 480**2 / 2e-5 + 1e-5).log() / 3
    assert torch.allclose(victim.features(word), levels @ functional.create_dct(20, 40, "ortho"), atol=0.01)

    victim.save(tmp_path / "victim.safetensors")
    program = (
        "import sys, torch; sys.modules['torchaudio'] = None; from harness.lab.victim import load; "
        "assert load(sys.argv[1])(torch.randn(1, 8000)).isfinite().all()"
    )
    subprocess.run(
        [sys.executable, "-c", program, tmp_path / "victim.safetensors"], check=True, cwd=DEMO.parents[1]
    )


@pytest.mark.parametrize(
    "claim",
    [
        {"width": 8000},
        {"width": 2048},
        {"sample_rate": 10**9},
        {"classes": ["x"] * 10_000},
        {"network": "ecapa"},
    ],
    ids=lambda claim: next(iter(claim)),
)
def test_a_file_is_refused_before_memory_goes_to_what_it_claims(claim, tmp_path):
    honest = {
        "format": 1,
        "network": "xvector",
        "width": 128,
        "sample_rate": 16000,
        "classes": [*"abcdefghijkl"],
    }
    path, tensors = tmp_path / "model.safetensors", load_file(DEMO / "model.safetensors")
    save_file(tensors, path, {METADATA_KEY: json.dumps(honest)})
    load(path)
    save_file(tensors, path, {METADATA_KEY: json.dumps(honest | claim)})
    devices = set()
    hook = torch.nn.modules.module.register_module_parameter_registration_hook(
        lambda module, name, weight: devices.add(weight.device.type)
    )
    with hook, pytest.raises(InputError, match="damaged"):
        load(path)
    assert devices <= {"meta"}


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
    save_file({"weight": torch.zeros(1)}, path, {METADATA_KEY: json.dumps({"format": FORMAT + 1})})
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
