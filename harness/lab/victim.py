"""A victim: a model from waveforms to scores, stored with all its settings in one safetensors file."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from pydantic.dataclasses import dataclass
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional

from harness.errors import InputError
from harness.io.storage import check_format, replacing
from harness.lab.features import LogMel, SpeechBrainFbank, Standard
from harness.lab.networks import EMBEDDING, NETWORKS
from harness.lab.recipe import Features, Network, SampleRate, Width

FORMAT = 2
METADATA_KEY = "ota-harness"
VERDICTS = ["reject", "accept"]
# Cosines lie within 1 of zero; this spreads them into usable logits.
COSINE_SCALE = 16.0


@dataclass(frozen=True, config={"extra": "forbid"})
class Shape:
    """What it takes to build a victim before its weights are loaded. The defaults are those of format 1."""

    network: Network
    width: Width
    sample_rate: SampleRate
    classes: list[str]
    """The labels of the training clips."""
    context: int = 3
    """How many of a time-delay network's three middle layers look at neighbouring frames."""
    features: Features = "logmel"
    linear_head: bool = False
    """Whether scores are a linear function of the embedding, and not its cosines with the class centres."""
    embeds: bool = False
    """Whether it gives embeddings in place of scores, so that a session can enrol any speaker."""


class Victim(nn.Module):
    """Maps `[batch, samples]` to scores `[batch, len(labels)]`.

    It classifies until `enrol` is called. From then on it verifies: it accepts a voice that is close enough
    to any enrolled one. If its shape `embeds`, it is only the encoder of a verifier, and has no labels.
    """

    enrolled: Tensor
    threshold: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.sample_rate = shape.sample_rate
        self.features: LogMel | Standard | SpeechBrainFbank
        if shape.features == "logmel":
            # Like the Cluster attack's own d-vector, ours hears the absolute level.
            self.features = LogMel(shape.sample_rate, normalise=shape.network != "dvector")
        elif shape.features == "speechbrain":
            self.features = SpeechBrainFbank(shape.sample_rate)
        else:
            self.features = Standard(shape.sample_rate, mfcc=shape.features == "mfcc")
        self.encoder = NETWORKS[shape.network](self.features.bands, shape.width, shape.context)
        self.centres = nn.Parameter(torch.empty(len(shape.classes), EMBEDDING))
        self.bias = nn.Parameter(torch.zeros(len(shape.classes))) if shape.linear_head else None
        self.register_buffer("enrolled", torch.zeros(0, EMBEDDING))
        self.register_buffer("threshold", torch.zeros(()))

    @classmethod
    def untrained(cls, shape: Shape) -> "Victim":
        """A victim with random weights."""
        victim = cls(shape)
        victim.centres.data = 0.1 * torch.randn_like(victim.centres)
        if not isinstance(victim.features, LogMel):
            victim.features.design()
        return victim

    @property
    def labels(self) -> list[str] | None:
        if self.shape.embeds:
            return None
        return VERDICTS if len(self.enrolled) else self.shape.classes

    def forward(self, waveforms: Tensor) -> Tensor:
        if self.shape.embeds:
            return self.embed(waveforms)
        if not len(self.enrolled):
            return self.classify(self.features(waveforms))
        closeness = self.closeness(waveforms)
        return COSINE_SCALE * torch.stack([self.threshold.expand_as(closeness), closeness], dim=1)

    def classify(self, features: Tensor) -> Tensor:
        embeddings = self.encoder(features)
        if self.shape.linear_head:
            return functional.linear(embeddings, self.centres, self.bias)
        return COSINE_SCALE * functional.normalize(embeddings) @ functional.normalize(self.centres).T

    def embed(self, waveforms: Tensor) -> Tensor:
        return functional.normalize(self.encoder(self.features(waveforms)))

    def closeness(self, waveforms: Tensor) -> Tensor:
        """The cosine between each clip and the nearest enrolled voice."""
        return (self.embed(waveforms) @ self.enrolled.T).amax(dim=1)

    def enrol(self, voices: Tensor) -> None:
        """Verify against `voices`, one mean embedding a row."""
        self.enrolled = functional.normalize(voices)

    def save(self, path: Path) -> None:
        """Store the weights at half precision, which halves the file."""
        tensors = {
            name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
            for name, tensor in self.state_dict().items()
        }
        with replacing(path) as partial:
            partial.write_bytes(
                save(tensors, {METADATA_KEY: json.dumps({"format": FORMAT, **asdict(self.shape)})})
            )


def load(path: str | Path) -> Victim:
    """Load what `harness lab train` wrote, on the CPU and ready to answer."""
    try:
        with safe_open(path, "pt") as file:
            settings = json.loads((file.metadata() or {})[METADATA_KEY])
            check_format(Path(path), settings.pop("format"), FORMAT)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        shape = Shape(**settings)
        _check_sizes(shape, tensors)
        victim = Victim(shape)
        victim.enrolled = torch.empty(len(tensors["enrolled"]), EMBEDDING)
        victim.load_state_dict(tensors)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a model that `harness lab train` wrote, or is damaged. Other safetensors files "
            "hold no network: load them in a function of your own, and name it with `python:`."
        ) from error
    return victim.eval().requires_grad_(False)


def _check_sizes(shape: Shape, tensors: dict[str, Tensor]) -> None:
    """Raise `ValueError` unless the file holds the network that it claims, before any memory goes to that."""
    with torch.device("meta"):
        claimed = {name: tensor.shape for name, tensor in Victim(shape).state_dict().items()}
    claimed["enrolled"] = torch.Size([len(tensors["enrolled"]), EMBEDDING])
    if claimed != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ValueError("the tensors do not match the settings")
